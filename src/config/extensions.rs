//! The operators, strategy and checks that a program adds from outside.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mutate::post::MutationOperator;
use crate::search::SearchStrategy;
use crate::validity::ValidityCheck;

#[derive(Clone, Default)]
pub struct Extensions {
    pub operators: Vec<Arc<dyn MutationOperator>>,
    pub strategy: Option<Arc<dyn SearchStrategy>>,
    pub checks: Vec<Arc<dyn ValidityCheck>>,
}

/// A part from outside mutaug that a run used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Extension {
    /// What it is.
    pub kind: ExtensionKind,
    /// The id of an operator, or the name of a strategy or a check.
    pub name: String,
    /// What an operator does, in words. It is empty for the other kinds.
    pub summary: String,
}

/// The kinds of part that can be added from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ExtensionKind {
    /// A [`MutationOperator`](crate::extend::MutationOperator).
    Operator,
    /// A [`SearchStrategy`](crate::extend::SearchStrategy).
    Strategy,
    /// A [`ValidityCheck`](crate::extend::ValidityCheck).
    Check,
}

impl Extensions {
    /// All of them, as a report lists them.
    pub fn describe(&self) -> Vec<Extension> {
        let mut all = Vec::new();
        for operator in &self.operators {
            all.push(Extension {
                summary: operator.summary().into(),
                ..Extension::new(ExtensionKind::Operator, operator.id())
            });
        }
        if let Some(strategy) = &self.strategy {
            all.push(Extension::new(ExtensionKind::Strategy, strategy.name()));
        }
        for check in &self.checks {
            all.push(Extension::new(ExtensionKind::Check, check.name()));
        }
        all
    }
}

impl Extension {
    fn new(kind: ExtensionKind, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
            summary: String::new(),
        }
    }

    /// Like "the operator `FLIP`".
    pub(crate) fn in_words(&self) -> String {
        let kind = match self.kind {
            ExtensionKind::Operator => "operator",
            ExtensionKind::Strategy => "strategy",
            ExtensionKind::Check => "check",
        };
        format!("the {kind} `{}`", self.name.escape_debug())
    }
}
