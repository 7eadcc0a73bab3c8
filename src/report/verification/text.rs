//! A verdict as plain text and as Markdown.

use std::fmt::{self, Display, Formatter};

use mutaug_datasets::system::terminal;

use super::{Resemblance, TestGroup, Verification};
use crate::report::markup::{Markdown, count};

const HEADER: [&str; 6] = ["Tests", "Count", "Failed", "Healthy", "Allowed", "Verdict"];

/// The original and the generated tests come first. Any later group is a part of those.
const DISJOINT_GROUPS: usize = 2;

impl Display for Verification {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let model = terminal::name(&self.model);
        writeln!(f, "{} in {model}.\n", self.headline())?;
        write_text_row(f, HEADER.map(String::from))?;
        for group in &self.groups {
            write_text_row(f, cells(group))?;
        }
        write!(f, "\n{}", self.remarks().join("\n"))
    }
}

impl Verification {
    /// A summary for a pull request or a CI job's page.
    pub fn to_markdown(&self) -> String {
        let mut text = format!("## {} in {}\n\n", self.headline(), Markdown(&self.model));
        text += &markdown_row(HEADER.map(String::from));
        text += "|---|--:|--:|--:|--:|---|\n";
        for group in &self.groups {
            text += &markdown_row(cells(group));
        }
        text += "\n";
        for remark in self.remarks() {
            text += &format!("- {}\n", Markdown(&remark));
        }
        text
    }

    fn headline(&self) -> &'static str {
        if self.passed {
            "No regression"
        } else {
            "Regression"
        }
    }

    /// The sentences that follow the table.
    pub(super) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let disjoint = self.groups.iter().take(DISJOINT_GROUPS);
        let non_finite: usize = disjoint.map(|group| group.non_finite).sum();
        if non_finite > 0 {
            remarks.push(format!(
                "The model gives NaN or infinity on {}, which always fails.",
                count(non_finite, "test")
            ));
        }
        remarks.push(self.remark_on_limits());
        if self.groups.iter().any(|group| group.untested) {
            let reason = match self.healthy_models {
                0 => "the old model passed none of its tests by more than its rounding noise.",
                _ => "its limit cannot be exceeded. More healthy models give narrower limits.",
            };
            remarks.push(format!("An untested group shows nothing: {reason}"));
        }
        remarks.extend(self.resembles.iter().map(remark_on_resemblance));
        remarks
    }

    fn remark_on_limits(&self) -> String {
        if self.healthy_models > 0 {
            let models = count(self.healthy_models, "healthy model");
            return format!("The limits come from the spread of {models}.");
        }
        "The spread of healthy models is unknown, so this model was taken for a conversion of the \
         old one, which must keep its answers. A harmless quantisation or pruning can fail that. \
         A retrained model needs --healthy."
            .into()
    }
}

fn remark_on_resemblance(resemblance: &Resemblance) -> String {
    let mut remark = format!(
        "The failures overlap {:.0}% with those of mutant {}",
        100.0 * resemblance.overlap,
        terminal::name(&resemblance.mutant)
    );
    if !resemblance.fault.is_empty() {
        remark += &format!(" ({})", resemblance.fault);
    }
    remark + "."
}

/// In the order of [`HEADER`].
fn cells(group: &TestGroup) -> [String; 6] {
    let healthy = match group.healthy_mean {
        Some(mean) => format!("{mean:.1}"),
        None => "-".into(),
    };
    let verdict = if !group.passed() {
        "REGRESSION"
    } else if group.untested {
        "untested"
    } else {
        "pass"
    };
    [
        terminal::name(&group.name),
        group.tests.to_string(),
        group.failed.to_string(),
        healthy,
        group.allowed.to_string(),
        verdict.into(),
    ]
}

fn write_text_row(f: &mut Formatter, cells: [String; 6]) -> fmt::Result {
    let [name, tests, failed, healthy, allowed, verdict] = cells;
    writeln!(
        f,
        "{name:<24}{tests:>8}{failed:>8}{healthy:>9}{allowed:>9}  {verdict}"
    )
}

fn markdown_row(cells: [String; 6]) -> String {
    let escaped = cells.map(|cell| Markdown(&cell).to_string());
    format!("| {} |\n", escaped.join(" | "))
}
