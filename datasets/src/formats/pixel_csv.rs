//! A table with a row for each image and a column for each pixel, as Kaggle distributes MNIST.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use super::listed::{self, BOOKKEEPING};
use crate::array::{Array, ArrayImages, Element};
use crate::dataset::{Source, Style};
use crate::decode::has_image_extension;
use crate::error::Parsed;
use crate::labels::{self, Context, Labels};
use crate::table::{self, Row, SAMPLE_ROWS, Table};
use crate::writing::{Job, Written, write_file};
use crate::{Format, ReadOptions, limits, text};

/// Rows with fewer numbers than this are not pictures.
const LEAST_PIXELS: usize = 9;

/// How a table held its images.
pub(crate) struct PixelStyle {
    images: ArrayImages,
    delimiter: u8,
    header: Option<String>,
    rows: Vec<String>,
    columns: Columns,
    decimal_comma: bool,
}

struct Columns {
    count: usize,
    label: Option<usize>,
    pixels: Vec<usize>,
}

fn is_data(row: &Row) -> bool {
    let numbers = row
        .cells()
        .filter(|cell| text::number(cell).is_some())
        .count();
    numbers >= LEAST_PIXELS && 2 * numbers > row.filled() && !row.cells().any(has_image_extension)
}

/// A header may number its columns, as pandas does.
fn is_header(row: &Row) -> bool {
    let numbers: Vec<f64> = row.cells().filter_map(text::number).collect();
    let counts_up = numbers.first().is_some_and(|&first| first <= 1.0)
        && numbers.windows(2).all(|n| n[1] == n[0] + 1.0);
    row.filled() >= LEAST_PIXELS && (counts_up || !is_data(row))
}

pub(super) fn holds_pixels(table: &Table) -> bool {
    table
        .rows()
        .take(SAMPLE_ROWS)
        .map_while(Result::ok)
        .any(|row| is_data(&row))
}

fn makes_square(length: usize) -> bool {
    [1, 3]
        .iter()
        .any(|channels| (length / channels).isqrt().pow(2) * channels == length)
}

/// Which end of the rows holds the label when no header says.
fn unnamed_label(sample: &[Row], columns: &[usize], options: &ReadOptions) -> Parsed<usize> {
    let could_be_labels = |&column: &usize| {
        let Some(values) = sample
            .iter()
            .map(|row| text::number(row.cell(column)))
            .collect::<Option<Vec<f64>>>()
        else {
            return true;
        };
        let bound = options.model_classes.unwrap_or(100).max(2) as f64;
        let is_class = |value: &f64| value.fract() == 0.0 && (0.0..bound).contains(value);
        let fits = if options.regression {
            values.iter().any(|v| v.fract() != 0.0)
        } else {
            values.iter().all(is_class)
        };
        fits && values.iter().any(|&value| value != values[0])
    };
    let mut ends = columns
        .first()
        .into_iter()
        .chain(columns.last())
        .copied()
        .filter(could_be_labels);
    let only = ends.next().filter(|_| ends.next().is_none());
    Ok(only.ok_or(
        "it is unclear whether the label is in the first or last column; add a header row that names it label",
    )?)
}

/// Those of `columns` that are named alike but for numbers, if most are, in the order of their numbers.
/// Tools that sort columns by name put `pixel10` before `pixel2`.
fn numbered_columns(names: &[&str], columns: &[usize]) -> Option<Vec<usize>> {
    let mut families: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for &column in columns {
        let pattern = text::key(names.get(column)?).replace(|c: char| c.is_ascii_digit(), "");
        families.entry(pattern).or_default().push(column);
    }
    let mut family = families
        .into_values()
        .find(|family| 2 * family.len() > columns.len())?;
    let numbers = |name: &str| {
        name.split(|c: char| !c.is_ascii_digit())
            .filter_map(|run| run.parse().ok())
            .collect()
    };
    family.sort_by_cached_key(|&column| -> Vec<u64> { numbers(names[column]) });
    Some(family)
}

fn find_columns(
    header: Option<&Row>,
    sample: &[Row],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Parsed<Columns> {
    let names: Vec<&str> = header.iter().flat_map(|header| header.cells()).collect();
    let count = header.or(sample.first()).map_or(0, Row::width);
    let is_used = |&column: &usize| match names.get(column) {
        Some(name) => !BOOKKEEPING.contains(&text::key(name).as_str()),
        None => sample.iter().any(|row| !row.cell(column).is_empty()),
    };
    let mut pixels: Vec<usize> = (0..count).filter(is_used).collect();
    if let Some(numbered) = numbered_columns(&names, &pixels) {
        let is_numbered: BTreeSet<&usize> = numbered.iter().collect();
        pixels.retain(|column| !is_numbered.contains(column));
        if !pixels.is_empty() {
            return Ok(Columns {
                count,
                label: listed::label_column(&names, &pixels, options)?,
                pixels: numbered,
            });
        }
        pixels = numbered;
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
    Ok(Columns {
        count,
        label,
        pixels,
    })
}

/// Names such as `28x28` (row, column) or `32x32x3`, which count from 1 and so end with the size.
fn pixel_names([height, width, channels]: [usize; 3]) -> impl Iterator<Item = String> {
    (0..height * width * channels).map(move |at| {
        let (row, column) = (at / channels / width + 1, at / channels % width + 1);
        if channels == 1 {
            format!("{row}x{column}")
        } else {
            format!("{row}x{column}x{}", at % channels + 1)
        }
    })
}

fn named_size(header: &Row, pixels: &[usize]) -> Option<[usize; 3]> {
    let sides = header
        .cell(*pixels.last()?)
        .split('x')
        .map(|side| side.parse().ok())
        .collect::<Option<Vec<usize>>>()?;
    let size = match sides[..] {
        [height, width] => [height, width, 1],
        [height, width, 3] => [height, width, 3],
        _ => return None,
    };
    let fits = size[0].checked_mul(size[1])?.checked_mul(size[2])? == pixels.len();
    (fits && pixel_names(size).eq(pixels.iter().map(|&column| header.cell(column)))).then_some(size)
}

pub(super) fn read(path: &Path, table: &Table, options: &ReadOptions) -> Parsed<Source> {
    let mut sample = table
        .rows()
        .take(SAMPLE_ROWS)
        .collect::<Parsed<Vec<Row>>>()?;
    let first = sample
        .iter()
        .position(|row| is_data(row) && !is_header(row))
        .ok_or("the set is empty: no row has pixels")?;
    let header_at = sample[..first].iter().position(is_header);
    let first = header_at.map_or(first, |at| at + 1);
    let above: Vec<Row> = sample.drain(..first).collect();
    let header = header_at.map(|at| &above[at]);
    sample.retain(|row| is_data(row) && !row.repeats(header));
    let mut notes = Vec::new();
    let columns = find_columns(header, &sample, options, &mut notes)?;

    let (mut data, mut rows, mut lines, mut texts, mut skipped) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut decimal_comma = false;
    for (at, row) in table.rows().enumerate() {
        let row = row?;
        if at < first || row.repeats(header) || row.cell(0).starts_with('#') && !is_data(&row) {
            skipped.extend(
                Some(row.line).filter(|&line| header.is_none_or(|header| header.line != line)),
            );
            continue;
        }
        if row.width() > columns.count {
            return Err(format!(
                "line {} has {} cells where {} are expected; mend it",
                row.line,
                row.width(),
                columns.count
            ));
        }
        for &column in &columns.pixels {
            let cell = row.cell(column);
            let refuse = || {
                format!(
                    "line {}, column {}: {cell:?} is not a pixel value; mend the row",
                    row.line,
                    column + 1
                )
            };
            data.extend_from_slice(&(text::number(cell).ok_or_else(refuse)? as f32).to_le_bytes());
            decimal_comma |= cell.contains(',');
        }
        limits::check_image_count(rows.len())?;
        texts.extend(columns.label.map(|column| row.cell(column).to_owned()));
        lines.push(row.line);
        rows.push(row.raw.to_owned());
    }
    table::note_skipped(&skipped, &mut notes);

    let array = Array {
        element: Element::F32,
        shape: vec![rows.len(), columns.pixels.len()],
        data,
        fortran: false,
    };
    let (store, images) = match header.and_then(|header| named_size(header, &columns.pixels)) {
        Some(size) => ArrayImages::read_as(array, size, false, options, &mut notes)?,
        None if makes_square(columns.pixels.len()) => {
            ArrayImages::read(array, options, &mut notes)?
        }
        None => {
            return Err(format!(
                "{} pixel columns make no square image; remove other columns, or name the pixels ROWxCOLUMN from 1x1",
                columns.pixels.len()
            ));
        }
    };
    let context = Context {
        options,
        own_names: None,
        place: &|row| format!("line {}", lines[row]),
    };
    let labels = match columns.label {
        Some(_) => Labels::from_texts(
            &texts.iter().map(String::as_str).collect::<Vec<_>>(),
            &[],
            &context,
            &mut notes,
        )?,
        None => Labels::absent(
            options,
            "every column is a pixel; add a column named label".into(),
        )?,
    };
    let (images, header) = (
        images.without_data(),
        header.map(|header| header.raw.to_owned()),
    );
    let style = Style::Pixels(PixelStyle {
        images,
        delimiter: table.delimiter,
        header,
        rows,
        columns,
        decimal_comma,
    });
    Ok(Source {
        path: path.into(),
        format: Format::PixelCsv,
        store,
        labels,
        notes,
        style,
        companions: Vec::new(),
    })
}

fn plain_style(size: [usize; 3]) -> Parsed<PixelStyle> {
    let count = 1 + size.iter().product::<usize>();
    if count <= LEAST_PIXELS {
        return Err(format!(
            "images of under {LEAST_PIXELS} values would read back as a list; use another format"
        ));
    }
    Ok(PixelStyle {
        images: ArrayImages::plain(size),
        delimiter: b',',
        header: Some(
            ["label".to_owned()]
                .into_iter()
                .chain(pixel_names(size))
                .collect::<Vec<_>>()
                .join(","),
        ),
        rows: Vec::new(),
        columns: Columns {
            count,
            label: Some(0),
            pixels: (1..count).collect(),
        },
        decimal_comma: false,
    })
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let plain;
    let style = match job.style() {
        Style::Pixels(style) => style,
        _ => {
            plain = plain_style(job.common_size()?)?;
            &plain
        }
    };
    write_file(target, |out| {
        style
            .header
            .iter()
            .try_for_each(|header| writeln!(out, "{header}"))?;
        for index in 0..job.len() {
            if let Some(original) = job.row(index).and_then(|row| style.rows.get(row)) {
                writeln!(out, "{original}")?;
                continue;
            }
            let mut cells = vec![String::new(); style.columns.count];
            for (&column, value) in style
                .columns
                .pixels
                .iter()
                .zip(style.images.values(job.image(index)?))
            {
                let number = (value as f32).to_string();
                cells[column] = if style.decimal_comma {
                    number.replace('.', ",")
                } else {
                    number
                };
            }
            if let Some(column) = style.columns.label {
                cells[column] = job.spell(index)?;
            }
            let mut line = table::writer(Vec::new(), style.delimiter);
            line.write_record(cells)?;
            out.write_all(&line.into_inner()?)?;
        }
        Ok(())
    })
}
