//! The trait for a search strategy.

use super::attempt::Attempt;
use super::candidate::Candidate;
use crate::Result;

/// A way to search for transformations of real images that a mutant gets wrong.
///
/// A run calls [`search`](Self::search) many times, from several threads at once. Each call is one
/// [`Attempt`] on one mutant. A post-training mutant gets up to three attempts with a few seeds
/// each. Where attempts are too few for that, the mutant of one has the faults of several. A
/// pre-training mutant gets two attempts with many seeds.
///
/// A strategy only proposes. The run renders what it returns, applies the validity checks, runs the
/// healthy models and the mutants, and keeps the images that are valid and useful.
///
/// ```
/// use mutaug::extend::{Attempt, Candidate, SearchStrategy};
///
/// /// Tries one random transformation of each seed.
/// struct OneGuess;
///
/// impl SearchStrategy for OneGuess {
///     fn name(&self) -> &str {
///         "one-guess"
///     }
///
///     fn search<'a>(&self, attempt: &mut Attempt<'a>) -> mutaug::Result<Vec<Candidate<'a>>> {
///         let mut candidates = attempt.starting_points()?;
///         for candidate in &mut candidates {
///             for parameter in candidate.parameters_mut() {
///                 *parameter = 2.0 * attempt.uniform() - 1.0;
///             }
///         }
///         Ok(candidates)
///     }
/// }
/// ```
pub trait SearchStrategy: Send + Sync {
    /// The name under which the run records the strategy. A later run in the same folder takes
    /// strategies of one name to be the same, so change the name when you change the method.
    fn name(&self) -> &str;

    /// Whether attempts are aimed at mutants, which is the default. Otherwise they have no mutant,
    /// their goal is an image near the model's decision boundary, and the run keeps valid results
    /// whether or not they kill anything.
    fn looks_at_mutants(&self) -> bool {
        true
    }

    /// Returns the best candidates that it finds, usually one for each starting point.
    ///
    /// Return a valid candidate of low cost even if it does not meet the goal, since it may kill
    /// other mutants. Ask [`Attempt::may_continue`] between steps, and also limit their number,
    /// since a run need not have a time limit. An error ends the run.
    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>>;
}
