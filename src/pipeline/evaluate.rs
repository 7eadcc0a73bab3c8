//! The third step of a run: what the judges make of the new images, and the controls.
//!
//! Everything here may see the judges, so nothing here may change the images.

use std::collections::BTreeMap;

use super::generated::Generated;
use super::harm::{BaselineKills, Harm};
use super::prepare::PreparedRun;
use super::write::ReportBuilder;
use crate::Result;
use crate::config::Phase;
use crate::family::{
    Baselines, Evaluation, Family, HealthyJudges, MarkPanel, MutantFamily, Outcomes, Survivor,
};
use crate::mutate::Role;
use crate::observer::{Observer, stage};
use crate::report::GateScores;
use crate::search::GeneratedTest;
use crate::stats::mean;

/// Random images kill little, so their survivors meet them all, and their score need only be known
/// to a few points. One survivor for this many passes of the budget meets them, and at least this
/// many.
const PASSES_PER_RANDOM_CONTROL: usize = 200;
const MIN_RANDOM_CONTROLS: usize = 16;

/// Enters the mutants and the controls in the report, and returns the outcomes of the images.
pub fn evaluate(
    run: &PreparedRun,
    generated: &Generated,
    results: &mut ReportBuilder,
) -> Result<Outcomes> {
    let files = generated.judged().map(|image| image.file.clone()).collect();
    let images = Vec::from_iter(generated.judged().map(|image| run.as_answered(&image.test)));
    let count = generated.tests().count();
    let mut outcomes = Outcomes::new(files, count);

    let mut evaluations = judge(
        run,
        &images,
        &generated.targets,
        &mut outcomes,
        &mut results.expected.healthy,
    )?;
    let mut responses = BTreeMap::new();
    for (_, evaluation) in &mut evaluations {
        responses.append(&mut evaluation.responses);
    }
    let harm = Harm::measure(run, generated, &responses)?;
    let mut kills = BaselineKills::default();
    if run.search_setup.is_some() {
        let mut marks = None;
        // Pass marks count whole images that are right.
        if run.context.subject().task.parts().is_none() {
            let panel = mark_panel(run, |id| harm.as_ref()?.drops.get(id).copied())?;
            outcomes.marks = Some(panel.with(&images)?);
            marks = Some((
                panel,
                results.report.scores.gate.insert(GateScores::default()),
            ));
        }
        kills = score_baselines(run, count, &mut evaluations, marks)?;
    }
    for (family, mut evaluation) in evaluations {
        if family.kind() == Family::PreTraining {
            evaluation.scores.trainings = run.instances.as_ref().and_then(|all| all.used_count());
        }
        results.report.add_family(family.kind(), evaluation);
    }
    if let Some(harm) = harm {
        harm.enter(&kills, &mut results.report, &run.context.log);
        results.reference = Some(harm.reference);
    }
    Ok(outcomes)
}

/// What each family's judges make of the `images`. `healthy` gets the original tests that each healthy
/// judge fails.
pub(super) fn judge<'a>(
    run: &'a PreparedRun,
    images: &[GeneratedTest],
    targets: &[Survivor],
    outcomes: &mut Outcomes,
    healthy: &mut Vec<Vec<usize>>,
) -> Result<Vec<(&'a dyn MutantFamily, Evaluation)>> {
    if let Some(instances) = &run.instances {
        let judges = HealthyJudges::run(run.context, instances, images)?;
        *healthy = judges.failed_tests;
        outcomes.healthy_judges = judges.on_images;
    }
    let mut evaluations = Vec::new();
    for family in run.families() {
        let mut targets = targets.to_vec();
        targets.retain(|target| target.family == family.kind());
        evaluations.push((family, family.evaluate(images, &targets, outcomes)?));
    }
    Ok(evaluations)
}

/// It has the mutants whose ids have a `drop_of` accuracy. With none, its marks rest on the margins.
pub(super) fn mark_panel<'a>(
    run: &'a PreparedRun,
    drop_of: impl Fn(&str) -> Option<f64>,
) -> Result<MarkPanel<'a>> {
    run.context.log.stage(stage::MARKING, 0);
    let mut mutants = Vec::new();
    for scored in run.edited_families().flat_map(|family| &family.mutants) {
        mutants.extend(drop_of(&scored.mutant.id).map(|drop| (scored, drop)));
    }
    MarkPanel::new(run.context, &mutants, run.mark_basis(), Role::HeldOut)
}

/// Makes the baselines, of `count` images each, and enters their scores in the `evaluations`, and
/// beside those of the pass `marks`.
pub(super) fn score_baselines(
    run: &PreparedRun,
    count: usize,
    evaluations: &mut [(&dyn MutantFamily, Evaluation)],
    mut marks: Option<(MarkPanel, &mut GateScores)>,
) -> Result<BaselineKills> {
    let search = run.search(Phase::Baselines)?;
    let mut kills = BaselineKills::default();
    let boundary = Baselines::boundary(&search, count)?;
    run.context.log.stage(stage::JUDGING_BASELINE, 0);
    for (family, evaluation) in &mut *evaluations {
        let result = family.baseline_result(&boundary, usize::MAX)?;
        evaluation.scores.boundary_after = result.score;
        kills.boundary.get_or_insert_default().extend(result.kills);
    }
    if let Some((panel, gate)) = &mut marks {
        gate.boundary_after = panel.caught_with(&boundary)?;
    }
    drop(boundary);

    let budget = run.options.search.sizing.budget(search.subject);
    let sample = budget.one_per(PASSES_PER_RANDOM_CONTROL, MIN_RANDOM_CONTROLS..=usize::MAX);
    let mut scores = vec![Vec::new(); evaluations.len()];
    Baselines::for_each_random_draw(&search, count, |images| {
        let mut of_draw = BTreeMap::new();
        let mut largest_gain: f64 = 0.0;
        for ((family, evaluation), scores) in evaluations.iter().zip(&mut scores) {
            let result = family.baseline_result(&images, sample)?;
            scores.extend(result.score);
            of_draw.extend(result.kills);
            let [before, _] = evaluation.scores.judged();
            if let Some((before, after)) = before.zip(mean(scores.iter().copied())) {
                largest_gain = largest_gain.max(after - before);
            }
        }
        if let Some((panel, gate)) = marks.as_mut().filter(|_| kills.random.is_empty()) {
            gate.random_after = panel.caught_with(&images)?;
        }
        kills.random.push(of_draw);
        Ok(largest_gain)
    })?;
    for ((_, evaluation), scores) in evaluations.iter_mut().zip(scores) {
        evaluation.scores.random_after = mean(scores);
    }
    Ok(kills)
}
