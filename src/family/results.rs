//! What a family reports about its mutants. These types are part of report.json.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sizing::Scoring;
use crate::model::Graph;
use crate::mutate::Role;
use crate::mutate::post::Site;
use crate::stats::{Comparison, Verdict};

/// The kind of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Family {
    /// An edit of the trained model.
    PostTraining,
    /// A fault in the data or the recipe.
    PreTraining,
    /// A fault of shipping the model, such as quantisation or a wrong resizer.
    Release,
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
    /// Post-training and release: its fault, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// Post-training: its error rate on the original tests that the model gets right.
    pub error_rate: Option<f64>,
    /// Post-training: the position of the first new image that is known to kill it.
    pub first_killer: Option<usize>,
    /// For a post-training or release survivor: what kills it outside the enlarged set, if anything does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposed_by: Option<OtherImage>,
    /// Post-training: the classes in which an original test kills it.
    pub classes_before: Vec<usize>,
    /// The same with the enlarged set.
    pub classes_after: Vec<usize>,
    /// Pre-training: the judges' evidence on the original tests.
    pub evidence_before: Option<Comparison>,
    /// The same on the enlarged set.
    pub evidence_after: Option<Comparison>,
    /// Pre-training: the share of its judges that `verify` would fail, each by itself, with the
    /// original tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate_before: Option<f64>,
    /// The same with the enlarged set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate_after: Option<f64>,
    /// The accuracy that it would lose on real data, as `verify` would estimate it. Pre-training
    /// mutants have none, nor do runs without graded images.
    #[serde(default)]
    pub estimated_drop: Option<f64>,
    /// Present if adaptive scoring did not run it on every test. It is the estimated number of
    /// further classes in which those tests kill it, and its error rate is an estimate too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlisted_classes: Option<f64>,
}

/// An image of a run that is not scored as a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OtherImage {
    /// One from the pool, which only the pass marks have.
    Check,
    /// One that a review has dropped, or whose label it has corrected.
    Rejected,
}

/// How the post-training and release mutants were run on the original tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ScoringReport {
    /// Never `auto`.
    pub method: Scoring,
    /// The share of the pairs of a mutant and a test that were run.
    pub share_of_pairs: f64,
    /// The number of survivors, drawn at random, that were then run on every test.
    pub audited: usize,
    /// Those of them that a test kills after all. They count as killed.
    pub missed: usize,
    /// Their share of the audited ones. Scoring was widened after each audit that found one.
    pub miss_rate: Option<f64>,
}

impl Default for ScoringReport {
    fn default() -> Self {
        Self {
            method: Scoring::Exact,
            share_of_pairs: 1.0,
            audited: 0,
            missed: 0,
            miss_rate: None,
        }
    }
}

impl MutantReport {
    /// A mutant whose verdict the new images have not changed yet.
    pub(crate) fn new(
        id: &str,
        family: Family,
        operator: &str,
        role: Role,
        verdict: Verdict,
    ) -> Self {
        Self {
            id: id.into(),
            family,
            operator: operator.into(),
            role,
            before: verdict,
            after: verdict,
            layer: None,
            strength: String::new(),
            fault: None,
            error_rate: None,
            first_killer: None,
            exposed_by: None,
            classes_before: Vec::new(),
            classes_after: Vec::new(),
            evidence_before: None,
            evidence_after: None,
            gate_before: None,
            gate_after: None,
            estimated_drop: None,
            unlisted_classes: None,
        }
    }

    pub(crate) fn is_faulty(&self) -> bool {
        self.role != Role::Placebo
    }

    /// The share of `all` classes in which it is killed, given those that are `listed`.
    pub(crate) fn share_of_classes(&self, listed: &[usize], all: usize) -> f64 {
        let classes = listed.len() as f64 + self.unlisted_classes.unwrap_or(0.0);
        (classes / all as f64).min(1.0)
    }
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
    /// The judges' score with as many random transformations instead: the mean of up to ten
    /// draws.
    pub random_after: Option<f64>,
    /// The judges' score with as many images from a search that looked at no mutant.
    pub boundary_after: Option<f64>,
    /// The share of (new image, healthy judge) pairs that are answered right.
    pub healthy_pass_rate: Option<f64>,
    /// The number of faultless models that met the tests and the new images.
    pub placebos: usize,
    /// Those that generated images killed: the false kills.
    pub placebos_killed: usize,
    /// Those that the original tests killed: the noise floor.
    pub placebos_killed_before: usize,
    /// DeepMutation's score: the share of (mutant, class) pairs that are killed, with the original
    /// tests.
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
    /// The PyTorch module that its weights are named after, if they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
}

impl LayerReport {
    pub(crate) fn of(site: &Site, graph: &Graph) -> Self {
        Self {
            id: site.id().into(),
            name: site.name(graph),
            units: site.units(),
            module: site.module(graph).map(String::from),
        }
    }

    /// The name by which its author knows it. A bare number would not read as a name.
    pub(crate) fn title(&self) -> &str {
        let module = self.module.as_deref();
        let named = module.filter(|module| module.parse::<usize>().is_err());
        named.unwrap_or(&self.name)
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
    /// Present if it is bisected, and the run has trained the mutants that settle this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mildest_caught: Option<MildestCaught>,
}

/// The ids of the mildest mutants from which on `verify` fails nine in ten single instances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MildestCaught {
    /// With the original tests; absent if even the strongest mutant is missed.
    pub before: Option<String>,
    /// With the enlarged set.
    pub after: Option<String>,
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
