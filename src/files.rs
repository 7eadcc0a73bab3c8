//! Reading and writing files, with errors that name them.

use std::io::Write;
use std::path::Path;

use mutaug_datasets::system::output;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Writes a file whole or not at all. A link is followed, and a pipe is written into.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    output::write(path, bytes).map_err(|cause| unwritable(path, cause))
}

/// Writes a file that nobody reads until a later step has vouched for it.
pub fn write_staged(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut file = std::fs::File::create(path)?;
        file.write_all(bytes)?;
        file.sync_data()
    };
    write().map_err(|cause| unwritable(path, cause))
}

/// Writes as [`write_staged`] does.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_staged(
        path,
        &serde_json::to_vec(value).map_err(|cause| Error::file(path, cause))?,
    )
}

pub fn unwritable(path: &Path, cause: std::io::Error) -> Error {
    Error::file(path, format!("cannot write it: {cause}"))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::file(path, format!("cannot read it: {cause}")))
}

/// Reads a JSON file of ours whose `format_version` is at most `newest`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Header {
        format_version: u32,
    }
    let bytes = read(path)?;
    let damaged = |cause| Error::file(path, format!("it is damaged: {cause}"));
    match serde_json::from_slice::<Header>(&bytes)
        .map_err(damaged)?
        .format_version
    {
        version if version > newest => Err(Error::file(
            path,
            format!("it has format version {version}, which needs a newer mutaug"),
        )),
        _ => serde_json::from_slice(&bytes).map_err(damaged),
    }
}

/// A CSV table. Cells that a spreadsheet would run as formulas get an apostrophe in front.
pub fn csv_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<Vec<u8>> {
    let as_text = |cell: String| {
        if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err() {
            format!("'{cell}")
        } else {
            cell
        }
    };
    let failed = |cause: &dyn std::fmt::Display| {
        Error::Internal(format!("cannot make a CSV table: {cause}"))
    };
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(header).map_err(|cause| failed(&cause))?;
    rows.into_iter()
        .try_for_each(|row| table.write_record(row.into_iter().map(as_text)))
        .map_err(|cause| failed(&cause))?;
    table.into_inner().map_err(|cause| failed(&cause))
}

/// A value as a CSV cell, which is empty if there is none.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_stay_text_and_numbers_stay_numbers() {
        let table = csv_table(
            &["a", "b", "c"],
            [vec!["=1+1".into(), "-0.5".into(), "x,\"y\"".into()]],
        )
        .unwrap();
        assert_eq!(
            String::from_utf8(table).unwrap(),
            "a,b,c\n'=1+1,-0.5,\"x,\"\"y\"\"\"\n"
        );
    }
}
