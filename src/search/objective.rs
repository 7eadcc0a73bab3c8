//! What every strategy is after: healthy guides right by a margin, mutant guides wrong.

use std::ops::Range;

use mutaug_datasets::Label;

use crate::score::Rule;

/// Unseen healthy models are expected to stay within this many of the guides' standard deviations.
const CAUTION: f32 = 2.0;

/// Reads the outputs of the model, its healthy guides and the mutant guides, in that order.
pub struct Objective {
    pub rule: Rule,
    pub width: usize,
    pub healthy: Range<usize>,
    pub mutants: Range<usize>,
}

/// Where one candidate stands.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// The margin that unseen healthy models can be expected to keep. It must stay above the least one.
    pub safety: f32,
    /// The mutant guides' mean margin, which should be negative. Without mutants, the safety.
    pub exposure: f32,
    /// The least margin of the model and the healthy guides.
    pub margin: f32,
}

impl Objective {
    fn row<'a>(&self, outputs: &'a [f32], member: usize) -> &'a [f32] {
        &outputs[member * self.width..][..self.width]
    }

    pub fn margins(&self, outputs: &[f32], label: Label, members: Range<usize>) -> Vec<f32> {
        members
            .map(|member| self.rule.margin(self.row(outputs, member), label))
            .collect()
    }

    /// `rival` is the wrong answer that the mutants are being pushed to.
    pub fn standing(&self, outputs: &[f32], label: Label, rival: usize) -> Standing {
        let margins = self.margins(outputs, label, 0..self.healthy.end);
        let safety = self.cautious_margin(&margins[1..]).0.min(margins[0]);
        let exposure = if self.mutants.is_empty() {
            safety
        } else {
            self.mean_lead(outputs, label, rival, self.exposed())
        };
        Standing {
            safety,
            exposure,
            margin: margins.into_iter().fold(f32::INFINITY, f32::min),
        }
    }

    pub fn is_clearly_right(&self, outputs: &[f32], label: Label, least_margin: f32) -> bool {
        (0..self.healthy.end).all(|member| {
            self.rule
                .is_clearly_right(self.row(outputs, member), label, least_margin)
        })
    }

    /// The wrong answer in whose direction the mutants have already lost the largest share of the
    /// healthy lead, and that share. Without mutants it is the nearest one.
    pub fn most_promising_rival(&self, outputs: &[f32], label: Label) -> (usize, f32) {
        let promise = |rival: usize| {
            let healthy = self.mean_lead(outputs, label, rival, 0..self.healthy.end);
            let lost = healthy - self.mean_lead(outputs, label, rival, self.exposed());
            // The constant makes the nearest rival win where the mutants have lost nothing.
            (rival, (lost + 1e-3) / healthy.max(1e-3))
        };
        let finite = self
            .rule
            .rivals(self.width, label)
            .map(promise)
            .filter(|(_, promise)| promise.is_finite());
        finite
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((self.rule.rival(self.row(outputs, 0), label), f32::MIN))
    }

    /// Here the outputs are those of the mutant guides alone.
    pub fn add_exposure_gradient(
        &self,
        outputs: &[f32],
        label: Label,
        rival: usize,
        gradient: &mut [f32],
    ) {
        for member in 0..self.mutants.len() {
            let weight = 1.0 / self.mutants.len() as f32;
            self.rule.add_lead_gradient(
                self.row(outputs, member),
                label,
                rival,
                weight,
                &mut gradient[member * self.width..],
            );
        }
    }

    pub fn add_safety_gradient(&self, outputs: &[f32], label: Label, gradient: &mut [f32]) {
        let margins = self.margins(outputs, label, 0..self.healthy.end);
        let (cautious, weights) = self.cautious_margin(&margins[1..]);
        let weights = if margins[0] <= cautious {
            vec![1.0]
        } else {
            [&[0.0], &weights[..]].concat()
        };
        for (member, weight) in weights.into_iter().enumerate() {
            let row = self.row(outputs, member);
            self.rule.add_lead_gradient(
                row,
                label,
                self.rule.rival(row, label),
                weight,
                &mut gradient[member * self.width..],
            );
        }
    }

    fn exposed(&self) -> Range<usize> {
        if self.mutants.is_empty() {
            0..self.healthy.end
        } else {
            self.mutants.clone()
        }
    }

    fn mean_lead(&self, outputs: &[f32], label: Label, rival: usize, members: Range<usize>) -> f32 {
        let count = members.len() as f32;
        members
            .map(|member| self.rule.lead(self.row(outputs, member), label, rival))
            .sum::<f32>()
            / count
    }

    /// The guides' mean margin less some deviations, and its gradient by their margins. The spread
    /// is held fixed, or the search would shrink it on the guides and on no one else.
    fn cautious_margin(&self, margins: &[f32]) -> (f32, Vec<f32>) {
        let count = margins.len() as f32;
        let Some(lowest) = (0..margins.len()).min_by(|&a, &b| margins[a].total_cmp(&margins[b]))
        else {
            return (f32::INFINITY, Vec::new());
        };
        let mean = margins.iter().sum::<f32>() / count;
        let deviation = (margins
            .iter()
            .map(|margin| (margin - mean).powi(2))
            .sum::<f32>()
            / (count - 1.0).max(1.0))
        .sqrt();
        match mean - CAUTION * deviation {
            cautious if cautious <= margins[lowest] => (cautious, vec![1.0 / count; margins.len()]),
            _ => (
                margins[lowest],
                (0..margins.len())
                    .map(|member| f32::from(member == lowest))
                    .collect(),
            ),
        }
    }
}
