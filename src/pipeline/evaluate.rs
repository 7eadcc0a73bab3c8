//! The third step of a run: what the judges make of the new images, and the controls.
//!
//! Everything here may see the judges, so nothing here may change the images.

use std::collections::{BTreeMap, BTreeSet};

use super::generated::Generated;
use super::harm::{self, BaselineSurvivors};
use super::prepare::PreparedRun;
use super::write::ReportBuilder;
use crate::Result;
use crate::config::Phase;
use crate::family::{Baselines, Evaluation, HealthyJudges, MutantFamily, Outcomes, Searcher};
use crate::observer::{Observer, stage};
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
    let mut responses = BTreeMap::new();
    let mut evaluations = Vec::new();
    for family in run.families() {
        let mut targets = generated.targets.clone();
        targets.retain(|target| target.family == family.kind());
        let mut evaluation = family.evaluate(&images, &targets, &mut outcomes)?;
        responses.append(&mut evaluation.responses);
        evaluations.push((family, evaluation));
    }
    let survivors = match run.search_setup {
        Some(_) => Some(score_baselines(
            run,
            generated.accepted.len(),
            &mut evaluations,
        )?),
        None => None,
    };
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
    results.reference = harm::measure(run, generated, &responses, survivors, report)?;
    Ok(outcomes)
}

/// Makes the baselines, of `count` images each, and enters their scores in the `evaluations`.
fn score_baselines(
    run: &PreparedRun,
    count: usize,
    evaluations: &mut [(&dyn MutantFamily, Evaluation)],
) -> Result<BaselineSurvivors> {
    let search = run.search(Phase::Baselines)?;
    let mut survivors = BaselineSurvivors::default();
    let boundary = Baselines::boundary(&search, count)?;
    run.context.log.stage(stage::JUDGING_BASELINE, 0);
    for (family, evaluation) in &mut *evaluations {
        let result = family.baseline_result(&boundary)?;
        evaluation.scores.boundary_after = result.score;
        survivors.boundary.extend(result.survivors);
    }
    drop(boundary);

    let mut scores = vec![Vec::new(); evaluations.len()];
    Baselines::for_each_random_draw(&search, count, |images| {
        let mut of_draw = BTreeSet::new();
        for ((family, _), scores) in evaluations.iter().zip(&mut scores) {
            let result = family.baseline_result(&images)?;
            scores.extend(result.score);
            of_draw.extend(result.survivors);
        }
        survivors.random.push(of_draw);
        Ok(())
    })?;
    for ((_, evaluation), scores) in evaluations.iter_mut().zip(scores) {
        evaluation.scores.random_after = mean(scores);
    }
    Ok(survivors)
}
