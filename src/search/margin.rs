//! Finds out whether the least margin is wide enough that rounding alone cannot cause a kill.

use super::attempt::Effort;
use super::context::Search;
use super::driver::{Attempted, attempt_in_time};
use super::guides::MutantGuides;
use super::size::MANY_ROUNDINGS;
use super::strategies::Hybrid;
use crate::Result;
use crate::mutate::post::Mutant;

/// The margin is this many times the largest shift that was found, since other attempts may find a
/// larger one.
const HEADROOM: f32 = 1.4;
/// After [`MANY_ROUNDINGS`], the usual headroom would cost about 8 points of held-out score.
const HEADROOM_AFTER_MANY: f32 = 1.1;

#[derive(Clone, Copy)]
pub struct Calibration {
    pub margin: f32,
    /// Whether the time limit let every search take all its steps.
    pub is_complete: bool,
}

/// The margin that keeps a search from killing the `roundings`, which are faultless copies of the
/// model. A search can find far larger shifts in margin than the tests show, above all on natural
/// images. A shift counts if it kills, and with `counts_near_misses` even if it does not. The margin
/// is zero if none counts.
pub fn margin_against_rounding(
    search: &Search,
    roundings: &[Mutant],
    counts_near_misses: bool,
) -> Result<Calibration> {
    let search = &search.as_control();
    let numbered = Vec::from_iter(roundings.iter().enumerate());
    let each = search.side_by_side(&numbered, |(nth, rounding)| {
        let name = format!("rounding {nth}");
        let shift = against_one(search, &name, rounding, counts_near_misses);
        search.observer.advance(1);
        shift
    })?;
    let largest_shift = each.iter().map(|one| one.size).fold(0.0, f32::max);
    let complete = each.iter().filter(|one| one.is_complete).count();
    let headroom = if complete >= MANY_ROUNDINGS {
        HEADROOM_AFTER_MANY
    } else {
        HEADROOM
    };
    Ok(Calibration {
        margin: headroom * largest_shift,
        is_complete: complete == each.len(),
    })
}

/// The largest shift in margin that one attempt has found.
#[derive(Default)]
struct Shift {
    size: f32,
    is_complete: bool,
}

fn against_one(
    search: &Search,
    name: &str,
    rounding: &Mutant,
    counts_near_misses: bool,
) -> Result<Shift> {
    if search.is_out_of_time() {
        return Ok(Shift::default());
    }
    let model = &search.subject.model.graph;
    let rounded = model.patched(&rounding.edits)?;
    let guides = MutantGuides::of(std::slice::from_ref(&rounded));
    let Attempted { tests, is_complete } =
        attempt_in_time(search, &Hybrid, name, guides, Effort::usual(search))?;
    let mut largest_shift = 0.0f32;
    for margins in search.margins(&[model.clone(), rounded], &tests)? {
        if let [model, rounded] = margins[..]
            && (rounded <= 0.0 || counts_near_misses)
        {
            largest_shift = largest_shift.max(model - rounded);
        }
    }
    Ok(Shift {
        size: largest_shift,
        is_complete,
    })
}
