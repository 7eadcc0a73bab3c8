//! The checks that a version meets. The worst of their results is the verdict, and nothing else
//! decides anything.

use super::assessment::Assessment;
use super::classes::Classes;
use crate::family::{HARMFUL, HARMLESS};
use crate::harm::{Disagreements, Evidence, MIN_GRADED_IMAGES, ROUND_DROPS};
use crate::report::markup::{count, in_points, points};
use crate::report::{
    Decision, ErrorRateSource, EstimatedDrop, ReleaseCheck, TestGroup, loss_in_words,
};

/// With fewer, the scale of the logits cannot be told from a change in them.
pub const MIN_IMAGES: usize = 10;
const ACCURACY: &str = "accuracy";
const LOSS: &str = "estimated loss of accuracy";
const UNTESTED: &str = "classes without tests";
/// The square of the standard errors on one side of a 90% interval.
const SQUARED_INTERVAL_ERRORS: f64 = 2.7;
/// A change of the margins flips about this many answers, either way, for each one of its net loss.
const FLIPS_PER_LOSS: f64 = 4.0;

/// All that the verdict rests on.
pub struct Grounds<'a> {
    /// There is none for a run that did not measure harm.
    pub assessment: Option<&'a Assessment>,
    pub allowed_drop: f64,
    /// Those on the pool, as far as they have labels.
    pub disagreements: Option<Disagreements>,
    pub is_strict: bool,
    pub is_retrained: bool,
    pub groups: &'a [TestGroup],
    /// Present if healthy models have set the groups' limits, with the smallest drop that those
    /// resolve.
    pub healthy_limits: Option<Option<f64>>,
    pub non_finite: usize,
    pub classes: &'a Classes,
    pub has_scores: bool,
    /// Their number, unless the version is the old model's own file.
    pub images: Option<usize>,
}

impl Grounds<'_> {
    /// What the labelled disagreements measure, where that counts: an estimate is narrower, so it
    /// stands if it holds for the version, decides, and is not contradicted.
    pub fn by_labels(&self) -> Option<EstimatedDrop> {
        let (assessment, measured) = self.assessment.zip(self.disagreements?.loss())?;
        let measured = measured.plus(assessment.beyond_pool);
        let is_contradicted = assessment.basis.real_images.is_some()
            && !(measured.low..=measured.high).contains(&assessment.estimate.value);
        let estimate_stands = self.goes_by_estimate()
            && self.estimated_loss(assessment).verdict != Decision::Undecided
            && !is_contradicted;
        (!estimate_stands).then_some(measured)
    }

    /// That, or else the estimate for a changed copy and the tests' own measurement for a retraining.
    pub fn drop(&self) -> Option<EstimatedDrop> {
        let assessment = self.assessment?;
        match self.goes_by_estimate() {
            _ if let Some(measured) = self.by_labels() => Some(measured),
            _ if assessment.shows_memorising() => None,
            true => Some(assessment.estimate),
            false => assessment.count.measurement(&assessment.real),
        }
    }

    pub fn checks(&self) -> Vec<ReleaseCheck> {
        let loss = self
            .assessment
            .map(|assessment| match self.goes_by_estimate() {
                _ if let Some(measured) = self.by_labels() => self.labelled_loss(measured),
                true => self.estimated_loss(assessment),
                false => self.measured_loss(assessment),
            });
        let is_decided = loss
            .as_ref()
            .is_some_and(|loss| loss.verdict != Decision::Undecided);
        let has_limits = self.healthy_limits.is_some();
        let mut checks = Vec::new();
        if self.is_strict || loss.is_none() || (has_limits && !is_decided) {
            let tested = self.groups.iter().filter(|group| !group.untested);
            checks.extend(tested.map(group_check));
        }
        match self.healthy_limits {
            Some(smallest) if !is_decided => checks.push(self.reach_of_limits(smallest)),
            _ => checks.extend(loss),
        }
        let others = [
            finite_outputs(self.non_finite),
            self.all_classes(),
            self.untested_classes(),
            self.untested_in_retraining(),
            self.unseen_tests(),
            self.images.and_then(enough_images),
        ];
        checks.extend(others.into_iter().flatten());
        checks
    }

    fn goes_by_estimate(&self) -> bool {
        !self.is_retrained || self.assessment.is_some_and(Assessment::is_harmless_copy)
    }

    fn loss_beside_limit(&self, drop: EstimatedDrop) -> String {
        let allowed = in_points(self.allowed_drop);
        format!(
            "This version {}, and a loss of {allowed} is allowed.",
            loss_in_words(drop, ACCURACY)
        )
    }

    fn estimated_loss(&self, assessment: &Assessment) -> ReleaseCheck {
        let Assessment {
            estimate, basis, ..
        } = assessment;
        let finding = self.loss_beside_limit(*estimate);
        if estimate.value > self.allowed_drop {
            return ReleaseCheck::new(LOSS, Decision::Fail, finding);
        }
        if estimate.high <= self.allowed_drop {
            return ReleaseCheck::new(LOSS, Decision::Pass, finding);
        }
        let mut steps = Vec::from_iter(self.use_of_pool(assessment));
        if assessment.evidence != Evidence::Logits && basis.real_images.is_none() {
            steps.push("Give the version's logits, which show far more than its answers.".into());
            if basis.graded < MIN_GRADED_IMAGES {
                steps.push(
                    "Or verify against a run of `mutaug augment`, which has graded images.".into(),
                );
            }
        }
        if basis.error_rate_source == ErrorRateSource::Assumed {
            steps.push("Give --accuracy, which makes the interval half as wide.".into());
        }
        steps.push(self.more_tests(assessment, estimate.high));
        if let Some(drop) = ROUND_DROPS.into_iter().find(|&drop| drop >= estimate.high) {
            steps.push(format!(
                "If you can afford to lose {}, give --allowed-drop {drop}.",
                points(drop)
            ));
        }
        undecided(LOSS, finding + " The interval reaches beyond that.", steps)
    }

    fn labelled_loss(&self, drop: EstimatedDrop) -> ReleaseCheck {
        let labels = self.disagreements.map_or(0, |own| own.labelled);
        let finding = format!(
            "{} That is measured with the labels of {}.",
            self.loss_beside_limit(drop),
            count(labels, "disagreement")
        );
        match harmless_or_harmful(drop, self.allowed_drop) {
            Decision::Undecided => {
                let step = "Label more of the disagreements, or give a larger --pool.";
                undecided(LOSS, finding, vec![step.into()])
            }
            verdict => ReleaseCheck::new(LOSS, verdict, finding),
        }
    }

    /// A sound retraining loses many answers and gains as many, so only a sure loss fails it.
    fn measured_loss(&self, assessment: &Assessment) -> ReleaseCheck {
        let Assessment {
            count: counted,
            real,
            ..
        } = assessment;
        let drop = self.drop();
        let finding = match drop {
            Some(drop) => self.loss_beside_limit(drop),
            None => format!(
                "This version breaks {} of the {} original tests, and fixes {}.",
                counted.flips.broken, counted.tests, counted.flips.fixed
            ),
        };
        if counted.least_loss(real) > self.allowed_drop {
            return ReleaseCheck::new(LOSS, Decision::Fail, finding);
        }
        if drop.is_some_and(|drop| drop.high <= self.allowed_drop) {
            return ReleaseCheck::new(LOSS, Decision::Pass, finding);
        }
        let mut steps = Vec::from_iter(self.use_of_pool(assessment));
        steps.extend([
            "Give --healthy a folder of about 20 sound retrainings, or make a run with --train and \
             --retrain."
                .into(),
            self.more_tests(assessment, 0.0),
        ]);
        undecided(
            LOSS,
            finding + " For a retraining, that is too little evidence either way.",
            steps,
        )
    }

    /// A regressor takes no pool.
    fn use_of_pool(&self, assessment: &Assessment) -> Option<String> {
        let step = match self.disagreements {
            Some(_) => "Label the pool's images on which the models disagree.",
            None => "Give --pool a few thousand images from real use. They need no labels.",
        };
        assessment.real.band.is_none().then(|| step.into())
    }

    /// The number of tests whose own interval is as wide as the allowed drop on each side.
    fn more_tests(&self, assessment: &Assessment, loss: f64) -> String {
        let counted = assessment.count;
        let seen = (counted.flips.broken + counted.flips.fixed + 1) as f64 / counted.tests as f64;
        let share_flipped = seen.max(FLIPS_PER_LOSS * loss).min(1.0);
        let tests = SQUARED_INTERVAL_ERRORS * share_flipped / self.allowed_drop.powi(2);
        let tests = tests.max(2.0 * counted.tests as f64);
        let unit = 10f64.powf(tests.log10().floor());
        format!(
            "About {} labelled images, drawn at random from real data, would measure the loss: give \
             them to `verify --baseline` as --tests.",
            (tests / unit).ceil() * unit
        )
    }

    fn reach_of_limits(&self, smallest_drop: Option<f64>) -> ReleaseCheck {
        const NAME: &str = "reach of the limits";
        let loss = points(2.0 * self.allowed_drop);
        if smallest_drop.is_some_and(|smallest| smallest <= self.allowed_drop) {
            let finding = format!("The healthy models' limits would catch a loss of {loss}.");
            return ReleaseCheck::new(NAME, Decision::Pass, finding);
        }
        let is_ruled_out = |drop: EstimatedDrop| {
            drop.value <= self.allowed_drop && drop.high <= 2.0 * self.allowed_drop
        };
        if self.drop().is_some_and(is_ruled_out) {
            let finding = format!("The original tests rule out a loss of {loss}.");
            return ReleaseCheck::new(NAME, Decision::Pass, finding);
        }
        let mut steps =
            vec!["More healthy models, about 20, and more tests give narrower limits.".into()];
        steps.extend(smallest_drop.map(|drop| {
            format!(
                "If you can afford to lose {}, give --allowed-drop {drop}.",
                points(drop)
            )
        }));
        let finding = format!("The healthy models' limits are too wide to catch a loss of {loss}.");
        undecided(NAME, finding, steps)
    }

    fn all_classes(&self) -> Option<ReleaseCheck> {
        let [old, new] = self.classes.lost?;
        let finding =
            format!("The model has {new} outputs where the old one had {old}, which always fails.");
        Some(ReleaseCheck::new(
            "number of outputs",
            Decision::Fail,
            finding,
        ))
    }

    fn untested_classes(&self) -> Option<ReleaseCheck> {
        let classes = self.classes.unchecked.as_ref()?;
        let (reason, remedy) = match self.has_scores {
            _ if !self.classes.can_show_in_scores => ("this task's scores show nothing", None),
            true => (
                "the run has stored no scores",
                Some("Or make the run again, or use --baseline."),
            ),
            false => (
                "top classes show nothing",
                Some("Or give the version's scores for every class."),
            ),
        };
        Some(without_tests(classes, reason, remedy))
    }

    /// Neither the tests' count nor the healthy models' limits see these classes.
    fn untested_in_retraining(&self) -> Option<ReleaseCheck> {
        let drop = self
            .assessment
            .filter(|_| !self.goes_by_estimate())?
            .untested;
        let finding = format!(
            "By the outputs of its classes without tests, it {}.",
            loss_in_words(drop, ACCURACY)
        );
        if drop.value > self.allowed_drop {
            return Some(ReleaseCheck::new(UNTESTED, Decision::Fail, finding));
        }
        let step = "Add tests for every class, or give --tested-classes-only.";
        (drop.high > self.allowed_drop).then(|| undecided(UNTESTED, finding, vec![step.into()]))
    }

    fn unseen_tests(&self) -> Option<ReleaseCheck> {
        (self.assessment?.shows_memorising() && self.by_labels().is_none()).then(|| {
            let finding = "This version does so well on the enlarged set that it seems to have been \
                           trained on it. Then these tests say nothing about it.";
            let step = "Keep the tests out of training, or give other tests to `verify --baseline`.";
            undecided("unseen tests", finding.into(), vec![step.into()])
        })
    }
}

/// As pass marks do, it tells a harmless version from a harmful one. A hundred labels are too few to
/// keep the whole interval on one side of the `allowed` drop.
pub fn harmless_or_harmful(drop: EstimatedDrop, allowed: f64) -> Decision {
    match drop.value <= allowed {
        true if drop.high <= HARMFUL * allowed => Decision::Pass,
        false if drop.low > HARMLESS * allowed => Decision::Fail,
        _ => Decision::Undecided,
    }
}

pub fn finite_outputs(non_finite: usize) -> Option<ReleaseCheck> {
    let tests = count(non_finite, "test");
    let finding = format!("The model gives NaN or infinity on {tests}, which always fails.");
    (non_finite > 0).then(|| ReleaseCheck::new("finite outputs", Decision::Fail, finding))
}

pub fn enough_images(images: usize) -> Option<ReleaseCheck> {
    let finding = format!("With {}, little of a change shows.", count(images, "image"));
    let step = format!("Give at least {MIN_IMAGES} tests, and better a hundred.");
    (images < MIN_IMAGES).then(|| undecided("number of tests", finding, vec![step]))
}

pub fn without_tests(classes: &str, reason: &str, remedy: Option<&str>) -> ReleaseCheck {
    let mut steps = vec![
        "Add tests for every class.".to_owned(),
        "Or give --tested-classes-only, to limit the verdict to the classes that have tests."
            .into(),
    ];
    steps.extend(remedy.map(String::from));
    let finding = format!("Nothing checks {classes}: there are no tests, and {reason} of them.");
    undecided(UNTESTED, finding, steps)
}

fn group_check(group: &TestGroup) -> ReleaseCheck {
    let TestGroup {
        name,
        tests,
        failed,
        allowed,
        ..
    } = group;
    let verdict = if group.passed() {
        Decision::Pass
    } else {
        Decision::Fail
    };
    let finding = format!(
        "It fails {failed} of the {tests} tests in the group `{name}`, and may fail {allowed}."
    );
    ReleaseCheck::new(name, verdict, finding)
}

pub fn undecided(name: &str, finding: String, next_steps: Vec<String>) -> ReleaseCheck {
    ReleaseCheck {
        next_steps,
        ..ReleaseCheck::new(name, Decision::Undecided, finding)
    }
}
