//! Gamma, contrast, brightness and colour balance.

use crate::numeric::quantiles;
use crate::recipe::TONE_CONTROLS;
use crate::{Bounds, Recipe};

/// Values are taken in blocks that hold whole pixels and whole vectors, so that loops are
/// vectorised.
const BLOCK: usize = 96;

pub struct Tone {
    bounds: [f32; TONE_CONTROLS],
    channels: usize,
    /// Contrast turns about the median, so that a plain background stays as it is.
    pivot: f32,
}

impl Tone {
    pub fn new(seed: &[u8], channels: usize, bounds: &Bounds) -> Self {
        let balance = if channels == 3 { bounds.balance } else { 0.0 };
        let [pivot] = quantiles(seed, [0.5]).map(|median| median / 255.0);
        Self {
            bounds: [
                bounds.tone,
                bounds.tone,
                bounds.tone,
                balance,
                balance,
                balance,
            ],
            channels,
            pivot,
        }
    }

    /// The result, not yet clipped.
    pub fn apply(&self, image: &[f32], recipe: &Recipe) -> Vec<f32> {
        let [gamma, contrast, brightness, balance @ ..] = self.amounts(recipe);
        let gains = self.gains(brightness, balance);
        let mut toned = Vec::with_capacity(image.len());
        for block in image.chunks(BLOCK) {
            toned.extend(block.iter().zip(&gains).map(|(&value, gain)| {
                self.with_contrast(with_gamma(value, gamma), contrast) * gain
            }));
        }
        toned
    }

    /// The factor for each value of a block.
    fn gains(&self, brightness: f32, balance: [f32; 3]) -> [f32; BLOCK] {
        std::array::from_fn(|at| 1.0 + brightness + balance[at % self.channels])
    }

    /// Fills in the gradient by the tone controls, and turns `upstream` into the one by `image`.
    pub fn backward(
        &self,
        image: &[f32],
        recipe: &Recipe,
        upstream: &mut [f32],
        gradient: &mut Recipe,
    ) {
        let [gamma, contrast, brightness, balance @ ..] = self.amounts(recipe);
        let gains = self.gains(brightness, balance);
        let mut by_gamma = [0.0; BLOCK];
        let mut by_contrast = [0.0; BLOCK];
        let mut by_gain = [0.0; BLOCK];
        for (slopes, values) in upstream.chunks_mut(BLOCK).zip(image.chunks(BLOCK)) {
            for at in 0..slopes.len().min(values.len()).min(BLOCK) {
                let value = values[at];
                let curved = with_gamma(value, gamma);
                let by_contrasted = slopes[at] * gains[at];
                by_gamma[at] += by_contrasted * (1.0 + contrast) * value * (1.0 - value);
                by_contrast[at] += by_contrasted * (curved - self.pivot);
                by_gain[at] += slopes[at] * self.with_contrast(curved, contrast);
                slopes[at] = by_contrasted * (1.0 + contrast) * (1.0 + gamma * (1.0 - 2.0 * value));
            }
        }
        let mut by_balance = [0.0; 3];
        for (at, slope) in by_gain.into_iter().enumerate() {
            by_balance[at % self.channels] += slope;
        }
        let by_brightness = by_balance.iter().sum();
        let [by_red, by_green, by_blue] = by_balance;
        let by_amounts = [
            by_gamma.iter().sum(),
            by_contrast.iter().sum(),
            by_brightness,
            by_red,
            by_green,
            by_blue,
        ];
        gradient.tone = std::array::from_fn(|at| by_amounts[at] * self.bounds[at]);
    }

    fn with_contrast(&self, value: f32, contrast: f32) -> f32 {
        value + contrast * (value - self.pivot)
    }

    fn amounts(&self, recipe: &Recipe) -> [f32; TONE_CONTROLS] {
        std::array::from_fn(|at| recipe.tone[at] * self.bounds[at])
    }
}

/// The gamma curve is a parabola, because `powf` gives different bits on different machines.
fn with_gamma(value: f32, gamma: f32) -> f32 {
    value + gamma * value * (1.0 - value)
}
