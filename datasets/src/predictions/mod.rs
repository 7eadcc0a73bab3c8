//! What some other program answered on the images of a set.

mod cells;
mod columns;
mod json;
mod order;
mod rows;
mod table;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use self::cells::single_value;
use self::table::{Places, from_table};
use crate::error::{Fallible, InFile, Result, bail, counted};
use crate::formats::npy;
use crate::table::Table;
use crate::text;
use crate::{Dataset, Encoding};

/// A row of numbers for each image of a set, in the set's order.
///
/// A row holds a score for each class, or else one number: a class index, or a model's only output.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    width: usize,
    values: Vec<f32>,
    is_by_position: bool,
}

impl Predictions {
    /// Reads a .npy file with a row for each image of `set`, or a table, JSON or JSON lines that
    /// name each image once by `file` or `index`. Class names become indices.
    pub fn read(path: &Path, encoding: Encoding, set: &Dataset) -> Result<Self> {
        read(path, encoding, set).in_file(path)
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether only their order says which image the rows are for.
    pub fn is_by_position(&self) -> bool {
        self.is_by_position
    }

    /// The rows in order.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> + Clone {
        self.values.chunks(self.width)
    }
}

fn read(path: &Path, encoding: Encoding, set: &Dataset) -> Fallible<Predictions> {
    if !path.is_file() {
        bail!("there is no such file; give a .npy file or a table of predictions");
    }
    let mut input = BufReader::new(File::open(path)?);
    let predictions = match input.fill_buf()? {
        [] => bail!("it is empty; write a prediction for each image"),
        start if start.starts_with(npy::MAGIC) => from_array(input, set)?,
        [b'P', b'K', 3, 4, ..] => {
            bail!("it is a zip archive; save one array as .npy, or a CSV table")
        }
        _ => from_text(text::read(path, encoding)?, set)?,
    };
    order::check(&predictions, set)?;
    Ok(predictions)
}

fn from_text(text: String, set: &Dataset) -> Fallible<Predictions> {
    match text.trim_start().starts_with(['[', '{']) {
        true => from_table(&json::as_table(&text)?, Places::Records, set),
        false => from_table(&Table::of_text(text)?, Places::Lines, set),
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
    Ok(Predictions {
        width,
        values,
        is_by_position: true,
    })
}
