//! The `dataset` commands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mutaug::{Observer, Result};
use mutaug_datasets::system::terminal;
use mutaug_datasets::{Dataset, Format};
use serde_json::json;

use super::flags::Flags;
use super::outcome::Outcome;

/// A set of photos may have a size for each. The JSON has them all.
const MAX_SIZES_SHOWN: usize = 5;

#[derive(clap::Subcommand)]
pub enum DatasetCommand {
    /// Show a set's format, image sizes and classes
    Info {
        /// The set to describe
        set: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// For the Python module: write a sample of a set as a model would take it
    #[command(hide = true)]
    SampleInputs {
        set: PathBuf,
        file: PathBuf,
        #[arg(long)]
        colour: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Write a set in another format
    Convert {
        /// The set to read
        input: PathBuf,
        /// Where to write it; nothing may be there yet
        #[arg(value_name = "OUTPUT")]
        target: PathBuf,
        /// The format to write (default: by the output's name)
        #[arg(long)]
        format: Option<Format>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Keep only the tests that the model is surest of
    Weaken {
        /// How many to keep
        #[arg(long, value_name = "N")]
        keep: usize,
        #[command(flatten)]
        flags: Flags,
    },
}

impl DatasetCommand {
    pub fn run(&self, observer: &dyn Observer) -> Result<Outcome> {
        match self {
            Self::Info { set, flags } => info(&open(set, flags, observer)?),
            Self::SampleInputs {
                set,
                file,
                colour,
                flags,
            } => {
                let channels = if *colour { 3 } else { 1 };
                let positions = mutaug::sample_inputs(&flags.settings()?, set, channels, file)?;
                Ok(Outcome::new("", positions))
            }
            Self::Convert {
                input,
                target,
                format,
                flags,
            } => convert(&open(input, flags, observer)?, target, *format),
            Self::Weaken { keep, flags } => {
                mutaug::weaken(&flags.settings()?, *keep, observer)?;
                let text = format!("Kept the {keep} tests that the model is surest of.");
                Ok(Outcome::new(text, json!({ "images": keep })))
            }
        }
    }
}

fn open(path: &Path, flags: &Flags, observer: &dyn Observer) -> Result<Dataset> {
    let set = flags.settings()?.open_set(path)?;
    for note in set.notes() {
        observer.note(note);
    }
    Ok(set)
}

fn convert(set: &Dataset, target: &Path, format: Option<Format>) -> Result<Outcome> {
    set.save(target, format)?;
    let text = format!(
        "Wrote {} images to {}.\n{}",
        set.len(),
        terminal::name(target.display()),
        describe_labels(set)
    );
    Ok(Outcome::new(text, json!({ "images": set.len() })))
}

fn info(set: &Dataset) -> Result<Outcome> {
    let sizes = count_sizes(set)?;
    let generated = match set.generated().len() {
        0 => String::new(),
        count => format!(", of which mutaug has generated {count}"),
    };
    let text = format!(
        "Format   {}\nImages   {}{generated}\nSizes    {}\n{}",
        set.format(),
        set.len(),
        describe_sizes(&sizes),
        describe_labels(set)
    );
    let mut classes = Vec::new();
    for (class, count) in count_classes(set) {
        let name = set.class_names().get(class);
        classes.push(json!({ "index": class, "name": name, "images": count }));
    }
    let json = json!({
        "format": set.format().to_string(),
        "images": set.len(),
        "generated": set.generated(),
        "sizes": sizes,
        "classes": classes,
        "notes": set.notes(),
    });
    Ok(Outcome::new(text, json))
}

/// The number of images of each size. It decodes them all, so a damaged one is an error.
fn count_sizes(set: &Dataset) -> Result<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    for index in 0..set.len() {
        let image = set.image(index)?;
        let size = format!("{}x{}x{}", image.height, image.width, image.channels);
        *counts.entry(size).or_default() += 1;
    }
    Ok(counts)
}

fn describe_sizes(sizes: &BTreeMap<String, usize>) -> String {
    let shown: Vec<String> = sizes
        .iter()
        .take(MAX_SIZES_SHOWN)
        .map(|(size, count)| format!("{size} ({count})"))
        .collect();
    let mut text = shown.join(", ");
    if sizes.len() > MAX_SIZES_SHOWN {
        text += &format!(" and {} more", sizes.len() - MAX_SIZES_SHOWN);
    }
    text
}

/// The number of images of each class. It is empty for regression.
fn count_classes(set: &Dataset) -> BTreeMap<usize, usize> {
    let mut counts = BTreeMap::new();
    for label in set.labels() {
        for &class in label.classes() {
            *counts.entry(class).or_default() += 1;
        }
    }
    counts
}

/// The classes, or the range of the regression targets.
fn describe_labels(set: &Dataset) -> String {
    let counts = count_classes(set);
    if counts.is_empty() {
        let targets = set.labels().iter().map(|label| label.number());
        let min = targets.clone().fold(f32::INFINITY, f32::min);
        let max = targets.fold(f32::NEG_INFINITY, f32::max);
        return format!("Targets  from {min} to {max}");
    }
    let mut text = String::from("Classes");
    for (class, count) in counts {
        let name = set.class_names().get(class).map_or("", String::as_str);
        text += &format!("\n  {class:>5}  {count:>7} images  {}", name.escape_debug());
    }
    text
}
