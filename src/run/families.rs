//! Which families of mutant a run uses, and with which operators.

use super::settings::{Families, Settings};
use crate::mutate::post::OPERATORS;
use crate::mutate::pre::Selection;
use crate::train::suggestion;
use crate::{Error, Result};

/// For each family that is used, the items of `--operators` that belong to it.
pub struct Chosen {
    pub post: Option<Vec<String>>,
    pub pre: Option<Vec<String>>,
}

impl Chosen {
    pub fn from(settings: &Settings) -> Result<Self> {
        let (mut post, mut pre) = (Vec::new(), Vec::new());
        for item in settings.operators.iter().map(|item| item.trim()) {
            match OPERATORS
                .iter()
                .find(|operator| operator.id.eq_ignore_ascii_case(item))
            {
                Some(operator) => post.push(operator.id.to_owned()),
                None if Selection::claims(item) => pre.push(item.to_owned()),
                None => {
                    let known = OPERATORS
                        .iter()
                        .map(|operator| operator.id)
                        .chain(Selection::names());
                    return Err(Error::Input(format!(
                        "--operators: `{item}` is no operator or preset{}",
                        suggestion(item, known)
                    )));
                }
            }
        }
        let has_instances = settings.recipe.is_some() || settings.mutants.is_some();
        let [uses_post, uses_pre] = match settings.family {
            Some(family) => [family != Families::Pre, family != Families::Post],
            None if settings.operators.is_empty() => [true, has_instances],
            None => [
                !post.is_empty(),
                !pre.is_empty() || settings.mutants.is_some(),
            ],
        };
        if uses_pre && !has_instances {
            return Err(Error::Input(
                "pre-training mutants need --train with --recipe, or --mutants with --healthy"
                    .into(),
            ));
        }
        if pre.is_empty() {
            pre.push("quick".into());
        }
        Ok(Self {
            post: uses_post.then_some(post),
            pre: uses_pre.then_some(pre),
        })
    }
}
