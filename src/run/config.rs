//! Settings as a TOML file.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::Settings;
use crate::{Error, Result, files};

const VERSION_KEY: &str = "format-version";
const VERSION: i64 = 1;

impl Settings {
    /// Reads a config file. Its keys are the flags' names, and its paths are relative to it.
    pub fn read(path: &Path) -> Result<Self> {
        let text = String::from_utf8(files::read(path)?)
            .map_err(|_| Error::file(path, "it is not UTF-8 text"))?;
        let table: Table = text
            .trim_start_matches('\u{feff}')
            .parse()
            .map_err(|cause| Error::file(path, cause))?;
        let mut table: Table = table
            .into_iter()
            .map(|(key, value)| (key.replace('_', "-"), value))
            .collect();
        if table
            .remove(VERSION_KEY)
            .is_some_and(|version| version.as_integer().is_none_or(|version| version > VERSION))
        {
            return Err(Error::file(path, "its format-version needs a newer mutaug"));
        }
        let command = <Self as clap::Args>::augment_args(clap::Command::new(""));
        let known: Vec<&str> = command
            .get_arguments()
            .filter_map(clap::Arg::get_long)
            .collect();
        for (key, value) in &mut table {
            if !known.contains(&key.as_str()) {
                let nearest = known
                    .iter()
                    .min_by_key(|known| strsim::damerau_levenshtein(known, key))
                    .unwrap_or(&"");
                return Err(Error::file(
                    path,
                    format!("unknown key `{key}`; did you mean `{nearest}`?"),
                ));
            }
            *value = as_on_the_command_line(key, value);
        }
        let mut settings: Self = table.try_into().map_err(|cause| Error::file(path, cause))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        settings
            .paths()
            .for_each(|relative| *relative = folder.join(&relative).components().collect());
        Ok(settings)
    }

    /// These settings, with `fallback`'s wherever they say nothing.
    pub fn or(&self, fallback: &Self) -> Result<Self> {
        // Paths are merged apart, since TOML cannot hold every path.
        let mut own = self.clone();
        let mut others = fallback.clone();
        let paths: Vec<Option<PathBuf>> = own
            .path_fields()
            .into_iter()
            .zip(others.path_fields())
            .map(|(own, other)| own.take().or(other.take()))
            .collect();
        let mut table = others.table()?;
        table.extend(own.table()?);
        let mut merged: Self = table
            .try_into()
            .map_err(|cause| Error::Internal(format!("cannot merge settings: {cause}")))?;
        merged
            .path_fields()
            .into_iter()
            .zip(paths)
            .for_each(|(field, path)| *field = path);
        Ok(merged)
    }

    /// A config file that repeats the run from anywhere, even if defaults change.
    pub(crate) fn to_config(&self) -> Result<String> {
        let mut settings = Self {
            scale: self.scale.or(Some(255.0)),
            draws: Some(self.draw_count()),
            placebos: Some(self.placebo_count()),
            instances: Some(self.judge_count()),
            seed: self.seed.or(Some(0)),
            strategy: Some(self.strategy.unwrap_or_default()),
            profile: Some(self.profile.unwrap_or_default()),
            goal: Some(self.goal.unwrap_or_default()),
            seeds: Some(self.seeds.unwrap_or_default()),
            kill_test: Some(self.kill_test.unwrap_or_default()),
            device: Some(self.device.unwrap_or_default()),
            overwrite: false,
            ..self.clone()
        };
        // What lies inside the run folder moves with it.
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
        let out = self.out.as_deref().map(absolute);
        for path in settings.paths() {
            let whole = absolute(path);
            let inside = out.as_ref().and_then(|out| whole.strip_prefix(out).ok());
            *path = inside.map_or(whole.clone(), |inside| Path::new(".").join(inside));
            if path.to_str().is_none() {
                let cause = "its path is not UTF-8, so config.toml cannot hold it; rename it, or give the whole path of a link to it";
                return Err(Error::file(&whole, cause));
            }
        }
        Ok(format!("{VERSION_KEY} = {VERSION}\n{}", settings.table()?))
    }

    /// The settings that decide a run's results, apart from the contents of its input files.
    pub(crate) fn essence(&self) -> Result<String> {
        let (out, cache, labels, threads, device, time_limit, train_time_limit, min_score) =
            Default::default();
        let mut essence = Self {
            out,
            cache,
            labels,
            threads,
            device,
            time_limit,
            train_time_limit,
            min_score,
            ..self.clone()
        };
        essence.paths().for_each(|path| *path = PathBuf::new());
        essence.to_config()
    }

    /// The settings of the finished run in `folder`, wherever that has been moved.
    pub fn of_run(folder: &Path) -> Result<Self> {
        Ok(Self {
            out: Some(folder.into()),
            ..Self::read(&folder.join(crate::store::CONFIG))?
        })
    }

    /// Only the keys that say something.
    fn table(&self) -> Result<Table> {
        let mut table = Table::try_from(self).map_err(|cause| {
            Error::Input(format!("a setting cannot be written as TOML: {cause}"))
        })?;
        table.retain(|_, value| {
            value.as_bool() != Some(false) && !value.as_array().is_some_and(Vec::is_empty)
        });
        Ok(table)
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.path_fields().into_iter().flatten()
    }

    fn path_fields(&mut self) -> [&mut Option<PathBuf>; 10] {
        let Self {
            model,
            tests,
            out,
            labels,
            classes,
            train,
            recipe,
            cache,
            mutants,
            healthy,
            ..
        } = self;
        [
            model, tests, out, labels, classes, train, recipe, cache, mutants, healthy,
        ]
    }
}

/// Lets lists and sizes be written as they are in flags, too.
fn as_on_the_command_line(key: &str, value: &Value) -> Value {
    let typed = |word: &str| {
        word.parse()
            .map(Value::Integer)
            .or_else(|_| word.parse().map(Value::Float))
            .unwrap_or_else(|_| word.into())
    };
    match (key, value) {
        ("mean" | "std" | "operators", Value::String(text)) => {
            Value::Array(text.split(',').map(str::trim).map(typed).collect())
        }
        ("mean" | "std", Value::Float(_) | Value::Integer(_)) => Value::Array(vec![value.clone()]),
        ("resize" | "crop", Value::String(text)) if text.contains('x') => {
            Value::Array(text.split('x').map(typed).collect())
        }
        ("resize" | "crop", Value::String(text)) => typed(text),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Extent;

    fn read(text: &str) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("c.toml"), text).unwrap();
        Settings::read(&folder.path().join("c.toml"))
    }

    #[test]
    fn flags_win_and_a_written_config_reads_back() {
        let file = read(
            "mean = '0.1,0.2,0.3'\nstd = 2\nmax_new = 5\nseed = 1\nresize = '8x9'\ntime-limit = '90s'\nbgr = true",
        )
        .unwrap();
        let merged = Settings {
            seed: Some(2),
            ..Settings::default()
        }
        .or(&file)
        .unwrap();
        assert_eq!(
            (merged.seed, merged.max_new, merged.bgr, merged.resize),
            (Some(2), Some(5), true, Some(Extent::Exact([8, 9])))
        );
        assert_eq!(
            (&merged.mean[..], &merged.std[..]),
            (&[0.1, 0.2, 0.3][..], &[2.0][..])
        );
        assert_eq!(
            read(&merged.to_config().unwrap())
                .unwrap()
                .to_config()
                .unwrap(),
            merged.to_config().unwrap()
        );
    }

    #[test]
    fn an_unknown_key_suggests_the_nearest() {
        assert!(
            read("stratgy = 'random'")
                .unwrap_err()
                .to_string()
                .ends_with("unknown key `stratgy`; did you mean `strategy`?")
        );
    }
}
