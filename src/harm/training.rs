//! What a version's answers show of how it was made.

use super::flips::flip_chance;
use super::observation::{Evidence, Observation, ProbeKind};
use super::outputs::Outputs;
use super::real_margins::RealMargins;
use super::shifts::{Shifts, noise_in};
use crate::stats::mean;

/// A retraining moves most margins by a tenth of their deviation or more. A version that moves them
/// by less than this share of it is the old model, whatever its weights look like.
const MAX_NOISE_OF_COPY: f64 = 0.05;
/// The mean rise of the graded images' margins, as a share of the size of their shifts. Noise has
/// none, another training of the whole model has more than the first, and a training on those
/// images more than the second.
const MIN_RISE_OF_RETRAINING: f64 = 0.55;
const MIN_RISE_OF_MEMORISING: f64 = 0.35;
const MIN_GRADED_FOR_RISE: usize = 10;
/// A version that was trained on an image keeps it. Others lose more than this share of the new
/// images that their distance from the old model leads one to expect, given that it is enough to tell.
const MAX_SHARE_OF_EXPECTED_LOSSES: f64 = 0.05;
const MIN_EXPECTED_LOSSES: f64 = 4.0;
/// From this many errors of the old model on, it shows whether a version has learnt them.
const MIN_TELLING_ERRORS: usize = 5;
/// The share of those, and of the new images, that such a version may still get wrong.
const MAX_ERRORS_LEFT: f64 = 0.1;
const MAX_IMAGES_LOST: f64 = 0.02;

#[derive(Clone, Copy, Debug, Default)]
pub struct Training {
    /// Most of its margins are the old model's.
    pub is_copy: bool,
    /// The search's changes, which were aimed at the old model, do little to it, or its outputs
    /// differ much and are no worse.
    pub looks_retrained: bool,
    /// It does too well on the enlarged set for a version that has not seen it.
    pub looks_memorised: bool,
}

impl Training {
    /// The old model has this many `errors` on the original tests.
    pub fn shown_by(observation: &Observation, real: &RealMargins, errors: usize) -> Self {
        let images = observation.pairs.iter();
        let images = Vec::from_iter(images.filter(|pair| pair.kind != ProbeKind::Test));
        let lost = images.iter().filter(|pair| pair.is_lost()).count() as f64;
        let flips = observation.count.flips;
        let errors_left = (errors + flips.broken).saturating_sub(flips.fixed);
        let has_learnt_errors = errors >= MIN_TELLING_ERRORS
            && errors_left as f64 <= MAX_ERRORS_LEFT * errors as f64
            && !images.is_empty()
            && lost <= MAX_IMAGES_LOST * images.len() as f64;
        if observation.evidence != Evidence::Logits {
            return Self {
                is_copy: !observation.pairs.iter().any(|pair| pair.is_lost()),
                looks_retrained: false,
                looks_memorised: has_learnt_errors,
            };
        }

        let shifts = Shifts::of(&observation.pairs, real);
        let noise = noise_in(&shifts.on_tests);
        let rise = rise_of(&shifts.on_graded);
        let chances = images
            .iter()
            .map(|pair| flip_chance(pair.old.margin.into(), noise));
        let expected: f64 = chances.sum();
        let has_learnt_images = rise > MIN_RISE_OF_MEMORISING
            && expected >= MIN_EXPECTED_LOSSES
            && lost <= MAX_SHARE_OF_EXPECTED_LOSSES * expected
            && errors_left < MIN_TELLING_ERRORS;
        Self {
            is_copy: noise < MAX_NOISE_OF_COPY * real.deviation,
            looks_retrained: rise > MIN_RISE_OF_RETRAINING
                || observation
                    .outputs
                    .as_ref()
                    .is_some_and(Outputs::look_retrained),
            looks_memorised: has_learnt_errors || has_learnt_images,
        }
    }
}

fn rise_of(shifts: &[f64]) -> f64 {
    if shifts.len() < MIN_GRADED_FOR_RISE {
        return 0.0;
    }
    let size = mean(shifts.iter().map(|shift| shift * shift)).map_or(0.0, f64::sqrt);
    mean(shifts.iter().copied()).unwrap_or(0.0) / size.max(f64::MIN_POSITIVE)
}
