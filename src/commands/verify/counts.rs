//! Which answers have changed since the old model.

use mutaug_datasets::Label;

use super::assessment::flips;
use super::next_version::NextVersion;
use super::stored_run::StoredRun;
use crate::report::{FailedTest, ImagePurpose, ImageReport, TestChanges, TestKind, label_value};

/// For each kind of test that the run has.
pub fn changes(run: &StoredRun, next: &NextVersion) -> Vec<TestChanges> {
    let mut changes = Vec::new();
    for kind in TestKind::ALL {
        let tests = (0..next.tests.len()).filter(|&test| kind_of(run, test) == kind);
        let count = tests.clone().count();
        let flips = flips(run, next, tests);
        if count > 0 {
            changes.push(TestChanges {
                kind,
                tests: count,
                broken: flips.broken,
                fixed: flips.fixed,
            });
        }
    }
    changes
}

/// The tests that the new model fails and the old one passed, and all with a non-finite answer.
pub fn new_failures(run: &StoredRun, next: &NextVersion) -> Vec<FailedTest> {
    let answers = &next.answers;
    let mut failures = Vec::new();
    for test in answers.failures() {
        if run.had_failed(test) && answers.is_finite(test) {
            continue;
        }
        let file = image_of(run, test).map(|image| image.file.clone());
        let answer = answers.is_finite(test).then_some(answers.values[test]);
        failures.push(FailedTest {
            test,
            label: label_value(next.tests.labels()[test]),
            name: match &file {
                Some(file) => format!("generated/{file}"),
                None => next.tests.origin(test),
            },
            file,
            kind: kind_of(run, test),
            answer: answer.map(|answer| label_value(Label::Target(answer))),
        });
    }
    failures
}

fn image_of<'a>(run: &'a StoredRun, test: usize) -> Option<&'a ImageReport> {
    let position = test.checked_sub(run.report.tests.original)?;
    run.report.images.get(position)
}

fn kind_of(run: &StoredRun, test: usize) -> TestKind {
    match image_of(run, test) {
        None => TestKind::Original,
        Some(image) if image.must_pass => TestKind::MustPass,
        Some(image) if image.purpose == ImagePurpose::Graded => TestKind::Graded,
        Some(_) => TestKind::Kill,
    }
}
