//! Settings as a TOML file.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Encoding, ReadOptions};
use toml::{Table, Value};

use super::settings::Settings;
use super::{defaults, fraction};
use crate::{Error, Result, files};

const VERSION_KEY: &str = "format-version";
const VERSION: i64 = 5;
const ABOUT_BACKSLASHES: &str = "between double quotes, TOML takes a backslash for an escape; put \
                                 the path in single quotes, or use forward slashes";

impl Settings {
    /// Reads a config file. Its keys are the flags' names, and its paths are relative to it.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_config(path).map_err(Error::without_source)
    }

    pub(crate) fn read_config(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        let written: Table = text
            .parse()
            .map_err(|source| syntax_error(path, &text, source))?;
        let mut table: Table = written
            .into_iter()
            .map(|(key, value)| (key.replace('_', "-"), value))
            .collect();
        let is_typed = !table.contains_key(VERSION_KEY);
        let version = table.remove(VERSION_KEY).unwrap_or(VERSION.into());
        let Some(version) = version.as_integer().filter(|&version| version <= VERSION) else {
            return Err(Error::file(path, "its format-version needs a newer mutaug"));
        };
        check_keys(&table, path)?;
        for (key, value) in &mut table {
            *value = as_on_the_command_line(key, value);
        }

        let mut settings: Self = table
            .try_into()
            .map_err(|source| Error::in_file(path, source))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for relative in settings.paths() {
            let has_escape = relative.to_string_lossy().contains(char::is_control);
            if is_typed && has_escape && !folder.join(&relative).exists() {
                return Err(Error::file(
                    path,
                    format!("{relative:?}: {ABOUT_BACKSLASHES}"),
                ));
            }
            *relative = folder.join(&relative).components().collect();
        }
        Ok(settings.with_defaults_of_version((version < VERSION).then_some(version)))
    }

    /// Fills in which tests, images and mutants a config file of an older `version` stood for.
    pub(crate) fn with_defaults_of_version(&self, version: Option<i64>) -> Self {
        let Some(version) = version else {
            return self.clone();
        };
        let mut settings = Self {
            stored_version: Some(version),
            ..self.clone()
        };
        // Version 2 took every row of a list, and did not insist that class names match.
        if version <= 2 {
            settings.split.get_or_insert(ReadOptions::ALL_SPLITS.into());
            settings.allow_unmatched_names = true;
        }
        // Version 1 had no release faults and no graded images, and it saved photos already resized.
        if version <= 1 {
            settings.no_release = true;
            settings.graded.get_or_insert(0);
            settings.photo_scale.get_or_insert(1);
        }
        settings
    }

    /// Such a config recorded no encoding, and its `train-size` stood for the first images.
    pub(crate) fn is_before_version_5(&self) -> bool {
        self.stored_version.is_some_and(|version| version < 5)
    }

    pub(crate) fn text_encoding(&self) -> Encoding {
        match self.encoding {
            Some(encoding) => encoding,
            None if self.is_before_version_5() => Encoding::UNRECORDED,
            None => Encoding::default(),
        }
    }

    /// The version that they were stored in, if it can still say all that they do.
    fn version_to_write(&self) -> i64 {
        let fits_version_3 = self.transforms.is_empty()
            && self.bounds.is_empty()
            && self.strength.is_none()
            && self.second_opinion.is_none();
        let fits_version_2 =
            self.split.as_deref() == Some(ReadOptions::ALL_SPLITS) && self.allow_unmatched_names;
        let fits_version_1 = self.no_release
            && self.graded == Some(0)
            && self.photo_scale == Some(1)
            && self.accuracy.is_none()
            && self.allowed_drop.is_none();
        let oldest = match (fits_version_3, fits_version_2, fits_version_1) {
            (false, _, _) => 4,
            (_, false, _) => 3,
            (_, _, false) => 2,
            _ => 1,
        };
        self.stored_version.unwrap_or(VERSION).max(oldest)
    }

    /// These settings, with `fallback`'s wherever they say nothing.
    pub fn or(&self, fallback: &Self) -> Result<Self> {
        let mut own = self.clone();
        let mut fallback = fallback.clone();
        // Paths are merged apart, since TOML cannot hold every path.
        let mut paths = Vec::new();
        for (own, fallback) in own.path_fields().into_iter().zip(fallback.path_fields()) {
            paths.push(own.take().or(fallback.take()));
        }
        let mut table = fallback.to_table()?;
        table.extend(own.to_table()?);
        let mut merged: Self = table
            .try_into()
            .map_err(|cause| Error::Internal(format!("cannot merge settings: {cause}")))?;
        for (field, path) in merged.path_fields().into_iter().zip(paths) {
            *field = path;
        }
        merged.stored_version = self.stored_version.or(fallback.stored_version);
        Ok(merged)
    }

    /// A config file that repeats the run from anywhere, even if defaults change.
    pub(crate) fn to_config(&self) -> Result<String> {
        let mut settings = self.with_defaults_spelled_out();
        settings.overwrite = false;
        // They describe one machine.
        settings.gpu = None;
        settings.gpu_memory = None;
        let out = self.out.as_deref().map(absolute);
        for path in settings.paths() {
            *path = portable_path(path, out.as_deref())?;
        }
        // A stored run is identified by this text, so one of an older version must keep its own.
        let version = self.version_to_write();
        if version <= 3 {
            settings.changes = self.changes;
        }
        if version <= 2 {
            settings.scoring = self.scoring;
            settings.sizing = self.sizing;
            settings.split = None;
            settings.allow_unmatched_names = false;
        }
        if version == 1 {
            settings.no_release = false;
            settings.graded = None;
            settings.photo_scale = None;
            settings.allowed_drop = None;
        }
        let table = settings.to_table()?;
        Ok(format!("{VERSION_KEY} = {version}\n{table}"))
    }

    /// The settings that decide a run's results, as text. The contents of the input files decide
    /// them too, but where those files lie does not.
    pub(crate) fn identity_fields(&self) -> Result<String> {
        let mut settings = Self {
            out: None,
            cache: None,
            labels: None,
            images: None,
            threads: None,
            device: None,
            time_limit: None,
            train_time_limit: None,
            min_score: None,
            confirm_setup: false,
            encoding: None,
            ..self.clone()
        };
        for path in settings.paths() {
            *path = PathBuf::new();
        }
        // An older run is the same run whichever search refills it.
        let version = self.version_to_write();
        if version <= 3 {
            settings.changes = None;
        }
        if version <= 2 {
            settings.scoring = None;
            settings.sizing = None;
        }
        settings.to_config()
    }

    fn with_defaults_spelled_out(&self) -> Self {
        Self {
            scale: self.scale.or(Some(defaults::SCALE)),
            draws: self.draws.or(Some(defaults::DRAWS)),
            placebos: self.placebos.or(Some(defaults::PLACEBOS)),
            instances: self.instances.or(Some(defaults::JUDGES)),
            seed: self.seed.or(Some(defaults::RANDOM_SEED)),
            graded: self.graded.or(Some(defaults::GRADED)),
            photo_scale: self.photo_scale.or(Some(defaults::PHOTO_SCALE)),
            allowed_drop: self.allowed_drop.or(Some(defaults::ALLOWED_DROP)),
            strategy: Some(self.strategy.unwrap_or_default()),
            profile: Some(self.profile.unwrap_or_default()),
            changes: Some(self.changes.unwrap_or_default()),
            scoring: Some(self.scoring.unwrap_or_default()),
            sizing: Some(self.sizing.unwrap_or_default()),
            goal: Some(self.goal.unwrap_or_default()),
            seeds: Some(self.seeds.unwrap_or_default()),
            kill_test: Some(self.kill_test.unwrap_or_default()),
            device: Some(self.device.unwrap_or_default()),
            ..self.clone()
        }
    }

    /// Only the keys that say something.
    fn to_table(&self) -> Result<Table> {
        let mut table = Table::try_from(self).map_err(|cause| {
            Error::Input(format!("a setting cannot be written as TOML: {cause}"))
        })?;
        table.retain(|_, value| match value {
            Value::Boolean(is_on) => *is_on,
            Value::Array(items) => !items.is_empty(),
            _ => true,
        });
        Ok(table)
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.path_fields().into_iter().flatten()
    }

    fn path_fields(&mut self) -> [&mut Option<PathBuf>; 14] {
        [
            &mut self.model,
            &mut self.tests,
            &mut self.out,
            &mut self.labels,
            &mut self.images,
            &mut self.classes,
            &mut self.model_config,
            &mut self.train,
            &mut self.recipe,
            &mut self.cache,
            &mut self.mutants,
            &mut self.healthy,
            &mut self.second_opinion,
            &mut self.second_opinion_config,
        ]
    }
}

fn syntax_error(path: &Path, text: &str, source: toml::de::Error) -> Error {
    let start = source.span().map_or(0, |span| span.start);
    let line_so_far = text.get(..start).and_then(|before| before.lines().last());
    if line_so_far.is_some_and(|line| line.contains('"') && line.contains('\\')) {
        return Error::file(
            path,
            format!("{}: {ABOUT_BACKSLASHES}", source.to_string().trim_end()),
        );
    }
    Error::in_file(path, source)
}

fn check_keys(table: &Table, path: &Path) -> Result<()> {
    let command = <Settings as clap::Args>::augment_args(clap::Command::new(""));
    let flags: Vec<&str> = command
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .collect();
    let Some(key) = table.keys().find(|key| !flags.contains(&key.as_str())) else {
        return Ok(());
    };
    let nearest = flags
        .iter()
        .min_by_key(|flag| strsim::damerau_levenshtein(flag, key))
        .unwrap_or(&"");
    let cause = format!("unknown key `{key}`; did you mean `{nearest}`?");
    Err(Error::file(path, cause))
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// What lies inside the run folder `out` moves with it, so it is relative. All else is absolute.
fn portable_path(path: &Path, out: Option<&Path>) -> Result<PathBuf> {
    let whole = absolute(path);
    let portable = match out.and_then(|out| whole.strip_prefix(out).ok()) {
        Some(inside) => Path::new(".").join(inside),
        None => whole.clone(),
    };
    if portable.to_str().is_none() {
        let cause = "its path is not UTF-8, so config.toml cannot hold it; rename it, or give the \
                     whole path of a link to it";
        return Err(Error::file(&whole, cause));
    }
    Ok(portable)
}

/// Lets lists and sizes be written as they are in flags, too.
fn as_on_the_command_line(key: &str, value: &Value) -> Value {
    match (key, value) {
        ("bounds", Value::Table(bounds)) => {
            let words = bounds.iter().map(|(kind, amount)| match amount {
                Value::String(text) => format!("{kind}={text}"),
                number => format!("{kind}={number}"),
            });
            Value::Array(words.map(Value::String).collect())
        }
        ("mean" | "std" | "operators" | "transforms" | "bounds", Value::String(text)) => {
            Value::Array(text.split(',').map(str::trim).map(number_or_text).collect())
        }
        ("mean" | "std", Value::Float(_) | Value::Integer(_)) => Value::Array(vec![value.clone()]),
        ("resize" | "crop", Value::String(text)) if text.contains('x') => {
            Value::Array(text.split('x').map(number_or_text).collect())
        }
        ("resize" | "crop", Value::String(text)) => number_or_text(text),
        ("accuracy" | "allowed-drop", Value::String(text)) => {
            fraction::parse(text).map_or_else(|_| value.clone(), Value::Float)
        }
        _ => value.clone(),
    }
}

fn number_or_text(word: &str) -> Value {
    if let Ok(integer) = word.parse() {
        Value::Integer(integer)
    } else if let Ok(float) = word.parse() {
        Value::Float(float)
    } else {
        word.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Extent;

    fn read(contents: impl AsRef<[u8]>) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("c.toml");
        std::fs::write(&path, contents).unwrap();
        Settings::read(&path)
    }

    #[test]
    fn flags_win_and_a_written_config_reads_back() {
        let text = "
            mean = '0.1,0.2,0.3'
            std = 2
            max_new = 5
            seed = 1
            resize = '8x9'
            time-limit = '90s'
            bgr = true
        ";
        let flags = Settings {
            seed: Some(2),
            ..Settings::default()
        };
        let merged = flags.or(&read(text).unwrap()).unwrap();
        assert_eq!(merged.seed, Some(2));
        assert_eq!(merged.max_new, Some(5));
        assert!(merged.bgr);
        assert_eq!(merged.resize, Some(Extent::Exact([8, 9])));
        assert_eq!(merged.mean, [0.1, 0.2, 0.3]);
        assert_eq!(merged.std, [2.0]);

        let config = merged.to_config().unwrap();
        assert_eq!(read(&config).unwrap().to_config().unwrap(), config);
    }

    #[test]
    fn a_config_reads_alike_in_the_encodings_that_editors_save() {
        let text = "\u{feff}output = 'café'\r\n";
        let utf_16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf_16] {
            assert_eq!(read(bytes).unwrap().output.as_deref(), Some("café"));
        }
        let refusal = read(b"output = 'caf\xE9'").unwrap_err().to_string();
        assert!(refusal.ends_with("save it as UTF-8"), "{refusal}");
    }

    #[test]
    fn a_config_of_an_older_version_keeps_its_defaults_and_its_text() {
        let old = read("format-version = 1\nseed = 3").unwrap();
        assert!(old.no_release);
        assert_eq!((old.graded, old.photo_scale), (Some(0), Some(1)));
        let written = old.to_config().unwrap();
        assert!(written.starts_with("format-version = 1\n"), "{written}");
        assert!(!written.contains("graded"), "{written}");

        let second = read("format-version = 2").unwrap();
        assert_eq!(second.split.as_deref(), Some("all"));
        assert_eq!(
            (second.scoring, second.sizing, second.changes),
            (None, None, None)
        );
        let written = second.to_config().unwrap();
        assert!(written.starts_with("format-version = 2\n"), "{written}");
        assert!(!written.contains("scoring"), "{written}");

        let new = read("allowed-drop = '1%'").unwrap().to_config().unwrap();
        assert!(new.starts_with("format-version = 5\n"), "{new}");
        for line in ["allowed-drop = 0.01", "graded = 100", "scoring = \"auto\""] {
            assert!(new.contains(line), "{new}");
        }
    }

    #[test]
    fn an_unknown_key_suggests_the_nearest() {
        let message = read("stratgy = 'random'").unwrap_err().to_string();
        assert!(message.ends_with("unknown key `stratgy`; did you mean `strategy`?"));
    }
}
