//! Keeps users' text as text in HTML, XML and Markdown.

use std::fmt::{self, Display, Formatter, Write};

/// Displays text so that HTML and XML show it as it is, also inside a quoted attribute.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            // XML cannot hold these, even escaped.
            '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}' => f.write_char('\u{fffd}'),
            _ => f.write_char(character),
        })
    }
}

/// Displays text so that Markdown shows it as it is, also inside a table.
pub struct Markdown<'a>(pub &'a str);

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            _ if character.is_control() => f.write_char(' '),
            _ if "\\`*_[]<>|#&~!@:$".contains(character) => write!(f, "\\{character}"),
            _ => f.write_char(character),
        })
    }
}

pub fn percent(score: Option<f64>) -> String {
    score.map_or("-".into(), |score| format!("{:.1}%", 100.0 * score))
}

/// A number with its noun, like `1 mutant` or `2 mutants`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_names_is_escaped() {
        assert_eq!(
            Text("<a b=\"c\">&\x01").to_string(),
            "&#60;a b=&#34;c&#34;&#62;&#38;\u{fffd}"
        );
        assert_eq!(
            Markdown("a|[b](c)\n<d>").to_string(),
            "a\\|\\[b\\](c) \\<d\\>"
        );
    }
}
