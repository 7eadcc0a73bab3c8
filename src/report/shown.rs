//! The images that a run shows to people, and its contact sheet.

use mutaug_datasets::Image;

use super::sheet::{self, Cell};
use super::{ImageReport, Report};
use crate::search::GeneratedTest;

/// More pairs would make a picture too long to look through. report.html shows them all.
const MAX_PAIRS_ON_SHEET: usize = 400;
/// A photo takes 60 kB of the sheet, and the page shows them all anyway.
const MAX_PHOTOS_ON_SHEET: usize = 40;
const MAX_PIXELS_OF_SMALL_IMAGE: usize = 64 * 64;
const SHEET_COLUMNS: usize = 5;

pub struct Shown<'a> {
    pub accepted: Vec<Pair<'a>>,
    /// The pool's images that are only checks.
    pub checks: Vec<(&'a ImageReport, &'a GeneratedTest)>,
    /// Of all the model's classes.
    pub class_names: Vec<String>,
    /// Those that reviews have rejected, each with the number of its review unless that was of an
    /// earlier run.
    pub rejected: Vec<(Option<usize>, Pair<'a>)>,
    /// The first of the report's wrong tests.
    pub wrong: Vec<Image>,
}

/// A new image and its seed.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub report: &'a ImageReport,
    /// Stays the same through reviews and refills.
    pub number: usize,
    pub seed: &'a Image,
    pub new: &'a Image,
}

impl Shown<'_> {
    /// Each seed beside its new image, class by class.
    pub fn contact_sheet(&self, report: &Report) -> Image {
        let mut pairs = self.accepted.clone();
        let pixels = pairs
            .first()
            .map_or(1, |pair| pair.new.width * pair.new.height);
        let most = match pixels > MAX_PIXELS_OF_SMALL_IMAGE {
            true => MAX_PHOTOS_ON_SHEET,
            false => MAX_PAIRS_ON_SHEET,
        };
        pairs.truncate(most);
        pairs.sort_by(|a, b| {
            a.report
                .label
                .partial_cmp(&b.report.label)
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        let cells = pairs.into_iter().map(|pair| {
            let label = &pair.report.label;
            let mut title = report.label_name(label);
            // The font may lack the letters of a name, so the index goes with it.
            if !title.is_ascii() {
                title = format!("{label}: {title}");
            }
            Cell {
                caption: vec![title, pair.report.file.clone()],
                images: vec![pair.seed, pair.new],
            }
        });
        sheet::draw(&Vec::from_iter(cells), SHEET_COLUMNS)
    }
}
