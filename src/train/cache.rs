//! Trained instances on disk, one file each, named by the digest of what made them.
//!
//! A file is `MAGIC`, a byte for the kind of entry, its payload, and the SHA-256 of its name's
//! digest and all of those. Whatever fails these checks counts as absent, and is trained again.

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::digest::Digest;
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

    /// Better to learn this before a training than after it. A cache that is only read may be
    /// read-only.
    pub fn require_writable(&self) -> Result<()> {
        std::fs::create_dir_all(&self.folder).map_err(|cause| unwritable(&self.folder, cause))?;
        tempfile::tempfile_in(&self.folder).map_err(|cause| unwritable(&self.folder, cause))?;
        Ok(())
    }

    pub fn path(&self, key: Digest, extension: &str) -> PathBuf {
        self.folder.join(format!("{key}.{extension}"))
    }

    pub fn load(&self, key: Digest) -> Option<Entry> {
        let bytes = std::fs::read(self.path(key, "instance")).ok()?;
        decode(key, &bytes)
    }

    /// Removes entries with their logs, and the folder if that empties it. What cannot be removed
    /// does no harm.
    pub fn remove(&self, keys: &[Digest]) {
        for &key in keys {
            _ = std::fs::remove_file(self.path(key, "instance"));
            _ = std::fs::remove_file(self.path(key, "log"));
        }
        _ = std::fs::remove_dir(&self.folder);
    }

    pub fn store(&self, key: Digest, entry: &Entry) -> Result<()> {
        self.write(key, entry)
            .map_err(|cause| unwritable(&self.folder, cause))
    }

    /// The rename makes the file appear whole, so processes can share the folder.
    fn write(&self, key: Digest, entry: &Entry) -> std::io::Result<()> {
        // tempfile's own files are readable by their owner alone; this one follows the umask.
        let mut file = tempfile::Builder::new()
            .make_in(&self.folder, |path| std::fs::File::create_new(path))?;
        file.write_all(&encode(key, entry))?;
        file.persist(self.path(key, "instance"))?;
        Ok(())
    }
}

fn unwritable(folder: &Path, cause: std::io::Error) -> Error {
    let problem =
        format!("cannot write to the cache ({cause}); choose another folder with --cache");
    Error::File {
        message: Error::file(folder, problem).to_string(),
        source: Box::new(cause),
    }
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
    let (body, stored_checksum) = bytes.split_last_chunk::<32>()?;
    if checksum(key, body) != *stored_checksum {
        return None;
    }
    match body.strip_prefix(MAGIC)? {
        b"D" => Some(Entry::Diverged),
        [b'O', model @ ..] => Some(Entry::Onnx(model.to_vec())),
        [b'W', payload @ ..] => {
            let (words, _) = payload.as_chunks();
            let values = words.iter().map(|&word| f32::from_le_bytes(word));
            Some(Entry::Weights(values.collect()))
        }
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
                assert_eq!(decode(KEY, &flipped), None, "byte {index} is flipped");
                assert_eq!(decode(KEY, &bytes[..index]), None, "cut at byte {index}");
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
