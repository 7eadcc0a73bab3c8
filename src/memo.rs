//! Remembers finished pieces of a run on disk, so that the same command resumes where it stopped.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Result;

/// Without a folder, it remembers nothing.
#[derive(Clone, Default)]
pub struct Memo {
    folder: Option<PathBuf>,
    /// Stands for all that the pieces depend on: the inputs, the settings and the program's version.
    context: Vec<u8>,
}

impl Memo {
    pub fn new(folder: PathBuf, context: &[u8]) -> Self {
        Self {
            folder: Some(folder),
            context: [env!("CARGO_PKG_VERSION").as_bytes(), context].concat(),
        }
    }

    /// A memo whose names cannot collide with this one's.
    pub fn within(&self, scope: &str) -> Self {
        Self {
            folder: self.folder.clone(),
            context: [&self.context, scope.as_bytes(), b"/"].concat(),
        }
    }

    /// The stored value of `name`, or else the result of `compute`, which also says whether it is
    /// complete and so worth storing. A damaged entry is computed again.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        compute: impl FnOnce() -> Result<(T, bool)>,
    ) -> Result<T> {
        let Some(folder) = &self.folder else {
            return Ok(compute()?.0);
        };
        let path = folder.join(format!(
            "{:x}",
            Sha256::new()
                .chain_update(&self.context)
                .chain_update(name)
                .finalize()
        ));
        let stored = fs::read(&path).unwrap_or_default();
        let intact = stored
            .split_at_checked(32)
            .filter(|(digest, body)| Sha256::digest(body)[..] == **digest);
        if let Some(value) = intact.and_then(|(_, body)| serde_json::from_slice(body).ok()) {
            return Ok(value);
        }
        let (value, is_complete) = compute()?;
        if let (true, Ok(body)) = (is_complete, serde_json::to_vec(&value)) {
            // A lost entry only costs time, so it is not worth a failure or a wait for the disk.
            let _ = fs::create_dir_all(folder)
                .and_then(|()| fs::write(&path, [&Sha256::digest(&body)[..], &body].concat()));
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_complete_and_undamaged_values_are_reused() {
        let folder = tempfile::tempdir().unwrap();
        let memo = Memo::new(folder.path().into(), b"run");
        let remember = |memo: &Memo, value: u32, is_complete| {
            memo.remember("piece", || Ok((value, is_complete))).unwrap()
        };
        assert_eq!(
            [
                remember(&memo, 1, false),
                remember(&memo, 2, true),
                remember(&memo, 3, true)
            ],
            [1, 2, 2]
        );
        let entry = fs::read_dir(folder.path())
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        fs::write(&entry, [&fs::read(&entry).unwrap()[..32], b"7"].concat()).unwrap();
        assert_eq!(
            [
                remember(&memo, 4, true),
                remember(&memo.within("other"), 5, true)
            ],
            [4, 5]
        );
    }
}
