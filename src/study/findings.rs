//! The tables of a study.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use mutaug_datasets::system::terminal;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::Result;
use crate::family::Family;
use crate::files::csv_table;

pub(super) const VERSION: u32 = 1;
/// The name of the table that is shown to the user.
pub(super) const SUMMARY: &str = "summary";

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
    /// The header and the rows of the summary, as they are shown.
    #[serde(skip)]
    summary: Vec<Vec<String>>,
}

/// A table that is being filled.
pub(super) struct Table {
    pub name: &'static str,
    columns: Vec<&'static str>,
    rows: Vec<Vec<Value>>,
}

impl Table {
    pub fn new<const N: usize>(name: &'static str, columns: [&'static str; N]) -> Self {
        Self {
            name,
            columns: columns.into(),
            rows: Vec::new(),
        }
    }

    /// `row` is a JSON array with a value for each column.
    pub fn push(&mut self, row: Value) {
        let cells = row.as_array().cloned().unwrap_or_default();
        debug_assert_eq!(cells.len(), self.columns.len());
        self.rows.push(cells);
    }

    pub fn to_csv(&self) -> Result<Vec<u8>> {
        let rows = self.rows.iter();
        csv_table(
            &self.columns,
            rows.map(|row| row.iter().map(in_full).collect()),
        )
    }
}

impl Findings {
    pub(super) fn new(study: &str, tables: Vec<Table>) -> Self {
        let mut findings = Self {
            format_version: VERSION,
            study: study.into(),
            tables: BTreeMap::new(),
            summary: Vec::new(),
        };
        for table in tables {
            let columns: Vec<String> = table.columns.into_iter().map(String::from).collect();
            if table.name == SUMMARY {
                findings.summary.push(columns.clone());
                for row in &table.rows {
                    findings
                        .summary
                        .push(row.iter().map(for_a_terminal).collect());
                }
            }
            let rows = table.rows.into_iter();
            let rows = rows.map(|row| columns.iter().cloned().zip(row).collect());
            findings.tables.insert(table.name.into(), rows.collect());
        }
        findings
    }

    fn column_width(&self, column: usize) -> usize {
        let widths = self.summary.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0)
    }
}

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for row in &self.summary {
            let mut cells = Vec::new();
            for (column, cell) in row.iter().enumerate() {
                let width = self.column_width(column);
                cells.push(format!("{cell:<width$}"));
            }
            writeln!(f, "{}", cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}

fn in_full(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn for_a_terminal(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::String(text), _) => terminal::name(text),
        (_, Some(number)) if value.is_f64() => format!("{number:.3}"),
        _ => in_full(value),
    }
}

/// What a family is called in tables and in the names of plots.
pub(super) fn name_of(family: Family) -> &'static str {
    match family {
        Family::PostTraining => "post_training",
        Family::PreTraining => "pre_training",
        Family::Release => "release",
    }
}
