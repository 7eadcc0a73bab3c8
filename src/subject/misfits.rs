//! Tries the usual mistakes in setting up a detector or segmenter, whose photos are not simply right
//! or wrong.

use mutaug_datasets::Dataset;

use super::model_under_test::Subject;
use super::predictions::OriginalPredictions;
use super::test_set::even_positions;
use crate::Result;
use crate::model::Fit;
use crate::observer::Silent;
use crate::task::{deviation, quality, resampled};

/// Each set-up first meets this many photos, and goes on only if it does nearly as well as the given.
const FIRST_SAMPLE: usize = 8;
const MIN_SHARE_ON_FIRST_SAMPLE: f64 = 0.9;
const SECOND_SAMPLE: usize = 128;
/// A change must raise AP50 or mIoU by this much to be worth a word, and by this many standard
/// errors of resampled photos. A small set's AP50 jumps, so that takes more than for an accuracy.
const MIN_GAIN: f64 = 0.02;
const MIN_STANDARD_ERRORS: f64 = 2.6;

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
        let gains = resampled([before.len(), 0], |drawn| {
            let [before, after] =
                [&before, &after].map(|all| quality(drawn.iter().map(|&at| &all[at])));
            after - before
        });
        let is_clear = gain >= MIN_GAIN && gain >= MIN_STANDARD_ERRORS * deviation(&gains);
        Ok(is_clear.then(|| [gain, quality(&after)]))
    }
}

/// The `subject` with each other way to fit a photo, and the flag for that.
pub(super) fn other_fits(subject: &Subject) -> impl Iterator<Item = (Subject, String)> {
    let own = subject.view.framing;
    let others = Fit::ALL.into_iter().filter(move |&fit| fit != own.fit);
    others.filter_map(move |fit| {
        let framing = own.with_fit(fit);
        let mut other = Subject {
            task: subject.task.parts()?.with_framing(framing),
            photos: Default::default(),
            ..subject.clone()
        };
        other.view.framing = framing;
        Some((other, format!("`--fit {}`", fit.name())))
    })
}
