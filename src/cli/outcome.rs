//! The result of a command, and how it is printed.

use std::io::{ErrorKind, Write};

use mutaug::{Error, Result, Review};
use mutaug_datasets::system::terminal;

/// What a command has to say, as text and as JSON.
pub struct Outcome {
    pub text: String,
    json: serde_json::Value,
    /// Why a gate failed, if one did.
    pub failure: Option<String>,
    /// It is confirmed once the user has been told of it.
    pub review: Option<Review>,
}

impl Outcome {
    pub fn new(text: impl ToString, json: impl serde::Serialize) -> Self {
        // Going through text keeps an f32 at its own, short digits.
        let json = serde_json::to_string(&json)
            .and_then(|text| serde_json::from_str(&text))
            .unwrap_or_default();
        Self {
            text: text.to_string(),
            json,
            failure: None,
            review: None,
        }
    }

    /// Prints the result, and returns why a gate failed, if one did.
    pub fn print(self, as_json: bool) -> Result<Option<String>> {
        let text = if as_json {
            format!("{:#}", self.json)
        } else {
            self.text
        };
        // A reader such as `head` may close the pipe early, which is not an error.
        if let Err(cause) = writeln!(std::io::stdout(), "{}", terminal::lines(text.trim_end()))
            && cause.kind() != ErrorKind::BrokenPipe
        {
            return Err(Error::Input(format!("cannot write the result: {cause}")));
        }
        if let Some(review) = self.review {
            review.confirm()?;
        }
        Ok(self.failure)
    }
}
