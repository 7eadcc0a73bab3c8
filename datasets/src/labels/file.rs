//! Reads the names of the classes as people and tools write them: lines, a table, JSON or YAML.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use crate::error::{Fallible, Result, bail};
use crate::table::{Row, Table};
use crate::{Error, limits, paths, text};

/// The keys under which a config has the names, best first, as [`text::key`] gives them.
const LIST_KEYS: &[&str] = &[
    "id2label",
    "names",
    "labelnames",
    "classnames",
    "labels",
    "classes",
    "idxtoclass",
    "label2id",
    "classtoidx",
    "classindices",
    "categories",
];
/// The headers or keys of a class's name.
const NAME_KEYS: &[&str] = &[
    "name",
    "classname",
    "labelname",
    "displayname",
    "signname",
    "label",
    "class",
    "category",
    "names",
    "labels",
    "classes",
];
/// The same for its index.
const INDEX_KEYS: &[&str] = &["index", "idx", "classid", "labelid", "id"];

/// A file's class names in the order of the model's outputs.
pub fn read_class_names(path: &Path) -> Result<Vec<String>> {
    text::read(path, Default::default())
        .and_then(|text| parse(&text, &paths::extension(path)))
        .map_err(|problem| Error::file(path, problem))
}

/// The same from the `text` of a list or a dictionary, in JSON or as Python prints them.
pub fn parse_class_names(text: &str) -> Result<Vec<String>> {
    parse(text, "yaml").map_err(|problem| Error::new(problem.to_string()))
}

pub(super) fn parse(text: &str, extension: &str) -> Fallible<Vec<String>> {
    let text = text.trim();
    let is_bracketed = text.starts_with(['{', '[']) && text.ends_with(['}', ']']);
    let is_document = matches!(extension, "json" | "yaml" | "yml");
    if is_document || is_bracketed {
        check_nesting(text)?;
    }
    let names = match (is_document || is_bracketed).then(|| document(text)) {
        Some(document) if is_document || document.is_ok() => from_document(&document?)?,
        _ => from_text(text, matches!(extension, "csv" | "tsv"))?,
    };
    if let Some(index) = names.iter().position(|name| name.is_empty()) {
        bail!(
            "name {} is blank, which would shift later classes; remove it",
            index + 1
        );
    }
    if names.is_empty() {
        bail!("it is empty; write one class name a line");
    }
    if names.len() > limits::CLASSES {
        bail!("over the limit of {} classes", limits::CLASSES);
    }
    Ok(names)
}

fn check_nesting(text: &str) -> Fallible {
    let mut depth: usize = 0;
    for byte in text.bytes() {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => continue,
        }
        if depth > limits::NESTING {
            bail!(
                "its brackets are nested over the limit of {} levels; give a file with one name a \
                 line",
                limits::NESTING
            );
        }
    }
    Ok(())
}

/// YAML also covers Python's way to print a list or a dictionary.
fn document(text: &str) -> Fallible<Value> {
    if let Ok(value) = serde_json::from_str(text) {
        return Ok(value);
    }
    let yaml = serde_norway::from_str::<serde_norway::Value>(text);
    let yaml = yaml.map_err(|error| format!("it is not JSON or YAML ({error}); mend it"))?;
    serde_json::to_value(yaml).map_err(|error| error.to_string().into())
}

fn from_document(document: &Value) -> Fallible<Vec<String>> {
    let entries: Option<Vec<Entry>> = match document {
        Value::Array(items) => items.iter().map(Entry::of_item).collect(),
        Value::Object(fields) => match field(fields, LIST_KEYS) {
            Some(list) if list.is_array() || list.is_object() => return from_document(list),
            _ => fields.iter().map(Entry::of_field).collect(),
        },
        _ => None,
    };
    let Some(entries) = entries else {
        bail!(
            "it holds no list of class names; give one like [\"cat\", \"dog\"], or a file with one \
             name a line"
        );
    };
    if entries.iter().all(|entry| entry.index.is_none()) {
        return Ok(entries.into_iter().map(|entry| entry.name).collect());
    }
    let misnumbered = "its classes are not numbered 0, 1, 2 and so on; list each output once";
    Ok(in_order(&entries).ok_or(misnumbered)?)
}

fn field<'a>(fields: &'a Map<String, Value>, wanted: &[&str]) -> Option<&'a Value> {
    let keys = Vec::from_iter(fields.keys());
    fields.get(keys[text::find_key(&keys, wanted)?])
}

/// One class of a file.
struct Entry {
    index: Option<usize>,
    name: String,
}

impl Entry {
    /// Like `"cat"` or `{"id": 0, "name": "cat"}`.
    fn of_item(item: &Value) -> Option<Self> {
        let Value::Object(fields) = item else {
            let name = spelled(item)?;
            return Some(Self { index: None, name });
        };
        Some(Self {
            index: field(fields, INDEX_KEYS).and_then(|index| text::index(&spelled(index)?)),
            name: spelled(field(fields, NAME_KEYS)?)?,
        })
    }

    /// Like `"cat": 0` or `"0": "cat"`.
    fn of_field((key, value): (&String, &Value)) -> Option<Self> {
        let (index, name) = match (value.as_u64(), key.trim().parse::<usize>()) {
            (Some(index), _) => (index as usize, key.trim().to_owned()),
            (None, Ok(index)) => (index, spelled(value)?),
            (None, Err(_)) => (value.as_str()?.parse().ok()?, key.trim().to_owned()),
        };
        let index = Some(index);
        Some(Self { index, name })
    }

    /// Like `0 cat` or `0: cat`.
    fn of_line(line: &str) -> Option<Self> {
        let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let name = rest.trim_start_matches([' ', '\t', ':', '=']);
        (name.len() < rest.len()).then_some(Self {
            index: Some(line[..line.len() - rest.len()].parse().ok()?),
            name: name.to_owned(),
        })
    }
}

/// Keras pairs each name with an identifier.
fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Array(parts) => Some(
            parts
                .iter()
                .map(spelled)
                .collect::<Option<Vec<_>>>()?
                .join(" "),
        ),
        Value::Null | Value::Object(_) => None,
    }
}

/// The names by index, if the indices count up from 0 or 1. Indices from 1 stay before the names,
/// since a set's labels may be those numbers.
fn in_order(entries: &[Entry]) -> Option<Vec<String>> {
    let mut sorted = Vec::new();
    for entry in entries {
        sorted.push((entry.index?, &entry.name));
    }
    sorted.sort();
    let first = sorted.first()?.0;
    let counts_up = first <= 1
        && (first..)
            .zip(&sorted)
            .all(|(nth, (index, _))| nth == *index);
    let names = sorted.iter().map(|&(index, name)| match first {
        0 => name.clone(),
        _ => format!("{index} {name}"),
    });
    counts_up.then(|| names.collect())
}

/// A file that is not named as a table is read as one only if a column numbers its rows.
fn from_text(text: &str, is_table: bool) -> Fallible<Vec<String>> {
    let lines = text.lines().take(limits::CLASSES + 1).map(str::trim);
    let lines = Vec::from_iter(lines.map(str::to_owned));
    let table = Table::of_text(text.to_owned())?;
    if table.delimiter != b' '
        && let Ok(rows) = table.rows().collect::<Fallible<Vec<Row>>>()
        && let Some(names) = from_rows(&rows, is_table)?
    {
        return Ok(names);
    }
    let entries: Option<Vec<Entry>> = lines.iter().map(|line| Entry::of_line(line)).collect();
    let numbered = entries.and_then(|entries| in_order(&entries));
    // In "0 stars, 1 star, 2 stars" the numbers are part of the names.
    let are_distinct = |names: &Vec<String>| {
        let shared = names.len() - BTreeSet::from_iter(names).len();
        4 * shared < names.len()
    };
    Ok(numbered.filter(are_distinct).unwrap_or(lines))
}

fn from_rows(rows: &[Row], is_table: bool) -> Fallible<Option<Vec<String>>> {
    let Some(first) = rows.first() else {
        return Ok(None);
    };
    let header = Vec::from_iter(first.cells());
    let named_column = text::find_key(&header, NAME_KEYS);
    let is_numbered = |column: &usize| {
        let mut cells = rows[1..].iter().map(|row| text::index(row.cell(*column)));
        rows.len() > 1 && cells.all(|index| index.is_some())
    };
    let (numbers, texts): (Vec<usize>, Vec<usize>) = (0..first.width()).partition(is_numbered);
    let has_header = match numbers.first() {
        Some(&column) if !texts.is_empty() => !text::is_number(first.cell(column)),
        _ => is_table && named_column.is_some(),
    };
    let data = &rows[usize::from(has_header)..];
    let named_column = named_column.filter(|column| has_header && texts.contains(column));
    // Without a header, an identifier and a name are joined as they are in a plain list.
    let name_of = |row: &Row| match named_column {
        Some(column) => row.cell(column).to_owned(),
        None => Vec::from_iter(texts.iter().map(|&column| row.cell(column))).join(" "),
    };
    for &column in numbers.iter().filter(|_| !texts.is_empty()) {
        let entries = data.iter().map(|row| Entry {
            index: text::index(row.cell(column)),
            name: name_of(row),
        });
        if let Some(names) = in_order(&Vec::from_iter(entries)) {
            return Ok(Some(names));
        }
    }
    if !is_table {
        return Ok(None);
    }
    if !numbers.is_empty() && !texts.is_empty() {
        bail!("no column numbers its classes 0, 1, 2 and so on; list each output once");
    }
    if texts.is_empty() {
        return Ok(Some(
            data.iter().map(|row| row.cell(0).to_owned()).collect(),
        ));
    }
    if let [only] = data {
        return Ok(Some(only.cells().map(str::to_owned).collect()));
    }
    Ok((has_header || first.width() == 1).then(|| data.iter().map(name_of).collect()))
}
