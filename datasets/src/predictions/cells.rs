//! The scores and classes in single cells.

use crate::Dataset;
use crate::error::{Fallible, bail, some_of};
use crate::labels::without_identifier;
use crate::text;

/// NaN and infinity are read too, since a broken model gives them.
pub(super) fn number(cell: &str) -> Option<f32> {
    let number = text::number(cell).or_else(|| cell.parse().ok())?;
    Some(number as f32)
}

pub(super) fn score(cell: &str) -> Fallible<f32> {
    match number(cell) {
        Some(score) => Ok(score),
        None => bail!(
            "the score `{}` is no number; give one for each class",
            some_of([cell])
        ),
    }
}

/// The index of the class called `cell`, or else the number that it is.
pub(super) fn single_value(cell: &str, set: &Dataset) -> Fallible<f32> {
    let names = set.class_names();
    let shown = some_of([cell]);
    match (class_named(cell, names), number(cell)) {
        (Some(class), Some(number)) if number != class as f32 && is_index(number, names.len()) => {
            bail!(
                "`{shown}` is both the name of class {class} and the index of another; give a \
                 score for each class, or the indices as .npy"
            )
        }
        (Some(class), _) => Ok(class as f32),
        (None, Some(number)) => Ok(number),
        (None, None) if names.is_empty() => {
            bail!(
                "the prediction `{shown}` is no number, and the set names no classes; give indices"
            )
        }
        (None, None) => bail!(
            "the prediction `{shown}` is no class; the set has {}",
            some_of(names)
        ),
    }
}

fn is_index(number: f32, len: usize) -> bool {
    number.fract() == 0.0 && (0.0..len as f32).contains(&number)
}

/// The class of exactly this `name`, or else the only one that differs from it in case, spaces,
/// punctuation or a number before it.
pub(super) fn class_named(name: &str, names: &[String]) -> Option<usize> {
    if let Some(exact) = names.iter().position(|known| known == name) {
        return Some(exact);
    }
    let key = text::key(name);
    let is_alike = |known: &str| {
        [known, without_identifier(known)]
            .map(text::key)
            .contains(&key)
    };
    let mut alike = (0..names.len()).filter(|&class| is_alike(&names[class]));
    let class = alike.next()?;
    (alike.next().is_none() && !text::is_number(name)).then_some(class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_found_without_its_number_and_however_its_accents_are_encoded() {
        let names = ["1 tea", "2 café", "3 cafe"].map(String::from);
        assert_eq!(class_named("Tea", &names), Some(0));
        assert_eq!(class_named("cafe\u{301}", &names), Some(1));
        assert_eq!(class_named("2", &names), None);
    }
}
