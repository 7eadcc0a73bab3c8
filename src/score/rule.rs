//! What makes an answer right.

use mutaug_datasets::Label;

use crate::model::{Head, Unary};

/// In float32, a softmax cannot round away a wider margin than this, so it need not be computed then.
const TIE_MARGIN: f32 = 1e-4;

/// How a model's logits are judged against a label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The top class must be the label. With a single output, its sign is the class.
    TopClass(Head),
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

    /// A tie is wrong, also one that only the model's final softmax or sigmoid makes.
    pub fn is_right(self, row: &[f32], label: Label) -> bool {
        let margin = self.margin(row, label);
        let is_tied = margin < TIE_MARGIN && self.is_tied(row, label, |value| value);
        margin > 0.0 && !is_tied && self.sigmoid_lead(row, label) > 0.0
    }

    /// The model's own outputs, after its final softmax or sigmoid.
    pub fn outputs(self, row: &[f32]) -> Vec<f32> {
        let (Self::TopClass(head) | Self::Within(_, head)) = self;
        let mut outputs = row.to_vec();
        head.apply(&mut outputs);
        outputs
    }

    /// Whether the model's own outputs, once `round` has given them their type, fail to tell the label from its rival.
    pub fn is_tied(self, row: &[f32], label: Label, round: fn(f32) -> f32) -> bool {
        let (Self::TopClass(head), Label::Class(class)) = (self, label) else {
            return false;
        };
        let outputs = self.outputs(row);
        match outputs[..] {
            [output] => round(output) == if head == Head::Sigmoid { 0.5 } else { 0.0 },
            _ => round(outputs[class]) == round(outputs[self.rival(row, label)]),
        }
    }

    /// Whether the answer is right by `least_margin`, and would be on any other runtime.
    pub fn is_clearly_right(self, row: &[f32], label: Label, least_margin: f32) -> bool {
        self.margin(row, label) >= least_margin && self.sigmoid_lead(row, label) > 1e-3
    }

    /// The wrong answers that an output can drift to: other classes, or too low (0) and too high (1).
    pub fn rivals(self, outputs: usize, label: Label) -> impl Iterator<Item = usize> {
        let own = if let Label::Class(class) = label {
            Some(class)
        } else {
            None
        };
        (0..outputs.max(2)).filter(move |&rival| Some(rival) != own)
    }

    /// The nearest wrong answer.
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
                tolerance + side(rival) * (self.value(row) - target)
            }
            (_, Label::Class(class)) if row.len() > 1 => row[class] - row[rival],
            _ => side(rival) * row[0],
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
                gradient[0] +=
                    weight * side(rival) * Unary::Sigmoid.derivative(row[0], self.value(row))
            }
            (_, Label::Class(class)) if row.len() > 1 => {
                gradient[class] += weight;
                gradient[rival] -= weight;
            }
            _ => gradient[0] += weight * side(rival),
        }
    }

    /// Whether two models answer differently: another class, or values more than the tolerance apart.
    pub fn disagree(self, a: &[f32], b: &[f32]) -> bool {
        match self {
            Self::TopClass(_) => top_class(a) != top_class(b),
            Self::Within(tolerance, _) => (self.value(a) - self.value(b)).abs() > tolerance,
        }
    }

    fn value(self, row: &[f32]) -> f32 {
        if matches!(self, Self::Within(_, Head::Sigmoid)) {
            Unary::Sigmoid.apply(row[0])
        } else {
            row[0]
        }
    }

    /// The lead after a sigmoid over several classes, as a share of the label's score; otherwise 1.
    fn sigmoid_lead(self, row: &[f32], label: Label) -> f32 {
        match (self, label) {
            (Self::TopClass(Head::Sigmoid), Label::Class(class)) if row.len() > 1 => {
                let [own, rival] =
                    [class, self.rival(row, label)].map(|at| Unary::Sigmoid.apply(row[at]));
                // Runtimes approximate the sigmoid to about 1e-7, so tiny scores tie too.
                (own - rival) / own.max(1e-3)
            }
            _ => 1.0,
        }
    }
}

fn side(rival: usize) -> f32 {
    if rival == 0 { 1.0 } else { -1.0 }
}

/// The first of the highest classes.
pub fn top_class(row: &[f32]) -> usize {
    match row {
        [logit] => usize::from(*logit > 0.0),
        _ => (1..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_and_non_finite_outputs_are_wrong() {
        let (logits, sigmoid) = (Rule::TopClass(Head::Logits), Rule::TopClass(Head::Sigmoid));
        assert_eq!(logits.margin(&[1.0, 4.0, 2.5], Label::Class(1)), 1.5);
        assert!(!logits.is_right(&[4.0, 4.0], Label::Class(0)));
        assert!(!logits.is_right(&[f32::INFINITY, 4.0], Label::Class(0)));
        assert!(logits.is_right(&[40.0, 30.0], Label::Class(0)));
        assert!(!sigmoid.is_right(&[40.0, 30.0], Label::Class(0)));
    }

    #[test]
    fn a_lead_that_the_final_function_rounds_away_is_a_tie() {
        for head in [Head::Softmax, Head::LogSoftmax, Head::Sigmoid] {
            assert!(
                !Rule::TopClass(head).is_right(&[1e-12, 0.0, 0.0], Label::Class(0)),
                "{head:?}"
            );
            assert!(
                Rule::TopClass(head).is_right(&[1e-5, 0.0, 0.0], Label::Class(0)),
                "{head:?}"
            );
        }
        assert!(!Rule::TopClass(Head::Sigmoid).is_right(&[1e-12], Label::Class(1)));
        assert!(Rule::TopClass(Head::Logits).is_right(&[1e-12, 0.0], Label::Class(0)));
        let to_half = |value| half::f16::from_f32(value).to_f32();
        assert!(Rule::TopClass(Head::Softmax).is_tied(&[2e-4, 0.0], Label::Class(0), to_half));
    }

    #[test]
    fn a_single_output_is_a_binary_classifier_or_a_regressor() {
        let binary = Rule::TopClass(Head::Sigmoid);
        assert_eq!(
            [0, 1].map(|class| binary.margin(&[2.0], Label::Class(class))),
            [-2.0, 2.0]
        );
        let within = Rule::Within(0.5, Head::Logits);
        assert_eq!(
            [0.25, 1.25, 2.0].map(|value| within.margin(&[value], Label::Target(1.0))),
            [-0.25, 0.25, -0.5]
        );
    }
}
