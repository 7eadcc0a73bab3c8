//! Gets the answers of the version that is being verified, wherever it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mutaug_datasets::{Dataset, Encoding};

use super::answers::{Answers, outputs_of};
use super::baseline::{Baseline, Origin};
use super::predictions::{self, Expected, PredictionFile};
use super::set;
use crate::config::Options;
use crate::family::Inputs;
use crate::harm::WeightSample;
use crate::model::onnx;
use crate::observer::Observer;
use crate::open::{self, device_note};
use crate::report::ModelRecord;
use crate::task::{Classification, FAR, Predicted, Scale, Task};
use crate::{Error, Result};

/// Where the answers come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// The ONNX file that the settings name.
    Model,
    Predictions(PathBuf),
    Command(String),
}

pub struct NextVersion {
    pub record: ModelRecord,
    /// The whole set, labelled in this version's order of classes.
    pub tests: Dataset,
    pub answers: Answers,
    pub scores: Scores,
    /// Only a model file has these.
    pub model: Option<ModelFile>,
    /// Whether only their order has said which test the answers are for.
    pub is_by_position: bool,
    /// The files that were read besides those that the settings name.
    pub files: Vec<PathBuf>,
}

pub struct ModelFile {
    pub inputs: Inputs,
    pub weights: WeightSample,
    pub is_quantised: bool,
}

/// The version's outputs in the old model's terms: with its order of classes, and on its scale as
/// far as that can be told.
pub struct Scores {
    pub task: Arc<dyn Task>,
    pub rows: Vec<Vec<f32>>,
    /// The same tests, labelled in that order.
    pub tests: Dataset,
    /// Otherwise the rows only stand for top classes.
    pub are_given: bool,
    /// The version's own number. There is none for regression.
    pub classes: Option<usize>,
}

impl NextVersion {
    /// `encoding` is that of any predictions. `open_tests` are the tests, if they need not be
    /// opened again.
    pub fn run(
        source: &Source,
        encoding: Encoding,
        baseline: &Baseline,
        open_tests: Option<&Dataset>,
        options: &Options,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let open_set = |outputs| match open_tests {
            Some(tests) => Ok(tests.clone()),
            None => open::tests(&options.reading, options.tests_path()?, outputs),
        };
        let (name, files, program) = match source {
            Source::Model => {
                return Self::of_model(
                    open::inputs_with(options, open::Load::Tests, open_set)?,
                    baseline,
                    options,
                    observer,
                );
            }
            Source::Predictions(path) => (path.display().to_string(), vec![path.clone()], None),
            Source::Command(line) => {
                let program = predictions::program(line, options)?;
                let files = program.files().map(Path::to_path_buf).collect();
                (program.name(), files, Some(program))
            }
        };
        let outputs = baseline.outputs();
        let tests = open_set(outputs)?;
        let old_tests = as_old_model_reads(&tests, outputs, baseline, options, observer)?;
        let task = &*open::task_for(options, &tests)?;
        let expected = Expected {
            task,
            encoding,
            outputs,
        };
        let read = |path: &Path| predictions::from_file(path, &tests, expected);
        let PredictionFile {
            predicted:
                Predicted {
                    task,
                    rows,
                    has_scores,
                },
            is_by_position,
            digest,
        } = match program {
            Some(program) => {
                // NumPy would add this ending to any other name. A table is recognised under it too.
                let name = "predictions.npy";
                predictions::from_program(&program, options.tests_path()?, name, read, observer)?
            }
            None => read(&files[0])?,
        };
        Ok(Self {
            record: ModelRecord {
                name,
                digest,
                preprocessing: None,
            },
            answers: Answers::new(&*task, &rows, tests.labels(), |output| output),
            scores: Scores {
                are_given: has_scores,
                ..Scores::new(task, rows, &tests, old_tests, baseline)?
            },
            tests,
            model: None,
            is_by_position,
            files,
        })
    }

    pub fn is_file_of(&self, old: &Baseline) -> bool {
        let digest = &self.record.digest;
        self.model.as_ref().is_some_and(|model| match old.run() {
            Some(run) => run.has_model(digest, &model.inputs.subject.model.graph),
            None => *digest == old.model.digest,
        })
    }

    fn of_model(
        mut inputs: Inputs,
        baseline: &Baseline,
        options: &Options,
        observer: &dyn Observer,
    ) -> Result<Self> {
        match &baseline.origin {
            Origin::Model(context) => inputs.subject.share_photos_of(context.subject()),
            Origin::Run(_) => observer.note(&device_note(&inputs.subject.engine)),
        }
        let Inputs { subject, tests, .. } = &inputs;
        let old_tests = as_old_model_reads(tests, subject.classes(), baseline, options, observer)?;
        observer.stage("Running the new model", 0);
        let path = options.model_path()?;
        let contents = onnx::contents(path)?;
        let rounding = contents.output_rounding(&subject.model.output.name);
        let rows = outputs_of(subject, tests, observer)?;
        Ok(Self {
            record: ModelRecord {
                name: path.display().to_string(),
                digest: contents.digest,
                preprocessing: Some(options.model.preprocessing_in_words()),
            },
            answers: Answers::new(&*subject.task, &rows, tests.labels(), rounding),
            scores: Scores::new(subject.task.clone(), rows, tests, old_tests, baseline)?,
            tests: tests.clone(),
            is_by_position: false,
            files: Vec::new(),
            model: Some(ModelFile {
                weights: WeightSample::of(&subject.model.graph),
                is_quantised: contents.is_quantised,
                inputs,
            }),
        })
    }
}

impl Scores {
    /// The `rows` are in the order of the classes of `tests`.
    fn new(
        task: Arc<dyn Task>,
        mut rows: Vec<Vec<f32>>,
        tests: &Dataset,
        old_tests: Dataset,
        baseline: &Baseline,
    ) -> Result<Self> {
        let Some(classes) = task.class_scores(&rows[0]).map(|scores| scores.len()) else {
            let outputs = rows[0].len();
            if tests.labels() != old_tests.labels()
                || baseline.outputs().is_some_and(|old| old != outputs)
            {
                let rule = "for this task, the new version must have the old model's outputs, in their order";
                return Err(Error::Input(rule.into()));
            }
            return Ok(Self {
                classes: task.classes(outputs),
                task,
                rows,
                tests: old_tests,
                are_given: true,
            });
        };
        let old_scores = baseline
            .reference
            .iter()
            .flat_map(|reference| &reference.scores);
        let old_rows = Vec::from_iter(old_scores.map(|row| row.scores.clone()));
        let has_old_logits = old_rows.is_empty() || Scale::of(&old_rows) == Scale::Logits;
        if has_old_logits && rows[0].len() > 1 {
            Scale::of(&rows).convert(&mut rows);
        }

        let (old_names, names) = (old_tests.class_names(), tests.class_names());
        let column_of = |class: usize| {
            let name = old_names.get(class).filter(|_| old_names != names);
            name.and_then(|name| names.iter().position(|new| new == name))
                .unwrap_or(class)
        };
        let labelled = old_tests.labels().iter().filter_map(|label| label.class());
        let old_classes = baseline
            .outputs()
            .into_iter()
            .chain(labelled.map(|class| class + 1));
        let mut columns = Vec::from_iter((0..old_classes.fold(2, usize::max)).map(column_of));
        let added = Vec::from_iter((0..classes).filter(|column| !columns.contains(column)));
        columns.extend(added);
        for row in &mut rows {
            let scores = task.class_scores(row).unwrap_or_default();
            let score = |&column: &usize| scores.get(column).copied().unwrap_or(-FAR);
            *row = columns.iter().map(score).collect();
        }
        Ok(Self {
            task: Arc::new(Classification::OF_LOGITS),
            rows,
            tests: old_tests,
            are_given: true,
            classes: Some(classes),
        })
    }
}

/// The `tests` with the old model's labels. It makes sure that they are those of a run.
pub fn as_old_model_reads(
    tests: &Dataset,
    classes: Option<usize>,
    baseline: &Baseline,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Dataset> {
    match &baseline.origin {
        Origin::Model(context) => Ok(context.tests().clone()),
        Origin::Run(run) => {
            let as_stored = set::as_stored(tests, classes, options, run)?;
            set::check(
                &as_stored,
                run,
                &baseline.expected,
                options.tests_path()?,
                observer,
            )?;
            Ok(as_stored)
        }
    }
}
