//! The judges' side of the family: what the mutants, held-out ones included, make of new images.

use std::collections::{BTreeMap, BTreeSet};

use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::context::Context;
use crate::family::outcomes::Outcomes;
use crate::family::results::{Family, FamilyScores, LayerReport, MutantReport};
use crate::family::{BaselineResult, Evaluation, Evidence, Survivor};
use crate::harm::Response;
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::{Observer, stage};
use crate::parallel::side_by_side;
use crate::search::{GeneratedTest, as_tests};
use crate::stats::{Verdict, mean, mutant_score};
use crate::subject::{OriginalPredictions, TestOrder, Tests};

/// A baseline's images are run this many at a time, and a mutant is left out once it is killed.
const BASELINE_BATCH: usize = 32;

pub fn evaluate(
    family: &PostTraining,
    images: &[GeneratedTest],
    outcomes: &mut Outcomes,
) -> Result<Evaluation> {
    let context = family.context;
    let mut mutants = Vec::new();
    for scored in &family.mutants {
        mutants.extend(family.meets_new_images(scored).then_some(&scored.mutant));
    }
    context
        .log
        .stage(stage::JUDGING, (mutants.len() * images.len()) as u64);
    let measures_harm = !family.probes.is_empty();
    let probes = if measures_harm {
        context.probes_of(images)?
    } else {
        Vec::new()
    };
    let tests = as_tests(images);
    let subject = context.subject();
    let matrix =
        subject.matrix_with_leads(&mutants, Tests::Framed(&tests), &probes, &context.log)?;
    let mut responses = BTreeMap::new();
    let mut rows = matrix.rows.into_iter();
    for scored in &family.mutants {
        let row = family.meets_new_images(scored).then(|| rows.next());
        let row = row.flatten().unwrap_or_default();
        let id = &scored.mutant.id;
        outcomes.killers.insert(id.clone(), row.killers().collect());
        if measures_harm {
            let response = Response {
                on_tests: scored.row.leads.clone(),
                on_images: row.leads,
            };
            responses.insert(id.clone(), response);
        }
    }

    let reports: Vec<MutantReport> = family
        .mutants
        .iter()
        .map(|scored| mutant_report(context, family.kind, scored))
        .collect();
    let graph = &context.subject().model.graph;
    let layers = family.sites.iter().map(|site| LayerReport::of(site, graph));
    Ok(Evaluation {
        scores: scores_before(context, &reports),
        mutants: reports,
        layers: layers.collect(),
        operators: Vec::new(),
        not_applicable: family.not_applicable.clone(),
        responses,
    })
}

/// For the id of each of the `mutants`, the positions of the `images` that kill it.
pub fn killers(
    context: &Context,
    mutants: &[&Mutant],
    images: &[GeneratedTest],
) -> Result<BTreeMap<String, Vec<usize>>> {
    let tests = as_tests(images);
    let subject = context.subject();
    let matrix = subject.matrix(mutants, Tests::Framed(&tests), &context.muted())?;
    let mut killers = BTreeMap::new();
    for (mutant, row) in mutants.iter().zip(matrix.rows) {
        killers.insert(mutant.id.clone(), row.killers().collect());
    }
    Ok(killers)
}

pub fn kills(family: &PostTraining, mutants: &[Survivor], evidence: Evidence) -> Result<Vec<bool>> {
    let Evidence::TestsWith(images) = evidence else {
        // These mutants need no training set: the probes have set the equivalent ones aside.
        return Ok(vec![true; mutants.len()]);
    };
    let scored = family.named(mutants);
    let mut killed = BTreeSet::new();
    for (scored, row) in scored.iter().zip(family.rows_on(&scored, images)?) {
        if scored.verdict == Verdict::Killed || row.kill_count() > 0 {
            killed.insert(&scored.mutant.id);
        }
    }
    let verdicts = mutants.iter().map(|mutant| killed.contains(&mutant.id));
    Ok(verdicts.collect())
}

/// The held-out score on the original tests, and then with each further one of the `images`.
pub fn held_out_curve(family: &PostTraining, images: &[GeneratedTest]) -> Result<Vec<f64>> {
    let (killed, survivors): (Vec<&ScoredMutant>, Vec<&ScoredMutant>) = family
        .with_role(Role::HeldOut)
        .filter(|scored| scored.verdict.counts())
        .partition(|scored| scored.verdict == Verdict::Killed);
    let total = killed.len() + survivors.len();
    if total == 0 {
        return Ok(Vec::new());
    }
    let first_killers: Vec<usize> = family
        .rows_on(&survivors, images)?
        .iter()
        .filter_map(|row| row.killers().next())
        .collect();
    let mut curve = Vec::new();
    for added in 0..=images.len() {
        let gained = first_killers.iter().filter(|&&image| image < added).count();
        curve.push((killed.len() + gained) as f64 / total as f64);
    }
    Ok(curve)
}

pub fn baseline_result(family: &PostTraining, images: &[GeneratedTest]) -> Result<BaselineResult> {
    let held_out = family.with_role(Role::HeldOut);
    let mut survivors: Vec<&ScoredMutant> =
        held_out.filter(|scored| scored.verdict.counts()).collect();
    let total = survivors.len();
    survivors.retain(|scored| scored.verdict == Verdict::Survived);
    if family.is_adaptive {
        let mut is_killed = killed_adaptively(family.context, &survivors, images)?.into_iter();
        survivors.retain(|_| is_killed.next() == Some(false));
    } else {
        for batch in images.chunks(BASELINE_BATCH) {
            let mut rows = family.rows_on(&survivors, batch)?.into_iter();
            survivors.retain(|_| rows.next().is_some_and(|row| row.kill_count() == 0));
        }
    }
    let ids = survivors.iter().map(|scored| scored.mutant.id.clone());
    Ok(BaselineResult {
        score: (total > 0).then(|| (total - survivors.len()) as f64 / total as f64),
        survivors: ids.collect(),
    })
}

/// Whether one of the `images` kills each of the `survivors`.
fn killed_adaptively(
    context: &Context,
    survivors: &[&ScoredMutant],
    images: &[GeneratedTest],
) -> Result<Vec<bool>> {
    let subject = context.subject();
    let framed = as_tests(images);
    let tests = Tests::Framed(&framed);
    let predictions =
        OriginalPredictions::of_right_answers(images.iter().map(|image| image.origin.margin));
    let order = TestOrder::new(subject, tests, &predictions);
    // A mutant that changed nothing on the original tests has shown no reach.
    let reach_of = |scored: &ScoredMutant| match scored.row.changed {
        true => scored.row.reach,
        false => f32::MAX,
    };
    let mut candidates = survivors.to_vec();
    candidates.retain(|scored| order.is_within(reach_of(scored)));
    let mutants = Vec::from_iter(candidates.iter().map(|scored| &scored.mutant));
    let reaches = Vec::from_iter(candidates.iter().map(|scored| reach_of(scored)));
    let by_group = side_by_side(
        &subject.groups(&mutants),
        subject.max_side_by_side(),
        |group| {
            let reaches = &reaches[group.clone()];
            let group = subject.group(&mutants[group.clone()])?;
            group.is_killed(&order, reaches, &context.muted())
        },
    )?;
    let killed = mutants.iter().zip(by_group.concat());
    let killed = BTreeSet::from_iter(
        killed.filter_map(|(mutant, is_killed)| is_killed.then_some(&mutant.id)),
    );
    Ok(survivors
        .iter()
        .map(|scored| killed.contains(&scored.mutant.id))
        .collect())
}

fn mutant_report(context: &Context, family: Family, scored: &ScoredMutant) -> MutantReport {
    let ScoredMutant {
        mutant,
        row,
        verdict,
    } = scored;
    MutantReport {
        layer: Some(mutant.layer.clone()),
        strength: mutant.strength.clone(),
        error_rate: Some(row.error_rate(context.predictions.right_count())),
        classes_before: row.killed_classes(context.tests().labels()),
        unlisted_classes: row.estimate.map(|estimate| estimate.further_classes),
        ..MutantReport::new(&mutant.id, family, &mutant.operator, mutant.role, *verdict)
    }
}

/// The scores on the original tests.
fn scores_before(context: &Context, reports: &[MutantReport]) -> FamilyScores {
    let counted = reports
        .iter()
        .filter(|report| report.role != Role::Placebo && report.before.counts());
    let labels = context.tests().labels();
    let classes: BTreeSet<usize> = labels.iter().filter_map(|label| label.class()).collect();
    let class_wise = if classes.is_empty() {
        None
    } else {
        let shares = counted
            .clone()
            .map(|report| report.share_of_classes(&report.classes_before, classes.len()));
        mean(shares)
    };
    let placebos_killed =
        verdicts(reports, Role::Placebo).filter(|&verdict| verdict == Verdict::Killed);
    FamilyScores {
        before: mutant_score(verdicts(reports, Role::Targeted)),
        held_out_before: mutant_score(verdicts(reports, Role::HeldOut)),
        placebos: verdicts(reports, Role::Placebo).count(),
        placebos_killed_before: placebos_killed.count(),
        class_wise_before: class_wise,
        error_rate: mean(counted.filter_map(|report| report.error_rate)),
        ..FamilyScores::default()
    }
}

fn verdicts(reports: &[MutantReport], role: Role) -> impl Iterator<Item = Verdict> {
    reports
        .iter()
        .filter(move |report| report.role == role)
        .map(|report| report.before)
}
