//! Chooses the real images that a run makes new ones from.

use std::collections::{BTreeMap, BTreeSet};

use mutaug_transforms::Statistics;
use rayon::prelude::*;

use super::ranking::Turns;
use super::transforms::Changes;
use crate::Result;
use crate::subject::Subject;
use crate::validity::{Gate, Seed};

/// Each seed is measured by the gate and rated for every pre-training mutant, which takes time.
const MAX_SEEDS: usize = 1500;
/// Seeds are held decoded, so there are fewer of large images.
const MAX_SEED_BYTES: usize = 64 << 20;

/// A person can hardly make out an image whose middle spans fewer grey levels than this.
const MIN_LEGIBLE_RANGE: f32 = 60.0;
/// Where all images are faint, it is enough to have this share of the median range.
const MIN_SHARE_OF_MEDIAN_RANGE: f32 = 0.5;

/// A real image that may become a seed.
#[derive(Clone, Copy)]
pub struct UsableImage {
    /// Its position in its set.
    pub position: usize,
    pub class: Option<usize>,
    /// The model's margin on it.
    pub margin: f32,
}

/// Seeds from every class in turn, the rarest class first. Within a class, those nearest to the
/// decision boundary go first, since they need the least change. `load` goes by position.
pub fn choose_seeds(
    subject: &Subject,
    gate: &Gate,
    changes: Changes,
    mut usable: Vec<UsableImage>,
    load: impl Fn(usize) -> Result<Seed> + Sync,
) -> Result<Vec<Seed>> {
    usable.sort_by(|a, b| a.margin.total_cmp(&b.margin));
    let mut classes = Turns::new(1);
    let mut queue = Vec::new();
    let mut sizes: BTreeMap<Option<usize>, usize> = BTreeMap::new();
    for image in usable {
        queue.push((classes.take(image.class), image));
        *sizes.entry(image.class).or_default() += 1;
    }
    queue.sort_by_key(|(turn, image)| (*turn, sizes[&image.class]));
    let affordable = MAX_SEED_BYTES / subject.view.preprocessing.input_size();
    queue.truncate(affordable.clamp(1, MAX_SEEDS));
    let seeds = queue
        .par_iter()
        .map(|(_, image)| {
            let seed = load(image.position)?;
            // If the gate refuses an image, it would refuse most of those made from it.
            Ok(gate.is_typical(&seed, &seed.framed).then_some(seed))
        })
        .filter_map(Result::transpose)
        .collect::<Result<_>>()?;
    Ok(match changes {
        Changes::Least => legible(seeds, subject.view.preprocessing.size),
        Changes::Full => seeds,
    })
}

/// The seeds that a person can judge. A class that has none keeps all of its own.
fn legible(seeds: Vec<Seed>, size: [usize; 3]) -> Vec<Seed> {
    let ranges = Vec::from_iter(seeds.iter().map(|seed| range_of_middle(&seed.framed, size)));
    let mut sorted = ranges.clone();
    sorted.sort_by(f32::total_cmp);
    let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
    let least = MIN_LEGIBLE_RANGE.min(MIN_SHARE_OF_MEDIAN_RANGE * median);

    let rated = Vec::from_iter(seeds.into_iter().zip(ranges));
    let legible = rated.iter().filter(|(_, range)| *range >= least);
    let served = BTreeSet::from_iter(legible.map(|(seed, _)| seed.label.class()));
    rated
        .into_iter()
        .filter(|(seed, range)| *range >= least || !served.contains(&seed.label.class()))
        .map(|(seed, _)| seed)
        .collect()
}

/// The middle half each way holds the object, which may be black in front of a bright sky.
fn range_of_middle(pixels: &[u8], [height, width, channels]: [usize; 3]) -> f32 {
    let rows = height / 4..height - height / 4;
    let columns = width / 4..width - width / 4;
    let mut middle = Vec::new();
    for row in rows.clone() {
        let start = (row * width + columns.start) * channels;
        middle.extend(&pixels[start..][..columns.len() * channels]);
    }
    Statistics::new(&middle, [rows.len(), columns.len(), channels]).range
}
