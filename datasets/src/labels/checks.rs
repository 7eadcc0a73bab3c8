//! Refuses labels that are missing, that can be read in two ways, or that cannot be printed.

use super::Context;
use super::matching::ClassList;
use crate::error::Fallible;

/// How tables say that a value is missing.
const MISSING: &[&str] = &["", "na", "n/a", "#n/a", "nan", "null", "-", "?", "\\n"];

pub(super) fn check_texts(
    texts: &[&str],
    are_numbers: bool,
    list: Option<&ClassList>,
    context: &Context,
) -> Fallible {
    if let Some(index) = texts.iter().position(|text| is_missing(text, list)) {
        let cause = "marks a missing value; fill it in or remove the row";
        return Err(context.bad_label(texts, index, cause));
    }
    if are_numbers && let Some(index) = doubtful_comma(texts) {
        let cause = "may have a decimal comma or a thousands one; write it with a point or neither";
        return Err(context.bad_label(texts, index, cause));
    }
    if let Some(index) = texts
        .iter()
        .position(|text| text.contains(char::is_control))
    {
        let cause = "has a line break or another control character in it; remove that";
        return Err(context.bad_label(texts, index, cause));
    }
    Ok(())
}

/// A word such as "null" marks a missing value unless it is listed as a class.
fn is_missing(text: &str, list: Option<&ClassList>) -> bool {
    MISSING.iter().any(|mark| mark.eq_ignore_ascii_case(text))
        && list.is_none_or(|list| list.position(text).is_none())
}

/// The first number whose comma may group thousands, unless the other numbers show that commas are
/// decimal.
fn doubtful_comma(texts: &[&str]) -> Option<usize> {
    let has_decimal_comma = texts
        .iter()
        .any(|text| text.contains(',') && !may_group_thousands(text));
    let has_decimal_point = texts.iter().any(|text| text.contains('.'));
    if has_decimal_comma && !has_decimal_point {
        return None;
    }
    texts.iter().position(|text| may_group_thousands(text))
}

fn may_group_thousands(number: &str) -> bool {
    let Some((before, after)) = number.trim_start_matches(['-', '+']).split_once(',') else {
        return false;
    };
    (1..=3).contains(&before.len()) && !before.starts_with('0') && after.len() == 3
}
