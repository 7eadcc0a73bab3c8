//! Finds out whether the least margin is wide enough that rounding alone cannot cause a kill.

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

/// The margin that keeps a search from killing the `roundings`, which are faultless copies of the
/// model. It is zero if none is killed. A search can find far larger shifts in margin than the
/// tests show, above all on natural images. With `counts_near_misses`, a shift counts even if it
/// does not kill.
pub fn margin_against_rounding(
    search: &Search,
    roundings: &[Mutant],
    counts_near_misses: bool,
) -> Result<f32> {
    let search = &search.as_control();
    let numbered = Vec::from_iter(roundings.iter().take(search.size.round).enumerate());
    let shifts = search.side_by_side(&numbered, |(nth, rounding)| {
        let shifts = shifts(
            search,
            &format!("rounding {nth}"),
            rounding,
            counts_near_misses,
        );
        search.observer.advance(1);
        shifts
    })?;
    Ok(HEADROOM * shifts.into_iter().flatten().fold(0.0, f32::max))
}

/// The margin that the `rounding` loses on each image of one attempt that counts.
fn shifts(
    search: &Search,
    name: &str,
    rounding: &Mutant,
    counts_near_misses: bool,
) -> Result<Vec<f32>> {
    if search.is_out_of_time() {
        return Ok(Vec::new());
    }
    let model = &search.subject.model.graph;
    let rounded = model.patched(&rounding.edits)?;
    let guides = MutantGuides::of(std::slice::from_ref(&rounded));
    let tests = run_attempt(search, &Hybrid, name, guides, Effort::usual(search))?;
    let mut shifts = Vec::new();
    for margins in search.margins(&[model.clone(), rounded], &tests)? {
        if let [model, rounded] = margins[..]
            && (rounded <= 0.0 || counts_near_misses)
        {
            shifts.push(model - rounded);
        }
    }
    Ok(shifts)
}
