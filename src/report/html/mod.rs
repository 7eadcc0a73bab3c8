//! report.html: one file that loads nothing, and that needs its script only to save a review.

mod answer;
mod gallery;
mod weaknesses;

use std::fmt::{self, Display, Formatter};

use mutaug_datasets::Image;

use super::Report;
use super::markup::{Text, count};

pub struct Page<'a> {
    pub report: &'a Report,
    /// The seed and the new image for each of the report's images.
    pub pairs: &'a [[&'a Image; 2]],
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let report = self.report;
        let model = std::path::Path::new(&report.model.path)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        write!(
            f,
            r#"<!doctype html><html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,"><title>mutaug: {model}</title><style>{style}</style></head><body>
<header><h1>How well do the tests guard {model}?</h1><p class="quiet">{tests}, of which the model passes {accuracy:.1}%.
A mutant is a copy of the model with one injected fault. The tests kill it if they tell it from the healthy model.</p></header>"#,
            model = Text(&model),
            style = include_str!("style.css"),
            tests = count(report.tests.original, "original test"),
            accuracy = 100.0 * report.model.accuracy,
        )?;
        answer::scores(f, report)?;
        answer::growth(f, report)?;
        weaknesses::heat_map(f, report)?;
        weaknesses::operators(f, report)?;
        weaknesses::classes(f, report)?;
        weaknesses::survivors(f, report)?;
        gallery::write(f, report, self.pairs)?;
        about(f, report)?;
        write!(
            f,
            "<script>{}</script></body></html>",
            include_str!("review.js")
        )
    }
}

fn about(f: &mut Formatter, report: &Report) -> fmt::Result {
    write!(f, "<h2>About this run</h2><ul>")?;
    report
        .notes
        .iter()
        .try_for_each(|note| write!(f, "<li>{}", Text(note)))?;
    let seconds: f64 = report.timings.iter().map(|timing| timing.seconds).sum();
    write!(
        f,
        "<li>It took {seconds:.0} s on {} ({}).",
        Text(&report.device.backend),
        Text(&report.device.name)
    )?;
    write!(
        f,
        "<li>config.toml holds its settings, and report.json all its results.</ul>"
    )?;
    if report.not_applicable.is_empty() {
        return Ok(());
    }
    write!(
        f,
        "<details><summary>{} did not apply</summary><ul>",
        count(report.not_applicable.len(), "operator")
    )?;
    report
        .not_applicable
        .iter()
        .try_for_each(|item| write!(f, "<li>{}: {}", Text(&item.operator), Text(&item.reason)))?;
    write!(f, "</ul></details>")
}

/// A table whose cells are all text.
fn table<const N: usize>(
    f: &mut Formatter,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    write!(f, r#"<div class="scroll"><table><thead><tr>"#)?;
    header
        .iter()
        .try_for_each(|name| write!(f, "<th>{}", Text(name)))?;
    write!(f, "</thead>")?;
    for row in rows {
        write!(f, "<tr>")?;
        row.iter()
            .try_for_each(|cell| write!(f, "<td>{}", Text(cell)))?;
    }
    write!(f, "</table></div>")
}
