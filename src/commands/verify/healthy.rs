//! The healthy models whose spread sets the limits. Each is given by the tests that it fails.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::answers::{Answers, outputs_of};
use super::baseline::Baseline;
use super::next_version::NextVersion;
use crate::config::{Options, Settings};
use crate::family::instances::{not_healthy, onnx_files};
use crate::family::{Inputs, MIN_HEALTHY};
use crate::observer::Observer;
use crate::open;
use crate::stats::{Performance, defects};
use crate::{Error, Result};

const LEFT_OUT: &str =
    "those that guided the search, copies, and the new model itself are left out";

/// The models in `folder`.
pub fn from_files(
    folder: &Path,
    baseline: &Baseline,
    next: &NextVersion,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Vec<Vec<usize>>> {
    let files = onnx_files(folder)?;
    let expected = &baseline.expected;
    let of_first_file;
    let inputs = match &next.model {
        Some(model) => &model.inputs,
        None => {
            of_first_file = open_with(files.first().cloned(), options)?;
            &of_first_file
        }
    };
    let mut seen = BTreeSet::from([next.answers.digest]);
    let mut kept = Vec::new();
    observer.stage("Running healthy models", files.len() as u64);
    for file in &files {
        let subject = inputs.subject.with_model(inputs.read_instance(file)?);
        // The images were made to suit the guides, which would therefore understate the spread.
        if !expected.has_guide(&subject.model.graph) {
            let rows = outputs_of(&subject, &inputs.tests, observer)?;
            let answers = Answers::new(&*subject.task, &rows, inputs.tests.labels(), |output| {
                output
            });
            if seen.insert(answers.digest) {
                kept.push((file, answers));
            }
        }
        observer.advance(1);
    }

    let original = baseline.original;
    let performances: Vec<Performance> = kept
        .iter()
        .map(|(_, answers)| performance(answers, original))
        .collect();
    let defects = defects(&performances, original, expected.errors(original));
    for ((file, _), defect) in kept.iter().zip(defects) {
        if let Some(defect) = defect {
            return Err(not_healthy(file, &defect));
        }
    }
    let count = kept.len();
    if count < MIN_HEALTHY {
        let cause = format!(
            "a spread takes at least {MIN_HEALTHY} healthy models, and it has {count}; {LEFT_OUT}"
        );
        return Err(Error::file(folder, cause));
    }
    if count < files.len() {
        let all = files.len();
        observer.note(&format!(
            "Using {count} of the {all} healthy models: {LEFT_OUT}."
        ));
    }
    Ok(kept.iter().map(|(_, answers)| answers.failures()).collect())
}

/// The tests with a healthy `model`, for a version that has no file of its own.
fn open_with(model: Option<PathBuf>, options: &Options) -> Result<Inputs> {
    let settings = Settings {
        model,
        ..options.settings.clone()
    };
    open::inputs(&open::options(&settings)?)
}

/// Only failures on the `original` tests count, since a healthy model may fail generated ones.
fn performance(answers: &Answers, original: usize) -> Performance {
    Performance {
        failures: count_below(&answers.failures(), original),
        is_finite: (0..answers.right.len()).all(|test| answers.is_finite(test)),
    }
}

fn count_below(tests: &[usize], end: usize) -> usize {
    tests.iter().filter(|&&test| test < end).count()
}

/// The run's own healthy judges, or none if they are too few. One whose training went wrong has no
/// file that the user could take away, so it is left out here.
pub fn from_run(baseline: &Baseline, observer: &dyn Observer) -> Vec<Vec<usize>> {
    let (original, expected) = (baseline.original, &baseline.expected);
    let mut performances = Vec::new();
    for failed in &expected.healthy {
        performances.push(Performance {
            failures: count_below(failed, original),
            is_finite: true,
        });
    }
    let defects = defects(&performances, original, expected.errors(original));
    let mut kept = Vec::new();
    for (index, defect) in defects.into_iter().enumerate() {
        match defect {
            Some(defect) => {
                let number = index + 1;
                observer.note(&format!(
                    "The run's healthy judge {number} is left out: {defect}."
                ));
            }
            None => kept.push(expected.healthy[index].clone()),
        }
    }
    if kept.len() < MIN_HEALTHY {
        kept.clear();
    }
    kept
}
