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
    let survivors = |role: Role, rows: &[Row]| {
        let mut survivors = Vec::from_iter(0..mutants.len());
        survivors.retain(|&at| mutants[at].role == role && rows[at].may_have_missed_a_kill());
        survivors
    };
    // Each role has its own samples, so that no held-out mutant has a say in what is targeted.
    let mut open = Vec::from([Role::Targeted, Role::HeldOut].map(|role| {
        let random = generator(context.random_seed, &format!("audit {role:?}"));
        (role, first_sample(survivors(role, rows).len()), random)
    }));
    let mut audit = Audit::default();
    let mut order = order.clone();
    for round in 1.. {
        let mut chosen = Vec::new();
        for (role, count, random) in &mut open {
            chosen.extend(survivors(*role, rows).sample(random, *count));
            // The misses that are left after a widening are rarer, so the next sample is larger.
            *count *= 2;
        }
        if chosen.is_empty() {
            break;
        }
        chosen.sort_unstable();
        let pairs = chosen.len() * context.tests().len();
        context.log.stage(stage::AUDITING, pairs as u64);
        scorer.exact().score_again(&chosen, mutants, rows)?;
        audit.audited += chosen.len();
        chosen.retain(|&at| rows[at].is_killed());
        audit.missed += chosen.len();

        open.retain(|(role, ..)| chosen.iter().any(|&at| mutants[at].role == *role));
        order = order.widened();
        let wider = Scorer {
            order: Some(&order),
            memo: &scorer.memo.within(&format!("widening {round}")),
            ..*scorer
        };
        for (role, ..) in &open {
            wider.score_again(&survivors(*role, rows), mutants, rows)?;
        }
    }
    Ok(audit)
}
