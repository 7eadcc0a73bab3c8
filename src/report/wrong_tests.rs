//! The original tests that the model itself gets wrong.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LabelValue;
use crate::family::Context;

/// More would not be looked at one by one. ranking.csv marks them all.
const MAX_LISTED: usize = 100;

/// An original test that the model gets wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WrongTest {
    /// Its position in the set.
    pub test: usize,
    /// The name of its file, if it is one.
    pub name: Option<String>,
    /// As the set gives it.
    pub label: LabelValue,
    /// What the model answers, in words; absent if it is tied with the label.
    pub answer: Option<String>,
}

impl WrongTest {
    /// The furthest from right first, since those are the likeliest to have a wrong label.
    pub(crate) fn all_in(context: &Context) -> Vec<Self> {
        let (tests, predictions) = (context.tests(), &context.predictions);
        if context.subject().task.parts().is_some() {
            return Vec::new();
        }
        let mut wrong = Vec::from_iter((0..tests.len()).filter(|&test| !predictions.right[test]));
        wrong.sort_by(|&a, &b| predictions.margins[a].total_cmp(&predictions.margins[b]));
        wrong.truncate(MAX_LISTED);
        let name = |class: usize| tests.class_names().get(class).cloned();
        let describe = |test: usize| {
            let (label, answer) = (&tests.labels()[test], &predictions.answers[test]);
            Self {
                test,
                name: tests.image_name(test).map(String::from),
                label: label.into(),
                answer: (answer != label).then(|| LabelValue::from(answer).in_words(name)),
            }
        };
        wrong.into_iter().map(describe).collect()
    }
}
