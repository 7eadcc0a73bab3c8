//! All pixels of an image in one cell, as FER2013 has them, or as pandas writes a list.

use super::MIN_PIXELS;
use crate::table::Row;
use crate::text;

const COLUMN_NAMES: &[&str] = &[
    "pixels",
    "pixel",
    "pixelvalues",
    "image",
    "img",
    "data",
    "features",
];

pub(super) fn is_column_name(name: &str) -> bool {
    text::find_key(&[name], COLUMN_NAMES).is_some()
}

pub(super) fn values(cell: &str) -> impl Iterator<Item = &str> {
    let parts = cell.split(|c: char| c.is_whitespace() || "[],".contains(c));
    parts.filter(|part| !part.is_empty())
}

/// The column in which `row` has such a cell.
pub(super) fn column_in(row: &Row) -> Option<usize> {
    row.cells().position(|cell| {
        let first = values(cell).take(MIN_PIXELS);
        first.filter(|value| text::is_number(value)).count() == MIN_PIXELS
    })
}

/// A cell with the `numbers`, which is written as a list if the `row` has one.
pub(super) fn cell_like(row: &str, numbers: impl Iterator<Item = String>) -> String {
    let numbers = Vec::from_iter(numbers);
    match row.split_once('[') {
        Some((_, list)) if list.contains(", ") => format!("[{}]", numbers.join(", ")),
        Some(_) => format!("[{}]", numbers.join(" ")),
        None => numbers.join(" "),
    }
}
