//! The results of a run, and their forms for programs and for people.

mod caught;
mod classes;
mod finding;
mod gate;
mod harm;
pub(crate) mod html;
mod image;
mod judgement;
mod label;
pub(crate) mod markup;
mod outside;
mod overlay;
mod part_errors;
mod pool;
mod rescore;
mod reviews;
pub(crate) mod sheet;
mod shown;
mod summary;
mod survivors;
pub(crate) mod tables;
mod verification;
mod wrong_tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use classes::{classes_before, without_tests};
pub use finding::Finding;
pub use gate::GateScores;
pub use harm::HarmReport;
pub use image::ImageReport;
pub use label::LabelValue;
pub use outside::{Admission, JudgedImage, Judgement};
pub(crate) use overlay::with_label;
pub use part_errors::Exposure;
pub use pool::PoolReport;
pub(crate) use rescore::rescore;
pub use reviews::CarryReport;
pub(crate) use shown::{Pair, Shown};
pub use verification::{
    Accuracies, Decision, EstimateBasis, FailedTest, ModelRecord, PoolComparison, ReleaseCheck,
    ReleaseRule, Resemblance, TestChanges, TestGroup, TestKind, Verification,
};
pub(crate) use verification::{PhotoNotes, Provenance, Question, Questions, loss_in_words};
pub use wrong_tests::WrongTest;

pub use crate::config::{Extension, ExtensionKind};
pub use crate::family::{
    Family, FamilyScores, LayerReport, MildestCaught, MutantReport, NotApplicable, OperatorReport,
    OtherImage, ScoringReport,
};
pub use crate::harm::{Cause, ErrorRateSource, EstimatedDrop};
pub use crate::mutate::{FaultKind, Role};
pub use crate::observer::Timing;
pub use crate::search::ImagePurpose;
pub use crate::stats::{Comparison, Verdict};
pub use crate::task::{PartError, PartErrorKind, PartSize};
pub use crate::validity::Figures;

use crate::config::Options;
use crate::engine::Engine;
use crate::family::{Context, Evaluation, Outcomes, SearchBasis};
use crate::model::{BFLOAT16_BITS, Layout};
use crate::search::{Profile, Strategy};
use crate::task::TaskKind;
use crate::{Error, Result, mutate};

pub(crate) const FORMAT_VERSION: u32 = 1;

/// The contents of report.json. Scores are fractions, or `None` where nothing could be scored.
/// It displays as the closing summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub format_version: u32,
    /// A digest of the inputs and of the settings that decide the results.
    pub identity: String,
    /// Where the networks ran.
    pub device: DeviceReport,
    /// The model under test.
    pub model: ModelReport,
    /// The test set, before and after.
    pub tests: TestsReport,
    /// A test kills a mutant only if the model is right on it by this margin. Older runs lack it,
    /// and had none.
    #[serde(default)]
    pub kill_margin: f32,
    /// The bits of mantissa that the placebos are rounded to: from 7, as in bfloat16, to 10, as in
    /// float16. The kill margin is the rounding noise at that precision, unless `--margin` gave it.
    #[serde(default = "bits_of_bfloat16")]
    pub placebo_bits: u32,
    /// The scores of each family, with their controls.
    pub scores: Scores,
    /// What to make of those scores.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Whether every mutant met every test, and if not, how reliable the verdicts are.
    #[serde(default)]
    pub scoring: ScoringReport,
    /// The score among the faults that would cost accuracy; absent with `--graded 0`.
    #[serde(default)]
    pub harm: Option<HarmReport>,
    /// Present if images were taken from a pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolReport>,
    /// Present if the run has started from an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<CarryReport>,
    /// How the new images were made; absent if there was no search.
    pub search: Option<SearchReport>,
    /// Every mutant and placebo.
    pub mutants: Vec<MutantReport>,
    /// The new images, in their order in the enlarged set.
    pub images: Vec<ImageReport>,
    /// The classes that the tests have; empty for regression.
    pub classes: Vec<ClassReport>,
    /// The model's classes that have no test. Older runs lack it.
    #[serde(default)]
    pub untested_classes: Vec<usize>,
    /// The set's name for each of those, or else its index.
    #[serde(default)]
    pub untested_class_names: Vec<String>,
    /// The layers that post-training mutants are in.
    pub layers: Vec<LayerReport>,
    /// The score of each pre-training operator.
    pub operators: Vec<OperatorReport>,
    /// Operators that do not fit the model, the recipe or the data.
    pub not_applicable: Vec<NotApplicable>,
    /// What the user should know about this run.
    pub notes: Vec<String>,
    /// How long each stage took.
    pub timings: Vec<Timing>,
    /// The number of instances that the command trained, since the cache lacked them.
    pub trained: usize,
    /// The operators, strategy and checks from outside mutaug that the run used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<Extension>,
}

fn bits_of_bfloat16() -> u32 {
    BFLOAT16_BITS
}

/// A device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DeviceReport {
    /// `cpu`, `wgpu` or `flex`.
    pub backend: String,
    /// The adapter's name, or a description of the CPU.
    pub name: String,
}

impl DeviceReport {
    pub(crate) fn of(engine: &Engine) -> Self {
        Self {
            backend: engine.backend().into(),
            name: engine.name(),
        }
    }
}

/// The model under test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModelReport {
    /// As it was given.
    pub path: String,
    /// A SHA-256 of its operators and weights. Older runs have one of its convolutions and dense
    /// layers alone.
    pub digest: String,
    /// On the original tests. It is the AP50 of a detector, and the mIoU of a segmenter.
    pub accuracy: f64,
    /// What it says of an image. Older runs lack it.
    #[serde(default)]
    pub task: Option<TaskKind>,
    /// What counts as right, in words, unless that is the top class.
    #[serde(default)]
    pub right_answer: Option<String>,
    /// The class names in its own file, if it has any.
    #[serde(default)]
    pub class_names: Vec<String>,
    /// For regression, the largest error that counts as right.
    pub tolerance: Option<f64>,
    /// The height, width and channels of the image that it takes. Older runs lack it.
    #[serde(default)]
    pub image_size: Option<[usize; 3]>,
    /// The order of its input's axes. Older runs lack it.
    #[serde(default)]
    pub layout: Option<Layout>,
}

impl ModelReport {
    pub(crate) fn of(options: &Options, context: &Context, digest: String) -> Result<Self> {
        Ok(Self {
            path: options.model_path()?.display().to_string(),
            digest,
            accuracy: context.predictions.accuracy(),
            class_names: options.model.setup.class_names.clone(),
            tolerance: options.task.tolerance,
            task: Some(context.subject().task.kind()),
            right_answer: context.subject().task.in_words(),
            image_size: Some(context.subject().view.preprocessing.size),
            layout: Some(context.subject().view.preprocessing.layout),
        })
    }
}

/// The test set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TestsReport {
    /// The number of original tests.
    pub original: usize,
    /// The number of new ones.
    pub generated: usize,
    /// The enlarged set, relative to the run folder. After `score` it is the original set.
    pub path: String,
    /// The size of a small subset of the original tests that kills the same post-training mutants.
    pub sufficient: Option<usize>,
    /// Up to 100 original tests that the model gets wrong, the furthest from right first.
    #[serde(default)]
    pub wrong: Vec<WrongTest>,
    /// What a detector or segmenter gets wrong in the original tests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<PartError>,
}

/// The score of the pass marks, and those of the families of mutants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Scores {
    /// How often the pass marks are right; absent if there was no search.
    #[serde(default)]
    pub gate: Option<GateScores>,
    /// Edits of the trained model.
    pub post_training: Option<FamilyScores>,
    /// Faults in the data or the recipe.
    pub pre_training: Option<FamilyScores>,
    /// Faults of shipping the model.
    #[serde(default)]
    pub release: Option<FamilyScores>,
}

impl Scores {
    pub(crate) fn set(&mut self, family: Family, scores: FamilyScores) {
        *self.of_mut(family) = Some(scores);
    }

    pub(crate) fn of_mut(&mut self, family: Family) -> &mut Option<FamilyScores> {
        match family {
            Family::PostTraining => &mut self.post_training,
            Family::PreTraining => &mut self.pre_training,
            Family::Release => &mut self.release,
        }
    }

    /// Those of the families that the run used.
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut FamilyScores> {
        [
            &mut self.post_training,
            &mut self.pre_training,
            &mut self.release,
        ]
        .into_iter()
        .flatten()
    }
}

/// How the new images were made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SearchReport {
    /// How candidates were made.
    pub strategy: Strategy,
    /// The transformations that were allowed.
    pub profile: Profile,
    /// The margin by which every healthy guide and screen is right on every new image.
    pub least_margin: f32,
    /// The number of real images that could be seeds.
    pub seeds: usize,
    /// The share of real images that pass the gate.
    pub real_pass_rate: f64,
    /// The gate's limit on [`Figures::distance`].
    pub distance_limit: f32,
    /// The gate's limit on [`Figures::class_ratio`].
    pub class_ratio_limit: f32,
    /// The share of real images whose class ratio is below 1. If it is low, that ratio says little.
    #[serde(default)]
    pub class_separation: Option<f64>,
    /// The accuracy of the `--second-opinion` on the original tests, if there is one.
    #[serde(default)]
    pub second_opinion_accuracy: Option<f64>,
    /// Whether the time limit ended the search.
    pub cut_short: bool,
    /// The judges' post-training score after each new image in turn.
    pub curve: Vec<f64>,
    /// The same for pre-training, at least: mutants that bisection never trained count as
    /// survivors.
    pub pre_training_curve: Vec<f64>,
    /// The same for release faults.
    #[serde(default)]
    pub release_curve: Vec<f64>,
    /// The number of images that a person has rejected.
    pub rejected: usize,
    /// The number of graded ones among those that were rejected in this run.
    #[serde(default)]
    pub rejected_graded: usize,
    /// The number of images that each baseline was given, which a review does not change.
    #[serde(default)]
    pub control_images: usize,
}

impl SearchReport {
    pub(crate) fn basis(&self) -> SearchBasis {
        SearchBasis {
            profile: self.profile,
            least_margin: self.least_margin,
        }
    }
}

/// One class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClassReport {
    /// Among the model's outputs.
    pub index: usize,
    /// The set's name for it, or else the index.
    pub name: String,
    /// The number of its original tests that are real images.
    pub tests: usize,
    /// The number of new images.
    pub generated: usize,
    /// The model's accuracy on its original tests.
    pub accuracy: f64,
    /// The index of the other class that the model most often ranks highest on them.
    pub nearest: usize,
    /// The share of post-training mutants that its original tests kill.
    pub before: Option<f64>,
    /// The same with the enlarged set.
    pub after: Option<f64>,
}

impl Report {
    pub(crate) fn add_family(&mut self, family: Family, evaluation: Evaluation) {
        self.scores.set(family, evaluation.scores);
        self.mutants.extend(evaluation.mutants);
        self.layers.extend(evaluation.layers);
        self.operators.extend(evaluation.operators);
        self.not_applicable.extend(evaluation.not_applicable);
    }

    /// The faulty mutants of one family.
    pub(crate) fn of(&self, family: Family) -> impl Iterator<Item = &MutantReport> + Clone {
        self.mutants
            .iter()
            .filter(move |mutant| mutant.family == family && mutant.is_faulty())
    }

    /// Those of them that count in its score, being neither trivial nor equivalent.
    pub(crate) fn counted(&self, family: Family) -> impl Iterator<Item = &MutantReport> + Clone {
        self.of(family).filter(|mutant| mutant.before.counts())
    }

    /// The position of each of the report's images in the `outcomes`.
    pub(crate) fn positions_in(&self, outcomes: &Outcomes) -> Result<Vec<usize>> {
        let mut positions = self.marked_positions_in(outcomes)?;
        positions.truncate(self.images.len());
        Ok(positions)
    }

    /// The same, followed by those of the pool's checks.
    pub(crate) fn marked_positions_in(&self, outcomes: &Outcomes) -> Result<Vec<usize>> {
        let files = self.marked_images().map(|image| &image.file);
        outcomes
            .positions(files)
            .ok_or_else(|| Error::Internal("an image is scored that was never judged".into()))
    }

    /// The name of a class, or a regression target as it is.
    pub(crate) fn label_name(&self, label: &LabelValue) -> String {
        label.in_words(|index| {
            let class = self.classes.iter().find(|class| class.index == index);
            let untested = self.untested_classes.iter().zip(&self.untested_class_names);
            let mut untested = untested
                .filter(|&(&own, _)| own == index)
                .map(|(_, name)| name);
            class
                .map(|class| &class.name)
                .or_else(|| untested.next())
                .cloned()
        })
    }

    pub(crate) fn class_name(&self, class: usize) -> String {
        let name = self.label_name(&LabelValue::Number(class as f64));
        match name == class.to_string() {
            true => format!("class {name}"),
            false => name,
        }
    }

    pub(crate) fn fault_in_words(&self, mutant: &MutantReport) -> String {
        let summary = self.fault_of(mutant.family, &mutant.operator);
        match &mutant.fault {
            Some(words) => words.clone(),
            None if mutant.strength.is_empty() => summary.into(),
            None => format!("{summary}: {}", mutant.strength),
        }
    }

    /// The share of the new images that unseen healthy retrainings pass, if there are any.
    pub(crate) fn healthy_pass_rate(&self) -> Option<f64> {
        let scores = &self.scores;
        let families = [&scores.pre_training, &scores.post_training, &scores.release];
        let mut families = families.into_iter().flatten();
        families.find_map(|scores| scores.healthy_pass_rate)
    }

    /// What an operator does, in words. It is empty for mutants that the user has supplied.
    pub(crate) fn fault_of(&self, family: Family, operator: &str) -> &str {
        let extension = self.extensions.iter().find(|extension| {
            extension.kind == ExtensionKind::Operator && extension.name == operator
        });
        match (family, extension) {
            (Family::PreTraining, _) => mutate::pre::summary(operator),
            (Family::Release, _) => {
                mutate::ReleaseOperator::find(operator).map_or("", mutate::ReleaseOperator::summary)
            }
            (Family::PostTraining, Some(extension)) => &extension.summary,
            (Family::PostTraining, None) => mutate::post::summary(operator),
        }
    }

    /// The number of images that each baseline was given.
    pub(crate) fn control_images(&self) -> usize {
        self.search
            .as_ref()
            .map_or(0, |search| search.control_images)
    }

    /// The lowest final score among the families' judges. Release faults count only if they are the
    /// run's one family.
    pub fn judged_score(&self) -> Option<f64> {
        let families = match &self.scores {
            Scores {
                post_training: None,
                pre_training: None,
                release,
                ..
            } => vec![release],
            scores => vec![&scores.post_training, &scores.pre_training],
        };
        let final_scores = families.into_iter().flatten().filter_map(|scores| {
            let [_before, after] = scores.judged();
            after
        });
        final_scores.reduce(f64::min)
    }
}
