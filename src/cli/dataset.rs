//! The `dataset` commands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mutaug::{Observer, Result};
use mutaug_datasets::system::terminal;
use mutaug_datasets::{Dataset, Format, Label};
use serde_json::json;

use super::{Flags, Outcome};

#[derive(clap::Subcommand)]
pub enum DatasetCommand {
    /// Show a set's format, image sizes and classes
    Info {
        /// The set to describe
        set: PathBuf,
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
    pub(super) fn run(&self, observer: &dyn Observer) -> Result<Outcome> {
        let open = |path: &Path, flags: &Flags| -> Result<Dataset> {
            let set = flags.settings()?.open_set(path)?;
            set.notes().iter().for_each(|note| observer.note(note));
            Ok(set)
        };
        match self {
            Self::Info { set, flags } => info(&open(set, flags)?),
            Self::Convert {
                input,
                target,
                format,
                flags,
            } => {
                let set = open(input, flags)?;
                set.save(target, *format)?;
                Ok(Outcome::new(
                    format!(
                        "Wrote {} images to {}.\n{}",
                        set.len(),
                        terminal::name(target.display()),
                        info_on_labels(&set).0
                    ),
                    json!({ "images": set.len() }),
                ))
            }
            Self::Weaken { keep, flags } => {
                mutaug::weaken(&flags.settings()?, *keep, observer)?;
                Ok(Outcome::new(
                    format!("Kept the {keep} tests that the model is surest of."),
                    json!({ "images": keep }),
                ))
            }
        }
    }
}

fn info(set: &Dataset) -> Result<Outcome> {
    const SHOWN: usize = 5;
    let mut sizes: BTreeMap<String, usize> = BTreeMap::new();
    for index in 0..set.len() {
        let image = set.image(index)?;
        *sizes
            .entry(format!(
                "{}x{}x{}",
                image.height, image.width, image.channels
            ))
            .or_default() += 1;
    }
    let shown: Vec<String> = sizes
        .iter()
        .take(SHOWN)
        .map(|(size, count)| format!("{size} ({count})"))
        .collect();
    let rest = if sizes.len() > SHOWN {
        format!(" and {} more", sizes.len() - SHOWN)
    } else {
        String::new()
    };
    let (labels, classes) = info_on_labels(set);
    let text = format!(
        "Format   {}\nImages   {}\nSizes    {}{rest}\n{labels}",
        set.format(),
        set.len(),
        shown.join(", ")
    );
    Ok(Outcome::new(
        text,
        json!({ "format": set.format().to_string(), "images": set.len(), "sizes": sizes, "classes": classes, "notes": set.notes() }),
    ))
}

/// The classes or the range of the targets, as text, and the classes as JSON.
fn info_on_labels(set: &Dataset) -> (String, Vec<serde_json::Value>) {
    let (mut counts, mut range) = (
        BTreeMap::<usize, usize>::new(),
        (f32::INFINITY, f32::NEG_INFINITY),
    );
    for label in set.labels() {
        match *label {
            Label::Class(class) => *counts.entry(class).or_default() += 1,
            Label::Target(target) => range = (range.0.min(target), range.1.max(target)),
        }
    }
    let name = |class: &usize| set.class_names().get(*class);
    let line = |(class, count): (&usize, &usize)| {
        format!(
            "\n  {class:>5}  {count:>7} images  {}",
            name(class)
                .map(|name| name.escape_debug().to_string())
                .unwrap_or_default()
        )
    };
    let text = if counts.is_empty() {
        format!("Targets  from {} to {}", range.0, range.1)
    } else {
        format!("Classes{}", counts.iter().map(line).collect::<String>())
    };
    (
        text,
        counts
            .iter()
            .map(|(class, count)| json!({ "index": class, "name": name(class), "images": count }))
            .collect(),
    )
}
