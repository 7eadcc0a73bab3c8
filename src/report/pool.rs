//! What a run has made of its pool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::markup::{count, percent};
use super::{ImagePurpose, ImageReport, Report};
use crate::family::PoolBasis;

/// The real images of `--pool`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PoolReport {
    /// The number that were used.
    pub images: usize,
    /// The number that were left out for being in the pool twice.
    pub duplicates: usize,
    /// The number that were left out for being a test, or nearly.
    pub copies_of_tests: usize,
    /// Whether it was taken for the model's training set. Its images are then only checks.
    pub is_training_set: bool,
    /// Whether it has measured the mutants' losses. A training set and a small pool do not.
    pub measures_losses: bool,
    /// The set of the pass marks, from the run folder: the original tests, the new images, and the
    /// `checks`.
    pub set: String,
    /// The images that are in that set alone, the most useful first. Their files are in
    /// `generated/pool`.
    pub checks: Vec<ImageReport>,
    /// Those with a label that the model misses. They end the enlarged set, and are in no score.
    pub corrected: Vec<ImageReport>,
    /// The share of the held-out post-training mutants that the set of the pass marks exposes.
    pub held_out_after: Option<f64>,
}

impl PoolReport {
    /// It has no images yet.
    pub(crate) fn of(pool: &PoolBasis) -> Self {
        let survey = &pool.survey;
        Self {
            images: survey.entries.len(),
            duplicates: survey.left_out.duplicates,
            copies_of_tests: survey.left_out.copies_of_tests,
            is_training_set: survey.is_training,
            measures_losses: pool.margins.is_some(),
            ..Self::default()
        }
    }

    /// The checks whose labels a review should ask for.
    pub(crate) fn unlabelled(&self) -> impl Iterator<Item = &ImageReport> {
        let asked = self.checks.iter().filter(|_| !self.is_training_set);
        asked.filter(|check| check.label_is_guessed)
    }

    pub(super) fn advice(&self) -> String {
        let mut advice = "In a harness of your own, check the counts in pass-marks.json.\n\
                          To measure a version's loss, give `mutaug verify` the same --pool."
            .to_owned();
        if self.unlabelled().next().is_some() {
            advice +=
                "\nThe pool's images join the enlarged set once you label them in the report.";
        }
        advice
    }

    pub(crate) fn sentences(&self) -> Vec<String> {
        let mut first = format!("The pool has {}", count(self.images, "real image"));
        if self.duplicates + self.copies_of_tests > 0 {
            let copies = self.duplicates + self.copies_of_tests;
            first += &format!(", besides {copies} that repeat one of those or a test");
        }
        let mut sentences = vec![format!(
            "{first}. The pass marks check that the answers on {} of them stay the same.",
            self.checks.len()
        )];
        if self.is_training_set {
            sentences.push(
                "It is taken for the model's training set, so it measures no loss and gives no \
                 tests. Images from real use are better."
                    .into(),
            );
        } else if !self.measures_losses {
            sentences.push("It is too small to measure the allowed drop.".into());
        }
        if self.held_out_after.is_some() && !self.checks.is_empty() {
            sentences.push(format!(
                "With them, {} of the held-out mutants change an answer.",
                percent(self.held_out_after)
            ));
        }
        if !self.corrected.is_empty() {
            sentences.push(format!(
                "The enlarged set ends with {} whose label the model misses.",
                count(self.corrected.len(), "real image")
            ));
        }
        sentences
    }
}

impl Report {
    /// Those that follow the original tests in the set of the pass marks.
    pub(crate) fn marked_images(&self) -> impl Iterator<Item = &ImageReport> + Clone {
        let checks = self.pool.iter().flat_map(|pool| &pool.checks);
        self.images.iter().chain(checks)
    }

    /// The path of that set from the run folder.
    pub(crate) fn marked_set(&self) -> &str {
        self.pool
            .as_ref()
            .map_or(&self.tests.path, |pool| &pool.set)
    }

    /// The number of new images that have this `purpose`.
    pub(crate) fn count_of(&self, purpose: ImagePurpose) -> usize {
        let images = self.images.iter();
        images.filter(|image| image.purpose == purpose).count()
    }

    pub(crate) fn asks_for_labels(&self) -> bool {
        let mut asked = self.pool.iter().flat_map(PoolReport::unlabelled);
        asked.next().is_some()
    }
}
