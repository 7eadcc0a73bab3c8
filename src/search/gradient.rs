//! Gradient steps on a recipe: down the mutants' margin until the healthy margin is reached, and
//! from there along it, in the direction that parts the mutants from the healthy guides.

use mutaug_transforms::Recipe;
use rayon::prelude::*;

use super::hunt::{Candidate, Hunt, Trail};
use super::objective::Standing;
use crate::Result;

const STEPS: usize = 30;
const HEAVY_STEPS: usize = 12;
const FIRST_STRIDE: f32 = 0.12;
/// The relative speed of each of [`Recipe::groups`].
const RATES: [f32; 5] = [0.5, 0.5, 0.5, 0.7, 1.0];
/// Once the mutants are wrong by this share of a typical margin, more change would only make the image stranger.
const DEPTH: f32 = 0.1;
/// The last steps only settle on the healthy margin, which a linear step misses by a little.
const SETTLING_STEPS: usize = 5;

pub fn descend(hunt: &Hunt, trails: &mut [Trail]) -> Result<()> {
    let (view, objective, count) = (&hunt.search.subject.view, &hunt.objective, trails.len());
    let steps = if hunt.search.subject.is_heavy() { HEAVY_STEPS } else { STEPS };
    for step in 0..steps {
        if count == 0 || !hunt.may_go_on()? {
            break;
        }
        let candidates: Vec<Candidate> =
            trails.par_iter().map(|trail| hunt.render(trail, trail.recipe.clone())).collect::<Result<_>>()?;
        let (inputs, goal) = (hunt.inputs(&candidates), |image: usize| (trails[image].seed.label, trails[image].rival));
        let (mut outputs, by_safety) = hunt.healthy.input_gradients(&inputs, &|image, outputs, gradient| {
            objective.add_safety_gradient(outputs, goal(image).0, gradient)
        })?;
        let mut by_exposure = None;
        if let Some(mutants) = &hunt.mutants {
            let (theirs, gradients) = mutants.input_gradients(&inputs, &|image, outputs, gradient| {
                objective.add_exposure_gradient(outputs, goal(image).0, goal(image).1, gradient)
            })?;
            (outputs, by_exposure) = (outputs.joined(&theirs), Some(gradients));
        }
        let size = view.preprocessing.input_size();
        let progress = (step as f32 / (steps - SETTLING_STEPS) as f32).min(1.0);
        trails.par_iter_mut().zip(&candidates).enumerate().for_each(|(nth, (trail, candidate))| {
            let standing = hunt.observe(trail, candidate, outputs.image(nth));
            let by_recipe = |gradients: &Vec<f32>| {
                let by_pixels = view.gradient(trail.seed.size(), &gradients[nth * size..][..size]);
                trail.renderer.gradient(&candidate.recipe, &candidate.rendering, &by_pixels)
            };
            let (safety, exposure) = (by_recipe(&by_safety), by_exposure.as_ref().map(by_recipe));
            let is_deep_enough = standing.exposure < -DEPTH * hunt.search.typical_margin;
            let stride = Stride {
                length: FIRST_STRIDE * (1.0 - 0.7 * progress),
                slides: progress < 1.0 && !is_deep_enough,
                goal: 1.15 * hunt.search.least_margin,
            };
            stride.take(&mut trail.recipe, standing, exposure.as_ref().unwrap_or(&safety), &safety);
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
    fn take(&self, recipe: &mut Recipe, standing: Standing, exposure: &Recipe, safety: &Recipe) {
        // Each group moves at its own rate, however strongly the network responds to it.
        let mut weights: Vec<f32> = Vec::new();
        let mut norm = 0.0;
        for (group, rate) in safety.groups().into_iter().zip(RATES) {
            let typical = (group.iter().map(|slope| slope * slope).sum::<f32>() / group.len() as f32).sqrt();
            weights.extend(group.iter().map(|_| if typical > 0.0 { rate / typical } else { 0.0 }));
            norm += rate * typical * group.len() as f32;
        }
        let [exposure, safety] = [exposure, safety].map(|gradient| gradient.values().collect::<Vec<f32>>());
        let slack = standing.safety - self.goal;
        // A parameter at its bound cannot help to go further that way.
        for ((weight, value), slope) in weights.iter_mut().zip(recipe.values()).zip(&safety) {
            *weight *= f32::from(value.abs() < 1.0 || value * slope * slack > 0.0);
        }
        let inner =
            |a: &[f32], b: &[f32]| a.iter().zip(b).zip(&weights).map(|((a, b), weight)| a * b * weight).sum::<f32>();
        let (across, overlap, downhill) =
            (inner(&safety, &safety), inner(&safety, &exposure), inner(&exposure, &exposure));
        if !(across > 0.0 && downhill > 0.0) {
            return;
        }
        let reach = |square: f32| self.length * (norm / square).sqrt();

        // The step is `-weights * (a * exposure + b * safety)`.
        let (a, b) = if self.slides && reach(downhill) * overlap < slack {
            (reach(downhill), 0.0)
        } else {
            let along: Vec<f32> =
                exposure.iter().zip(&safety).map(|(exposure, safety)| exposure - overlap / across * safety).collect();
            let sideways = inner(&along, &along);
            let a = if self.slides && sideways > 1e-8 * downhill { reach(sideways) } else { 0.0 };
            (a, (slack / across).clamp(-reach(across), reach(across)) - a * overlap / across)
        };
        for (((value, weight), exposure), safety) in recipe.values_mut().zip(&weights).zip(&exposure).zip(&safety) {
            *value -= weight * (a * exposure + b * safety);
        }
        recipe.project();
    }
}
