//! Finds out whether the least margin is wide enough that rounding alone cannot cause a kill.

use rayon::prelude::*;

use super::attempt::Effort;
use super::context::Search;
use super::driver::run_attempt;
use super::guides::MutantGuides;
use super::strategies::Hybrid;
use crate::Result;
use crate::mutate::post::Mutant;

/// The margin is this many times the largest shift that was found, since other attempts may find a
/// larger one.
const HEADROOM: f32 = 1.4;

/// The margin that is called for if a search can kill any of the `roundings`, which are faultless
/// copies of the model. A search can find far larger shifts in margin than the tests show, above
/// all on natural images.
pub fn margin_against_rounding(search: &Search, roundings: &[Mutant]) -> Result<Option<f32>> {
    let shifts: Vec<Vec<f32>> = roundings
        .par_iter()
        .take(search.parallel_attempts())
        .enumerate()
        .map(|(nth, rounding)| shifts_that_kill(search, &format!("rounding {nth}"), rounding))
        .collect::<Result<_>>()?;
    let largest = shifts.into_iter().flatten().reduce(f32::max);
    Ok(largest.map(|shift| HEADROOM * shift))
}

/// The margin that the `rounding` loses on each image of one attempt on which it is wrong.
fn shifts_that_kill(search: &Search, name: &str, rounding: &Mutant) -> Result<Vec<f32>> {
    let model = &search.subject.model.graph;
    let rounded = model.patched(&rounding.edits)?;
    let guides = MutantGuides::of(std::slice::from_ref(&rounded));
    let tests = run_attempt(search, &Hybrid, name, guides, Effort::usual(search))?;
    let mut shifts = Vec::new();
    for margins in search.margins(&[model.clone(), rounded], &tests)? {
        if let [model, rounded] = margins[..]
            && rounded <= 0.0
        {
            shifts.push(model - rounded);
        }
    }
    Ok(shifts)
}
