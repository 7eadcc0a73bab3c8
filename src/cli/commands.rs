//! The commands and their own flags. Each is a thin call into the library.

use std::path::PathBuf;

use clap::{CommandFactory, Subcommand};
use mutaug::{Marks, Observer, Result, Review};

use super::dataset::DatasetCommand;
use super::flags::Flags;
use super::help::with_pages;
use super::outcome::Outcome;
use super::runs::{self, RunFlags, Task};
use super::study::StudyCommand;
use super::verify::VerifyFlags;
use super::{Cli, tools};

#[derive(Subcommand)]
pub enum Command {
    /// Run `augment` on an embedded model and a weak set of MNIST digits
    Demo(Flags),
    /// Show what mutaug makes of a model and its tests
    Check {
        /// Write the model's outputs, one row per test
        #[arg(long, value_name = "FILE.npy")]
        save_outputs: Option<PathBuf>,
        /// For a detector or segmenter: draw its answers on a few tests, beside their labels
        #[arg(long, value_name = "FILE.png")]
        draw: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Draw the largest changes that `augment` may make to these tests
    Preview(Flags),
    /// Find the mutants that the tests miss
    Score(RunFlags),
    /// Generate tests that kill those mutants, and write the enlarged set
    Augment(RunFlags),
    /// Drop or approve a run's generated images, or label those from its pool, and rewrite its set,
    /// scores and report
    #[command(group(clap::ArgGroup::new("change").required(true).multiple(true)
        .args(["marks", "reject", "accept", "pool_labels", "undo"])))]
    Review {
        /// The run folder
        run: PathBuf,
        #[command(flatten)]
        marks: Marks,
        /// Labels for the run's images from its pool: a table with the columns file and label
        #[arg(long, value_name = "FILE", conflicts_with_all = ["marks", "reject", "accept"])]
        pool_labels: Option<PathBuf>,
        /// Take back the last review
        #[arg(long, conflicts_with_all = ["marks", "reject", "accept", "pool_labels"])]
        undo: bool,
    },
    /// Run a finished run's tests against the next model; exits with 1 on a regression, and with 4 if
    /// undecided
    Verify(Box<VerifyFlags>),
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
        /// Only those that a search may attack, so that `judge` stays fair
        #[arg(long, conflicts_with = "mutant")]
        targeted: bool,
    },
    /// Score images from another generator with a run's held-out mutants, gate and controls
    Judge {
        /// The run folder
        run: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// Write which images kill which of a run's mutants, as NumPy arrays
    Matrix {
        /// The run folder
        run: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// Apply the validity gate, calibrated on the tests, to any images
    Validate(Flags),
    /// Train a model from a recipe, or retrain the architecture of --model
    Train(Flags),
    /// Inspect, convert or weaken a test set
    #[command(subcommand)]
    Dataset(DatasetCommand),
    /// Experiments for researchers
    #[command(subcommand)]
    Study(StudyCommand),
    /// Check and time the CPU and each GPU, for about a minute
    Devices {
        /// The number of threads (default: one for each core)
        #[arg(long, value_name = "N")]
        threads: Option<usize>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of report.json or of a config file
    Schema {
        #[arg(value_parser = ["report", "config"])]
        of: String,
    },
}

impl Command {
    pub fn run(&self, as_json: bool, observer: &dyn Observer) -> Result<Outcome> {
        match self {
            Self::Demo(flags) => runs::demo(flags, observer),
            Self::Check {
                save_outputs,
                draw,
                flags,
            } => tools::check(flags, save_outputs.as_deref(), draw.as_deref(), observer),
            Self::Preview(flags) => tools::preview(flags),
            Self::Score(flags) => runs::run(Task::Score, flags, observer),
            Self::Augment(flags) => runs::run(Task::Augment, flags, observer),
            Self::Review {
                run,
                marks,
                pool_labels,
                undo,
            } => {
                let review = match pool_labels {
                    Some(table) => Review::label(run, table, observer),
                    None if *undo => Review::undo(run, observer),
                    None => Review::mark(run, marks, observer),
                };
                runs::reviewed(run, review?, as_json, observer)
            }
            Self::Verify(flags) => flags.run(observer),
            Self::Export {
                run,
                to,
                mutant,
                targeted,
            } => tools::export(run, to, mutant.as_deref(), *targeted, observer),
            Self::Judge { run, flags } => tools::judge(run, flags, observer),
            Self::Matrix { run, flags } => tools::matrix(run, flags, observer),
            Self::Validate(flags) => tools::validate(flags, observer),
            Self::Train(flags) => tools::train(flags, observer),
            Self::Dataset(command) => command.run(observer),
            Self::Study(command) => command.run(observer),
            Self::Devices { threads } => tools::devices(*threads, observer),
            Self::Completions { shell } => {
                Ok(tools::completions(*shell, with_pages(Cli::command())))
            }
            Self::Schema { of } if of == "report" => Ok(tools::report_schema()),
            Self::Schema { .. } => Ok(tools::config_schema()),
        }
    }
}
