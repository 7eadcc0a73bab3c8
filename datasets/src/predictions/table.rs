//! Reads a table of predictions, row by row.

use super::Predictions;
use super::cells::{score, single_value};
use super::columns::{Answer, Columns, KeyKind, is_key};
use super::rows::RowFinder;
use crate::Dataset;
use crate::error::{Fallible, Problem, bail, some_of};
use crate::table::{Row, Table};

/// A header is looked for below this many lines of titles.
const MAX_TITLE_ROWS: usize = 10;

/// A table that was made from JSON starts with its delimiter and its header.
const ADDED_LINES: usize = 2;

/// What messages call the rows.
#[derive(Clone, Copy)]
pub(super) enum Places {
    Lines,
    /// Those of a JSON file.
    Records,
}

impl Places {
    fn of(self, row: &Row) -> String {
        match self {
            Self::Lines => format!("line {}", row.line),
            Self::Records => format!("record {}", row.line - ADDED_LINES),
        }
    }
}

pub(super) fn from_table(table: &Table, places: Places, set: &Dataset) -> Fallible<Predictions> {
    let mut rows = table.rows().collect::<Fallible<Vec<Row>>>()?;
    rows.retain(|row| !is_comment(row));
    if rows.len() < 2 {
        bail!("it has no rows; write a prediction for each image");
    }
    let titles = rows.iter().take(MAX_TITLE_ROWS).position(is_header);
    rows.drain(..titles.unwrap_or(0));
    let header = rows.remove(0);
    rows.retain(|row| !row.repeats(Some(&header)));
    let columns = Columns::of(&header, &rows, set)?;
    let keys = Vec::from_iter(rows.iter().map(|row| row.cell(columns.key)));
    let finder = RowFinder::new(set, columns.key_kind, &keys);

    let mut found: Vec<Option<(&Row, Vec<f32>)>> = vec![None; set.len()];
    for row in &rows {
        let place = places.of(row);
        let in_row = |problem: Problem| problem.context(&place);
        if row.width() > header.width() {
            bail!(
                "{place}: it has more cells than the header; put quotes around any cell with a \
                 comma in it"
            );
        }
        let key = row.cell(columns.key);
        let image = finder.find(key).map_err(in_row)?;
        let values = values_of(row, &columns.answer, set).map_err(in_row)?;
        if let Some((earlier, _)) = found[image].replace((row, values)) {
            bail!(
                "{} and {place} are both for {}; give each image one row",
                places.of(earlier),
                some_of([key])
            );
        }
    }

    let missing: Vec<usize> = (0..set.len()).filter(|&at| found[at].is_none()).collect();
    if !missing.is_empty() {
        bail!(
            "it has no row for {} of the {} images: {}; predict on the whole enlarged set",
            missing.len(),
            set.len(),
            some_of(missing.iter().map(|&image| finder.name(image)))
        );
    }
    let found = Vec::from_iter(found.into_iter().flatten());
    if let Some((row, column)) = contradiction(&found, &columns, set) {
        bail!(
            "{}: its `{}` is `{}`, but another class has the highest score; the program's list of \
             labels may be in another order than the model's outputs. Mend that, or remove the \
             scores and call the column `prediction`",
            places.of(row),
            some_of([header.cell(column)]),
            some_of([row.cell(column)])
        );
    }
    Ok(Predictions {
        width: columns.answer.width(),
        values: found.into_iter().flat_map(|(_, values)| values).collect(),
        is_by_position: columns.key_kind == KeyKind::Index,
    })
}

/// `numpy.savetxt` puts a `#` before the header too, but a header has several cells.
fn is_comment(row: &Row) -> bool {
    row.starts_with_hash() && row.width() == 1
}

/// pandas writes its index without a name.
fn is_header(row: &Row) -> bool {
    row.width() > 1 && (row.cell(0).is_empty() || row.cells().any(is_key))
}

fn values_of(row: &Row, answer: &Answer, set: &Dataset) -> Fallible<Vec<f32>> {
    match answer {
        Answer::Single(column) => Ok(vec![single_value(row.cell(*column), set)?]),
        Answer::Scores(columns) => columns.iter().map(|&at| score(row.cell(at))).collect(),
    }
}

/// A row and a column that names a class without the highest score. A column that holds the true
/// labels is no contradiction.
fn contradiction<'a>(
    rows: &[(&'a Row<'a>, Vec<f32>)],
    columns: &Columns,
    set: &Dataset,
) -> Option<(&'a Row<'a>, usize)> {
    let has_one_class = set.labels().iter().all(|label| label.class().is_some());
    if !has_one_class || !matches!(columns.answer, Answer::Scores(_)) {
        return None;
    }
    let class_in = |row: &Row, column| Some(single_value(row.cell(column), set).ok()? as usize);
    let holds_truth = |&column: &usize| {
        let mut labelled = rows.iter().zip(set.labels());
        labelled.all(|((row, _), label)| class_in(row, column) == label.class())
    };
    let label = columns.label.filter(|column| !holds_truth(column));
    [columns.prediction, label]
        .into_iter()
        .flatten()
        .find_map(|column| {
            let (row, _) = rows.iter().find(|(row, scores)| {
                let named = class_in(row, column).and_then(|class| scores.get(class));
                named.is_some_and(|named| scores.iter().any(|score| score > named))
            })?;
            Some((*row, column))
        })
}
