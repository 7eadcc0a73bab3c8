//! Stroke width, blur and the residual: changes that are added to the seed before it is warped.

use crate::grid::Grid;
use crate::{Bounds, Recipe};

/// Stroke width and blur.
pub const CONTROLS: usize = 2;
/// Residuals of larger images are interpolated, which keeps recipes small.
const RESIDUAL_SIDE: usize = 96;

/// What each control adds to the seed at its bound.
pub struct Retouch {
    thicken: Vec<f32>,
    thin: Vec<f32>,
    blur: Vec<f32>,
    allowance: Vec<f32>,
    pub residual: Grid,
}

impl Retouch {
    pub fn new(seed: &[f32], size: [usize; 3], bounds: &Bounds) -> Self {
        let step = (size[0].min(size[1]) / 28).max(1);
        let highest = |reach| filtered(seed, size, reach, |a, b, c| a.max(b).max(c));
        let lowest = |reach| filtered(seed, size, reach, |a, b, c| a.min(b).min(c));
        let difference = |a: &[f32], b: &[f32], gain: f32| {
            a.iter()
                .zip(b)
                .map(|(a, b)| gain * (a - b))
                .collect::<Vec<f32>>()
        };
        let (high, low) = (highest(1), lowest(1));
        let mut allowance = difference(&high, &low, bounds.edge_residual);
        allowance
            .iter_mut()
            .for_each(|value| *value += bounds.residual / 255.0);
        let (high, low) = if step > 1 && bounds.stroke > 0.0 {
            (highest(step), lowest(step))
        } else {
            (high, low)
        };
        let smooth = filtered(seed, size, step.div_ceil(8), |a, b, c| {
            0.25 * (a + c) + 0.5 * b
        });
        let mut changes = [
            difference(&high, seed, bounds.stroke),
            difference(seed, &low, bounds.stroke),
            difference(&smooth, seed, bounds.blur),
            allowance,
        ];
        // A warp repeats the outermost pixels, so new ink on them would be drawn out into streaks.
        let is_outermost = |pixel: &usize| {
            [0, size[0] - 1].contains(&(pixel / size[1]))
                || [0, size[1] - 1].contains(&(pixel % size[1]))
        };
        for pixel in (0..size[0] * size[1])
            .filter(|_| bounds.plain_surround)
            .filter(is_outermost)
        {
            changes
                .iter_mut()
                .for_each(|change| change[pixel * size[2]..][..size[2]].fill(0.0));
        }
        let [thicken, thin, blur, allowance] = changes;
        Self {
            thicken,
            thin,
            blur,
            allowance,
            residual: Grid::new([size[0], size[1]], RESIDUAL_SIDE, size[2]),
        }
    }

    pub fn apply(&self, seed: &[f32], recipe: &Recipe) -> Vec<f32> {
        let [stroke, blur] = recipe.retouch;
        let mut image = self.residual.field(&recipe.residual);
        let changes = self
            .stroke(recipe)
            .iter()
            .zip(&self.blur)
            .zip(&self.allowance)
            .zip(seed);
        for (value, (((by_stroke, by_blur), allowance), seed)) in image.iter_mut().zip(changes) {
            *value = seed + stroke * by_stroke + blur * by_blur + *value * allowance;
        }
        image
    }

    pub fn backward(&self, recipe: &Recipe, mut upstream: Vec<f32>, gradient: &mut Recipe) {
        gradient.retouch =
            [self.stroke(recipe), &self.blur].map(|change| crate::distance::dot(change, &upstream));
        upstream
            .iter_mut()
            .zip(&self.allowance)
            .for_each(|(value, allowance)| *value *= allowance);
        gradient.residual = self.residual.adjoint(&upstream);
    }

    fn stroke(&self, recipe: &Recipe) -> &[f32] {
        if recipe.retouch[0] < 0.0 {
            &self.thin
        } else {
            &self.thicken
        }
    }
}

/// Combines each pixel with its two neighbours along both axes, `times` times over.
fn filtered(
    image: &[f32],
    [height, width, channels]: [usize; 3],
    times: usize,
    combine: impl Fn(f32, f32, f32) -> f32,
) -> Vec<f32> {
    let pass = |image: &[f32], block: usize, step: usize| {
        let mut result = Vec::with_capacity(image.len());
        for line in image.chunks_exact(block) {
            let neighbours = line[..step]
                .iter()
                .chain(line)
                .zip(line[step..].iter().chain(&line[block - step..]));
            result.extend(
                line.iter()
                    .zip(neighbours)
                    .map(|(&value, (&before, &after))| combine(before, value, after)),
            );
        }
        result
    };
    let row = width * channels;
    (0..times).fold(image.to_vec(), |image, _| {
        pass(&pass(&image, row, channels), height * row, row)
    })
}
