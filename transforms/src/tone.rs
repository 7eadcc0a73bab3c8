//! Gamma, contrast, brightness and colour balance.

use crate::numeric::quantile;
use crate::recipe::TONE_CONTROLS;
use crate::{Bounds, Recipe};

pub struct Tone {
    bounds: [f32; TONE_CONTROLS],
    channels: usize,
    /// Contrast turns about the median, so that a plain background stays as it is.
    pivot: f32,
}

impl Tone {
    pub fn new(seed: &[u8], channels: usize, bounds: &Bounds) -> Self {
        let balance = if channels == 3 { bounds.balance } else { 0.0 };
        let pivot = quantile(seed, 0.5) / 255.0;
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
        let values = image.iter().zip(balance[..self.channels].iter().cycle());
        values
            .map(|(&value, balance)| {
                let contrasted = self.with_contrast(with_gamma(value, gamma), contrast);
                contrasted * (1.0 + brightness + balance)
            })
            .collect()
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
        let mut by_gamma = 0.0;
        let mut by_contrast = 0.0;
        let mut by_balance = [0.0; 3];
        for ((slope, &value), channel) in upstream
            .iter_mut()
            .zip(image)
            .zip((0..self.channels).cycle())
        {
            let curved = with_gamma(value, gamma);
            let by_contrasted = *slope * (1.0 + brightness + balance[channel]);
            by_gamma += by_contrasted * (1.0 + contrast) * value * (1.0 - value);
            by_contrast += by_contrasted * (curved - self.pivot);
            by_balance[channel] += *slope * self.with_contrast(curved, contrast);
            *slope = by_contrasted * (1.0 + contrast) * (1.0 + gamma * (1.0 - 2.0 * value));
        }
        let by_brightness = by_balance.iter().sum();
        let [by_red, by_green, by_blue] = by_balance;
        let by_amounts = [
            by_gamma,
            by_contrast,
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
