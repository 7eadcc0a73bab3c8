//! The arithmetic of one gradient step.

use mutaug_transforms::Recipe;

use crate::search::guides::Gradients;
use crate::validity::Constraint;

/// The speed of the elastic warp, relative to that of the residual. Each of its parameters changes
/// more of the image.
const WARP_RATE: f32 = 0.7;
/// If less than this share of the mutant gradient's squared length differs from the healthy
/// gradient, the difference is taken for rounding error.
const MIN_SIDEWAYS_SHARE: f32 = 1e-8;
/// Below this cosine between the two gradients, a step down the mutant's would raise the activity
/// more than it lowers the margin, and the image would never reach the decision boundary.
const MIN_ALIGNMENT: f32 = 0.5;
/// Backing away from one limit may cross another, so all are visited this many times.
const CONSTRAINT_PASSES: usize = 2;

pub struct Step {
    /// The root mean square change of the fastest group of parameters, as a share of its bounds.
    pub length: f32,
    /// The relative speed of the few parameters that each change the whole image.
    pub whole_image_rate: f32,
    /// Otherwise the step only brings the healthy margin to the value that is aimed at.
    pub lowers_mutant_margin: bool,
    /// How far the healthy margin is above that value.
    pub spare_margin: f32,
    pub gradients: Gradients,
}

/// A step down a weighted sum of the two gradients.
struct Mixture {
    mutant: f32,
    healthy: f32,
}

impl Step {
    pub fn take(&self, recipe: &mut Recipe) {
        let metric = Metric::new(&self.gradients.healthy, self.length, self.whole_image_rate);
        let start: Vec<f32> = recipe.values().collect();
        let mutant: Vec<f32> = self.gradients.mutant.values().collect();
        let healthy: Vec<f32> = self.gradients.healthy.values().collect();

        let free = metric.without_blocked(&healthy, self.spare_margin, recipe);
        if let Some(mixture) = self.mixture(&free, &mutant, &healthy) {
            let slopes = mutant
                .iter()
                .zip(&healthy)
                .map(|(mutant, healthy)| mixture.mutant * mutant + mixture.healthy * healthy);
            free.descend(recipe, slopes);
        }
        for _ in 0..CONSTRAINT_PASSES {
            for constraint in &self.gradients.constraints {
                back_away(constraint, &metric, &start, recipe);
            }
        }
    }

    /// `None` if either gradient vanishes.
    fn mixture(&self, metric: &Metric, mutant: &[f32], healthy: &[f32]) -> Option<Mixture> {
        let healthy_square = metric.inner(healthy, healthy);
        let mutant_square = metric.inner(mutant, mutant);
        let overlap = metric.inner(healthy, mutant);
        let has_direction = healthy_square > 0.0 && mutant_square > 0.0;
        if !has_direction {
            return None;
        }

        // Go straight down the mutant's gradient while that leads towards the decision boundary, and
        // the healthy margin can afford it.
        let whole_step = metric.whole_step(mutant_square);
        let is_aligned = overlap > MIN_ALIGNMENT * (healthy_square * mutant_square).sqrt();
        if self.lowers_mutant_margin && is_aligned && whole_step * overlap < self.spare_margin {
            return Some(Mixture {
                mutant: whole_step,
                healthy: 0.0,
            });
        }

        // Otherwise follow the part of it that leaves the healthy margin as it is.
        let sideways: Vec<f32> = mutant
            .iter()
            .zip(healthy)
            .map(|(mutant, healthy)| mutant - overlap / healthy_square * healthy)
            .collect();
        let sideways_square = metric.inner(&sideways, &sideways);
        let can_move_sideways = sideways_square > MIN_SIDEWAYS_SHARE * mutant_square;
        let sideways_step = if self.lowers_mutant_margin && can_move_sideways {
            metric.whole_step(sideways_square)
        } else {
            0.0
        };

        // At the same time, bring the healthy margin to its aim, by at most a whole step.
        let limit = metric.whole_step(healthy_square);
        let correction = (self.spare_margin / healthy_square).clamp(-limit, limit);
        Some(Mixture {
            mutant: sideways_step,
            healthy: correction - sideways_step * overlap / healthy_square,
        })
    }
}

/// Undoes as much of the move from `start` as took a figure beyond its slack.
fn back_away(constraint: &Constraint, metric: &Metric, start: &[f32], recipe: &mut Recipe) {
    let Constraint { slack, gradient } = constraint;
    let changes = recipe.values().zip(start).map(|(now, start)| now - start);
    let rise: f32 = changes
        .zip(gradient)
        .map(|(change, slope)| change * slope)
        .sum();
    let free = metric.without_blocked(gradient, 1.0, recipe);
    let square = free.inner(gradient, gradient);
    if rise > *slack && square > 0.0 {
        let factor = ((rise - slack) / square).min(free.whole_step(square));
        free.descend(recipe, gradient.iter().map(|slope| factor * slope));
    }
}

/// How readily each parameter of a recipe moves.
struct Metric {
    weights: Vec<f32>,
    /// The length of a whole step under these weights.
    step_length: f32,
}

impl Metric {
    /// Each group moves at its own rate, however strongly the network responds to it.
    fn new(healthy_gradient: &Recipe, length: f32, whole_image_rate: f32) -> Self {
        let [retouch, affine, tone] = [whole_image_rate; 3];
        let rates = [retouch, affine, tone, WARP_RATE, 1.0];
        let mut weights = Vec::new();
        let mut square = 0.0;
        for (group, rate) in healthy_gradient.groups().into_iter().zip(rates) {
            let squares: f32 = group.iter().map(|slope| slope * slope).sum();
            let typical_slope = (squares / group.len() as f32).sqrt();
            let weight = if typical_slope > 0.0 {
                rate / typical_slope
            } else {
                0.0
            };
            weights.extend(std::iter::repeat_n(weight, group.len()));
            square += rate * typical_slope * group.len() as f32;
        }
        Self {
            weights,
            step_length: length * square.sqrt(),
        }
    }

    /// Holds still the parameters whose bounds stop them from going down `sign` times `slopes`.
    fn without_blocked(&self, slopes: &[f32], sign: f32, recipe: &Recipe) -> Self {
        let is_free = recipe
            .values()
            .zip(slopes)
            .map(|(value, slope)| value.abs() < 1.0 || value * slope * sign > 0.0);
        let weights = self
            .weights
            .iter()
            .zip(is_free)
            .map(|(weight, is_free)| weight * f32::from(is_free))
            .collect();
        Self { weights, ..*self }
    }

    fn inner(&self, a: &[f32], b: &[f32]) -> f32 {
        a.iter()
            .zip(b)
            .zip(&self.weights)
            .map(|((a, b), weight)| a * b * weight)
            .sum()
    }

    /// The multiple of a gradient that makes a whole step, given its inner product with itself.
    fn whole_step(&self, square: f32) -> f32 {
        self.step_length / square.sqrt()
    }

    fn descend(&self, recipe: &mut Recipe, slopes: impl Iterator<Item = f32>) {
        for ((value, weight), slope) in recipe.values_mut().zip(&self.weights).zip(slopes) {
            *value -= weight * slope;
        }
        recipe.project();
    }
}
