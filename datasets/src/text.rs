//! Text files, and the numbers and names that people write in them.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::error::Fallible;
use crate::{Encoding, limits};

const UNICODE_MINUS: char = '\u{2212}';

pub(crate) fn read(path: &Path, encoding: Encoding) -> Fallible<String> {
    let bytes = limits::read_file(path, limits::TEXT_BYTES)?;
    Ok(encoding.decode(&bytes)?)
}

/// A finite number with a decimal point or a decimal comma.
pub(crate) fn number(text: &str) -> Option<f64> {
    let value: f64 = match text.parse() {
        Ok(value) => value,
        Err(_) => text
            .replacen(',', ".", 1)
            .replacen(UNICODE_MINUS, "-", 1)
            .parse()
            .ok()?,
    };
    value.is_finite().then_some(value)
}

/// A whole number that is not negative, also as pandas writes one beside a missing value: `3.0`.
pub(crate) fn index(text: &str) -> Option<usize> {
    let value = number(text).filter(|value| *value >= 0.0 && value.fract() == 0.0)?;
    Some(value as usize)
}

pub(crate) fn is_number(text: &str) -> bool {
    number(text).is_some()
}

/// A cell that says true or false, in a word or as 1 or 0.
pub(crate) fn truth(text: &str) -> Option<bool> {
    match (number(text), text.to_lowercase().as_str()) {
        (Some(1.0), _) | (_, "true" | "yes") => Some(true),
        (Some(0.0), _) | (_, "false" | "no") => Some(false),
        _ => None,
    }
}

/// The name of a column or array without case, spaces and punctuation, so that "File Name" matches
/// "filename".
pub(crate) fn key(name: &str) -> String {
    name.nfc()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// The position among `names` of the earliest of `wanted` that is there.
pub(crate) fn find_key(names: &[impl AsRef<str>], wanted: &[impl AsRef<str>]) -> Option<usize> {
    let keys: Vec<String> = names.iter().map(|name| key(name.as_ref())).collect();
    wanted
        .iter()
        .find_map(|wanted| keys.iter().position(|key| key == wanted.as_ref()))
}
