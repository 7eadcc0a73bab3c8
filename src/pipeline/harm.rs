//! The part of a run that concerns harm: which tests are probed, how much accuracy each mutant
//! costs, and what `verify` will compare the next version with.

use std::collections::{BTreeMap, BTreeSet};

use super::generated::Generated;
use super::prepare::PreparedRun;
use crate::Result;
use crate::family::Family;
use crate::harm::{
    Estimator, Flips, ImageProbe, KnownFault, Observed, Reference, Response, WeightSample,
};
use crate::observer::Observer;
use crate::report::{HarmReport, MutantReport, Report};
use crate::search::GeneratedTest;
use crate::stats::{mean, share};
use crate::subject::Row;

/// The ids of the held-out mutants that survive the tests with the images of each baseline.
#[derive(Default)]
pub struct BaselineSurvivors {
    pub boundary: BTreeSet<String>,
    pub random: Vec<BTreeSet<String>>,
}

/// Enters each mutant's loss and the harm in the `report`, and returns the reference for `verify`.
/// `responses` holds those of the mutants, by their ids.
pub fn measure(
    run: &PreparedRun,
    generated: &Generated,
    responses: &BTreeMap<String, Response>,
    survivors: Option<BaselineSurvivors>,
    report: &mut Report,
) -> Result<Option<Reference>> {
    let Some(basis) = &run.harm else {
        return Ok(None);
    };
    let reference = reference(run, generated, responses)?;
    let accepted = Vec::from_iter(0..generated.accepted.len());
    let in_use = reference.with_images(&accepted);
    let estimator = Estimator::new(&in_use, basis.real_margins);

    let mut drops = BTreeMap::new();
    for family in run.edited_families() {
        // After adaptive scoring, a family has fewer probes, and some mutants have met no new
        // image.
        let with_images = Reference {
            tests: family.probes.clone(),
            faults: Vec::new(),
            ..in_use.clone()
        };
        let without_images = with_images.with_images(&[]);
        for scored in &family.mutants {
            let Some(response) = responses.get(&scored.mutant.id) else {
                continue;
            };
            let (probes, images) = match response.on_images.is_empty() {
                true => (&without_images, &[][..]),
                false => (&with_images, &accepted[..]),
            };
            let response = response.with_images(images);
            let (flips, tests) = flips_among(&scored.row);
            let estimator = estimator.with_probes_of(probes);
            let drop = estimator.estimate_from_sample(Observed::Scores(&response), flips, tests);
            drops.insert(&scored.mutant.id, drop.value);
        }
    }
    for mutant in &mut report.mutants {
        if mutant.family != Family::PreTraining {
            mutant.estimated_drop = drops.get(&mutant.id).copied();
        }
    }

    let allowed_drop = run.options.allowed_drop;
    let mut harm = HarmReport::new(&basis.real_margins, &estimator, allowed_drop);
    if let Some(BaselineSurvivors { boundary, random }) = survivors {
        let harmful = Vec::from_iter(report.harmful(allowed_drop));
        harm.boundary_after = share_caught(&harmful, &boundary);
        harm.random_after = mean(
            random
                .iter()
                .filter_map(|draw| share_caught(&harmful, draw)),
        );
    }
    for note in harm.notes(&reference.margins) {
        run.context.log.note(&note);
    }
    report.harm = Some(harm);
    Ok(Some(reference))
}

/// A mutant's flips, and the number of tests among which they were counted.
fn flips_among(row: &Row) -> (Flips, usize) {
    let (broken, fixed, tests) = match row.estimate {
        Some(estimate) => (estimate.sampled_kills, 0, estimate.sampled),
        None => (row.kill_count(), row.fixes, row.tests_met),
    };
    (Flips { broken, fixed }, tests)
}

fn share_caught(mutants: &[&MutantReport], survivors: &BTreeSet<String>) -> Option<f64> {
    share(mutants.iter().map(|mutant| !survivors.contains(&mutant.id)))
}

fn reference(
    run: &PreparedRun,
    generated: &Generated,
    responses: &BTreeMap<String, Response>,
) -> Result<Reference> {
    let context = run.context;
    let model = &context.subject().model;
    let saved = generated.accepted.iter().chain(&generated.rejected);
    let tests: Vec<GeneratedTest> = saved.clone().map(|image| image.test.clone()).collect();
    let images = saved.zip(context.probes_of(&tests)?);
    let images = images.map(|(image, probe)| ImageProbe {
        file: image.file.clone(),
        is_graded: image.test.is_graded(),
        probe,
    });

    let mut faults = Vec::new();
    // A run that only scores stores no reference, so its release faults may lack some probes.
    let release = run
        .release
        .iter()
        .filter(|family| family.probes == run.probes());
    for scored in release.flat_map(|family| &family.mutants) {
        let mutant = &scored.mutant;
        if let Some(response) = responses.get(&mutant.id).filter(|_| scored.is_faulty()) {
            faults.push(KnownFault {
                id: mutant.id.clone(),
                operator: mutant.operator.clone(),
                strength: mutant.strength.clone(),
                response: response.clone(),
            });
        }
    }
    Ok(Reference {
        outputs: model.graph.output_size(),
        head: model.head,
        margins: context.test_margins(),
        tests: run.probes().to_vec(),
        images: images.collect(),
        faults,
        weights: WeightSample::of(&model.graph),
    })
}
