//! The tables of a verdict, as cells of text.

use mutaug_datasets::system::terminal;

use super::{FailedTest, TestChanges, TestGroup, TestKind, Verification};
use crate::report::LabelValue;

pub(super) struct Table {
    pub header: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

impl Verification {
    /// The groups are left out where their limits do not decide.
    pub(super) fn tables(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        if self.rule.has_limits() {
            tables.push(Table {
                header: &["Tests", "Count", "Failed", "Healthy", "Allowed", "Limit"],
                rows: self.groups.iter().map(group_cells).collect(),
            });
        }
        tables.push(Table {
            header: &["Since the old model", "Count", "Broken", "Fixed"],
            rows: self.changes.iter().map(change_cells).collect(),
        });
        tables.extend(self.table_of_errors());
        tables
    }

    /// The failures, with the kinds that matter most first.
    pub(super) fn ranked_failures(&self) -> Vec<&FailedTest> {
        let mut failures: Vec<&FailedTest> = self.failures.iter().collect();
        failures.sort_by_key(|failure| failure.kind);
        failures
    }

    /// A class's name, or else the number itself.
    pub(super) fn name_of(&self, value: &LabelValue) -> String {
        let names = self.provenance.tests.class_names();
        value.in_words(|class| names.get(class).map(terminal::name))
    }

    /// Like `cat, taken for dog`.
    pub(super) fn mistake(&self, failure: &FailedTest) -> String {
        let name = |value| self.name_of(value);
        let label = name(&failure.label);
        match &failure.answer {
            _ if !failure.errors.is_empty() => self.errors_in_words(failure),
            None => format!("{label}, with no finite answer"),
            Some(answer) if *answer == failure.label => format!("{label}, tied with another class"),
            Some(answer) if failure.kind == TestKind::Real => {
                format!("was {label}, and is now {}", name(answer))
            }
            Some(answer) => format!("{label}, taken for {}", name(answer)),
        }
    }

    /// A line for each of the first `limit` failures, and one for the rest.
    pub(super) fn failure_lines(&self, limit: usize) -> Vec<String> {
        let mut lines = Vec::new();
        let mut failures = self.ranked_failures();
        // Whoever labels the disagreements should not know who said what.
        if self.pool.as_ref().is_some_and(|pool| pool.page.is_some()) {
            failures.retain(|failure| failure.kind != TestKind::Real);
        }
        failures.truncate(limit);
        for failure in &failures {
            let name = terminal::name(&failure.name);
            lines.push(format!("{name}: {}", self.mistake(failure)));
        }
        if self.failures.len() > failures.len() {
            let more = self.failures.len() - failures.len();
            lines.push(format!("and {more} more, which --json and --html list"));
        }
        lines
    }
}

fn group_cells(group: &TestGroup) -> Vec<String> {
    let healthy = match group.healthy_mean {
        Some(mean) => format!("{mean:.1}"),
        None => "-".into(),
    };
    let verdict = if !group.passed() {
        "EXCEEDED"
    } else if group.untested {
        "untested"
    } else {
        "kept"
    };
    vec![
        terminal::name(&group.name),
        group.tests.to_string(),
        group.failed.to_string(),
        healthy,
        group.allowed.to_string(),
        verdict.into(),
    ]
}

fn change_cells(changes: &TestChanges) -> Vec<String> {
    vec![
        changes.kind.in_words().into(),
        changes.tests.to_string(),
        changes.broken.to_string(),
        changes.fixed.to_string(),
    ]
}
