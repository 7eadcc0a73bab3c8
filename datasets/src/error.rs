//! The one error type of the crate, and helpers for its messages.

use std::fmt::{self, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;

use crate::system::terminal;
use crate::system::text::DecodeError;

/// The most items that a message lists.
const MAX_LISTED: usize = 8;

/// Why a set could not be read or written. The text names the file, the place, the cause and the
/// remedy. If an I/O or decoding error lies behind it, [`std::error::Error::source`] returns that.
pub struct Error(Problem);

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: String) -> Self {
        Self(message.into())
    }

    pub(crate) fn file(path: &Path, problem: impl Into<Problem>) -> Self {
        Self(problem.into().context(terminal::name(path.display())))
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Shows only the message, which already quotes the source.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Error").field(&self.0.message).finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// An error of code that does not know which file it works on. [`InFile::in_file`] adds that.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

// The source would take these away from `Error` and `Dataset`. It never changes once it is made.
impl UnwindSafe for Problem {}
impl RefUnwindSafe for Problem {}

/// A result whose error is [`Problem`].
pub(crate) type Fallible<T = ()> = Result<T, Problem>;

impl Problem {
    pub fn caused(message: String, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self {
            message,
            source: Some(Arc::new(source)),
        }
    }

    /// Puts `prefix`, such as "row 3", before the message.
    pub fn context(self, prefix: impl Display) -> Self {
        self.with_message(format!("{prefix}: {self}"))
    }

    /// The same source with another message.
    pub fn with_message(&self, message: String) -> Self {
        Self {
            message,
            source: self.source.clone(),
        }
    }
}

impl Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self {
            message,
            source: None,
        }
    }
}

impl From<&str> for Problem {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.0
    }
}

/// Lets `?` turn each of these errors into a [`Problem`] with the same message.
macro_rules! keep_as_source {
    ($($source:ty,)*) => {$(
        impl From<$source> for Problem {
            fn from(source: $source) -> Self {
                Self::caused(source.to_string(), source)
            }
        }
    )*};
}
keep_as_source! {
    DecodeError,
    csv::Error,
    parquet::errors::ParquetError,
    png::EncodingError,
    serde_json::Error,
    std::collections::TryReserveError,
    std::io::Error,
    std::num::TryFromIntError,
    std::path::StripPrefixError,
    zip::result::ZipError,
}

/// Returns a [`Problem`] whose message is formatted from the arguments.
macro_rules! bail {
    ($($arguments:tt)*) => {
        return Err($crate::error::Problem::from(format!($($arguments)*)))
    };
}
pub(crate) use bail;

pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Problem>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|problem| Error::file(path, problem))
    }
}

/// The first few of `items`, for a message.
pub(crate) fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let listed: Vec<String> = items
        .by_ref()
        .take(MAX_LISTED)
        .map(terminal::name)
        .collect();
    let listed = listed.join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// "1 file", "2 files".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
