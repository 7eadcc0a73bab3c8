//! Each output must be above its threshold if the image shows its class, and below it otherwise.

use std::sync::Arc;

use mutaug_datasets::Label;

use super::scale::{FAR, Scale};
use super::{ModelOutputs, Movement, Predicted, Task, TaskKind};
use crate::Result;
use crate::model::Head;

/// A model must remove this share of the mistakes of one that always gives the likelier answer for
/// each class.
const MIN_SKILL: f64 = 0.1;

/// Each class is a part of the image, and its rival is the wrong side of its threshold.
#[derive(Clone)]
pub struct MultiLabel {
    head: Head,
    /// As the user gave them: none, one for all outputs, or one for each.
    thresholds: Vec<f32>,
    /// The same as values in a row.
    cuts: Vec<f32>,
}

impl MultiLabel {
    pub fn new(thresholds: &[f32]) -> Self {
        Self {
            head: Head::Logits,
            thresholds: thresholds.to_vec(),
            cuts: Vec::new(),
        }
    }

    fn cut(&self, class: usize) -> f32 {
        for_class(&self.cuts, class).unwrap_or(0.0)
    }

    /// An output that is not finite leaves no class right.
    fn right_classes(&self, row: &[f32], label: &Label) -> impl Iterator<Item = usize> {
        let is_finite = row.iter().all(|output| output.is_finite());
        (0..row.len()).filter(move |&class| is_finite && self.lead(row, label, class) > 0.0)
    }

    fn check_width(&self, outputs: usize, labels: &[Label]) -> Result<(), String> {
        let thresholds = self.thresholds.len();
        if thresholds > 1 && thresholds != outputs {
            return Err(format!(
                "it has {outputs} outputs, and --thresholds has {thresholds}; give one for each"
            ));
        }
        match labels.iter().flat_map(Label::classes).max() {
            Some(&last) if last >= outputs => Err(format!(
                "it has {outputs} outputs, and the tests have a class {last}; several labels for \
                 an image take a score for each class"
            )),
            _ => Ok(()),
        }
    }
}

fn for_class(values: &[f32], class: usize) -> Option<f32> {
    values.get(class).or(values.first()).copied()
}

/// The direction in which the output for `class` moves away from its wrong side.
fn direction(label: &Label, class: usize) -> f32 {
    match label.classes().contains(&class) {
        true => 1.0,
        false => -1.0,
    }
}

impl Task for MultiLabel {
    fn kind(&self) -> TaskKind {
        TaskKind::Multilabel
    }

    fn head(&self) -> Head {
        self.head
    }

    fn with_head(&self, head: Head) -> Arc<dyn Task> {
        Arc::new(Self {
            head,
            ..self.clone()
        })
    }

    fn classes(&self, outputs: usize) -> Option<usize> {
        Some(outputs)
    }

    fn rival_count(&self, outputs: usize) -> usize {
        outputs
    }

    fn lead(&self, row: &[f32], label: &Label, class: usize) -> f32 {
        direction(label, class) * (row[class] - self.cut(class))
    }

    fn add_lead_gradient(
        &self,
        _row: &[f32],
        label: &Label,
        class: usize,
        weight: f32,
        gradient: &mut [f32],
    ) {
        gradient[class] += weight * direction(label, class);
    }

    fn answer(&self, row: &[f32]) -> Label {
        Label::tags((0..row.len()).filter(|&class| row[class] > self.cut(class)))
    }

    fn margin_at_stake(&self, row: &[f32], label: &Label) -> Option<f32> {
        let right = self.right_classes(row, label);
        let leads = right.map(|class| self.lead(row, label, class));
        leads.reduce(f32::min)
    }

    fn lost_margin(&self, model: &[f32], mutant: &[f32], label: &Label) -> Option<f32> {
        let is_kept =
            |class: usize| mutant[class].is_finite() && self.lead(mutant, label, class) > 0.0;
        let right = self.right_classes(model, label);
        let lost = right.filter(|&class| !is_kept(class));
        let leads = lost.map(|class| self.lead(model, label, class));
        leads.reduce(f32::max)
    }

    /// Whatever leaves the frame may take a class with it.
    fn moved(&self, label: &Label, movement: &Movement) -> Option<Label> {
        (!movement.cuts_off_content()).then(|| label.clone())
    }

    fn allows_geometry(&self, has_plain_background: bool) -> bool {
        has_plain_background
    }

    /// With many classes a good model gets few images wholly right, so single classes are counted.
    fn has_skill(
        &self,
        _accuracy: f64,
        labels: &[Label],
        answers: &[Label],
        outputs: usize,
    ) -> bool {
        let (mut mistakes, mut blind_mistakes) = (0, 0);
        for class in 0..outputs {
            let has = |label: &Label| label.classes().contains(&class);
            let shown = labels.iter().filter(|label| has(label)).count();
            blind_mistakes += shown.min(labels.len() - shown);
            let pairs = labels.iter().zip(answers);
            mistakes += pairs
                .filter(|(label, answer)| has(label) != has(answer))
                .count();
        }
        mistakes as f64 <= (1.0 - MIN_SKILL) * blind_mistakes as f64
    }

    fn deciding_flags(&self, _outputs: usize) -> Option<&'static str> {
        Some("--output-kind and --threshold")
    }

    fn in_words(&self) -> Option<String> {
        Some("in every one of their labels".into())
    }

    fn thresholds(&self, outputs: usize) -> Vec<f32> {
        let own = |class| self.head.applied(&[self.cut(class)])[0];
        Vec::from_iter((0..outputs).map(|at| for_class(&self.thresholds, at).unwrap_or(own(at))))
    }

    fn for_model(&self, model: &ModelOutputs) -> Result<Arc<dyn Task>> {
        if matches!(model.head, Head::Softmax | Head::LogSoftmax) {
            return Err(model.refusal(
                "it ends in a softmax, which picks one class, and the tests are read as having \
                 several; give each test one class",
            ));
        }
        self.check_width(model.count, model.labels)
            .map_err(|cause| model.refusal(cause))?;
        let are_probabilities = model.are_probabilities(true)?;
        let cut = |class| model.cut(for_class(&self.thresholds, class), are_probabilities);
        Ok(Arc::new(Self {
            head: model.head,
            thresholds: self.thresholds.clone(),
            cuts: (0..model.count).map(cut).collect::<Result<_>>()?,
        }))
    }

    /// A row holds logits, probabilities, or only 0 and 1.
    fn read_predictions(
        &self,
        mut rows: Vec<Vec<f32>>,
        labels: &[Label],
        outputs: Option<usize>,
    ) -> Result<Predicted, String> {
        self.check_width(rows[0].len(), labels)?;
        let mut scores = rows.iter().flatten();
        let has_scores = !scores.all(|&score| score == 0.0 || score == 1.0);
        let mut task = Self::new(&self.thresholds);
        if has_scores {
            let scale = Scale::of_separate(&rows);
            scale.convert(&mut rows);
            task.cuts = Vec::from_iter(self.thresholds.iter().map(|&own| scale.cut_at(own)));
        } else {
            for score in rows.iter_mut().flatten() {
                *score = if *score == 1.0 { FAR } else { -FAR };
            }
        }
        Ok(Predicted {
            has_scores,
            ..Predicted::of_scores(Arc::new(task), rows, outputs)?
        })
    }
}
