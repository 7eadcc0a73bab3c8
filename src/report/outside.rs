//! What a finished run makes of images that were made elsewhere.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::markup::{count, percent};
use super::{Figures, Finding, LabelValue, Report, Scores};

/// The result of [`judge`](crate::judge). It displays as a summary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    /// With the valid images alone, beside controls of their number.
    pub scores: Scores,
    /// What to make of those scores.
    pub findings: Vec<Finding>,
    /// The same with the unchecked images too, if there are any. Nothing shows that those deserve
    /// their labels, so these scores cannot be compared with a run's.
    pub with_unchecked: Option<Scores>,
    /// All of the set, but for the original tests.
    pub images: Vec<JudgedImage>,
    /// The number of those.
    pub original_tests: usize,
    #[serde(skip)]
    report: Report,
}

/// One image from elsewhere.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JudgedImage {
    /// Its path in its set, or else its row.
    pub name: String,
    /// Its own, or else its seed's.
    pub label: LabelValue,
    /// The position of the test that it was made from, if it names one.
    pub seed: Option<usize>,
    /// Whether it counts.
    pub admission: Admission,
    /// The first that it fails: `label-of-seed`, `resembles-seed`, `typical`, `differs-from-tests` or
    /// `second-opinion`.
    pub failed_check: Option<String>,
    /// By how much the model is right on it. Below the kill margin, it kills nothing.
    pub margin: f32,
    /// What the gate measured.
    pub figures: Figures,
}

/// What the validity gate makes of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Admission {
    /// It names its seed, and passes every check.
    Valid,
    /// It names its seed, and fails a check.
    Refused,
    /// It names no seed, so the gate cannot tell.
    Unchecked,
}

impl Judgement {
    /// The reports are the run's, with the valid images and with the unchecked ones too.
    pub(crate) fn new(
        images: Vec<JudgedImage>,
        original_tests: usize,
        report: Report,
        with_unchecked: Option<Report>,
    ) -> Self {
        Self {
            scores: report.scores.clone(),
            findings: report.findings_on_families(),
            with_unchecked: with_unchecked.map(|report| report.scores),
            images,
            original_tests,
            report,
        }
    }

    fn with(&self, admission: Admission) -> impl Iterator<Item = &JudgedImage> {
        self.images
            .iter()
            .filter(move |own| own.admission == admission)
    }

    fn write_admissions(&self, f: &mut Formatter) -> fmt::Result {
        let [valid, refused, unchecked] =
            [Admission::Valid, Admission::Refused, Admission::Unchecked]
                .map(|admission| self.with(admission).count());
        let all = count(self.images.len(), "image");
        writeln!(
            f,
            "Judged {all}: {valid} valid, {refused} refused by the gate, and {unchecked} unchecked."
        )?;
        if self.original_tests > 0 {
            writeln!(
                f,
                "Left out {}.",
                count(self.original_tests, "original test")
            )?;
        }
        let mut checks: BTreeMap<&str, usize> = BTreeMap::new();
        for check in self
            .images
            .iter()
            .filter_map(|own| own.failed_check.as_ref())
        {
            *checks.entry(check).or_default() += 1;
        }
        for (check, images) in checks {
            writeln!(f, "  {images} refused by the check {check}")?;
        }
        let margin = self.report.kill_margin;
        match self
            .with(Admission::Valid)
            .filter(|own| own.margin < margin)
            .count()
        {
            0 => Ok(()),
            narrow => writeln!(
                f,
                "On {narrow} of the valid ones, the model is not right by the kill margin of {margin:.3}, so they kill nothing."
            ),
        }
    }

    fn write_unchecked(&self, f: &mut Formatter, scores: &Scores) -> fmt::Result {
        write!(
            f,
            "\nThe unchecked images name no seed, so nothing shows that their labels are right. If they counted:"
        )?;
        let families = [
            ("in the trained model", &scores.post_training),
            ("in the release", &scores.release),
            ("in training", &scores.pre_training),
        ];
        for (place, scores) in families {
            let Some(scores) = scores else { continue };
            let [_, after] = scores.judged();
            let [after, random, boundary] =
                [after, scores.random_after, scores.boundary_after].map(percent);
            write!(
                f,
                "\n  {after} of unseen faults {place} (random control {random}, borderline {boundary})"
            )?;
        }
        Ok(())
    }
}

impl Display for Judgement {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.write_admissions(f)?;
        self.report.write_scores(f)?;
        for finding in &self.findings {
            write!(f, "\n{}", finding.text)?;
        }
        self.with_unchecked
            .iter()
            .try_for_each(|scores| self.write_unchecked(f, scores))
    }
}
