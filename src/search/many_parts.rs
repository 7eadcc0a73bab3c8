//! What a search is after in a photo with many parts: that as many as can be are right by just the
//! least margin, and that the mutant is wrong on those. Near misses are lifted, and sure parts lowered.

use mutaug_datasets::Label;

use super::margins::Margins;
use crate::task::{NearInvention, Parts, nth_lowest};

/// Steps aim at this multiple of the least margin. Many parts cannot all land as closely as one.
const HEADROOM: f32 = 1.2;
/// Parts about this far from the aim are drawn to it, in the first step and in the last. Those that
/// are out of reach would otherwise keep the others from settling.
const FIRST_REACH: f32 = 2.0;
const LAST_REACH: f32 = 0.3;
/// The share of the steps that only bring the parts near.
const APPROACH: f32 = 0.15;
/// The detections nearest to being invented are parts too. Many more would crowd out the objects.
const MAX_NEAR_INVENTIONS: usize = 16;
/// A part that the mutant loses is worth this many that it does not.
const WORTH_OF_LOSS: f32 = 3.0;

/// What one gradient step does to the parts.
#[derive(Clone, Copy)]
pub struct Pull {
    /// Otherwise it moves the mutant's margins away from the model's.
    pub settles: bool,
    /// Parts about this far from the aim are drawn to it.
    reach: f32,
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
        reach: FIRST_REACH,
    };

    /// The first steps bring the parts near, and the last ones let them settle. Between those, every
    /// other one moves the mutant away.
    pub fn at(step: usize, progress: f32, has_mutant: bool) -> Self {
        let is_between = (APPROACH..1.0).contains(&progress);
        Self {
            settles: !(has_mutant && is_between && step.is_multiple_of(2)),
            reach: FIRST_REACH * (LAST_REACH / FIRST_REACH).powf(progress),
        }
    }

    /// How much a part counts at this `distance` from the aim. One that has none does not.
    fn weight(self, distance: f32) -> f32 {
        let weight = (1.0 + (distance / self.reach).powi(2)).powi(-2);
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
        let near = self.near_inventions(model, label).into_iter();
        let near = near.filter(|own| own.margin >= self.least_margin);
        let worth = worth.chain(near.map(|own| (1.0 - own.margin / self.least_margin).exp()));
        let narrowest = nth_lowest(held.map(|part| before[part]), fewest).unwrap_or(0.0);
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
        let near = self.near_inventions(row, label).into_iter();
        let distances = self.distances(row, label).filter(|own| !own.is_nan());
        let distances = distances.chain(near.map(|own| self.distance(own.margin)));
        distances.map(|own| pull.weight(own) * own * own).sum()
    }

    /// Adds the gradient by `row` of half the unrest, or of the weighted margins. The parts get the
    /// weights that they have in the row `focus`.
    pub fn add_gradient(
        self,
        focus: &[f32],
        row: &[f32],
        label: &Label,
        pull: Pull,
        gradient: &mut [f32],
    ) {
        let weight = |distance: f32| match pull.settles && !distance.is_nan() {
            true => pull.weight(distance) * distance,
            false => pull.weight(distance),
        };
        let weights = Vec::from_iter(self.distances(focus, label).map(weight));
        self.parts.add_gradients(row, label, &weights, gradient);
        for near in self.near_inventions(focus, label) {
            let weight = weight(self.distance(near.margin));
            self.parts
                .add_invention_gradient(row, near.id, weight, gradient);
        }
    }

    fn near_inventions(self, row: &[f32], label: &Label) -> Vec<NearInvention> {
        let mut near = self.parts.near_inventions(row, label);
        near.truncate(MAX_NEAR_INVENTIONS);
        near
    }

    fn distances(self, row: &[f32], label: &Label) -> impl Iterator<Item = f32> {
        let margins = self.parts.checked_margins(row, label).into_iter();
        margins.map(move |margin| self.distance(margin))
    }

    fn distance(self, margin: f32) -> f32 {
        margin - HEADROOM * self.least_margin
    }
}
