//! Shows how far each transformation may go, before a long run depends on that.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use mutaug_datasets::Image;
use mutaug_datasets::system::terminal;
use mutaug_transforms::{Bounds, Recipe};
use rand::RngExt;
use serde::Serialize;

use crate::config::Settings;
use crate::open;
use crate::report::sheet::{self, Cell};
use crate::search::{Profile, TransformKind};
use crate::seeding::{Random, generator};
use crate::store::InputPaths;
use crate::subject::even_positions;
use crate::validity::Seed;
use crate::{Error, Result, files};

/// The tests on the sheet, one in each column.
const COLUMNS: usize = 4;
/// The tests from which `--profile auto` is settled.
const SAMPLED_TESTS: usize = 64;

/// What a preview shows. It displays as a summary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The PNG file.
    pub path: String,
    /// Never `auto`.
    pub profile: Profile,
    /// The bound of each transformation that is allowed, in the units of `--bounds`.
    pub bounds: BTreeMap<String, f32>,
}

/// Draws a few tests with each transformation at both of its bounds, and writes that to `out`.
pub fn preview(settings: &Settings) -> Result<Preview> {
    open::with_options(settings, |options| {
        let out = options.out_path()?;
        let inputs = open::inputs(options)?;
        InputPaths::of(&options.settings, &inputs).check_output_file(out)?;
        if !out
            .extension()
            .is_some_and(|own| own.eq_ignore_ascii_case("png"))
        {
            return Err(Error::file(
                out,
                "a preview is a picture; end its name in .png",
            ));
        }
        if out.exists() && !options.running.overwrite {
            return Err(Error::file(out, "it exists; add --overwrite to replace it"));
        }

        let positions = even_positions(inputs.tests.len(), SAMPLED_TESTS).into_iter();
        let seeds: Vec<Seed> = positions.map(|at| inputs.seed(at)).collect::<Result<_>>()?;
        let transforms = &options.search.transforms;
        let profile = transforms.profile.resolved(&seeds, &*inputs.subject.task);
        let bounds = transforms.bounds(profile);
        let shown = even_positions(seeds.len(), COLUMNS);
        let shown = Vec::from_iter(shown.into_iter().map(|at| &seeds[at]));
        let mut random = generator(options.running.random_seed, "preview");
        files::write_whole(out, &draw(&shown, &bounds, &mut random).to_png())?;

        let allowed = allowed(&bounds).map(|(kind, bound)| (kind.name().into(), bound));
        Ok(Preview {
            path: out.display().to_string(),
            profile,
            bounds: allowed.collect(),
        })
    })
}

/// The kinds that are on, with their bounds to two decimals.
fn allowed(bounds: &Bounds) -> impl Iterator<Item = (TransformKind, f32)> {
    let rounded = |kind: TransformKind| (kind, (100.0 * kind.bound_in(bounds)).round() / 100.0);
    let all = TransformKind::ALL.into_iter().map(rounded);
    all.filter(|&(_, bound)| bound > 0.0)
}

/// A row for each kind, and one for all together. Each cell has a seed between its two extremes.
fn draw(seeds: &[&Seed], bounds: &Bounds, random: &mut Random) -> Image {
    let mut rows = Vec::from_iter(allowed(bounds).map(|(kind, bound)| {
        let title = match kind {
            TransformKind::Mirror => kind.name().into(),
            _ => format!("{} {bound}{}", kind.name(), kind.unit()),
        };
        (title, kind.alone_in(bounds))
    }));
    rows.push(("all at once".into(), *bounds));

    let mut extremes = Vec::new();
    for (title, bounds) in &rows {
        for &seed in seeds {
            extremes.push((title, seed, opposite_extremes(seed, bounds, random)));
        }
    }
    let cells = extremes.iter().map(|(title, seed, [first, second])| Cell {
        caption: vec![format!("{title} (the test is in the middle)")],
        images: vec![first, &seed.image, second],
    });
    sheet::draw(&Vec::from_iter(cells), seeds.len())
}

/// The `seed` with every parameter at one of its bounds, and with each at the other.
fn opposite_extremes(seed: &Seed, bounds: &Bounds, random: &mut Random) -> [Image; 2] {
    let renderer = seed.renderer(bounds);
    let mut first = renderer.identity();
    for value in first.values_mut() {
        *value = if random.random() { 1.0 } else { -1.0 };
    }
    let mut second: Recipe = first.clone().mirrored_if_allowed(bounds);
    second.values_mut().for_each(|value| *value = -*value);
    [first, second].map(|recipe| Image {
        pixels: renderer.render(&recipe).pixels(),
        ..seed.image
    })
}

impl Display for Preview {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "A new image may differ from its seed by up to:")?;
        for kind in TransformKind::ALL {
            let name = kind.name();
            match self.bounds.get(name) {
                None => writeln!(f, "  {name:<12}off")?,
                Some(_) if kind == TransformKind::Mirror => writeln!(f, "  {name:<12}on")?,
                Some(bound) => writeln!(f, "  {name:<12}{bound}{}", kind.unit())?,
            }
        }
        write!(
            f,
            "\n{} shows these extremes. If one could change a label, forbid it as in\n\
             --transforms no-rotate, or lower it with --strength or --bounds.",
            terminal::name(&self.path)
        )
    }
}
