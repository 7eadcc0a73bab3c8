//! Gathers the grounds for a verdict, and records it.

use std::time::{Instant, SystemTime};

use super::assessment::{Assessment, assess};
use super::baseline::Baseline;
use super::classes::Classes;
use super::decision::Grounds;
use super::limits::{self, Standard};
use super::next_version::NextVersion;
use super::pool::{OnPool, RealImages};
use super::{Choices, counts, healthy, reach, resemblance};
use crate::config::Options;
use crate::harm::WeightChange;
use crate::observer::Observer;
use crate::report::{Accuracies, Decision, Provenance, ReleaseRule, TestGroup, Verification};
use crate::store::InputPaths;
use crate::{Error, Result};

pub struct Judge<'a> {
    pub next: &'a NextVersion,
    pub on_pool: Option<&'a OnPool>,
    pub options: &'a Options,
    pub choices: Choices,
    pub start: Instant,
    pub observer: &'a dyn Observer,
}

/// The groups of tests with their limits.
struct Limits {
    groups: Vec<TestGroup>,
    healthy_models: usize,
    /// As in [`Grounds`].
    of_healthy: Option<Option<f64>>,
}

impl Judge<'_> {
    pub fn verdict(&self, baseline: &mut Baseline) -> Result<Verification> {
        let Self {
            next,
            options,
            choices,
            ..
        } = *self;
        let allowed_drop = options.harm.allowed_drop(&*next.scores.task);
        let real = match self.on_pool {
            Some(on_pool) => Some(on_pool.real_images(allowed_drop)),
            None => RealImages::of_run(baseline, next),
        };
        let real = real.as_ref();
        let classes = Classes::of(baseline, next, real, choices.tested_classes_only);
        let assessment = assess(baseline, next, &classes.claimed, real, options);
        let is_retrained = self.is_retrained(baseline, assessment.as_ref());
        let limits = self.limits(baseline, is_retrained, assessment.as_ref())?;

        let grounds = Grounds {
            assessment: assessment.as_ref(),
            allowed_drop,
            disagreements: self.on_pool.and_then(OnPool::labelled),
            is_strict: choices.is_strict,
            is_retrained,
            groups: &limits.groups,
            healthy_limits: limits.of_healthy,
            non_finite: (0..next.tests.len())
                .filter(|&test| !next.answers.is_finite(test))
                .count(),
            classes: &classes,
            has_scores: next.scores.are_given,
            images: Some(next.tests.len()).filter(|_| !next.is_file_of(baseline)),
        };
        let (checks, drop) = (grounds.checks(), grounds.drop());
        let verdict = checks
            .iter()
            .map(|check| check.verdict)
            .max()
            .unwrap_or(Decision::Undecided);

        let mut causes = Vec::new();
        if let Some(assessment) = assessment.as_ref().filter(|_| !is_retrained) {
            causes.clone_from(&assessment.causes);
            if verdict == Decision::Fail
                && assessment.needs_mutants()
                && baseline.add_release_faults(options)?
            {
                causes = assess(baseline, next, &classes.claimed, real, options)
                    .map_or(causes, |again| again.causes);
            }
        }
        let mut resembles = Vec::new();
        if let Some(report) = baseline.report().filter(|_| verdict == Decision::Fail) {
            resembles = resemblance::closest(report, &next.answers.failures(), is_retrained);
        }
        let basis = assessment
            .as_ref()
            .map(|assessment| assessment.basis.clone());
        let by_labels = grounds.by_labels().is_some();
        let wants_labels = verdict == Decision::Undecided || (is_retrained && !by_labels);
        let on_pool = self.on_pool.map(|own| own.comparison(wants_labels));
        let (pool, questions) = on_pool.unzip();
        let is_estimated = !is_retrained && !by_labels && drop.is_some();
        Ok(Verification {
            pool,
            verdict,
            passed: verdict == Decision::Pass,
            model: next.record.name.clone(),
            rule: match limits.of_healthy {
                _ if by_labels && !choices.is_strict => ReleaseRule::Labels,
                Some(_) => ReleaseRule::Healthy,
                None if choices.is_strict || assessment.is_none() => ReleaseRule::Strict,
                None => ReleaseRule::Harm,
            },
            checks,
            old_model: baseline.model.clone(),
            new_model: next.record.clone(),
            retrained: is_retrained,
            accuracy: accuracies(baseline, next),
            estimated_drop: drop,
            estimate_basis: basis.filter(|_| drop.is_some()),
            causes,
            untested_classes: classes.untested,
            tested_classes_only: choices.tested_classes_only,
            healthy_models: limits.healthy_models,
            groups: limits.groups,
            changes: counts::changes(baseline, next),
            failures: counts::new_failures(baseline, next),
            resembles,
            provenance: Provenance {
                questions,
                ..self.provenance(baseline, assessment.as_ref(), is_estimated)
            },
        })
    }

    fn provenance(
        &self,
        baseline: &Baseline,
        assessment: Option<&Assessment>,
        is_estimated: bool,
    ) -> Provenance {
        let Self { next, options, .. } = *self;
        let mut read = InputPaths::named_in(&options.settings);
        read.add_set(&next.tests);
        if let Some(on_pool) = self.on_pool {
            read.add_set(&on_pool.pool().set);
        }
        read.files.extend_from_slice(&next.files);
        Provenance {
            run: baseline.run().map(|run| run.folder.clone()),
            inputs: read.files,
            time: SystemTime::now(),
            seconds: self.start.elapsed().as_secs_f64(),
            tests: next.tests.clone(),
            old_tests: next.scores.tests.clone(),
            allowed_drop: options.harm.allowed_drop(&*next.scores.task),
            evidence: assessment.map(|own| own.evidence),
            has_retrained_weights: assessment.and_then(|own| own.weights)
                == Some(WeightChange::Retrained),
            may_be_retrained: is_estimated && assessment.is_some_and(Assessment::may_be_retrained),
            is_quantised: next.model.as_ref().is_some_and(|model| model.is_quantised),
            is_by_position: next.is_by_position,
            questions: None,
            photos: None,
        }
    }

    fn is_retrained(&self, baseline: &Baseline, assessment: Option<&Assessment>) -> bool {
        let has_judges = !baseline.expected.healthy.is_empty();
        let loses_answers = !counts::new_failures(baseline, self.next).is_empty();
        let is_shown = assessment.map_or(has_judges && loses_answers, |assessment| {
            assessment.shows_retraining(has_judges) && !assessment.is_harmless_copy()
        });
        is_shown || self.choices.is_retrained || self.options.retraining.healthy.is_some()
    }

    fn limits(
        &self,
        baseline: &Baseline,
        is_retrained: bool,
        assessment: Option<&Assessment>,
    ) -> Result<Limits> {
        let Self {
            next,
            options,
            observer,
            ..
        } = *self;
        let healthy = match &options.retraining.healthy {
            Some(folder) => healthy::from_files(folder, baseline, next, options, observer)?,
            None if is_retrained => healthy::from_run(baseline, observer),
            None => Vec::new(),
        };
        let standard = match healthy.is_empty() {
            true => Standard::OldModel {
                noise: limits::old_model_noise(baseline, next, options, observer)?,
            },
            false => Standard::Healthy(&healthy),
        };
        let groups = limits::judge(baseline, &next.answers, standard);
        let is_strict = healthy.is_empty() && (self.choices.is_strict || assessment.is_none());
        if is_strict && groups.iter().all(|(group, _)| group.untested) {
            return Err(cannot_fail(baseline, options));
        }
        let real = assessment.map(|assessment| &assessment.real);
        let are_own_judges = options.retraining.healthy.is_none();
        let reach = || reach::smallest_drop(&groups, baseline, real, are_own_judges);
        Ok(Limits {
            of_healthy: (!healthy.is_empty()).then(reach).transpose()?,
            groups: groups.into_iter().map(|(group, _)| group).collect(),
            healthy_models: healthy.len(),
        })
    }
}

fn accuracies(baseline: &Baseline, next: &NextVersion) -> Accuracies {
    let tests = baseline.real_tests().count();
    let share = |is_right: &dyn Fn(usize) -> bool| {
        baseline.real_tests().filter(|&test| is_right(test)).count() as f64 / tests as f64
    };
    Accuracies {
        tests,
        before: share(&|test| !baseline.had_failed(test)),
        after: share(&|test| next.answers.right[test]),
    }
}

fn cannot_fail(baseline: &Baseline, options: &Options) -> Error {
    let remedy = match options.task.tolerance {
        Some(_) => "a wider --tolerance",
        None => "tests that it is surer of",
    };
    let name = baseline
        .run()
        .map_or(baseline.model.name.as_ref(), |run| run.folder.as_path());
    let cause = format!(
        "this check cannot fail: the old model passes no test by more than its rounding noise; \
         start again with {remedy}"
    );
    Error::file(name, cause)
}
