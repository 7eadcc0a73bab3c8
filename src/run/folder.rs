//! The run folder: claiming it, and replacing its results without ever leaving half of them.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use crate::files::PARTIAL;
use crate::memo::Memo;
use crate::{Error, Result};

/// Marks a folder as ours, and holds its lock and unfinished work.
const PRIVATE: &str = ".mutaug";
pub const REPORT: &str = "report.json";
pub const CONFIG: &str = "config.toml";

/// A run folder that no other process is working in.
pub struct RunFolder {
    root: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// Takes a folder that is new, empty, or the folder of an earlier run.
    pub fn claim(root: &Path) -> Result<Self> {
        let failed = |cause| Error::file(root, format!("cannot use it as the run folder: {cause}"));
        let is_ours =
            root.join(PRIVATE).is_dir() || (root.join(REPORT).is_file() && root.join("mutants.json").is_file());
        if !is_ours && root.exists() && fs::read_dir(root).map_err(failed)?.next().is_some() {
            return Err(Error::file(
                root,
                "it is not empty and not a run folder, so it is left alone; give --out a new folder",
            ));
        }
        fs::create_dir_all(root.join(PRIVATE)).map_err(failed)?;
        let lock = File::create(root.join(PRIVATE).join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::file(
                    root,
                    "another mutaug is working in this folder; wait for it, or use another --out",
                ));
            }
            Err(TryLockError::Error(cause)) if cause.kind() != std::io::ErrorKind::Unsupported => {
                return Err(failed(cause));
            }
            _ => {}
        }
        let folder = Self { root: root.into(), _lock: lock };
        folder
            .entries(root)?
            .iter()
            .filter(|name| name.starts_with(PARTIAL))
            .try_for_each(|name| remove(&root.join(name)))?;
        folder.finish_publishing()?;
        Ok(folder)
    }

    /// Takes the folder of a study, which must not be that of a run.
    pub fn claim_for_study(root: &Path) -> Result<Self> {
        if root.join(REPORT).exists() {
            return Err(Error::file(root, "it holds a run; give --out another folder"));
        }
        Self::claim(root)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Refuses an input that the run's own results would replace.
    pub fn protect(&self, input: &Path) -> Result<()> {
        let (Ok(input), Ok(root)) = (input.canonicalize(), self.root.canonicalize()) else { return Ok(()) };
        let inside = input.strip_prefix(&root).ok().and_then(|rest| rest.iter().next()?.to_str());
        if inside.is_some_and(is_result) || root.starts_with(&input) {
            return Err(Error::file(&input, "the run would write into this input; give --out another folder"));
        }
        Ok(())
    }

    pub fn memo(&self, context: &[u8]) -> Memo {
        Memo::new(self.private("memo"), context)
    }

    pub fn staging(&self) -> PathBuf {
        self.private("staging")
    }

    /// An empty folder in which to assemble the results.
    pub fn stage(&self) -> Result<PathBuf> {
        let staging = self.staging();
        remove(&staging)?;
        fs::create_dir_all(&staging).map_err(|cause| Error::file(&staging, cause))?;
        Ok(staging)
    }

    /// Replaces the results by the staged ones. One rename commits to that; if the process dies
    /// after it, the next claim of the folder finishes the job.
    pub fn publish(&self) -> Result<()> {
        let (staged, staging) = (self.entries(&self.staging())?, self.staging());
        for name in self.entries(&self.root)?.iter().filter(|name| is_result(name) && !staged.contains(name)) {
            remove(&self.path(REPORT)).and_then(|()| remove(&self.path(name)))?;
        }
        rename(&staging, &self.private("ready"))?;
        self.finish_publishing()?;
        remove(&self.private("memo"))
    }

    /// report.json goes first and comes back last, so that its presence vouches for the rest.
    fn finish_publishing(&self) -> Result<()> {
        let ready = self.private("ready");
        if ready.join(REPORT).exists() {
            remove(&self.path(REPORT))?;
            let mut names = self.entries(&ready)?;
            names.sort_by_key(|name| name == REPORT);
            for name in names {
                if self.path(&name).is_dir() {
                    remove(&self.private("old"))?;
                    rename(&self.path(&name), &self.private("old"))?;
                }
                rename(&ready.join(&name), &self.path(&name))?;
            }
        }
        remove(&self.private("old")).and_then(|()| remove(&ready))
    }

    fn entries(&self, folder: &Path) -> Result<Vec<String>> {
        let entries = fs::read_dir(folder).map_err(|cause| Error::file(folder, cause))?;
        Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn private(&self, name: &str) -> PathBuf {
        self.root.join(PRIVATE).join(name)
    }
}

/// Whether a run may write an entry of this name, and so replace it. Other entries are the user's.
fn is_result(name: &str) -> bool {
    const SETS: [&str; 7] =
        ["tests", "tests.npz", "tests-images.npy", "tests-labels.npy", "tests.parquet", "tests.bin", "tests.csv"];
    const OTHERS: [&str; 5] = ["generated", "contact-sheet.png", "kills.csv", "ranking.csv", "kscore2.csv"];
    SETS.contains(&name) || OTHERS.contains(&name) || (name.starts_with("tests-") && name.contains("-idx"))
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|cause| Error::file(to, format!("cannot write it: {cause}")))
}

fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::file(path, format!("cannot remove it: {cause}")))
        }
        _ => Ok(()),
    }
}
