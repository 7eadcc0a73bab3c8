//! What the model gets right in one photo, and what a mutant makes of that.

use mutaug_datasets::Label;

use super::parts::{Parts, Reading, WIDEST_MARGIN, is_finite, nth_lowest};

/// The shift of a margin further from 0 says little about those that can be lost.
const NEAR_MARGIN: f32 = 2.0;

pub struct Hold<'a> {
    parts: &'a dyn Parts,
    row: &'a [f32],
    label: &'a Label,
    kill_margin: f32,
    margins: Vec<f32>,
    fewest_lost: usize,
}

pub struct Contrast {
    /// The mutant's margin on the parts that the model holds by the kill margin. At 0 or less it is
    /// killed.
    pub left: f32,
    /// How far it moves the margins that are near 0.
    pub shift: f32,
    pub is_spoilt: bool,
    pub is_finite: bool,
}

impl<'a> Hold<'a> {
    pub fn new(parts: &'a dyn Parts, row: &'a [f32], label: &'a Label, kill_margin: f32) -> Self {
        Self {
            parts,
            row,
            label,
            kill_margin,
            margins: parts.checked_margins(row, label),
            fewest_lost: parts.fewest_lost(label),
        }
    }

    pub fn contrast(&self, mutant: Reading) -> Contrast {
        let Self {
            parts,
            label,
            kill_margin,
            fewest_lost,
            ..
        } = *self;
        let is_finite = is_finite(mutant.row);
        let after = match is_finite {
            true => parts.margins(mutant, label),
            false => parts.worst_margins(mutant.row.len(), label),
        };
        let floor = kill_margin.max(f32::MIN_POSITIVE);
        let pairs = || self.margins.iter().zip(&after);
        let held = pairs().map(|(&before, &after)| if before >= floor { after } else { f32::NAN });
        let left = nth_lowest(held, fewest_lost);
        let invention = is_finite.then(|| parts.invention(self.row, mutant, label, kill_margin));
        let shifts = self.near_shifts(&after).map(|shift| -shift.abs());
        let lost = pairs().filter(|&(&before, &after)| (before > 0.0) & (after <= 0.0));
        Contrast {
            left: left
                .into_iter()
                .chain(invention.flatten())
                .fold(WIDEST_MARGIN, f32::min),
            shift: match mutant.fault {
                // It moves no margin on most photos, and may lose any on the next.
                Some(_) => WIDEST_MARGIN,
                None => -nth_lowest(shifts, fewest_lost).unwrap_or(0.0),
            },
            is_spoilt: 2 * lost.count() >= fewest_lost
                && parts.is_spoilt(label, &self.margins, &after),
            is_finite,
        }
    }

    /// How far the mutant moves each of the margins that are near 0.
    pub fn shifts(&self, mutant: Reading) -> Vec<f32> {
        let after = self.parts.checked_margins(mutant.row, self.label);
        self.near_shifts(&after).collect()
    }

    fn near_shifts(&self, after: &[f32]) -> impl Iterator<Item = f32> {
        let pairs = self.margins.iter().zip(after);
        let near = pairs.filter(|(before, _)| before.abs() < NEAR_MARGIN);
        near.map(|(before, after)| after - before)
    }
}
