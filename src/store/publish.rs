//! Replacing a folder's results as one transaction.
//!
//! New files are assembled in a staging folder, with a plan of the change. Renaming that folder
//! commits to the change. Every step after that can be repeated, so if the process dies, the next
//! claim of the folder takes them again.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::file_list::{FileList, files_below};
use super::folder::{MEMO, RunFolder};
use super::names::{PRIVATE, REPORT};
use crate::{Error, Result, files};

const VERSION: u32 = 1;
const STAGING: &str = "staging";
const COMMITTED: &str = "committed";
/// Within both of those.
const NEW_FILES: &str = "files";
const PLAN: &str = "plan.json";
const RECEIPT: &str = "receipt.json";
/// A list of files is named after its author, with this ending.
const LIST_ENDING: &str = ".files.json";
const RUN_AUTHOR: &str = "run";
/// Where a release without lists of files kept the results that it had committed to.
const COMMITTED_WITHOUT_PLAN: &str = "ready";

/// Who writes a set of results. Studies can share a folder, so each has its own list of files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Run,
    Study(String),
}

/// Says that a command has changed the folder, but may have been killed before it could tell the
/// user. If the same command comes again, it only has to report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub command: String,
    pub summary: serde_json::Value,
}

/// How the staged files change a folder.
pub struct Update {
    pub author: Author,
    /// The files that the author wrote before. Those that are neither staged nor `kept` go.
    pub earlier: FileList,
    pub kept: FileList,
    pub receipt: Option<Receipt>,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    format_version: u32,
    author: Author,
    earlier: FileList,
    files: FileList,
    receipt: Option<Receipt>,
}

#[derive(Serialize, Deserialize)]
struct StoredList {
    format_version: u32,
    files: FileList,
}

impl Author {
    /// The file that leaves first and arrives last, so that its presence vouches for the rest.
    fn main_file(&self) -> PathBuf {
        match self {
            Self::Run => REPORT.into(),
            Self::Study(name) => format!("{name}.json").into(),
        }
    }

    fn list_path(&self, root: &Path) -> PathBuf {
        let name = match self {
            Self::Run => RUN_AUTHOR,
            Self::Study(name) => name,
        };
        root.join(PRIVATE).join(format!("{name}{LIST_ENDING}"))
    }

    /// The files that it wrote in the folder `root`, if it left a list of them.
    pub fn files(&self, root: &Path) -> Result<Option<FileList>> {
        let path = self.list_path(root);
        let stored: Option<StoredList> = files::read_versioned_if_present(&path, VERSION)?;
        Ok(stored.map(|stored| stored.files))
    }

    /// Those that have left a list of their files in `root`.
    pub fn all_in(root: &Path) -> Vec<Self> {
        let Ok(entries) = fs::read_dir(root.join(PRIVATE)) else {
            return Vec::new();
        };
        let mut authors = Vec::new();
        for entry in entries.flatten() {
            let file = entry.file_name();
            match file
                .to_str()
                .and_then(|file| file.strip_suffix(LIST_ENDING))
            {
                Some(RUN_AUTHOR) => authors.push(Self::Run),
                Some(study) => authors.push(Self::Study(study.into())),
                None => {}
            }
        }
        authors
    }
}

/// Whether a process is replacing the results in `root`, or was killed while it did.
pub fn is_unfinished(root: &Path) -> bool {
    let private = root.join(PRIVATE);
    private.join(COMMITTED).join(PLAN).exists()
        || private.join(COMMITTED_WITHOUT_PLAN).join(REPORT).exists()
}

impl RunFolder {
    /// Where the new results are assembled.
    pub fn staging(&self) -> PathBuf {
        self.private(STAGING).join(NEW_FILES)
    }

    /// Makes that folder anew, empty.
    pub fn stage(&self) -> Result<PathBuf> {
        self.discard_staging()?;
        let staging = self.staging();
        fs::create_dir_all(&staging).map_err(|cause| files::unwritable(&staging, cause))?;
        Ok(staging)
    }

    pub(super) fn discard_staging(&self) -> Result<()> {
        remove_private(&self.private(STAGING))
    }

    /// Moves the staged files in. It changes nothing if one of them would replace a file that is
    /// not the author's.
    pub fn publish(&self, update: Update) -> Result<()> {
        let Update {
            author,
            earlier,
            kept,
            receipt,
        } = update;
        let staging = self.staging();
        let mut files = FileList::of(&staging, files_below(&staging)?)?;
        self.check_conflicts(&earlier, &files, &staging)?;
        // An unlisted file that has the right contents already stays the user's.
        files.retain(|path| earlier.contains(path) || !self.path(path).exists());
        files.extend(kept);
        let plan = Plan {
            format_version: VERSION,
            author,
            earlier,
            files,
            receipt,
        };
        files::write_json(&self.private(STAGING).join(PLAN), &plan)?;
        rename(&self.private(STAGING), &self.private(COMMITTED))?;
        self.carry_out(&plan)
    }

    /// The summary that `command` left, if it changed the folder last and has not been confirmed.
    pub fn unconfirmed(&self, command: &str) -> Option<serde_json::Value> {
        let receipt: Receipt =
            serde_json::from_slice(&fs::read(self.private(RECEIPT)).ok()?).ok()?;
        (receipt.command == command).then_some(receipt.summary)
    }

    /// From now on, the last command counts as a new one if it comes again.
    pub fn confirm(&self) -> Result<()> {
        remove_file(&self.private(RECEIPT))
    }

    pub(super) fn finish_interrupted_update(&self) -> Result<()> {
        self.finish_update_without_plan()?;
        let committed = self.private(COMMITTED);
        if !committed.join(PLAN).exists() {
            return remove_private(&committed);
        }
        let plan: Plan = files::read_versioned(&committed.join(PLAN), VERSION)?;
        // The user may have put files there since.
        self.check_conflicts(&plan.earlier, &plan.files, &committed.join(NEW_FILES))?;
        self.carry_out(&plan)
    }

    /// Checks each of the `files` that is still waiting in the folder `source`.
    fn check_conflicts(&self, earlier: &FileList, files: &FileList, source: &Path) -> Result<()> {
        let waiting: Vec<&Path> = files
            .paths()
            .filter(|path| source.join(path).exists())
            .collect();
        let changing = waiting
            .into_par_iter()
            .filter(|path| !files.matches(self.root(), path));
        earlier.check_all_replaceable(
            self.root(),
            &changing.map(PathBuf::from).collect::<Vec<_>>(),
        )
    }

    fn carry_out(&self, plan: &Plan) -> Result<()> {
        let committed = self.private(COMMITTED);
        let source = committed.join(NEW_FILES);
        let main_file = plan.author.main_file();
        if source.join(&main_file).exists() {
            if plan.earlier.contains(&main_file) && !self.path(&main_file).is_symlink() {
                remove_file(&self.path(&main_file))?;
            }
            for path in plan.earlier.paths() {
                if !plan.files.contains(path) {
                    self.remove_result(&plan.earlier, path)?;
                }
            }
            for path in plan.files.paths() {
                let is_waiting = path != main_file && source.join(path).exists();
                if is_waiting && !self.is_in_place(&source, path) {
                    move_file(&source.join(path), &self.path(path))?;
                }
            }
            self.write_records(plan)?;
            move_file(&source.join(&main_file), &self.path(&main_file))?;
        }
        remove_file(&committed.join(PLAN))?;
        remove_private(&committed)
    }

    fn write_records(&self, plan: &Plan) -> Result<()> {
        // Writing in place is safe here: the plan stays until these are whole.
        let list = StoredList {
            format_version: VERSION,
            files: plan.files.clone(),
        };
        files::write_json(&plan.author.list_path(self.root()), &list)?;
        match &plan.receipt {
            Some(receipt) => files::write_json(&self.private(RECEIPT), receipt)?,
            None => self.confirm()?,
        }
        // A study keeps its work, so that it can be extended with more trials.
        if plan.author == Author::Run {
            remove_private(&self.private(MEMO))
        } else {
            Ok(())
        }
    }

    /// A file that does not change is not touched.
    fn is_in_place(&self, source: &Path, path: &Path) -> bool {
        let new = source.join(path);
        let present = self.path(path);
        length_of(&new) == length_of(&present)
            && fs::read(&new).is_ok_and(|new| fs::read(&present).is_ok_and(|old| old == new))
    }

    /// Removes a listed file, and the folders that this leaves empty. An edited file or a link is
    /// the user's, and stays.
    fn remove_result(&self, list: &FileList, path: &Path) -> Result<()> {
        if !self.path(path).is_symlink() && list.matches(self.root(), path) {
            remove_file(&self.path(path))?;
        }
        for folder in path
            .ancestors()
            .skip(1)
            .filter(|folder| !folder.as_os_str().is_empty())
        {
            if fs::remove_dir(self.path(folder))
                .is_err_and(|cause| cause.kind() != ErrorKind::NotFound)
            {
                break;
            }
        }
        Ok(())
    }

    /// Moves in what an earlier release had committed to when it was killed. It removes nothing,
    /// having no list.
    fn finish_update_without_plan(&self) -> Result<()> {
        let source = self.private(COMMITTED_WITHOUT_PLAN);
        if source.join(REPORT).exists() {
            let mut paths = files_below(&source)?;
            paths.sort_by_key(|path| path == Path::new(REPORT));
            for path in paths {
                move_file(&source.join(&path), &self.path(&path))?;
            }
        }
        remove_private(&source)
    }
}

fn length_of(file: &Path) -> Option<u64> {
    Some(file.metadata().ok()?.len())
}

/// Writes through a link at `to`, or in a folder that leads to another file system.
fn move_file(from: &Path, to: &Path) -> Result<()> {
    let failed = |cause| files::unwritable(to, cause);
    if !to.is_symlink() {
        if let Some(folder) = to.parent() {
            fs::create_dir_all(folder).map_err(failed)?;
        }
        match fs::rename(from, to) {
            Err(cause) if cause.kind() == ErrorKind::CrossesDevices => {}
            result => return result.map_err(failed),
        }
    }
    files::write_whole(to, &files::read(from)?)?;
    remove_file(from)
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|cause| files::unwritable(to, cause))
}

fn remove_file(path: &Path) -> Result<()> {
    ignore_absence(path, fs::remove_file(path))
}

/// Only for folders inside the private one, all of whose contents are ours.
fn remove_private(folder: &Path) -> Result<()> {
    ignore_absence(folder, fs::remove_dir_all(folder))
}

fn ignore_absence(path: &Path, removal: std::io::Result<()>) -> Result<()> {
    match removal {
        Err(source) if source.kind() != ErrorKind::NotFound => {
            Err(Error::caused(path, "cannot remove it", source))
        }
        _ => Ok(()),
    }
}
