//! The folder that a study writes to. Several studies can share one.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::findings::{Findings, SUMMARY, Table, VERSION};
use crate::config::Options;
use crate::family::Context;
use crate::files::{read_versioned, write_json, write_staged};
use crate::memo::Memo;
use crate::pipeline::{claim_folder, memo_for};
use crate::store::{Author, FileList, Identity, InputPaths, RunFolder, Update, files_below, names};
use crate::{Error, Result};

pub struct StudyFolder {
    folder: RunFolder,
    study: &'static str,
}

impl StudyFolder {
    /// Takes the folder `--out`, which must not be that of a run.
    pub fn claim(options: &Options, study: &'static str) -> Result<Self> {
        let out = options.out_path()?;
        if out.join(names::REPORT).exists() {
            return Err(Error::file(
                out,
                "it holds a run; give --out another folder",
            ));
        }
        let claimed = Self {
            folder: claim_folder(options)?,
            study,
        };
        // Every study writes these, so a file in their way is found before the work.
        let certain = [
            claimed.json_name(),
            claimed.csv_name(study),
            claimed.csv_name(SUMMARY),
        ];
        let earlier = claimed.earlier_files(certain.to_vec())?;
        earlier.check_all_replaceable(out, &certain)?;
        claimed.folder.stage()?;
        Ok(claimed)
    }

    /// Where the finished pieces of a study with these inputs are kept.
    pub fn memo(&self, options: &Options, context: &Context) -> Result<Memo> {
        let identity = Identity::of(options, &context.inputs)?;
        Ok(memo_for(options, context, &self.folder, &identity))
    }

    pub fn write_plot(&self, name: &str, chart: impl Display) -> Result<()> {
        let file = format!("{}-{name}.svg", self.study);
        write_staged(
            &self.folder.staging().join(file),
            chart.to_string().as_bytes(),
        )
    }

    /// For a table that is too large to be among the findings.
    pub fn write_csv(&self, table: &Table) -> Result<()> {
        let path = self.folder.staging().join(self.csv_name(table.name));
        write_staged(&path, &table.to_csv()?)
    }

    /// Writes the `tables`, and moves all files of the study into the folder.
    pub fn finish(&self, tables: Vec<Table>) -> Result<Findings> {
        for table in &tables {
            self.write_csv(table)?;
        }
        let findings = Findings::new(self.study, tables);
        let staging = self.folder.staging();
        write_json(&staging.join(self.json_name()), &findings)?;
        self.folder.publish(Update {
            author: Author::Study(self.study.into()),
            earlier: self.earlier_files(files_below(&staging)?)?,
            kept: FileList::default(),
            receipt: None,
        })?;
        Ok(findings)
    }

    fn json_name(&self) -> PathBuf {
        format!("{}.json", self.study).into()
    }

    fn csv_name(&self, table: &str) -> PathBuf {
        if table == self.study {
            format!("{table}.csv").into()
        } else {
            format!("{}-{table}.csv", self.study).into()
        }
    }

    /// The files that this study wrote here before. One that left its findings but no list wrote
    /// the same `names` as now.
    fn earlier_files(&self, names: Vec<PathBuf>) -> Result<FileList> {
        #[derive(Deserialize)]
        struct Header {
            study: String,
        }
        let root = self.folder.root();
        if let Some(list) = Author::Study(self.study.into()).files(root)? {
            return Ok(list);
        }
        match read_versioned::<Header>(&root.join(self.json_name()), VERSION) {
            Ok(header) if header.study == self.study => FileList::of(root, names),
            _ => Ok(FileList::default()),
        }
    }
}

/// Fails if the folder `out` would lie inside `input`, and be taken for a fault or a class.
pub fn check_outside(input: &Path, out: &Path) -> Result<()> {
    let inputs = InputPaths {
        files: Vec::new(),
        folders: vec![input.into()],
    };
    inputs.check_output_folder(out)
}
