//! What the run's reference says about the next version: its loss, and what has changed in it.

use super::next_version::NextVersion;
use super::stored_run::StoredRun;
use crate::config::Options;
use crate::harm::{
    self, Estimator, Flips, MIN_GRADED_IMAGES, Observed, RealMargins, Response, WeightChange,
};
use crate::report::{Cause, EstimateBasis, EstimatedDrop, NoEstimate};

pub struct Assessment {
    pub estimate: Result<Estimate, NoEstimate>,
    pub causes: Vec<Cause>,
}

pub struct Estimate {
    pub drop: EstimatedDrop,
    pub basis: EstimateBasis,
}

pub fn assess(run: &StoredRun, next: &NextVersion, options: &Options) -> Assessment {
    let Some(reference) = &run.reference else {
        return Assessment {
            estimate: Err(NoEstimate::TooFewGraded(0)),
            causes: Vec::new(),
        };
    };
    let answers = &next.answers;
    let original = run.report.tests.original;
    let leads = answers.leads.split_at_checked(reference.tests.len());
    let response = leads.map(|(on_tests, on_images)| Response {
        on_tests: on_tests.iter().cloned().map(Some).collect(),
        on_images: on_images.iter().cloned().map(Some).collect(),
    });
    let right: Vec<bool> = run
        .probes()
        .iter()
        .map(|probe| answers.right[probe.test])
        .collect();
    let observed = match &response {
        Some(response) => Observed::Scores(response),
        None => Observed::TopClasses(&right),
    };
    let weights = match &next.model {
        Some(model) if model.has_other_classes => Some(WeightChange::Retrained),
        Some(model) => Some(reference.weights.change_in(&model.weights)),
        None => None,
    };
    let given = &options.given;
    let real = RealMargins::new(&reference.margins, given.accuracy, given.tolerance);
    let estimator = Estimator::new(reference, real);
    let causes = harm::causes(reference, &real, observed, weights);

    let graded = reference.graded_count();
    let estimate = if graded < MIN_GRADED_IMAGES {
        Err(NoEstimate::TooFewGraded(graded))
    } else if weights == Some(WeightChange::Retrained) && !estimator.is_near_copy(observed) {
        Err(NoEstimate::Retrained)
    } else {
        Ok(Estimate {
            drop: estimator.estimate(observed, flips(run, next, 0..original)),
            basis: EstimateBasis {
                allowed_drop: options.allowed_drop,
                smallest_drop: estimator.smallest_drop(response.is_some()),
                error_rate: real.error_rate,
                error_rate_source: real.source,
                graded,
                has_scores: response.is_some(),
            },
        })
    };
    Assessment { estimate, causes }
}

/// The `tests` whose answer has turned wrong, and those whose answer has turned right.
pub fn flips(run: &StoredRun, next: &NextVersion, tests: impl Iterator<Item = usize>) -> Flips {
    let mut flips = Flips::default();
    for test in tests {
        match (run.had_failed(test), next.answers.right[test]) {
            (false, false) => flips.broken += 1,
            (true, true) => flips.fixed += 1,
            _ => {}
        }
    }
    flips
}
