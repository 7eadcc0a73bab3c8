//! What makes an answer right.

use mutaug_datasets::Label;

use crate::model::{Head, Unary};
use crate::{Error, Result};

/// In float32 a softmax cannot round away a wider margin, so above it no tie is looked for.
const MAX_TIE_MARGIN: f32 = 1e-4;
/// Runtimes approximate the sigmoid differently. A clear answer leads by this share of its score.
const MIN_CLEAR_SIGMOID_LEAD: f32 = 1e-3;
/// Their error is about 1e-7 however small the score, so smaller scores count as this large.
const MIN_SIGMOID_SCORE: f32 = 1e-3;
/// The rival of a single output that is too low. Rival 1 is an output that is too high.
const TOO_LOW: usize = 0;

/// How a model's logits are judged against a label.
///
/// A *rival* is a wrong answer that the output can drift to: another class or, for a single output,
/// too low (0) or too high (1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The top class must be the label. A single logit stands for class 1 if it is above the cut.
    TopClass(Head, f32),
    /// The model's own output must be this close to the target.
    Within(f32, Head),
}

impl Rule {
    /// The label's lead over the best other class, or the unused part of the tolerance. NaN if an
    /// output is not finite.
    pub fn margin(self, row: &[f32], label: Label) -> f32 {
        if row.iter().all(|value| value.is_finite()) {
            self.lead(row, label, self.rival(row, label))
        } else {
            f32::NAN
        }
    }

    /// A tie is wrong, even one that only the model's final softmax or sigmoid makes.
    pub fn is_right(self, row: &[f32], label: Label) -> bool {
        let margin = self.margin(row, label);
        let is_tied = margin < MAX_TIE_MARGIN && self.is_tied(row, label, |value| value);
        margin > 0.0 && !is_tied && self.sigmoid_lead(row, label) > 0.0
    }

    /// The model's own outputs, after its final softmax or sigmoid.
    pub fn outputs(self, row: &[f32]) -> Vec<f32> {
        let (Self::TopClass(head, _) | Self::Within(_, head)) = self;
        let mut outputs = row.to_vec();
        head.apply(&mut outputs);
        outputs
    }

    /// Whether the model's own outputs fail to tell the label from its rival, once `round` has
    /// rounded them to the precision of their type.
    pub fn is_tied(self, row: &[f32], label: Label, round: fn(f32) -> f32) -> bool {
        let (Self::TopClass(_, cut), Label::Class(class)) = (self, label) else {
            return false;
        };
        let outputs = self.outputs(row);
        if let [output] = outputs[..] {
            return round(output) == self.outputs(&[cut])[0];
        }
        round(outputs[class]) == round(outputs[self.rival(row, label)])
    }

    /// Whether the answer is right by `min_margin`, and would be on any other runtime.
    pub fn is_clearly_right(self, row: &[f32], label: Label, min_margin: f32) -> bool {
        self.margin(row, label) >= min_margin
            && self.sigmoid_lead(row, label) > MIN_CLEAR_SIGMOID_LEAD
    }

    /// All the rivals of `label` in a model with this many `outputs`.
    pub fn rivals(self, outputs: usize, label: Label) -> impl Iterator<Item = usize> {
        let own = label.class();
        (0..outputs.max(2)).filter(move |&rival| Some(rival) != own)
    }

    /// The nearest rival.
    pub fn rival(self, row: &[f32], label: Label) -> usize {
        self.rivals(row.len(), label)
            .min_by(|&a, &b| {
                self.lead(row, label, a)
                    .total_cmp(&self.lead(row, label, b))
            })
            .unwrap_or(0)
    }

    /// The margin against one rival.
    pub fn lead(self, row: &[f32], label: Label, rival: usize) -> f32 {
        match (self, label) {
            (Self::Within(tolerance, _), Label::Target(target)) => {
                tolerance + away_from(rival) * (self.value(row) - target)
            }
            (_, Label::Class(class)) if row.len() > 1 => row[class] - row[rival],
            _ => away_from(rival) * (row[0] - self.cut()),
        }
    }

    /// Adds `weight` times the gradient of [`Self::lead`] by `row`.
    pub fn add_lead_gradient(
        self,
        row: &[f32],
        label: Label,
        rival: usize,
        weight: f32,
        gradient: &mut [f32],
    ) {
        match (self, label) {
            (Self::Within(_, Head::Sigmoid), _) => {
                let slope = Unary::Sigmoid.derivative(row[0], self.value(row));
                gradient[0] += weight * away_from(rival) * slope;
            }
            (_, Label::Class(class)) if row.len() > 1 => {
                gradient[class] += weight;
                gradient[rival] -= weight;
            }
            _ => gradient[0] += weight * away_from(rival),
        }
    }

    /// Whether two models give different classes, or values more than the tolerance apart.
    pub fn disagree(self, a: &[f32], b: &[f32]) -> bool {
        match self {
            Self::TopClass(..) => self.top_class(a) != self.top_class(b),
            Self::Within(tolerance, _) => (self.value(a) - self.value(b)).abs() > tolerance,
        }
    }

    /// The top class, or a regression model's value.
    pub fn answer(self, row: &[f32]) -> f32 {
        match self {
            Self::TopClass(..) => self.top_class(row) as f32,
            Self::Within(..) => self.value(row),
        }
    }

    /// The first of the highest classes.
    pub fn top_class(self, row: &[f32]) -> usize {
        match row {
            [logit] => usize::from(*logit > self.cut()),
            _ => (1..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }),
        }
    }

    /// A logit for each class, also where a single output stands for two. There are none for
    /// regression.
    pub fn class_scores(self, row: &[f32]) -> Option<Vec<f32>> {
        match (self, row) {
            (Self::Within(..), _) => None,
            (Self::TopClass(_, cut), [logit]) => Some(vec![0.0, logit - cut]),
            _ => Some(row.to_vec()),
        }
    }

    /// The logit at which a single output changes its class.
    pub fn cut(self) -> f32 {
        match self {
            Self::TopClass(_, cut) => cut,
            Self::Within(..) => 0.0,
        }
    }

    /// A regression model's answer.
    fn value(self, row: &[f32]) -> f32 {
        if matches!(self, Self::Within(_, Head::Sigmoid)) {
            Unary::Sigmoid.apply(row[0])
        } else {
            row[0]
        }
    }

    /// The lead after a sigmoid over several classes, as a share of the label's score. It is 1 for
    /// all other models.
    fn sigmoid_lead(self, row: &[f32], label: Label) -> f32 {
        match (self, label) {
            (Self::TopClass(Head::Sigmoid, _), Label::Class(class)) if row.len() > 1 => {
                let own = Unary::Sigmoid.apply(row[class]);
                let rival = Unary::Sigmoid.apply(row[self.rival(row, label)]);
                (own - rival) / own.max(MIN_SIGMOID_SCORE)
            }
            _ => 1.0,
        }
    }
}

/// The direction in which a single output moves away from `rival`.
fn away_from(rival: usize) -> f32 {
    if rival == TOO_LOW { 1.0 } else { -1.0 }
}

/// Fails if a regression model's rounding `noise` reaches its tolerance. Every test would then be
/// borderline, and no verdict could be told from noise.
pub fn check_tolerance(tolerance: Option<f64>, noise: f32) -> Result<()> {
    match tolerance {
        Some(tolerance) if tolerance <= f64::from(noise) => Err(Error::Input(format!(
            "--tolerance {tolerance} is below the model's rounding noise of {noise}: rounding its \
             weights to 16 bits moves its answers by about half that. Give a --tolerance above \
             the noise, or take any large constant out of the targets"
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOGITS: Rule = Rule::TopClass(Head::Logits, 0.0);
    const SIGMOID: Rule = Rule::TopClass(Head::Sigmoid, 0.0);
    const FIRST: Label = Label::Class(0);
    const SECOND: Label = Label::Class(1);

    fn in_half_precision(value: f32) -> f32 {
        half::f16::from_f32(value).to_f32()
    }

    #[test]
    fn ties_and_non_finite_outputs_are_wrong() {
        assert_eq!(LOGITS.margin(&[1.0, 4.0, 2.5], SECOND), 1.5);
        assert!(!LOGITS.is_right(&[4.0, 4.0], FIRST));
        assert!(!LOGITS.is_right(&[f32::INFINITY, 4.0], FIRST));
        assert!(LOGITS.is_right(&[40.0, 30.0], FIRST));
        assert!(!SIGMOID.is_right(&[40.0, 30.0], FIRST));
    }

    #[test]
    fn a_lead_that_the_final_function_rounds_away_is_a_tie() {
        for head in [Head::Softmax, Head::LogSoftmax, Head::Sigmoid] {
            let rule = Rule::TopClass(head, 0.0);
            assert!(!rule.is_right(&[1e-12, 0.0, 0.0], FIRST), "{head:?}");
            assert!(rule.is_right(&[1e-5, 0.0, 0.0], FIRST), "{head:?}");
        }
        assert!(!SIGMOID.is_right(&[1e-12], SECOND));
        assert!(LOGITS.is_right(&[1e-12, 0.0], FIRST));
        assert!(Rule::TopClass(Head::Softmax, 0.0).is_tied(&[2e-4, 0.0], FIRST, in_half_precision));
    }

    #[test]
    fn a_single_output_is_a_binary_classifier_or_a_regressor() {
        assert_eq!(SIGMOID.margin(&[2.0], FIRST), -2.0);
        assert_eq!(SIGMOID.margin(&[2.0], SECOND), 2.0);

        let within = Rule::Within(0.5, Head::Logits);
        let target = Label::Target(1.0);
        assert_eq!(within.margin(&[0.25], target), -0.25);
        assert_eq!(within.margin(&[1.25], target), 0.25);
        assert_eq!(within.margin(&[2.0], target), -0.5);
    }
}
