//! Remembers finished pieces of a run on disk, so that the same command resumes where it stopped.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Result;

/// An entry is a SHA-256 of this many bytes, followed by the JSON that it vouches for.
const DIGEST_BYTES: usize = 32;
/// It rises whenever a piece would come out differently, so that no run mixes two methods.
const METHOD: &[u8] = b"3";

/// Without a folder, it remembers nothing.
#[derive(Clone, Default)]
pub struct Memo {
    folder: Option<PathBuf>,
    /// Stands for all that the pieces depend on: the inputs, the settings and the program's
    /// version.
    context: Vec<u8>,
    /// A file that is written with the first piece, and its text.
    mark: Option<(PathBuf, &'static str)>,
}

impl Memo {
    pub fn new(folder: PathBuf, context: &[u8]) -> Self {
        Self {
            folder: Some(folder),
            context: [env!("CARGO_PKG_VERSION").as_bytes(), METHOD, context].concat(),
            mark: None,
        }
    }

    /// Once it remembers anything, the file at `path` holds this `text`.
    pub fn marking(self, path: PathBuf, text: &'static str) -> Self {
        let mark = Some((path, text));
        Self { mark, ..self }
    }

    /// A memo whose names cannot collide with this one's.
    pub fn within(&self, scope: &str) -> Self {
        Self {
            context: [&self.context, scope.as_bytes(), b"/"].concat(),
            ..self.clone()
        }
    }

    /// The stored value of `name`, or else the result of `compute`, which is then stored.
    pub fn get_or<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.remember(name, || Ok((compute()?, true)))
    }

    /// The same for work that a time limit can cut short. `compute` also says whether its value is
    /// complete, and only then is it stored.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        compute: impl FnOnce() -> Result<(T, bool)>,
    ) -> Result<T> {
        let path = self.path_of(name);
        if let Some(value) = path.as_deref().and_then(read_entry) {
            return Ok(value);
        }
        let (value, is_complete) = compute()?;
        if let Some(path) = path
            && is_complete
        {
            // A lost entry only costs time, so it is not worth a failure or a wait for the disk.
            _ = write_entry(&path, &value);
            if let Some((path, text)) = &self.mark
                && !fs::read_to_string(path).is_ok_and(|stored| stored == *text)
            {
                _ = fs::write(path, text);
            }
        }
        Ok(value)
    }

    fn path_of(&self, name: &str) -> Option<PathBuf> {
        let digest = Sha256::new()
            .chain_update(&self.context)
            .chain_update(name)
            .finalize();
        Some(self.folder.as_ref()?.join(format!("{digest:x}")))
    }
}

/// Nothing if the entry is missing or damaged.
fn read_entry<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let entry = fs::read(path).ok()?;
    let (digest, json) = entry.split_at_checked(DIGEST_BYTES)?;
    if Sha256::digest(json)[..] != *digest {
        return None;
    }
    serde_json::from_slice(json).ok()
}

fn write_entry(path: &Path, value: &impl Serialize) -> std::io::Result<()> {
    let json = serde_json::to_vec(value)?;
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(path, [&Sha256::digest(&json)[..], &json].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remember(memo: &Memo, value: u32, is_complete: bool) -> u32 {
        memo.remember("piece", || Ok((value, is_complete))).unwrap()
    }

    #[test]
    fn only_complete_and_undamaged_values_are_reused() {
        let folder = tempfile::tempdir().unwrap();
        let memo = Memo::new(folder.path().into(), b"run");
        assert_eq!(remember(&memo, 1, false), 1);
        assert_eq!(remember(&memo, 2, true), 2);
        assert_eq!(remember(&memo, 3, true), 2);

        let path = memo.path_of("piece").unwrap();
        let entry = fs::read(&path).unwrap();
        fs::write(&path, [&entry[..DIGEST_BYTES], b"7"].concat()).unwrap();
        assert_eq!(remember(&memo, 4, true), 4);
        assert_eq!(remember(&memo.within("other"), 5, true), 5);
    }
}
