//! How numbers and users' names are written in text, in Markdown and in the templates.

use std::fmt::{self, Display, Formatter, Write};

/// Displays text so that Markdown shows it as it is, also inside a table.
pub struct Markdown<'a>(pub &'a str);

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        const SPECIAL: &str = "\\`*_[]<>|#&~!@:$";
        for character in self.0.chars() {
            if character.is_control() {
                f.write_char(' ')?;
            } else if SPECIAL.contains(character) {
                write!(f, "\\{character}")?;
            } else {
                f.write_char(character)?;
            }
        }
        Ok(())
    }
}

/// A fraction like `12.5%`, or a dash if there is none.
pub fn percent(score: Option<f64>) -> String {
    match score {
        Some(score) => format!("{:.1}%", 100.0 * score),
        None => "-".into(),
    }
}

/// A fraction of accuracy, like `0.5 points`.
pub fn points(fraction: f64) -> String {
    let number = in_points(fraction);
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} point{ending}")
}

/// The number alone, with the few digits that an estimate has.
pub fn in_points(fraction: f64) -> String {
    let points = 100.0 * fraction;
    let steps_per_point = match points.abs() {
        10.0.. => 1.0,
        1.0.. => 10.0,
        _ => 100.0,
    };
    // Adding zero turns -0 into 0.
    ((points * steps_per_point).round() / steps_per_point + 0.0).to_string()
}

/// A number with its noun, like `1 mutant` or `2 mutants`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Askama looks for a template's own filters in a module of this name.
pub(crate) mod filters {
    use std::fmt::Display;

    use askama::{Result, Values};

    #[askama::filter_fn]
    pub fn percent(score: &Option<f64>, _: &dyn Values) -> Result<String> {
        Ok(super::percent(*score))
    }

    #[askama::filter_fn]
    pub fn points(fraction: &f64, _: &dyn Values) -> Result<String> {
        Ok(super::points(*fraction))
    }

    /// Replaces the control characters that a user's name may have. XML cannot hold them, even
    /// escaped. Askama escapes the result, as it does every value.
    #[askama::filter_fn]
    pub fn printable(text: impl Display, _: &dyn Values) -> Result<String> {
        Ok(text.to_string().replace(is_unprintable, "\u{fffd}"))
    }

    fn is_unprintable(character: char) -> bool {
        matches!(character, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_in_names_is_escaped() {
        assert_eq!(
            Markdown("a|[b](c)\n<d>").to_string(),
            "a\\|\\[b\\](c) \\<d\\>"
        );
    }
}
