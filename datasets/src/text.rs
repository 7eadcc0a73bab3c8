//! Text as editors and spreadsheets save it.

use std::path::Path;

use crate::error::Parsed;
use crate::limits;

/// Windows-1252's characters for the bytes 0x80 to 0x9F; the others are their own code points.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

/// Reads UTF-8, UTF-16 or, failing those, Windows-1252. Every line of the result ends in a plain line feed.
pub(crate) fn read(path: &Path) -> Parsed<String> {
    let bytes = limits::read_file(path, limits::TEXT_BYTES)?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units = bytes.as_chunks().0.iter().map(|&pair| unit(pair));
        char::decode_utf16(units)
            .collect::<Result<String, _>>()
            .map_err(|_| "damaged UTF-16 text; save it as UTF-8")
    };
    let mut text = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..=255, 0, 1..=255, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, 1..=255, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().map(from_windows_1252).collect()),
    };
    // Joined files carry a byte-order mark each, and DOS tools end a file with Ctrl-Z.
    for (odd, plain) in [
        ("\u{feff}", ""),
        ("\u{1a}", ""),
        ("\r\r\n", "\n"),
        ("\r\n", "\n"),
        ("\r", "\n"),
    ] {
        if text.contains(odd) {
            text = text.replace(odd, plain);
        }
    }
    if text.contains('\0') {
        return Err("not a text file in UTF-8 or UTF-16; save it as UTF-8".into());
    }
    Ok(text)
}

fn from_windows_1252(&byte: &u8) -> char {
    byte.checked_sub(0x80)
        .and_then(|at| WINDOWS_1252.chars().nth(at.into()))
        .unwrap_or(byte.into())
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
