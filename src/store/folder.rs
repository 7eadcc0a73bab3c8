//! Claiming the folder of a run or a study, and leaving no trace if nothing was done in it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use mutaug_datasets::system::output::NewFolders;

use super::names::{MUTANTS, PRIVATE, REPORT};
use crate::config::ORIGIN;
use crate::files::write_whole;
use crate::memo::Memo;
use crate::{Error, Result};

// Within the private folder.
pub(super) const MEMO: &str = "memo";
const LOCK: &str = "lock";

/// A run folder that no other process is working in.
pub struct RunFolder {
    root: PathBuf,
    /// Whether this claim made the private folder.
    is_newly_marked: bool,
    _lock: File,
    _new_folders: NewFolders,
}

/// A copy of a run can lack the private folder, since its name is hidden.
pub fn is_run_folder(root: &Path) -> bool {
    root.join(PRIVATE).is_dir() || holds_results(root)
}

fn holds_results(root: &Path) -> bool {
    root.join(REPORT).is_file() && root.join(MUTANTS).is_file()
}

impl RunFolder {
    /// Takes a folder that is new, empty, or the folder of an earlier run. If a process was killed
    /// while it replaced the results there, that is finished first.
    pub fn claim(root: &Path) -> Result<Self> {
        let failed = |source| Error::caused(root, "cannot use it as the run folder", source);
        if !is_run_folder(root) && root.exists() {
            let is_empty = fs::read_dir(root).map_err(failed)?.next().is_none();
            if !is_empty {
                let cause = "it is not empty and not a run folder, so it is left alone; give \
                             --out a new folder";
                return Err(Error::file(root, cause));
            }
        }
        let new_folders = NewFolders::create(&root.join(PRIVATE)).map_err(failed)?;
        let lock = File::create(root.join(PRIVATE).join(LOCK)).map_err(failed)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let cause =
                    "another mutaug is working in this folder; wait for it, or use another --out";
                return Err(Error::file(root, cause));
            }
            Err(TryLockError::Error(cause)) if cause.kind() != ErrorKind::Unsupported => {
                return Err(failed(cause));
            }
            _ => {}
        }
        let is_newly_marked = !new_folders.is_empty();
        let folder = Self {
            root: root.into(),
            is_newly_marked,
            _lock: lock,
            _new_folders: new_folders,
        };
        folder.finish_interrupted_update()?;
        Ok(folder)
    }

    /// Takes the folder of an earlier run.
    pub fn reopen(root: &Path) -> Result<Self> {
        if !is_run_folder(root) {
            return Err(Error::file(
                root,
                "it is not a run folder; give the folder that `augment` had as --out",
            ));
        }
        Self::claim(root)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Lets the run find its inputs if it is moved without them.
    pub fn record_origin(&self) -> Result<()> {
        let origin = self.root.canonicalize().unwrap_or_default();
        write_whole(&self.root.join(ORIGIN), origin.to_string_lossy().as_bytes())
    }

    pub fn memo(&self, context: &[u8]) -> Memo {
        Memo::new(self.private(MEMO), context)
    }

    pub(super) fn private(&self, name: &str) -> PathBuf {
        self.root.join(PRIVATE).join(name)
    }

    /// Whether the private folder holds only the lock, and the run folder would be empty or still
    /// be recognised without it.
    fn is_mark_needless(&self) -> bool {
        has_one_entry(&self.root.join(PRIVATE))
            && (has_one_entry(&self.root) || holds_results(&self.root))
    }
}

fn has_one_entry(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|entries| entries.count() == 1)
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        // Whatever cannot be removed now is cleared by the next command.
        _ = self.discard_staging();
        if self.is_newly_marked && self.is_mark_needless() {
            _ = fs::remove_file(self.private(LOCK));
        }
    }
}
