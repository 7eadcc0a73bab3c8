//! The verdict of the release gate on a new model: as text, as Markdown and as JUnit XML.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use serde::Serialize;

use super::markup::{Markdown, Text, count};

/// How a new model did on a run's tests. It displays as a summary.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether every group of tests passed.
    pub passed: bool,
    /// The new model's path.
    pub model: String,
    /// The healthy models whose spread set the limits. With none, the new model was held to the old one's answers.
    pub healthy_models: usize,
    /// The original tests, the generated ones, and parts of those.
    pub groups: Vec<TestGroup>,
    /// The tests that the new model fails and the old one passed.
    pub failures: Vec<FailedTest>,
    /// The kinds of mutant that fail on the same generated images, the closest first.
    pub resembles: Vec<Resemblance>,
}

/// Tests that are judged together.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TestGroup {
    /// `original`, `generated`, or `generated for` and a pre-training operator.
    pub name: String,
    /// The number of its tests.
    pub tests: usize,
    /// The new model's failures. For a derivative, only those that the old model passed clearly count.
    pub failed: usize,
    /// The most failures that are no regression.
    pub allowed: usize,
    /// The healthy models' mean number of failures.
    pub healthy_mean: Option<f64>,
}

/// A test that the new model fails.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailedTest {
    /// Its position in the enlarged set.
    pub test: usize,
    /// The class index or the regression target.
    pub label: f64,
    /// If it is generated, its name in the folder `generated`.
    pub file: Option<String>,
}

/// A kind of mutant that fails like the new model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Resemblance {
    /// The operator's id.
    pub operator: String,
    /// Its fault, in words.
    pub fault: String,
    /// The id of its closest mutant.
    pub mutant: String,
    /// The generated images that both fail, as a share of those that either fails.
    pub overlap: f64,
}

impl TestGroup {
    /// Whether the failures are within the limit.
    pub fn passed(&self) -> bool {
        self.failed <= self.allowed
    }

    fn cells(&self) -> [String; 6] {
        let healthy = self.healthy_mean.map_or("-".into(), |mean| format!("{mean:.1}"));
        let verdict = if self.passed() { "pass" } else { "REGRESSION" }.into();
        [self.name.clone(), self.tests.to_string(), self.failed.to_string(), healthy, self.allowed.to_string(), verdict]
    }
}

const HEADER: [&str; 6] = ["Tests", "Count", "Failed", "Healthy", "Allowed", "Verdict"];

impl Verification {
    fn headline(&self) -> &'static str {
        if self.passed { "No regression" } else { "Regression" }
    }

    fn remarks(&self) -> Vec<String> {
        let basis = match self.healthy_models {
            0 => "The spread of healthy models is unknown, so this model was taken for a derivative of the old one \
                  (converted, quantised, pruned), which must keep its answers. A retrained model needs --healthy."
                .into(),
            models => format!("The limits come from the spread of {}.", count(models, "healthy model")),
        };
        let resemblance = |Resemblance { fault, mutant, overlap, .. }: &Resemblance| {
            let fault = if fault.is_empty() { String::new() } else { format!(" ({fault})") };
            format!("The failures overlap {:.0}% with those of mutant {mutant}{fault}.", 100.0 * overlap)
        };
        [basis].into_iter().chain(self.resembles.iter().map(resemblance)).collect()
    }

    /// Writes [`Self::to_junit`] and [`Self::to_markdown`] to the paths that are given.
    pub fn write(&self, junit: Option<&Path>, markdown: Option<&Path>) -> crate::Result<()> {
        let forms = [junit.map(|path| (path, self.to_junit())), markdown.map(|path| (path, self.to_markdown()))];
        forms.into_iter().flatten().try_for_each(|(path, text)| crate::files::write_whole(path, text.as_bytes()))
    }

    /// A summary for a pull request or a CI job's page.
    pub fn to_markdown(&self) -> String {
        let row = |cells: [String; 6]| format!("| {} |\n", cells.map(|cell| Markdown(&cell).to_string()).join(" | "));
        let rows: String = self.groups.iter().map(|group| row(group.cells())).collect();
        let remarks: String = self.remarks().iter().map(|remark| format!("- {}\n", Markdown(remark))).collect();
        let (headline, header) = (self.headline(), row(HEADER.map(String::from)));
        format!("## {headline} in {}\n\n{header}|---|--:|--:|--:|--:|---|\n{rows}\n{remarks}", Markdown(&self.model))
    }

    /// JUnit XML with a test case for each group. Single images are no cases, since healthy models fail some.
    pub fn to_junit(&self) -> String {
        let case = |group: &TestGroup| {
            let message = format!("{} of {} failed, and {} may", group.failed, group.tests, group.allowed);
            let outcome = if group.passed() {
                format!("<system-out>{message}</system-out>")
            } else {
                format!(r#"<failure message="{message}">{}</failure>"#, Text(&self.remarks().join("\n")))
            };
            format!("    <testcase classname=\"mutaug.verify\" name=\"{}\">{outcome}</testcase>\n", Text(&group.name))
        };
        let failures = self.groups.iter().filter(|group| !group.passed()).count();
        let counts = format!(r#"tests="{}" failures="{failures}" errors="0""#, self.groups.len());
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"{}\" {counts}>\n{}  </testsuite>\n</testsuites>\n",
            Text(&self.model),
            self.groups.iter().map(case).collect::<String>()
        )
    }
}

impl Display for Verification {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{} in {}.\n", self.headline(), self.model)?;
        let rows = [HEADER.map(String::from)].into_iter().chain(self.groups.iter().map(TestGroup::cells));
        for [name, tests, failed, healthy, allowed, verdict] in rows {
            writeln!(f, "{name:<24}{tests:>8}{failed:>8}{healthy:>9}{allowed:>9}  {verdict}")?;
        }
        write!(f, "\n{}", self.remarks().join("\n"))
    }
}
