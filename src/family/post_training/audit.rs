//! Checks a sample of the survivors of adaptive scoring on every test, and widens that scoring until
//! the sample shows no miss.

use rand::seq::IndexedRandom;

use super::scorer::Scorer;
use crate::Result;
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::{Observer, stage};
use crate::seeding::generator;
use crate::subject::{Row, TestOrder};

/// One in this many of each role's survivors is audited at first, up to a limit. An audit costs as
/// much as the adaptive scoring of many mutants.
const SURVIVORS_PER_AUDIT: usize = 10;
const MAX_AUDITS_PER_ROLE: usize = 10;

/// Survivors of adaptive scoring that were then run on every test.
#[derive(Clone, Copy, Debug, Default)]
pub struct Audit {
    pub audited: usize,
    /// Those that a test kills after all.
    pub missed: usize,
}

/// The size of the first audit among this many `survivors` of one role.
pub fn first_sample(survivors: usize) -> usize {
    survivors
        .div_ceil(SURVIVORS_PER_AUDIT)
        .min(MAX_AUDITS_PER_ROLE)
}

/// Corrects the `rows` of the `mutants`.
pub fn audit(
    scorer: &Scorer,
    order: &TestOrder,
    mutants: &[Mutant],
    rows: &mut [Row],
) -> Result<Audit> {
    let context = scorer.context;
    let mut audit = Audit::default();
    // The roles are kept apart, so that no held-out mutant has a say in what is targeted.
    for role in [Role::Targeted, Role::HeldOut] {
        let survivors = |rows: &[Row]| {
            let mut survivors = Vec::from_iter(0..mutants.len());
            survivors.retain(|&at| mutants[at].role == role && rows[at].may_have_missed_a_kill());
            survivors
        };
        let mut random = generator(context.random_seed, &format!("audit {role:?}"));
        let mut count = first_sample(survivors(rows).len());
        let mut order = order.clone();
        while count > 0 {
            let mut chosen = Vec::from_iter(survivors(rows).sample(&mut random, count).copied());
            chosen.sort_unstable();
            let pairs = chosen.len() * context.tests().len();
            context.log.stage(stage::AUDITING, pairs as u64);
            scorer.exact().score_again(&chosen, mutants, rows)?;
            let missed = chosen.iter().filter(|&&at| rows[at].is_killed()).count();
            audit.audited += chosen.len();
            audit.missed += missed;
            if missed == 0 {
                break;
            }
            // The misses that are left after a widening are rarer, so the next sample is larger.
            count *= 2;
            order = order.widened();
            let wider = Scorer {
                order: Some(&order),
                memo: &scorer.memo.within(&format!("widened for {count}")),
                ..*scorer
            };
            wider.score_again(&survivors(rows), mutants, rows)?;
        }
    }
    Ok(audit)
}
