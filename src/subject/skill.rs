//! Refuses a model that does little better than guessing, or whose classes are clearly misnumbered.

use std::collections::BTreeMap;

use mutaug_datasets::{Dataset, Label};

use super::mistakes::Suspicion;
use super::model_under_test::Subject;
use super::predictions::OriginalPredictions;
use crate::{Error, Result};

/// A classifier must close this share of the gap between chance and a perfect score.
const MIN_SKILL: f64 = 0.1;
/// Regression has no chance level, so a fixed share of the answers must be within the tolerance.
const MIN_REGRESSION_ACCURACY: f64 = 0.05;
/// In a set of mostly one class, even a good model is near chance, so chance is capped.
const MAX_CHANCE: f64 = 0.5;

/// How often a class is a test's label, and how often it is the model's answer.
#[derive(Default)]
struct ClassCounts {
    labelled: f64,
    answered: f64,
}

impl OriginalPredictions {
    /// Fails if the model does little better than guessing. The error names a change that would
    /// do better, if there is any.
    pub fn require_skill(&self, subject: &Subject, tests: &Dataset) -> Result<()> {
        let min_accuracy = match subject.classes() {
            Some(classes) => {
                let chance = self.chance(tests.labels(), classes);
                chance + MIN_SKILL * (1.0 - chance)
            }
            None => MIN_REGRESSION_ACCURACY,
        };
        let percent = 100.0 * self.accuracy();
        let numbering = self.better_numbering(subject, tests);
        let finding = if self.accuracy() <= min_accuracy {
            format!("is right on only {percent:.1}% of the tests, which is near chance")
        } else if self.has_one_answer(subject, tests) {
            format!("gives every test the same class, which is right on {percent:.1}% of them")
        } else if numbering.is_some() {
            format!("is right on only {percent:.1}% of the tests")
        } else {
            return Ok(());
        };
        let remedy = match numbering {
            Some(remedy) => Some(remedy),
            None => self.better_preprocessing(subject, tests, Suspicion::IsWrong)?,
        };
        let advice = match remedy {
            // A wrong threshold can be made up for by the input's scale.
            Some(remedy) if has_one_output_for_two_classes(subject) => {
                format!(
                    "{} Or else check --output-kind and --threshold.",
                    remedy.advice
                )
            }
            Some(remedy) => remedy.advice,
            None => general_advice(subject).into(),
        };
        Err(Error::NearChance(format!(
            "the model {finding}, so its preprocessing or the labels are probably wrong. {advice}"
        )))
    }

    /// Such a model is right on most of a set that is mostly of one class.
    fn has_one_answer(&self, subject: &Subject, tests: &Dataset) -> bool {
        let is_constant = self.top_classes.windows(2).all(|pair| pair[0] == pair[1]);
        let has_classes = tests.labels().windows(2).any(|pair| pair[0] != pair[1]);
        subject.classes().is_some() && is_constant && has_classes
    }

    /// The accuracy that the model's answers would have if they had nothing to do with the images.
    fn chance(&self, labels: &[Label], classes: usize) -> f64 {
        let mut counts: BTreeMap<usize, ClassCounts> = BTreeMap::new();
        for class in labels.iter().filter_map(|label| label.class()) {
            counts.entry(class).or_default().labelled += 1.0;
        }
        for &class in &self.top_classes {
            counts.entry(class).or_default().answered += 1.0;
        }
        let matching_pairs: f64 = counts
            .values()
            .map(|count| count.labelled * count.answered)
            .sum();
        let all_pairs = (labels.len() as f64).powi(2);
        (matching_pairs / all_pairs).clamp(1.0 / classes as f64, MAX_CHANCE)
    }
}

fn has_one_output_for_two_classes(subject: &Subject) -> bool {
    subject.classes().is_some() && subject.model.graph.output_size() == 1
}

fn general_advice(subject: &Subject) -> &'static str {
    if has_one_output_for_two_classes(subject) {
        "Check --scale, --mean, --std and --bgr, the order of the classes (--classes), and \
         --output-kind and --threshold."
    } else if subject.classes().is_some() {
        "Check --scale, --mean, --std, --bgr and --layout, and the order of the classes \
         (--classes)."
    } else {
        "Check --tolerance, and --scale, --mean, --std and --bgr."
    }
}
