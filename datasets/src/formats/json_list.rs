//! A JSON Lines list of paths and labels.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value};

use super::listed::{self, Item, PATH_NAMES};
use crate::dataset::{Source, Style};
use crate::decode::has_image_extension;
use crate::error::{InFile, Parsed, Result, some_of};
use crate::writing::{Job, Written, write_file};
use crate::{Format, Label, ReadOptions, limits, text};

type Object = Map<String, Value>;

/// How JSON objects listed a set.
pub(crate) struct JsonStyle {
    objects: Vec<Object>,
    path_key: String,
    label_key: String,
}

/// The objects and the lines that they start on. They may span lines, or stand in one array.
fn objects(text: &str) -> Parsed<Vec<(usize, Object)>> {
    limits::check_rows(text.lines().filter(|line| line.starts_with('{')).count())?;
    let (mut objects, mut rest, mut line) = (Vec::new(), text, 1);
    loop {
        let start = rest.trim_start_matches(|c: char| c.is_whitespace() || "[],".contains(c));
        line += rest[..rest.len() - start.len()].matches('\n').count();
        let mut stream = serde_json::Deserializer::from_str(start).into_iter::<Object>();
        let Some(object) = stream.next() else { break };
        let object = object.map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            format!("line {line}: not a JSON object ({cause}); each line should be like {{\"path\": \"a.png\", \"label\": 0}}")
        })?;
        objects.push((line, object));
        limits::check_image_count(objects.len())?;
        let (used, after) = start.split_at(stream.byte_offset());
        (line, rest) = (line + used.matches('\n').count(), after);
    }
    if text.trim_start().starts_with('[') && !text.trim_end().ends_with(']') {
        return Err("the array is cut short; copy or export the file again".into());
    }
    Ok(objects)
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    read_list(path, options).in_file(path)
}

fn read_list(path: &Path, options: &ReadOptions) -> Parsed<Source> {
    let objects = objects(&text::read(path)?)?;
    let (_, first) = objects
        .first()
        .ok_or("the set is empty: the list has no rows")?;
    let keys: BTreeSet<&str> = objects
        .iter()
        .flat_map(|(_, object)| object.keys().map(String::as_str))
        .collect();
    let keys: Vec<&str> = keys.into_iter().collect();
    let holds_path = |key: &&str| {
        first
            .get(*key)
            .and_then(Value::as_str)
            .is_some_and(has_image_extension)
    };
    let with_paths: Vec<&str> = keys.iter().copied().filter(holds_path).collect();
    let path_key = *with_paths
        .get(text::find_key(&with_paths, PATH_NAMES).unwrap_or(0))
        .or_else(|| keys.get(text::find_key(&keys, PATH_NAMES)?))
        .ok_or_else(|| {
            format!(
                "none of the keys ({}) holds paths of image files; name that one path",
                some_of(&keys)
            )
        })?;
    let others: Vec<usize> = (0..keys.len()).filter(|&at| keys[at] != path_key).collect();
    let label_key = listed::label_column(&keys, &others, options)?.map(|at| keys[at]);

    let item = |(line, object): &(usize, Object)| {
        let field = |key: &str| match object.get(key) {
            Some(Value::String(text)) => Ok(text.trim().to_owned()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            Some(Value::Bool(flag)) => Ok(u8::from(*flag).to_string()),
            None | Some(Value::Null) => Err(format!(
                "line {line}: {key:?} is missing; fill it in or remove the line"
            )),
            Some(_) => Err(format!(
                "line {line}: {key:?} is a list or an object; give one number or text"
            )),
        };
        Ok(Item {
            line: *line,
            path: field(path_key)?,
            label: label_key.map(field).transpose()?,
        })
    };
    let items = objects.iter().map(item).collect::<Parsed<Vec<_>>>()?;
    let named_otherwise = label_key.filter(|key| text::key(key) != "label");
    let notes = named_otherwise
        .iter()
        .map(|key| format!("Labels come from the key {key:?}."))
        .collect();
    let (path_key, label_key) = (
        path_key.to_owned(),
        label_key.unwrap_or_default().to_owned(),
    );
    let style = JsonStyle {
        objects: objects.into_iter().map(|(_, object)| object).collect(),
        path_key,
        label_key,
    };
    listed::assemble(
        path,
        Format::JsonLines,
        &items,
        Style::Json(style),
        options,
        notes,
    )
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let paths = listed::write_images(job, target)?;
    let plain = JsonStyle {
        objects: Vec::new(),
        path_key: listed::path_key(job).into(),
        label_key: "label".into(),
    };
    let style = if let Style::Json(style) = job.style() {
        style
    } else {
        &plain
    };
    let label = |index: usize| -> Written<Value> {
        let spelled = job.spell(index)?;
        Ok(
            match style
                .objects
                .first()
                .and_then(|object| object.get(&style.label_key))
            {
                Some(Value::Bool(_)) if matches!(job.label(index), Label::Class(0 | 1)) => {
                    (spelled != "0").into()
                }
                Some(Value::String(_)) => spelled.into(),
                _ => serde_json::from_str(&spelled).map_or(Value::String(spelled), Value::Number),
            },
        )
    };
    write_file(target, |out| {
        for (index, path) in paths.into_iter().enumerate() {
            let mut object = match job.row(index).and_then(|row| style.objects.get(row)) {
                Some(object) => object.clone(),
                None => Object::from_iter([(style.label_key.clone(), label(index)?)]),
            };
            object.insert(style.path_key.clone(), path.into());
            writeln!(out, "{}", Value::Object(object))?;
        }
        Ok(())
    })
}
