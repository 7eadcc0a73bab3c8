//! The old model's classes that the new version lacks, or that no test has.

use super::baseline::Baseline;
use super::next_version::NextVersion;
use super::pool::RealImages;
use crate::family::untested_classes;
use crate::subject::{class_names, classes_in_words};

pub struct Classes {
    /// In the old model's order.
    pub untested: Vec<usize>,
    /// Those of them that the verdict is to cover.
    pub claimed: Vec<usize>,
    /// Those in words, if there are any and nothing shows what became of them.
    pub unchecked: Option<String>,
    /// Whether, for this task, the scores on other images can show what became of them.
    pub can_show_in_scores: bool,
    /// The old model's number of classes and the new one's, if that is lower.
    pub lost: Option<[usize; 2]>,
}

impl Classes {
    pub fn of(
        baseline: &Baseline,
        next: &NextVersion,
        real: Option<&RealImages>,
        tested_only: bool,
    ) -> Self {
        let scores = &next.scores;
        let old = baseline
            .outputs()
            .map_or(scores.classes, |outputs| scores.task.classes(outputs));
        // Top classes do not say how many classes there are.
        let known = old.filter(|_| scores.are_given || baseline.reference.is_some());
        let real_tests = scores.tests.subset(&Vec::from_iter(baseline.real_tests()));
        let mut untested = untested_classes(&real_tests, known);
        untested.retain(|class| real.is_none_or(|real| !real.classes.contains(class)));
        let claimed = if tested_only {
            Vec::new()
        } else {
            untested.clone()
        };

        let reference = baseline.reference.as_ref();
        let has_old_scores = reference.is_some_and(|reference| !reference.scores.is_empty());
        let is_checked =
            claimed.is_empty() || (scores.are_given && has_old_scores) || next.is_file_of(baseline);
        Self {
            unchecked: (!is_checked)
                .then(|| classes_in_words(&class_names(&claimed, &scores.tests))),
            lost: old
                .zip(scores.classes)
                .map(<[_; 2]>::from)
                .filter(|[old, new]| new < old),
            can_show_in_scores: scores.task.class_scores(&scores.rows[0]).is_some(),
            untested,
            claimed,
        }
    }
}
