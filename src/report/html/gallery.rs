//! Every new image beside its seed, to be accepted or rejected.

use askama::Template;

use super::pictures::{ImageResult, difference, full_size_url, thumbnail_url};
use crate::report::markup::filters;
use crate::report::part_errors::errors_in_words;
use crate::report::{ImagePurpose, ImageReport, Pair, Report, SearchReport, Shown, with_label};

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
    /// The images that need a look, seed by seed and the most doubtful first.
    open: Vec<Vec<Pair<'a>>>,
    settled: Vec<Vec<Pair<'a>>>,
    rejected: &'a [(Option<usize>, Pair<'a>)],
    trusts_thumbnails: bool,
    class_names: &'a [String],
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
        let (open, settled) = cards.into_iter().partition(|card| card.report.needs_look);
        Some(Self {
            report,
            search,
            open: by_seed(open),
            settled: by_seed(settled),
            rejected: &shown.rejected,
            trusts_thumbnails,
            class_names: &shown.class_names,
        })
    }

    fn can_undo(&self) -> bool {
        self.rejected.iter().any(|(review, _)| review.is_some())
    }

    fn exposure_in_words(&self, image: &ImageReport) -> Option<String> {
        let exposure = image.exposes.as_ref()?;
        let errors = errors_in_words(&exposure.errors, |class| self.report.class_name(class));
        Some(format!("With the fault {}: {errors}.", exposure.mutant))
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

/// Each seed takes the place of its first card.
fn by_seed(cards: Vec<Pair>) -> Vec<Vec<Pair>> {
    let mut seeds: Vec<Vec<Pair>> = Vec::new();
    for card in cards {
        match seeds
            .iter_mut()
            .find(|own| own[0].report.seed == card.report.seed)
        {
            Some(own) => own.push(card),
            None => seeds.push(vec![card]),
        }
    }
    seeds
}

impl Pair<'_> {
    fn is_graded(&self) -> bool {
        self.report.purpose == ImagePurpose::Graded
    }

    fn purpose(&self) -> &'static str {
        match (self.report.purpose, self.report.must_pass) {
            (ImagePurpose::Kill, _) => "",
            (ImagePurpose::Kept, _) => "Made for an earlier model. ",
            (ImagePurpose::Real, _) => "Real. ",
            (ImagePurpose::Graded, false) => "Graded. ",
            (ImagePurpose::Graded, true) => "Graded, must pass. ",
        }
    }

    fn seed_url(&self, names: &[String]) -> ImageResult<String> {
        full_size_url(&with_label(self.seed, self.labels[0], names))
    }

    fn new_url(&self, names: &[String]) -> ImageResult<String> {
        full_size_url(&with_label(self.new, self.labels[1], names))
    }

    fn difference_url(&self) -> ImageResult<String> {
        thumbnail_url(&difference(self.seed, self.new))
    }
}
