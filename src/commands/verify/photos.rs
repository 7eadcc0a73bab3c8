//! The verdict on the next version of a detector or segmenter.

use std::time::{Instant, SystemTime};

use mutaug_datasets::Label;

use super::baseline::Baseline;
use super::decision::{self, MIN_IMAGES, harmless_or_harmful, undecided};
use super::photo_answers::NextAnswers;
use super::{Choices, counts};
use crate::config::Options;
use crate::family::{HARMFUL, untested_classes};
use crate::harm::{EstimatedDrop, PhotoEvidence, WeightChange};
use crate::observer::Observer;
use crate::report::markup::{count, in_points};
use crate::report::{
    Accuracies, Decision, FailedTest, PhotoNotes, Provenance, ReleaseCheck, ReleaseRule,
    Verification, loss_in_words,
};
use crate::store::{InputPaths, PhotoRecord};
use crate::subject::{class_names, classes_in_words};
use crate::task::{PartError, Sighting, Tally, TaskKind, quality, shown};
use crate::{Error, Result};

pub struct PhotoJudge<'a> {
    pub baseline: &'a Baseline<'a>,
    pub old: &'a PhotoRecord,
    pub options: &'a Options,
    pub choices: Choices,
    pub start: Instant,
    pub observer: &'a dyn Observer,
}

impl PhotoJudge<'_> {
    pub fn check_choices(&self) -> Result<()> {
        let rule = "--strict is not for detectors or segmenters, since any change moves some box or pixel; give a lower --allowed-drop";
        match self.choices.is_strict {
            true => Err(Error::Input(rule.into())),
            false => Ok(()),
        }
    }

    pub fn verdict(&self, mut next: NextAnswers) -> Result<Verification> {
        let Self {
            baseline,
            old,
            options,
            choices,
            ..
        } = *self;
        let given = options.task.detector.confidence.map(|own| own as f32);
        let threshold = given.or(old.confidence);
        let (kind, confidence) = (old.kind(), threshold.unwrap_or(0.0));
        let measure = kind.measure().unwrap_or_default();
        let allowed_drop = options.harm.allowed_drop_for(kind);
        let on_pool = next.on_pool(baseline, confidence, options, self.observer)?;
        let labels = next.tests.labels();
        let before = self.old_sightings(labels.len())?;
        let after = labels.iter().zip(&next.answers);
        let after = Vec::from_iter(after.map(|(label, answer)| Sighting::of(label, answer)));

        // A program may hand over only its sure detections, and the old ones are then cut alike.
        let lowest = after.iter().filter_map(Sighting::lowest_score);
        let floor = match next.model {
            Some(_) => 0.0,
            None => lowest.fold(confidence, f32::min),
        };
        let mut real = Vec::from_iter(baseline.real_tests());
        real.retain(|&test| !next.tests.is_generated(test));
        let tallies =
            |of: &dyn Fn(usize) -> Tally| Vec::from_iter(real.iter().map(|&test| of(test)));
        let change = next.weights().map(|own| old.weights.change_in(&own));
        let is_retrained = choices.is_retrained || change == Some(WeightChange::Retrained);
        let mut against_old = Vec::new();
        if kind == TaskKind::Detect && !is_retrained {
            against_old = tallies(&|test| {
                after[test].tally(&before[test].detections(confidence, [0; 2]), floor)
            });
            against_old.extend(on_pool);
        }
        if Tally::counts(&against_old, confidence).wanted < MIN_IMAGES {
            against_old.clear();
        }
        let evidence = PhotoEvidence {
            before: &tallies(&|test| before[test].tally(&labels[test], floor)),
            after: &tallies(&|test| after[test].tally(&labels[test], floor)),
            against_old: &against_old,
            known: options.harm.accuracy,
        };
        let loss = evidence.loss();
        let accuracy = Accuracies {
            tests: real.len(),
            before: quality(evidence.before),
            after: quality(evidence.after),
        };
        let untested = untested_classes(&next.tests.subset(&real), Some(old.classes));
        // One class is that share of the measure.
        let is_class_vital = accuracy.before / old.classes as f64 > allowed_drop;
        let unchecked = (is_class_vital && !choices.tested_classes_only && !untested.is_empty())
            .then(|| classes_in_words(&class_names(&untested, &next.tests)));

        let mut checks = vec![loss_check(loss.drop, measure, allowed_drop)];
        checks.extend(threshold.and_then(|own| threshold_check(&evidence, own, allowed_drop)));
        checks.extend(decision::finite_outputs(next.non_finite));
        if (&next.record.digest, &next.record.preprocessing)
            != (&baseline.model.digest, &baseline.model.preprocessing)
        {
            checks.extend(decision::enough_images(real.len()));
            checks.extend(
                unchecked
                    .map(|classes| decision::without_tests(&classes, "nothing else tells", None)),
            );
        }
        let verdict = checks.iter().map(|check| check.verdict).max();
        let verdict = verdict.unwrap_or(Decision::Undecided);

        let errors = |[new, other]: [&Sighting; 2], test: usize| {
            new.errors_beyond(other, &labels[test], confidence)
        };
        let broken = Vec::from_iter(
            (0..labels.len()).map(|test| errors([&after[test], before[test]], test)),
        );
        let is_fixed = |test: usize| !errors([before[test], &after[test]], test).is_empty();
        let shown = Vec::from_iter(next.answers.iter().map(|answer| shown(answer, threshold)));
        let mut read = InputPaths::named_in(&options.settings);
        read.add_set(&next.tests);
        read.files.extend_from_slice(&next.files);
        Ok(Verification {
            verdict,
            passed: verdict == Decision::Pass,
            model: next.record.name.clone(),
            rule: ReleaseRule::Paired,
            checks,
            old_model: baseline.model.clone(),
            new_model: next.record.clone(),
            retrained: is_retrained,
            accuracy,
            estimated_drop: Some(loss.drop),
            estimate_basis: None,
            pool: None,
            causes: Vec::new(),
            untested_classes: untested,
            tested_classes_only: choices.tested_classes_only,
            healthy_models: 0,
            groups: Vec::new(),
            changes: counts::changes_by(baseline, labels.len(), |test| {
                [!broken[test].is_empty(), is_fixed(test)]
            }),
            failures: self.failures(&next, &shown, broken),
            resembles: Vec::new(),
            provenance: Provenance {
                run: baseline.run().map(|run| run.folder.clone()),
                inputs: read.files,
                time: SystemTime::now(),
                seconds: self.start.elapsed().as_secs_f64(),
                tests: next.tests.clone(),
                old_tests: next.tests.clone(),
                allowed_drop,
                evidence: None,
                has_retrained_weights: change == Some(WeightChange::Retrained),
                may_be_retrained: loss.is_estimated
                    && change.is_none_or(|own| own == WeightChange::Other),
                is_quantised: next.is_quantised,
                is_by_position: false,
                questions: None,
                photos: Some(PhotoNotes {
                    measure,
                    compared: loss.is_estimated.then_some(against_old.len()),
                    at_threshold: threshold.map(|own| {
                        (
                            own,
                            [evidence.before, evidence.after].map(|all| Tally::counts(all, own)),
                        )
                    }),
                    shown,
                }),
            },
        })
    }

    /// One for each of the `count` tests in the set.
    fn old_sightings(&self, count: usize) -> Result<Vec<&Sighting>> {
        let of_images = self
            .baseline
            .images()
            .filter_map(|image| self.old.images.get(&image.file));
        let sightings = Vec::from_iter(self.old.tests.iter().chain(of_images));
        if sightings.len() != count {
            let rule = "the run's expectations.json is that of another run; put back its own, or make the run again";
            return Err(Error::Input(rule.into()));
        }
        Ok(sightings)
    }

    fn failures(
        &self,
        next: &NextAnswers,
        shown: &[Label],
        broken: Vec<Vec<PartError>>,
    ) -> Vec<FailedTest> {
        let broken = broken
            .into_iter()
            .enumerate()
            .filter(|(_, errors)| !errors.is_empty());
        let failure = |(test, errors)| FailedTest {
            errors,
            ..counts::failure(self.baseline, &next.tests, test, Some(&shown[test]))
        };
        broken.map(failure).collect()
    }
}

fn loss_check(drop: EstimatedDrop, measure: &str, allowed: f64) -> ReleaseCheck {
    let name = format!("loss of {measure}");
    let finding = format!(
        "This version {}, and a loss of {} is allowed.",
        loss_in_words(drop, measure),
        in_points(allowed)
    );
    match harmless_or_harmful(drop, allowed) {
        Decision::Undecided => {
            let step = "Give more labelled photos to `verify --baseline` as --tests. Four times as \
                        many make the interval half as wide.";
            undecided(&name, finding, vec![step.into()])
        }
        verdict => ReleaseCheck::new(&name, verdict, finding),
    }
}

fn threshold_check(
    evidence: &PhotoEvidence,
    confidence: f32,
    allowed: f64,
) -> Option<ReleaseCheck> {
    let rise = evidence.further_errors(confidence);
    let finding = format!(
        "At a confidence of {confidence}, it misses or invents {} more for every 100 that are labelled.",
        count((100.0 * rise.value).round() as usize, "object")
    );
    (rise.low > HARMFUL * allowed)
        .then(|| ReleaseCheck::new("errors at the threshold", Decision::Fail, finding))
}
