//! Which families of mutants a command uses, and the options of each.

use super::budget::TimeBudget;
use super::defaults;
use super::extensions::{Extension, ExtensionKind, Extensions};
use super::settings::{Families, Settings};
use crate::family::post_training::{PostTrainingOptions, ReleaseOptions};
use crate::family::pre_training::PreTrainingOptions;
use crate::family::{Scoring, Sizing};
use crate::mutate::post::Operators;
use crate::mutate::pre::Selection;
use crate::mutate::{RELEASE_OPERATORS, ReleaseOperator};
use crate::search::Goal;
use crate::stats::KillTest;
use crate::train::suggestion;
use crate::{Error, Result};

pub struct MutantOptions {
    pub scoring: Scoring,
    pub kill_margin: Option<f32>,
    pub kill_test: KillTest,
    pub kscore2_tests: usize,
    operators: Vec<String>,
    family: Option<Families>,
    no_release: bool,
    draws: usize,
    subtle: bool,
    all_layers: bool,
    max_mutants: Option<usize>,
    sizing: Sizing,
    placebos: usize,
    pub goal: Goal,
    can_train: bool,
    has_own_mutants: bool,
}

/// A family that is not in use is absent.
#[derive(Default)]
pub struct FamilyOptions {
    pub post_training: Option<PostTrainingOptions>,
    pub pre_training: Option<PreTrainingOptions>,
    pub release: Option<ReleaseOptions>,
}

/// The items of `--operators`, by the family that they belong to.
#[derive(Default)]
struct Selected {
    post_training: Vec<String>,
    pre_training: Vec<String>,
    release: Vec<String>,
}

impl MutantOptions {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            scoring: match (settings.scoring.unwrap_or_default(), settings.goal) {
                // That goal rests on the classes in which each mutant is killed.
                (Scoring::Auto, Some(Goal::Classes)) => Scoring::Exact,
                (scoring, _) => scoring,
            },
            kill_margin: settings.margin.map(|margin| margin as f32),
            kill_test: settings.kill_test.unwrap_or_default(),
            kscore2_tests: settings.kscore2.unwrap_or(defaults::KSCORE2_TESTS),
            operators: settings.operators.clone(),
            family: settings.family,
            no_release: settings.no_release,
            draws: settings.draws.unwrap_or(defaults::DRAWS),
            subtle: settings.subtle,
            all_layers: settings.all_layers,
            max_mutants: settings.max_mutants,
            sizing: settings.sizing.unwrap_or_default(),
            placebos: settings.placebos.unwrap_or(defaults::PLACEBOS),
            goal: settings.goal.unwrap_or_default(),
            can_train: settings.trains(),
            has_own_mutants: settings.mutants.is_some(),
        }
    }

    /// `--operators` may name those of the `extensions`, and those `recorded` in a stored run.
    pub fn families(
        &self,
        extensions: &Extensions,
        recorded: &[Extension],
        has_backbone: bool,
        budget: TimeBudget,
    ) -> Result<FamilyOptions> {
        let has_faulty_instances = self.can_train || self.has_own_mutants;
        let operators = Operators::with_extra(&extensions.operators)?;
        let mut selected = select(&self.operators, &operators, recorded)?;
        let (uses_post_training, uses_pre_training) = match self.family {
            Some(family) => (
                matches!(family, Families::Post | Families::Both),
                matches!(family, Families::Pre | Families::Both),
            ),
            None if self.operators.is_empty() => (true, has_faulty_instances),
            None => (
                !selected.post_training.is_empty(),
                !selected.pre_training.is_empty() || self.has_own_mutants,
            ),
        };
        let uses_release = match self.family {
            Some(family) => family == Families::Release,
            None if self.operators.is_empty() => !self.no_release,
            None => !selected.release.is_empty(),
        };

        let [post_training_time, release_time] = if uses_post_training && uses_release {
            budget.shared_scoring_times()
        } else {
            [budget.scoring_time(); 2]
        };
        let mut families = FamilyOptions::default();
        if uses_release {
            families.release = Some(ReleaseOptions {
                selected: selected.release,
                sizing: self.sizing,
                // The two families have the same placebos, so one set serves both.
                placebos: if uses_post_training { 0 } else { self.placebos },
                scoring_time: release_time,
            });
        }
        if uses_post_training {
            families.post_training = Some(PostTrainingOptions {
                operators,
                selected: selected.post_training,
                draws: self.draws,
                subtle: self.subtle,
                all_layers: self.all_layers,
                max_mutants: self.max_mutants,
                sizing: self.sizing,
                placebos: self.placebos,
                goal: self.goal,
                scoring_time: post_training_time,
            });
        }
        if uses_pre_training {
            if !has_faulty_instances {
                let rule = "pre-training mutants need --train with --recipe or --retrain, or \
                            --mutants with --healthy";
                return Err(Error::Input(rule.into()));
            }
            if selected.pre_training.is_empty() {
                let preset = match has_backbone {
                    true => defaults::FINE_TUNING_OPERATORS,
                    false => defaults::PRE_TRAINING_OPERATORS,
                };
                selected.pre_training = vec![preset.into()];
            }
            families.pre_training = Some(PreTrainingOptions {
                selected: selected.pre_training,
                kill_test: self.kill_test,
                placebos: self.placebos,
            });
        }
        Ok(families)
    }
}

fn select(items: &[String], operators: &Operators, recorded: &[Extension]) -> Result<Selected> {
    let mut selected = Selected::default();
    for item in items.iter().map(|item| item.trim()) {
        let is_recorded = recorded.iter().any(|extension| {
            extension.kind == ExtensionKind::Operator && extension.name.eq_ignore_ascii_case(item)
        });
        if let Some(operator) = operators.find(item) {
            selected.post_training.push(operator.id().into());
        } else if is_recorded {
            selected.post_training.push(item.into());
        } else if let Some(operator) = ReleaseOperator::find(item) {
            selected.release.push(operator.id().into());
        } else if Selection::claims(item) {
            selected.pre_training.push(item.into());
        } else {
            let mut known: Vec<&str> = operators.ids().collect();
            known.extend(Vec::from_iter(Selection::names()));
            known.extend(RELEASE_OPERATORS.map(ReleaseOperator::id));
            return Err(Error::Input(format!(
                "--operators: `{item}` is no operator or preset{}",
                suggestion(item, known)
            )));
        }
    }
    Ok(selected)
}
