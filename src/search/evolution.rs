//! The gradient-free part of the search: each trail keeps the best of a brood of varied recipes.

use rayon::prelude::*;

use super::hunt::{Candidate, Hunt, Trail};
use super::objective::Standing;
use crate::Result;

const BROOD: usize = 4;
/// The deviation of a child from its parent, as a share of the bounds, at the start and at the end.
const DEVIATIONS: [f32; 2] = [0.3, 0.03];

pub fn evolve(hunt: &mut Hunt, trails: &mut [Trail], generations: usize) -> Result<()> {
    let least_margin = hunt.search.least_margin;
    // Crossing the healthy margin costs more than the mutants' matching loss gains.
    let cost =
        |standing: Standing| standing.exposure + 2.0 * (least_margin - standing.safety).max(0.0);
    let mut costs = vec![f32::INFINITY; trails.len()];
    for generation in 0..generations {
        if !hunt.may_go_on()? {
            break;
        }
        let deviation = DEVIATIONS[0]
            + (DEVIATIONS[1] - DEVIATIONS[0]) * generation as f32 / generations as f32;
        let parents = trails.iter().flat_map(|trail| [trail; BROOD]);
        let children: Vec<_> = parents
            .map(|trail| (trail, trail.recipe.perturbed(deviation, &mut hunt.random)))
            .collect();
        let hunt = &*hunt;
        let candidates: Vec<Candidate> = children
            .into_par_iter()
            .map(|(trail, recipe)| hunt.render(trail, recipe))
            .collect::<Result<_>>()?;
        let outputs = hunt.evaluate(&candidates)?;
        trails
            .par_iter_mut()
            .zip(&mut costs)
            .enumerate()
            .for_each(|(nth, (trail, best))| {
                for (image, candidate) in
                    candidates.iter().enumerate().skip(nth * BROOD).take(BROOD)
                {
                    let cost = cost(hunt.observe(trail, candidate, outputs.image(image)));
                    if cost < *best {
                        (*best, trail.recipe) = (cost, candidate.recipe.clone());
                    }
                }
            });
    }
    Ok(())
}
