//! The hybrid strategy without any mutant. It finds images near the model's decision boundary.

use super::hybrid::Hybrid;
use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::Candidate;
use crate::search::strategy::SearchStrategy;

pub struct Boundary;

impl SearchStrategy for Boundary {
    fn name(&self) -> &str {
        "boundary"
    }

    fn looks_at_mutants(&self) -> bool {
        false
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
        Hybrid.search(attempt)
    }
}
