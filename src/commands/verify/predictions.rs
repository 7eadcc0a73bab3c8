//! The answers of a model that runs somewhere else, from a file or from the user's program.

use std::cell::RefCell;
use std::path::Path;

use mutaug_datasets::{Dataset, Encoding, Predictions};
use sha2::{Digest, Sha256};

use crate::observer::Observer;
use crate::process::{Exit, Follower, UserProgram, failure, last_lines, scratch_folder};
use crate::task::{Predicted, Task};
use crate::{Error, Result, files};

pub const COMMAND_FLAG: &str = "--predict-command";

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

/// Runs the `program` on the set at `set_path`, and reads what it writes.
pub fn from_program(
    program: &UserProgram,
    set_path: &Path,
    tests: &Dataset,
    expected: Expected,
    observer: &dyn Observer,
) -> Result<PredictionFile> {
    let folder = scratch_folder()?;
    // NumPy would add this ending to any other name. A table is recognised under it too.
    let output = folder.path().join("predictions.npy");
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
        Exit::Succeeded if !output.is_file() => {
            "it wrote nothing to the path that it was given as its last argument".into()
        }
        Exit::Succeeded => {
            return from_file(&output, tests, expected)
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
