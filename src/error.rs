//! The one error type of the library.

use std::fmt::Display;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;

use mutaug_datasets::system::terminal;

/// Why a job could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage or input. The message names the file, the cause and, where there is one, the
    /// remedy.
    #[error("{0}")]
    Input(String),
    /// The model is near chance on the tests, or clearly better with another set-up, so its
    /// preprocessing or the labels are probably wrong.
    #[error("{0}")]
    NearChance(String),
    /// The observer asked to stop. The same job resumes.
    #[error("interrupted; run the same command again to resume")]
    Interrupted,
    /// A fault of mutaug or of the device.
    #[error("{0}")]
    Internal(String),
    /// A file could not be read, understood or written, and `source` is the error behind that.
    #[error("{message}")]
    #[non_exhaustive]
    File {
        /// Names the file, the action and the cause.
        message: String,
        /// Also available as [`std::error::Error::source`].
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

// A boxed source would take these away. An error is never changed once it is made.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Something is wrong with the file at `path`, and no other error lies behind that.
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::Input(format!("{}: {cause}", terminal::name(path.display())))
    }

    /// An error that `source` caused. `what` reads like "cannot write it".
    pub(crate) fn caused(
        path: &Path,
        what: &str,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::File {
            message: format!("{}: {what}: {source}", terminal::name(path.display())),
            source: Box::new(source),
        }
    }

    /// The same for a `source` whose own message needs no introduction.
    pub(crate) fn in_file(
        path: &Path,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::File {
            message: format!("{}: {source}", terminal::name(path.display())),
            source: Box::new(source),
        }
    }
}

/// Its message names the file already.
impl From<mutaug_datasets::Error> for Error {
    fn from(source: mutaug_datasets::Error) -> Self {
        Self::File {
            message: source.to_string(),
            source: Box::new(source),
        }
    }
}
