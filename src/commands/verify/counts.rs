//! Which answers have changed since the old model.

use mutaug_datasets::{Dataset, Label};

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

pub fn changes(baseline: &Baseline, next: &NextVersion) -> Vec<TestChanges> {
    changes_by(baseline, next.tests.len(), |test| {
        let flips = flips(baseline, next, std::iter::once(test));
        [flips.broken > 0, flips.fixed > 0]
    })
}

/// For each kind among this `count` of tests. The `change` of one is whether it is broken, and
/// whether it is fixed.
pub fn changes_by(
    baseline: &Baseline,
    count: usize,
    change: impl Fn(usize) -> [bool; 2],
) -> Vec<TestChanges> {
    let of_kind = |kind| {
        let tests = (0..count).filter(|&test| kind_of(baseline, test) == kind);
        let changes = Vec::from_iter(tests.map(&change));
        let [broken, fixed] = [0, 1].map(|way| changes.iter().filter(|own| own[way]).count());
        (!changes.is_empty()).then_some(TestChanges {
            kind,
            tests: changes.len(),
            broken,
            fixed,
        })
    };
    TestKind::ALL.into_iter().filter_map(of_kind).collect()
}

/// The tests that the new model fails and the old one passed, and all with a non-finite answer.
pub fn new_failures(baseline: &Baseline, next: &NextVersion) -> Vec<FailedTest> {
    let answers = &next.answers;
    let failures = answers.failures().into_iter();
    failures
        .filter(|&test| !baseline.had_failed(test) || !answers.is_finite(test))
        .map(|test| failure(baseline, &next.tests, test, answers.given[test].as_ref()))
        .collect()
}

pub fn failure(
    baseline: &Baseline,
    tests: &Dataset,
    test: usize,
    answer: Option<&Label>,
) -> FailedTest {
    let image = image_of(baseline, test);
    FailedTest {
        test,
        label: (&tests.labels()[test]).into(),
        name: match image {
            Some(ImageReport {
                purpose: ImagePurpose::Real,
                seed_name: Some(name),
                ..
            }) => format!("{name} in the pool"),
            Some(image) => format!("generated/{}", image.file),
            None => tests.origin(test),
        },
        file: image.map(|image| image.file.clone()),
        kind: kind_of(baseline, test),
        answer: answer.map(LabelValue::from),
        errors: Vec::new(),
    }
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
