//! Treats further healthy instances as if they were a mutant. A kill there is a false one.

use super::PreTraining;
use crate::Result;
use crate::family::instances::Judges;
use crate::family::{Evaluation, Outcomes, Searcher};
use crate::observer::{Muted, Observer, stage};
use crate::search::{GeneratedTest, IMAGES_PER_TARGET, Panel, Quota, Search, against_instances};
use crate::seeding::generator;
use crate::stats::Verdict;

/// Adds the placebos to the `evaluation`, and what they make of the `images` to the `outcomes`.
pub fn evaluate(
    family: &PreTraining,
    images: &[GeneratedTest],
    evaluation: &mut Evaluation,
    outcomes: &mut Outcomes,
) -> Result<()> {
    for_each_placebo(family, stage::JUDGING, |id, _, judges| {
        let mut evaluator = family.evaluator.borrow_mut();
        let (report, judges) = evaluator.placebo_report(id, judges, images)?;
        evaluation.scores.placebos += 1;
        evaluation.scores.placebos_killed_before += usize::from(report.before == Verdict::Killed);
        evaluation.mutants.push(report);
        outcomes.mutant_judges.insert(id.into(), judges);
        Ok(())
    })
}

/// For the id of each placebo, whether the images of a search that is aimed at it kill it.
pub fn attack(family: &PreTraining, searcher: Searcher) -> Result<Vec<(String, bool)>> {
    let Searcher { search, strategy } = searcher;
    let search = Search {
        observer: &Muted(search.observer),
        ..search.as_control()
    };
    let mut verdicts = Vec::new();
    for_each_placebo(family, stage::PLACEBOS, |id, panel, judges| {
        let quota = Quota {
            name: id,
            images: IMAGES_PER_TARGET,
        };
        let images = against_instances(&search, strategy, &[quota], |_| Ok(panel.clone()), &[])?;
        let (report, _) = family
            .evaluator
            .borrow_mut()
            .placebo_report(id, judges, &images)?;
        verdicts.push((
            id.into(),
            report.after == Verdict::Killed && !images.is_empty(),
        ));
        Ok(())
    })?;
    Ok(verdicts)
}

/// Hands `take` the id, the guides and screens, and the judges of each placebo.
fn for_each_placebo(
    family: &PreTraining,
    stage: &str,
    mut take: impl FnMut(&str, &Panel, &Judges) -> Result<()>,
) -> Result<()> {
    let log = &family.context.log;
    let roles = &family.instances.roles;
    let count = family.options.placebos;
    if roles.spare.is_empty() {
        if count > 0 {
            log.note(&format!(
                "There are no pre-training placebos, which would need {} healthy instances.",
                2 * roles.total()
            ));
        }
        return Ok(());
    }
    log.stage("Training", roles.spare.len() as u64);
    let mut spares = family.instances.spares()?;
    log.stage(stage, count as u64);
    for index in 0..count {
        let mut random = generator(
            family.context.random_seed,
            &format!("retrained placebo {index}"),
        );
        let (panel, judges) = spares.draw_placebo(&mut random);
        take(&format!("retrained-placebo-{}", index + 1), &panel, &judges)?;
        log.advance(1);
    }
    Ok(())
}
