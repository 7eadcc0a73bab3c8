//! What the reference says about the next version: its loss, and what has changed in it.

use super::baseline::Baseline;
use super::counts::flips;
use super::next_version::{NextVersion, Scores};
use super::pool::RealImages;
use crate::config::Options;
use crate::harm::{
    self, Count, Estimator, Evidence, Observation, Outputs, Pair, RealMargins, Reference, Response,
    Training, WeightChange,
};
use crate::report::{Cause, EstimateBasis, EstimatedDrop};
use crate::subject::Leads;

/// Scores are clipped if this share of the tests, and at least three, reach the highest one.
const MIN_CLIPPED_SHARE: f64 = 0.05;
const MIN_CLIPPED_TESTS: usize = 3;
/// A retraining can favour a class too. A fault in the outputs rules one out only if it is this
/// alike, and so leaves little else.
const MIN_SIMILARITY_OF_WHOLE_CAUSE: f64 = 0.9;

pub struct Assessment {
    pub real: RealMargins,
    /// It holds for a changed copy of the old model, and not for a retraining.
    pub estimate: EstimatedDrop,
    /// The part of it that is in classes without tests, which holds for a retraining too.
    pub untested: EstimatedDrop,
    /// The part that is in classes which a pool lacks, by the tests and the outputs.
    pub beyond_pool: f64,
    pub basis: EstimateBasis,
    pub count: Count,
    pub evidence: Evidence,
    pub causes: Vec<Cause>,
    /// Known for a model file.
    pub weights: Option<WeightChange>,
    training: Training,
    /// What the size of the change alone would cost.
    by_margins: EstimatedDrop,
}

/// There is none without a reference. The `untested` classes are in the old model's order.
pub fn assess(
    baseline: &Baseline,
    next: &NextVersion,
    untested: &[usize],
    real_images: Option<&RealImages>,
    options: &Options,
) -> Option<Assessment> {
    let reference = baseline.reference.as_ref()?;
    let scores = &next.scores;
    let task = &*scores.task;
    let mut margins = reference.margins.clone();
    margins.pool = real_images.and_then(|own| own.margins).or(margins.pool);
    let real = options.harm.real_margins(&margins, task);
    let allowed_drop = options.harm.allowed_drop(task);
    let labels = scores.tests.labels();
    let probes = baseline.probes();
    let leads = Vec::from_iter(probes.iter().map(|&(test, _, probe)| {
        let mut leads = Leads::of(task, &scores.rows[test], &labels[test], &probe.rivals);
        // The model's final function or its type can make a tie of a lead.
        if !next.answers.right[test] {
            leads.margin = leads.margin.min(0.0);
        }
        leads
    }));
    let pairs = probes.iter().zip(&leads);
    let pairs = Vec::from_iter(pairs.map(|(&(_, kind, old), new)| Pair {
        kind,
        old: &old.leads,
        new,
    }));
    let classes: Option<Vec<usize>> = probes
        .iter()
        .map(|&(test, ..)| labels[test].class())
        .collect();
    let evidence = match classes {
        _ if !scores.are_given => Evidence::TopClasses,
        Some(classes) if !harm::are_logits(&pairs, &classes) => match are_clipped(&scores.rows) {
            // The order of the lower classes cannot show where the best two would tie.
            true => Evidence::TopClasses,
            false => Evidence::Order,
        },
        _ => Evidence::Logits,
    };
    let observation = Observation {
        pairs,
        evidence,
        count: Count {
            flips: flips(baseline, next, baseline.real_tests()),
            tests: reference.margins.tests,
        },
        outputs: outputs(reference, scores, evidence, untested),
    };

    let mut met = leads.iter().cloned().map(Some);
    let response = Response {
        on_tests: met.by_ref().take(reference.tests.len()).collect(),
        on_images: met.take(reference.images.len()).collect(),
    };
    let weights = next
        .model
        .as_ref()
        .map(|model| reference.weights.change_in(&model.weights));
    let estimator = Estimator::new(real, allowed_drop);
    let mut assessment = Assessment {
        estimate: estimator.estimate(&observation),
        basis: EstimateBasis {
            allowed_drop,
            smallest_drop: estimator.smallest_drop_in(&observation),
            error_rate: real.error_rate,
            error_rate_source: real.source,
            graded: reference.graded_count(),
            real_images: None,
            has_scores: evidence == Evidence::Logits,
        },
        by_margins: estimator.by_margins(&observation),
        untested: estimator.in_untested_classes(&observation),
        beyond_pool: 0.0,
        count: observation.count,
        causes: harm::causes(reference, &real, &observation, &response, weights),
        training: Training::shown_by(&observation, &real, reference.margins.errors),
        real,
        evidence,
        weights,
    };
    if let Some(images) = real_images {
        assessment.add_real_images(images, baseline, next);
    }
    Some(assessment)
}

impl Assessment {
    /// Where they measure the loss, they replace the estimate. Otherwise they can only raise it.
    fn add_real_images(&mut self, images: &RealImages, baseline: &Baseline, next: &NextVersion) {
        // Of a class that the pool lacks, only the tests know.
        let labels = next.scores.tests.labels();
        let is_unknown = |&test: &usize| {
            !labels[test]
                .classes()
                .iter()
                .any(|own| images.classes.contains(own))
        };
        let unknown = flips(baseline, next, baseline.real_tests().filter(is_unknown));
        let lost = unknown.broken.saturating_sub(unknown.fixed);
        let cost_of_test = (self.count.tests as f64).recip();
        self.beyond_pool = lost as f64 * cost_of_test + self.untested.value;
        let costs = [images.costs.clone(), vec![cost_of_test; lost]].concat();

        let loss = harm::loss_from_costs(&costs, images.usual_cost, self.real.source);
        if images.measure {
            // A retraining that only the tests take for a harmless copy must not get this estimate.
            self.by_margins = self.by_margins.at_least(loss);
            self.estimate = loss.combined(self.untested, |own, untested| own + untested);
            self.basis.smallest_drop = self.basis.smallest_drop.min(self.basis.allowed_drop);
            self.basis.real_images = Some(images.images);
        } else if loss.low > self.estimate.value {
            self.estimate = self.estimate.at_least(loss);
        }
    }

    /// Where the weights are unknown or say nothing clear, the answers decide. With `has_judges`,
    /// the user expects retrainings.
    pub fn shows_retraining(&self, has_judges: bool) -> bool {
        let Training {
            is_copy,
            looks_retrained,
            looks_memorised,
        } = self.training;
        let is_suspected = self.weights == Some(WeightChange::Retrained)
            || has_judges
            || looks_retrained
            || looks_memorised;
        is_suspected && !is_copy && self.may_be_retrained()
    }

    /// Whether release mutants could name a cause that the outputs do not show by themselves.
    pub fn needs_mutants(&self) -> bool {
        self.evidence == Evidence::Logits
            && self.causes.iter().all(|cause| cause.similarity.is_none())
    }

    pub fn shows_memorising(&self) -> bool {
        self.training.looks_memorised && self.may_be_retrained()
    }

    /// Whether its scores are so near the old ones that it does not matter how it was made.
    pub fn is_harmless_copy(&self) -> bool {
        let is_seen_closely = self.evidence == Evidence::Logits || self.training.is_copy;
        is_seen_closely && self.by_margins.high <= self.basis.allowed_drop
    }

    pub fn may_be_retrained(&self) -> bool {
        let is_explained = self.causes.iter().any(|cause| {
            cause.mutant.is_some() || cause.similarity >= Some(MIN_SIMILARITY_OF_WHOLE_CAUSE)
        });
        !is_explained
            && self
                .weights
                .is_none_or(|change| change >= WeightChange::Other)
    }
}

fn outputs(
    reference: &Reference,
    scores: &Scores,
    evidence: Evidence,
    untested: &[usize],
) -> Option<Outputs> {
    let classes = reference.scores.first()?.scores.len();
    let tests = reference.scores.iter().filter_map(|old| {
        let label = scores.tests.labels()[old.test].class()?;
        Some((
            label,
            old.scores.clone(),
            scores.rows[old.test][..classes].to_vec(),
        ))
    });
    let outputs = Outputs::of_logits(tests, untested.to_vec());
    Some(match evidence {
        Evidence::Logits if !outputs.have_floor() => outputs,
        _ if scores.are_given => outputs.by_order(),
        _ => outputs.by_top_class(),
    })
}

/// Logarithms of probabilities end at 0 without being clipped.
fn are_clipped(rows: &[Vec<f32>]) -> bool {
    let highest = rows.iter().flatten().copied().fold(0.0, f32::max);
    let at_limit = rows.iter().filter(|row| row.contains(&highest)).count();
    highest > 0.0
        && at_limit >= MIN_CLIPPED_TESTS
        && at_limit as f64 > MIN_CLIPPED_SHARE * rows.len() as f64
}
