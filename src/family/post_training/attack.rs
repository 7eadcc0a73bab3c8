//! Aims the search at copies of the model that are merely rounded. A kill there is a false one.

use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::Searcher;
use crate::mutate::Role;
use crate::observer::{Muted, Observer, stage};
use crate::search::{Search, SearchSize, against_targets};

/// For the id of each placebo, whether one attempt that is aimed at it kills it.
pub fn on_placebos(family: &PostTraining, searcher: Searcher) -> Result<Vec<(String, bool)>> {
    let log = &family.context.log;
    let placebos: Vec<&ScoredMutant> = family.with_role(Role::Placebo).collect();
    log.stage(stage::PLACEBOS, placebos.len() as u64);
    let Searcher { search, strategy } = searcher;
    let search = Search {
        size: SearchSize {
            attempts: 1,
            ..search.size.without_shrinking()
        },
        observer: &Muted(search.observer),
        ..search
    };
    search.side_by_side(&placebos, |placebo| {
        let target = placebo.mutant.as_target();
        let images = against_targets(&search, strategy, target.as_slice(), None, 1, &[])?;
        let rows = family.rows_on(&[placebo], &images)?;
        log.advance(1);
        Ok((placebo.mutant.id.clone(), rows[0].is_killed()))
    })
}
