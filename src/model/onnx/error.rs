//! Why a model cannot be read or written. Callers further up add the node and the file.

use std::error::Error as StdError;
use std::fmt::Display;
use std::path::Path;

use crate::error::Error;

pub type Result<T> = std::result::Result<T, OnnxError>;

/// A message for the user, and the error behind it if there is one.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct OnnxError {
    message: String,
    source: Option<Box<dyn StdError + Send + Sync>>,
}

impl OnnxError {
    /// An error that `source` caused. `message` is all that the user is shown.
    pub fn caused(message: String, source: impl StdError + Send + Sync + 'static) -> Self {
        Self {
            message,
            source: Some(Box::new(source)),
        }
    }

    /// Puts `context`, such as the name of a node, before the message.
    pub fn context(self, context: impl Display) -> Self {
        Self {
            message: format!("{context}: {}", self.message),
            source: self.source,
        }
    }

    /// Adds a `remedy` if the model is sound, and only uses a form that we do not implement.
    pub fn if_unsupported_add(mut self, remedy: &str) -> Self {
        if self.message.ends_with("supported") {
            self.message = format!("{}. {remedy}", self.message);
        }
        self
    }

    /// The library's error for the model at `path`.
    pub fn in_file(self, path: &Path) -> Error {
        if self.source.is_some() {
            Error::in_file(path, self)
        } else {
            Error::file(path, self)
        }
    }
}

impl From<String> for OnnxError {
    fn from(message: String) -> Self {
        Self {
            message,
            source: None,
        }
    }
}

impl From<&str> for OnnxError {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

/// Returns an [`OnnxError`] from the enclosing function. The arguments are those of `format!`.
macro_rules! bail {
    ($($message:tt)*) => {
        return Err(format!($($message)*).into())
    };
}

pub(super) use bail;
