//! Escapes control characters in users' text before it reaches a terminal.

use std::fmt::{Display, Write};

/// A name with its control characters written as escapes, line breaks too, so that it cannot be
/// mistaken for other output.
pub fn name(name: impl Display) -> String {
    escaped(&name.to_string(), &[])
}

/// Text of several lines with its other control characters written as escapes. JSON stays valid,
/// and means the same.
pub fn lines(text: &str) -> String {
    escaped(text, &['\n', '\t'])
}

fn escaped(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders_text) && !kept.contains(&character) {
            _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_control_characters_change() {
        assert_eq!(
            name("é\x1b[2J\n\u{9b}\u{202e}a"),
            r"é\u001b[2J\u000a\u009b\u202ea"
        );
        assert_eq!(lines("a\r\nb"), "a\\u000d\nb");
    }
}
