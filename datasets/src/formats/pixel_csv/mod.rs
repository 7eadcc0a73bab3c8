//! A table with a row for each image and a column for each pixel, as Kaggle distributes MNIST, or
//! with all pixels in one cell.

mod columns;
mod packed;

use std::io::Write;
use std::path::Path;

use self::columns::{Columns, makes_square, pixel_names};
use super::files::write_text;
use super::listed::Finder;
use crate::array::{Array, ArrayImages, Element, Layout};
use crate::decode::has_image_extension;
use crate::error::{Fallible, bail};
use crate::job::Job;
use crate::labels::{Context, Labels};
use crate::source::Source;
use crate::splits::SplitColumn;
use crate::table::{self, Row, SAMPLE_ROWS, Table};
use crate::{Format, ReadOptions, limits, text};

/// Rows with fewer numbers than this are not pictures.
const MIN_PIXELS: usize = 9;

/// How a table held its images.
pub(crate) struct PixelStyle {
    images: ArrayImages,
    delimiter: u8,
    /// The header and the rows are kept as the file has them.
    header: Option<String>,
    rows: Vec<String>,
    columns: Columns,
    decimal_comma: bool,
    /// The column that names each row's split, with its cells.
    splits: Option<(usize, Vec<String>)>,
}

fn is_data(row: &Row) -> bool {
    let numbers = row.cells().filter(|cell| text::is_number(cell)).count();
    let has_columns = numbers >= MIN_PIXELS && 2 * numbers > row.filled();
    (has_columns || packed::column_in(row).is_some()) && !row.cells().any(has_image_extension)
}

/// A header may number its columns, as pandas does.
fn is_header(row: &Row) -> bool {
    let numbers: Vec<f64> = row.cells().filter_map(text::number).collect();
    let counts_up = numbers.first().is_some_and(|&first| first <= 1.0)
        && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
    let names_packed_pixels = row.filled() > 1 && row.cells().any(packed::is_column_name);
    (row.filled() >= MIN_PIXELS && counts_up)
        || ((row.filled() >= MIN_PIXELS || names_packed_pixels) && !is_data(row))
}

/// A list of ids with a column for each class has many numbers too, but only zeros and ones.
pub(super) fn holds_pixels(table: &Table, finder: &Finder) -> bool {
    let is_listed = |row: &Row| {
        let mut cells = row.cells().filter(|cell| text::truth(cell).is_none());
        cells.next().is_some_and(|id| finder.is_path(id)) && !cells.any(text::is_number)
    };
    let mut rows = table.rows().take(SAMPLE_ROWS).map_while(Result::ok);
    rows.any(|row| is_data(&row) && !is_listed(&row))
}

/// What the rows of data hold.
#[derive(Default)]
struct Body {
    /// The pixel values, as little-endian float32.
    values: Vec<u8>,
    labels: Vec<String>,
    lines: Vec<usize>,
    raw_rows: Vec<String>,
    decimal_comma: bool,
    /// The number of values in an image.
    length: usize,
    splits: Option<(usize, Vec<String>)>,
}

impl Body {
    /// The data starts at row `first` of the table.
    fn read(
        table: &Table,
        first: usize,
        header: Option<&Row>,
        columns: &Columns,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let names = Vec::from_iter(header.into_iter().flat_map(Row::cells));
        let mut taken = columns.pixels.clone();
        taken.extend(columns.label);
        let split = SplitColumn::find(&names, &taken, |column| {
            let mut cells = Vec::new();
            Self::each_row(table, first, header, |row| {
                cells.push(row.cell(column).to_owned());
                Ok(())
            })?;
            Ok(cells)
        })?;
        let used = split.as_ref().map(|split| split.used_rows(options, notes));
        let mut used = used.transpose()?.unwrap_or_default().into_iter();
        let mut body = Self {
            splits: split.map(|split| (split.position, Vec::new())),
            ..Self::default()
        };
        let skipped = Self::each_row(table, first, header, |row| match used.next() {
            Some(false) => Ok(()),
            _ => body.push(row, columns),
        })?;
        table::note_skipped(&skipped, notes);
        Ok(body)
    }

    /// Visits each row of data, and returns the lines that were skipped.
    fn each_row(
        table: &Table,
        first: usize,
        header: Option<&Row>,
        mut visit: impl FnMut(&Row) -> Fallible,
    ) -> Fallible<Vec<usize>> {
        let mut skipped = Vec::new();
        for (at, row) in table.rows().enumerate() {
            let row = row?;
            if header.is_some_and(|header| header.line == row.line) {
                continue;
            }
            let is_comment = row.starts_with_hash() && !is_data(&row);
            if at < first || is_comment || row.repeats(header) {
                skipped.push(row.line);
            } else {
                visit(&row)?;
            }
        }
        Ok(skipped)
    }

    fn push(&mut self, row: &Row, columns: &Columns) -> Fallible {
        let line = row.line;
        if row.width() > columns.count {
            bail!(
                "line {line} has {} cells where {} are expected; mend it",
                row.width(),
                columns.count
            );
        }
        let cells: Vec<(usize, &str)> = match columns.pixels[..] {
            [column] => packed::values(row.cell(column))
                .map(|cell| (column, cell))
                .collect(),
            _ => columns
                .pixels
                .iter()
                .map(|&column| (column, row.cell(column)))
                .collect(),
        };
        if !self.lines.is_empty() && cells.len() != self.length {
            bail!(
                "line {line} has {} pixel values where {} are expected; mend it",
                cells.len(),
                self.length
            );
        }
        self.length = cells.len();
        for (column, cell) in cells {
            let Some(value) = text::number(cell) else {
                bail!(
                    "line {line}, column {}: {cell:?} is not a pixel value; mend the row",
                    column + 1
                );
            };
            self.values.extend_from_slice(&(value as f32).to_le_bytes());
            self.decimal_comma |= cell.contains(',');
        }
        limits::check_image_count(self.lines.len())?;
        if let Some(column) = columns.label {
            self.labels.push(row.cell(column).to_owned());
        }
        if let Some((column, splits)) = &mut self.splits {
            splits.push(row.cell(*column).to_owned());
        }
        self.lines.push(line);
        self.raw_rows.push(row.raw.to_owned());
        Ok(())
    }
}

pub(super) fn read(
    path: &Path,
    table: &Table,
    options: &ReadOptions,
) -> Fallible<(Source, PixelStyle)> {
    let mut sample = table
        .rows()
        .take(SAMPLE_ROWS)
        .collect::<Fallible<Vec<Row>>>()?;
    let Some(first_pixels) = sample
        .iter()
        .position(|row| is_data(row) && !is_header(row))
    else {
        bail!("the set is empty: no row has pixels");
    };
    let header_at = sample[..first_pixels].iter().position(is_header);
    let first = header_at.map_or(first_pixels, |at| at + 1);
    let above: Vec<Row> = sample.drain(..first).collect();
    let header = header_at.map(|at| &above[at]);
    sample.retain(|row| is_data(row) && !row.repeats(header));
    let mut notes = Vec::new();
    let columns = match sample.first().and_then(packed::column_in) {
        Some(column) => Columns::around_packed(column, header, &sample, options)?,
        None => Columns::find(header, &sample, options, &mut notes)?,
    };
    let body = Body::read(table, first, header, &columns, options, &mut notes)?;

    let length = body.length;
    let array = Array::new(Element::F32, vec![body.lines.len(), length], body.values);
    let (store, images) = match header.and_then(|header| columns.named_size(header)) {
        Some(size) => ArrayImages::read_as(array, Layout::interleaved(size), options, &mut notes)?,
        None if makes_square(length) => ArrayImages::read(array, options, &mut notes)?,
        None => bail!(
            "{length} pixel columns make no square image; remove other columns, or name the \
             pixels ROWxCOLUMN from 1x1"
        ),
    };
    let labels = if columns.label.is_some() {
        let context = Context {
            options,
            own_names: None,
            place: &|row| format!("line {}", body.lines[row]),
        };
        let texts: Vec<&str> = body.labels.iter().map(String::as_str).collect();
        Labels::from_texts(&texts, &[], &context, &mut notes)?
    } else {
        Labels::absent(options, "every column is a pixel; add a column named label")?
    };
    let style = PixelStyle {
        images: images.without_data(),
        delimiter: table.delimiter,
        header: header.map(|header| header.raw.to_owned()),
        rows: body.raw_rows,
        columns,
        decimal_comma: body.decimal_comma,
        splits: body.splits,
    };
    let source = Source {
        encoding: options.encoding,
        path: path.into(),
        format: Format::PixelCsv,
        store,
        labels,
        notes,
        companions: Vec::new(),
        is_split: style.splits.is_some(),
    };
    Ok((source, style))
}

impl PixelStyle {
    /// The label comes first, and the names of the pixels give the size.
    fn plain(size: [usize; 3]) -> Fallible<Self> {
        let length: usize = size.iter().product();
        if length < MIN_PIXELS {
            bail!(
                "images of under {MIN_PIXELS} values would read back as a list; use another format"
            );
        }
        let mut names = vec!["label".to_owned()];
        names.extend(pixel_names(size));
        Ok(Self {
            images: ArrayImages::plain(size),
            delimiter: b',',
            header: Some(names.join(",")),
            rows: Vec::new(),
            columns: Columns {
                count: names.len(),
                label: Some(0),
                pixels: (1..=length).collect(),
            },
            decimal_comma: false,
            splits: None,
        })
    }

    /// The line for an image that the source did not hold.
    fn new_line(&self, job: &Job, index: usize) -> Fallible<Vec<u8>> {
        let mut cells = vec![String::new(); self.columns.count];
        let values = self.images.values(job.image(index)?);
        let numbers = values.map(|value| match self.decimal_comma {
            true => (value as f32).to_string().replace('.', ","),
            false => (value as f32).to_string(),
        });
        if let [column] = self.columns.pixels[..] {
            cells[column] = packed::cell_like(&self.rows[0], numbers);
        } else {
            for (&column, number) in self.columns.pixels.iter().zip(numbers) {
                cells[column] = number;
            }
        }
        if let Some((column, splits)) = &self.splits {
            cells[*column] = splits[job.row_for_split(index)].clone();
        }
        if let Some(column) = self.columns.label {
            cells[column] = job.spell(index)?;
        }
        let mut line = table::writer(Vec::new(), self.delimiter);
        line.write_record(cells)?;
        Ok(line.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}

pub(super) fn write(job: &Job, style: Option<&PixelStyle>, target: &Path) -> Fallible {
    let style = match style {
        Some(style) => style,
        None => &PixelStyle::plain(job.common_size()?)?,
    };
    write_text(job, target, |out| {
        if let Some(header) = &style.header {
            writeln!(out, "{header}")?;
        }
        for index in 0..job.len() {
            match job.row(index).and_then(|row| style.rows.get(row)) {
                Some(original) => writeln!(out, "{original}")?,
                None => out.write_all(&style.new_line(job, index)?)?,
            }
        }
        Ok(())
    })
}
