//! Settings key by key: laying some over others, picking some, and filling in the defaults.

use std::path::PathBuf;

use mutaug_datasets::Filter;
use toml::{Table, Value};

use super::defaults;
use super::keys::{INCIDENTAL, Keys};
use super::settings::Settings;
use crate::task::TaskKind;
use crate::{Error, Result};

impl Settings {
    /// These settings, with `fallback`'s wherever they say nothing.
    pub fn or(&self, fallback: &Self) -> Result<Self> {
        let (own, own_paths) = self.split()?;
        let (mut table, paths) = fallback.split()?;
        // These two say the same thing.
        if own.keys().any(|key| key.starts_with("threshold")) {
            table.retain(|key, _| !key.starts_with("threshold"));
        }
        table.extend(own);
        Self::joined(table, paths.into_iter().chain(own_paths))
    }

    /// Makes the switch with this flag's name, like `bgr`, count as off, whatever a config file or a
    /// run says. A field that is merely `false` says nothing.
    pub fn switch_off(&mut self, flag: &str) {
        self.switched_off.insert(flag.into());
    }

    /// The inputs that they name and the `others` do not, by their flags.
    pub(crate) fn inputs_besides(&self, others: &Self) -> Result<Vec<(&'static str, PathBuf)>> {
        let ((_, mut paths), (_, others)) = (self.split()?, others.split()?);
        paths.retain(|(key, _)| *key != "cache" && others.iter().all(|(other, _)| other != key));
        Ok(paths)
    }

    /// Only those in the `groups`.
    pub(crate) fn only(&self, groups: &[Keys]) -> Result<Self> {
        let is_wanted = |key: &str| groups.iter().any(|keys| keys.contains(&key));
        let (mut table, paths) = self.split()?;
        table.retain(|key, _| is_wanted(key));
        Self::joined(table, paths.into_iter().filter(|(key, _)| is_wanted(key)))
    }

    /// Those that decide the results of a run on this `task`. The contents of the input files decide
    /// them too, but where those files lie does not.
    pub(crate) fn decisive(&self, task: TaskKind) -> Result<Table> {
        let (mut table, _paths) = self.resolved(task).split()?;
        table.retain(|key, _| !INCIDENTAL.contains(&key));
        Ok(table)
    }

    /// With the defaults spelled out, so that they outlive a change of those.
    pub(super) fn resolved(&self, task: TaskKind) -> Self {
        Self {
            task: Some(task),
            scale: self.scale.or(Some(defaults::SCALE)),
            crop_rounding: Some(self.crop_rounding.unwrap_or_default()),
            filter: self.filter.clone().or(Some(Filter::Bilinear.to_string())),
            draws: self.draws.or(Some(defaults::DRAWS)),
            kscore2: self.kscore2.or(Some(defaults::KSCORE2_TESTS)),
            placebos: self.placebos.or(Some(defaults::PLACEBOS)),
            instances: self.instances.or(Some(defaults::JUDGES)),
            seed: self.seed.or(Some(defaults::RANDOM_SEED)),
            strength: self.strength.or(Some(defaults::STRENGTH)),
            graded: self.graded.or(Some(defaults::GRADED)),
            photo_scale: self.photo_scale.or(Some(defaults::PHOTO_SCALE)),
            allowed_drop: self.allowed_drop.or(Some(task.allowed_drop())),
            strategy: Some(self.strategy.unwrap_or_default()),
            profile: Some(self.profile.unwrap_or_default()),
            changes: Some(self.changes.unwrap_or_default()),
            scoring: Some(self.scoring.unwrap_or_default()),
            sizing: Some(self.sizing.unwrap_or_default()),
            goal: Some(self.goal.unwrap_or_default()),
            seeds: Some(self.seeds.unwrap_or_default()),
            kill_test: Some(self.kill_test.unwrap_or_default()),
            device: Some(self.device.unwrap_or_default()),
            switched_off: Default::default(),
            ..self.clone()
        }
    }

    /// The keys that say something. Paths are kept apart, since TOML cannot hold every path.
    pub(crate) fn split(&self) -> Result<(Table, Vec<(&'static str, PathBuf)>)> {
        let mut rest = self.clone();
        let paths = rest.path_fields().into_iter();
        let paths = Vec::from_iter(paths.filter_map(|(key, path)| Some((key, path.take()?))));
        let mut table = Table::try_from(rest).map_err(|cause| {
            Error::Input(format!("a setting cannot be written as TOML: {cause}"))
        })?;
        table.retain(|key, value| match value {
            Value::Boolean(is_on) => *is_on || self.switched_off.contains(key),
            Value::Array(items) => !items.is_empty(),
            _ => true,
        });
        Ok((table, paths))
    }

    /// Of two `paths` for one key, the later counts.
    fn joined(table: Table, paths: impl Iterator<Item = (&'static str, PathBuf)>) -> Result<Self> {
        let mut settings = Self::from_table(table)
            .map_err(|cause| Error::Internal(format!("cannot merge settings: {cause}")))?;
        let mut paths = std::collections::HashMap::<_, _>::from_iter(paths);
        for (key, field) in settings.path_fields() {
            *field = paths.remove(key);
        }
        Ok(settings)
    }

    pub(super) fn from_table(table: Table) -> Result<Self, toml::de::Error> {
        let off = table
            .iter()
            .filter(|(_, value)| value.as_bool() == Some(false));
        Ok(Self {
            switched_off: off.map(|(key, _)| key.clone()).collect(),
            ..table.try_into()?
        })
    }

    pub(super) fn path_fields(&mut self) -> [(&'static str, &mut Option<PathBuf>); 18] {
        [
            ("model", &mut self.model),
            ("tests", &mut self.tests),
            ("from", &mut self.from),
            ("pool", &mut self.pool),
            ("pool-labels", &mut self.pool_labels),
            ("out", &mut self.out),
            ("labels", &mut self.labels),
            ("images", &mut self.images),
            ("masks", &mut self.masks),
            ("classes", &mut self.classes),
            ("model-config", &mut self.model_config),
            ("train", &mut self.train),
            ("recipe", &mut self.recipe),
            ("cache", &mut self.cache),
            ("mutants", &mut self.mutants),
            ("healthy", &mut self.healthy),
            ("second-opinion", &mut self.second_opinion),
            ("second-opinion-config", &mut self.second_opinion_config),
        ]
    }
}
