//! Every new image beside its seed and their difference, with a box to reject it.

use super::pictures::ImageResult;
use askama::Template;

use super::pictures::{difference, full_size_url, thumbnail_url};
use crate::report::markup::filters;
use crate::report::{ImagePurpose, ImageReport, Pair, Report, SearchReport, Shown};

/// One image can kill hundreds of mutants. report.json has them all.
const MAX_KILLS_NAMED: usize = 40;
/// Thumbnails say something about a label only if this share of the user's own tests is nearest to
/// its own class.
const MIN_CLASS_SEPARATION: f64 = 0.8;

#[derive(Template)]
#[template(path = "page/gallery.html")]
pub struct Gallery<'a> {
    report: &'a Report,
    search: &'a SearchReport,
    /// The most doubtful first.
    cards: Vec<Pair<'a>>,
    rejected: &'a [(usize, Pair<'a>)],
    trusts_thumbnails: bool,
}

impl<'a> Gallery<'a> {
    /// There is none without new images.
    pub fn of(report: &'a Report, shown: &'a Shown) -> Option<Self> {
        if shown.accepted.is_empty() && shown.rejected.is_empty() {
            return None;
        }
        let search = report.search.as_ref()?;
        let trusts_thumbnails = search.class_separation >= Some(MIN_CLASS_SEPARATION);
        let largest_change = report.images.iter().map(|image| image.change_size);
        let largest_change = largest_change.fold(f32::MIN_POSITIVE, f32::max);
        let doubt = |image: &ImageReport| {
            let own = match image.figures.class_ratio {
                Some(ratio) if trusts_thumbnails => ratio / search.class_ratio_limit,
                _ => image.change_size / largest_change,
            };
            own + 1.0 - image.healthy_pass_rate.unwrap_or(1.0) as f32
        };
        let mut cards = shown.accepted.clone();
        cards.sort_by(|a, b| doubt(b.report).total_cmp(&doubt(a.report)));
        Some(Self {
            report,
            search,
            cards,
            rejected: &shown.rejected,
            trusts_thumbnails,
        })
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

impl Pair<'_> {
    fn purpose(&self) -> &'static str {
        match (self.report.purpose, self.report.must_pass) {
            (ImagePurpose::Kill, _) => "",
            (ImagePurpose::Real, _) => "Real. ",
            (ImagePurpose::Graded, false) => "Graded. ",
            (ImagePurpose::Graded, true) => "Graded, must pass. ",
        }
    }

    fn seed_name(&self) -> String {
        let name = self.report.seed_name.clone();
        name.unwrap_or_else(|| format!("image {}", self.report.seed))
    }

    fn seed_url(&self) -> ImageResult<String> {
        full_size_url(self.seed)
    }

    fn new_url(&self) -> ImageResult<String> {
        full_size_url(self.new)
    }

    fn difference_url(&self) -> ImageResult<String> {
        thumbnail_url(&difference(self.seed, self.new))
    }
}
