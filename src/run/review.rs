//! A person's say over the generated images.

use std::path::Path;

use super::Settings;
use super::pipeline::{Task, run};
use super::stored::{Rejection, StoredImages};
use crate::observer::Observer;
use crate::report::Report;
use crate::train::suggestion;
use crate::{Error, Result, files};

/// Drops the generated images that `list` names, one a line, from the finished run in `folder`, and
/// rewrites its set, scores and report. A later [`augment`](super::augment) replaces them.
pub fn review(folder: &Path, list: &Path, observer: &dyn Observer) -> Result<Report> {
    let text = text_of(&files::read(list)?).ok_or_else(|| Error::file(list, "it is not UTF-8 or UTF-16 text"))?;
    let names = names_in(&text);
    if names.is_empty() {
        return Err(Error::file(list, "it names no image; give one file name from generated/ a line"));
    }
    rewrite(folder, &|stored| stored.reject(&names).map_err(|cause| Error::file(list, cause)), observer)
}

/// Brings back the images that the last [`review`] of the run in `folder` dropped.
pub fn undo_review(folder: &Path, observer: &dyn Observer) -> Result<Report> {
    rewrite(folder, &|stored| stored.undo().ok_or_else(|| Error::file(folder, "it has no review to undo")), observer)
}

type Edit<'a> = &'a (dyn Fn(&mut StoredImages) -> Result<()> + Sync);

fn rewrite(folder: &Path, edit: Edit, observer: &dyn Observer) -> Result<Report> {
    let settings = Settings::of_run(folder)?;
    settings.on_threads(|| run(&settings, Task::Review(edit), observer))
}

/// PowerShell redirects output as UTF-16.
fn text_of(bytes: &[u8]) -> Option<String> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => {
            String::from_utf16(&rest.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect::<Vec<_>>())
                .ok()
        }
        _ => std::str::from_utf8(bytes).ok().map(|text| text.trim_start_matches('\u{feff}').into()),
    }
}

/// Lines may also be paths, or rows of manifest.csv.
fn names_in(text: &str) -> Vec<&str> {
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with('#'));
    let cells = lines.filter_map(|line| line.split([',', ';', '\t']).next()?.rsplit(['/', '\\']).next());
    cells.map(|name| name.trim_matches([' ', '"'])).filter(|name| !["", "file"].contains(name)).collect()
}

impl StoredImages {
    fn reject(&mut self, names: &[&str]) -> Result<(), String> {
        let review = self.rejected.last().map_or(1, |last| last.review + 1);
        for &name in names {
            match self.accepted.iter().position(|image| image.file == name) {
                Some(position) => {
                    self.rejected.push(Rejection { image: self.accepted.remove(position), position, review })
                }
                None if self.rejected.iter().any(|rejection| rejection.image.file == name) => {}
                None => {
                    let hint = suggestion(name, self.accepted.iter().map(|image| image.file.as_str()));
                    return Err(format!("the run has no generated image {name:?}{hint}"));
                }
            }
        }
        Ok(())
    }

    fn undo(&mut self) -> Option<()> {
        let last = self.rejected.last()?.review;
        while let Some(Rejection { image, position, .. }) = self.rejected.pop_if(|rejection| rejection.review == last) {
            self.accepted.insert(position.min(self.accepted.len()), image);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_may_come_from_any_editor_or_from_the_manifest() {
        let text = "\u{feff}file,label\r\n# doubtful\r\n\"a.png\",7\r\n\r\nrun\\generated\\b.png \rgenerated/c.png";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            assert_eq!(names_in(&text_of(bytes).unwrap()), ["a.png", "b.png", "c.png"]);
        }
    }
}
