//! Your own mutation operator, search strategy or validity check, added without changing mutaug.
//!
//! Implement one of the three traits, and hand the value to a [`Job`](crate::Job). The built-in
//! operators, strategies and checks implement the same traits.
//!
//! | To change | Implement | Pass it to | Example |
//! |---|---|---|---|
//! | which faults are injected | [`MutationOperator`] | [`Job::operator`] | `custom_operator` |
//! | how new images are sought | [`SearchStrategy`] | [`Job::strategy`] | `custom_strategy` |
//! | which images are acceptable | [`ValidityCheck`] | [`Job::check`] | `custom_check` |
//!
//! The run does not take an extension's word for anything. It refuses a fault that does not fit the
//! model, checks every image that a strategy returns, and has the usual judges give the score.
//!
//! [`Job::operator`]: crate::Job::operator
//! [`Job::strategy`]: crate::Job::strategy
//! [`Job::check`]: crate::Job::check

pub use crate::mutate::post::{Draw, Fault, LayerKind, Misfit, MutationOperator, Scope, Strength};
pub use crate::search::{Attempt, Candidate, Evaluation, SearchStrategy};
pub use crate::validity::{NewImage, ValidityCheck};
