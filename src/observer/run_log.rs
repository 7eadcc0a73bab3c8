//! The notes and the stage times of a run, which end up in its report.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Observer;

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
    }

    fn advance(&self, steps: u64) {
        self.observer.advance(steps);
    }

    fn note(&self, message: &str) {
        self.entries().notes.push(message.into());
        self.observer.note(message);
    }

    fn should_stop(&self) -> bool {
        self.observer.should_stop()
    }
}
