//! The notes and the stage times of a run, which end up in its report.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Observer;
use super::timetable::{StageTime, Timetable};

/// The time that one kind of stage took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Timing {
    /// As shown beside its progress bar.
    pub stage: String,
    /// Wall-clock time.
    pub seconds: f64,
}

/// An observer that passes everything on, and keeps the notes and the start of each stage.
pub struct RunLog<'a> {
    observer: &'a dyn Observer,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    stages: Vec<Stage>,
    notes: Vec<String>,
    /// Present once the run is planned.
    timetable: Option<Timetable>,
}

struct Stage {
    name: String,
    start: Instant,
}

impl<'a> RunLog<'a> {
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self {
            observer,
            entries: Mutex::default(),
        }
    }

    /// Passes on a note that is of no use once the run is over, without keeping it.
    pub fn mention(&self, message: &str) {
        self.observer.note(message);
    }

    /// From now on, tells the observer the time that is left, by the plan of these `stages`. The
    /// run must be over by the `end` of its time limit.
    pub fn expect(&self, stages: Vec<StageTime>, end: Option<Instant>) {
        self.entries().timetable = Some(Timetable::new(stages, end));
    }

    /// Adds trainings to the plan. If their time is not known, neither is that of the run.
    pub fn expect_trainings(&self, seconds: Option<f64>) {
        let timetable = &mut self.entries().timetable;
        *timetable = timetable
            .take()
            .zip(seconds)
            .map(|(timetable, seconds)| timetable.with_trainings(seconds));
    }

    fn update_timetable(&self, update: impl FnOnce(&mut Timetable, Instant)) {
        let now = Instant::now();
        let time_left = self.entries().timetable.as_mut().map(|timetable| {
            update(timetable, now);
            timetable.time_left(now)
        });
        if let Some(time) = time_left {
            self.observer.time_left(time);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.entries().notes.clone()
    }

    /// The total time of each kind of stage so far, in order of first appearance.
    pub fn timings(&self) -> Vec<Timing> {
        let stages = &self.entries().stages;
        let mut timings: Vec<Timing> = Vec::new();
        for (position, stage) in stages.iter().enumerate() {
            let next = stages.get(position + 1);
            let end = next.map_or_else(Instant::now, |next| next.start);
            let seconds = (end - stage.start).as_secs_f64();
            match timings.iter_mut().find(|timing| timing.stage == stage.name) {
                Some(timing) => timing.seconds += seconds,
                None => timings.push(Timing {
                    stage: stage.name.clone(),
                    seconds,
                }),
            }
        }
        timings
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        // Entries are only ever appended, so they are whole even after a panic elsewhere.
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for RunLog<'_> {
    fn stage(&self, name: &str, total: u64) {
        self.entries().stages.push(Stage {
            name: name.into(),
            start: Instant::now(),
        });
        self.observer.stage(name, total);
        self.update_timetable(|timetable, now| timetable.begin(name, total, now));
    }

    fn advance(&self, steps: u64) {
        self.observer.advance(steps);
        self.update_timetable(|timetable, _| timetable.advance(steps));
    }

    fn note(&self, message: &str) {
        self.entries().notes.push(message.into());
        self.observer.note(message);
    }

    fn should_stop(&self) -> bool {
        self.observer.should_stop()
    }
}
