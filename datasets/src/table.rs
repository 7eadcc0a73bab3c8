//! Delimited text, whichever delimiter it has.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, WriterBuilder};

use crate::error::Parsed;
use crate::{limits, text};

/// How many rows are looked at to tell what kind of table this is.
pub(crate) const SAMPLE_ROWS: usize = 200;
/// A comma comes last, since beside another delimiter it is a decimal comma.
const DELIMITERS: [u8; 4] = *b"\t;|,";

pub(crate) struct Table {
    text: String,
    pub delimiter: u8,
}

/// A row that is not blank.
pub(crate) struct Row<'a> {
    /// Counted from 1.
    pub line: usize,
    /// As the file has it, without the line end.
    pub raw: &'a str,
    record: StringRecord,
}

impl Row<'_> {
    /// Without padding; empty beyond the row's end.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.record.get(column).unwrap_or_default().trim();
        // Quotes that follow a space, and single quotes, are not the parser's.
        ['"', '\'']
            .iter()
            .find_map(|&quote| cell.strip_prefix(quote)?.strip_suffix(quote))
            .unwrap_or(cell)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.record.len()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        (0..self.record.len())
            .rfind(|&column| !self.cell(column).is_empty())
            .map_or(0, |last| last + 1)
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    pub fn repeats(&self, header: Option<&Row>) -> bool {
        header.is_some_and(|header| header.cells().eq(self.cells()))
    }
}

impl Table {
    pub fn read(path: &Path) -> Parsed<Self> {
        let mut table = Self {
            text: text::read(path)?,
            delimiter: b',',
        };
        // One line may be the header.
        limits::check_rows(
            table
                .text
                .lines()
                .filter(|line| !line.trim().is_empty())
                .count()
                .saturating_sub(1),
        )?;
        // Excel's way to declare the delimiter.
        if let [
            b's' | b'S',
            b'e' | b'E',
            b'p' | b'P',
            b'=',
            delimiter,
            b'\n',
            ..,
        ] = *table.text.as_bytes()
        {
            table.text.drain(..5);
            return Ok(Self { delimiter, ..table });
        }
        let mut best = 0;
        for delimiter in DELIMITERS.into_iter().chain([b' ']) {
            let mut widths = BTreeMap::new();
            let sample = table
                .rows_by(delimiter)
                .take(SAMPLE_ROWS)
                .map_while(Result::ok);
            sample.for_each(|row| *widths.entry(row.record.len()).or_insert(0) += 1);
            let rows: usize = widths.values().sum();
            let alike = widths
                .range(2..)
                .map(|(_, &count)| count)
                .max()
                .unwrap_or(0);
            // Titles and names have spaces too, so those are the last resort.
            if alike > best
                && (delimiter != b' ' || (best == 0 || 4 * best < rows) && 2 * alike > rows)
            {
                (best, table.delimiter) = (alike, delimiter);
            }
        }
        Ok(table)
    }

    pub fn rows(&self) -> impl Iterator<Item = Parsed<Row<'_>>> {
        self.rows_by(self.delimiter)
    }

    fn rows_by(&self, delimiter: u8) -> impl Iterator<Item = Parsed<Row<'_>>> {
        let mut reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(self.text.as_bytes());
        let mut next = move || {
            let (mut record, start) = (StringRecord::new(), reader.position().clone());
            if !reader
                .read_record(&mut record)
                .map_err(|error| error.to_string())?
            {
                return Ok(None);
            }
            let span = self
                .text
                .get(start.byte() as usize..reader.position().byte() as usize)
                .unwrap_or_default();
            let raw = span.trim_matches('\n');
            let line = start.line() as usize + span.len() - span.trim_start_matches('\n').len();
            if raw.contains('\n') && raw.matches('"').count() % 2 == 1 {
                return Err(format!(
                    "line {line}: a quote is never closed, and swallows the rows after it; remove it"
                ));
            }
            if delimiter == b' ' {
                record = record.iter().filter(|cell| !cell.is_empty()).collect();
            }
            Ok(Some(Row { line, raw, record }))
        };
        std::iter::from_fn(move || next().transpose())
            .filter(|row| row.as_ref().map_or(true, |row| row.width() > 0))
    }
}

pub(crate) fn writer<W: Write>(out: W, delimiter: u8) -> csv::Writer<W> {
    WriterBuilder::new()
        .delimiter(delimiter)
        .flexible(true)
        .from_writer(out)
}

/// Tells the user which lines were not data.
pub(crate) fn note_skipped(lines: &[usize], notes: &mut Vec<String>) {
    if !lines.is_empty() {
        notes.push(format!(
            "Lines skipped as titles, comments or repeated headers: {}.",
            crate::error::some_of(lines)
        ));
    }
}
