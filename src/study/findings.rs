//! The results of a study, and their files.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::Result;
use crate::files::{csv_table, write_json, write_whole};
use crate::run::folder::RunFolder;

/// The tables of a study, as in its JSON file. It displays as the table called `summary`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// The version of this format.
    pub format_version: u32,
    /// The study's name, which is also that of its main table.
    pub study: String,
    /// By name. Each row maps the names of the columns to its values.
    pub tables: BTreeMap<String, Vec<Map<String, Value>>>,
    #[serde(skip)]
    summary: Vec<Vec<String>>,
}

impl Findings {
    pub(super) fn new(study: &str) -> Self {
        Self { format_version: 1, study: study.into(), tables: BTreeMap::new(), summary: Vec::new() }
    }

    /// Adds a table, whose rows are JSON arrays, and writes it as CSV.
    pub(super) fn table(&mut self, folder: &RunFolder, name: &str, header: &[&str], rows: Vec<Value>) -> Result<()> {
        let cells = |row: &Value| row.as_array().cloned().unwrap_or_default();
        let text = |row: &Value, digits: Option<usize>| -> Vec<String> {
            let cell = |(value, digits): (Value, Option<usize>)| match (value, digits) {
                (Value::String(text), _) => text,
                (Value::Null, _) => String::new(),
                (value, Some(digits)) if value.is_f64() => format!("{:.digits$}", value.as_f64().unwrap_or(f64::NAN)),
                (value, _) => value.to_string(),
            };
            cells(row).into_iter().map(|value| cell((value, digits))).collect()
        };
        let file = if name == self.study { format!("{name}.csv") } else { format!("{}-{name}.csv", self.study) };
        write_whole(&folder.path(&file), &csv_table(header, rows.iter().map(|row| text(row, None)))?)?;
        let names = || header.iter().map(|&name| name.to_owned());
        if name == "summary" {
            self.summary = [names().collect()].into_iter().chain(rows.iter().map(|row| text(row, Some(3)))).collect();
        }
        self.tables.insert(name.into(), rows.iter().map(|row| names().zip(cells(row)).collect()).collect());
        Ok(())
    }

    pub(super) fn plot(&self, folder: &RunFolder, name: &str, chart: impl Display) -> Result<()> {
        write_whole(&folder.path(&format!("{}-{name}.svg", self.study)), chart.to_string().as_bytes())
    }

    /// The JSON file comes last, so that its presence vouches for the rest.
    pub(super) fn finish(self, folder: &RunFolder) -> Result<Self> {
        write_json(&folder.path(&format!("{}.json", self.study)), &self).map(|()| self)
    }
}

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let width = |column: usize| self.summary.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        self.summary.iter().try_for_each(|row| {
            let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}", width(column)));
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}
