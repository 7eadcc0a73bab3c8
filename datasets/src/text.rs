//! Text files, and the numbers and names that people write in them.

use std::path::Path;

use crate::error::Parsed;
use crate::limits;
use crate::system::text::decode;

/// Reads a text file in any encoding that [`decode`] knows.
pub(crate) fn read(path: &Path) -> Parsed<String> {
    let bytes = limits::read_file(path, limits::TEXT_BYTES)?;
    decode(&bytes).map_err(|error| error.to_string())
}

/// A finite number with a decimal point or a decimal comma.
pub(crate) fn number(text: &str) -> Option<f64> {
    let plain = text.parse().ok();
    let value: f64 = plain.or_else(|| {
        text.replacen(',', ".", 1)
            .replacen('\u{2212}', "-", 1)
            .parse()
            .ok()
    })?;
    value.is_finite().then_some(value)
}

/// A column's or array's name without case, spaces and punctuation, so that "File Name" matches "filename".
pub(crate) fn key(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// The position among `names` of the earliest of `wanted` that is there.
pub(crate) fn find_key<S: AsRef<str>>(names: &[S], wanted: &[&str]) -> Option<usize> {
    let keys: Vec<String> = names.iter().map(|name| key(name.as_ref())).collect();
    wanted
        .iter()
        .find_map(|wanted| keys.iter().position(|key| key == wanted))
}

/// The last part of a path, or nothing.
pub(crate) fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The extension in lower case, or nothing.
pub(crate) fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}
