//! How each class does on the original tests.

use std::collections::BTreeMap;

use super::{ClassReport, Report};
use crate::family::{Context, Family};
use crate::stats::share;
use crate::subject::{class_names, classes_in_words};
use crate::task::qualities;

/// A sentence on the classes with these `names`, if there are any.
pub fn without_tests(names: &[String]) -> Option<String> {
    let verb = if names.len() == 1 { "has" } else { "have" };
    (!names.is_empty()).then(|| format!("The model's {} {verb} no tests.", classes_in_words(names)))
}

/// The classes that the real tests have, for a `report` that lists its mutants already. What the new
/// images add is filled in later, from their outcomes.
pub fn classes_before(context: &Context, report: &Report) -> Vec<ClassReport> {
    let tests = context.tests();
    let predictions = &context.predictions;
    let mut tests_by_class: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for test in tests.real() {
        for &class in tests.labels()[test].classes() {
            tests_by_class.entry(class).or_default().push(test);
        }
    }

    let own_measures = qualities(&predictions.tallies);
    let mut classes = Vec::new();
    for (index, members) in tests_by_class {
        let rivals = members.iter().map(|&test| predictions.rivals[test]);
        let own_measure = own_measures.get(&index).copied();
        let share_right = share(members.iter().map(|&test| predictions.right[test]));
        let mutants = report.counted(Family::PostTraining);
        classes.push(ClassReport {
            index,
            name: class_names(&[index], tests).concat(),
            tests: members.len(),
            generated: 0,
            accuracy: own_measure.or(share_right).unwrap_or(0.0),
            // A photo with many parts has no one class that it is nearest to.
            nearest: own_measure.map_or_else(|| commonest(rivals.collect()), |_| index),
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
