//! Ctrl-C and SIGTERM.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// What shells report for a process that Ctrl-C ended: 128 plus the number of SIGINT.
pub const EXIT_INTERRUPTED: u8 = 130;

/// How long a job has to stop by itself, and to end its training commands, after Ctrl-C or SIGTERM.
const TIME_TO_STOP: Duration = Duration::from_millis(1500);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn listen(quiet: bool) {
    // Without the handler Ctrl-C still ends the process, and the run folder stays sound.
    _ = ctrlc::set_handler(move || on_interrupt(quiet));
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// The first signal asks the job to stop, and a second one ends the process at once.
fn on_interrupt(quiet: bool) {
    let is_second = INTERRUPTED.swap(true, Ordering::Relaxed);
    if is_second {
        std::process::exit(EXIT_INTERRUPTED.into());
    }
    if !quiet {
        _ = writeln!(std::io::stderr(), "\nStopping...");
    }
    // Reading a large input does not ask whether to stop. A run folder survives any exit.
    std::thread::spawn(|| {
        std::thread::sleep(TIME_TO_STOP);
        std::process::exit(EXIT_INTERRUPTED.into());
    });
}
