//! Which families of mutants a command uses, and the options of each.

use std::path::PathBuf;

use super::defaults;
use super::extensions::{Extension, ExtensionKind};
use super::options::Options;
use super::settings::{Families, Settings};
use crate::family::instances::{InstanceOptions, TrainingOptions};
use crate::family::post_training::{PostTrainingOptions, ReleaseOptions};
use crate::family::pre_training::PreTrainingOptions;
use crate::mutate::post::Operators;
use crate::mutate::pre::Selection;
use crate::mutate::{RELEASE_OPERATORS, ReleaseOperator};
use crate::train::{Recipe, suggestion};
use crate::{Error, Result};

/// Where trained instances are kept in a run folder, unless `--cache` says otherwise.
pub const CACHE: &str = "cache";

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

impl Options {
    /// Only the commands that use mutants ask for this, so that the others ignore `--operators`.
    pub fn families(&self) -> Result<FamilyOptions> {
        self.families_of_run(&[])
    }

    /// The same for a stored run, whose `--operators` may name `recorded` operators from outside.
    pub fn families_of_run(&self, recorded: &[Extension]) -> Result<FamilyOptions> {
        let given = &self.given;
        let operators = Operators::with_extra(&self.extensions.operators)?;
        let mut selected = select(&given.operators, &operators, recorded)?;
        let (uses_post_training, uses_pre_training) = match given.family {
            Some(family) => (
                matches!(family, Families::Post | Families::Both),
                matches!(family, Families::Pre | Families::Both),
            ),
            None if given.operators.is_empty() => (true, has_faulty_instances(given)),
            None => (
                !selected.post_training.is_empty(),
                !selected.pre_training.is_empty() || given.mutants.is_some(),
            ),
        };
        let uses_release = match given.family {
            Some(family) => family == Families::Release,
            None if given.operators.is_empty() => !given.no_release,
            None => !selected.release.is_empty(),
        };

        let [post_training_time, release_time] = if uses_post_training && uses_release {
            self.budget.shared_scoring_times()
        } else {
            [self.budget.scoring_time(); 2]
        };
        let mut families = FamilyOptions::default();
        if uses_release {
            families.release = Some(ReleaseOptions {
                selected: selected.release,
                sizing: self.search.sizing,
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
                subtle: given.subtle,
                all_layers: given.all_layers,
                max_mutants: given.max_mutants,
                sizing: self.search.sizing,
                placebos: self.placebos,
                goal: self.goal,
                scoring_time: post_training_time,
            });
        }
        if uses_pre_training {
            if !has_faulty_instances(given) {
                let rule = "pre-training mutants need --train with --recipe or --retrain, or \
                            --mutants with --healthy";
                return Err(Error::Input(rule.into()));
            }
            if selected.pre_training.is_empty() {
                let preset = match self.retrained_layer()? {
                    Some(_) => defaults::FINE_TUNING_OPERATORS,
                    None => defaults::PRE_TRAINING_OPERATORS,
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

    /// Where instances come from, if the settings give a way to get healthy ones.
    pub fn instances(&self, families: &FamilyOptions) -> Result<Option<InstanceOptions>> {
        let given = &self.given;
        let with_mutants = families.pre_training.is_some();
        if let Some(healthy) = &given.healthy {
            return Ok(Some(InstanceOptions::Files {
                healthy: healthy.clone(),
                mutants: given.mutants.clone().filter(|_| with_mutants),
            }));
        }
        if !given.trains() {
            return Ok(None);
        }
        Ok(Some(InstanceOptions::Training(TrainingOptions {
            recipe: given.recipe.clone(),
            encoding: given.text_encoding(),
            retrain: given.retrain.clone(),
            cache: self.cache_path()?,
            is_cache_shared: given.cache.is_some(),
            command: given.train_command.clone(),
            command_time_limit: given.train_time_limit.unwrap_or(defaults::TRAIN_TIME_LIMIT),
            judges: self.judges,
            with_placebos: with_mutants && self.placebos > 0,
        })))
    }

    /// The layer from which on instances are trained, by the flag or by the recipe.
    pub fn retrained_layer(&self) -> Result<Option<String>> {
        match (&self.given.retrain, &self.given.recipe) {
            (None, Some(recipe)) => Recipe::retrained_layer(recipe, self.given.text_encoding()),
            (layer, _) => Ok(layer.clone()),
        }
    }

    fn cache_path(&self) -> Result<PathBuf> {
        match &self.given.cache {
            Some(cache) => Ok(cache.clone()),
            None => Ok(self.out_path()?.join(CACHE)),
        }
    }
}

fn has_faulty_instances(settings: &Settings) -> bool {
    settings.trains() || settings.mutants.is_some()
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
