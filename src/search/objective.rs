//! What every strategy is after: the healthy models are right by a margin, and the mutant is wrong.

use std::ops::Range;
use std::sync::Arc;

use mutaug_datasets::Label;

use super::many_parts::ManyParts;
use super::margins::Margins;
use crate::task::Task;

/// Unseen healthy models are expected to stay within this many of the guides' standard deviations.
/// With ten guides, one in a hundred does not. Each such failure widens the limits of `verify`.
const DEVIATIONS: f32 = 3.0;
/// Added to the lead that a mutant has lost, so that the nearest rival wins where it has lost
/// nothing. It also keeps the healthy lead from dividing by zero.
const MIN_LEAD: f32 = 1e-3;
/// The position of the model under test among the members.
const MODEL: usize = 0;

/// Reads the outputs on one image. These hold a row for each member: the model under test, then its
/// healthy guides, and then the mutant's guides.
pub struct Objective {
    pub task: Arc<dyn Task>,
    /// The length of a row.
    pub width: usize,
    /// The model and its healthy guides.
    healthy: Range<usize>,
    pub mutants: Range<usize>,
    least_margin: f32,
}

/// A wrong answer that the mutant could be pushed to.
#[derive(Clone, Copy)]
pub struct Rival {
    /// As the task numbers it.
    pub answer: usize,
    /// The share of the healthy lead over this answer that the mutant has lost already.
    pub promise: f32,
}

impl Objective {
    pub fn new(
        task: Arc<dyn Task>,
        width: usize,
        healthy_guides: usize,
        mutant_guides: usize,
        least_margin: f32,
    ) -> Self {
        let healthy = 1 + healthy_guides;
        Self {
            task,
            width,
            healthy: 0..healthy,
            mutants: healthy..healthy + mutant_guides,
            least_margin,
        }
    }

    /// Present if a photo has many parts. There are no guides then but the model and the mutant.
    pub fn many_parts(&self) -> Option<ManyParts<'_>> {
        Some(ManyParts {
            parts: self.task.parts()?,
            least_margin: self.least_margin,
        })
    }

    pub fn row<'a>(&self, outputs: &'a [f32], member: usize) -> &'a [f32] {
        &outputs[member * self.width..][..self.width]
    }

    /// The margin of the model, and then that of each healthy guide.
    pub fn healthy_margins(&self, outputs: &[f32], label: &Label) -> Vec<f32> {
        self.healthy
            .clone()
            .map(|member| self.task.margin(self.row(outputs, member), label))
            .collect()
    }

    /// `rival` is the wrong answer that the mutant is being pushed to.
    pub fn margins(&self, outputs: &[f32], label: &Label, rival: usize) -> Margins {
        if let Some(parts) = self.many_parts() {
            let mutant = self
                .mutants
                .clone()
                .next()
                .map(|own| self.row(outputs, own));
            return parts.margins(self.row(outputs, MODEL), mutant, label);
        }
        let healthy = self.healthy_margins(outputs, label);
        let guides = ExpectedMargin::of(&healthy[MODEL + 1..]);
        let healthy_margin = guides.value.min(healthy[MODEL]);
        let mutant_margin = if self.mutants.is_empty() {
            healthy_margin
        } else {
            self.mean_lead(outputs, label, rival, self.mutants.clone())
        };
        Margins {
            healthy_margin,
            mutant_margin,
            lowest: healthy.into_iter().fold(f32::INFINITY, f32::min),
        }
    }

    /// Whether the model and every healthy guide are right by the `least_margin`.
    pub fn is_clearly_right(&self, outputs: &[f32], label: &Label, least_margin: f32) -> bool {
        self.healthy.clone().all(|member| {
            self.task
                .is_clearly_right(self.row(outputs, member), label, least_margin)
        })
    }

    /// Without a mutant, this is the nearest wrong answer.
    pub fn most_promising_rival(&self, outputs: &[f32], label: &Label) -> Rival {
        self.task
            .rivals(self.width, label)
            .map(|answer| Rival {
                answer,
                promise: self.promise(outputs, label, answer),
            })
            .filter(|rival| rival.promise.is_finite())
            .max_by(|a, b| a.promise.total_cmp(&b.promise))
            .unwrap_or_else(|| Rival {
                answer: self.task.nearest_rival(self.row(outputs, MODEL), label),
                promise: f32::MIN,
            })
    }

    /// Adds the gradient of the mutant margin. Here `outputs` holds the mutant's guides alone.
    pub fn add_mutant_gradient(
        &self,
        outputs: &[f32],
        label: &Label,
        rival: usize,
        gradient: &mut [f32],
    ) {
        let weight = 1.0 / self.mutants.len() as f32;
        for member in 0..self.mutants.len() {
            let row = self.row(outputs, member);
            let gradient = &mut gradient[member * self.width..];
            self.task
                .add_lead_gradient(row, label, rival, weight, gradient);
        }
    }

    /// Adds the gradient of the healthy margin.
    pub fn add_healthy_gradient(&self, outputs: &[f32], label: &Label, gradient: &mut [f32]) {
        let healthy = self.healthy_margins(outputs, label);
        let guides = ExpectedMargin::of(&healthy[MODEL + 1..]);
        // The healthy margin is the lower of the model's and the guides', so only that one counts.
        let weights = if healthy[MODEL] <= guides.value {
            vec![1.0]
        } else {
            [&[0.0], &guides.gradient[..]].concat()
        };
        for (member, weight) in weights.into_iter().enumerate() {
            let row = self.row(outputs, member);
            let rival = self.task.nearest_rival(row, label);
            let gradient = &mut gradient[member * self.width..];
            self.task
                .add_lead_gradient(row, label, rival, weight, gradient);
        }
    }

    fn promise(&self, outputs: &[f32], label: &Label, rival: usize) -> f32 {
        if let Some(parts) = self.many_parts() {
            return parts.promise(self.row(outputs, MODEL), label);
        }
        let healthy_lead = self.mean_lead(outputs, label, rival, self.healthy.clone());
        let mutant_lead = if self.mutants.is_empty() {
            healthy_lead
        } else {
            self.mean_lead(outputs, label, rival, self.mutants.clone())
        };
        let lost = healthy_lead - mutant_lead;
        (lost + MIN_LEAD) / healthy_lead.max(MIN_LEAD)
    }

    fn mean_lead(
        &self,
        outputs: &[f32],
        label: &Label,
        rival: usize,
        members: Range<usize>,
    ) -> f32 {
        let count = members.len() as f32;
        let leads = members.map(|member| self.task.lead(self.row(outputs, member), label, rival));
        leads.sum::<f32>() / count
    }
}

/// The margin that the healthy guides lead us to expect of an unseen healthy model: their mean less
/// some deviations, or their lowest if that is less.
struct ExpectedMargin {
    value: f32,
    /// By the guides' margins. The deviation is held fixed, or the search would shrink it among the
    /// guides and among no other models.
    gradient: Vec<f32>,
}

impl ExpectedMargin {
    fn of(margins: &[f32]) -> Self {
        let guides = 0..margins.len();
        let Some(lowest) = guides
            .clone()
            .min_by(|&a, &b| margins[a].total_cmp(&margins[b]))
        else {
            return Self {
                value: f32::INFINITY,
                gradient: Vec::new(),
            };
        };
        let count = margins.len() as f32;
        let mean = margins.iter().sum::<f32>() / count;
        let squares: f32 = margins.iter().map(|margin| (margin - mean).powi(2)).sum();
        let deviation = (squares / (count - 1.0).max(1.0)).sqrt();
        let expected = mean - DEVIATIONS * deviation;
        if expected <= margins[lowest] {
            Self {
                value: expected,
                gradient: vec![1.0 / count; margins.len()],
            }
        } else {
            Self {
                value: margins[lowest],
                gradient: guides.map(|guide| f32::from(guide == lowest)).collect(),
            }
        }
    }
}
