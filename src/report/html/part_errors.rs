//! What a detector or segmenter gets wrong, and what its mutants do, by size and class.

use askama::Template;

use crate::report::markup::filters;
use crate::report::part_errors::rows_of_errors;
use crate::report::{PartError, Report};

#[derive(Template)]
#[template(path = "page/part_errors.html")]
pub struct PartErrors {
    /// Each with its title.
    tables: Vec<(&'static str, Vec<Vec<String>>)>,
}

impl PartErrors {
    pub fn of(report: &Report) -> Self {
        let exposures = report.images.iter().flat_map(|image| &image.exposes);
        let lists: [(_, Vec<&PartError>); 2] = [
            (
                "The model, on your tests",
                report.tests.errors.iter().collect(),
            ),
            (
                "One killed mutant for each new image",
                exposures.flat_map(|own| &own.errors).collect(),
            ),
        ];
        let lists = lists.into_iter().filter(|(_, errors)| !errors.is_empty());
        let name_of = |class| report.class_name(class);
        Self {
            tables: lists
                .map(|(title, errors)| (title, rows_of_errors(&errors, name_of)))
                .collect(),
        }
    }
}
