//! Refuses work that does not fit in memory. A failed allocation would abort the process, or get it
//! killed.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Asking the system takes about a millisecond, so smaller requests are granted unasked.
const MIN_CHECKED_BYTES: u64 = 32 << 20;
/// Kept free for those smaller requests.
const RESERVE_BYTES: u64 = 128 << 20;
const BYTES_PER_GB: f64 = 1e9;

/// A request for more memory than the process can have. It displays as the end of a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage {
    needed: u64,
    available: u64,
}

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "needs {:.2} GB of memory, and {:.2} GB are free",
            self.needed as f64 / BYTES_PER_GB,
            self.available as f64 / BYTES_PER_GB
        )
    }
}

impl std::error::Error for Shortage {}

/// Fails unless the process can have `bytes` more.
pub fn require(bytes: u64) -> Result<(), Shortage> {
    allocate(bytes, || ())
}

/// Calls `fill`, which allocates `bytes`, if the process can have them. Large requests take turns,
/// so that two threads are not granted the same memory. `fill` must therefore not ask for memory
/// here, nor wait for other threads.
pub fn allocate<T>(bytes: u64, fill: impl FnOnce() -> T) -> Result<T, Shortage> {
    static TURN: Mutex<()> = Mutex::new(());
    if bytes < MIN_CHECKED_BYTES {
        return Ok(fill());
    }
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let available = available().saturating_sub(RESERVE_BYTES);
    if bytes > available {
        return Err(Shortage {
            needed: bytes,
            available,
        });
    }
    Ok(fill())
}

/// The least that the machine, the container and the process's own limits leave.
fn available() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    let mut room = match system.total_memory() {
        0 => u64::MAX,
        // These systems compress memory and add swap on demand, so what is free now says little.
        total if !cfg!(target_os = "linux") => total + system.free_swap(),
        _ => system.available_memory() + system.free_swap(),
    };
    let Ok(own_id) = sysinfo::get_current_pid() else {
        return room;
    };
    let only_memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own_id]), false, only_memory);
    let Some(process) = system.process(own_id) else {
        return room;
    };
    if let Some(container) = process.cgroup_limits().or_else(|| system.cgroup_limits()) {
        // The container's own figure of free memory counts the file cache as used.
        room = room.min(container.total_memory.saturating_sub(container.rss) + container.free_swap);
    }
    #[cfg(unix)]
    for (resource, used) in [
        (rlimit::Resource::AS, process.virtual_memory()),
        (rlimit::Resource::DATA, process.memory()),
    ] {
        room = room.min(resource.get_soft().unwrap_or(u64::MAX).saturating_sub(used));
    }
    room
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_fit_is_refused_without_being_allocated() {
        let refusal = allocate::<()>(1 << 60, || unreachable!("nothing is allocated")).unwrap_err();
        assert!(refusal.to_string().contains("GB of memory"));
        assert_eq!(allocate(MIN_CHECKED_BYTES, || 7), Ok(7));
    }
}
