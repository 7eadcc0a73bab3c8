//! The commands that write a run folder: `demo`, `score`, `augment` and `review`.

use std::path::Path;

use mutaug::{Observer, Report, Result, Review, Settings, Shard};
use mutaug_datasets::system::terminal;

use super::flags::Flags;
use super::outcome::{Outcome, Stop};

#[derive(clap::Args)]
pub struct RunFlags {
    /// Print the plan and a time estimate, and stop
    #[arg(long)]
    dry_run: bool,
    /// Only train this part of the run's instances, into --cache
    #[arg(long, value_name = "K/N", conflicts_with = "dry_run")]
    shard: Option<Shard>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Score,
    Augment,
}

pub fn demo(flags: &Flags, observer: &dyn Observer) -> Result<Outcome> {
    let mut settings = flags.settings()?;
    settings.out.get_or_insert_with(|| "mutaug-demo".into());
    let report = mutaug::demo(&settings, observer)?;
    Ok(finished(&settings, &report))
}

pub fn run(task: Task, flags: &RunFlags, observer: &dyn Observer) -> Result<Outcome> {
    let settings = flags.flags.settings()?;
    let searches = task == Task::Augment;
    if let Some(shard) = flags.shard {
        let filled = mutaug::fill_cache(&settings, searches, shard, observer)?;
        let text = format!(
            "The cache holds this shard's {} instances; {} were trained now.",
            filled.instances, filled.trained
        );
        return Ok(Outcome::new(text, filled));
    }
    if flags.dry_run {
        let forecast = mutaug::forecast(&settings, searches, observer)?;
        return Ok(Outcome::new(&forecast, &forecast));
    }
    let report = match task {
        Task::Score => mutaug::score(&settings, observer)?,
        Task::Augment => mutaug::augment(&settings, observer)?,
    };
    Ok(finished(&settings, &report))
}

pub fn reviewed(
    run: &Path,
    review: Review,
    as_json: bool,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let mut outcome = finished(&Settings::of_run(run)?, review.report());
    if as_json {
        // The JSON is the report alone, which does not say what changed.
        observer.note(&review.to_string());
    }
    outcome.text += &format!("\n\n{review}");
    outcome.review = Some(review);
    Ok(outcome)
}

/// The summary of a run, where its files are, and whether it reached `--min-score`.
fn finished(settings: &Settings, report: &Report) -> Outcome {
    let out = settings.out.as_deref().unwrap_or(Path::new(""));
    let mut text = format!("{report}\n");
    if report.search.is_some() {
        text += &file_line("Enlarged test set", &out.join(&report.tests.path));
        text += &file_line("Pass marks", &out.join("pass-marks.json"));
    }
    if report.tests.generated > 0 {
        text += &file_line("Seeds beside new images", &out.join("contact-sheet.png"));
    }
    text += &file_line("Report", &out.join("report.html"));
    text += &file_line("All results", &out.join("report.json"));

    let mut outcome = Outcome::new(text, report);
    if let Some(min_score) = settings.min_score {
        outcome.stop = shortfall(report, min_score).map(Stop::Failed);
    }
    outcome
}

fn file_line(what: &str, path: &Path) -> String {
    format!("\n{what:<25}{}", terminal::name(path.display()))
}

/// Why the run does not meet `min_score`, if it does not.
fn shortfall(report: &Report, min_score: f64) -> Option<String> {
    let Some((score, lowest)) = report.judged_score().zip(report.proven_score()) else {
        return Some("nothing could be scored, so --min-score is not met".into());
    };
    if score < min_score {
        return Some(format!(
            "the judges' score of {score:.3} is below --min-score {min_score}"
        ));
    }
    (lowest < min_score).then(|| {
        format!(
            "the judges' score is {score:.3}, but its 95% interval reaches down to {lowest:.3}, below \
             --min-score {min_score}; more mutants narrow it, with --draws or --max-mutants"
        )
    })
}
