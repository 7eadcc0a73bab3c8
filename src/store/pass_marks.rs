//! pass-marks.json: all that a harness needs to decide a release from a version's answers.

use std::path::Path;

use mutaug_datasets::Label;
use serde::Serialize;

use super::expectations::Expectations;
use super::names::PASS_MARKS;
use super::photo_marks::PhotoMarks;
use super::sets::MarkedSet;
use crate::config::Options;
use crate::family::{Inputs, Outcomes};
use crate::harm::Mark;
use crate::report::{LabelValue, Report};
use crate::{Result, files};

const PASS_MARKS_VERSION: u32 = 1;

#[derive(Serialize)]
struct PassMarks<'a> {
    set: &'a str,
    allowed_drop: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    tolerance: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    thresholds: Vec<f32>,
    groups: Vec<Group<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    name: String,
    min_right: usize,
    tests: &'a [usize],
    labels: Vec<Expected>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Vec<&'a str>>,
}

/// A class is written as a whole number, since typed languages refuse `3.0` for one.
#[derive(Serialize)]
#[serde(untagged)]
enum Expected {
    Class(usize),
    Other(LabelValue),
}

/// Writes the marks of the `report`'s images, unless the run was stored without their trial.
pub fn write_pass_marks(
    staging: &Path,
    report: &Report,
    outcomes: &Outcomes,
    expected: &Expectations,
    set: &MarkedSet,
    inputs: &Inputs,
    options: &Options,
) -> Result<()> {
    let (path, subject) = (staging.join(PASS_MARKS), &inputs.subject);
    if let Some(record) = &expected.photos {
        let allowed_drop = options.harm.allowed_drop(&*subject.task);
        let marks = PhotoMarks::new(record, report, &inputs.tests, set, allowed_drop);
        return files::write_versioned(&path, PASS_MARKS_VERSION, &marks);
    }
    let Some(trial) = &outcomes.marks else {
        return Ok(());
    };
    let marks = trial
        .with_images(&report.marked_positions_in(outcomes)?)
        .marks();
    let contents = PassMarks {
        set: report.marked_set(),
        allowed_drop: trial.allowed_drop,
        tolerance: report.model.tolerance,
        thresholds: subject.task.thresholds(subject.model.graph.output_size()),
        groups: marks.0.iter().map(|mark| Group::of(mark, set)).collect(),
    };
    files::write_versioned(&path, PASS_MARKS_VERSION, &contents)
}

impl<'a> Group<'a> {
    fn of(mark: &'a Mark, set: &'a MarkedSet) -> Self {
        let scope = match mark.has_new_images {
            true => "all tests",
            false => "original tests",
        };
        let tests = mark.tests.iter();
        Self {
            name: match mark.lowest_margin {
                0.0 => scope.into(),
                margin => format!("{scope} with a margin from {margin:.3}"),
            },
            min_right: mark.tests.len() - mark.max_lost,
            tests: &mark.tests,
            labels: tests.clone().map(|&at| (&set.labels[at]).into()).collect(),
            files: tests.map(|&at| set.files[at].as_deref()).collect(),
        }
    }
}

impl From<&Label> for Expected {
    fn from(label: &Label) -> Self {
        match label {
            Label::Class(class) => Self::Class(*class),
            _ => Self::Other(label.into()),
        }
    }
}
