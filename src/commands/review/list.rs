//! Lists of images to reject or to accept, as people and the report's page save them.

use std::path::Path;

use crate::{Error, Result, files};

/// What the first cell of manifest.csv's header says.
const HEADER: &str = "file";
/// The page names a list like `review-RUN-TIME.txt`, so that a later one sorts after it.
const SAVED_BY_PAGE: &str = "review-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Accept,
    Reject,
}

impl Mark {
    pub fn word(self) -> &'static str {
        match self {
            Self::Accept => "accept",
            Self::Reject => "reject",
        }
    }
}

/// The file names in the list at `path`, without repeats. A line has the `usual` mark, unless it
/// starts with one.
pub fn read(path: &Path, usual: Option<Mark>) -> Result<Vec<(String, Mark)>> {
    let mut marks = Vec::new();
    for line in files::read_text(path)?.lines().map(str::trim) {
        let own = [Mark::Accept, Mark::Reject]
            .into_iter()
            .find_map(|mark| Some((mark, line.strip_prefix(mark.word())?.strip_prefix(' ')?)));
        let Some(name) = name_in(own.map_or(line, |(_, rest)| rest)) else {
            continue;
        };
        let Some(mark) = own.map(|(mark, _)| mark).or(usual) else {
            let cause = format!(
                "it does not say what to do with {name:?}; give it as --reject or as --accept"
            );
            return Err(Error::file(path, cause));
        };
        let marked = (name.to_owned(), mark);
        if !marks.contains(&marked) {
            marks.push(marked);
        }
    }
    if marks.is_empty() {
        let cause = "it names no image; give one file name from generated/ a line";
        return Err(Error::file(path, cause));
    }
    require_newest(path)?;
    Ok(marks)
}

/// A line may be a name, a path, a row of manifest.csv or a comment.
fn name_in(line: &str) -> Option<&str> {
    if line.starts_with('#') {
        return None;
    }
    let first_cell = line.split([',', ';', '\t']).next()?;
    let name = first_cell.rsplit(['/', '\\']).next()?;
    let name = name.trim_matches([' ', '"']);
    (!name.is_empty() && name != HEADER).then_some(name)
}

/// Fails if the page has saved another list for the same run beside this one, and later.
fn require_newest(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some((run, _)) = name
        .strip_prefix(SAVED_BY_PAGE)
        .and_then(|rest| rest.split_once('-'))
    else {
        return Ok(());
    };
    let start = format!("{SAVED_BY_PAGE}{run}-");
    let siblings = std::fs::read_dir(path.with_file_name("."))
        .into_iter()
        .flatten()
        .flatten();
    let names = siblings.map(|file| file.file_name().to_string_lossy().into_owned());
    match names
        .filter(|other| other.starts_with(&start) && other[..] > name[..])
        .max()
    {
        Some(newest) if files::read(&path.with_file_name(&newest))? != files::read(path)? => {
            let cause = format!(
                "{newest:?} was saved after it; give that list, or rename this one to use it all the same"
            );
            Err(Error::file(path, cause))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_may_come_from_any_editor_or_from_the_manifest() {
        let text = "\u{feff}file,label\r\n# doubtful\r\n\"a.png\",accept\r\n\r\n\
                    run\\generated\\b.png \raccept generated/c.png";
        let utf_16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        let expected = [
            ("a.png", Mark::Reject),
            ("b.png", Mark::Reject),
            ("c.png", Mark::Accept),
        ];
        for bytes in [text.as_bytes(), &utf_16] {
            std::fs::write(&file, bytes).unwrap();
            let marks = read(file.path(), Some(Mark::Reject)).unwrap();
            assert_eq!(marks, expected.map(|(name, mark)| (name.to_owned(), mark)));
        }
    }
}
