//! Reading and writing files, with errors that name them.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use mutaug_datasets::Encoding;
use mutaug_datasets::system::output;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A spreadsheet runs a cell that starts with one of these as a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Writes a file whole or not at all. A link is followed, and a pipe is written into.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    output::write(path, bytes).map_err(|source| unwritable(path, source))
}

/// Writes a file that nobody reads until a later step has vouched for it.
pub fn write_staged(path: &Path, bytes: &[u8]) -> Result<()> {
    write_and_sync(path, bytes).map_err(|source| unwritable(path, source))
}

fn write_and_sync(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.sync_data()
}

/// Writes as [`write_staged`] does.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(value).map_err(|source| Error::in_file(path, source))?;
    write_staged(path, &json)
}

/// Writes the fields of `value` as JSON, after a `format_version`.
pub fn write_versioned(path: &Path, format_version: u32, value: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format_version: u32,
        #[serde(flatten)]
        value: &'a T,
    }
    let versioned = Versioned {
        format_version,
        value,
    };
    write_json(path, &versioned)
}

pub fn unwritable(path: &Path, source: io::Error) -> Error {
    Error::caused(path, "cannot write it", source)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|source| Error::caused(path, "cannot read it", source))
}

/// Reads a file to which `--encoding` does not apply.
pub fn read_text(path: &Path) -> Result<String> {
    let text = Encoding::default().decode(&read(path)?);
    text.map_err(|_| Error::file(path, "it is not UTF-8 text; save it as UTF-8"))
}

#[derive(Deserialize)]
struct Header {
    format_version: u32,
}

/// That of a JSON file of ours.
pub fn version_of(path: &Path) -> Result<u32> {
    Ok(parse_json::<Header>(path, &read(path)?)?.format_version)
}

/// Reads a JSON file of ours whose `format_version` is at most `newest`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    let bytes = read(path)?;
    let Header { format_version } = parse_json(path, &bytes)?;
    if format_version > newest {
        let cause = format!("it has format version {format_version}, which needs a newer mutaug");
        return Err(Error::file(path, cause));
    }
    parse_json(path, &bytes)
}

/// The same for a file that older runs lack.
pub fn read_versioned_if_present<T: DeserializeOwned>(
    path: &Path,
    newest: u32,
) -> Result<Option<T>> {
    if !path.exists() {
        return Ok(None);
    }
    read_versioned(path, newest).map(Some)
}

fn parse_json<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|source| Error::caused(path, "it is damaged", source))
}

/// A CSV table. Cells that a spreadsheet would run as formulas get an apostrophe in front.
pub fn csv_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(header).map_err(csv_failure)?;
    for row in rows {
        let cells = row.into_iter().map(as_plain_text);
        table.write_record(cells).map_err(csv_failure)?;
    }
    table.into_inner().map_err(csv_failure)
}

fn as_plain_text(cell: String) -> String {
    if cell.starts_with(FORMULA_STARTS) && cell.parse::<f64>().is_err() {
        format!("'{cell}")
    } else {
        cell
    }
}

fn csv_failure(cause: impl Display) -> Error {
    Error::Internal(format!("cannot make a CSV table: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_stay_text_and_numbers_stay_numbers() {
        let row = ["=1+1", "-0.5", "x,\"y\""].map(String::from);
        let table = csv_table(&["a", "b", "c"], [row.into()]).unwrap();
        assert_eq!(
            String::from_utf8(table).unwrap(),
            "a,b,c\n'=1+1,-0.5,\"x,\"\"y\"\"\"\n"
        );
    }
}
