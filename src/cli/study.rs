//! The `study` commands.

use std::path::PathBuf;

use mutaug::study::{self, Samples, Trials};
use mutaug::{Observer, Result};

use super::flags::Flags;
use super::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum StudyCommand {
    /// Measure how closely mutants fail like really faulty models
    Realism {
        /// A folder of ONNX files for each faulty program; --healthy holds the fixed program's
        #[arg(long, value_name = "DIR")]
        faults: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// Augment for all operators but one, and judge that one
    LeaveOneOut(Flags),
    /// Aim a search at each placebo, and count those that it kills
    Placebos(Flags),
    /// Compare the search strategies on the same mutants, seeds and time
    Strategies {
        #[command(flatten)]
        trials: Trials,
        #[command(flatten)]
        flags: Flags,
    },
    /// Compare uniform samples of the tests with those that one class dominates
    Balance {
        #[command(flatten)]
        samples: Samples,
        #[command(flatten)]
        flags: Flags,
    },
    /// Count the really faulty models that a run's sets detect
    Detection {
        /// The run folder
        run: PathBuf,
        /// A folder of ONNX files for each faulty program; --healthy holds the fixed program's
        #[arg(long, value_name = "DIR")]
        faults: PathBuf,
        /// A strong test set to compare with
        #[arg(long, value_name = "SET")]
        reference: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
}

impl StudyCommand {
    pub fn run(&self, observer: &dyn Observer) -> Result<Outcome> {
        let findings = match self {
            Self::Realism { faults, flags } => study::realism(&flags.settings()?, faults, observer),
            Self::LeaveOneOut(flags) => study::leave_one_out(&flags.settings()?, observer),
            Self::Placebos(flags) => study::placebos(&flags.settings()?, observer),
            Self::Strategies { trials, flags } => {
                study::strategies(&flags.settings()?, trials, observer)
            }
            Self::Balance { samples, flags } => {
                study::balance(&flags.settings()?, samples, observer)
            }
            Self::Detection {
                run,
                faults,
                reference,
                flags,
            } => study::detection(
                run,
                &flags.settings()?,
                faults,
                reference.as_deref(),
                observer,
            ),
        }?;
        Ok(Outcome::new(&findings, &findings))
    }
}
