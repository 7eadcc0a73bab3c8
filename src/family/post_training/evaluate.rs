//! The judges' side of the family: what the mutants, held-out ones included, make of new images.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::index;

use super::first_kills::FirstKills;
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
use crate::search::{GeneratedTest, as_tests};
use crate::seeding::generator;
use crate::stats::{Verdict, mean, mutant_score, score_from_sample};
use crate::subject::{Errand, Probe, Recording, Row, Tests, even_positions};

pub fn evaluate(
    family: &PostTraining,
    images: &[GeneratedTest],
    outcomes: &mut Outcomes,
) -> Result<Evaluation> {
    let context = family.context;
    let probes = match family.measures_harm {
        true => context.probes_of(images)?,
        false => Vec::new(),
    };
    let rows = match family.is_exact_on(images.len()) {
        true => on_every_image(family, images, &probes, outcomes)?,
        false => until_killed(family, images, &probes, outcomes)?,
    };
    let mut responses = BTreeMap::new();
    for (scored, mut row) in family
        .mutants
        .iter()
        .zip(rows)
        .filter(|_| family.measures_harm)
    {
        row.leads.resize(images.len(), None);
        let response = Response {
            on_tests: scored.row.leads.clone(),
            on_images: row.leads,
        };
        responses.insert(scored.mutant.id.clone(), response);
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

/// Runs each mutant on each image, and enters its killers in the `outcomes`.
fn on_every_image(
    family: &PostTraining,
    images: &[GeneratedTest],
    probes: &[Probe],
    outcomes: &mut Outcomes,
) -> Result<Vec<Row>> {
    let (subject, log) = (family.context.subject(), &family.context.log);
    let mutants = Vec::from_iter(family.mutants.iter().map(|scored| &scored.mutant));
    log.stage(stage::JUDGING, (mutants.len() * images.len()) as u64);
    let recording = family.recording(probes);
    let matrix = subject.matrix(&mutants, Tests::Framed(&as_tests(images)), recording, log)?;
    for (mutant, row) in mutants.iter().zip(&matrix.rows) {
        outcomes
            .killers
            .insert(mutant.id.clone(), row.killers().collect());
    }
    Ok(matrix.rows)
}

/// Runs each survivor until an image kills it, and enters its known killers in the `outcomes`.
fn until_killed(
    family: &PostTraining,
    images: &[GeneratedTest],
    probes: &[Probe],
    outcomes: &mut Outcomes,
) -> Result<Vec<Row>> {
    let log = &family.context.log;
    log.stage(stage::JUDGING, family.mutants.len() as u64);
    let (accepted, rejected) = images.split_at(outcomes.scored);
    let mut killers: Vec<BTreeSet<usize>> = Vec::new();
    let mut errands = Vec::new();
    for scored in &family.mutants {
        let is_known = |&image: &usize| accepted[image].origin.kills.contains(&scored.mutant.id);
        let known = BTreeSet::from_iter((0..accepted.len()).filter(is_known));
        let errand = Errand {
            surviving: (scored.needs_a_killer() && known.is_empty()).then_some(&scored.row),
            // A blatant fault shows enough on the tests.
            is_probed: scored.is_faulty() && scored.verdict.counts(),
        };
        errands.push((&scored.mutant, errand));
        killers.push(known);
    }
    let graded = Vec::from_iter((0..accepted.len()).filter(|&image| accepted[image].is_graded()));
    let required = even_positions(graded.len(), family.fewest_probed);
    let required = Vec::from_iter(required.into_iter().map(|nth| graded[nth]));
    let rows = family
        .first_kills(accepted)
        .rows(&errands, probes, &required, log)?;
    for (killers, row) in killers.iter_mut().zip(&rows) {
        killers.extend(row.killers());
    }

    // An undo can bring the rejected images back.
    let mut open = Vec::from_iter(0..family.mutants.len());
    open.retain(|&at| family.mutants[at].needs_a_killer() && killers[at].is_empty());
    let survivors = Vec::from_iter(open.iter().map(|&at| family.mutants[at].with_row()));
    let on_rejected = family.first_kills(rejected).of_survivors(&survivors, log)?;
    for (at, row) in open.into_iter().zip(on_rejected) {
        killers[at].extend(row.killers().map(|image| accepted.len() + image));
    }

    for (scored, killers) in family.mutants.iter().zip(killers) {
        let id = &scored.mutant.id;
        if scored.needs_a_killer() && !killers.is_empty() {
            outcomes.stopped_early.insert(id.clone());
        }
        outcomes
            .killers
            .insert(id.clone(), killers.into_iter().collect());
    }
    Ok(rows)
}

/// For the id of each of the `mutants`, the positions of the `images` that kill it.
pub fn killers(
    context: &Context,
    mutants: &[&Mutant],
    images: &[GeneratedTest],
    kill_margin: f32,
) -> Result<BTreeMap<String, Vec<usize>>> {
    let tests = as_tests(images);
    let subject = context.subject();
    let matrix = subject.matrix(
        mutants,
        Tests::Framed(&tests),
        Recording {
            kill_margin,
            probes: &[],
        },
        &context.muted(),
    )?;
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
        if scored.verdict == Verdict::Killed || row.is_killed() {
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

pub fn baseline_result(
    family: &PostTraining,
    images: &[GeneratedTest],
    max_mutants: usize,
) -> Result<BaselineResult> {
    let held_out = family.with_role(Role::HeldOut);
    let mut survivors = Vec::from_iter(held_out.filter(|scored| scored.verdict.counts()));
    let total = survivors.len();
    survivors.retain(|scored| scored.verdict == Verdict::Survived);
    let surviving = survivors.len();
    let rows = if family.is_exact_on(images.len()) {
        family.rows_on(&survivors, images)?
    } else {
        let context = family.context;
        let mut random = generator(context.random_seed, "survivors for a baseline");
        let mut sample =
            index::sample(&mut random, surviving, surviving.min(max_mutants)).into_vec();
        sample.sort_unstable();
        survivors = sample.into_iter().map(|at| survivors[at]).collect();
        let with_rows = Vec::from_iter(survivors.iter().map(|scored| scored.with_row()));
        FirstKills::of_baseline(context.subject(), images, family.kill_margin)
            .of_survivors(&with_rows, &context.log)?
    };
    let ids = survivors.iter().map(|scored| scored.mutant.id.clone());
    let kills = BTreeMap::from_iter(ids.zip(rows.iter().map(Row::is_killed)));
    Ok(BaselineResult {
        score: score_from_sample(total, surviving, kills.values().copied()),
        kills,
    })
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
        error_rate: Some(row.error_rate(context.predictions.at_stake_count())),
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
