//! Gamma, contrast, brightness and colour balance.

use crate::{Bounds, Recipe};

/// Gamma, contrast, brightness, and the gains of red, green and blue.
pub const CONTROLS: usize = 6;

pub struct Tone {
    bounds: [f32; CONTROLS],
    channels: usize,
    /// Contrast turns about the median, so that a plain background stays as it is.
    pivot: f32,
}

impl Tone {
    pub fn new(seed: &[u8], channels: usize, bounds: &Bounds) -> Self {
        let balance = if channels == 3 { bounds.balance } else { 0.0 };
        let pivot = crate::distance::quantile(seed, 0.5) / 255.0;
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

    /// The result, not yet clipped. The gamma curve is a parabola, because `powf` is not portable.
    pub fn apply(&self, image: &[f32], recipe: &Recipe) -> Vec<f32> {
        let [gamma, contrast, brightness, balance @ ..] = self.amounts(recipe);
        let values = image.iter().zip(balance[..self.channels].iter().cycle());
        values
            .map(|(&value, balance)| {
                self.curve(value, gamma, contrast).1 * (1.0 + brightness + balance)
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
        let mut sums = [0.0; CONTROLS];
        for ((slope, &value), channel) in upstream
            .iter_mut()
            .zip(image)
            .zip((0..self.channels).cycle())
        {
            let (bent, spread) = self.curve(value, gamma, contrast);
            let by_spread = *slope * (1.0 + brightness + balance[channel]);
            sums[0] += by_spread * (1.0 + contrast) * value * (1.0 - value);
            sums[1] += by_spread * (bent - self.pivot);
            sums[3 + channel] += *slope * spread;
            *slope = by_spread * (1.0 + contrast) * (1.0 + gamma * (1.0 - 2.0 * value));
        }
        sums[2] = sums[3..].iter().sum();
        gradient.tone = std::array::from_fn(|at| sums[at] * self.bounds[at]);
    }

    /// A value after gamma, and after contrast as well.
    fn curve(&self, value: f32, gamma: f32, contrast: f32) -> (f32, f32) {
        let bent = value + gamma * value * (1.0 - value);
        (bent, bent + contrast * (bent - self.pivot))
    }

    fn amounts(&self, recipe: &Recipe) -> [f32; CONTROLS] {
        std::array::from_fn(|at| recipe.tone[at] * self.bounds[at])
    }
}
