//! Every new image beside its seed and their difference, with a box to reject it.

use askama::Template;
use image::ImageResult;
use mutaug_datasets::Image;

use super::pictures::{data_url, difference};
use crate::report::markup::filters;
use crate::report::{ImagePurpose, ImageReport, Report, SearchReport};

/// One image can kill hundreds of mutants. report.json has them all.
const MAX_KILLS_NAMED: usize = 40;

#[derive(Template)]
#[template(path = "page/gallery.html")]
pub struct Gallery<'a> {
    report: &'a Report,
    search: &'a SearchReport,
    /// The most doubtful first.
    cards: Vec<Card<'a>>,
}

struct Card<'a> {
    image: &'a ImageReport,
    seed: &'a Image,
    new: &'a Image,
}

impl<'a> Gallery<'a> {
    /// There is none without new images. Each of the `pairs` is a seed and its new image.
    pub fn of(report: &'a Report, pairs: &[[&'a Image; 2]]) -> Option<Self> {
        if pairs.is_empty() {
            return None;
        }
        let search = report.search.as_ref()?;
        let mut cards: Vec<Card> = std::iter::zip(&report.images, pairs)
            .map(|(image, &[seed, new])| Card { image, seed, new })
            .collect();
        cards.sort_by(|a, b| doubt(search, b.image).total_cmp(&doubt(search, a.image)));
        Some(Self {
            report,
            search,
            cards,
        })
    }

    fn has_class_ratios(&self) -> bool {
        let mut images = self.report.images.iter();
        images.any(|image| image.figures.class_ratio.is_some())
    }

    /// The name of the image's class, or its regression target.
    fn label(&self, image: &ImageReport) -> String {
        let mut classes = self.report.classes.iter();
        match classes.find(|class| class.index as f64 == image.label) {
            Some(class) => class.name.clone(),
            None => image.label.to_string(),
        }
    }

    fn killed_mutants(&self, image: &ImageReport) -> String {
        let ids: Vec<&str> = image
            .kills
            .iter()
            .take(MAX_KILLS_NAMED)
            .filter_map(|&position| self.report.mutants.get(position))
            .map(|mutant| mutant.id.as_str())
            .collect();
        let mut list = ids.join(", ");
        if image.kills.len() > MAX_KILLS_NAMED {
            list += ", …";
        }
        list
    }
}

impl Card<'_> {
    fn purpose(&self) -> &'static str {
        match (self.image.purpose, self.image.must_pass) {
            (ImagePurpose::Kill, _) => "",
            (ImagePurpose::Graded, false) => "graded, ",
            (ImagePurpose::Graded, true) => "graded, must pass, ",
        }
    }

    fn seed_url(&self) -> ImageResult<String> {
        data_url(self.seed)
    }

    fn new_url(&self) -> ImageResult<String> {
        data_url(self.new)
    }

    fn difference_url(&self) -> ImageResult<String> {
        data_url(&difference(self.seed, self.new))
    }
}

/// How near an image comes to the gate's limits, plus the share of healthy judges that fail it.
fn doubt(search: &SearchReport, image: &ImageReport) -> f32 {
    let share_of_limit = match image.figures.class_ratio {
        Some(ratio) => ratio / search.class_ratio_limit,
        None => image.figures.distance / search.distance_limit,
    };
    share_of_limit + 1.0 - image.healthy_pass_rate.unwrap_or(1.0) as f32
}
