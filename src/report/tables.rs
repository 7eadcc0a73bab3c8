//! The CSV files of a run.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::ImageReport;
use crate::Result;
use crate::family::Context;
use crate::family::post_training::PostTraining;
use crate::files::csv_table;
use crate::search::smallest_subset;
use crate::stats::Verdict;

const MANIFEST_HEADER: [&str; 20] = [
    "file",
    "label",
    "seed",
    "recipe",
    "margin",
    "distance",
    "class_ratio",
    "nearest",
    "brightness",
    "contrast",
    "range",
    "roughness",
    "kills",
    "purpose",
    "must_pass",
    "change",
    "seed_name",
    "name_in_set",
    "approved",
    "needs_look",
];
const RANKING_HEADER: [&str; 7] = [
    "test",
    "label",
    "right",
    "margin",
    "kills",
    "kscore1",
    "sufficient",
];

/// One row for each generated image.
pub fn manifest(images: &[ImageReport]) -> Result<Vec<u8>> {
    csv_table(&MANIFEST_HEADER, images.iter().map(manifest_row))
}

fn manifest_row(image: &ImageReport) -> Vec<String> {
    let figures = &image.figures;
    let class_ratio = figures.class_ratio.map(|ratio| ratio.to_string());
    vec![
        image.file.clone(),
        image.label.to_string(),
        image.seed.to_string(),
        image.recipe.clone(),
        image.margin.to_string(),
        figures.distance.to_string(),
        class_ratio.unwrap_or_default(),
        figures.nearest.to_string(),
        figures.brightness.to_string(),
        figures.contrast.to_string(),
        figures.range.to_string(),
        figures.roughness.to_string(),
        image.kills.len().to_string(),
        image.purpose.name().into(),
        image.must_pass.to_string(),
        image.change.clone(),
        image.seed_name.clone().unwrap_or_default(),
        image.name_in_set.clone().unwrap_or_default(),
        image.approved.to_string(),
        image.needs_look.to_string(),
    ]
}

/// The outcome matrix: for each post-training mutant, the original tests that kill it.
pub fn kills(family: &PostTraining) -> Result<Vec<u8>> {
    let rows = family.mutants.iter().map(|scored| {
        let killers: Vec<String> = scored.row.killers().map(|test| test.to_string()).collect();
        let count = killers.len().to_string();
        vec![scored.mutant.id.clone(), count, killers.join(" ")]
    });
    csv_table(&["mutant", "count", "tests"], rows)
}

/// The original tests, ranked by the post-training mutants that they kill.
pub struct Ranking {
    pub table: Vec<u8>,
    /// The size of a small subset of the tests that kills the same mutants as all of them.
    pub sufficient: usize,
}

pub fn ranking(context: &Context, family: &PostTraining) -> Result<Ranking> {
    let labels = context.tests().labels();
    let faulty = family.mutants.iter().filter(|scored| scored.is_faulty());
    let faulty_count = faulty.clone().count().max(1);
    let killed = faulty.filter(|scored| scored.verdict == Verdict::Killed);
    let mut kills_by_test = vec![Vec::new(); labels.len()];
    for (mutant, scored) in killed.enumerate() {
        for test in scored.row.killers() {
            kills_by_test[test].push(mutant);
        }
    }
    let sufficient: BTreeSet<usize> = smallest_subset(&kills_by_test).into_iter().collect();

    let mut tests: Vec<usize> = (0..labels.len()).collect();
    tests.sort_by_key(|&test| Reverse(kills_by_test[test].len()));
    let rows = tests.into_iter().map(|test| {
        let kscore1 = f64::from(family.disagreements[test]) / faulty_count as f64;
        vec![
            test.to_string(),
            labels[test].to_string(),
            context.predictions.right[test].to_string(),
            context.predictions.margins[test].to_string(),
            kills_by_test[test].len().to_string(),
            kscore1.to_string(),
            sufficient.contains(&test).to_string(),
        ]
    });
    Ok(Ranking {
        table: csv_table(&RANKING_HEADER, rows)?,
        sufficient: sufficient.len(),
    })
}

/// `scores` has a KScore2 for each time step of each test.
pub fn kscore2(scores: &[Vec<impl ToString>]) -> Result<Vec<u8>> {
    let mut rows = Vec::new();
    for (test, steps) in scores.iter().enumerate() {
        for (step, score) in steps.iter().enumerate() {
            rows.push(vec![test.to_string(), step.to_string(), score.to_string()]);
        }
    }
    csv_table(&["test", "step", "kscore2"], rows)
}
