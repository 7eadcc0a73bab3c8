//! A JSON Lines list of paths and labels.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value};

use super::files::write_text;
use super::listed::{self, Item, Listing, PATH_NAMES};
use crate::decode::has_image_extension;
use crate::error::{Fallible, Problem, bail, some_of};
use crate::job::Job;
use crate::labels::{JOINER, are_tags};
use crate::source::Source;
use crate::splits::{SplitColumn, keep_used};
use crate::{Format, Label, ReadOptions, limits, text};

type Object = Map<String, Value>;

/// How JSON objects listed a set.
pub(crate) struct JsonStyle {
    objects: Vec<Object>,
    path_key: String,
    label_key: String,
    split_key: Option<String>,
}

impl JsonStyle {
    pub fn column(&self, names: &[&str]) -> Option<Vec<String>> {
        let is_used = |name: &&&str| self.objects.iter().any(|own| own.contains_key(**name));
        let name = *names.iter().find(is_used)?;
        let cells = self.objects.iter().map(|object| match object.get(name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        });
        Some(cells.collect())
    }
}

struct Entry {
    /// Where the object starts.
    line: usize,
    object: Object,
}

impl Entry {
    fn field(&self, key: &str) -> Fallible<String> {
        self.text_of(key, self.object.get(key))
    }

    /// With `is_joined`, it may be an array of classes.
    fn label(&self, key: &str, is_joined: bool) -> Fallible<String> {
        match self.object.get(key) {
            Some(Value::Array(classes)) if is_joined => {
                let texts = classes.iter().map(|class| self.text_of(key, Some(class)));
                Ok(texts.collect::<Fallible<Vec<_>>>()?.join(JOINER))
            }
            value => self.text_of(key, value),
        }
    }

    fn text_of(&self, key: &str, value: Option<&Value>) -> Fallible<String> {
        let line = self.line;
        match value {
            Some(Value::String(text)) => Ok(text.trim().to_owned()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            Some(Value::Bool(flag)) => Ok(u8::from(*flag).to_string()),
            None | Some(Value::Null) => {
                bail!("line {line}: {key:?} is missing; fill it in or remove the line")
            }
            Some(_) => {
                bail!("line {line}: {key:?} is a list or an object; give one number or text")
            }
        }
    }

    fn names_a_file(&self, key: &str) -> bool {
        self.object
            .get(key)
            .and_then(Value::as_str)
            .is_some_and(has_image_extension)
    }
}

/// The objects of a list. They may span lines, or stand in one array.
fn parse(text: &str) -> Fallible<Vec<Entry>> {
    limits::check_rows(text.lines().filter(|line| line.starts_with('{')).count())?;
    let mut entries = Vec::new();
    let mut rest = text;
    let mut line = 1;
    loop {
        let start = rest.trim_start_matches(|c: char| c.is_whitespace() || "[],".contains(c));
        line += rest[..rest.len() - start.len()].matches('\n').count();
        let mut stream = serde_json::Deserializer::from_str(start).into_iter::<Object>();
        let Some(object) = stream.next() else { break };
        let object = object.map_err(|error| not_an_object(line, error))?;
        entries.push(Entry { line, object });
        limits::check_image_count(entries.len())?;
        let (used, after) = start.split_at(stream.byte_offset());
        line += used.matches('\n').count();
        rest = after;
    }
    if text.trim_start().starts_with('[') && !text.trim_end().ends_with(']') {
        bail!("the array is cut short; copy or export the file again");
    }
    Ok(entries)
}

fn not_an_object(line: usize, error: serde_json::Error) -> Problem {
    // The parser counts lines from the start of the object, so its position is left out.
    let cause = error.to_string();
    let cause = cause.split(" at line ").next().unwrap_or_default();
    let example = r#"{"path": "a.png", "label": 0}"#;
    let message =
        format!("line {line}: not a JSON object ({cause}); each line should be like {example}");
    Problem::caused(message, error)
}

/// Of the keys that name a file in the `first` entry, the one with the best name. If there are
/// none, any key with a fitting name.
fn find_path_key<'a>(keys: &[&'a str], first: &Entry) -> Option<&'a str> {
    let with_files: Vec<&str> = keys
        .iter()
        .copied()
        .filter(|key| first.names_a_file(key))
        .collect();
    if with_files.is_empty() {
        return Some(keys[text::find_key(keys, PATH_NAMES)?]);
    }
    Some(with_files[text::find_key(&with_files, PATH_NAMES).unwrap_or(0)])
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Fallible<(Source, JsonStyle)> {
    let mut entries = parse(&text::read(path, options.encoding)?)?;
    let Some(first) = entries.first() else {
        bail!("the set is empty: the list has no rows");
    };
    let keys = entries.iter().flat_map(|entry| entry.object.keys());
    let keys = Vec::from_iter(BTreeSet::from_iter(keys).into_iter().cloned());
    let keys = Vec::from_iter(keys.iter().map(String::as_str));
    let Some(path_key) = find_path_key(&keys, first) else {
        bail!(
            "none of the keys ({}) holds paths of image files; name that one path",
            some_of(&keys)
        );
    };
    let (taken, mut others): (Vec<usize>, Vec<usize>) =
        (0..keys.len()).partition(|&at| keys[at] == path_key);
    let split = SplitColumn::find(&keys, &taken, |at| {
        let cells = entries.iter().map(|entry| entry.field(keys[at]));
        Ok(cells.map(Result::unwrap_or_default).collect())
    })?;
    let split_key = split.as_ref().map(|split| keys[split.position]);
    others.retain(|&at| Some(keys[at]) != split_key);
    let label_key = listed::label_column(&keys, &others, options)?.map(|at| keys[at]);

    let classes_of = |entry: &Entry| Some(entry.object.get(label_key?)?.as_array()?.len());
    let counts = entries.iter().map(|entry| classes_of(entry).unwrap_or(1));
    let is_joined =
        entries.iter().any(|entry| classes_of(entry).is_some()) && are_tags(options, counts);

    let mut notes = Vec::new();
    let labels = entries
        .iter()
        .filter_map(|entry| entry.label(label_key?, is_joined).ok());
    let all_labels = BTreeSet::from_iter(labels);
    if let Some(split) = &split {
        keep_used(&mut entries, &split.used_rows(options, &mut notes)?);
    }

    let mut items = Vec::with_capacity(entries.len());
    for entry in &entries {
        items.push(Item {
            line: entry.line,
            path: entry.field(path_key)?,
            label: label_key
                .map(|key| entry.label(key, is_joined))
                .transpose()?,
        });
    }
    if let Some(key) = label_key
        && text::key(key) != "label"
    {
        notes.push(format!("Labels come from the key {key:?}."));
    }
    let style = JsonStyle {
        path_key: path_key.to_owned(),
        label_key: label_key.unwrap_or_default().to_owned(),
        split_key: split_key.map(str::to_owned),
        objects: entries.into_iter().map(|entry| entry.object).collect(),
    };
    let listing = Listing {
        items,
        all_labels,
        class_order: None,
        is_split: split.is_some(),
        is_joined,
    };
    let source = listing.read(path, Format::JsonLines, options, notes)?;
    Ok((source, style))
}

impl JsonStyle {
    /// The object for an image that the source did not list, without its path. Its label has the
    /// same JSON type as the first one.
    fn new_object(&self, job: &Job, index: usize) -> Fallible<Object> {
        let spelled = job.spell(index)?;
        let first_label = self
            .objects
            .first()
            .and_then(|object| object.get(&self.label_key));
        let label = match (job.label(index), first_label) {
            (Label::Tags(tags), None) => tags.iter().copied().collect(),
            (Label::Tags(_), Some(Value::Array(_))) => {
                let mut arrays = self
                    .objects
                    .iter()
                    .filter_map(|own| own[&self.label_key].get(0));
                let like = arrays.next();
                let classes = spelled.split(JOINER).filter(|class| !class.is_empty());
                classes
                    .map(|class| value_like(like, class.into()))
                    .collect()
            }
            (Label::Class(0 | 1), Some(Value::Bool(_))) => Value::Bool(spelled != "0"),
            _ => value_like(first_label, spelled),
        };
        let mut object = Object::from_iter([(self.label_key.clone(), label)]);
        if let Some(key) = &self.split_key
            && let Some(split) = self.objects[job.row_for_split(index)].get(key)
        {
            object.insert(key.clone(), split.clone());
        }
        Ok(object)
    }
}

fn value_like(other: Option<&Value>, spelled: String) -> Value {
    match other {
        Some(Value::String(_)) => Value::String(spelled),
        _ => serde_json::from_str(&spelled).map_or(Value::String(spelled), Value::Number),
    }
}

pub(super) fn write(job: &Job, style: Option<&JsonStyle>, target: &Path) -> Fallible {
    let list = listed::list_path(job, target, listed::JSON_METADATA);
    let paths = listed::write_images(job, &list)?;
    let plain = JsonStyle {
        objects: Vec::new(),
        path_key: listed::path_key(job).into(),
        label_key: "label".into(),
        split_key: None,
    };
    let style = style.unwrap_or(&plain);
    write_text(job, &list, |out| {
        for (index, path) in paths.into_iter().enumerate() {
            let mut object = match job.row(index).and_then(|row| style.objects.get(row)) {
                Some(object) => object.clone(),
                None => style.new_object(job, index)?,
            };
            object.insert(style.path_key.clone(), path.into());
            writeln!(out, "{}", Value::Object(object))?;
        }
        Ok(())
    })
}
