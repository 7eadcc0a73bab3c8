//! Progress bars and notes on stderr, and Ctrl-C.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use mutaug::Observer;
use mutaug_datasets::system::terminal;

/// What shells report for a process that Ctrl-C ended: 128 plus the number of SIGINT.
pub const EXIT_INTERRUPTED: u8 = 130;

/// How long a job has to stop by itself, and to end its training commands, after Ctrl-C or SIGTERM.
const TIME_TO_STOP: Duration = Duration::from_millis(1500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    quiet: bool,
    bar: ProgressBar,
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        // Without the handler Ctrl-C still ends the process, and the run folder stays sound.
        _ = ctrlc::set_handler(on_interrupt);
        let bar = if quiet || !std::io::stderr().is_terminal() {
            ProgressBar::hidden()
        } else {
            ProgressBar::no_length()
        };
        Self { quiet, bar }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Observer for Terminal {
    fn stage(&self, name: &str, total: u64) {
        if !self.bar.is_hidden() {
            self.bar.set_style(bar_style(total));
            self.bar.enable_steady_tick(REDRAW_INTERVAL);
        } else if self.bar.message() != name {
            // A log has no bars, so it gets a line for each stage.
            self.note(&format!("{name}..."));
        }
        self.bar.set_message(name.to_owned());
        self.bar.set_length(total);
        self.bar.reset();
    }

    fn advance(&self, steps: u64) {
        self.bar.inc(steps);
    }

    fn note(&self, message: &str) {
        if !self.quiet {
            self.bar
                .suspend(|| _ = writeln!(std::io::stderr(), "{}", terminal::lines(message)));
        }
    }

    fn should_stop(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}

/// A stage with a `total` of 0 steps has no known length.
fn bar_style(total: u64) -> ProgressStyle {
    let template = if total == 0 {
        "{msg:27} {spinner} {elapsed}"
    } else {
        "{msg:27} [{bar:30}] {percent:>3}%  {eta} left"
    };
    ProgressStyle::with_template(template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ")
}

/// The first signal asks the job to stop, and a second one ends the process at once.
fn on_interrupt() {
    let is_second = INTERRUPTED.swap(true, Ordering::Relaxed);
    if is_second {
        std::process::exit(EXIT_INTERRUPTED.into());
    }
    // Reading a large input does not ask whether to stop. A run folder survives any exit.
    std::thread::spawn(|| {
        std::thread::sleep(TIME_TO_STOP);
        std::process::exit(EXIT_INTERRUPTED.into());
    });
}
