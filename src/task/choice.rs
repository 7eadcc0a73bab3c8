//! The choice of a task.

use std::sync::Arc;

use mutaug_datasets::LabelKind;

use super::Task;
use super::classification::Classification;
use super::kind::TaskKind;
use super::multi_label::MultiLabel;
use super::regression::Regression;

/// What the user says about the task.
#[derive(Clone, Debug, Default)]
pub struct TaskOptions {
    pub kind: Option<TaskKind>,
    pub tolerance: Option<f64>,
    /// None, one for all outputs, or one for each.
    pub thresholds: Vec<f32>,
}

impl TaskOptions {
    /// The kind of label to read. Nothing leaves that to the set.
    pub fn labels(&self) -> Option<LabelKind> {
        let by_flags = self.tolerance.map(|_| LabelKind::Target);
        self.kind.map(TaskKind::labels).or(by_flags)
    }

    /// The task for a set with such `labels`, before [`Task::for_model`] has fitted it.
    pub fn task(&self, labels: LabelKind) -> Result<Arc<dyn Task>, String> {
        let kind = self.kind.unwrap_or(match self.labels().unwrap_or(labels) {
            LabelKind::Class => TaskKind::Classify,
            LabelKind::Target => TaskKind::Regress,
            LabelKind::Tags => TaskKind::Multilabel,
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
        })
    }
}
