//! Aims the search at copies of the model that are merely rounded. A kill there is a false one.

use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::Searcher;
use crate::mutate::Role;
use crate::observer::{Observer, stage};
use crate::search::{Search, against_targets};

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Killed,
    Survived,
    OutOfTime,
}

/// The ids of the placebos that a search aimed at them kills.
pub fn killed_by_search(family: &PostTraining, searcher: Searcher) -> Result<Vec<String>> {
    let log = &family.context.log;
    let placebos: Vec<&ScoredMutant> = family.with_role(Role::Placebo).collect();
    log.stage(stage::PLACEBOS, placebos.len() as u64);
    let outcomes = searcher.search.side_by_side(&placebos, |placebo| {
        search_against(family, searcher, placebo)
    })?;

    let searched = outcomes
        .iter()
        .filter(|&&outcome| outcome != Outcome::OutOfTime)
        .count();
    if searched < placebos.len() {
        log.note(&format!(
            "Time ran out after searches against {searched} of {} placebos; the rest were only \
             tried on the new images.",
            placebos.len()
        ));
    }
    let mut killed = Vec::new();
    for (placebo, outcome) in placebos.iter().zip(outcomes) {
        if outcome == Outcome::Killed {
            killed.push(placebo.mutant.id.clone());
        }
    }
    Ok(killed)
}

fn search_against(
    family: &PostTraining,
    searcher: Searcher,
    placebo: &ScoredMutant,
) -> Result<Outcome> {
    let Searcher { search, strategy } = searcher;
    if search.is_out_of_time() {
        return Ok(Outcome::OutOfTime);
    }
    // A mutant of a large model gets only a share of one or two attempts.
    let search = Search {
        size: search.size.with_at_most(1).without_shrinking(),
        ..search
    };
    let target = placebo.mutant.as_target();
    let images = against_targets(&search, strategy, target.as_slice(), None, 1, &[])?;
    let rows = family.rows_on(&[placebo], &images)?;
    if rows.iter().any(|row| row.kill_count() > 0) {
        Ok(Outcome::Killed)
    } else {
        Ok(Outcome::Survived)
    }
}
