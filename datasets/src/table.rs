//! Delimited text, whichever delimiter it has.

use std::collections::BTreeMap;
use std::io::Write;

use csv::{Reader, ReaderBuilder, StringRecord, WriterBuilder};

use crate::error::{Fallible, bail, some_of};
use crate::limits;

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
    /// The cell without spaces and quotes around it. It is empty beyond the row's end.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.record.get(column).unwrap_or_default().trim();
        // The parser leaves single quotes, and quotes that follow a space.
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

    /// The number of cells that are not empty.
    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    pub fn repeats(&self, header: Option<&Row>) -> bool {
        header.is_some_and(|header| header.cells().eq(self.cells()))
    }

    pub fn starts_with_hash(&self) -> bool {
        self.cell(0).starts_with('#')
    }
}

impl Table {
    pub fn of_text(mut text: String) -> Fallible<Self> {
        let lines = text.lines().filter(|line| !line.trim().is_empty()).count();
        // One line may be the header.
        limits::check_rows(lines.saturating_sub(1))?;
        let delimiter =
            take_declared_delimiter(&mut text).unwrap_or_else(|| guess_delimiter(&text));
        Ok(Self { text, delimiter })
    }

    pub fn rows(&self) -> impl Iterator<Item = Fallible<Row<'_>>> {
        Rows::new(&self.text, self.delimiter)
    }
}

/// Removes a first line such as `sep=;`, which is Excel's way to declare the delimiter. Its line
/// feed stays, so that the other lines keep their numbers.
fn take_declared_delimiter(text: &mut String) -> Option<u8> {
    const PREFIX: &[u8] = b"sep=";
    let (start, &[delimiter, b'\n', ..]) = text.as_bytes().split_at_checked(PREFIX.len())? else {
        return None;
    };
    if !start.eq_ignore_ascii_case(PREFIX) {
        return None;
    }
    text.drain(..=PREFIX.len());
    Some(delimiter)
}

/// The delimiter that divides the most rows into the same number of cells.
fn guess_delimiter(text: &str) -> u8 {
    let mut best = b',';
    let mut best_alike = 0;
    for delimiter in DELIMITERS {
        let alike = Fit::of(text, delimiter).alike;
        if alike > best_alike {
            best = delimiter;
            best_alike = alike;
        }
    }
    // Titles and names have spaces too. So spaces count only if they fit most rows, and no other
    // delimiter fits a quarter of them.
    let spaces = Fit::of(text, b' ');
    if 2 * spaces.alike > spaces.rows && 4 * best_alike < spaces.rows {
        return b' ';
    }
    best
}

/// How well a delimiter fits the first rows of a table.
struct Fit {
    rows: usize,
    /// The most rows that have the same number of cells, which is two or more.
    alike: usize,
}

impl Fit {
    fn of(text: &str, delimiter: u8) -> Self {
        let mut rows_by_width = BTreeMap::new();
        for row in Rows::new(text, delimiter)
            .take(SAMPLE_ROWS)
            .map_while(Result::ok)
        {
            *rows_by_width.entry(row.record.len()).or_insert(0) += 1;
        }
        Self {
            rows: rows_by_width.values().sum(),
            alike: rows_by_width
                .range(2..)
                .map(|(_, &rows)| rows)
                .max()
                .unwrap_or(0),
        }
    }
}

/// Iterates over the rows that are not blank.
struct Rows<'a> {
    text: &'a str,
    delimiter: u8,
    reader: Reader<&'a [u8]>,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, delimiter: u8) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        Self {
            text,
            delimiter,
            reader,
        }
    }

    fn read_row(&mut self) -> Fallible<Option<Row<'a>>> {
        let start = self.reader.position().clone();
        let mut record = StringRecord::new();
        if !self.reader.read_record(&mut record)? {
            return Ok(None);
        }
        let bytes = start.byte() as usize..self.reader.position().byte() as usize;
        let span = self.text.get(bytes).unwrap_or_default();
        let empty_lines = span.len() - span.trim_start_matches('\n').len();
        let line = start.line() as usize + empty_lines;
        let raw = span.trim_matches('\n');
        if raw.contains('\n') && raw.matches('"').count() % 2 == 1 {
            bail!(
                "line {line}: a quote is never closed, and swallows the rows after it; remove it"
            );
        }
        if self.delimiter == b' ' {
            record = record.iter().filter(|cell| !cell.is_empty()).collect();
        }
        Ok(Some(Row { line, raw, record }))
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Fallible<Row<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.read_row() {
                Ok(Some(row)) if row.width() == 0 => continue,
                other => return other.transpose(),
            }
        }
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
            some_of(lines)
        ));
    }
}
