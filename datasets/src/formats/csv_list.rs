//! A CSV or TSV list of paths and labels.

use std::path::Path;

use super::files::write_text;
use super::listed::{self, Finder, Item, Listing, PATH_NAMES};
use super::one_hot::OneHot;
use crate::decode::has_image_extension;
use crate::error::{Fallible, bail};
use crate::job::Job;
use crate::source::Source;
use crate::splits::{SplitColumn, keep_used};
use crate::table::{self, Row, SAMPLE_ROWS, Table};
use crate::{Format, ReadOptions, labels, text};

/// The rows that are looked at to find the column of paths. A few may have faulty paths.
const PATH_SAMPLE_ROWS: usize = 10;

/// A list with a box around each object has this many columns of numbers.
const BOX_COLUMNS: usize = 4;

/// How a table listed a set.
pub(crate) struct CsvStyle {
    delimiter: u8,
    header: Option<Vec<String>>,
    rows: Vec<Vec<String>>,
    path_column: usize,
    labels: LabelColumns,
    split_column: Option<usize>,
}

impl CsvStyle {
    pub fn column(&self, names: &[&str]) -> Option<Vec<String>> {
        let header = Vec::from_iter(self.header.as_ref()?.iter().map(String::as_str));
        let column = text::find_key(&header, names)?;
        let cells = self.rows.iter().map(|row| row.get(column).cloned());
        Some(cells.map(Option::unwrap_or_default).collect())
    }
}

enum LabelColumns {
    Absent,
    One(usize),
    OneHot(OneHot),
}

impl LabelColumns {
    fn label(&self, row: &Row) -> Fallible<Option<String>> {
        match self {
            Self::Absent => Ok(None),
            Self::One(column) => Ok(Some(row.cell(*column).to_owned())),
            Self::OneHot(one_hot) => one_hot.label(row).map(Some),
        }
    }
}

fn names_a_file(row: &Row) -> bool {
    row.cells().any(has_image_extension)
}

fn has_known_names(row: &Row) -> bool {
    let cells: Vec<&str> = row.cells().collect();
    text::find_key(&cells, PATH_NAMES).is_some()
        || text::find_key(&cells, labels::COLUMN_NAMES).is_some()
}

/// Whether `row` has enough cells to be a header or data, in a list that has `data_row`.
fn is_full(row: &Row, data_row: &Row) -> bool {
    row.filled() >= data_row.filled().min(2) && !row.starts_with_hash()
}

/// Where a list starts, as positions among the table's rows.
struct Start {
    header: Option<usize>,
    data: usize,
}

fn find_start(rows: &[Row], finder: &Finder) -> Fallible<Start> {
    let sample = &rows[..rows.len().min(SAMPLE_ROWS)];
    let first_file = sample.iter().position(names_a_file).or_else(|| {
        sample
            .iter()
            .position(|row| row.cells().any(|cell| finder.is_path(cell)))
    });
    let above = &sample[..first_file.unwrap_or(sample.len())];
    // A title may say "File" or "Image" too, so the fullest such row is taken, and the last of
    // those.
    let header = (0..above.len())
        .filter(|&at| has_known_names(&above[at]))
        .max_by_key(|&at| above[at].filled());
    if let Some(at) = header {
        return Ok(Start {
            header,
            data: at + 1,
        });
    }
    let Some(first_file) = first_file else {
        bail!("no row names an image file; a list needs a column of paths and one of labels");
    };
    // A full row above it is data with a faulty path if it holds a number, and else the header.
    for (at, row) in above.iter().enumerate().rev() {
        if !is_full(row, &rows[first_file]) {
            return Ok(Start {
                header: None,
                data: at + 1,
            });
        }
        if !row.cells().any(text::is_number) {
            return Ok(Start {
                header: Some(at),
                data: at + 1,
            });
        }
    }
    Ok(Start {
        header: None,
        data: 0,
    })
}

/// The rows of a list, without titles and comments.
struct List<'a> {
    /// The cells of the header, if there is one.
    names: Vec<&'a str>,
    data: Vec<&'a Row<'a>>,
    width: usize,
}

impl List<'_> {
    fn path_column(&self, finder: &Finder) -> Option<usize> {
        self.column_with(has_image_extension)
            .or_else(|| text::find_key(&self.names, PATH_NAMES))
            .or_else(|| self.column_with(|cell| finder.is_path(cell)))
    }

    /// Of the columns with a cell that `is_path`, the one with the best name, or else the first.
    fn column_with(&self, is_path: impl Fn(&str) -> bool) -> Option<usize> {
        let sample = &self.data[..self.data.len().min(PATH_SAMPLE_ROWS)];
        let columns: Vec<usize> = (0..self.width)
            .filter(|&column| sample.iter().any(|row| is_path(row.cell(column))))
            .collect();
        let names: Vec<&str> = columns
            .iter()
            .map(|&column| listed::column_name(&self.names, column))
            .collect();
        let best = text::find_key(&names, PATH_NAMES).unwrap_or(0);
        columns.get(best).copied()
    }

    /// Among the columns that are not `taken`.
    fn label_columns(&self, taken: &[usize], options: &ReadOptions) -> Fallible<LabelColumns> {
        let named = text::find_key(&self.names, labels::COLUMN_NAMES);
        let mut candidates = Vec::new();
        for column in (0..self.width).filter(|column| !taken.contains(column)) {
            // An empty column of labels must be reported, not passed over for another.
            let is_required = Some(column) == named && !options.labels_optional;
            if is_required || self.data.iter().any(|row| !row.cell(column).is_empty()) {
                candidates.push(column);
            }
        }
        if named.is_none()
            && !options.is_regression()
            && let Some(one_hot) = OneHot::find(&self.names, &candidates, &self.data, options)
        {
            return Ok(LabelColumns::OneHot(one_hot));
        }
        let is_numeric = |column: &usize| {
            self.data
                .iter()
                .all(|row| row.cell(*column).is_empty() || text::is_number(row.cell(*column)))
        };
        let (numeric, others): (Vec<usize>, Vec<usize>) =
            candidates.iter().copied().partition(is_numeric);
        if self.names.is_empty() && numeric.len() == BOX_COLUMNS && others.len() == 1 {
            candidates = others;
        }
        let column = listed::label_column(&self.names, &candidates, options)?;
        Ok(column.map_or(LabelColumns::Absent, LabelColumns::One))
    }

    fn cells_of(&self, column: usize) -> Vec<String> {
        self.data
            .iter()
            .map(|row| row.cell(column).to_owned())
            .collect()
    }

    fn owned_cells(&self, row: &Row) -> Vec<String> {
        (0..self.width)
            .map(|column| row.cell(column).to_owned())
            .collect()
    }
}

/// The rows that hold data. A note tells which others were skipped.
fn data_rows<'a>(rows: &'a [Row<'a>], start: &Start, notes: &mut Vec<String>) -> Vec<&'a Row<'a>> {
    let header = start.header.map(|at| &rows[at]);
    let mut data = Vec::new();
    let mut skipped = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        if Some(at) == start.header {
            continue;
        }
        let is_comment = row.starts_with_hash() && !names_a_file(row);
        if at < start.data || is_comment || row.repeats(header) {
            skipped.push(row.line);
        } else {
            data.push(row);
        }
    }
    table::note_skipped(&skipped, notes);
    data
}

pub(super) fn read(
    path: &Path,
    table: &Table,
    options: &ReadOptions,
) -> Fallible<(Source, CsvStyle)> {
    let rows = table.rows().collect::<Fallible<Vec<Row>>>()?;
    let finder = Finder::new(path, options);
    let start = find_start(&rows, &finder)?;
    let header = start.header.map(|at| &rows[at]);
    let mut notes = Vec::new();
    let data = data_rows(&rows, &start, &mut notes);
    if data.is_empty() {
        bail!("the set is empty: the list has a header and no rows");
    }
    let width = header.unwrap_or(data[0]).width();
    if let Some(row) = data.iter().find(|row| row.width() > width) {
        bail!(
            "line {} has {} cells where {width} are expected; put quotes round a value that \
             contains {:?}",
            row.line,
            row.width(),
            char::from(table.delimiter)
        );
    }
    let names = header.into_iter().flat_map(Row::cells).collect();
    let mut list = List { names, data, width };

    let Some(path_column) = list.path_column(&finder) else {
        bail!("no column holds paths of image files; name that column path");
    };
    let split = SplitColumn::find(&list.names, &[path_column], |column| {
        Ok(list.cells_of(column))
    })?;
    let split_column = split.as_ref().map(|split| split.position);
    let taken = Vec::from_iter([path_column].into_iter().chain(split_column));
    let labels = list.label_columns(&taken, options)?;
    let mut listing = Listing {
        items: Vec::new(),
        all_labels: list
            .data
            .iter()
            .filter_map(|row| labels.label(row).ok()?)
            .collect(),
        class_order: None,
        is_split: split.is_some(),
        is_joined: matches!(&labels, LabelColumns::OneHot(columns) if columns.has_tags),
    };
    match &labels {
        LabelColumns::One(column)
            if let Some(name) = list.names.get(*column)
                && text::key(name) != "label" =>
        {
            notes.push(format!("Labels come from the column {name:?}."));
        }
        LabelColumns::OneHot(one_hot) => {
            notes.push(
                "Each class has a column, and their order gives the indices unless the \
                 classes are named elsewhere."
                    .into(),
            );
            listing.class_order = Some(one_hot.classes.clone());
        }
        _ => {}
    }
    if let Some(split) = &split {
        keep_used(&mut list.data, &split.used_rows(options, &mut notes)?);
    }
    for row in &list.data {
        listing.items.push(Item {
            line: row.line,
            path: row.cell(path_column).to_owned(),
            label: labels.label(row)?,
        });
    }
    let style = CsvStyle {
        delimiter: table.delimiter,
        header: header.map(|header| list.owned_cells(header)),
        rows: list.data.iter().map(|row| list.owned_cells(row)).collect(),
        path_column,
        labels,
        split_column,
    };
    let format = if table.delimiter == b'\t' {
        Format::Tsv
    } else {
        Format::Csv
    };
    let source = listing.read(path, format, options, notes)?;
    Ok((source, style))
}

impl CsvStyle {
    fn plain(job: &Job) -> Self {
        let is_tsv = job.format == Format::Tsv;
        Self {
            delimiter: if is_tsv { b'\t' } else { b',' },
            header: Some(vec![listed::path_key(job).into(), "label".into()]),
            rows: Vec::new(),
            path_column: 0,
            labels: LabelColumns::One(1),
            split_column: None,
        }
    }

    /// The cells for an image that the source did not list, without its path.
    fn new_row(&self, job: &Job, index: usize) -> Fallible<Vec<String>> {
        let width = self.rows.first().map_or(2, Vec::len);
        let mut cells = vec![String::new(); width];
        if let Some(column) = self.split_column {
            cells[column] = self.rows[job.row_for_split(index)][column].clone();
        }
        match &self.labels {
            LabelColumns::Absent => {}
            LabelColumns::One(column) => cells[*column] = job.spell(index)?,
            LabelColumns::OneHot(one_hot) => one_hot.fill(&mut cells, &job.spell(index)?)?,
        }
        if self.delimiter == b' ' {
            // An empty cell would vanish and shift those after it.
            let filled = cells.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
            for cell in cells[..filled.max(self.path_column)]
                .iter_mut()
                .filter(|cell| cell.is_empty())
            {
                *cell = "-".into();
            }
        }
        Ok(cells)
    }
}

pub(super) fn write(job: &Job, style: Option<&CsvStyle>, target: &Path) -> Fallible {
    let list = listed::list_path(job, target, listed::CSV_METADATA);
    let paths = listed::write_images(job, &list)?;
    let plain = CsvStyle::plain(job);
    let style = style.unwrap_or(&plain);
    write_text(job, &list, |out| {
        let mut out = table::writer(out, style.delimiter);
        if let Some(header) = &style.header {
            out.write_record(header)?;
        }
        for (index, path) in paths.into_iter().enumerate() {
            let mut cells = match job.row(index).and_then(|row| style.rows.get(row)) {
                Some(cells) => cells.clone(),
                None => style.new_row(job, index)?,
            };
            cells[style.path_column] = path;
            out.write_record(cells)?;
        }
        Ok(out.flush()?)
    })
}
