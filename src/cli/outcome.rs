//! The result of a command, and how it is printed.

use std::io::{ErrorKind, Write};

use mutaug::{Error, Result, Review};
use mutaug_datasets::system::terminal;

/// What a command has to say, as text and as JSON.
pub struct Outcome {
    pub text: String,
    json: serde_json::Value,
    /// Why a gate was not passed, if one was not.
    pub stop: Option<Stop>,
    /// It is confirmed once the user has been told of it.
    pub review: Option<Review>,
}

/// With its message.
pub enum Stop {
    Failed(String),
    Undecided(String),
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
            stop: None,
            review: None,
        }
    }

    /// Puts the text into the JSON too, as `summary`.
    pub fn with_summary(mut self) -> Self {
        self.json["summary"] = self.text.trim_end().into();
        self
    }

    /// Prints the result, and returns why a gate was not passed, if one was not.
    pub fn print(self, as_json: bool) -> Result<Option<Stop>> {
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
        Ok(self.stop)
    }
}
