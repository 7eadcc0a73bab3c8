//! The highest output must be the label's. A single output stands for class 1 above its threshold.

use std::collections::BTreeMap;
use std::sync::Arc;

use mutaug_datasets::Label;

use super::scale::{FAR, Scale};
use super::{ModelOutputs, Predicted, Task, TaskKind};
use crate::Result;
use crate::model::{Head, Unary};

/// In float32 a softmax cannot round away a wider margin, so above it no tie is looked for.
const MAX_TIE_MARGIN: f32 = 1e-4;
/// Runtimes approximate the sigmoid differently. A clear answer leads by this share of its score.
const MIN_CLEAR_SIGMOID_LEAD: f32 = 1e-3;
/// Their error is about 1e-7 however small the score, so smaller scores count as this large.
const MIN_SIGMOID_SCORE: f32 = 1e-3;
/// So many logits would hardly all lie between 0 and 1.
const MIN_TELLING_TESTS: usize = 20;
/// A classifier must close this share of the gap between chance and a perfect score.
const MIN_SKILL: f64 = 0.1;
/// In a set of mostly one class, even a good model is near chance, so chance is capped.
const MAX_CHANCE: f64 = 0.5;
/// DeepMetis's confidence for any wrong answer.
const WRONG: f32 = -1.0;

/// The rivals are the other classes.
#[derive(Clone, Copy)]
pub struct Classification {
    head: Head,
    /// As the user gave it.
    threshold: Option<f32>,
    /// The value in the row at which a single output changes its class.
    cut: f32,
}

impl Classification {
    pub const OF_LOGITS: Self = Self {
        head: Head::Logits,
        threshold: None,
        cut: 0.0,
    };

    pub(super) fn new(thresholds: &[f32]) -> Result<Self, String> {
        if thresholds.len() > 1 {
            return Err("--thresholds is for --task multilabel".into());
        }
        Ok(Self {
            threshold: thresholds.first().copied(),
            ..Self::OF_LOGITS
        })
    }

    /// The first of the highest classes.
    fn top_class(&self, row: &[f32]) -> usize {
        match row {
            [logit] => usize::from(*logit > self.cut),
            _ => (1..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }),
        }
    }

    /// The lead after a sigmoid over several classes, as a share of the label's score. It is 1 for
    /// all other models.
    fn sigmoid_lead(&self, row: &[f32], label: &Label) -> f32 {
        if self.head != Head::Sigmoid || row.len() == 1 {
            return 1.0;
        }
        let own = Unary::Sigmoid.apply(row[class_of(label)]);
        let rival = Unary::Sigmoid.apply(row[self.nearest_rival(row, label)]);
        (own - rival) / own.max(MIN_SIGMOID_SCORE)
    }
}

/// Labels are checked when their set is opened.
fn class_of(label: &Label) -> usize {
    label.class().unwrap_or_default()
}

/// The direction in which a single output moves away from the class `rival`.
fn away_from(rival: usize) -> f32 {
    if rival == 0 { 1.0 } else { -1.0 }
}

impl Task for Classification {
    fn kind(&self) -> TaskKind {
        TaskKind::Classify
    }

    fn head(&self) -> Head {
        self.head
    }

    fn with_head(&self, head: Head) -> Arc<dyn Task> {
        Arc::new(Self { head, ..*self })
    }

    fn classes(&self, outputs: usize) -> Option<usize> {
        Some(self.rival_count(outputs))
    }

    fn rival_count(&self, outputs: usize) -> usize {
        outputs.max(2)
    }

    fn is_rival(&self, label: &Label, rival: usize) -> bool {
        rival != class_of(label)
    }

    fn lead(&self, row: &[f32], label: &Label, rival: usize) -> f32 {
        match row {
            [logit] => away_from(rival) * (logit - self.cut),
            _ => row[class_of(label)] - row[rival],
        }
    }

    fn add_lead_gradient(
        &self,
        row: &[f32],
        label: &Label,
        rival: usize,
        weight: f32,
        gradient: &mut [f32],
    ) {
        if row.len() == 1 {
            gradient[0] += weight * away_from(rival);
        } else {
            gradient[class_of(label)] += weight;
            gradient[rival] -= weight;
        }
    }

    fn answer(&self, row: &[f32]) -> Label {
        Label::Class(self.top_class(row))
    }

    /// A tie is wrong, even one that only the model's final softmax or sigmoid makes.
    fn is_right(&self, row: &[f32], label: &Label) -> bool {
        let margin = self.margin(row, label);
        let is_tied = margin < MAX_TIE_MARGIN && self.is_tied(row, label, |value| value);
        margin > 0.0 && !is_tied && self.sigmoid_lead(row, label) > 0.0
    }

    fn is_clearly_right(&self, row: &[f32], label: &Label, min_margin: f32) -> bool {
        self.margin(row, label) >= min_margin
            && self.sigmoid_lead(row, label) > MIN_CLEAR_SIGMOID_LEAD
    }

    fn is_tied(&self, row: &[f32], label: &Label, round: fn(f32) -> f32) -> bool {
        let outputs = self.head.applied(row);
        if let [output] = outputs[..] {
            return round(output) == self.head.applied(&[self.cut])[0];
        }
        round(outputs[class_of(label)]) == round(outputs[self.nearest_rival(row, label)])
    }

    fn class_scores(&self, row: &[f32]) -> Option<Vec<f32>> {
        Some(match row {
            [logit] => vec![0.0, logit - self.cut],
            _ => row.to_vec(),
        })
    }

    /// The lead of the label's probability over the next one.
    fn confidence(&self, row: &[f32], label: &Label) -> f32 {
        let probabilities = match row {
            // The difference between the probabilities of the two classes.
            [logit] => vec![(logit / 2.0).tanh()],
            _ => Head::Softmax.applied(row),
        };
        let lead = self.margin(&probabilities, label);
        if lead > 0.0 { lead } else { WRONG }
    }

    /// Chance is the accuracy that the answers would have if they had nothing to do with the images.
    fn has_skill(
        &self,
        accuracy: f64,
        labels: &[Label],
        answers: &[Label],
        outputs: usize,
    ) -> bool {
        let mut labelled: BTreeMap<usize, f64> = BTreeMap::new();
        for label in labels {
            *labelled.entry(class_of(label)).or_default() += 1.0;
        }
        let matches = answers.iter().map(class_of);
        let matching_pairs: f64 = matches.filter_map(|class| labelled.get(&class)).sum();
        let all_pairs = (labels.len() as f64).powi(2);
        let least_chance = 1.0 / self.rival_count(outputs) as f64;
        let chance = (matching_pairs / all_pairs).clamp(least_chance, MAX_CHANCE);
        accuracy > chance + MIN_SKILL * (1.0 - chance)
    }

    fn deciding_flags(&self, outputs: usize) -> Option<&'static str> {
        (outputs == 1).then_some("--output-kind and --threshold")
    }

    fn thresholds(&self, outputs: usize) -> Vec<f32> {
        let threshold = self.threshold.unwrap_or(self.head.applied(&[self.cut])[0]);
        Vec::from_iter((outputs == 1).then_some(threshold))
    }

    fn for_model(&self, model: &ModelOutputs) -> Result<Arc<dyn Task>> {
        let count = model.count;
        let can_tell =
            model.labels.len() >= MIN_TELLING_TESTS || model.labels.contains(&Label::Class(0));
        let are_probabilities = model.are_probabilities(count == 1 && can_tell)?;
        let cut = match self.threshold {
            threshold if count == 1 => model.cut(threshold, are_probabilities)?,
            None => 0.0,
            Some(_) => {
                return Err(model.refusal(format!(
                    "--threshold needs a model with one output value, or --task multilabel, and \
                     this has {count}"
                )));
            }
        };
        Ok(Self { cut, ..*self }.with_head(model.head))
    }

    /// A row may also hold only the top class.
    fn read_predictions(
        &self,
        mut rows: Vec<Vec<f32>>,
        labels: &[Label],
        outputs: Option<usize>,
    ) -> Result<Predicted, String> {
        let width = rows[0].len();
        let last_labelled = labels.iter().map(class_of).max().unwrap_or(0);
        let least_classes = self.rival_count(last_labelled + 1);
        let classes = outputs.map(|outputs| self.rival_count(outputs));
        let is_binary = classes.unwrap_or(least_classes) == 2;
        let is_zero_or_one = |row: &Vec<f32>| row[0] == 0.0 || row[0] == 1.0;
        let has_scores = width > 1 || (is_binary && !rows.iter().all(is_zero_or_one));
        let scored = self.rival_count(width);
        let mut task = Self::OF_LOGITS;
        if !has_scores {
            for (test, (row, label)) in rows.iter_mut().zip(labels).enumerate() {
                *row = top_class_row(row[0], label, classes, least_classes).ok_or(format!(
                    "the prediction {} for test {test} is no class of the model; give its index, \
                     counted from 0, or a score for each class",
                    row[0]
                ))?;
            }
        } else if scored < least_classes || classes.is_some_and(|classes| classes != scored) {
            return Err(format!(
                "it has {width} scores for each test, but the model has {} classes; give a score \
                 for each, or only the top class",
                classes.unwrap_or(least_classes)
            ));
        } else if width == 1 {
            let scale = Scale::of(&rows);
            scale.convert(&mut rows);
            task.cut = self.threshold.map_or(0.0, |value| scale.cut_at(value));
        }
        Ok(Predicted {
            task: Arc::new(task),
            rows,
            has_scores,
        })
    }
}

/// Scores that put `class` first, and the label next. If the number of `classes` is unknown, one
/// column stands for all that the labels lack.
fn top_class_row(
    class: f32,
    label: &Label,
    classes: Option<usize>,
    labelled: usize,
) -> Option<Vec<f32>> {
    let end = classes.map_or(f32::INFINITY, |classes| classes as f32);
    if class.fract() != 0.0 || !(0.0..end).contains(&class) {
        return None;
    }
    let mut row = vec![0.0; classes.unwrap_or(labelled + 1)];
    let last = row.len() - 1;
    *row.get_mut(class_of(label))? = FAR;
    row[(class as usize).min(last)] = 2.0 * FAR;
    Some(row)
}
