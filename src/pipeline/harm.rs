//! The part of a run that concerns harm: which tests are probed, how much accuracy each mutant
//! costs, and what `verify` will compare the next version with.

use std::collections::BTreeMap;

use super::generated::Generated;
use super::prepare::PreparedRun;
use crate::Result;
use crate::family::Family;
use crate::harm::{Estimator, Evidence, ImageProbe, KnownFault, Observation, Reference, Response};
use crate::observer::Observer;
use crate::report::{HarmReport, MutantReport, Report};
use crate::search::GeneratedTest;
use crate::stats::{Verdict, mean, score_from_sample};

/// For the ids of held-out survivors, whether each baseline's images kill them.
#[derive(Default)]
pub struct BaselineKills {
    pub boundary: Option<BTreeMap<String, bool>>,
    pub random: Vec<BTreeMap<String, bool>>,
}

/// What a run has measured of harm.
pub struct Harm {
    /// What `verify` compares the next version with.
    pub reference: Reference,
    /// The estimated loss of each post-training and release mutant, by its id.
    pub drops: BTreeMap<String, f64>,
    report: HarmReport,
}

impl Harm {
    /// `responses` holds those of the mutants, by their ids.
    pub fn measure(
        run: &PreparedRun,
        generated: &Generated,
        responses: &BTreeMap<String, Response>,
    ) -> Result<Option<Self>> {
        let Some(basis) = &run.harm else {
            return Ok(None);
        };
        let reference = reference(run, generated, responses)?;
        let accepted = Vec::from_iter(0..generated.tests().count());
        let in_use = reference.with_images(&accepted);
        let allowed_drop = run.options.harm.allowed_drop(&*run.context.subject().task);
        let estimator = Estimator::new(basis.real_margins, allowed_drop);

        let real = run.context.tests().real();
        let mut drops = BTreeMap::new();
        for scored in run.edited_families().flat_map(|family| &family.mutants) {
            let Some(response) = responses.get(&scored.mutant.id) else {
                continue;
            };
            if let Some(drop) = generated.on_pool.drop_of(run, &scored.mutant.id) {
                drops.insert(scored.mutant.id.clone(), drop);
                continue;
            }
            let response = response.with_images(&accepted);
            let drop = estimator.estimate(&Observation {
                pairs: in_use.pairs(&response),
                evidence: Evidence::Logits,
                count: scored.count(&real),
                outputs: None,
            });
            drops.insert(scored.mutant.id.clone(), drop.value);
        }
        let mut report = HarmReport::new(&basis.real_margins, &estimator, allowed_drop);
        if reference.margins.pool.is_some() {
            report.smallest_drop = report.smallest_drop.min(allowed_drop);
        }
        Ok(Some(Self {
            reference,
            drops,
            report,
        }))
    }

    /// Enters each mutant's loss and the harm in the `report`.
    pub fn enter(&self, baselines: &BaselineKills, report: &mut Report, log: &dyn Observer) {
        for mutant in &mut report.mutants {
            if mutant.family != Family::PreTraining {
                mutant.estimated_drop = self.drops.get(&mutant.id).copied();
            }
        }
        let mut harm = self.report.clone();
        if let Some(boundary) = &baselines.boundary {
            let harmful = Vec::from_iter(report.harmful(harm.allowed_drop));
            harm.boundary_after = share_caught(&harmful, boundary);
            let draws = baselines.random.iter();
            harm.random_after = mean(draws.filter_map(|draw| share_caught(&harmful, draw)));
        }
        for note in harm.notes(&self.reference.margins) {
            log.note(&note);
        }
        report.harm = Some(harm);
    }
}

fn share_caught(mutants: &[&MutantReport], kills: &BTreeMap<String, bool>) -> Option<f64> {
    let survivors = mutants
        .iter()
        .filter(|mutant| mutant.before == Verdict::Survived);
    let sample = survivors
        .clone()
        .filter_map(|mutant| kills.get(&mutant.id).copied());
    score_from_sample(mutants.len(), survivors.count(), sample)
}

fn reference(
    run: &PreparedRun,
    generated: &Generated,
    responses: &BTreeMap<String, Response>,
) -> Result<Reference> {
    let context = run.context;
    let saved = generated.judged();
    let tests: Vec<GeneratedTest> = saved
        .clone()
        .map(|image| run.as_answered(&image.test))
        .collect();
    let images = saved.zip(context.probes_of(&tests)?);
    let images = images.map(|(image, probe)| ImageProbe {
        file: image.file.clone(),
        is_graded: image.test.is_graded(),
        probe,
    });

    let mut faults = Vec::new();
    for scored in run.release.iter().flat_map(|family| &family.mutants) {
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
    let mut reference = Reference {
        images: images.collect(),
        faults,
        ..context.reference(run.probes())
    };
    // Healthy models' limits are for retrainings, so `verify` must know a conversion by its answers.
    if run.instances.is_some() {
        context.add_known_faults(&mut reference, run.options.search.sizing)?;
    }
    Ok(reference)
}
