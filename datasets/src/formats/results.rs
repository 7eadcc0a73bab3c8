//! Writes results that are no set of images as an .npz file.

use std::io::Cursor;
use std::path::Path;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::npy;
use crate::array::{Array, Element, Kind};
use crate::error::{Fallible, InFile, Result};
use crate::system::output;

/// One array of such a file.
pub enum NpzMember {
    /// A shape, and the booleans that fill it.
    Flags(Vec<usize>, Vec<bool>),
    /// A list of texts.
    Texts(Vec<String>),
}

/// Writes the `members` under their keys, whole or not at all, in place of any file at `path`.
pub fn write_npz(path: &Path, members: &[(&str, NpzMember)]) -> Result<()> {
    output::write(path, &archive(members).in_file(path)?).in_file(path)
}

fn archive(members: &[(&str, NpzMember)]) -> Fallible<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (key, member) in members {
        let array = match member {
            NpzMember::Flags(shape, flags) => {
                let bytes = flags.iter().copied().map(u8::from).collect();
                Array::new(Element::new(Kind::Bool, 1), shape.clone(), bytes)
            }
            NpzMember::Texts(texts) => Array::of_texts(texts, Element::TEXT),
        };
        zip.start_file(
            format!("{key}.npy"),
            SimpleFileOptions::default().large_file(true),
        )?;
        npy::write(&array, &mut zip)?;
    }
    Ok(zip.finish()?.into_inner())
}
