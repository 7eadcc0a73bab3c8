//! What a search is after in a photo with many parts: that as many as can be are right by just the
//! least margin, and that the mutant is wrong on those. Near misses are lifted, and sure parts lowered.

use mutaug_datasets::Label;

use super::margins::Margins;
use crate::task::{Parts, nth_lowest};

/// Steps aim at this multiple of the least margin. Many parts cannot all land as closely as one.
const HEADROOM: f32 = 1.2;
/// Parts about this far from the aim are drawn to it, in the first step and in the last. Those that
/// are out of reach would otherwise keep the others from settling.
const FIRST_REACH: f32 = 2.0;
const LAST_REACH: f32 = 0.3;
/// The share of the steps that only bring the parts near.
const APPROACH: f32 = 0.15;
/// A part that the mutant loses is worth this many that it does not.
const WORTH_OF_LOSS: f32 = 3.0;

/// What one gradient step does to the parts.
#[derive(Clone, Copy)]
pub struct Pull {
    /// Otherwise it moves the mutant's margins away from the model's.
    pub settles: bool,
    /// From 0 at the first step to 1.
    pub progress: f32,
}

#[derive(Clone, Copy)]
pub struct ManyParts<'a> {
    pub parts: &'a dyn Parts,
    pub least_margin: f32,
}

impl Pull {
    /// For a search that takes no steps of ours.
    pub const APART: Self = Self {
        settles: false,
        progress: 0.0,
    };

    /// The first steps bring the parts near, and the last ones let them settle. Between those, every
    /// other one moves the mutant away.
    pub fn at(step: usize, progress: f32, has_mutant: bool) -> Self {
        let is_between = (APPROACH..1.0).contains(&progress);
        Self {
            settles: !(has_mutant && is_between && step.is_multiple_of(2)),
            progress,
        }
    }

    /// How much a part counts at this `distance` from the aim. One that has none does not.
    fn weight(self, distance: f32) -> f32 {
        let reach = FIRST_REACH * (LAST_REACH / FIRST_REACH).powf(self.progress);
        let weight = (1.0 + (distance / reach).powi(2)).powi(-2);
        if weight.is_nan() { 0.0 } else { weight }
    }
}

impl ManyParts<'_> {
    /// The healthy margin is the narrowest that can kill. The mutant's is the photo's worth, negated.
    pub fn margins(self, model: &[f32], mutant: Option<&[f32]>, label: &Label) -> Margins {
        let before = self.parts.checked_margins(model, label);
        let after = mutant.map(|row| self.parts.checked_margins(row, label));
        let fewest = self.parts.fewest_lost(label);
        let held = (0..before.len()).filter(|&part| before[part] >= self.least_margin);
        let worth = held.clone().map(|part| match &after {
            Some(after) if after[part] <= 0.0 => WORTH_OF_LOSS,
            // An unseen mutant's chance to lose a part falls about so with its margin.
            _ => (1.0 - before[part] / self.least_margin).exp(),
        });
        let narrowest = nth_lowest(held.map(|part| before[part]).collect(), fewest).unwrap_or(0.0);
        Margins {
            healthy_margin: narrowest,
            mutant_margin: -worth.sum::<f32>() / fewest as f32,
            lowest: narrowest,
        }
    }

    /// About how many of the parts can be brought to the aim.
    pub fn promise(self, row: &[f32], label: &Label) -> f32 {
        let weights = self
            .distances(row, label)
            .map(|own| Pull::APART.weight(own));
        weights.sum::<f32>() / self.parts.fewest_lost(label) as f32
    }

    /// The weighted squares of the parts' distances from the aim. A settling step removes that much.
    pub fn unrest(self, row: &[f32], label: &Label, pull: Pull) -> f32 {
        let distances = self.distances(row, label).filter(|own| !own.is_nan());
        distances.map(|own| pull.weight(own) * own * own).sum()
    }

    /// Adds the gradient of half the unrest, or of the weighted margins.
    pub fn add_gradient(self, row: &[f32], label: &Label, pull: Pull, gradient: &mut [f32]) {
        let weights = self
            .distances(row, label)
            .map(|own| match pull.settles && !own.is_nan() {
                true => pull.weight(own) * own,
                false => pull.weight(own),
            });
        self.parts
            .add_gradients(row, label, &Vec::from_iter(weights), gradient);
    }

    fn distances(self, row: &[f32], label: &Label) -> impl Iterator<Item = f32> {
        let margins = self.parts.checked_margins(row, label).into_iter();
        margins.map(move |margin| margin - HEADROOM * self.least_margin)
    }
}
