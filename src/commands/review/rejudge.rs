//! Finds the outcomes of a run's images again, for a run that was stored without them. It searches
//! for nothing.

use std::path::Path;
use std::rc::Rc;

use crate::Result;
use crate::config::Options;
use crate::family::post_training::killers;
use crate::family::pre_training::PreTraining;
use crate::family::{Family, HealthyJudges, MutantReport, Outcomes};
use crate::mutate::Role;
use crate::mutate::post::Rounding;
use crate::observer::Observer;
use crate::open;
use crate::pipeline::{open_instances, plan_for};
use crate::report::Report;
use crate::search::{GeneratedTest, Panel};
use crate::stats::Verdict;
use crate::store::{Expectations, StoredImages, read_mutants};

/// Also completes the `report` and the expectations with what newer runs store.
pub fn rejudge(
    options: &Options,
    run: &Path,
    report: &mut Report,
    expected: &mut Expectations,
    stored: &StoredImages,
    observer: &dyn Observer,
) -> Result<Outcomes> {
    let context = &open::context_unchecked(options, open::Load::Run, observer)?;
    observer
        .note("This run has not kept the outcomes of its images, so they are scored once more.");
    observer.stage("Judging", 0);
    let mut saved = stored.load_accepted(&context.inputs, run)?;
    saved.extend(stored.load_rejected(&context.inputs, run));
    let files = saved.iter().map(|image| image.file.clone()).collect();
    let images: Vec<GeneratedTest> = saved.into_iter().map(|image| image.test).collect();

    let mut outcomes = Outcomes::new(files, stored.accepted.len());
    let mutants = read_mutants(run)?;
    outcomes.killers = killers(
        context,
        &Vec::from_iter(&mutants),
        &images,
        report.kill_margin,
    )?;
    outcomes.placebos_killed_by_search = placebos_killed(report);

    let families = open::families(options, &report.extensions)?;
    if let Some(instances) = open_instances(options, &families, context)? {
        let instances = Rc::new(instances);
        let healthy = HealthyJudges::run(context, &instances, &images)?;
        expected.healthy = healthy.failed_tests;
        outcomes.healthy_judges = healthy.on_images;
        let plan = plan_for(&instances, &families)?;
        if let Some(options) = families.pre_training {
            // Nothing is searched for, so no guides are needed.
            let no_guides = Panel::default();
            let family =
                PreTraining::new(context, instances.clone(), plan, no_guides, options, false);
            let mutants: Vec<MutantReport> = report.of(Family::PreTraining).cloned().collect();
            family.record_outcomes(&mutants, &report.operators, &images, &mut outcomes)?;
        }
        report.trained = instances.trained_count();
    }

    if let Some(search) = &report.search {
        outcomes.pre_training_curve = search.pre_training_curve.clone();
    }
    let rounding = Rounding::measure(
        report.placebo_bits,
        context.subject(),
        context.tests(),
        options.running.random_seed,
        observer,
    )?;
    expected.noise = Some(rounding.noise);
    Ok(outcomes)
}

/// The post-training placebos that count as killed. The report does not say which of them a search
/// of their own killed, so all stay killed whatever is rejected.
fn placebos_killed(report: &Report) -> Vec<String> {
    let Some(scores) = &report.scores.post_training else {
        return Vec::new();
    };
    let mut placebos: Vec<&MutantReport> = report
        .mutants
        .iter()
        .filter(|mutant| mutant.family == Family::PostTraining && mutant.role == Role::Placebo)
        .filter(|placebo| placebo.after != Verdict::Survived)
        .collect();
    // One that the original tests killed shows no trace of a later kill, so those fill up the
    // count.
    placebos.sort_by_key(|placebo| {
        placebo.before != Verdict::Survived && placebo.first_killer.is_none()
    });
    placebos
        .into_iter()
        .take(scores.placebos_killed)
        .map(|placebo| placebo.id.clone())
        .collect()
}
