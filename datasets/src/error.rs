//! The one error type of the crate.

use std::fmt::Display;
use std::path::Path;

use crate::system::terminal;

/// Why a set could not be read or written. The text names the file, the place, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The result of code that does not know which file it works on; [`InFile::in_file`] adds that.
pub(crate) type Parsed<T> = Result<T, String>;

impl Error {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", terminal::name(path.display())))
    }
}

pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::file(path, cause))
    }
}

/// The first few of `items`, for a message.
pub(crate) fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let shown = items
        .by_ref()
        .take(SHOWN)
        .map(terminal::name)
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "1 file", "2 files".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
