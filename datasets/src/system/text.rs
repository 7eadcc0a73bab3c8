//! Text as editors, shells and spreadsheets save it.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// What is replaced in decoded text, in this order. Joined files carry a byte-order mark each, and
/// DOS tools end a file with Ctrl-Z.
const REPLACEMENTS: [(&str, &str); 5] = [
    ("\u{feff}", ""),
    ("\u{1a}", ""),
    ("\r\r\n", "\n"),
    ("\r\n", "\n"),
    ("\r", "\n"),
];

/// Why bytes are not text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// UTF-16 with half of a surrogate pair.
    #[error("damaged UTF-16 text; save it as UTF-8")]
    DamagedUtf16,
    /// There is a NUL character, which no text file has.
    #[error("not a text file in UTF-8 or UTF-16; save it as UTF-8")]
    Binary,
}

/// Decodes UTF-8, UTF-16 or, failing those, Windows-1252. The result has no byte-order marks, and
/// its lines end in a plain line feed.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let (encoding, bytes) = choose_encoding(bytes);
    let mut text = encoding
        .decode_without_bom_handling_and_without_replacement(bytes)
        .ok_or(DecodeError::DamagedUtf16)?;
    for (from, to) in REPLACEMENTS {
        if text.contains(from) {
            text = text.replace(from, to).into();
        }
    }
    if text.contains('\0') {
        return Err(DecodeError::Binary);
    }
    Ok(text.into_owned())
}

/// The encoding, and the bytes to decode with it.
///
/// The crates that guess an encoding cannot replace this. They take some Windows-1252 or UTF-8
/// labels, such as "10°", for another encoding, which would rename a class without a warning. Most
/// also miss UTF-16 that has no byte-order mark.
fn choose_encoding(bytes: &[u8]) -> (&'static Encoding, &[u8]) {
    // A tool that appends a line feed to UTF-16 leaves an odd byte at the end.
    let whole_pairs = &bytes[..bytes.len() / 2 * 2];
    match bytes {
        // A byte-order mark, or two Latin characters, whose high bytes are zero.
        [0xFF, 0xFE, ..] | [1..=255, 0, 1..=255, 0, ..] => (UTF_16LE, whole_pairs),
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, 1..=255, ..] => (UTF_16BE, whole_pairs),
        _ if str::from_utf8(bytes).is_ok() => (UTF_8, bytes),
        _ => (WINDOWS_1252, bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn little_endian(text: &str) -> Vec<u8> {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    fn big_endian(text: &str) -> Vec<u8> {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    }

    #[test]
    fn utf_8_and_utf_16_are_read_with_or_without_a_byte_order_mark() {
        for text in [
            "",
            "a\n",
            "é\nb\n",
            "ß\na\n",
            "ñ\nn\n",
            "10€\n",
            "a,猫,🐈\n",
        ] {
            for saved in [text.to_owned(), format!("\u{feff}{text}")] {
                assert_eq!(decode(saved.as_bytes()).unwrap(), text);
                assert_eq!(decode(&little_endian(&saved)).unwrap(), text);
                assert_eq!(decode(&big_endian(&saved)).unwrap(), text);
            }
        }
    }

    #[test]
    fn one_windows_1252_character_in_a_tiny_file_is_read() {
        for (bytes, text) in [
            (&b"caf\xE9\ntea\n"[..], "café\ntea\n"),
            (b"\xE9", "é"),
            (b"\xDF\na\n", "ß\na\n"),
            (b"ni\xF1o\ngato\n", "niño\ngato\n"),
            (b"Gr\xF6\xDFe\nklein\n", "Größe\nklein\n"),
            (b"na\xEFve\nwise\n", "naïve\nwise\n"),
            (b"\x80\nusd\n", "€\nusd\n"),
            // A byte that the code page leaves undefined is its own code point.
            (b"a\x81", "a\u{81}"),
        ] {
            assert_eq!(decode(bytes).unwrap(), text);
        }
    }

    #[test]
    fn the_last_line_of_a_large_table_decides_the_encoding() {
        let rows = "images/a.png,cat\n".repeat(100_000);
        let text = format!("{rows}b.png,café\n");
        let windows_1252 = [rows.as_bytes(), b"b.png,caf\xE9\n"].concat();
        assert!(decode(text.as_bytes()).unwrap() == text);
        assert!(decode(&windows_1252).unwrap() == text);
    }

    #[test]
    fn a_repeated_symbol_is_not_taken_for_another_script() {
        let text = "a.png,10°\nb.png,5µm\n".repeat(200);
        let windows_1252 = b"a.png,10\xB0\nb.png,5\xB5m\n".repeat(200);
        assert!(decode(text.as_bytes()).unwrap() == text);
        assert!(decode(&windows_1252).unwrap() == text);
    }

    #[test]
    fn line_ends_inner_marks_and_stray_last_bytes_are_cleaned_up() {
        let joined = "\u{feff}a\r\nb\r\u{feff}c\r\r\nd\n\u{1a}";
        assert_eq!(decode(joined.as_bytes()).unwrap(), "a\nb\nc\nd\n");
        assert_eq!(decode(b"\xFF\xFEa\0b\0\n").unwrap(), "ab");
    }

    #[test]
    fn what_is_not_text_is_refused() {
        assert_eq!(decode(b"\xFF\xFE\0\xD8a\0"), Err(DecodeError::DamagedUtf16));
        assert_eq!(decode(b"\x89PNG\0\0\0\0"), Err(DecodeError::Binary));
    }
}
