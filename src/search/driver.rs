//! Runs one attempt with a strategy, and trusts nothing that the strategy returns.

use super::attempt::{Attempt, Effort};
use super::candidate::Candidate;
use super::context::Search;
use super::generated::{GeneratedTest, Origin};
use super::guides::MutantGuides;
use super::shrink::shrink;
use super::strategy::SearchStrategy;
use crate::Result;

/// Searches for images on which the guides of one mutant are wrong, or with no `mutants`, for
/// images near the decision boundary. The results have passed the gate, but not yet the screens.
///
/// `name` must be unique to the attempt. It seeds the random numbers, and lets a resumed run skip
/// the attempt.
pub fn run_attempt(
    search: &Search,
    strategy: &dyn SearchStrategy,
    name: &str,
    mutants: MutantGuides,
    effort: Effort,
) -> Result<Vec<GeneratedTest>> {
    let origins: Vec<Origin> = search.memo.remember(name, || {
        if search.is_out_of_time() {
            return Ok((Vec::new(), false));
        }
        let mut attempt = Attempt::new(search, name, mutants, effort)?;
        let candidates = strategy.search(&mut attempt)?;
        attempt.require_uninterrupted()?;
        let admitted = admit_all(&attempt, candidates)?;
        let origins = match search.size.shrinking {
            Some(shrinking) => shrink(&attempt, admitted, shrinking)?,
            None => admitted.into_iter().map(|(_, origin)| origin).collect(),
        };
        let is_complete = !search.is_out_of_time() && !attempt.has_skipped_steps.into_inner();
        Ok((origins, is_complete))
    })?;
    let tests = origins.into_iter().map(|origin| search.replay(origin));
    tests.collect()
}

/// The valid candidates with their origins, in order.
fn admit_all<'a>(
    attempt: &Attempt<'a>,
    candidates: Vec<Candidate<'a>>,
) -> Result<Vec<(Candidate<'a>, Origin)>> {
    // Only this module's own code can mark a candidate as admitted, and any change clears the mark.
    let admitted: Option<Vec<Origin>> = candidates
        .iter()
        .map(|candidate| candidate.admitted().cloned())
        .collect();
    if let Some(origins) = admitted {
        return Ok(candidates.into_iter().zip(origins).collect());
    }
    let origins = attempt.judge_each(&candidates, |_, origin| origin)?;
    let pairs = candidates.into_iter().zip(origins);
    Ok(pairs
        .filter_map(|(candidate, origin)| Some((candidate, origin?)))
        .collect())
}
