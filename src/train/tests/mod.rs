//! Tests of whole trainings. Other folders' tests use their small recipes and data sets too.

mod command;
mod fixtures;
mod frozen;
mod learning;
mod real;
mod reference;
mod running;

pub use fixtures::{as_regression, colours, largest_gap, recipe, train, weights};
