//! How each class does on the original tests.

use std::collections::BTreeMap;

use mutaug_datasets::Dataset;
use mutaug_datasets::system::terminal;

use super::{ClassReport, Report};
use crate::family::{Context, Family};
use crate::stats::share;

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

/// A sentence on the classes with these `names`, if there are any.
pub fn without_tests(names: &[String]) -> Option<String> {
    let verb = if names.len() == 1 { "has" } else { "have" };
    (!names.is_empty()).then(|| format!("The model's {} {verb} no tests.", classes_in_words(names)))
}

/// The classes that the tests have, for a `report` that lists its mutants already. What the new
/// images add is filled in later, from their outcomes.
pub fn classes_before(context: &Context, report: &Report) -> Vec<ClassReport> {
    let tests = context.tests();
    let predictions = &context.predictions;
    let mut tests_by_class: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (test, label) in tests.labels().iter().enumerate() {
        if let Some(class) = label.class() {
            tests_by_class.entry(class).or_default().push(test);
        }
    }

    let mut classes = Vec::new();
    for (index, members) in tests_by_class {
        let rivals = members.iter().map(|&test| predictions.rivals[test]);
        let mutants = report.counted(Family::PostTraining);
        classes.push(ClassReport {
            index,
            name: class_names(&[index], tests).concat(),
            tests: members.len(),
            generated: 0,
            accuracy: share(members.iter().map(|&test| predictions.right[test])).unwrap_or(0.0),
            nearest: commonest(rivals.collect()),
            before: share(mutants.map(|mutant| mutant.classes_before.contains(&index))),
            after: None,
        });
    }
    classes
}

/// Of equally common classes, the last.
fn commonest(mut classes: Vec<usize>) -> usize {
    classes.sort_unstable();
    let longest_run = classes.chunk_by(usize::eq).max_by_key(|run| run.len());
    longest_run.map_or(0, |run| run[0])
}
