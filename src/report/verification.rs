//! The verdict of the release gate on a new model: as text, as Markdown and as JUnit XML.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use mutaug_datasets::system::terminal;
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
    #[serde(skip)]
    pub(crate) provenance: Provenance,
}

/// How a verdict came about, which is no part of the verdict.
#[derive(Clone, Debug)]
pub(crate) struct Provenance {
    pub run: PathBuf,
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
    pub seconds: f64,
}

impl PartialEq for Provenance {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Tests that are judged together.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TestGroup {
    /// `original`, `generated`, or `generated for` and a pre-training operator.
    pub name: String,
    /// The number of its tests.
    pub tests: usize,
    /// The new model's failures. For a derivative, those that the old model had too do not count, nor do narrow ones on
    /// tests that it passed narrowly.
    pub failed: usize,
    /// The most failures that are no regression.
    pub allowed: usize,
    /// The healthy models' mean number of failures.
    pub healthy_mean: Option<f64>,
    /// The tests on which an output of the new model is NaN or infinite. Any is a regression.
    pub non_finite: usize,
    /// Whether its passing shows nothing: every test may fail, or the old model passed none clearly.
    pub untested: bool,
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
    /// Whether the failures are within the limit, and every answer is finite.
    pub fn passed(&self) -> bool {
        self.failed <= self.allowed && self.non_finite == 0
    }

    fn cells(&self) -> [String; 6] {
        let healthy = self
            .healthy_mean
            .map_or("-".into(), |mean| format!("{mean:.1}"));
        let verdict = match (self.passed(), self.untested) {
            (false, _) => "REGRESSION".into(),
            (true, true) => "untested".into(),
            (true, false) => "pass".into(),
        };
        [
            terminal::name(&self.name),
            self.tests.to_string(),
            self.failed.to_string(),
            healthy,
            self.allowed.to_string(),
            verdict,
        ]
    }
}

const HEADER: [&str; 6] = ["Tests", "Count", "Failed", "Healthy", "Allowed", "Verdict"];

impl Verification {
    fn headline(&self) -> &'static str {
        if self.passed {
            "No regression"
        } else {
            "Regression"
        }
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        // The first two groups hold every test once.
        let non_finite: usize = self
            .groups
            .iter()
            .take(2)
            .map(|group| group.non_finite)
            .sum();
        if non_finite > 0 {
            remarks.push(format!(
                "The model gives NaN or infinity on {}, which always fails.",
                count(non_finite, "test")
            ));
        }
        remarks.push(match self.healthy_models {
            0 => "The spread of healthy models is unknown, so this model was taken for a conversion of the old one, which \
                  must keep its answers. A harmless quantisation or pruning can fail that. A retrained model needs --healthy."
                .into(),
            models => format!("The limits come from the spread of {}.", count(models, "healthy model")),
        });
        if self.groups.iter().any(|group| group.untested) {
            let reason = match self.healthy_models {
                0 => "the old model passed none of its tests by more than its rounding noise.",
                _ => "its limit cannot be exceeded. More healthy models give narrower limits.",
            };
            remarks.push(format!("An untested group shows nothing: {reason}"));
        }
        for Resemblance {
            fault,
            mutant,
            overlap,
            ..
        } in &self.resembles
        {
            let fault = if fault.is_empty() {
                String::new()
            } else {
                format!(" ({fault})")
            };
            let mutant = terminal::name(mutant);
            remarks.push(format!(
                "The failures overlap {:.0}% with those of mutant {mutant}{fault}.",
                100.0 * overlap
            ));
        }
        remarks
    }

    /// A summary for a pull request or a CI job's page.
    pub fn to_markdown(&self) -> String {
        let row = |cells: [String; 6]| {
            format!(
                "| {} |\n",
                cells.map(|cell| Markdown(&cell).to_string()).join(" | ")
            )
        };
        let rows: String = self.groups.iter().map(|group| row(group.cells())).collect();
        let remarks: String = self
            .remarks()
            .iter()
            .map(|remark| format!("- {}\n", Markdown(remark)))
            .collect();
        let (headline, header) = (self.headline(), row(HEADER.map(String::from)));
        format!(
            "## {headline} in {}\n\n{header}|---|--:|--:|--:|--:|---|\n{rows}\n{remarks}",
            Markdown(&self.model)
        )
    }

    /// JUnit XML with a test case for each group. Single images are no cases, since healthy models fail some.
    pub fn to_junit(&self) -> String {
        let seconds = self.provenance.seconds;
        let all_tests: usize = self.groups.iter().map(|group| group.tests).sum();
        let case = |group: &TestGroup| {
            let message = format!(
                "{} of {} failed, and {} may",
                group.failed, group.tests, group.allowed
            );
            let outcome = if !group.passed() {
                format!(
                    r#"<failure message="{message}">{}</failure>"#,
                    Text(&self.remarks().join("\n"))
                )
            } else if group.untested {
                format!(r#"<skipped message="untested: {message}"/>"#)
            } else {
                format!("<system-out>{message}</system-out>")
            };
            // The groups run together, so they share the time by their sizes.
            let time = seconds * group.tests as f64 / all_tests as f64;
            let name = Text(&group.name);
            format!(
                "    <testcase classname=\"mutaug.verify\" name=\"{name}\" time=\"{time:.3}\">{outcome}</testcase>\n"
            )
        };
        let failures = self.groups.iter().filter(|group| !group.passed()).count();
        let skipped = self.groups.iter().filter(|group| group.untested).count();
        let counts = format!(
            r#"tests="{}" failures="{failures}" errors="0" time="{seconds:.3}""#,
            self.groups.len()
        );
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"{}\" {counts} skipped=\"{skipped}\">\n{}  </testsuite>\n</testsuites>\n",
            Text(&self.model),
            self.groups.iter().map(case).collect::<String>()
        )
    }
}

impl Display for Verification {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(
            f,
            "{} in {}.\n",
            self.headline(),
            terminal::name(&self.model)
        )?;
        let rows = [HEADER.map(String::from)]
            .into_iter()
            .chain(self.groups.iter().map(TestGroup::cells));
        for [name, tests, failed, healthy, allowed, verdict] in rows {
            writeln!(
                f,
                "{name:<24}{tests:>8}{failed:>8}{healthy:>9}{allowed:>9}  {verdict}"
            )?;
        }
        write!(f, "\n{}", self.remarks().join("\n"))
    }
}
