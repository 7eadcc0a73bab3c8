//! What messages call classes.

use mutaug_datasets::Dataset;
use mutaug_datasets::system::terminal;

/// A longer list of classes would bury the sentence that it is in.
const MAX_CLASSES_NAMED: usize = 20;

/// The set's name for each of the `classes`, or else its index.
pub fn class_names(classes: &[usize], tests: &Dataset) -> Vec<String> {
    let name = |&class: &usize| {
        tests
            .class_names()
            .get(class)
            .cloned()
            .unwrap_or(class.to_string())
    };
    classes.iter().map(name).collect()
}

/// Like `class cat`, or `classes 3, 5 and 7`.
pub fn classes_in_words(names: &[String]) -> String {
    let mut shown = Vec::from_iter(names.iter().take(MAX_CLASSES_NAMED).map(terminal::name));
    if names.len() > shown.len() {
        shown.push(format!("{} more", names.len() - shown.len()));
    }
    match &shown[..] {
        [earlier @ .., last] if !earlier.is_empty() => {
            format!("classes {} and {last}", earlier.join(", "))
        }
        _ => format!("class {}", shown.concat()),
    }
}
