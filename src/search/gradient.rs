//! Gradient steps on a recipe: down the mutants' margin until the healthy margin is reached, and
//! from there along it, in the direction that parts the mutants from the healthy guides. Steps that would leave
//! the gate slide along its limits.

use mutaug_transforms::Recipe;
use rayon::prelude::*;

use super::gate::Wall;
use super::hunt::{Candidate, Hunt, Trail};
use super::objective::Standing;
use crate::Result;

const STEPS: usize = 30;
const HEAVY_STEPS: usize = 12;
const FIRST_STRIDE: f32 = 0.12;
/// The relative speed of each of [`Recipe::groups`].
const RATES: [f32; 5] = [0.5, 0.5, 0.5, 0.7, 1.0];
/// Once a lone mutant is wrong by this share of a typical margin, more change would only make the image stranger.
/// Retrained instances have no such limit, since their images must expose milder mutants too.
const DEPTH: f32 = 0.1;
/// The last steps only settle on the healthy margin, which a linear step misses by a little.
const SETTLING_STEPS: usize = 5;

pub fn descend(hunt: &Hunt, trails: &mut [Trail]) -> Result<()> {
    let (view, objective, count) = (&hunt.search.subject.view, &hunt.objective, trails.len());
    let steps = if hunt.search.subject.is_heavy() {
        HEAVY_STEPS
    } else {
        STEPS
    };
    let gate = hunt.search.gate;
    let origin =
        |Trail { seed, .. }: &Trail| gate.measure(&seed.framed, Some(seed.label), seed.reference);
    let origins: Vec<_> = trails.par_iter().map(origin).collect();
    for step in 0..steps {
        if count == 0 || !hunt.may_go_on()? {
            break;
        }
        let candidates: Vec<Candidate> = trails
            .par_iter()
            .map(|trail| hunt.render(trail, trail.recipe.clone()))
            .collect::<Result<_>>()?;
        let (inputs, goal) = (hunt.inputs(&candidates), |image: usize| {
            (trails[image].seed.label, trails[image].rival)
        });
        let (mut outputs, by_safety) =
            hunt.healthy
                .input_gradients(&inputs, &|image, outputs, gradient| {
                    objective.add_safety_gradient(outputs, goal(image).0, gradient)
                })?;
        let mut by_exposure = None;
        if let Some(mutants) = &hunt.mutants {
            let (theirs, gradients) =
                mutants.input_gradients(&inputs, &|image, outputs, gradient| {
                    objective.add_exposure_gradient(outputs, goal(image).0, goal(image).1, gradient)
                })?;
            (outputs, by_exposure) = (outputs.joined(&theirs), Some(gradients));
        }
        let size = view.preprocessing.input_size();
        let progress = (step as f32 / (steps - SETTLING_STEPS) as f32).min(1.0);
        trails
            .par_iter_mut()
            .zip(&candidates)
            .enumerate()
            .for_each(|(nth, (trail, candidate))| {
                let standing = hunt.observe(trail, candidate, outputs.image(nth));
                let by_recipe = |gradients: &Vec<f32>| {
                    let by_pixels =
                        view.gradient(trail.seed.size(), &gradients[nth * size..][..size]);
                    trail
                        .renderer
                        .gradient(&candidate.recipe, &candidate.rendering, &by_pixels)
                };
                let (safety, exposure) =
                    (by_recipe(&by_safety), by_exposure.as_ref().map(by_recipe));
                let walls = gate
                    .walls(&candidate.framed, trail.seed, &origins[nth])
                    .into_iter()
                    .map(|Wall { room, slope }| {
                        let by_pixels = view.unframed_gradient(trail.seed.size(), slope);
                        Wall {
                            room,
                            slope: trail.renderer.gradient(
                                &candidate.recipe,
                                &candidate.rendering,
                                &by_pixels,
                            ),
                        }
                    });
                let walls: Vec<Wall<Recipe>> = walls.collect();
                let is_deep_enough = objective.mutants.len() == 1
                    && standing.exposure < -DEPTH * hunt.search.typical_margin;
                let stride = Stride {
                    length: FIRST_STRIDE * (1.0 - 0.7 * progress),
                    slides: progress < 1.0 && !is_deep_enough,
                    goal: 1.15 * hunt.search.least_margin,
                };
                stride.take(
                    &mut trail.recipe,
                    standing,
                    exposure.as_ref().unwrap_or(&safety),
                    &safety,
                    &walls,
                );
            });
    }
    Ok(())
}

struct Stride {
    /// The root mean square change of the fastest group of parameters, as a share of its bounds.
    length: f32,
    /// Whether to move along the healthy margin as well as towards it.
    slides: bool,
    /// The safety to settle at.
    goal: f32,
}

impl Stride {
    fn take(
        &self,
        recipe: &mut Recipe,
        standing: Standing,
        exposure: &Recipe,
        safety: &Recipe,
        walls: &[Wall<Recipe>],
    ) {
        let (metric, start) = (
            Metric::new(safety, self.length),
            Vec::from_iter(recipe.values()),
        );
        let [exposure, safety] =
            [exposure, safety].map(|gradient| gradient.values().collect::<Vec<f32>>());
        let slack = standing.safety - self.goal;
        let free = metric.able_to_lower(&safety, slack, recipe);
        let (across, overlap, downhill) = (
            free.inner(&safety, &safety),
            free.inner(&safety, &exposure),
            free.inner(&exposure, &exposure),
        );
        if across > 0.0 && downhill > 0.0 {
            // The step is down `a * exposure + b * safety`.
            let (a, b) = if self.slides && free.reach(downhill) * overlap < slack {
                (free.reach(downhill), 0.0)
            } else {
                let along: Vec<f32> = exposure
                    .iter()
                    .zip(&safety)
                    .map(|(exposure, safety)| exposure - overlap / across * safety)
                    .collect();
                let sideways = free.inner(&along, &along);
                let a = if self.slides && sideways > 1e-8 * downhill {
                    free.reach(sideways)
                } else {
                    0.0
                };
                (
                    a,
                    (slack / across).clamp(-free.reach(across), free.reach(across))
                        - a * overlap / across,
                )
            };
            free.descend(
                recipe,
                exposure
                    .iter()
                    .zip(&safety)
                    .map(|(exposure, safety)| a * exposure + b * safety),
            );
        }
        // Backing away from one wall may cross another, so each is visited again.
        for Wall { room, slope } in walls.iter().chain(walls) {
            let slope: Vec<f32> = slope.values().collect();
            let rise: f32 = recipe
                .values()
                .zip(&start)
                .zip(&slope)
                .map(|((now, start), slope)| (now - start) * slope)
                .sum();
            let free = metric.able_to_lower(&slope, 1.0, recipe);
            let square = free.inner(&slope, &slope);
            if rise > *room && square > 0.0 {
                let factor = ((rise - room) / square).min(free.reach(square));
                free.descend(recipe, slope.iter().map(|slope| factor * slope));
            }
        }
    }
}

/// How readily each parameter of a recipe moves.
struct Metric {
    weights: Vec<f32>,
    /// The length of a whole stride.
    stride: f32,
}

impl Metric {
    /// Each group moves at its own rate, however strongly the network responds to it.
    fn new(safety: &Recipe, length: f32) -> Self {
        let (mut weights, mut norm) = (Vec::new(), 0.0);
        for (group, rate) in safety.groups().into_iter().zip(RATES) {
            let typical =
                (group.iter().map(|slope| slope * slope).sum::<f32>() / group.len() as f32).sqrt();
            weights.extend(
                group
                    .iter()
                    .map(|_| if typical > 0.0 { rate / typical } else { 0.0 }),
            );
            norm += rate * typical * group.len() as f32;
        }
        Self {
            weights,
            stride: length * norm.sqrt(),
        }
    }

    /// Without the parameters whose bounds stop them from going down `sign` times `slopes`.
    fn able_to_lower(&self, slopes: &[f32], sign: f32, recipe: &Recipe) -> Self {
        let is_free = recipe
            .values()
            .zip(slopes)
            .map(|(value, slope)| value.abs() < 1.0 || value * slope * sign > 0.0);
        Self {
            weights: self
                .weights
                .iter()
                .zip(is_free)
                .map(|(weight, is_free)| weight * f32::from(is_free))
                .collect(),
            ..*self
        }
    }

    fn inner(&self, a: &[f32], b: &[f32]) -> f32 {
        a.iter()
            .zip(b)
            .zip(&self.weights)
            .map(|((a, b), weight)| a * b * weight)
            .sum()
    }

    /// The multiple of a gradient with this inner `square` that makes a whole stride.
    fn reach(&self, square: f32) -> f32 {
        self.stride / square.sqrt()
    }

    fn descend(&self, recipe: &mut Recipe, slopes: impl Iterator<Item = f32>) {
        recipe
            .values_mut()
            .zip(&self.weights)
            .zip(slopes)
            .for_each(|((value, weight), slope)| *value -= weight * slope);
        recipe.project();
    }
}
