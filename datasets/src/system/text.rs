//! Text as editors, shells and spreadsheets save it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const BYTE_ORDER_MARK: &str = "\u{feff}";
const GUESSED_NAME: &str = "guessed";
/// What is replaced in decoded text, in this order. Joined files carry a byte-order mark each, and
/// DOS tools end a file with Ctrl-Z.
const REPLACEMENTS: [(&str, &str); 5] = [
    (BYTE_ORDER_MARK, ""),
    ("\u{1a}", ""),
    ("\r\r\n", "\n"),
    ("\r\n", "\n"),
    ("\r", "\n"),
];

/// The bytes are no text in the encoding of this name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not {0} text; save it as UTF-8, or name its encoding, like --encoding windows-1251")]
pub struct DecodeError(&'static str);

/// The encoding of text files that have no byte-order mark. It is parsed from a name such as
/// `windows-1251`, and the default is UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

impl Encoding {
    /// UTF-8, UTF-16 or Windows-1252, for the inputs of a run that recorded no encoding.
    pub const GUESSED: Self = Self(None);

    /// The result has no byte-order marks, and its lines end in a plain line feed.
    #[doc(hidden)]
    pub fn decode(self, bytes: &[u8]) -> Result<String, DecodeError> {
        let encoding = self.0.unwrap_or_else(|| as_stored_runs_read(bytes));
        let (mut text, used, is_malformed) = encoding.decode(bytes);
        if is_malformed || text.contains('\0') {
            return Err(DecodeError(used.name()));
        }
        for (from, to) in REPLACEMENTS {
            if text.contains(from) {
                text = text.replace(from, to).into();
            }
        }
        Ok(text.into_owned())
    }

    /// Bytes that [`Self::decode`] reads back. What this encoding cannot hold becomes UTF-8 with a
    /// byte-order mark.
    pub(crate) fn encode(self, text: &str) -> Cow<'_, [u8]> {
        let encoding = self.0.unwrap_or(UTF_8);
        match encoding.encode(text) {
            (bytes, used, false) if used == encoding => bytes,
            _ => [BYTE_ORDER_MARK, text].concat().into_bytes().into(),
        }
    }
}

/// Such a run took these encodings for its files, and must find the same labels in them today.
fn as_stored_runs_read(bytes: &[u8]) -> &'static encoding_rs::Encoding {
    match bytes {
        [1..=255, 0, 1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, 0, 1..=255, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self(Some(UTF_8))
    }
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name == GUESSED_NAME {
            return Ok(Self::GUESSED);
        }
        match encoding_rs::Encoding::for_label_no_replacement(name.as_bytes()) {
            Some(encoding) => Ok(Self(Some(encoding))),
            None => Err(format!(
                "{name:?} is no known encoding; give one like windows-1250 to windows-1258, \
                 iso-8859-7, koi8-r, shift_jis, gbk, big5, euc-kr or utf-16le"
            )),
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.0.map_or(GUESSED_NAME, encoding_rs::Encoding::name);
        out.write_str(&name.to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Encoding {
        name.parse().unwrap()
    }

    #[test]
    fn a_byte_order_mark_counts_before_the_name() {
        let text = "a,猫,🐈\n";
        let marked = format!("\u{feff}{text}");
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for encoding in [Encoding::default(), named("cp1251"), Encoding::GUESSED] {
            for bytes in [marked.as_bytes(), &little, &big] {
                assert_eq!(encoding.decode(bytes).unwrap(), text);
            }
        }
    }

    #[test]
    fn a_code_page_is_refused_until_it_is_named() {
        for (name, bytes, text) in [
            ("windows-1251", &b"\xEA\xEE\xF2"[..], "кот"),
            ("iso-8859-7", b"\xE3\xDC\xF4\xE1", "γάτα"),
            ("latin1", b"caf\xE9", "café"),
            ("shift_jis", b"\x94\x4C", "猫"),
            ("utf-16le", b"a\0b\0", "ab"),
        ] {
            assert_eq!(Encoding::default().decode(bytes), Err(DecodeError("UTF-8")));
            assert_eq!(named(name).decode(bytes).unwrap(), text);
            let written = named(name).encode(text);
            assert_eq!(named(name).decode(&written).unwrap(), text);
        }
    }

    #[test]
    fn text_is_written_in_its_code_page_if_that_holds_it() {
        let cyrillic = named("windows-1251");
        assert_eq!(*cyrillic.encode("кот"), *b"\xEA\xEE\xF2");
        assert_eq!(*cyrillic.encode("猫"), *"\u{feff}猫".as_bytes());
    }

    #[test]
    fn a_stored_run_reads_its_files_as_it_did() {
        for bytes in ["café".as_bytes(), b"caf\xE9", b"c\0a\0f\0\xE9\0"] {
            assert_eq!(Encoding::GUESSED.decode(bytes).unwrap(), "café");
        }
    }

    #[test]
    fn line_ends_and_inner_marks_are_cleaned_up() {
        let joined = "\u{feff}a\r\nb\r\u{feff}c\r\r\nd\n\u{1a}";
        let text = Encoding::default().decode(joined.as_bytes());
        assert_eq!(text.unwrap(), "a\nb\nc\nd\n");
    }

    #[test]
    fn what_is_not_text_is_refused() {
        let decode = |bytes| named("latin1").decode(bytes);
        assert_eq!(decode(b"\xFF\xFE\0\xD8a\0"), Err(DecodeError("UTF-16LE")));
        assert_eq!(decode(b"\x89PNG\0\0"), Err(DecodeError("windows-1252")));
    }
}
