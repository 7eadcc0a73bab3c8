//! Treats further healthy instances as if they were a mutant. A kill there is a false one.

use super::PreTraining;
use crate::Result;
use crate::family::{Evaluation, Searcher};
use crate::observer::{Muted, Observer, stage};
use crate::search::{GeneratedTest, IMAGES_PER_TARGET, Panel, Quota, Search, against_instances};
use crate::seeding::generator;
use crate::stats::Verdict;

/// Adds the placebos to the `evaluation`, each after a search of its own if there is a `searcher`.
pub fn test(
    family: &PreTraining,
    searcher: Option<Searcher>,
    evaluation: &mut Evaluation,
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

    // All searches come before the verdicts, so that the verdicts take none of their time.
    log.stage(stage::PLACEBOS_RETRAINED, count as u64);
    let mut placebos = Vec::new();
    for index in 0..count {
        let name = format!("retrained placebo {index}");
        let mut random = generator(family.context.random_seed, &name);
        let (panel, judges) = spares.draw_placebo(&mut random);
        let images = match searcher {
            Some(searcher) => search_against(searcher, &name, &panel, count - index)?,
            None => Vec::new(),
        };
        placebos.push((judges, images));
        log.advance(1);
    }

    let mut evaluator = family.evaluator.borrow_mut();
    for (index, (judges, images)) in placebos.iter().enumerate() {
        let id = format!("retrained-placebo-{}", index + 1);
        let report = evaluator.placebo_report(&id, judges, images)?;
        let scores = &mut evaluation.scores;
        scores.placebos += 1;
        if report.before == Verdict::Killed {
            scores.placebos_killed_before += 1;
        }
        if report.after == Verdict::Killed && !images.is_empty() {
            scores.placebos_killed += 1;
        }
        evaluation.mutants.push(report);
    }
    Ok(())
}

/// The time that is left is shared equally among the `placebos_left`.
fn search_against(
    searcher: Searcher,
    name: &str,
    panel: &Panel,
    placebos_left: usize,
) -> Result<Vec<GeneratedTest>> {
    let Searcher { search, strategy } = searcher;
    let search = Search {
        observer: &Muted(search.observer),
        ..search.as_control().with_time_share(placebos_left)
    };
    let quota = Quota {
        name,
        images: IMAGES_PER_TARGET,
    };
    against_instances(&search, strategy, &[quota], |_| Ok(panel.clone()), &[])
}
