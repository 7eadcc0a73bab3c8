//! The post-training operators that a run can choose from.

use std::fmt;
use std::sync::Arc;

use super::built_in::OPERATORS;
use super::operator::MutationOperator;
use super::placebo::PLACEBO;
use crate::mutate::{ReleaseOperator, pre};
use crate::{Error, Result};

/// Ids start the names of files and head the columns of a table, so they are kept short.
const MAX_ID_LEN: usize = 32;
/// Reports use these words in the place of an operator's id.
const RESERVED_IDS: [&str; 2] = [PLACEBO, "all"];

/// The built-in operators, followed by any extra ones.
#[derive(Clone, Default)]
pub struct Operators {
    extra: Vec<Arc<dyn MutationOperator>>,
}

impl Operators {
    /// Fails if the id of an `extra` operator is malformed or taken.
    pub fn with_extra(extra: &[Arc<dyn MutationOperator>]) -> Result<Self> {
        let mut operators = Self::default();
        for operator in extra {
            operators.check_new_id(operator.id())?;
            operators.extra.push(Arc::clone(operator));
        }
        Ok(operators)
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn MutationOperator> {
        let built_in = OPERATORS
            .iter()
            .map(|operator| operator as &dyn MutationOperator);
        built_in.chain(self.extra.iter().map(|operator| &**operator as _))
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|operator| operator.id())
    }

    /// The operator whose id is `name` in any case.
    pub fn find(&self, name: &str) -> Option<&dyn MutationOperator> {
        self.iter()
            .find(|operator| operator.id().eq_ignore_ascii_case(name))
    }

    fn check_new_id(&self, id: &str) -> Result<()> {
        if !is_well_formed(id) {
            return Err(Error::Input(format!(
                "{id:?} cannot be an operator's id: use a letter followed by at most {} letters, \
                 digits or underscores",
                MAX_ID_LEN - 1
            )));
        }
        // `--operators` and some file systems ignore case.
        let is_taken = self.find(id).is_some()
            || ReleaseOperator::find(id).is_some()
            || pre::Selection::claims(id)
            || RESERVED_IDS
                .iter()
                .any(|word| word.eq_ignore_ascii_case(id));
        if is_taken {
            return Err(Error::Input(format!(
                "{id:?} cannot be an operator's id: that name is taken"
            )));
        }
        Ok(())
    }
}

/// Whether `id` is safe in a file name and in CSV. It cannot hold a hyphen, because that ends the
/// operator's part of a mutant's id.
fn is_well_formed(id: &str) -> bool {
    id.len() <= MAX_ID_LEN
        && id.starts_with(|first: char| first.is_ascii_alphabetic())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl fmt::Debug for Operators {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.ids()).finish()
    }
}
