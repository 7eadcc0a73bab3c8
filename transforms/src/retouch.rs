//! Stroke width, blur and the residual: changes that are added to the seed before it is warped.

use crate::grid::Grid;
use crate::numeric::dot;
use crate::{Bounds, Recipe};

/// One step of stroke width is a pixel in an image of this side, which is MNIST's. It grows with
/// the image.
const SIDE_PER_STROKE_STEP: usize = 28;
/// Blurring grows with the image too, but by only one pass for this many pixels of a stroke step.
const STROKE_PIXELS_PER_BLUR_PASS: usize = 8;
/// For each square pixel of variance that a change of stroke blurs by. In theory 2 would undo it,
/// but half of the effect is clipped at black and white, and a grey halo stays visible.
const SHARPENING: f32 = 6.0;
/// Residuals of larger images are interpolated, which keeps recipes small.
const MAX_RESIDUAL_SIDE: usize = 96;

/// What each control adds to the seed at its bound.
pub struct Retouch {
    thicken: Vec<f32>,
    thin: Vec<f32>,
    blur: Vec<f32>,
    /// What a whole step of blurring takes away.
    detail: Vec<f32>,
    /// The largest residual of each value.
    allowance: Vec<f32>,
    pub residual: Grid,
}

impl Retouch {
    pub fn new(seed: &[f32], size: [usize; 3], bounds: &Bounds) -> Self {
        let [height, width, channels] = size;
        let mut high = dilated(seed, size, 1);
        let mut low = eroded(seed, size, 1);
        let mut allowance = scaled_difference(&high, &low, bounds.edge_residual);
        for value in &mut allowance {
            *value += bounds.residual / 255.0;
        }
        let step = (height.min(width) / SIDE_PER_STROKE_STEP).max(1);
        if step > 1 && bounds.stroke > 0.0 {
            high = dilated(seed, size, step);
            low = eroded(seed, size, step);
        }
        let smooth = blurred(seed, size, step.div_ceil(STROKE_PIXELS_PER_BLUR_PASS));
        let mut thicken = scaled_difference(&high, seed, bounds.stroke);
        let mut thin = scaled_difference(seed, &low, bounds.stroke);
        if bounds.cubic && bounds.stroke > 0.0 {
            keep_sharp(&mut thicken, 1.0, seed, size, bounds.stroke);
            keep_sharp(&mut thin, -1.0, seed, size, bounds.stroke);
        }
        let mut retouch = Self {
            thicken,
            thin,
            blur: scaled_difference(&smooth, seed, bounds.blur),
            detail: scaled_difference(seed, &smooth, 1.0),
            allowance,
            residual: Grid::new([height, width], MAX_RESIDUAL_SIDE, channels),
        };
        if bounds.plain_surround {
            retouch.leave_border(size);
        }
        retouch
    }

    /// Keeps the outermost pixels as they are. A warp repeats them, so a change there would be
    /// drawn out into streaks.
    fn leave_border(&mut self, [height, width, channels]: [usize; 3]) {
        for row in 0..height {
            for column in 0..width {
                let is_border = row == 0 || row == height - 1 || column == 0 || column == width - 1;
                if !is_border {
                    continue;
                }
                let start = (row * width + column) * channels;
                for change in [
                    &mut self.thicken,
                    &mut self.thin,
                    &mut self.blur,
                    &mut self.detail,
                    &mut self.allowance,
                ] {
                    change[start..][..channels].fill(0.0);
                }
            }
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
        if recipe.sharpening != 0.0 {
            for (value, detail) in image.iter_mut().zip(&self.detail) {
                *value += recipe.sharpening * detail;
            }
        }
        image
    }

    /// Fills in the gradients by the stroke width, the blur and the residual.
    pub fn backward(&self, recipe: &Recipe, mut upstream: Vec<f32>, gradient: &mut Recipe) {
        gradient.retouch = [
            dot(self.stroke(recipe), &upstream),
            dot(&self.blur, &upstream),
        ];
        for (value, allowance) in upstream.iter_mut().zip(&self.allowance) {
            *value *= allowance;
        }
        gradient.residual = self.residual.adjoint(&upstream);
    }

    fn stroke(&self, recipe: &Recipe) -> &[f32] {
        let [stroke, _] = recipe.retouch;
        if stroke < 0.0 {
            &self.thin
        } else {
            &self.thicken
        }
    }
}

/// Moving an edge by a `share` of a pixel blends two images, which blurs with a variance of
/// `share * (1 - share)`. This takes that blur out of `seed + sign * change` again.
fn keep_sharp(change: &mut [f32], sign: f32, seed: &[f32], size: [usize; 3], share: f32) {
    let changed = change.iter().zip(seed);
    let changed = Vec::from_iter(changed.map(|(change, seed)| seed + sign * change));
    let amount = SHARPENING * share * (1.0 - share);
    let detail = scaled_difference(&changed, &blurred(&changed, size, 1), amount);
    for (change, detail) in change.iter_mut().zip(detail) {
        *change += sign * detail;
    }
}

fn scaled_difference(a: &[f32], b: &[f32], gain: f32) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| gain * (a - b)).collect()
}

fn dilated(image: &[f32], size: [usize; 3], reach: usize) -> Vec<f32> {
    filtered(image, size, reach, |a, b, c| a.max(b).max(c))
}

fn eroded(image: &[f32], size: [usize; 3], reach: usize) -> Vec<f32> {
    filtered(image, size, reach, |a, b, c| a.min(b).min(c))
}

fn blurred(image: &[f32], size: [usize; 3], passes: usize) -> Vec<f32> {
    filtered(image, size, passes, |a, b, c| 0.25 * (a + c) + 0.5 * b)
}

/// Combines each pixel with its two neighbours along both axes, `times` times over.
fn filtered(
    image: &[f32],
    [height, width, channels]: [usize; 3],
    times: usize,
    combine: impl Fn(f32, f32, f32) -> f32,
) -> Vec<f32> {
    let row = width * channels;
    let mut image = image.to_vec();
    for _ in 0..times {
        image = filtered_along(&image, row, channels, &combine);
        image = filtered_along(&image, height * row, row, &combine);
    }
    image
}

/// Combines each value with those `step` before and after it, within blocks of `block` values. At
/// the ends of a block the value stands in for its missing neighbour.
fn filtered_along(
    image: &[f32],
    block: usize,
    step: usize,
    combine: &impl Fn(f32, f32, f32) -> f32,
) -> Vec<f32> {
    let mut result = Vec::with_capacity(image.len());
    for values in image.chunks_exact(block) {
        let before = values[..step].iter().chain(values);
        let after = values[step..].iter().chain(&values[block - step..]);
        result.extend(
            values
                .iter()
                .zip(before.zip(after))
                .map(|(&value, (&before, &after))| combine(before, value, after)),
        );
    }
    result
}
