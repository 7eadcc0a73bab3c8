//! Gradient steps on a recipe: down the mutants' margin until the healthy margin is reached, and
//! from there along it, in the direction that parts the mutants from the healthy guides.

use mutaug_transforms::Recipe;
use rayon::prelude::*;

use super::hunt::{Candidate, Hunt, Trail};
use super::objective::Standing;
use super::tune;
use crate::Result;

/// The last steps only settle on the healthy margin, which a linear step misses by a little.
const SETTLING_STEPS: usize = 5;

pub fn descend(hunt: &Hunt, trails: &mut [Trail]) -> Result<()> {
    let (view, objective, count) = (&hunt.search.subject.view, &hunt.objective, trails.len());
    let steps = if hunt.search.subject.is_heavy() { 12 } else { tune("STEPS", 30.0) as usize };
    let rates = [tune("R0", 0.5), tune("R1", 0.5), tune("R2", 0.5), tune("R3", 0.7), tune("R4", 1.0)];
    let (first, depth) = (tune("ETA", 0.12), tune("DEPTH", 0.1));
    for step in 0..steps {
        if count == 0 || !hunt.may_go_on()? {
            break;
        }
        let candidates: Vec<Candidate> =
            trails.par_iter().map(|trail| hunt.render(trail, trail.recipe.clone())).collect::<Result<_>>()?;
        // Each image goes in twice, for the gradients of its exposure and of its safety.
        let upstream = |image: usize, outputs: &[f32], gradient: &mut [f32]| match &trails[image % count] {
            trail if image < count => objective.add_exposure_gradient(outputs, trail.seed.label, trail.rival, gradient),
            trail => objective.add_safety_gradient(outputs, trail.seed.label, gradient),
        };
        let (outputs, gradients) = hunt.ensemble.input_gradients(&hunt.inputs(&candidates).repeat(2), &upstream)?;
        let size = view.preprocessing.input_size();
        let progress = (step as f32 / (steps - SETTLING_STEPS) as f32).min(1.0);
        trails.par_iter_mut().zip(&candidates).enumerate().for_each(|(nth, (trail, candidate))| {
            let standing = hunt.observe(trail, candidate, outputs.image(nth));
            let [exposure, safety] = [nth, count + nth].map(|image| {
                let by_pixels = view.gradient(trail.seed.size(), &gradients[image * size..][..size]);
                trail.renderer.gradient(&candidate.recipe, &candidate.rendering, &by_pixels)
            });
            let is_deep_enough = standing.exposure < -depth * hunt.search.typical_margin;
            let stride = Stride {
                length: first * (1.0 - 0.7 * progress),
                slides: progress < 1.0 && !is_deep_enough,
                goal: 1.15 * hunt.search.least_margin,
                rates,
            };
            stride.take(&mut trail.recipe, standing, &exposure, &safety);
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
    rates: [f32; 5],
}

impl Stride {
    fn take(&self, recipe: &mut Recipe, standing: Standing, exposure: &Recipe, safety: &Recipe) {
        // Each group moves at its own rate, however strongly the network responds to it.
        let mut weights: Vec<f32> = Vec::new();
        let mut norm = 0.0;
        for (group, rate) in safety.groups().into_iter().zip(self.rates) {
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
