//! What a report says of an image that is not among the original tests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Exposure, Figures, ImagePurpose, LabelValue};
use crate::search::GeneratedTest;

/// One new image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ImageReport {
    /// Its name in the folder `generated`.
    pub file: String,
    /// The class index, the regression target, or a list of class indices.
    pub label: LabelValue,
    /// The position of the real image that it was made from.
    pub seed: usize,
    /// The id of the mutant that it was sought for.
    pub target: Option<String>,
    /// The amount of each transformation.
    pub recipe: String,
    /// What a person sees of them, in words.
    #[serde(default)]
    pub change: String,
    /// The root mean square difference from its seed in grey levels, as the model sees both.
    #[serde(default)]
    pub change_size: f32,
    /// The name of its seed's file, if that is one.
    #[serde(default)]
    pub seed_name: Option<String>,
    /// The name of its file in the enlarged set, if it is one there.
    #[serde(default)]
    pub name_in_set: Option<String>,
    /// The least margin among the model and the healthy guides.
    pub margin: f32,
    /// What the gate measured.
    pub figures: Figures,
    /// The share of healthy judges that are right on it.
    pub healthy_pass_rate: Option<f64>,
    /// The positions in [`Report::mutants`] of the former survivors that it is known to kill. For a
    /// pre-training mutant, that means that at least half of its judges fail on it.
    pub kills: Vec<usize>,
    /// For a detector or segmenter, what one of those gets wrong in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposes: Option<Exposure>,
    /// Why it was made.
    #[serde(default)]
    pub purpose: ImagePurpose,
    /// Whether every version that loses no more than the allowed drop should pass it.
    #[serde(default)]
    pub must_pass: bool,
    /// Whether its label is only the model's answer. That is never so in the enlarged set.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub label_is_guessed: bool,
    /// For an image from the pool, the accuracy on real data that a failure on it stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<f64>,
    /// Whether a person has confirmed its label in a review.
    #[serde(default)]
    pub approved: bool,
    /// Whether it asks for that. One that looks like its seed does not, if another image of that seed
    /// is approved.
    #[serde(default = "yes")]
    pub needs_look: bool,
    /// Whether it comes from an earlier run.
    #[serde(default)]
    pub carried: bool,
    /// What the model answers, in words, if that is wrong. It can be only for a carried image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrong_answer: Option<String>,
}

fn yes() -> bool {
    true
}

impl ImageReport {
    pub(crate) fn seed_in_words(&self) -> String {
        let name = self.seed_name.clone();
        name.unwrap_or_else(|| format!("image {}", self.seed))
    }

    /// With no more than the `test` itself says.
    pub(crate) fn new(file: String, test: &GeneratedTest) -> Self {
        let origin = &test.origin;
        Self {
            file,
            label: (&test.label).into(),
            seed: origin.seed,
            target: origin.target.clone(),
            recipe: String::new(),
            change: String::new(),
            change_size: 0.0,
            seed_name: None,
            name_in_set: None,
            margin: origin.margin,
            figures: origin.figures,
            healthy_pass_rate: None,
            kills: Vec::new(),
            exposes: None,
            purpose: origin.purpose,
            must_pass: false,
            label_is_guessed: false,
            loss: None,
            approved: false,
            needs_look: true,
            carried: false,
            wrong_answer: None,
        }
    }
}
