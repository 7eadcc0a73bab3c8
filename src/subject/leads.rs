//! How far a model is from its nearest wrong answers. Comparing that between two models shows a
//! change long before any answer flips.

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use crate::task::Task;

/// Classes further down hardly ever take the label's place.
const MAX_RIVALS: usize = 3;
/// Stands for the lead of an output that is not finite, which JSON cannot hold.
const HOPELESS_LEAD: f32 = -1e6;

/// A test on which leads are measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// Its position among the tests that are run.
    pub test: usize,
    /// The wrong answers that are nearest for the model under test, the nearest first.
    pub rivals: Vec<usize>,
    /// Those of the model under test.
    pub leads: Leads,
}

/// What one model makes of one probe. A run stores tens of thousands, so their keys are short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leads {
    /// Its lead over whichever wrong answer is nearest for it.
    #[serde(rename = "m")]
    pub margin: f32,
    /// Its lead over each of the probe's rivals.
    #[serde(rename = "r")]
    pub over_rivals: Vec<f32>,
}

/// All of a classifier's outputs on one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestOutputs {
    pub test: usize,
    /// As [`Task::class_scores`] gives them.
    pub scores: Vec<f32>,
}

impl Probe {
    /// `row` holds the outputs of the model under test.
    pub fn new(test: usize, task: &dyn Task, row: &[f32], label: &Label) -> Self {
        let mut rivals: Vec<usize> = task.rivals(row.len(), label).collect();
        let nearest_first = |a: &usize, b: &usize| {
            let [lead, other] = [*a, *b].map(|rival| task.lead(row, label, rival));
            lead.total_cmp(&other).then(a.cmp(b))
        };
        if rivals.len() > MAX_RIVALS {
            rivals.select_nth_unstable_by(MAX_RIVALS, nearest_first);
            rivals = rivals[..MAX_RIVALS].to_vec();
        }
        rivals.sort_by(nearest_first);
        Self {
            test,
            leads: Leads::of(task, row, label, &rivals),
            rivals,
        }
    }
}

impl Leads {
    pub fn of(task: &dyn Task, row: &[f32], label: &Label, rivals: &[usize]) -> Self {
        let leads = rivals.iter().map(|&rival| task.lead(row, label, rival));
        Self {
            margin: finite(task.margin(row, label)),
            over_rivals: leads.map(finite).collect(),
        }
    }
}

fn finite(lead: f32) -> f32 {
    if lead.is_finite() {
        lead
    } else {
        HOPELESS_LEAD
    }
}
