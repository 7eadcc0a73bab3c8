//! The choice of a task.

use std::sync::Arc;

use mutaug_datasets::LabelKind;

use super::Task;
use super::classification::Classification;
use super::kind::TaskKind;
use super::multi_label::MultiLabel;
use super::places::DetectorOptions;
use super::regression::Regression;

/// What the user says about the task.
#[derive(Clone, Debug, Default)]
pub struct TaskOptions {
    pub kind: Option<TaskKind>,
    pub tolerance: Option<f64>,
    /// None, one for all outputs, or one for each.
    pub thresholds: Vec<f32>,
    pub detector: DetectorOptions,
    pub has_masks: bool,
}

impl TaskOptions {
    /// The kind of label to read. Nothing leaves that to the set.
    pub fn labels(&self) -> Option<LabelKind> {
        let by_flags = (self.tolerance.map(|_| LabelKind::Target))
            .or(self.detector.detector.map(|_| LabelKind::Boxes))
            .or(self.has_masks.then_some(LabelKind::Mask));
        self.kind.map(TaskKind::labels).or(by_flags)
    }

    /// The task for a set with such `labels`, before [`Task::for_model`] has fitted it.
    pub fn task(&self, labels: LabelKind) -> Result<Arc<dyn Task>, String> {
        let kind = self.kind.unwrap_or(match self.labels().unwrap_or(labels) {
            LabelKind::Class => TaskKind::Classify,
            LabelKind::Target => TaskKind::Regress,
            LabelKind::Tags => TaskKind::Multilabel,
            LabelKind::Boxes => TaskKind::Detect,
            LabelKind::Mask => TaskKind::Segment,
        });
        if self.tolerance.is_some() && kind.labels() != LabelKind::Target {
            let name = kind.name();
            return Err(format!(
                "--tolerance is for regression, and not for --task {name}"
            ));
        }
        Ok(match kind {
            TaskKind::Classify => Arc::new(Classification::new(&self.thresholds)?),
            TaskKind::Regress => Arc::new(Regression::new(self.tolerance)?),
            TaskKind::Multilabel => Arc::new(MultiLabel::new(&self.thresholds)),
            TaskKind::Detect | TaskKind::Segment => {
                return Err(
                    "mutaug trains no detectors or segmenters; train it with your own code".into(),
                );
            }
        })
    }
}
