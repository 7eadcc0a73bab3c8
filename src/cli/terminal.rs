//! Progress bars and notes on stderr, and Ctrl-C.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use mutaug::Observer;
use mutaug_datasets::system::terminal;

/// How long a job has to stop by itself, and to end its training commands, after Ctrl-C or SIGTERM.
const GRACE: Duration = Duration::from_millis(1500);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    quiet: bool,
    bar: ProgressBar,
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        // Without the handler Ctrl-C still ends the process, and the run folder stays sound.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(130);
            }
            // Reading a large input does not ask whether to stop, and a run folder survives an exit at any point.
            std::thread::spawn(|| {
                std::thread::sleep(GRACE);
                std::process::exit(130);
            });
        });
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
        if self.bar.is_hidden() {
            // A log has no bars, so it gets a line for each stage.
            if self.bar.message() != name {
                self.note(&format!("{name}..."));
            }
        } else {
            let template = if total == 0 {
                "{msg:27} {spinner} {elapsed}"
            } else {
                "{msg:27} [{bar:30}] {percent:>3}%  {eta} left"
            };
            self.bar.set_style(
                ProgressStyle::with_template(template)
                    .unwrap_or_else(|_| ProgressStyle::default_bar())
                    .progress_chars("=> "),
            );
            self.bar.enable_steady_tick(Duration::from_millis(200));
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
