//! Trained instances on disk, one file each, named by the digest of what made them.
//!
//! A file is `MAGIC`, a byte for the kind of entry, its payload, and the SHA-256 of its name's
//! digest and all of those. Whatever fails these checks counts as absent, and is trained again.

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::job::Digest;
use crate::{Error, Result};

const MAGIC: &[u8] = b"mutaug instance 1\n";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entry {
    Diverged,
    /// The values of the graph's constants, in node order. The job gives the rest.
    Weights(Vec<f32>),
    /// What a training command wrote.
    Onnx(Vec<u8>),
}

pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// The folder is only made when something is to be trained.
    pub fn open(folder: &Path) -> Result<Self> {
        if folder.exists() && !folder.is_dir() {
            return Err(unwritable(folder, std::io::ErrorKind::NotADirectory.into()));
        }
        Ok(Self {
            folder: folder.to_owned(),
        })
    }

    /// Better to learn this before a training than after it. A cache that is only read may be read-only.
    pub fn require_writable(&self) -> Result<()> {
        let created = std::fs::create_dir_all(&self.folder)
            .and_then(|()| tempfile::tempfile_in(&self.folder));
        created
            .map(drop)
            .map_err(|cause| unwritable(&self.folder, cause))
    }

    pub fn path(&self, key: Digest, extension: &str) -> PathBuf {
        self.folder.join(format!("{key}.{extension}"))
    }

    pub fn load(&self, key: Digest) -> Option<Entry> {
        decode(key, &std::fs::read(self.path(key, "instance")).ok()?)
    }

    /// Removes entries with their logs, and the folder if that empties it. What cannot be removed does no harm.
    pub fn remove(&self, keys: &[Digest]) {
        for &key in keys {
            _ = std::fs::remove_file(self.path(key, "instance"));
            _ = std::fs::remove_file(self.path(key, "log"));
        }
        _ = std::fs::remove_dir(&self.folder);
    }

    /// The rename makes the file appear whole, so processes can share the folder.
    pub fn store(&self, key: Digest, entry: &Entry) -> Result<()> {
        let write = || -> std::io::Result<()> {
            let create = |path: &Path| std::fs::File::create_new(path);
            let mut file = tempfile::Builder::new().make_in(&self.folder, create)?;
            file.write_all(&encode(key, entry))?;
            file.persist(self.path(key, "instance"))?;
            Ok(())
        };
        write().map_err(|cause| unwritable(&self.folder, cause))
    }
}

fn unwritable(folder: &Path, cause: std::io::Error) -> Error {
    Error::file(
        folder,
        format!("cannot write to the cache ({cause}); choose another folder with --cache"),
    )
}

fn checksum(key: Digest, bytes: &[u8]) -> [u8; 32] {
    Sha256::new()
        .chain_update(key.0)
        .chain_update(bytes)
        .finalize()
        .into()
}

fn encode(key: Digest, entry: &Entry) -> Vec<u8> {
    let mut bytes = match entry {
        Entry::Diverged => [MAGIC, b"D"].concat(),
        Entry::Onnx(model) => [MAGIC, b"O", model].concat(),
        Entry::Weights(values) => {
            let words: Vec<[u8; 4]> = values.iter().map(|value| value.to_le_bytes()).collect();
            [MAGIC, b"W", words.as_flattened()].concat()
        }
    };
    bytes.extend(checksum(key, &bytes));
    bytes
}

fn decode(key: Digest, bytes: &[u8]) -> Option<Entry> {
    let (body, _) = bytes
        .split_last_chunk::<32>()
        .filter(|(body, sum)| checksum(key, body) == **sum)?;
    match body.strip_prefix(MAGIC)? {
        b"D" => Some(Entry::Diverged),
        [b'O', model @ ..] => Some(Entry::Onnx(model.to_vec())),
        [b'W', words @ ..] => Some(Entry::Weights(
            words
                .as_chunks()
                .0
                .iter()
                .map(|&word| f32::from_le_bytes(word))
                .collect(),
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Digest = Digest([7; 32]);

    #[test]
    fn any_damage_makes_an_entry_absent() {
        for entry in [
            Entry::Diverged,
            Entry::Weights(vec![1.5, -2.0]),
            Entry::Onnx(vec![1, 2, 3]),
        ] {
            let bytes = encode(KEY, &entry);
            assert_eq!(decode(KEY, &bytes), Some(entry));
            assert_eq!(
                decode(Digest([8; 32]), &bytes),
                None,
                "a file under another name is refused"
            );
            for index in 0..bytes.len() {
                let mut flipped = bytes.clone();
                flipped[index] ^= 1;
                assert_eq!(
                    (decode(KEY, &flipped), decode(KEY, &bytes[..index])),
                    (None, None)
                );
            }
        }
    }

    #[test]
    fn version_1_entries_stay_readable() {
        let body = b"mutaug instance 1\nW\x00\x00\xc0\x3f\x00\x00\x00\xc0";
        let sum = Sha256::digest([&[7; 32], &body[..]].concat());
        assert_eq!(
            decode(KEY, &[&body[..], &sum[..]].concat()),
            Some(Entry::Weights(vec![1.5, -2.0]))
        );
    }
}
