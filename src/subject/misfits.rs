//! Tries the usual mistakes in setting up a detector or segmenter, whose photos are not simply right
//! or wrong.

use mutaug_datasets::Dataset;
use rand::RngExt;

use super::model_under_test::Subject;
use super::predictions::OriginalPredictions;
use super::test_set::even_positions;
use crate::Result;
use crate::averages::mean;
use crate::model::{Fit, Framing, USUAL_PAD};
use crate::observer::Silent;
use crate::seeding::generator;
use crate::task::{Tally, quality};

/// Each set-up first meets this many photos, and goes on only if it does nearly as well as the given.
const FIRST_SAMPLE: usize = 8;
const MIN_SHARE_ON_FIRST_SAMPLE: f64 = 0.9;
const SECOND_SAMPLE: usize = 128;
/// A change must raise AP50 or mIoU by this much to be worth a word, and by this many standard
/// errors of resampled photos. A small set's AP50 jumps, so that takes more than for an accuracy.
const MIN_GAIN: f64 = 0.02;
const MIN_STANDARD_ERRORS: f64 = 2.6;
const RESAMPLINGS: usize = 100;

impl OriginalPredictions {
    /// The gain of the `other` set-up on a sample of the `tests` and its quality there, if it is
    /// clearly better.
    pub(super) fn gain_of(&self, other: &Subject, tests: &Dataset) -> Result<Option<[f64; 2]>> {
        let on_sample = |count: usize| {
            let positions = even_positions(tests.len(), count);
            let after = Self::measure(other, &tests.subset(&positions), &Silent)?.tallies;
            let before = Vec::from_iter(positions.iter().map(|&test| self.tallies[test].clone()));
            Ok::<_, crate::Error>([before, after])
        };
        let [before, after] = on_sample(FIRST_SAMPLE)?.map(|tallies| quality(&tallies));
        if after < (MIN_SHARE_ON_FIRST_SAMPLE * before).max(MIN_GAIN) {
            return Ok(None);
        }
        let [before, after] = on_sample(SECOND_SAMPLE)?;
        let gain = quality(&after) - quality(&before);
        let is_clear =
            gain >= MIN_GAIN && gain >= MIN_STANDARD_ERRORS * standard_error(&before, &after);
        Ok(is_clear.then(|| [gain, quality(&after)]))
    }
}

/// The `subject` with each other way to fit a photo, and the flag for that.
pub(super) fn other_fits(subject: &Subject) -> impl Iterator<Item = (Subject, String)> {
    let own = subject.view.framing;
    let fits = [
        (Fit::Stretch, "stretch"),
        (Fit::Letterbox, "letterbox"),
        (Fit::Corner, "corner"),
    ];
    let others = fits.into_iter().filter(move |&(fit, _)| fit != own.fit);
    others.filter_map(move |(fit, name)| {
        let pad = if own.fit == Fit::Stretch {
            USUAL_PAD
        } else {
            own.pad
        };
        let framing = Framing { fit, pad, ..own };
        let mut other = Subject {
            task: subject.task.parts()?.with_framing(framing),
            photos: Default::default(),
            ..subject.clone()
        };
        other.view.framing = framing;
        Some((other, format!("`--fit {name}`")))
    })
}

fn standard_error(before: &[Tally], after: &[Tally]) -> f64 {
    let mut random = generator(0, "resampled photos");
    let gains = Vec::from_iter((0..RESAMPLINGS).map(|_| {
        let drawn = Vec::from_iter(before.iter().map(|_| random.random_range(0..before.len())));
        let [before, after] = [before, after].map(|all| quality(drawn.iter().map(|&at| &all[at])));
        after - before
    }));
    let centre = mean(gains.iter().copied()).unwrap_or(0.0);
    mean(gains.iter().map(|gain| (gain - centre).powi(2)))
        .unwrap_or(0.0)
        .sqrt()
}
