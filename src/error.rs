//! The one error type of the library.

use std::fmt::Display;
use std::path::Path;

use mutaug_datasets::system::terminal;

/// Why a job could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage or input. The message names the file, the cause and, where there is one, the remedy.
    #[error("{0}")]
    Input(String),
    /// The model is near chance on the tests, so its preprocessing or the labels are probably wrong.
    #[error("{0}")]
    NearChance(String),
    /// The observer asked to stop. The same job resumes.
    #[error("interrupted; run the same command again to resume")]
    Interrupted,
    /// A fault of mutaug or of the device.
    #[error("{0}")]
    Internal(String),
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Something is wrong with the file at `path`.
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::Input(format!("{}: {cause}", terminal::name(path.display())))
    }
}

impl From<mutaug_datasets::Error> for Error {
    fn from(error: mutaug_datasets::Error) -> Self {
        Self::Input(error.to_string())
    }
}
