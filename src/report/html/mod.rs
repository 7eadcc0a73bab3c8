//! report.html: one file that loads nothing, and that needs its script only to save a review.
//!
//! Each section has a file here for its figures, and a template in `templates/page/`.

mod classes;
mod gallery;
mod heat_map;
mod mutants;
mod pictures;
mod scores;

use std::borrow::Cow;
use std::path::Path;

use askama::Template;
use mutaug_datasets::Image;

use self::classes::Classes;
use self::gallery::Gallery;
use self::heat_map::HeatMap;
use self::mutants::{Operators, Survivors};
pub(super) use self::pictures::data_url;
use self::scores::Scores;
use super::Report;
use super::markup::filters;

/// Displays as the whole page.
#[derive(Template)]
#[template(path = "page/page.html")]
pub struct Page<'a> {
    pub report: &'a Report,
    /// The seed and the new image for each of the report's images.
    pub pairs: &'a [[&'a Image; 2]],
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
