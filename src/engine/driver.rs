//! One thread does all the talking to a GPU's driver. If the driver hangs, only that thread is
//! lost, and whoever waited for it goes on with the CPU.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::{Error, Result};

/// How often a waiting thread looks whether the device is still there.
const GLANCE: Duration = Duration::from_millis(100);
/// Half a minute without progress is a hang: a submission takes a quarter of a second, and
/// compiling a shader a few seconds at worst. Glances are counted, since a process may be paused.
const MAX_IDLE_GLANCES: usize = 300;
/// burn goes through its record of gradients by recursion.
const STACK_BYTES: usize = 64 << 20;

type Job = Box<dyn FnOnce() + Send>;

pub struct Driver {
    jobs: Sender<Job>,
    progress: AtomicU64,
    /// The first that wgpu has reported since the last job ended.
    error: Mutex<Option<String>>,
    loss: OnceLock<String>,
}

impl Driver {
    pub fn start() -> Result<Arc<Self>> {
        let (jobs, waiting) = mpsc::channel::<Job>();
        std::thread::Builder::new()
            .name("gpu".into())
            .stack_size(STACK_BYTES)
            .spawn(move || waiting.into_iter().for_each(|job| job()))
            .map_err(|cause| Error::Internal(format!("cannot start a thread: {cause}")))?;
        Ok(Arc::new(Self {
            jobs,
            progress: AtomicU64::default(),
            error: Mutex::default(),
            loss: OnceLock::new(),
        }))
    }

    /// The result of `work`, which has the device to itself.
    pub fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        let own = self.clone();
        self.send(move || _ = reply.send(own.checked(work)));
        self.wait_for(&answer)?
    }

    /// Queues a `job` without waiting for it.
    pub fn send(&self, job: impl FnOnce() + Send + 'static) {
        if self.loss().is_none() {
            // A job that cannot be queued drops its reply, which its caller notices.
            _ = self.jobs.send(Box::new(job));
        }
    }

    /// Within a job, does `work`. After any error of the device, its values would mean nothing.
    pub fn checked<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // burn answers some failures of the device with a panic.
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str);
            Err(failure(cause.unwrap_or("burn gave up")))
        });
        self.note_progress();
        let mut error = self.error.lock().unwrap_or_else(PoisonError::into_inner);
        match self.loss().or(error.take().as_deref()) {
            Some(cause) => Err(failure(cause)),
            None => result,
        }
    }

    /// The `answer` of a job, unless the device is lost first.
    pub fn wait_for<T>(&self, answer: &Receiver<T>) -> Result<T> {
        let mut progress = self.progress.load(Ordering::Relaxed);
        let mut idle_glances = 0;
        loop {
            if let Some(cause) = self.loss() {
                return Err(failure(cause));
            }
            match answer.recv_timeout(GLANCE) {
                Ok(value) => return Ok(value),
                Err(RecvTimeoutError::Disconnected) => self.lose("its thread has ended".into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let earlier = std::mem::replace(&mut progress, self.progress.load(Ordering::Relaxed));
            idle_glances = if progress == earlier {
                idle_glances + 1
            } else {
                0
            };
            if idle_glances == MAX_IDLE_GLANCES {
                self.lose("it stopped answering".into());
            }
        }
    }

    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Ordering::Relaxed);
    }

    pub fn report(&self, message: String) {
        let mut error = self.error.lock().unwrap_or_else(PoisonError::into_inner);
        error.get_or_insert(message);
    }

    pub fn lose(&self, cause: String) {
        _ = self.loss.set(cause);
    }

    /// Why the device is gone for good, if it is.
    pub fn loss(&self) -> Option<&str> {
        self.loss.get().map(String::as_str)
    }
}

pub fn failure(cause: &str) -> Error {
    Error::Input(format!("the device failed: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_or_a_panic_spoils_only_its_own_job() {
        let driver = Driver::start().unwrap();
        let own = driver.clone();
        let reported = driver.run(move || {
            own.report("no memory".into());
            Ok(())
        });
        assert!(reported.unwrap_err().to_string().contains("no memory"));
        assert!(driver.run::<()>(|| panic!("on purpose")).is_err());
        assert_eq!(driver.run(|| Ok(7)).unwrap(), 7);
    }

    #[test]
    fn a_loss_frees_whoever_waits_for_a_job_that_never_ends() {
        let driver = Driver::start().unwrap();
        let (_held, never) = mpsc::channel::<()>();
        let own = driver.clone();
        let result = driver.run(move || {
            own.lose("a reset".into());
            Ok(never.recv())
        });
        assert!(result.unwrap_err().to_string().contains("a reset"));
        assert!(driver.run(|| Ok(())).is_err());
    }
}
