//! The third step of a run: what the judges make of the new images, and the controls.
//!
//! Everything here may see the judges, so nothing here may change the images.

use std::collections::BTreeMap;

use super::generate::Generated;
use super::harm::{self, BaselineSurvivors};
use super::prepare::PreparedRun;
use super::write::ReportBuilder;
use crate::Result;
use crate::config::Phase;
use crate::family::{Baselines, FamilyScores, HealthyJudges, MutantFamily, Outcomes, Searcher};
use crate::search::GeneratedTest;
use crate::stats::mean;

/// Enters the mutants and the controls in the report, and returns the outcomes of the images.
pub fn evaluate(
    run: &PreparedRun,
    generated: &Generated,
    results: &mut ReportBuilder,
) -> Result<Outcomes> {
    let saved = generated.accepted.iter().chain(&generated.rejected);
    let files = saved.clone().map(|image| image.file.clone()).collect();
    let images: Vec<GeneratedTest> = saved.map(|image| image.test.clone()).collect();
    let mut outcomes = Outcomes::new(files, generated.accepted.len());

    if let Some(instances) = &run.instances {
        let healthy = HealthyJudges::run(run.context, instances, &images)?;
        results.expected.healthy = healthy.failed_tests;
        outcomes.healthy_judges = healthy.on_images;
    }
    let baselines = match run.search_setup {
        Some(_) => Some(run.baselines(generated.accepted.len())?),
        None => None,
    };
    let mut responses = BTreeMap::new();
    let mut survivors = BaselineSurvivors::default();
    let mut evaluations = Vec::new();
    for family in run.families() {
        let mut targets = generated.targets.clone();
        targets.retain(|target| target.family == family.kind());
        let mut evaluation = family.evaluate(&images, &targets, &mut outcomes)?;
        if let Some(baselines) = &baselines {
            score_baselines(family, baselines, &mut evaluation.scores, &mut survivors)?;
        }
        responses.append(&mut evaluation.responses);
        evaluations.push((family, evaluation));
    }
    // The searches against placebos come last, since they can stop when the time is up.
    for (family, mut evaluation) in evaluations {
        if run.search_setup.is_some() {
            let searcher = Searcher {
                search: run.search(Phase::Placebos)?,
                strategy: &run.options.strategy()?,
            };
            family.test_placebos(Some(searcher), &mut evaluation, &mut outcomes)?;
        } else {
            family.test_placebos(None, &mut evaluation, &mut outcomes)?;
        }
        results.add_family(family.kind(), evaluation);
    }
    let report = &mut results.report;
    let survivors = baselines.map(|_| survivors);
    results.reference = harm::measure(run, generated, &responses, survivors, report)?;
    Ok(outcomes)
}

fn score_baselines(
    family: &dyn MutantFamily,
    baselines: &Baselines,
    scores: &mut FamilyScores,
    survivors: &mut BaselineSurvivors,
) -> Result<()> {
    let boundary = family.baseline_result(&baselines.boundary)?;
    scores.boundary_after = boundary.score;
    survivors.boundary.extend(boundary.survivors);

    let mut draws = Vec::new();
    for (images, survivors) in baselines.random.iter().zip(&mut survivors.random) {
        let random = family.baseline_result(images)?;
        draws.extend(random.score);
        survivors.extend(random.survivors);
    }
    scores.random_after = mean(draws);
    Ok(())
}
