//! The images that a run shows to people, and its contact sheet.

use mutaug_datasets::{Image, Label};

use super::overlay::with_label;
use super::sheet::{self, Cell};
use super::{ImageReport, Report};
use crate::search::GeneratedTest;

/// More pairs would make a picture too long to look through. report.html shows them all.
const MAX_PAIRS_ON_SHEET: usize = 400;
/// A photo takes 60 kB of the sheet, and the page shows them all anyway.
const MAX_PHOTOS_ON_SHEET: usize = 40;
const MAX_PIXELS_OF_SMALL_IMAGE: usize = 64 * 64;
const SHEET_COLUMNS: usize = 5;
const COLUMNS_WITH_PLACES: usize = 2;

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
    /// Those of the seed and of the new image.
    pub labels: [&'a Label; 2],
}

impl Pair<'_> {
    /// The seed and the new image, with any boxes or masks drawn on them.
    pub fn pictures(&self, names: &[String]) -> [Image; 2] {
        let [of_seed, own] = self.labels;
        [
            with_label(self.seed, of_seed, names),
            with_label(self.new, own, names),
        ]
    }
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
        let pictures = Vec::from_iter(pairs.iter().map(|pair| pair.pictures(&self.class_names)));
        let cells = pairs.into_iter().zip(&pictures).map(|(pair, pictures)| {
            let label = &pair.report.label;
            let mut title = report.label_name(label);
            // The font may lack the letters of a name, so the index goes with it.
            if !title.is_ascii() {
                title = format!("{label}: {title}");
            }
            Cell {
                caption: vec![title, pair.report.file.clone()],
                images: pictures.iter().collect(),
            }
        });
        let cells = Vec::from_iter(cells);
        match report.measure() {
            Some(_) => sheet::draw_at(&cells, COLUMNS_WITH_PLACES, sheet::PHOTO_SIDE),
            None => sheet::draw(&cells, SHEET_COLUMNS),
        }
    }
}
