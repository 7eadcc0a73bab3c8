//! The healthy models whose spread sets the limits. Each is given by the tests that it fails.

use std::collections::BTreeSet;
use std::path::Path;

use mutaug_datasets::Dataset;

use super::answers::Answers;
use crate::observer::Observer;
use crate::report::Report;
use crate::run::identity::constants_digest;
use crate::run::instances::{not_healthy, onnx_files};
use crate::run::stored::Expectations;
use crate::run::{Settings, inputs, version1};
use crate::score::Subject;
use crate::score::health::{Performance, defects};
use crate::{Error, Result};

/// With fewer, a spread says next to nothing.
const MIN_HEALTHY: usize = 3;

#[derive(Clone, Copy)]
pub struct NewModel<'a> {
    pub subject: &'a Subject,
    pub answers: &'a Answers,
}

/// The models in `folder`. The images were made to suit the run's guides, which would therefore understate the spread.
pub fn from_files(
    folder: &Path,
    settings: &Settings,
    new_model: NewModel,
    tests: &Dataset,
    report: &Report,
    expected: &Expectations,
    observer: &dyn Observer,
) -> Result<Vec<Vec<usize>>> {
    let files = onnx_files(folder)?;
    let mut seen = BTreeSet::from([new_model.answers.digest]);
    let mut kept = Vec::new();
    observer.stage("Running healthy models", files.len() as u64);
    for file in &files {
        let subject =
            new_model
                .subject
                .with_model(inputs::open_instance(settings, new_model.subject, file)?);
        let digests = [
            constants_digest(&subject.model.graph),
            version1::weights_digest(&subject.model.graph),
        ];
        if !digests
            .iter()
            .any(|digest| expected.guides.contains(digest))
        {
            let answers = Answers::of(&subject, tests, |output| output, observer)?;
            if seen.insert(answers.digest) {
                kept.push((file, answers));
            }
        }
        observer.advance(1);
    }

    let original = report.tests.original;
    let performance = |answers: &Answers| Performance {
        failures: answers.right[..original]
            .iter()
            .filter(|&&right| !right)
            .count(),
        is_finite: (0..tests.len()).all(|test| answers.is_finite(test)),
    };
    let performances: Vec<Performance> = kept
        .iter()
        .map(|(_, answers)| performance(answers))
        .collect();
    for ((file, _), defect) in
        kept.iter()
            .zip(defects(&performances, original, expected.failed.len()))
    {
        if let Some(defect) = defect {
            return Err(not_healthy(file, &defect));
        }
    }
    let unfit = "those that guided the search, copies, and the new model itself are left out";
    if kept.len() < MIN_HEALTHY {
        let cause = format!(
            "a spread takes at least {MIN_HEALTHY} healthy models, and it has {}; {unfit}",
            kept.len()
        );
        return Err(Error::file(folder, cause));
    }
    if kept.len() < files.len() {
        observer.note(&format!(
            "Using {} of the {} healthy models: {unfit}.",
            kept.len(),
            files.len()
        ));
    }
    Ok(kept.iter().map(|(_, answers)| answers.failures()).collect())
}

/// The run's own healthy judges, or none if they are too few. One whose training went wrong has no file that the user
/// could take away, so it is left out here.
pub fn from_run(
    report: &Report,
    expected: &Expectations,
    observer: &dyn Observer,
) -> Vec<Vec<usize>> {
    let original = report.tests.original;
    let performance = |failed: &Vec<usize>| Performance {
        failures: failed.iter().filter(|&&test| test < original).count(),
        is_finite: true,
    };
    let performances: Vec<Performance> = expected.healthy.iter().map(performance).collect();
    let mut kept = Vec::new();
    for (nth, defect) in defects(&performances, original, expected.failed.len())
        .into_iter()
        .enumerate()
    {
        match defect {
            Some(defect) => observer.note(&format!(
                "The run's healthy judge {} is left out: {defect}.",
                nth + 1
            )),
            None => kept.push(expected.healthy[nth].clone()),
        }
    }
    if kept.len() < MIN_HEALTHY {
        Vec::new()
    } else {
        kept
    }
}
