//! Finds the outcomes of a run's images again, for a run that was stored without them. It searches for nothing.

use std::path::Path;

use crate::Result;
use crate::observer::Observer;
use crate::report::{Family, MutantReport, Report, Role, Verdict};
use crate::run::baseline::rounding_margin;
use crate::run::context::Context;
use crate::run::families::Chosen;
use crate::run::identity::Identity;
use crate::run::instances::Instances;
use crate::run::judging::healthy_judges;
use crate::run::outcomes::Outcomes;
use crate::run::pre::{Court, Plan};
use crate::run::settings::Settings;
use crate::run::stored::{Expectations, StoredImages, StoredMutants};
use crate::run::{post, version1};
use crate::search::Find;

/// Also completes the `report` and the expectations with what newer runs store.
pub fn rejudge(
    settings: &Settings,
    run: &Path,
    report: &mut Report,
    expected: &mut Expectations,
    stored: &StoredImages,
    observer: &dyn Observer,
) -> Result<(Identity, Outcomes)> {
    let context = &Context::open_unchecked(settings, observer)?;
    let identity = Identity::of(context.inputs())?;
    if let Some(change) = version1::change_since(context, &identity, run)? {
        return Err(change.refusal(settings, run));
    }
    observer
        .note("This run has not kept the outcomes of its images, so they are scored once more.");
    observer.stage("Judging", 0);
    let mut images = stored.load_accepted(context.inputs(), run)?;
    images.extend(stored.load_rejected(context.inputs(), run));
    let mut outcomes = Outcomes::new(
        images.iter().map(|image| image.file.clone()).collect(),
        stored.accepted.len(),
    );
    let finds: Vec<Find> = images.into_iter().map(|image| image.find).collect();
    outcomes.killers = post::killers(context, &StoredMutants::read(run)?, &finds)?;
    outcomes.placebos_killed_by_search = placebos_killed(report);

    let selected = Chosen::from(settings)?.pre;
    if let Some(instances) = Instances::open(context, selected.is_some())? {
        (expected.healthy, outcomes.healthy_judges) = healthy_judges(context, &instances, &finds)?;
        if let Some(selected) = selected {
            let plan = Plan::new(&instances, &selected)?;
            Court::new(context, &instances, &plan).record(report, &finds, &mut outcomes)?;
        }
        report.trained = instances.trained();
    }
    if let Some(search) = &mut report.search {
        search.control_images.get_or_insert(report.tests.generated);
        outcomes
            .pre_training_curve
            .clone_from(&search.pre_training_curve);
    }
    expected.noise = Some(rounding_margin(
        &context.subject,
        &context.tests,
        settings.random_seed(),
        observer,
    )?);
    Ok((identity, outcomes))
}

/// The post-training placebos that count as killed. The report does not say which of them a search of their own killed, so
/// all stay killed whatever is rejected.
fn placebos_killed(report: &Report) -> Vec<String> {
    let total = report
        .scores
        .post_training
        .as_ref()
        .map_or(0, |scores| scores.placebos_killed);
    let is_placebo = |mutant: &&MutantReport| {
        mutant.family == Family::PostTraining && mutant.role == Role::Placebo
    };
    let mut placebos: Vec<&MutantReport> = report.mutants.iter().filter(is_placebo).collect();
    placebos.retain(|placebo| placebo.after != Verdict::Survived);
    // One that the original tests killed shows no trace of a later kill, so those fill up the count.
    placebos.sort_by_key(|placebo| {
        placebo.before != Verdict::Survived && placebo.first_killer.is_none()
    });
    placebos
        .into_iter()
        .take(total)
        .map(|placebo| placebo.id.clone())
        .collect()
}
