//! The answers of a model that runs somewhere else, from a file or from the user's program.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use mutaug_datasets::{Dataset, Encoding, Predictions};
use sha2::{Digest, Sha256};

use crate::config::Options;
use crate::observer::Observer;
use crate::process::{Exit, Follower, UserProgram, failure, last_lines, scratch_folder};
use crate::task::{Predicted, Task};
use crate::{Error, Result, files};

const COMMAND_FLAG: &str = "--predict-command";
/// It is far more than any test set takes, and ends a job that hangs.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_mins(30);

pub struct PredictionFile {
    pub predicted: Predicted,
    pub is_by_position: bool,
    /// Of the file.
    pub digest: String,
}

/// What is known of the model whose predictions are read.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub task: &'a dyn Task,
    /// That of the predictions' text.
    pub encoding: Encoding,
    /// The number of the old model's outputs, if it is known.
    pub outputs: Option<usize>,
}

pub fn program(line: &str, options: &Options) -> Result<UserProgram> {
    let time_limit = options.running.budget.limit.unwrap_or(DEFAULT_TIME_LIMIT);
    UserProgram::new(COMMAND_FLAG, line, time_limit)
}

/// Runs the `program` on the set at `set_path`, and reads what it writes to a path with this `name`.
/// One without an extension is a folder.
pub fn from_program<T>(
    program: &UserProgram,
    set_path: &Path,
    name: &str,
    read: impl Fn(&Path) -> Result<T>,
    observer: &dyn Observer,
) -> Result<T> {
    let folder = scratch_folder()?;
    let output = folder.path().join(name);
    if output.extension().is_none() {
        std::fs::create_dir(&output).map_err(|cause| files::unwritable(&output, cause))?;
    }
    let log = folder.path().join("log");
    let set_path = std::path::absolute(set_path).unwrap_or_else(|_| set_path.into());
    observer.stage("Running the predict command", 0);
    let follower = RefCell::new(Follower::new(&log)?);
    let show_and_go_on = || {
        for line in follower.borrow_mut().new_lines() {
            observer.note(&format!("  {line}"));
        }
        !observer.should_stop()
    };
    let exit = program.run_logged(&[set_path.as_ref(), output.as_ref()], &log, &show_and_go_on)?;
    show_and_go_on();
    let problem = match exit {
        Exit::Failed(cause) => cause,
        Exit::Succeeded if !output.exists() => {
            "it wrote nothing to the path that it was given as its last argument".into()
        }
        Exit::Succeeded => {
            return read(&output)
                .map_err(|cause| failure(COMMAND_FLAG, format!("its output {cause}")));
        }
    };
    Err(failure(COMMAND_FLAG, problem + &last_lines(&log)))
}

pub fn from_file(path: &Path, tests: &Dataset, expected: Expected) -> Result<PredictionFile> {
    let predictions = Predictions::read(path, expected.encoding, tests)?;
    let rows = predictions.rows().map(<[f32]>::to_vec).collect();
    let predicted = expected
        .task
        .read_predictions(rows, tests.labels(), expected.outputs);
    Ok(PredictionFile {
        predicted: predicted.map_err(|cause| Error::file(path, cause))?,
        is_by_position: predictions.is_by_position(),
        digest: format!("{:x}", Sha256::digest(files::read(path)?)),
    })
}
