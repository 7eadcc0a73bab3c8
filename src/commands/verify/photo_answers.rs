//! Gets the answers of a detector's or segmenter's next version, wherever it runs.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Encoding, Label};
use sha2::{Digest, Sha256};

use super::baseline::{Baseline, Origin};
use super::next_version::{Source, as_old_model_reads};
use super::pool::old_model;
use super::predictions;
use crate::config::Options;
use crate::family::Inputs;
use crate::harm::WeightSample;
use crate::model::onnx;
use crate::observer::{Muted, Observer};
use crate::open;
use crate::report::ModelRecord;
use crate::subject::Tests;
use crate::task::{Tally, TaskKind, shown};
use crate::{Error, Result, files};

pub struct NextAnswers {
    pub record: ModelRecord,
    pub tests: Dataset,
    pub answers: Vec<Label>,
    /// The number of tests with an output that is not finite.
    pub non_finite: usize,
    /// Only a model file has these.
    pub model: Option<Inputs>,
    pub is_quantised: bool,
    /// The files that were read besides those that the settings name.
    pub files: Vec<PathBuf>,
}

impl NextAnswers {
    /// The old model has this many `classes`.
    pub fn get(
        source: &Source,
        encoding: Encoding,
        baseline: &Baseline,
        classes: usize,
        options: &Options,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let set_path = options.tests_path()?;
        let next = match source {
            Source::Model => Self::of_model(options, observer)?,
            Source::Predictions(path) => {
                let tests = open::tests(&options.reading, set_path, Some(classes))?;
                Self::of_file(path, encoding, tests)?
            }
            Source::Command(line) => {
                let tests = open::tests(&options.reading, set_path, Some(classes))?;
                let program = predictions::program(line, options)?;
                let name = match tests.labels()[0].mask() {
                    Some(_) => "masks",
                    None => "results.json",
                };
                let read = |output: &Path| Self::of_file(output, encoding, tests.clone());
                let mut next = predictions::from_program(&program, set_path, name, read, observer)?;
                next.record.name = program.name();
                next.files = program.files().map(Path::to_path_buf).collect();
                next
            }
        };
        let old_tests =
            as_old_model_reads(&next.tests, Some(classes), baseline, options, observer)?;
        let own_classes = next.model.as_ref().and_then(|own| own.subject.classes());
        if old_tests.labels() != next.tests.labels()
            || own_classes.is_some_and(|own| own != classes)
        {
            let rule =
                "for this task, the new version must have the old model's classes, in their order";
            return Err(Error::Input(rule.into()));
        }
        Ok(next)
    }

    pub fn weights(&self) -> Option<WeightSample> {
        Some(WeightSample::of(&self.model.as_ref()?.subject.model.graph))
    }

    /// Its detections against those that the old model makes with this `confidence`, on each image of
    /// `--pool`.
    pub fn on_pool(
        &mut self,
        baseline: &Baseline,
        confidence: f32,
        options: &Options,
        observer: &dyn Observer,
    ) -> Result<Vec<Tally>> {
        let (Some(version), Some(_)) = (&self.model, &options.pool.path) else {
            return Ok(Vec::new());
        };
        if version.subject.task.kind() != TaskKind::Detect {
            let rule = "a segmenter's changed answers overstate its loss, so --pool cannot be used; \
                        give more labelled photos as --tests";
            return Err(Error::Input(rule.into()));
        }
        let reopened;
        let (own, old) = match &baseline.origin {
            Origin::Model(context) => (options, &context.inputs),
            Origin::Run(run) => {
                reopened = old_model(run, &self.tests, options)?;
                (&reopened.0, &reopened.1)
            }
        };
        let Some(pool) = open::pool(own, old, observer)? else {
            return Ok(Vec::new());
        };
        observer.stage("Running both models on the pool", 2 * pool.set.len() as u64);
        let before = old.subject.answers_on(Tests::Set(&pool.set), observer)?;
        let after = version
            .subject
            .answers_on(Tests::Set(&pool.set), observer)?;
        self.files
            .extend(pool.set.files().into_iter().map(PathBuf::from));
        self.non_finite += after.iter().filter(|(_, is_finite)| !is_finite).count();
        let tally = |((old, _), (new, _)): (&(Label, bool), &(Label, bool))| {
            Tally::of(&shown(old, Some(confidence)), new)
        };
        Ok(before.iter().zip(&after).map(tally).collect())
    }

    fn of_model(options: &Options, observer: &dyn Observer) -> Result<Self> {
        let set_path = options.tests_path()?;
        let open_set = |outputs| open::tests(&options.reading, set_path, outputs);
        let inputs = open::inputs_with(options, open::Load::Tests, open_set)?;
        observer.stage("Running the new model", 0);
        let path = options.model_path()?;
        let contents = onnx::contents(path)?;
        let answers = inputs
            .subject
            .answers_on(Tests::Set(&inputs.tests), &Muted(observer))?;
        Ok(Self {
            record: ModelRecord {
                name: path.display().to_string(),
                digest: contents.digest,
                preprocessing: Some(options.model.preprocessing_in_words()),
            },
            tests: inputs.tests.clone(),
            non_finite: answers.iter().filter(|(_, is_finite)| !is_finite).count(),
            answers: answers.into_iter().map(|(answer, _)| answer).collect(),
            model: Some(inputs),
            is_quantised: contents.is_quantised,
            files: Vec::new(),
        })
    }

    fn of_file(path: &Path, encoding: Encoding, tests: Dataset) -> Result<Self> {
        let answers = tests.read_answers(path, encoding)?;
        let mut hash = Sha256::new();
        match path.is_dir() {
            true => {
                (answers.iter().flat_map(Label::mask)).for_each(|own| hash.update(own.pixels()))
            }
            false => hash.update(files::read(path)?),
        }
        Ok(Self {
            record: ModelRecord {
                name: path.display().to_string(),
                digest: format!("{:x}", hash.finalize()),
                preprocessing: None,
            },
            tests,
            answers,
            non_finite: 0,
            model: None,
            is_quantised: false,
            files: vec![path.into()],
        })
    }
}
