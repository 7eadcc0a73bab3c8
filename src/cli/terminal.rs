//! Progress and notes on stderr: one bar for the whole job, or a line now and then in a log.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use mutaug::Observer;
use mutaug_datasets::system::terminal;

use super::interruption;

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(20);
/// The first steps of a stage say little about its pace.
const MIN_SHARE_FOR_PACE: f64 = 0.05;
const BAR_STEPS: u64 = 100;

pub struct Terminal {
    quiet: bool,
    bar: ProgressBar,
    progress: Arc<Mutex<Progress>>,
}

struct Progress {
    start: Instant,
    /// Empty if no stage is running.
    stage: String,
    stage_start: Instant,
    total: u64,
    done: u64,
    /// When the whole job is expected to end, if it says so.
    end: Option<Instant>,
    last_line: Instant,
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        interruption::listen(quiet);
        let bar = if quiet || !std::io::stderr().is_terminal() {
            ProgressBar::hidden()
        } else {
            let style = ProgressStyle::with_template("{prefix:28} [{bar:30}] {msg}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(BAR_STEPS).with_style(style.progress_chars("=> "))
        };
        let now = Instant::now();
        let progress = Arc::new(Mutex::new(Progress {
            start: now,
            stage: String::new(),
            stage_start: now,
            total: 0,
            done: 0,
            end: None,
            last_line: now,
        }));
        if !quiet {
            let watched = Arc::downgrade(&progress);
            let bar = bar.clone();
            std::thread::spawn(move || keep_showing(&watched, &bar));
        }
        Self {
            quiet,
            bar,
            progress,
        }
    }

    pub fn clear(&self) {
        lock(&self.progress).stage.clear();
        self.bar.finish_and_clear();
    }
}

impl Observer for Terminal {
    fn stage(&self, name: &str, total: u64) {
        let mut progress = lock(&self.progress);
        if self.bar.is_hidden() && progress.stage != name {
            self.note(&format!("{name}..."));
        }
        progress.stage = name.into();
        progress.stage_start = Instant::now();
        progress.total = total;
        progress.done = 0;
        progress.end = None;
    }

    fn advance(&self, steps: u64) {
        lock(&self.progress).done += steps;
    }

    fn time_left(&self, time: Duration) {
        lock(&self.progress).end = Instant::now().checked_add(time);
    }

    fn note(&self, message: &str) {
        if !self.quiet {
            self.bar
                .suspend(|| _ = writeln!(std::io::stderr(), "{}", terminal::lines(message)));
        }
    }

    fn should_stop(&self) -> bool {
        interruption::is_interrupted()
    }
}

impl Progress {
    /// The share that is done, and the same in words. It is that of the whole job if the job has
    /// said when it ends, and otherwise that of the stage.
    fn describe(&self, now: Instant) -> (f64, String) {
        if let Some(end) = self.end {
            let spent = now - self.start;
            let Some(left) = end.checked_duration_since(now) else {
                let words = format!("longer than expected, {} so far", HumanDuration(spent));
                return (1.0, words);
            };
            let left = left.max(Duration::from_secs(1));
            return described(spent.div_duration_f64(spent.saturating_add(left)), left);
        }
        let share = (self.done as f64 / self.total.max(1) as f64).min(1.0);
        let spent = now - self.stage_start;
        if self.total == 0 || share < MIN_SHARE_FOR_PACE {
            return (0.0, format!("{} so far", HumanDuration(spent)));
        }
        described(share, spent.mul_f64((1.0 - share) / share))
    }
}

fn described(share: f64, left: Duration) -> (f64, String) {
    let percent = (100.0 * share).floor();
    (
        share,
        format!("{percent}%, about {} left", HumanDuration(left)),
    )
}

/// Goes by the clock, since a job may report nothing for a long time.
fn keep_showing(progress: &Weak<Mutex<Progress>>, bar: &ProgressBar) {
    while let Some(progress) = progress.upgrade() {
        std::thread::sleep(REDRAW_INTERVAL);
        let mut progress = lock(&progress);
        let now = Instant::now();
        if progress.stage.is_empty() || interruption::is_interrupted() {
            continue;
        }
        let (share, words) = progress.describe(now);
        if !bar.is_hidden() {
            bar.set_prefix(progress.stage.clone());
            bar.set_position((share * BAR_STEPS as f64) as u64);
            bar.set_message(words);
        } else if now - progress.last_line >= LOG_INTERVAL {
            progress.last_line = now;
            _ = writeln!(std::io::stderr(), "{}: {words}", progress.stage);
        }
    }
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}
