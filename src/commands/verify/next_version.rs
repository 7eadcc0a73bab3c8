//! Gets the answers of the version that is being verified, wherever it runs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mutaug_datasets::Dataset;

use super::answers::Answers;
use super::predictions::{self, COMMAND_FLAG, Expected};
use super::set;
use super::stored_run::StoredRun;
use crate::Result;
use crate::config::{Options, device_note};
use crate::family::Inputs;
use crate::harm::WeightSample;
use crate::model::onnx;
use crate::observer::Observer;
use crate::process::UserProgram;
use crate::subject::Probe;

/// Where the answers come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// The ONNX file that the settings name.
    Model,
    Predictions(PathBuf),
    Command(String),
}

pub struct NextVersion {
    /// What the verdict calls it.
    pub name: String,
    /// The run's final set, labelled in this version's order of classes.
    pub tests: Dataset,
    pub answers: Answers,
    /// Only a model file has these.
    pub model: Option<ModelFile>,
    /// The files that were read besides those that the settings name.
    pub files: Vec<PathBuf>,
}

pub struct ModelFile {
    pub inputs: Inputs,
    pub weights: WeightSample,
    pub is_quantised: bool,
    /// Whether it lacks a class of the old model, so that their leads cannot be compared.
    pub has_other_classes: bool,
}

impl NextVersion {
    /// `time_limit` applies to a command.
    pub fn run(
        source: &Source,
        run: &StoredRun,
        options: &Options,
        time_limit: Option<Duration>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        match source {
            Source::Model => Self::of_model(run, options, observer),
            Source::Predictions(path) => {
                let files = vec![path.clone()];
                Self::of_predictions(
                    path.display().to_string(),
                    files,
                    run,
                    options,
                    observer,
                    |tests, expected| predictions::from_file(path, tests, expected, observer),
                )
            }
            Source::Command(line) => {
                let program =
                    UserProgram::new(COMMAND_FLAG, line, time_limit.unwrap_or(Duration::MAX))?;
                let files = program.files().map(Path::to_path_buf).collect();
                let set_path = options.tests_path()?;
                Self::of_predictions(
                    line.clone(),
                    files,
                    run,
                    options,
                    observer,
                    |tests, expected| {
                        predictions::from_program(&program, set_path, tests, expected, observer)
                    },
                )
            }
        }
    }

    fn of_model(run: &StoredRun, options: &Options, observer: &dyn Observer) -> Result<Self> {
        let inputs = options.open_model_and_tests()?;
        let Inputs { subject, tests, .. } = &inputs;
        observer.note(&device_note(&subject.engine));
        let classes = subject.classes();
        let probes = checked_probes(run, options, tests, classes, observer)?;

        observer.stage("Running the model", 0);
        let path = options.model_path()?;
        let contents = onnx::contents(path)?;
        let rounding = contents.output_rounding(&subject.model.output.name);
        let comparable = probes.as_deref().unwrap_or_default();
        Ok(Self {
            name: path.display().to_string(),
            tests: tests.clone(),
            answers: Answers::of(subject, tests, rounding, comparable, observer)?,
            files: Vec::new(),
            model: Some(ModelFile {
                weights: WeightSample::of(&subject.model.graph),
                is_quantised: contents.is_quantised,
                has_other_classes: probes.is_none(),
                inputs,
            }),
        })
    }

    fn of_predictions(
        name: String,
        files: Vec<PathBuf>,
        run: &StoredRun,
        options: &Options,
        observer: &dyn Observer,
        read: impl FnOnce(&Dataset, Expected) -> Result<Answers>,
    ) -> Result<Self> {
        let tolerance = options.given.tolerance;
        let outputs = run.reference.as_ref().map(|reference| reference.outputs);
        let classes = outputs
            .filter(|_| tolerance.is_none())
            .map(|outputs| outputs.max(2));
        let tests = options
            .reading
            .open_main_set(options.tests_path()?, classes)?;
        let probes = checked_probes(run, options, &tests, classes, observer)?;
        let expected = Expected {
            tolerance,
            threshold: options.given.threshold,
            outputs,
            probes: probes.as_deref().unwrap_or_default(),
        };
        Ok(Self {
            name,
            answers: read(&tests, expected)?,
            tests,
            model: None,
            files,
        })
    }
}

/// Makes sure that the `tests` are the run's. Returns the run's probes with their rivals in this
/// version's order of classes, if it has all of them.
fn checked_probes(
    run: &StoredRun,
    options: &Options,
    tests: &Dataset,
    classes: Option<usize>,
    observer: &dyn Observer,
) -> Result<Option<Vec<Probe>>> {
    let as_stored = set::as_stored(tests, classes, options, &run.settings);
    set::check(&as_stored, run, options.tests_path()?, observer)?;

    let mut probes = run.probes();
    let Some(classes) = classes else {
        return Ok(Some(probes));
    };
    let (old_names, new_names) = (as_stored.class_names(), tests.class_names());
    for rival in probes.iter_mut().flat_map(|probe| &mut probe.rivals) {
        let name = old_names.get(*rival).filter(|_| old_names != new_names);
        let renamed = name.and_then(|name| new_names.iter().position(|new| new == name));
        *rival = renamed.unwrap_or(*rival);
        if *rival >= classes {
            return Ok(None);
        }
    }
    Ok(Some(probes))
}
