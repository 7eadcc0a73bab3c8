//! What the columns of a table of predictions hold.

use std::collections::BTreeMap;

use super::class_named;
use crate::Dataset;
use crate::error::{Fallible, bail, some_of};
use crate::table::Row;
use crate::text::{find_key, key};

const FILE: [&str; 6] = ["file", "filename", "filepath", "path", "imagepath", "image"];
const INDEX: [&str; 2] = ["index", "idx"];
/// `label` and `class` are not among these, since people use them for the truth as well.
const PREDICTION: [&str; 6] = [
    "prediction",
    "predictions",
    "predicted",
    "pred",
    "predictedclass",
    "predictedlabel",
];
/// What may stand before the name or the index of a class. The longer spellings come first.
const SCORE_PREFIXES: [&str; 10] = [
    "",
    "scores",
    "score",
    "logits",
    "logit",
    "probability",
    "prob",
    "output",
    "class",
    "p",
];

pub(super) struct Columns {
    /// The one that says which image a row is for.
    pub key: usize,
    pub key_kind: KeyKind,
    pub answer: Answer,
}

#[derive(Clone, Copy)]
pub(super) enum KeyKind {
    File,
    Index,
}

pub(super) enum Answer {
    Single(usize),
    /// The column of each class in turn.
    Scores(Vec<usize>),
}

impl Answer {
    pub fn width(&self) -> usize {
        match self {
            Self::Single(_) => 1,
            Self::Scores(columns) => columns.len(),
        }
    }
}

impl Columns {
    pub fn of(header: &Row, set: &Dataset) -> Fallible<Self> {
        let names: Vec<&str> = header.cells().collect();
        let has_files = set.fixed_size().is_none();
        let (key, key_kind) = match (find_key(&names, &FILE), find_key(&names, &INDEX)) {
            (Some(file), index) if has_files || index.is_none() => (file, KeyKind::File),
            (_, Some(index)) => (index, KeyKind::Index),
            // pandas writes its index without a name.
            _ if names[0].is_empty() => (0, KeyKind::Index),
            _ => bail!(
                "its first line names no column `file` or `index`, only {}; add a header, such as \
                 `index,prediction`",
                some_of(&names)
            ),
        };
        let scores = score_columns(&names, set.class_names())?;
        let answer = match (scores, find_key(&names, &PREDICTION)) {
            (Some(scores), _) => Answer::Scores(scores),
            (None, Some(column)) => Answer::Single(column),
            (None, None) => bail!(
                "it has no column `prediction`, nor a score column for each class, only {}; name \
                 the score columns after the classes, or score_0, score_1 and so on",
                some_of(&names)
            ),
        };
        Ok(Self {
            key,
            key_kind,
            answer,
        })
    }
}

/// The column of each class, if there are such for two classes or more.
fn score_columns(names: &[&str], classes: &[String]) -> Fallible<Option<Vec<usize>>> {
    for prefix in SCORE_PREFIXES {
        let rests: Vec<Option<&str>> = names.iter().map(|name| after(prefix, name)).collect();
        let by_name = columns_by(&rests, |rest| class_named(rest, classes))?;
        if by_name.len() > 1 && by_name.len() == classes.len() {
            return Ok(Some(by_name.into_values().collect()));
        }
        let by_index = columns_by(&rests, |rest| rest.parse().ok())?;
        if by_index.len() > 1 {
            if let Some(class) = (0..by_index.len()).find(|class| !by_index.contains_key(class)) {
                bail!("it has no score column for class {class}; number the columns from 0");
            }
            return Ok(Some(by_index.into_values().collect()));
        }
    }
    Ok(None)
}

/// What follows `prefix` and any separator in `name`.
fn after<'a>(prefix: &str, name: &'a str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(prefix.len())?;
    (key(start) == prefix).then(|| rest.trim_start_matches(['_', '-', ' ', '.']))
}

/// For each class that `class_of` finds among the `names`, its column.
fn columns_by(
    names: &[Option<&str>],
    class_of: impl Fn(&str) -> Option<usize>,
) -> Fallible<BTreeMap<usize, usize>> {
    let mut columns = BTreeMap::new();
    for (column, name) in names.iter().enumerate() {
        if let Some(class) = name.and_then(&class_of)
            && columns.insert(class, column).is_some()
        {
            bail!("it has two score columns for class {class}; remove one");
        }
    }
    Ok(columns)
}
