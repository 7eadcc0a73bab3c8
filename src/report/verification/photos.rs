//! What a verdict says of a detector or segmenter.

use mutaug_datasets::Label;

use super::tables::Table;
use super::{FailedTest, TestKind, Verification};
use crate::report::LabelValue;
use crate::report::markup::{count, percent};
use crate::report::part_errors::{errors_in_words, rows_of_errors};
use crate::task::Counts;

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
        (!errors.is_empty()).then(|| Table {
            header: &[
                "New errors on originals",
                "Missed",
                "Misplaced",
                "Misnamed",
                "Invented",
            ],
            rows: rows_of_errors(&errors, |class| self.name_of_class(class)),
        })
    }

    pub(super) fn errors_in_words(&self, failure: &FailedTest) -> String {
        errors_in_words(&failure.errors, |class| self.name_of_class(class))
    }

    fn name_of_class(&self, class: usize) -> String {
        match self.provenance.tests.class_names().get(class) {
            Some(_) => self.name_of(&LabelValue::Number(class as f64)),
            None => format!("class {class}"),
        }
    }
}
