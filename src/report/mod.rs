//! The results of a run, and their forms for programs and for people.

pub(crate) mod chart;
pub(crate) mod contact_sheet;
pub(crate) mod html;
pub(crate) mod markup;
mod summary;
mod verification;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use verification::Provenance;
pub use verification::{FailedTest, Resemblance, TestGroup, Verification};

pub use crate::mutate::Role;
pub use crate::score::{Comparison, Verdict};
pub use crate::search::Figures;
use crate::search::{Profile, Strategy};
use crate::{Error, store};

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
    /// The scores of each family, with their controls.
    pub scores: Scores,
    /// How the new images were made; absent if there was no search.
    pub search: Option<SearchReport>,
    /// Every mutant and placebo.
    pub mutants: Vec<MutantReport>,
    /// The new images, in their order in the enlarged set.
    pub images: Vec<ImageReport>,
    /// The classes that the tests have; empty for regression.
    pub classes: Vec<ClassReport>,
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

/// The model under test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModelReport {
    /// As it was given.
    pub path: String,
    /// A SHA-256 of its operators and weights. Older runs have one of its convolutions and dense layers alone.
    pub digest: String,
    /// On the original tests.
    pub accuracy: f64,
    /// For regression, the largest error that counts as right.
    pub tolerance: Option<f64>,
}

/// The test set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TestsReport {
    /// The number of original tests.
    pub original: usize,
    /// The number of new ones.
    pub generated: usize,
    /// The enlarged set, relative to the run folder. After `score` it is the original set's absolute path.
    pub path: String,
    /// The size of a small subset of the original tests that kills the same post-training mutants.
    pub sufficient: Option<usize>,
}

/// The scores of the two families of mutants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Scores {
    /// Edits of the trained model.
    pub post_training: Option<FamilyScores>,
    /// Faults in the data or the recipe.
    pub pre_training: Option<FamilyScores>,
}

/// One family's scores and controls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FamilyScores {
    /// With the original tests: on targeted post-training mutants, or by the pre-training judges.
    pub before: Option<f64>,
    /// The same with the enlarged set.
    pub after: Option<f64>,
    /// On post-training mutants that the search never saw, with the original tests.
    pub held_out_before: Option<f64>,
    /// The same with the enlarged set.
    pub held_out_after: Option<f64>,
    /// The judges' score with as many random transformations instead: the mean of ten draws.
    pub random_after: Option<f64>,
    /// The judges' score with as many images from a search that looked at no mutant.
    pub boundary_after: Option<f64>,
    /// The share of (new image, healthy judge) pairs that are answered right.
    pub healthy_pass_rate: Option<f64>,
    /// The number of faultless models that went through the search and the verdict.
    pub placebos: usize,
    /// Those that generated images killed: the false kills.
    pub placebos_killed: usize,
    /// Those that the original tests killed: the noise floor.
    pub placebos_killed_before: usize,
    /// DeepMutation's score: the share of (mutant, class) pairs that are killed, with the original tests.
    pub class_wise_before: Option<f64>,
    /// The same with the enlarged set.
    pub class_wise_after: Option<f64>,
    /// The mutants' mean error rate on the original tests that the model gets right.
    pub error_rate: Option<f64>,
    /// The number of instances that the run trained or took from its cache.
    pub trainings: Option<usize>,
}

impl FamilyScores {
    /// The score that the search had no part in, before and after.
    pub fn judged(&self) -> [Option<f64>; 2] {
        [
            self.held_out_before.or(self.before),
            self.held_out_after.or(self.after),
        ]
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
    /// Whether the time limit ended the search.
    pub cut_short: bool,
    /// The judges' post-training score after each new image in turn.
    pub curve: Vec<f64>,
    /// The same for pre-training, at least: mutants that bisection never trained count as survivors.
    pub pre_training_curve: Vec<f64>,
    /// The number of images that a person has rejected.
    pub rejected: usize,
    /// The number of images that each baseline was given, which a review does not change. In older runs it is absent, and
    /// equals the number of new images.
    #[serde(default)]
    pub control_images: Option<usize>,
}

/// The kind of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Family {
    /// An edit of the trained model.
    PostTraining,
    /// A fault in the data or the recipe.
    PreTraining,
}

/// One mutant or placebo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MutantReport {
    /// Unique in the run, and safe as a file name.
    pub id: String,
    /// Its kind.
    pub family: Family,
    /// The id of its operator.
    pub operator: String,
    /// Whether the search could aim at it.
    pub role: Role,
    /// With the original tests.
    pub before: Verdict,
    /// With the enlarged set.
    pub after: Verdict,
    /// The id of the layer that the fault is in.
    pub layer: Option<String>,
    /// The operator's parameters, in words.
    pub strength: String,
    /// Post-training: its error rate on the original tests that the model gets right.
    pub error_rate: Option<f64>,
    /// Post-training: the position of the first new image that kills it.
    pub first_killer: Option<usize>,
    /// Post-training: the classes in which an original test kills it.
    pub classes_before: Vec<usize>,
    /// The same with the enlarged set.
    pub classes_after: Vec<usize>,
    /// Pre-training: the judges' evidence on the original tests.
    pub evidence_before: Option<Comparison>,
    /// The same on the enlarged set.
    pub evidence_after: Option<Comparison>,
}

impl MutantReport {
    pub(crate) fn new(
        id: &str,
        family: Family,
        operator: &str,
        role: Role,
        verdict: Verdict,
    ) -> Self {
        let (
            layer,
            strength,
            error_rate,
            first_killer,
            classes_before,
            classes_after,
            evidence_before,
            evidence_after,
        ) = Default::default();
        let (id, operator, before, after) = (id.into(), operator.into(), verdict, verdict);
        Self {
            id,
            family,
            operator,
            role,
            before,
            after,
            layer,
            strength,
            error_rate,
            first_killer,
            classes_before,
            classes_after,
            evidence_before,
            evidence_after,
        }
    }
}

/// One new image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ImageReport {
    /// Its name in the folder `generated`.
    pub file: String,
    /// The class index or the regression target.
    pub label: f64,
    /// The position of the real image that it was made from.
    pub seed: usize,
    /// The id of the mutant that it was sought for.
    pub target: Option<String>,
    /// The transformations, in words.
    pub recipe: String,
    /// The least margin among the model and the healthy guides.
    pub margin: f32,
    /// What the gate measured.
    pub figures: Figures,
    /// The share of healthy judges that are right on it.
    pub healthy_pass_rate: Option<f64>,
    /// The positions in [`Report::mutants`] of the former survivors that it kills. For a pre-training
    /// mutant, that means that at least half of its judges fail on it.
    pub kills: Vec<usize>,
}

/// One class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClassReport {
    /// Among the model's outputs.
    pub index: usize,
    /// The set's name for it, or else the index.
    pub name: String,
    /// The number of original tests.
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

/// One layer that can be mutated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LayerReport {
    /// As in mutant ids.
    pub id: String,
    /// As in the model's file.
    pub name: String,
    /// The number of its neurons or, if it is recurrent, of its time steps.
    pub units: usize,
}

impl LayerReport {
    pub(crate) fn of(site: &crate::mutate::post::Site, graph: &crate::model::Graph) -> Self {
        Self {
            id: site.id().into(),
            name: site.name(graph),
            units: site.units(),
        }
    }
}

/// One pre-training operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OperatorReport {
    /// Its id.
    pub operator: String,
    /// With the original tests; absent if the training set kills none of its mutants.
    pub before: Option<f64>,
    /// With the enlarged set.
    pub after: Option<f64>,
    /// If it is bisected, the id of the mildest mutant that the training set kills.
    pub mildest_by_training: Option<String>,
    /// The same for the original tests.
    pub mildest_before: Option<String>,
    /// The same for the enlarged set.
    pub mildest_after: Option<String>,
}

/// An operator that could not be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NotApplicable {
    /// Its id.
    pub operator: String,
    /// Why not.
    pub reason: String,
}

/// The time that one kind of stage took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Timing {
    /// As shown beside its progress bar.
    pub stage: String,
    /// Wall-clock time.
    pub seconds: f64,
}

/// A label as a JSON number, with the digits that it was written with.
pub(crate) fn label_value(label: mutaug_datasets::Label) -> f64 {
    label.number().to_string().parse().unwrap_or_default()
}

impl Report {
    /// The faulty mutants of one family.
    pub(crate) fn of(&self, family: Family) -> impl Iterator<Item = &MutantReport> + Clone {
        self.mutants
            .iter()
            .filter(move |mutant| mutant.family == family && mutant.role != Role::Placebo)
    }

    /// Reads the report of the run in `folder`.
    pub fn read(folder: &Path) -> crate::Result<Self> {
        let path = folder.join(store::REPORT);
        if !path.exists() && store::is_unfinished(folder) {
            let cause = "its results are being replaced; wait for that command or, if it was killed, run it again";
            return Err(Error::file(folder, cause));
        }
        if !path.exists() && folder.join(store::CONFIG).exists() {
            return Err(Error::file(
                &path,
                "it is missing; put it back, or run `augment --config` on the config.toml beside it",
            ));
        }
        crate::files::read_versioned(&path, FORMAT_VERSION)
    }

    /// The number of images that each baseline was given.
    pub(crate) fn control_images(&self) -> usize {
        self.search
            .as_ref()
            .and_then(|search| search.control_images)
            .unwrap_or(self.tests.generated)
    }

    /// The lowest final score among the families' judges, which `--min-score` tests.
    pub fn judged_score(&self) -> Option<f64> {
        [&self.scores.post_training, &self.scores.pre_training]
            .into_iter()
            .flatten()
            .filter_map(|scores| scores.judged()[1])
            .reduce(f64::min)
    }
}
