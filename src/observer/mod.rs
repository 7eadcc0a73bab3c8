//! How a job reports its progress. The library itself never prints.

mod run_log;
pub(crate) mod stage;
mod timetable;

use std::time::Duration;

pub(crate) use run_log::RunLog;
pub use run_log::Timing;
pub(crate) use timetable::{StageTime, roughly};

use crate::{Error, Result};

/// Receives the progress of a job, from any thread. Every method does nothing by default.
pub trait Observer: Sync {
    /// A stage of `total` steps begins; the one before it is over.
    fn stage(&self, name: &str, total: u64) {
        let _ = (name, total);
    }

    /// More steps of the current stage are done.
    fn advance(&self, steps: u64) {
        let _ = steps;
    }

    /// The whole job is expected to end after this much more time. Only runs say so.
    fn time_left(&self, time: Duration) {
        let _ = time;
    }

    /// Something that the user should know.
    fn note(&self, message: &str) {
        let _ = message;
    }

    /// Asked often. Returning true ends the job with [`Error::Interrupted`].
    fn should_stop(&self) -> bool {
        false
    }
}

/// An observer that ignores everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Observer for Silent {}

/// Passes on only the request to stop, for work inside a stage that counts something else.
pub(crate) struct Muted<'a>(pub &'a dyn Observer);

impl Observer for Muted<'_> {
    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }
}

/// Fails with [`Error::Interrupted`] if the observer asks to stop.
pub(crate) fn keep_going(observer: &dyn Observer) -> Result<()> {
    if observer.should_stop() {
        Err(Error::Interrupted)
    } else {
        Ok(())
    }
}
