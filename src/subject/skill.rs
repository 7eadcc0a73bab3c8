//! Refuses a model that does little better than guessing, or whose classes are clearly misnumbered.

use mutaug_datasets::Dataset;

use super::mistakes::Suspicion;
use super::model_under_test::Subject;
use super::predictions::OriginalPredictions;
use crate::{Error, Result};

impl OriginalPredictions {
    /// Fails if the model does little better than guessing. The error names a change that would
    /// do better, if there is any.
    pub fn require_skill(&self, subject: &Subject, tests: &Dataset) -> Result<()> {
        let (task, outputs) = (&subject.task, subject.model.graph.output_size());
        let percent = 100.0 * self.accuracy();
        let numbering = self.better_numbering(subject, tests);
        let finding = if !task.has_skill(self.accuracy(), tests.labels(), &self.answers, outputs) {
            format!("{}, which is near chance", self.in_words(subject, "only "))
        } else if self.has_one_answer(subject, tests) {
            format!("gives every test the same class, which is right on {percent:.1}% of them")
        } else if numbering.is_some() {
            self.in_words(subject, "only ")
        } else {
            return Ok(());
        };
        let remedy = match numbering {
            Some(remedy) => Some(remedy),
            None => self.better_preprocessing(subject, tests, Suspicion::IsWrong)?,
        };
        let advice = match (remedy, task.deciding_flags(outputs)) {
            // A wrong threshold can be made up for by the input's scale.
            (Some(remedy), Some(flags)) => format!("{} Or else check {flags}.", remedy.advice),
            (Some(remedy), None) => remedy.advice,
            (None, flags) => {
                let order = subject
                    .classes()
                    .map(|_| "the order of the classes (--classes)");
                let checks = [
                    Some("--scale, --mean, --std, --bgr and --layout"),
                    order,
                    flags,
                ];
                let checks = Vec::from_iter(checks.into_iter().flatten());
                format!("Check {}.", checks.join(", and "))
            }
        };
        Err(Error::NearChance(format!(
            "the model {finding}, so its preprocessing or the labels are probably wrong. {advice}"
        )))
    }

    /// Such a model is right on most of a set that is mostly of one class.
    fn has_one_answer(&self, subject: &Subject, tests: &Dataset) -> bool {
        let is_constant = self.answers.windows(2).all(|pair| pair[0] == pair[1]);
        let has_classes = tests.labels().windows(2).any(|pair| pair[0] != pair[1]);
        subject.task.parts().is_none() && subject.classes().is_some() && is_constant && has_classes
    }
}
