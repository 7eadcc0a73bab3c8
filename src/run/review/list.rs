//! The list of images to reject, as people save it.

use std::path::Path;

use crate::{Error, Result, files};

/// The file names in the list at `path`, without repeats.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let text = text_of(&files::read(path)?)
        .ok_or_else(|| Error::file(path, "it is not UTF-8 or UTF-16 text"))?;
    let mut names: Vec<String> = Vec::new();
    for name in names_in(&text) {
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    if names.is_empty() {
        return Err(Error::file(
            path,
            "it names no image; give one file name from generated/ a line",
        ));
    }
    Ok(names)
}

/// PowerShell redirects output as UTF-16.
fn text_of(bytes: &[u8]) -> Option<String> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => String::from_utf16(
            &rest
                .as_chunks()
                .0
                .iter()
                .map(|&pair| u16::from_le_bytes(pair))
                .collect::<Vec<_>>(),
        )
        .ok(),
        _ => std::str::from_utf8(bytes)
            .ok()
            .map(|text| text.trim_start_matches('\u{feff}').into()),
    }
}

/// Lines may also be paths, or rows of manifest.csv.
fn names_in(text: &str) -> Vec<&str> {
    let lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.starts_with('#'));
    let cells = lines.filter_map(|line| {
        line.split([',', ';', '\t'])
            .next()?
            .rsplit(['/', '\\'])
            .next()
    });
    cells
        .map(|name| name.trim_matches([' ', '"']))
        .filter(|name| !["", "file"].contains(name))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_may_come_from_any_editor_or_from_the_manifest() {
        let text = "\u{feff}file,label\r\n# doubtful\r\n\"a.png\",7\r\n\r\nrun\\generated\\b.png \rgenerated/c.png";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            assert_eq!(
                names_in(&text_of(bytes).unwrap()),
                ["a.png", "b.png", "c.png"]
            );
        }
    }
}
