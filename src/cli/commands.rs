//! The commands, each a thin call into the library.

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Subcommand};
use mutaug::{Observer, Report, Result, Review, Settings, Shard, Validity};
use mutaug_datasets::system::terminal;
use serde_json::json;

use super::dataset::DatasetCommand;
use super::study::StudyCommand;
use super::{Cli, Flags, Outcome};

#[derive(Subcommand)]
pub enum Command {
    /// Run `augment` on an embedded model and a weak set of MNIST digits
    Demo(Flags),
    /// Show what mutaug makes of a model and its tests
    Check {
        /// Write the model's outputs, one row per test
        #[arg(long, value_name = "FILE.npy")]
        save_outputs: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Find the mutants that the tests miss
    Score(RunFlags),
    /// Generate tests that kill those mutants, and write the enlarged set
    Augment(RunFlags),
    /// Drop generated images from a run, and rewrite its set, scores and report
    #[command(group(clap::ArgGroup::new("change").required(true)))]
    Review {
        /// The run folder
        run: PathBuf,
        /// The images to drop, one name a line, as report.html saves them
        #[arg(long, value_name = "FILE", group = "change")]
        reject: Option<PathBuf>,
        /// Bring back what the last review dropped
        #[arg(long, group = "change")]
        undo: bool,
    },
    /// Run a finished run's tests against the next model; exits with 1 on a regression
    Verify {
        /// The run folder
        run: PathBuf,
        /// Write the verdict as JUnit XML
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
        /// Write the verdict as Markdown
        #[arg(long, value_name = "FILE")]
        markdown: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Write a run's mutants as ONNX files
    Export {
        /// The run folder
        run: PathBuf,
        /// Where to write <id>/<instance>.onnx
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// Only this mutant
        #[arg(long, value_name = "ID")]
        mutant: Option<String>,
    },
    /// Apply the validity gate, calibrated on the tests, to any images
    Validate {
        /// The images to check
        #[arg(long, value_name = "SET")]
        images: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// Train a model from a recipe, or retrain the architecture of --model
    Train(Flags),
    /// Inspect, convert or weaken a test set
    #[command(subcommand)]
    Dataset(DatasetCommand),
    /// Experiments for researchers
    #[command(subcommand)]
    Study(StudyCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of report.json or of a config file
    Schema {
        #[arg(value_parser = ["report", "config"])]
        of: String,
    },
}

#[derive(clap::Args)]
pub struct RunFlags {
    /// Print the number of trainings and a time estimate, and stop
    #[arg(long)]
    dry_run: bool,
    /// Only train this part of the run's instances, into --cache
    #[arg(long, value_name = "K/N", conflicts_with = "dry_run")]
    shard: Option<Shard>,
    #[command(flatten)]
    flags: Flags,
}

impl Command {
    pub(super) fn run(&self, as_json: bool, observer: &dyn Observer) -> Result<Outcome> {
        match self {
            Self::Demo(flags) => {
                let mut settings = flags.settings()?;
                settings.out.get_or_insert_with(|| "mutaug-demo".into());
                Ok(finished(&settings, mutaug::demo(&settings, observer)?))
            }
            Self::Check {
                save_outputs,
                flags,
            } => {
                flags.protect_config(&[save_outputs])?;
                let check = mutaug::check(&flags.settings()?, save_outputs.as_deref(), observer)?;
                Ok(Outcome::new(&check, &check))
            }
            Self::Score(run) | Self::Augment(run) => {
                let (settings, searches) =
                    (run.flags.settings()?, matches!(self, Self::Augment(_)));
                if let Some(shard) = run.shard {
                    let filled = mutaug::fill_cache(&settings, searches, shard, observer)?;
                    let text = format!(
                        "The cache holds this shard's {} instances; {} were trained now.",
                        filled.instances, filled.trained
                    );
                    return Ok(Outcome::new(text, filled));
                }
                if run.dry_run {
                    return mutaug::forecast(&settings, searches, observer)
                        .map(|forecast| Outcome::new(&forecast, &forecast));
                }
                Ok(finished(
                    &settings,
                    if searches {
                        mutaug::augment(&settings, observer)?
                    } else {
                        mutaug::score(&settings, observer)?
                    },
                ))
            }
            Self::Review { run, reject, .. } => {
                let review = match reject {
                    Some(list) => Review::reject(run, list, observer)?,
                    None => Review::undo(run, observer)?,
                };
                let outcome = finished(&Settings::of_run(run)?, review.report().clone());
                if as_json {
                    observer.note(&review.to_string());
                }
                Ok(Outcome {
                    text: format!("{}\n\n{review}", outcome.text),
                    review: Some(review),
                    ..outcome
                })
            }
            Self::Verify {
                run,
                junit,
                markdown,
                flags,
            } => {
                flags.protect_config(&[junit, markdown])?;
                let verdict = mutaug::verify(run, &flags.settings()?, observer)?;
                verdict.write(junit.as_deref(), markdown.as_deref())?;
                let failure = (!verdict.passed).then(|| "the new model has regressed".into());
                Ok(Outcome {
                    failure,
                    ..Outcome::new(&verdict, &verdict)
                })
            }
            Self::Export { run, to, mutant } => {
                let count = mutaug::export(run, to, mutant.as_deref(), observer)?;
                Ok(Outcome::new(
                    format!(
                        "Wrote {count} mutant(s) to {}.",
                        terminal::name(to.display())
                    ),
                    json!({ "mutants": count }),
                ))
            }
            Self::Validate { images, flags } => {
                mutaug::validate(&flags.settings()?, images, observer)
                    .map(|rows| Outcome::new(validity_table(&rows), &rows))
            }
            Self::Train(flags) => {
                let settings = flags.settings()?;
                flags.protect_config(&[&settings.out])?;
                let trained = mutaug::train(&settings, observer)?;
                let text = match trained.accuracy {
                    _ if trained.diverged => {
                        "The training diverged, so no model was written. Try a lower learning rate."
                            .into()
                    }
                    Some(accuracy) => format!(
                        "Trained. The model is right on {:.2}% of the tests.",
                        100.0 * accuracy
                    ),
                    None => "Trained.".to_owned(),
                };
                Ok(Outcome {
                    failure: trained.diverged.then(|| "diverged".into()),
                    ..Outcome::new(text, &trained)
                })
            }
            Self::Dataset(command) => command.run(observer),
            Self::Study(command) => command.run(observer),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Cli::command(), "mutaug", &mut script);
                let script = String::from_utf8_lossy(&script);
                Ok(Outcome::new(&script, &script))
            }
            Self::Schema { of } => {
                let mut schema = if of == "report" {
                    schemars::schema_for!(Report)
                } else {
                    schemars::schema_for!(Settings)
                };
                if let Some(keys) = schema.get_mut("properties").filter(|_| of == "config") {
                    keys["format-version"] = json!({ "type": "integer" });
                }
                Ok(Outcome::new(format!("{:#}", schema.as_value()), &schema))
            }
        }
    }
}

/// The summary of a run, where its files are, and whether it reached `--min-score`.
pub(super) fn finished(settings: &Settings, report: Report) -> Outcome {
    let out = settings.out.as_deref().unwrap_or(Path::new(""));
    let files = [
        (
            "Enlarged test set",
            report.tests.path.as_str(),
            report.search.is_some(),
        ),
        (
            "Seeds beside new images",
            "contact-sheet.png",
            report.tests.generated > 0,
        ),
        ("Report", "report.html", true),
        ("All results", "report.json", true),
    ];
    let listed: String = files
        .iter()
        .filter(|file| file.2)
        .map(|(what, name, _)| format!("\n{what:<25}{}", terminal::name(out.join(name).display())))
        .collect();
    let failure = settings
        .min_score
        .and_then(|least| match report.judged_score() {
            Some(score) => (score < least)
                .then(|| format!("the judges' score of {score:.3} is below --min-score {least}")),
            None => Some("nothing could be scored, so --min-score is not met".into()),
        });
    Outcome {
        failure,
        ..Outcome::new(format!("{report}\n{listed}"), &report)
    }
}

fn validity_table(rows: &[Validity]) -> String {
    let row = |(
        index,
        Validity {
            in_distribution,
            label_plausible,
            figures: f,
            ..
        },
    ): (usize, &Validity)| {
        let ratio = f
            .class_ratio
            .map(|ratio| ratio.to_string())
            .unwrap_or_default();
        format!(
            "{index},{in_distribution},{label_plausible},{},{ratio},{},{},{},{},{}\n",
            f.distance, f.nearest, f.brightness, f.contrast, f.range, f.roughness
        )
    };
    let header = "index,in_distribution,label_plausible,distance,class_ratio,nearest,brightness,contrast,range,roughness\n";
    [header.to_owned()]
        .into_iter()
        .chain(rows.iter().enumerate().map(row))
        .collect()
}
