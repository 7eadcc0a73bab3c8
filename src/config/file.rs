//! Settings as a TOML file.

use std::path::Path;

use toml::{Table, Value};

use super::fraction;
use super::migrate::migrate;
use super::paths::{located, portable_path};
use super::settings::Settings;
use crate::task::TaskKind;
use crate::{Error, Result, files};

const VERSION_KEY: &str = "format-version";
const VERSION: i64 = 6;
const ABOUT_BACKSLASHES: &str = "between double quotes, TOML takes a backslash for an escape; put \
                                 the path in single quotes, or use forward slashes";

impl Settings {
    /// Reads a config file. Its keys are the flags' names, and its paths are relative to it.
    pub fn read(path: &Path) -> Result<Self> {
        let (mut table, version) = read_table(path)?;
        check_keys(&table, path)?;
        for (key, value) in &mut table {
            *value = as_on_the_command_line(key, value);
        }
        let mut settings =
            Self::from_table(table).map_err(|source| Error::in_file(path, source))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for (_, field) in settings.path_fields() {
            let Some(relative) = field else { continue };
            let has_escape = relative.to_string_lossy().contains(char::is_control);
            if version.is_none() && has_escape && !folder.join(&relative).exists() {
                return Err(Error::file(
                    path,
                    format!("{relative:?}: {ABOUT_BACKSLASHES}"),
                ));
            }
            *relative = located(relative, folder);
        }
        migrate(&mut settings, version.unwrap_or(VERSION));
        Ok(settings)
    }

    /// A config file for the folder `out` that repeats a run on this `task`, even if defaults change.
    pub(crate) fn to_config(&self, task: TaskKind, out: &Path) -> Result<String> {
        let (mut table, paths) = self.resolved(task).split()?;
        // They concern one command or one machine.
        table.retain(|key, _| !["overwrite", "gpu", "gpu-memory"].contains(&key));
        // A run has its own copy of all that it has carried over.
        for (key, path) in paths.into_iter().filter(|&(key, _)| key != "from") {
            table.insert(key.into(), portable_path(&path, out)?.into());
        }
        Ok(format!("{VERSION_KEY} = {VERSION}\n{table}"))
    }
}

/// That of the config file at `path`.
pub fn format_version(path: &Path) -> Result<i64> {
    Ok(read_table(path)?.1.unwrap_or(VERSION))
}

/// The settings in a file, and its version if it gives one.
fn read_table(path: &Path) -> Result<(Table, Option<i64>)> {
    let text = files::read_text(path)?;
    let written: Table = text
        .parse()
        .map_err(|source| syntax_error(path, &text, source))?;
    let pairs = written.into_iter();
    let mut table: Table = pairs
        .map(|(key, value)| (key.replace('_', "-"), value))
        .collect();
    match table.remove(VERSION_KEY) {
        None => Ok((table, None)),
        Some(Value::Integer(version @ ..=VERSION)) => Ok((table, Some(version))),
        _ => Err(Error::file(path, "its format-version needs a newer mutaug")),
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
        (
            "mean" | "std" | "thresholds" | "operators" | "transforms" | "bounds",
            Value::String(text),
        ) => Value::Array(text.split(',').map(str::trim).map(number_or_text).collect()),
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

        let written = |settings: &Settings| settings.to_config(TaskKind::Classify, Path::new("."));
        let config = written(&merged).unwrap();
        assert_eq!(written(&read(&config).unwrap()).unwrap(), config);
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
    fn an_older_config_is_written_in_todays_format_with_its_meaning() {
        let old = read("format-version = 1\ntrain-size = 3").unwrap();
        let written = old.to_config(TaskKind::Classify, Path::new(".")).unwrap();
        assert!(written.starts_with("format-version = 6\n"), "{written}");
        let new = read(written).unwrap();
        assert!(new.no_release && new.train_from_start && new.labels_from_zero);
        assert_eq!((new.graded, new.photo_scale), (Some(0), Some(1)));
        assert_eq!(new.split.as_deref(), Some("all"));
        assert_eq!(new.encoding, old.encoding);
    }

    #[test]
    fn a_switch_that_is_turned_off_stays_off_through_every_layer() {
        let [off, on] = ["bgr = false", "bgr = true"].map(|text| read(text).unwrap());
        let merged = Settings::default().or(&off).unwrap().or(&on).unwrap();
        assert!(!merged.bgr);
        assert!(on.or(&off).unwrap().bgr);
    }

    #[test]
    fn an_unknown_key_suggests_the_nearest() {
        let message = read("stratgy = 'random'").unwrap_err().to_string();
        assert!(message.ends_with("unknown key `stratgy`; did you mean `strategy`?"));
    }
}
