//! Which answers have changed since the old model.

use super::baseline::Baseline;
use super::next_version::NextVersion;
use crate::harm::Flips;
use crate::report::{FailedTest, ImagePurpose, ImageReport, LabelValue, TestChanges, TestKind};

/// The `tests` whose answer has turned wrong, and those whose answer has turned right.
pub fn flips(baseline: &Baseline, next: &NextVersion, tests: impl Iterator<Item = usize>) -> Flips {
    let mut flips = Flips::default();
    for test in tests {
        match (baseline.had_failed(test), next.answers.right[test]) {
            (false, false) => flips.broken += 1,
            (true, true) => flips.fixed += 1,
            _ => {}
        }
    }
    flips
}

/// For each kind of test that the set has.
pub fn changes(baseline: &Baseline, next: &NextVersion) -> Vec<TestChanges> {
    let mut changes = Vec::new();
    for kind in TestKind::ALL {
        let tests = (0..next.tests.len()).filter(|&test| kind_of(baseline, test) == kind);
        let count = tests.clone().count();
        let flips = flips(baseline, next, tests);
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
pub fn new_failures(baseline: &Baseline, next: &NextVersion) -> Vec<FailedTest> {
    let answers = &next.answers;
    let mut failures = Vec::new();
    for test in answers.failures() {
        if baseline.had_failed(test) && answers.is_finite(test) {
            continue;
        }
        let image = image_of(baseline, test);
        failures.push(FailedTest {
            test,
            label: (&next.tests.labels()[test]).into(),
            name: match image {
                Some(ImageReport {
                    purpose: ImagePurpose::Real,
                    seed_name: Some(name),
                    ..
                }) => format!("{name} in the pool"),
                Some(image) => format!("generated/{}", image.file),
                None => next.tests.origin(test),
            },
            file: image.map(|image| image.file.clone()),
            kind: kind_of(baseline, test),
            answer: answers.given[test].as_ref().map(LabelValue::from),
        });
    }
    failures
}

fn image_of<'a>(baseline: &'a Baseline, test: usize) -> Option<&'a ImageReport> {
    let position = test.checked_sub(baseline.original)?;
    baseline.images().nth(position)
}

fn kind_of(baseline: &Baseline, test: usize) -> TestKind {
    match image_of(baseline, test) {
        None if baseline.is_generated(test) => TestKind::Kill,
        None => TestKind::Original,
        Some(image) if image.purpose == ImagePurpose::Real => TestKind::Real,
        Some(image) if image.must_pass => TestKind::MustPass,
        Some(image) if image.purpose == ImagePurpose::Graded => TestKind::Graded,
        Some(_) => TestKind::Kill,
    }
}
