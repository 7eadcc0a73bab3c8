//! What the columns of a table of predictions hold.

use std::collections::BTreeMap;

use super::cells::{class_named, number};
use crate::Dataset;
use crate::error::{Fallible, bail, some_of};
use crate::table::Row;
use crate::text::{find_key, key};

const FILE: [&str; 9] = [
    "file",
    "filename",
    "filepath",
    "path",
    "imagepath",
    "image",
    "imagename",
    "imageid",
    "id",
];
const INDEX: [&str; 2] = ["index", "idx"];
const PREDICTION: [&str; 6] = [
    "prediction",
    "predictions",
    "predicted",
    "pred",
    "predictedclass",
    "predictedlabel",
];
/// People use these for the truth as well, so they are never taken for the prediction.
const LABEL: [&str; 4] = ["label", "class", "classname", "labelname"];
/// A column with one of these names holds a model's only output, or the top class's score.
const ONE_SCORE: [&str; 6] = [
    "score",
    "probability",
    "prob",
    "logit",
    "output",
    "confidence",
];
/// What follows these can only be the position of an output, and only the name of a class.
const POSITION_PREFIX: &str = "output";
const NAME_PREFIX: &str = "class";
/// What may stand before the name or the index of a class. The longer spellings come first.
const SCORE_PREFIXES: [&str; 12] = [
    "",
    "scores",
    "score",
    "logits",
    "logit",
    "probabilities",
    "probability",
    "probs",
    "prob",
    POSITION_PREFIX,
    NAME_PREFIX,
    "p",
];
/// With a number, and perhaps with `top`, these name the class at one rank.
const RANKED_CLASS: [&str; 10] = [
    "index",
    "indices",
    "idx",
    "label",
    "labels",
    "class",
    "classes",
    "prediction",
    "predictions",
    "pred",
];

pub(super) struct Columns {
    /// The one that says which image a row is for.
    pub key: usize,
    pub key_kind: KeyKind,
    pub answer: Answer,
    /// Beside scores, the columns that have to agree with them, or else with the truth.
    pub prediction: Option<usize>,
    pub label: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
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

/// Whether a column with this `name` says which image a row is for.
pub(super) fn is_key(name: &str) -> bool {
    find_key(&[name], &FILE)
        .or(find_key(&[name], &INDEX))
        .is_some()
}

impl Columns {
    pub fn of(header: &Row, rows: &[Row], set: &Dataset) -> Fallible<Self> {
        let names: Vec<&str> = header.cells().collect();
        let prediction = find_key(&names, &PREDICTION);
        let [file, index] = [&FILE[..], &INDEX].map(|wanted| find_key(&names, wanted));
        let one_score = find_key(&names, &ONE_SCORE);
        // Beside a file and a score, timm calls the top class `index`.
        let top_index = index.filter(|_| file.and(one_score).is_some() && prediction.is_none());
        let has_files = set.fixed_size().is_none();
        let (key, key_kind) = match (file, index) {
            (Some(file), None) => (file, KeyKind::File),
            (Some(file), _) if has_files || top_index.is_some() => (file, KeyKind::File),
            (_, Some(index)) => (index, KeyKind::Index),
            // pandas writes its index without a name.
            _ if names[0].is_empty() => (0, KeyKind::Index),
            _ => bail!(
                "its first line names no column `file` or `index`, only {}; add a header, such as \
                 `index,prediction`",
                some_of(&names)
            ),
        };
        let top_class = prediction.or(first_rank(&names));
        let scores = score_columns(&names, rows, top_class, set.class_names())?;
        let answer = match (scores, top_class.or(top_index).or(one_score)) {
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
            prediction,
            label: find_key(&names, &LABEL),
        })
    }
}

/// The column of the best class among top-k columns, such as `index_0` or `top1_label`.
fn first_rank(names: &[&str]) -> Option<usize> {
    let ranked = names.iter().enumerate().filter_map(|(column, name)| {
        let (digits, word): (String, String) = key(name).chars().partition(char::is_ascii_digit);
        let is_class = word == "top" || RANKED_CLASS.contains(&word.trim_start_matches("top"));
        Some((digits.parse::<usize>().ok().filter(|_| is_class)?, column))
    });
    ranked.min().map(|(_, column)| column)
}

/// The column of each class, if there are such for two classes or more. `top_class` is the column
/// that names the best class.
fn score_columns(
    names: &[&str],
    rows: &[Row],
    top_class: Option<usize>,
    classes: &[String],
) -> Fallible<Option<Vec<usize>>> {
    for prefix in SCORE_PREFIXES {
        let rests: Vec<Option<&str>> = names.iter().map(|name| after(prefix, name)).collect();
        let mut by_name = columns_by(&rests, |rest| class_named(rest, classes))?;
        if by_name.len() < classes.len().max(2) || prefix == POSITION_PREFIX {
            by_name.clear();
        }
        let by_index = columns_by(&rests, |rest| rest.parse().ok())?;
        let numbered = Vec::from_iter(by_index.values().copied());
        if numbered.len() < 2 && by_name.is_empty() {
            continue;
        }
        // Of two classes, a broken model may well prefer the first on every image.
        let may_be_ranks = top_class.is_some() || numbered.len() > 2;
        if numbered.len() > 1 && may_be_ranks && are_ranks(rows, &numbered) {
            if top_class.is_some() {
                return Ok(None);
            }
            bail!(
                "the scores from `{}` on descend in every row, so they are sorted by rank and not \
                 by class; add a column `prediction`, or write them in the order of the classes",
                some_of([names[numbered[0]]])
            );
        }
        let missing = (0..numbered.len()).find(|class| !by_index.contains_key(class));
        let is_indexed = missing.is_none() && numbered.len() >= by_name.len();
        if !by_name.is_empty() && is_indexed && by_name != by_index && prefix != NAME_PREFIX {
            bail!(
                "the number in `{}` could be a class's name or its index, and for this set those \
                 differ; call the columns output_0, output_1 and so on in the order of the \
                 model's outputs, or class_ and the name",
                some_of([names[numbered[1]]])
            );
        }
        if !by_name.is_empty() {
            return Ok(Some(by_name.into_values().collect()));
        }
        // Columns such as class_1 and class_2 hold the best classes, and their scores come later.
        if top_class == Some(numbered[0]) && !rows.iter().all(|row| has_fraction(row, &numbered)) {
            continue;
        }
        if let Some(class) = missing {
            bail!("it has no score column for class {class}; number the columns from 0");
        }
        return Ok(Some(numbered));
    }
    Ok(None)
}

/// Scores that are all the same come from a broken model.
fn are_ranks(rows: &[Row], columns: &[usize]) -> bool {
    let varies = |row: &Row| {
        columns
            .iter()
            .any(|&column| row.cell(column) != row.cell(columns[0]))
    };
    rows.iter().any(varies) && rows.iter().all(|row| descends(row, columns))
}

fn descends(row: &Row, columns: &[usize]) -> bool {
    let scores = columns.iter().map(|&column| number(row.cell(column)));
    scores.is_sorted_by(|earlier, later| earlier.is_some() && earlier >= later)
}

fn has_fraction(row: &Row, columns: &[usize]) -> bool {
    let mut cells = columns.iter().map(|&column| row.cell(column));
    cells.any(|cell| number(cell).is_some() && cell.parse::<usize>().is_err())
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
