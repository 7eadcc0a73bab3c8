//! A CSV or TSV list of paths and labels.

use std::path::Path;

use super::listed::{self, Finder, Item, PATH_NAMES};
use super::pixel_csv;
use crate::dataset::{Source, Style};
use crate::decode::has_image_extension;
use crate::error::{InFile, Parsed, Result};
use crate::table::{self, Row, SAMPLE_ROWS, Table};
use crate::writing::{Job, Written, write_file};
use crate::{Format, ReadOptions, labels, text};

/// How a table listed a set.
pub(crate) struct CsvStyle {
    delimiter: u8,
    header: Option<Vec<String>>,
    rows: Vec<Vec<String>>,
    path_column: usize,
    label_column: usize,
}

/// Reads any delimited text: a list, or a table of pixels.
pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    let table = Table::read(path).in_file(path)?;
    match pixel_csv::holds_pixels(&table) {
        true => pixel_csv::read(path, &table, options).in_file(path),
        false => read_list(path, &table, options).in_file(path),
    }
}

fn names_a_file(row: &Row) -> bool {
    row.cells().any(has_image_extension)
}

/// The header, if there is one, and the first row of data.
fn find_start(rows: &[Row], finder: &Finder) -> Parsed<(Option<usize>, usize)> {
    let sample = &rows[..rows.len().min(SAMPLE_ROWS)];
    let first_file = sample.iter().position(names_a_file);
    let has_known_names = |row: &Row| {
        let cells: Vec<&str> = row.cells().collect();
        text::find_key(&cells, PATH_NAMES).is_some()
            || text::find_key(&cells, labels::COLUMN_NAMES).is_some()
    };
    let first = first_file.or_else(|| {
        sample
            .iter()
            .position(|row| row.cells().any(|cell| finder.is_path(cell)))
    });
    let above = &sample[..first.unwrap_or(sample.len())];
    // A title may say "File" or "Image" too, so the fullest such row wins, and the last of those.
    if let Some(header) = (0..above.len())
        .filter(|&at| has_known_names(&above[at]))
        .max_by_key(|&at| above[at].filled())
    {
        return Ok((Some(header), header + 1));
    }
    let first = first
        .ok_or("no row names an image file; a list needs a column of paths and one of labels")?;
    // Rows as full as the data are data with a faulty path if they hold a number, and else the header.
    let is_full =
        |row: &Row| row.filled() >= 2.min(rows[first].filled()) && !row.cell(0).starts_with('#');
    let has_number = |row: &Row| row.cells().any(|cell| text::number(cell).is_some());
    let start = above
        .iter()
        .rposition(|row| !is_full(row) || !has_number(row))
        .map_or(0, |at| at + 1);
    Ok((start.checked_sub(1).filter(|&at| is_full(&rows[at])), start))
}

fn read_list(path: &Path, table: &Table, options: &ReadOptions) -> Parsed<Source> {
    let rows = table.rows().collect::<Parsed<Vec<Row>>>()?;
    let finder = Finder::new(path);
    let (header_at, start) = find_start(&rows, &finder)?;
    let header = header_at.map(|at| &rows[at]);
    let (mut data, mut skipped) = (Vec::new(), Vec::new());
    for (at, row) in rows
        .iter()
        .enumerate()
        .filter(|&(at, _)| Some(at) != header_at)
    {
        let is_comment = row.cell(0).starts_with('#') && !names_a_file(row);
        if at < start || is_comment || row.repeats(header) {
            skipped.push(row.line)
        } else {
            data.push(row)
        }
    }
    if data.is_empty() {
        return Err("the set is empty: the list has a header and no rows".into());
    }
    let names: Vec<&str> = header.iter().flat_map(|header| header.cells()).collect();
    let width = header.unwrap_or(data[0]).width();
    if let Some(row) = data.iter().find(|row| row.width() > width) {
        return Err(format!(
            "line {} has {} cells where {width} are expected; put quotes round a value that contains {:?}",
            row.line,
            row.width(),
            char::from(table.delimiter)
        ));
    }

    let holds = |test: &dyn Fn(&str) -> bool| {
        let fitting: Vec<usize> = (0..width)
            .filter(|&at| data.iter().take(10).any(|row| test(row.cell(at))))
            .collect();
        let their_names: Vec<&str> = fitting
            .iter()
            .map(|&at| names.get(at).copied().unwrap_or_default())
            .collect();
        fitting
            .get(text::find_key(&their_names, PATH_NAMES).unwrap_or(0))
            .copied()
    };
    let path_column = holds(&has_image_extension)
        .or_else(|| text::find_key(&names, PATH_NAMES))
        .or_else(|| holds(&|cell| finder.is_path(cell)))
        .ok_or("no column holds paths of image files; name that column path")?;
    // An empty column of labels must be reported, not passed over for another.
    let named_label =
        text::find_key(&names, labels::COLUMN_NAMES).filter(|_| !options.labels_optional);
    let is_filled = |column: usize| data.iter().any(|row| !row.cell(column).is_empty());
    let in_use = |&column: &usize| {
        column != path_column && (Some(column) == named_label || is_filled(column))
    };
    let label_column = listed::label_column(
        &names,
        &(0..width).filter(in_use).collect::<Vec<_>>(),
        options,
    )?;

    let mut notes = Vec::new();
    table::note_skipped(&skipped, &mut notes);
    if let Some(name) = label_column
        .and_then(|at| names.get(at))
        .filter(|name| text::key(name) != "label")
    {
        notes.push(format!("Labels come from the column {name:?}."));
    }
    let item = |row: &&Row| Item {
        line: row.line,
        path: row.cell(path_column).to_owned(),
        label: label_column.map(|column| row.cell(column).to_owned()),
    };
    let items: Vec<Item> = data.iter().map(item).collect();
    let owned = |row: &Row| {
        (0..width)
            .map(|column| row.cell(column).to_owned())
            .collect()
    };
    let style = CsvStyle {
        delimiter: table.delimiter,
        header: header.map(owned),
        rows: data.iter().map(|row| owned(row)).collect(),
        path_column,
        label_column: label_column.unwrap_or_default(),
    };
    let format = if table.delimiter == b'\t' {
        Format::Tsv
    } else {
        Format::Csv
    };
    listed::assemble(path, format, &items, Style::Csv(style), options, notes)
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let paths = listed::write_images(job, target)?;
    let plain = CsvStyle {
        delimiter: if job.format == Format::Tsv {
            b'\t'
        } else {
            b','
        },
        header: Some(vec![listed::path_key(job).into(), "label".into()]),
        rows: Vec::new(),
        path_column: 0,
        label_column: 1,
    };
    let style = if let Style::Csv(style) = job.style() {
        style
    } else {
        &plain
    };
    write_file(target, |out| {
        let mut out = table::writer(out, style.delimiter);
        style
            .header
            .iter()
            .try_for_each(|header| out.write_record(header))?;
        for (index, path) in paths.into_iter().enumerate() {
            let mut cells = match job.row(index).and_then(|row| style.rows.get(row)) {
                Some(cells) => cells.clone(),
                None => {
                    let mut cells = vec![String::new(); style.rows.first().map_or(2, Vec::len)];
                    if style.delimiter == b' ' {
                        // An empty cell would vanish and shift those after it.
                        cells[..style.path_column.max(style.label_column)].fill("-".into());
                    }
                    cells[style.label_column] = job.spell(index)?;
                    cells
                }
            };
            cells[style.path_column] = path;
            out.write_record(cells)?;
        }
        Ok(out.flush()?)
    })
}
