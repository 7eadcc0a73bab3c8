//! Missed, misplaced and invented objects or regions, in words and in a table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::task::{PartError, PartErrorKind, PartSize};

const KINDS: [(PartErrorKind, &str); 4] = [
    (PartErrorKind::Missed, "missed"),
    (PartErrorKind::Misplaced, "misplaced"),
    (PartErrorKind::Misnamed, "misnamed"),
    (PartErrorKind::Invented, "invented"),
];
const SIZES: [(PartSize, &str); 3] = [
    (PartSize::Small, "small"),
    (PartSize::Medium, "medium"),
    (PartSize::Large, "large"),
];
/// The JSON has the others.
const MAX_CLASSES_IN_TABLE: usize = 5;

/// What one mutant gets wrong in a new photo, and the model does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Exposure {
    /// Its id.
    pub mutant: String,
    /// After NMS. There is at least one.
    pub errors: Vec<PartError>,
}

/// A row for each size, and for the classes that have most of the `errors`. After its name, it counts
/// those of each [`PartErrorKind`].
pub(super) fn rows_of_errors(
    errors: &[&PartError],
    name_of: impl Fn(usize) -> String,
) -> Vec<Vec<String>> {
    let row = |name: String, belongs: &dyn Fn(&PartError) -> bool| {
        let of_kind = |kind| {
            errors
                .iter()
                .filter(|own| own.kind == kind && belongs(own))
                .count()
        };
        let counts = KINDS.map(|(kind, _)| of_kind(kind).to_string());
        Vec::from_iter([name].into_iter().chain(counts))
    };
    let mut classes = Vec::from_iter(counted(errors.iter().map(|own| own.class)));
    classes.sort_by_key(|&(_, errors)| Reverse(errors));
    let by_size = SIZES.map(|(size, name)| row(name.into(), &|own| own.size == size));
    let by_class = classes.iter().take(MAX_CLASSES_IN_TABLE);
    let by_class = by_class.map(|&(class, _)| row(name_of(class), &|own| own.class == class));
    by_size.into_iter().chain(by_class).collect()
}

/// Like `small person missed (2), large dog invented`.
pub(super) fn errors_in_words(errors: &[PartError], name_of: impl Fn(usize) -> String) -> String {
    let errors = counted(errors.iter().map(|own| (own.kind, own.class, own.size)));
    let in_words = errors.into_iter().map(|((kind, class, size), times)| {
        let error = format!(
            "{} {} {}",
            SIZES[size as usize].1,
            name_of(class),
            KINDS[kind as usize].1
        );
        match times {
            1 => error,
            _ => format!("{error} ({times})"),
        }
    });
    Vec::from_iter(in_words).join(", ")
}

fn counted<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
