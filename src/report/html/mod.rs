//! report.html: one file that loads nothing, and that needs its scripts only for a review.
//!
//! Each section has a file here for its figures, and a template in `templates/page/`.

mod answer;
mod classes;
mod gallery;
mod growth;
mod heat_map;
mod labeller;
mod layers;
mod mutants;
mod part_errors;
mod pictures;
mod scores;
mod wrong_tests;

use std::borrow::Cow;
use std::path::Path;

use askama::Template;

use self::answer::Answer;
use self::classes::Classes;
use self::gallery::Gallery;
use self::growth::Growth;
use self::heat_map::HeatMap;
pub(super) use self::labeller::Labeller;
use self::layers::Layers;
use self::mutants::{Operators, Survivors};
use self::part_errors::PartErrors;
pub(super) use self::pictures::{legible_url, thumbnail_url};
use self::scores::Scores;
use self::wrong_tests::WrongTests;
use super::markup::filters;
use super::{Report, Shown};

/// Displays as the whole page.
#[derive(Template)]
#[template(path = "page/page.html")]
pub struct Page<'a> {
    pub report: &'a Report,
    pub shown: &'a Shown<'a>,
}

impl Page<'_> {
    fn model_name(&self) -> Cow<'_, str> {
        let path = Path::new(&self.report.model.path);
        path.file_name().unwrap_or_default().to_string_lossy()
    }

    fn seconds(&self) -> f64 {
        let timings = &self.report.timings;
        timings.iter().map(|timing| timing.seconds).sum()
    }
}
