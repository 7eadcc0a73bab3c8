//! Which images of an earlier run keep their place, now that the model is another.
//!
//! Only targeted mutants have a say in it.

use std::collections::BTreeSet;
use std::path::Path;

use super::prepare::PreparedRun;
use crate::Result;
use crate::config::Phase;
use crate::family::post_training::killers;
use crate::mutate::Role;
use crate::search::{GeneratedTest, ImagePurpose, smallest_subset};
use crate::stats::Verdict;
use crate::store::StoredImages;

/// Every approved image stays. Of the others, those stay that spare the search some work.
pub fn choose(run: &PreparedRun, carried: &mut StoredImages, folder: &Path) -> Result<()> {
    let search = run.search(Phase::GradedImages)?;
    carried.bounds = search.bounds;
    let grades = run
        .harm
        .as_ref()
        .map(|harm| harm.real_margins.grades(search.least_margin));
    for image in &mut carried.accepted {
        let origin = &mut image.origin;
        let is_in_range = grades
            .as_ref()
            .is_some_and(|own| own.contains(&origin.margin));
        origin.purpose = match origin.purpose {
            ImagePurpose::Real => ImagePurpose::Real,
            ImagePurpose::Graded if is_in_range => ImagePurpose::Graded,
            _ => ImagePurpose::Kept,
        };
    }

    let barred = carried.barred_seeds();
    let saved = carried.load_accepted(&run.context.inputs, folder)?;
    let mut unmarked = Vec::from_iter(saved.into_iter().filter(|own| !own.report.approved));
    unmarked.retain(|own| !own.test.is_real());
    let offered = unmarked.iter().map(|own| own.test.clone()).filter(|own| {
        own.origin.margin >= search.least_margin && !barred.contains(&own.origin.seed)
    });
    let useful = useful(run, search.screened(offered.collect())?)?;
    unmarked.retain(|own| useful.iter().all(|test| test.image != own.test.image));

    let left_behind = BTreeSet::from_iter(unmarked.iter().map(|own| &own.file));
    carried
        .accepted
        .retain(|image| !left_behind.contains(&image.file));
    if let Some(from) = &mut carried.from {
        from.left_behind = left_behind.len();
    }
    Ok(())
}

/// The graded ones, and few others that kill all the targeted survivors which any of them does.
fn useful(run: &PreparedRun, images: Vec<GeneratedTest>) -> Result<Vec<GeneratedTest>> {
    let (mut useful, others): (Vec<_>, Vec<_>) =
        images.into_iter().partition(GeneratedTest::is_graded);
    let all = run.edited_families().flat_map(|family| &family.mutants);
    let targets =
        all.filter(|own| own.mutant.role == Role::Targeted && own.verdict == Verdict::Survived);
    let targets = Vec::from_iter(targets.map(|scored| &scored.mutant));
    let mut kills = vec![Vec::new(); others.len()];
    let killers = killers(run.context, &targets, &others, run.rule.margin)?;
    for (target, images) in killers.into_values().enumerate() {
        images
            .into_iter()
            .for_each(|image| kills[image].push(target));
    }
    useful.extend(
        smallest_subset(&kills)
            .into_iter()
            .map(|at| others[at].clone()),
    );
    Ok(useful)
}
