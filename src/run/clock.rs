//! The time limit of a run, and the time that its stages took.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::observer::Observer;
use crate::report::Timing;

/// An observer that passes everything on, and keeps the notes and the length of each stage.
pub struct Clock<'a> {
    observer: &'a dyn Observer,
    start: Instant,
    limit: Option<Duration>,
    stages: Mutex<Vec<(String, Instant)>>,
    notes: Mutex<Vec<String>>,
}

impl<'a> Clock<'a> {
    pub fn start(observer: &'a dyn Observer, limit: Option<Duration>) -> Self {
        Self {
            observer,
            start: Instant::now(),
            limit,
            stages: Mutex::default(),
            notes: Mutex::default(),
        }
    }

    /// The seconds that are left, if there is a limit.
    pub fn remaining(&self) -> Option<f64> {
        Some(
            self.limit?
                .saturating_sub(self.start.elapsed())
                .as_secs_f64(),
        )
    }

    /// When `share` of the remaining time will have passed.
    pub fn deadline(&self, share: f64) -> Option<Instant> {
        Instant::now().checked_add(Duration::try_from_secs_f64(self.remaining()? * share).ok()?)
    }

    /// A note that is of no use once the run is over, and so is not kept.
    pub fn mention(&self, message: &str) {
        self.observer.note(message);
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes
            .lock()
            .map(|notes| notes.clone())
            .unwrap_or_default()
    }

    /// The total time of each kind of stage so far, in order of first appearance.
    pub fn timings(&self) -> Vec<Timing> {
        let stages = self
            .stages
            .lock()
            .map(|stages| stages.clone())
            .unwrap_or_default();
        let ends = stages
            .iter()
            .skip(1)
            .map(|(_, start)| *start)
            .chain([Instant::now()]);
        let mut timings: Vec<Timing> = Vec::new();
        for ((stage, start), end) in stages.iter().zip(ends) {
            let seconds = (end - *start).as_secs_f64();
            match timings.iter_mut().find(|timing| timing.stage == *stage) {
                Some(timing) => timing.seconds += seconds,
                None => timings.push(Timing {
                    stage: stage.clone(),
                    seconds,
                }),
            }
        }
        timings
    }
}

impl Observer for Clock<'_> {
    fn stage(&self, name: &str, total: u64) {
        self.stages
            .lock()
            .into_iter()
            .for_each(|mut stages| stages.push((name.into(), Instant::now())));
        self.observer.stage(name, total);
    }

    fn advance(&self, steps: u64) {
        self.observer.advance(steps);
    }

    fn note(&self, message: &str) {
        self.notes
            .lock()
            .into_iter()
            .for_each(|mut notes| notes.push(message.into()));
        self.observer.note(message);
    }

    fn should_stop(&self) -> bool {
        self.observer.should_stop()
    }
}
