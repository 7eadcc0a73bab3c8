//! Finds the label and the pixels among the columns of a table.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Fallible, bail};
use crate::formats::listed;
use crate::table::Row;
use crate::{ReadOptions, labels, text};

/// Where the model's number of classes is unknown, a column with values from here on is taken for
/// pixels.
const ASSUMED_CLASSES: usize = 100;

pub(super) struct Columns {
    pub count: usize,
    pub label: Option<usize>,
    /// In the order of an image's values. A single one holds them all.
    pub pixels: Vec<usize>,
}

impl Columns {
    pub fn find(
        header: Option<&Row>,
        sample: &[Row],
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let names: Vec<&str> = header.into_iter().flat_map(Row::cells).collect();
        let count = header.or(sample.first()).map_or(0, Row::width);
        let mut pixels: Vec<usize> = (0..count)
            .filter(|&column| is_used(column, &names, sample))
            .collect();
        if let Some(numbered) = numbered_columns(&names, &pixels) {
            let taken: BTreeSet<usize> = numbered.iter().copied().collect();
            let mut others = std::mem::replace(&mut pixels, numbered);
            others.retain(|column| !taken.contains(column));
            if !others.is_empty() {
                let label = listed::label_column(&names, &others, options)?;
                return Ok(Self {
                    count,
                    label,
                    pixels,
                });
            }
        }
        let mut label = text::find_key(&names, labels::COLUMN_NAMES);
        if label.is_none() && !makes_square(pixels.len()) {
            let column = unnamed_label(sample, &pixels, options)?;
            notes.push(format!(
                "Labels come from column {}, since its values look like labels.",
                column + 1
            ));
            label = Some(column);
        }
        pixels.retain(|&column| Some(column) != label);
        Ok(Self {
            count,
            label,
            pixels,
        })
    }

    /// For a table that has all pixels in the column `packed`.
    pub fn around_packed(
        packed: usize,
        header: Option<&Row>,
        sample: &[Row],
        options: &ReadOptions,
    ) -> Fallible<Self> {
        let names: Vec<&str> = header.into_iter().flat_map(Row::cells).collect();
        let count = header.or(sample.first()).map_or(0, Row::width);
        let others = Vec::from_iter((0..count).filter(|&column| column != packed));
        Ok(Self {
            count,
            label: listed::label_column(&names, &others, options)?,
            pixels: vec![packed],
        })
    }

    /// The images' size, if `header` names the pixels as [`pixel_names`] does.
    pub fn named_size(&self, header: &Row) -> Option<[usize; 3]> {
        let last = header.cell(*self.pixels.last()?);
        let sides: Vec<usize> = last
            .split('x')
            .map(|side| side.parse().ok())
            .collect::<Option<_>>()?;
        let size @ [height, width, channels] = match sides[..] {
            [height, width] => [height, width, 1],
            [height, width, 3] => [height, width, 3],
            _ => return None,
        };
        if height.checked_mul(width)?.checked_mul(channels)? != self.pixels.len() {
            return None;
        }
        let names = self.pixels.iter().map(|&column| header.cell(column));
        pixel_names(size).eq(names).then_some(size)
    }
}

fn is_used(column: usize, names: &[&str], sample: &[Row]) -> bool {
    match names.get(column) {
        Some(name) => !listed::is_bookkeeping(name),
        None => sample.iter().any(|row| !row.cell(column).is_empty()),
    }
}

/// Whether `length` values make a square image, grey or RGB.
pub(super) fn makes_square(length: usize) -> bool {
    [1, 3]
        .iter()
        .any(|channels| (length / channels).isqrt().pow(2) * channels == length)
}

/// Which end of the rows holds the label when no header says.
fn unnamed_label(sample: &[Row], columns: &[usize], options: &ReadOptions) -> Fallible<usize> {
    let mut ends: Vec<usize> = columns
        .first()
        .into_iter()
        .chain(columns.last())
        .copied()
        .collect();
    ends.retain(|&column| could_be_labels(sample, column, options));
    match ends[..] {
        [only] => Ok(only),
        _ => bail!(
            "it is unclear whether the label is in the first or last column; add a header row \
             that names it label"
        ),
    }
}

fn could_be_labels(sample: &[Row], column: usize, options: &ReadOptions) -> bool {
    let values: Option<Vec<f64>> = sample
        .iter()
        .map(|row| text::number(row.cell(column)))
        .collect();
    // Only labels can be words.
    let Some(values) = values else {
        return true;
    };
    if values.iter().all(|&value| value == values[0]) {
        return false;
    }
    let are_whole = values.iter().all(|value| value.fract() == 0.0);
    if options.is_regression() {
        return !are_whole;
    }
    let classes = options.model_classes.unwrap_or(ASSUMED_CLASSES).max(2) as f64;
    are_whole && values.iter().all(|value| (0.0..classes).contains(value))
}

/// Those of `columns` that are named alike but for numbers, if most are. They are returned in the
/// order of their numbers, since tools that sort columns by name put `pixel10` before `pixel2`.
fn numbered_columns(names: &[&str], columns: &[usize]) -> Option<Vec<usize>> {
    let mut by_pattern: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for &column in columns {
        let pattern = text::key(names.get(column)?).replace(|c: char| c.is_ascii_digit(), "");
        by_pattern.entry(pattern).or_default().push(column);
    }
    let mut numbered = by_pattern
        .into_values()
        .find(|alike| 2 * alike.len() > columns.len())?;
    numbered.sort_by_cached_key(|&column| numbers_in(names[column]));
    Some(numbered)
}

fn numbers_in(name: &str) -> Vec<u64> {
    name.split(|c: char| !c.is_ascii_digit())
        .filter_map(|run| run.parse().ok())
        .collect()
}

/// Names such as `28x28` (row, column) or `32x32x3`, which count from 1 and so end with the size.
pub(super) fn pixel_names([height, width, channels]: [usize; 3]) -> impl Iterator<Item = String> {
    (0..height * width * channels).map(move |at| {
        let row = at / channels / width + 1;
        let column = at / channels % width + 1;
        if channels == 1 {
            format!("{row}x{column}")
        } else {
            format!("{row}x{column}x{}", at % channels + 1)
        }
    })
}
