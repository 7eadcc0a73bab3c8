//! What a right answer is.
//!
//! To add a task, implement [`Task`] in a new module of this folder, name it in `kind.rs`, and make
//! it in `choice.rs`.

mod choice;
mod classification;
mod detection;
mod hold;
mod kind;
mod model_outputs;
mod movement;
mod multi_label;
mod parts;
mod places;
mod regression;
mod resampling;
mod scale;
mod segmentation;
mod sighting;
mod tally;

use std::sync::Arc;

use mutaug_datasets::Label;

pub use self::choice::TaskOptions;
pub use self::classification::Classification;
pub use self::detection::Detector;
pub use self::hold::Hold;
pub use self::kind::{TaskKind, answers_of};
pub use self::model_outputs::{ModelOutputs, OutputKind};
pub use self::movement::Movement;
pub use self::parts::{
    DecodingFault, NearInvention, Parts, Reading, WIDEST_MARGIN, is_finite, nth_lowest,
};
pub use self::places::{DetectorOptions, segmentation};
pub use self::resampling::{deviation, resampled};
pub use self::scale::{FAR, Scale};
pub use self::sighting::{PartError, PartErrorKind, PartSize, Sighting, shown};
pub use self::tally::{Counts, Tally, pooled_quality, qualities, quality};
use crate::model::Head;
use crate::{Error, Result};

/// A task without a level of chance needs this share of right answers.
const MIN_ACCURACY: f64 = 0.05;

/// Judges a model's outputs on an image against the image's label.
///
/// - A *row* holds the outputs on one image, before the model's final softmax or sigmoid.
/// - A *rival* is a wrong answer that the row can drift to. Where the task has classes, it is the
///   index of one, and reports name it.
/// - The *lead* over a rival is how far the row is from being wrong through it, so it is positive
///   for every rival of a right answer. It is asked for often, and must be cheap.
/// - The *margin* is the smallest lead.
/// - A *part* is what a test can lose on its own. By default that is the whole image.
pub trait Task: Send + Sync {
    fn kind(&self) -> TaskKind;

    /// The model's final function.
    fn head(&self) -> Head;

    /// The same task for another model, which ends in `head`.
    fn with_head(&self, head: Head) -> Arc<dyn Task>;

    /// The number of classes that a model with this many `outputs` tells apart, if it has classes.
    fn classes(&self, outputs: usize) -> Option<usize>;

    /// The rivals are the numbers below this for which [`Self::is_rival`] holds. It is at most the
    /// number of `outputs`, or 2.
    fn rival_count(&self, outputs: usize) -> usize;

    fn lead(&self, row: &[f32], label: &Label, rival: usize) -> f32;

    /// Adds `weight` times the gradient of [`Self::lead`] by `row`.
    fn add_lead_gradient(
        &self,
        row: &[f32],
        label: &Label,
        rival: usize,
        weight: f32,
        gradient: &mut [f32],
    );

    /// What reports show as the model's answer. It does not decide what is right.
    fn answer(&self, row: &[f32]) -> Label;

    // The methods from here on have defaults that suit most tasks.

    /// Present if a photo holds many tests, which are then judged one by one.
    fn parts(&self) -> Option<&dyn Parts> {
        None
    }

    fn is_rival(&self, _label: &Label, _rival: usize) -> bool {
        true
    }

    fn nearest_rival(&self, row: &[f32], label: &Label) -> usize {
        let lead = |rival: usize| self.lead(row, label, rival);
        (0..self.rival_count(row.len()))
            .filter(|&rival| self.is_rival(label, rival))
            .min_by(|&a, &b| lead(a).total_cmp(&lead(b)))
            .unwrap_or(0)
    }

    /// NaN if an output is not finite.
    fn margin(&self, row: &[f32], label: &Label) -> f32 {
        if row.iter().all(|value| value.is_finite()) {
            self.lead(row, label, self.nearest_rival(row, label))
        } else {
            f32::NAN
        }
    }

    /// Whether every part is right.
    fn is_right(&self, row: &[f32], label: &Label) -> bool {
        self.margin(row, label) > 0.0
    }

    /// Whether the answer is right by `min_margin`, and would be on any other runtime.
    fn is_clearly_right(&self, row: &[f32], label: &Label, min_margin: f32) -> bool {
        self.margin(row, label) >= min_margin
    }

    /// Whether the model's own outputs fail to tell the label from its rival, once `round` has
    /// rounded them to the precision of their type.
    fn is_tied(&self, _row: &[f32], _label: &Label, _round: fn(f32) -> f32) -> bool {
        false
    }

    /// The smallest margin among the parts that are right, and so can be lost.
    fn margin_at_stake(&self, row: &[f32], label: &Label) -> Option<f32> {
        self.is_right(row, label).then(|| self.margin(row, label))
    }

    /// The `model`'s widest margin among the parts that it gets right and the `mutant` gets wrong.
    fn lost_margin(&self, model: &[f32], mutant: &[f32], label: &Label) -> Option<f32> {
        match self.is_right(mutant, label) {
            true => None,
            false => self.margin_at_stake(model, label),
        }
    }

    fn disagree(&self, a: &[f32], b: &[f32]) -> bool {
        self.answer(a) != self.answer(b)
    }

    /// The label of an image that is made from a seed with this `label`, or nothing if the
    /// `movement` spoils it.
    fn moved(&self, label: &Label, _movement: &Movement) -> Option<Label> {
        Some(label.clone())
    }

    /// Whether pixels may move by default, in images with or without a plain background.
    fn allows_geometry(&self, _has_plain_background: bool) -> bool {
        true
    }

    /// The half-width of the band that a right value lies in, if margins have two sides.
    fn band(&self) -> Option<f64> {
        None
    }

    /// A logit for each class, if only the highest of them is right. `verify` then estimates the loss
    /// as for [`Classification`], with faults in single classes and classes in another order.
    fn class_scores(&self, _row: &[f32]) -> Option<Vec<f32>> {
        None
    }

    /// What DeepMetis's search lowers. It is positive for a right answer.
    fn confidence(&self, row: &[f32], label: &Label) -> f32 {
        self.margin(row, label)
    }

    /// Whether a model with this `accuracy` and these `answers` does better than guessing. A task
    /// with a level of chance should use that.
    fn has_skill(
        &self,
        accuracy: f64,
        _labels: &[Label],
        _answers: &[Label],
        _outputs: usize,
    ) -> bool {
        accuracy > MIN_ACCURACY
    }

    /// The flags that decide how this many `outputs` are read, for a message.
    fn deciding_flags(&self, _outputs: usize) -> Option<&'static str> {
        None
    }

    /// What a right answer is, to follow "right on 90% of the tests," and "if the model is right".
    fn in_words(&self) -> Option<String> {
        None
    }

    /// The value of the model's own output at which each one changes the answer, if it has one.
    fn thresholds(&self, _outputs: usize) -> Vec<f32> {
        Vec::new()
    }

    /// The task fitted to a model, or why the model cannot do it.
    fn for_model(&self, model: &ModelOutputs) -> Result<Arc<dyn Task>> {
        Ok(self.with_head(model.head))
    }

    /// Brings the `rows` that another runtime gave into the form in which they are judged.
    /// `outputs` is the old model's number, if that is known. An error is about their file.
    fn read_predictions(
        &self,
        mut rows: Vec<Vec<f32>>,
        labels: &[Label],
        outputs: Option<usize>,
    ) -> Result<Predicted, String> {
        let width = rows[0].len();
        if labels
            .iter()
            .flat_map(Label::classes)
            .any(|&class| class >= width)
        {
            return Err(format!(
                "it has {width} values for each test; give a score for each class"
            ));
        }
        Scale::of(&rows).convert(&mut rows);
        Predicted::of_scores(self.with_head(Head::Logits), rows, outputs)
    }
}

impl dyn Task + '_ {
    /// All the rivals of `label` in a model with this many `outputs`.
    pub fn rivals(&self, outputs: usize, label: &Label) -> impl Iterator<Item = usize> {
        (0..self.rival_count(outputs)).filter(move |&rival| self.is_rival(label, rival))
    }

    /// The model's own outputs, after its final softmax or sigmoid.
    pub fn outputs(&self, row: &[f32]) -> Vec<f32> {
        self.head().applied(row)
    }

    /// Fails if the model's rounding `noise` fills the band. Every test would then be borderline,
    /// and no verdict could be told from noise.
    pub fn check_noise(&self, noise: f32) -> Result<()> {
        match self.band() {
            Some(tolerance) if tolerance <= f64::from(noise) => Err(Error::Input(format!(
                "--tolerance {tolerance} is below the model's rounding noise of {noise}: rounding \
                 its weights to 16 bits moves its answers by about half that. Give a --tolerance \
                 above the noise, or take any large constant out of the targets"
            ))),
            _ => Ok(()),
        }
    }
}

/// A row for each test from another runtime, and the task that judges them.
pub struct Predicted {
    pub task: Arc<dyn Task>,
    pub rows: Vec<Vec<f32>>,
    /// Otherwise the rows only stand for answers.
    pub has_scores: bool,
}

impl Predicted {
    /// Fails unless the `rows` hold a score for each of the `outputs`.
    fn of_scores(
        task: Arc<dyn Task>,
        rows: Vec<Vec<f32>>,
        outputs: Option<usize>,
    ) -> Result<Self, String> {
        let width = rows[0].len();
        match outputs {
            Some(outputs) if outputs != width => Err(format!(
                "it has {width} values for each test, and the model has {outputs} outputs; give \
                 them all"
            )),
            _ => Ok(Self {
                task,
                rows,
                has_scores: true,
            }),
        }
    }
}

#[cfg(test)]
mod tests;
