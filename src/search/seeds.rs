//! Chooses the real images that a run makes new ones from.

use mutaug_datasets::Label;
use rayon::prelude::*;

use super::ranking::Turns;
use crate::Result;
use crate::subject::Subject;
use crate::validity::{Gate, Seed};

/// Each seed is measured by the gate and rated for every pre-training mutant, which takes time.
const MAX_SEEDS: usize = 1500;
/// Seeds are held decoded, so there are fewer of large images.
const MAX_SEED_BYTES: usize = 64 << 20;

/// A real image that may become a seed.
#[derive(Clone, Copy)]
pub struct UsableImage {
    /// Its position in its set.
    pub position: usize,
    /// The model's margin on it.
    pub margin: f32,
}

/// Seeds from every class in turn, the nearest to the decision boundary first, since they need the
/// least change. `labels` and `load` go by position.
pub fn choose_seeds(
    subject: &Subject,
    gate: &Gate,
    mut usable: Vec<UsableImage>,
    labels: &[Label],
    load: impl Fn(usize) -> Result<Seed> + Sync,
) -> Result<Vec<Seed>> {
    usable.sort_by(|a, b| a.margin.total_cmp(&b.margin));
    let mut classes = Turns::new(1);
    let mut queue = Vec::new();
    for UsableImage { position, .. } in usable {
        queue.push((classes.take(labels[position].class()), position));
    }
    queue.sort_by_key(|&(turn, _)| turn);
    let affordable = MAX_SEED_BYTES / subject.view.preprocessing.input_size();
    queue.truncate(affordable.clamp(1, MAX_SEEDS));
    queue
        .par_iter()
        .map(|&(_, position)| {
            let seed = load(position)?;
            // If the gate refuses an image, it would refuse most of those made from it.
            Ok(gate.is_typical(&seed, &seed.framed).then_some(seed))
        })
        .filter_map(Result::transpose)
        .collect()
}
