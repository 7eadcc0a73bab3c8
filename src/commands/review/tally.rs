//! What a review did, in numbers and in words.

use std::path::Path;

use mutaug_datasets::system::terminal;
use serde::{Deserialize, Serialize};

use crate::report::Report;
use crate::report::markup::count;

/// The numbers are of images.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Each by its file, its label and its seed.
    pub dropped: Vec<String>,
    pub approved: usize,
    /// Those that had their marks from an earlier review.
    pub marked_before: usize,
    /// Those that were to be approved, but are rejected.
    pub stay_rejected: usize,
    pub restored: usize,
    pub unapproved: usize,
    /// Images from the pool whose label is the model's answer, and those with another.
    pub confirmed: usize,
    pub corrected: usize,
    /// Those whose labels were taken back.
    pub unlabelled: usize,
}

impl Tally {
    /// The `report` is that of the `run` afterwards.
    pub fn in_words(&self, report: &Report, run: &Path) -> String {
        let left = count(report.tests.generated, "new image");
        let undone = [
            (self.restored, "Brought back", "image"),
            (self.unapproved, "Took back", "approval"),
            (self.unlabelled, "Took back", "label"),
        ];
        let undone = undone.into_iter().filter(|&(number, ..)| number > 0);
        let mut lines = Vec::from_iter(
            undone.map(|(number, verb, noun)| format!("{verb} {}.", count(number, noun))),
        );
        if !lines.is_empty() {
            return format!("{} The run has {left}.", lines.join(" "));
        }

        if !self.dropped.is_empty() {
            let images = count(self.dropped.len(), "image");
            lines.push(format!("Dropped {images}, which leaves {left}:"));
            lines.extend(
                self.dropped
                    .iter()
                    .map(|name| format!("  {}", terminal::name(name))),
            );
        }
        if self.approved > 0 {
            lines.push(format!("Approved {}.", count(self.approved, "image")));
        }
        if let labelled @ 1.. = self.confirmed + self.corrected {
            lines.push(format!(
                "Added {} to the enlarged set. The model is right on {} of them.",
                count(labelled, "labelled image"),
                self.confirmed
            ));
        }
        let has_changed = !lines.is_empty();
        if self.stay_rejected > 0 {
            let images = count(self.stay_rejected, "image");
            lines.push(format!(
                "Did not approve {images} that an earlier review has rejected."
            ));
        }
        let marked_before = count(self.marked_before, "image");
        match (has_changed, self.marked_before) {
            (false, 0) if self.stay_rejected > 0 => {}
            (false, 0) => lines.push("These images have those labels already.".into()),
            (false, _) => lines.push(format!(
                "This list has been applied before, to its {marked_before}."
            )),
            (true, 0) => {}
            (true, _) => lines.push(format!(
                "Earlier reviews had marked {marked_before} of the list already."
            )),
        }
        lines.push(match has_changed {
            true => format!(
                "To undo this: mutaug review {} --undo",
                as_shell_argument(run)
            ),
            false => "Nothing was changed.".into(),
        });
        lines.join("\n")
    }
}

fn as_shell_argument(path: &Path) -> String {
    let mut path = path.to_string_lossy().into_owned();
    // A leading dash would make the path a flag.
    if path.starts_with('-') {
        path.insert_str(0, "./");
    }
    terminal::name(shlex::try_quote(&path).unwrap_or_default())
}
