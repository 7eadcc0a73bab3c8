//! What some other program answered on the images of a set.

mod columns;
mod rows;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use self::columns::{Answer, Columns};
use self::rows::RowFinder;
use crate::Dataset;
use crate::error::{Fallible, InFile, Result, bail, counted, some_of};
use crate::formats::npy;
use crate::table::{Row, Table};
use crate::text;

/// A row of numbers for each image of a set, in the set's order.
///
/// A row holds a score for each class, or else one number: a class index, or a model's only output.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    width: usize,
    values: Vec<f32>,
}

impl Predictions {
    /// Reads a .npy file with a row for each image of `set`, or a table that names each image once
    /// by `file` or `index`. Class names become indices.
    pub fn read(path: &Path, set: &Dataset) -> Result<Self> {
        read(path, set).in_file(path)
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The rows in order.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> + Clone {
        self.values.chunks(self.width)
    }
}

fn read(path: &Path, set: &Dataset) -> Fallible<Predictions> {
    if !path.is_file() {
        bail!("there is no such file; give a .npy file or a table of predictions");
    }
    let mut input = BufReader::new(File::open(path)?);
    match input.fill_buf()? {
        [] => bail!("it is empty; write a prediction for each image"),
        start if start.starts_with(npy::MAGIC) => from_array(input, set),
        [b'P', b'K', 3, 4, ..] => {
            bail!("it is a zip archive; save one array as .npy, or a CSV table")
        }
        _ => from_table(&Table::read(path)?, set),
    }
}

fn from_array(input: BufReader<File>, set: &Dataset) -> Fallible<Predictions> {
    let array = npy::parse(input)?;
    let shape = &array.shape;
    let long_axes = shape.iter().skip(1).filter(|&&side| side != 1).count();
    let width: usize = shape.iter().skip(1).product();
    if shape.first() != Some(&set.len()) || long_axes > 1 || width == 0 {
        bail!(
            "its shape is {shape:?}, but the set has {}; give a row for each, in the set's order, \
             with a class or a score for each class",
            counted(set.len(), "image")
        );
    }
    let mut values = Vec::new();
    if array.element.is_text() && width == 1 {
        for (row, name) in array.texts().iter().enumerate() {
            let value = single_value(name, set);
            values.push(value.map_err(|problem| problem.context(format!("row {row}")))?);
        }
    } else if array.element.is_text() {
        bail!("it has {width} texts for each image; give one class, or scores as numbers");
    } else {
        values.extend(array.numbers().map(|number| number as f32));
    }
    Ok(Predictions { width, values })
}

fn from_table(table: &Table, set: &Dataset) -> Fallible<Predictions> {
    let mut rows = table
        .rows()
        .filter(|row| !row.as_ref().is_ok_and(is_comment));
    let Some(header) = rows.next().transpose()? else {
        bail!("it has no rows; write a prediction for each image");
    };
    let columns = Columns::of(&header, set)?;
    let finder = RowFinder::new(set, columns.key_kind)?;

    // For each image, the line that names it and the values there.
    let mut found: Vec<Option<(usize, Vec<f32>)>> = vec![None; set.len()];
    for row in rows {
        let row = row?;
        if row.repeats(Some(&header)) {
            continue;
        }
        let line = row.line;
        let in_line = |problem: crate::error::Problem| problem.context(format!("line {line}"));
        if row.width() > header.width() {
            bail!(
                "line {line}: it has more cells than the header; put quotes around any cell with \
                 a comma in it"
            );
        }
        let key = row.cell(columns.key);
        let image = finder.find(key).map_err(in_line)?;
        let values = values_of(&row, &columns.answer, set).map_err(in_line)?;
        if let Some((earlier, _)) = found[image].replace((line, values)) {
            bail!(
                "lines {earlier} and {line} are both for {}; give each image one row",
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
    let values = found.into_iter().flatten().flat_map(|(_, values)| values);
    Ok(Predictions {
        width: columns.answer.width(),
        values: values.collect(),
    })
}

/// `numpy.savetxt` puts a `#` before the header too, but a header has several cells.
fn is_comment(row: &Row) -> bool {
    row.starts_with_hash() && row.width() == 1
}

fn values_of(row: &Row, answer: &Answer, set: &Dataset) -> Fallible<Vec<f32>> {
    match answer {
        Answer::Single(column) => Ok(vec![single_value(row.cell(*column), set)?]),
        Answer::Scores(columns) => columns.iter().map(|&at| score(row.cell(at))).collect(),
    }
}

/// NaN and infinity are read too, since a broken model gives them.
fn number(cell: &str) -> Option<f32> {
    let number = text::number(cell).or_else(|| cell.parse().ok())?;
    Some(number as f32)
}

fn score(cell: &str) -> Fallible<f32> {
    match number(cell) {
        Some(score) => Ok(score),
        None => bail!(
            "the score `{}` is no number; give one for each class",
            some_of([cell])
        ),
    }
}

/// The index of the class called `cell`, or else the number that it is.
fn single_value(cell: &str, set: &Dataset) -> Fallible<f32> {
    let names = set.class_names();
    let shown = some_of([cell]);
    match (class_named(cell, names), number(cell)) {
        (Some(class), Some(number)) if number != class as f32 && is_index(number, names.len()) => {
            bail!(
                "`{shown}` is both the name of class {class} and the index of another; give a \
                 score for each class, or the indices as .npy"
            )
        }
        (Some(class), _) => Ok(class as f32),
        (None, Some(number)) => Ok(number),
        (None, None) if names.is_empty() => {
            bail!(
                "the prediction `{shown}` is no number, and the set names no classes; give indices"
            )
        }
        (None, None) => bail!(
            "the prediction `{shown}` is no class; the set has {}",
            some_of(names)
        ),
    }
}

fn is_index(number: f32, len: usize) -> bool {
    number.fract() == 0.0 && (0.0..len as f32).contains(&number)
}

/// The class of exactly this `name`, or else the only one that differs from it in case, spaces or
/// punctuation.
fn class_named(name: &str, names: &[String]) -> Option<usize> {
    if let Some(exact) = names.iter().position(|known| known == name) {
        return Some(exact);
    }
    let key = text::key(name);
    let mut alike = (0..names.len()).filter(|&class| text::key(&names[class]) == key);
    let class = alike.next()?;
    (alike.next().is_none() && !text::is_number(name)).then_some(class)
}
