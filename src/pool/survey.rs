//! What the model makes of a whole pool.

use mutaug_datasets::Label;

use super::scan::{LeftOut, Readers};
use super::source::Pool;
use crate::harm::{Calibration, ErrorRateSource, OwnLeads, PoolMargins, TestMargins, is_far_below};
use crate::observer::{Observer, stage};
use crate::stats::wilson;
use crate::subject::Probe;
use crate::task::Task;
use crate::{Error, Result};

/// With fewer labels than this share, a person has picked the images, and they are no sample.
const MIN_SHARE_LABELLED: f64 = 0.9;
/// Labels that the model misses more often than this, and twice as often as the tests', are no
/// classes: folders may be named after months or cameras.
const MAX_PLAUSIBLE_ERROR_RATE: f64 = 0.6;
/// The error rates that are believed on the model's own word.
const BELIEVED_ERROR_RATES: [f64; 2] = [0.005, 0.3];
/// A pool measures a drop if that is worth this many of its images.
const MIN_IMAGES_PER_DROP: f64 = 4.0;

/// What is known of the model's accuracy on real data, apart from the pool.
#[derive(Clone, Copy)]
pub struct Accuracy<'a> {
    pub given: Option<f64>,
    pub tests: &'a TestMargins,
}

/// One image of the pool.
pub struct Entry {
    pub position: usize,
    pub answer: Label,
    /// Of that answer over its nearest rivals.
    pub leads: Vec<f32>,
    pub label: Option<Label>,
    /// That of the next version, if one has read the pool and its outputs are finite.
    pub next_answer: Option<Label>,
}

pub struct Survey {
    /// The distinct images that are no copies of tests, and on which the model has a clear answer.
    pub entries: Vec<Entry>,
    pub left_out: LeftOut,
    pub calibration: Calibration,
    pub error_rate: f64,
    pub source: ErrorRateSource,
    /// Whether the model was trained on these images, or is as sure of them as if it were.
    pub is_training: bool,
}

impl Survey {
    pub fn of(
        pool: &Pool,
        readers: Readers,
        accuracy: Accuracy,
        observer: &dyn Observer,
    ) -> Result<Self> {
        observer.stage("Reading the pool", pool.set.len() as u64);
        let task = &*readers.model.task;
        let mut entries = Vec::new();
        let left_out = readers.scan(pool, observer, |position, rows| {
            let Some(answer) = clear_answer(task, rows[0]) else {
                return;
            };
            let next = readers.version.zip(rows.get(1));
            entries.push(Entry {
                position,
                leads: Probe::new(0, task, rows[0], &answer).leads.over_rivals,
                answer,
                label: pool.labels[position].clone(),
                next_answer: next.and_then(|(next, row)| clear_answer(&*next.task, row)),
            });
        })?;
        observer.stage(stage::PLANNING, 0);
        if entries.is_empty() {
            let cause = "it has no image that is not among the tests; give other real images";
            return Err(Error::file(&pool.path, cause));
        }
        let known = accuracy.tests.known_error_rate(accuracy.given);
        if are_implausible(&entries, known.map_or(0.0, |(rate, _)| rate)) {
            observer.note(
                "The model misses most labels of the pool, so they are not taken for its classes, \
                 and are not used.",
            );
            entries.iter_mut().for_each(|entry| entry.label = None);
        }
        Ok(Self::calibrated(
            entries,
            left_out,
            pool.is_training,
            accuracy,
        ))
    }

    fn calibrated(
        entries: Vec<Entry>,
        left_out: LeftOut,
        mut is_training: bool,
        accuracy: Accuracy,
    ) -> Self {
        let leads = leads_of(&entries);
        let [lowest, highest] = BELIEVED_ERROR_RATES;
        let believed = Calibration::NONE.error_rate(&leads).clamp(lowest, highest);
        let known = accuracy.tests.known_error_rate(accuracy.given);
        let (mut error_rate, mut source) = known.unwrap_or((believed, ErrorRateSource::Assumed));
        if source == ErrorRateSource::Tests {
            // Models are seldom too modest, so few tests that show fewer errors have been lucky.
            let [_, most] = wilson(error_rate, accuracy.tests.tests);
            error_rate = believed.min(most).max(error_rate);
        }
        is_training |= Calibration::for_error_rate(error_rate, &leads).lacks_narrow_answers(&leads);
        if let Some((errors, labelled)) = errors_by_labels(&entries) {
            is_training |= is_far_below(errors, error_rate * labelled as f64);
            if !is_training && source != ErrorRateSource::Given && TestMargins::are_enough(errors) {
                (error_rate, source) = (errors as f64 / labelled as f64, ErrorRateSource::Pool);
            }
        }
        Self {
            calibration: Calibration::for_error_rate(error_rate, &leads),
            entries,
            left_out,
            error_rate,
            source,
            is_training,
        }
    }

    /// Whether all or nearly all of its images have labels.
    pub fn is_labelled(&self) -> bool {
        errors_by_labels(&self.entries).is_some()
    }

    /// Whether it is like real data, and large enough to show a loss of this size.
    pub fn measures(&self, drop: f64) -> bool {
        !self.is_training && drop * self.entries.len() as f64 >= MIN_IMAGES_PER_DROP
    }

    /// The deviation of the noise in the margins that costs this `drop`.
    pub fn noise_for_loss(&self, drop: f64) -> f64 {
        self.calibration
            .noise_for_loss(drop, &leads_of(&self.entries))
    }

    /// What it says of real margins, if it measures this `drop`.
    pub fn margins(&self, drop: f64) -> Option<PoolMargins> {
        self.measures(drop).then(|| PoolMargins {
            error_rate: self.error_rate,
            source: self.source,
            drop,
            noise: self.noise_for_loss(drop),
        })
    }

    /// The accuracy that a version loses by changing the answer on one image, whatever its label.
    pub fn cost(&self, entry: &Entry) -> f64 {
        let calibration = self.calibration;
        let cost = calibration.chance(&entry.leads) * calibration.net_cost(&entry.leads);
        cost / self.entries.len() as f64
    }
}

impl Entry {
    pub fn margin(&self) -> f32 {
        self.leads[0]
    }

    pub fn is_known_wrong(&self) -> bool {
        self.label.as_ref().is_some_and(|own| *own != self.answer)
    }
}

fn clear_answer(task: &dyn Task, row: &[f32]) -> Option<Label> {
    Some(task.answer(row)).filter(|answer| task.is_right(row, answer))
}

fn leads_of(entries: &[Entry]) -> Vec<OwnLeads<'_>> {
    entries.iter().map(|entry| &entry.leads[..]).collect()
}

/// The numbers of errors and of labels, if the labels are for the pool as a whole.
fn errors_by_labels(entries: &[Entry]) -> Option<(usize, usize)> {
    let labelled = entries.iter().filter(|entry| entry.label.is_some()).count();
    let errors = entries.iter().filter(|own| own.is_known_wrong()).count();
    (labelled as f64 >= MIN_SHARE_LABELLED * entries.len() as f64).then_some((errors, labelled))
}

fn are_implausible(entries: &[Entry], known_rate: f64) -> bool {
    let most = MAX_PLAUSIBLE_ERROR_RATE.max(2.0 * known_rate);
    errors_by_labels(entries).is_some_and(|(errors, all)| errors as f64 > most * all as f64)
}
