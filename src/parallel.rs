//! Runs jobs that each hold much memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::Result;

/// The result of `work` for each of the `jobs`, in order. At most `max_running` run at a time,
/// whereas a parallel iterator starts another whenever one waits for its own parts.
pub fn side_by_side<Job: Sync, T: Send>(
    jobs: &[Job],
    max_running: usize,
    work: impl Fn(&Job) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let take_jobs = |_| {
        let mut done = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(at) else {
                return Ok(done);
            };
            let result = work(job).inspect_err(|_| next.store(jobs.len(), Ordering::Relaxed))?;
            done.push((at, result));
        }
    };
    let workers = max_running.clamp(1, rayon::current_num_threads());
    let by_worker: Vec<Vec<(usize, T)>> = (0..workers.min(jobs.len()))
        .into_par_iter()
        .with_max_len(1)
        .map(take_jobs)
        .collect::<Result<_>>()?;
    let mut all: Vec<(usize, T)> = by_worker.into_iter().flatten().collect();
    all.sort_by_key(|&(at, _)| at);
    Ok(all.into_iter().map(|(_, result)| result).collect())
}
