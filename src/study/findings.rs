//! The results of a study, and their files.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use mutaug_datasets::system::terminal;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::files::{csv_table, read_versioned, write_json, write_staged};
use crate::run::pipeline;
use crate::run::protection::InputPaths;
use crate::run::settings::{Settings, required};
use crate::store::{Author, FileList, REPORT, RunFolder, Update, files_below};
use crate::{Error, Result};

const VERSION: u32 = 1;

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
        Self {
            format_version: VERSION,
            study: study.into(),
            tables: BTreeMap::new(),
            summary: Vec::new(),
        }
    }

    /// Adds a table, whose rows are JSON arrays, and writes it as CSV.
    pub(super) fn table(
        &mut self,
        folder: &RunFolder,
        name: &str,
        header: &[&str],
        rows: Vec<Value>,
    ) -> Result<()> {
        let cells = |row: &Value| row.as_array().cloned().unwrap_or_default();
        let text = |row: &Value, digits: Option<usize>| -> Vec<String> {
            let cell = |(value, digits): (Value, Option<usize>)| match (value, digits) {
                (Value::String(text), Some(_)) => terminal::name(text),
                (Value::String(text), None) => text,
                (Value::Null, _) => String::new(),
                (value, Some(digits)) if value.is_f64() => {
                    format!("{:.digits$}", value.as_f64().unwrap_or(f64::NAN))
                }
                (value, _) => value.to_string(),
            };
            cells(row)
                .into_iter()
                .map(|value| cell((value, digits)))
                .collect()
        };
        let file = if name == self.study {
            format!("{name}.csv")
        } else {
            format!("{}-{name}.csv", self.study)
        };
        write_staged(
            &folder.staging().join(file),
            &csv_table(header, rows.iter().map(|row| text(row, None)))?,
        )?;
        let names = || header.iter().map(|&name| name.to_owned());
        if name == "summary" {
            self.summary = [names().collect()]
                .into_iter()
                .chain(rows.iter().map(|row| text(row, Some(3))))
                .collect();
        }
        self.tables.insert(
            name.into(),
            rows.iter()
                .map(|row| names().zip(cells(row)).collect())
                .collect(),
        );
        Ok(())
    }

    pub(super) fn plot(&self, folder: &RunFolder, name: &str, chart: impl Display) -> Result<()> {
        write_staged(
            &folder.staging().join(format!("{}-{name}.svg", self.study)),
            chart.to_string().as_bytes(),
        )
    }

    /// Moves the study's files into its folder.
    pub(super) fn finish(self, folder: &RunFolder) -> Result<Self> {
        let staging = folder.staging();
        write_json(&staging.join(format!("{}.json", self.study)), &self)?;
        let earlier = earlier_files(folder, &self.study, files_below(&staging)?)?;
        folder.publish(Update {
            author: Author::Study(self.study.clone()),
            earlier,
            kept: FileList::default(),
            receipt: None,
        })?;
        Ok(self)
    }
}

/// Takes the folder of a study, which must not be that of a run.
pub(super) fn claim(settings: &Settings, study: &str) -> Result<RunFolder> {
    let out = required(&settings.out, "out")?;
    if out.join(REPORT).exists() {
        return Err(Error::file(
            out,
            "it holds a run; give --out another folder",
        ));
    }
    let folder = pipeline::claim(settings)?;
    // Every study writes these, so a file in their way is found before the work.
    let names =
        [".json", ".csv", "-summary.csv"].map(|ending| PathBuf::from(format!("{study}{ending}")));
    earlier_files(&folder, study, names.to_vec())?.check_all_replaceable(out, &names)?;
    folder.stage()?;
    Ok(folder)
}

/// Fails if the study's folder would lie inside `input`, and be taken for a fault or a class.
pub(super) fn check_outside(input: &Path, settings: &Settings) -> Result<()> {
    InputPaths::folder(input).check_output_folder(required(&settings.out, "out")?)
}

/// The files that a study wrote in `folder` before. One that left its findings but no list wrote the same `names` as now.
fn earlier_files(folder: &RunFolder, study: &str, names: Vec<PathBuf>) -> Result<FileList> {
    #[derive(serde::Deserialize)]
    struct Header {
        study: String,
    }
    if let Some(list) = Author::Study(study.into()).files(folder.root())? {
        return Ok(list);
    }
    let findings: Result<Header> = read_versioned(&folder.path(format!("{study}.json")), VERSION);
    let has_findings = findings.is_ok_and(|findings| findings.study == study);
    FileList::of(folder.root(), if has_findings { names } else { Vec::new() })
}

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let width = |column: usize| {
            self.summary
                .iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        self.summary.iter().try_for_each(|row| {
            let cells = row
                .iter()
                .enumerate()
                .map(|(column, cell)| format!("{cell:<0$}", width(column)));
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}
