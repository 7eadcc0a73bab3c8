//! The list of images to reject, as people save it.

use std::path::Path;

use crate::{Error, Result, files};

/// What the first cell of manifest.csv's header says.
const HEADER: &str = "file";

/// The file names in the list at `path`, without repeats.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for name in files::read_text(path)?.lines().filter_map(name_in) {
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    if names.is_empty() {
        let cause = "it names no image; give one file name from generated/ a line";
        return Err(Error::file(path, cause));
    }
    Ok(names)
}

/// A line may be a name, a path, a row of manifest.csv or a comment.
fn name_in(line: &str) -> Option<&str> {
    let line = line.trim();
    if line.starts_with('#') {
        return None;
    }
    let first_cell = line.split([',', ';', '\t']).next()?;
    let name = first_cell.rsplit(['/', '\\']).next()?;
    let name = name.trim_matches([' ', '"']);
    (!name.is_empty() && name != HEADER).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_may_come_from_any_editor_or_from_the_manifest() {
        let text = "\u{feff}file,label\r\n# doubtful\r\n\"a.png\",7\r\n\r\n\
                    run\\generated\\b.png \rgenerated/c.png";
        let utf_16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [text.as_bytes(), &utf_16] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read(file.path()).unwrap(), ["a.png", "b.png", "c.png"]);
        }
    }
}
