//! What a verdict says of a detector or segmenter.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mutaug_datasets::Label;

use super::tables::Table;
use super::{FailedTest, TestKind, Verification};
use crate::report::LabelValue;
use crate::report::markup::{count, percent};
use crate::task::{Counts, PartError, PartErrorKind, PartSize};

const KINDS: [(PartErrorKind, &str); 4] = [
    (PartErrorKind::Missed, "missed"),
    (PartErrorKind::Misplaced, "misplaced"),
    (PartErrorKind::Misnamed, "misnamed"),
    (PartErrorKind::Invented, "invented"),
];
const SIZES: [(PartSize, &str); 3] = [
    (PartSize::Small, "small"),
    (PartSize::Medium, "medium"),
    (PartSize::Large, "large"),
];
/// The JSON has the others.
const MAX_CLASSES_IN_TABLE: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct PhotoNotes {
    pub measure: &'static str,
    /// The number of photos on which the disagreement with the old model has counted, if it has.
    pub compared: Option<usize>,
    /// A detector's confidence, and what the old and the new version find with it on the real tests.
    pub at_threshold: Option<(f32, [Counts; 2])>,
    /// The new version's answer on each test.
    pub shown: Vec<Label>,
}

impl Verification {
    pub(super) fn remarks_on_photos(&self, notes: &PhotoNotes) -> Vec<String> {
        let [before, after] =
            [self.accuracy.before, self.accuracy.after].map(|own| percent(Some(own)));
        let mut remarks = vec![format!(
            "On the {}, {} goes from {before} to {after}.",
            count(self.accuracy.tests, "real test"),
            notes.measure
        )];
        remarks.extend(notes.at_threshold.map(|(confidence, [old, new])| {
            format!(
                "At a confidence of {confidence}, it finds {} of their {} and invents {}. The old \
                 model found {} and invented {}.",
                new.found,
                count(new.wanted, "object"),
                new.invented,
                old.found,
                old.invented
            )
        }));
        remarks.push(match notes.compared {
            Some(photos) => format!(
                "The loss is the mean of what their labels measure, and of what the changed \
                 detections on {} imply.",
                count(photos, "photo")
            ),
            None => "The loss is what their labels measure.".into(),
        });
        if self
            .changes
            .iter()
            .any(|own| own.kind != TestKind::Original)
        {
            remarks.push(
                "The new images show where the versions differ, and have no say in the verdict."
                    .into(),
            );
        }
        remarks
    }

    /// The new errors on the original tests, by size and for the classes that have most.
    pub(super) fn table_of_errors(&self) -> Option<Table> {
        let originals = self
            .failures
            .iter()
            .filter(|own| own.kind == TestKind::Original);
        let errors = Vec::from_iter(originals.flat_map(|own| &own.errors));
        let row = |name: String, belongs: &dyn Fn(&PartError) -> bool| {
            let of_kind = |kind| {
                errors
                    .iter()
                    .filter(|own| own.kind == kind && belongs(own))
                    .count()
            };
            Vec::from_iter(
                [name]
                    .into_iter()
                    .chain(KINDS.map(|(kind, _)| of_kind(kind).to_string())),
            )
        };
        let mut classes = Vec::from_iter(counted(errors.iter().map(|own| own.class)));
        classes.sort_by_key(|&(_, errors)| Reverse(errors));
        let by_size = SIZES.map(|(size, name)| row(name.into(), &|own| own.size == size));
        let by_class = classes.iter().take(MAX_CLASSES_IN_TABLE);
        let by_class =
            by_class.map(|&(class, _)| row(self.name_of_class(class), &|own| own.class == class));
        (!errors.is_empty()).then(|| Table {
            header: &[
                "New errors on originals",
                "Missed",
                "Misplaced",
                "Misnamed",
                "Invented",
            ],
            rows: by_size.into_iter().chain(by_class).collect(),
        })
    }

    /// Like `person missed (2), dog invented`.
    pub(super) fn errors_in_words(&self, failure: &FailedTest) -> String {
        let errors = counted(failure.errors.iter().map(|own| (own.kind, own.class)));
        let in_words = errors.into_iter().map(|((kind, class), times)| {
            let error = format!("{} {}", self.name_of_class(class), KINDS[kind as usize].1);
            if times > 1 {
                format!("{error} ({times})")
            } else {
                error
            }
        });
        Vec::from_iter(in_words).join(", ")
    }

    fn name_of_class(&self, class: usize) -> String {
        match self.provenance.tests.class_names().get(class) {
            Some(_) => self.name_of(&LabelValue::Number(class as f64)),
            None => format!("class {class}"),
        }
    }
}

fn counted<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
