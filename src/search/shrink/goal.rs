//! What an image has achieved, and must keep while its change is made smaller.

use crate::search::attempt::Attempt;
use crate::search::margins::Margins;
use crate::search::size::MARGIN_HEADROOM;

/// A mutant must be wrong by this share of the least margin. A kill must not depend on the last
/// bits, which differ between runtimes.
pub const KILL_SLACK: f32 = 0.05;
/// An image near the boundary ends at this multiple of the least margin. The search aims higher,
/// since its long steps miss by more.
const MARGIN_AIM: f32 = 1.05;
/// The healthy margin may end above its aim by this share of the least margin.
const MARGIN_TOLERANCE: f32 = 0.15;
/// Steps aim to give up this share of the model's lead over the mutant, which leaves room to
/// shrink.
const AIMED_GAP_LOSS: f32 = 0.15;
/// An image may miss that aim by this further share. With much less, most images stay as they are.
const GAP_TOLERANCE: f32 = 0.35;
/// The same two for the activity, which is a logarithm.
const AIMED_ACTIVITY_LOSS: f32 = 0.25;
const ACTIVITY_TOLERANCE: f32 = 0.2;
/// Steps aim for a kill by this share of the least margin, so that one that misses a little still
/// kills.
const KILL_AIM: f32 = 0.25;
/// A raised goal asks for this share more of the lead. That wins back the kills of other mutants
/// that shrinking has cost.
const GAP_GROWTH: f32 = 0.4;

/// How an image does at one step.
#[derive(Clone, Copy)]
pub struct Standing {
    pub margins: Margins,
    /// The worth of its activity.
    pub bonus: f32,
}

impl Standing {
    /// How far the healthy margin is above the mutant's.
    fn lead(self) -> f32 {
        self.margins.healthy_margin - self.margins.mutant_margin
    }

    /// The lead and the bonus together, which is what a search raises.
    pub fn gap(self) -> f32 {
        self.lead() + self.bonus
    }
}

pub struct Goal {
    least_margin: f32,
    /// These two are what steps aim for.
    healthy_margin: f32,
    gap: f32,
    least_gap: f32,
    kills: bool,
}

impl Goal {
    pub fn of(attempt: &Attempt, found: Standing) -> Self {
        let least_margin = attempt.least_margin();
        let aim_of_search = MARGIN_HEADROOM * least_margin;
        let excess = (found.margins.healthy_margin - aim_of_search).max(0.0);
        let healthy_margin = MARGIN_AIM * least_margin + excess;
        let has_mutant = !attempt.objective.mutants.is_empty();
        let kills = has_mutant && is_kill(found, least_margin);

        let lead = found.lead();
        let mut aimed_lead = lead - AIMED_GAP_LOSS * lead.abs();
        if kills {
            aimed_lead = aimed_lead.max(lead.min(healthy_margin + KILL_AIM * least_margin));
        }
        let activity_worth = attempt.activity_worth.unwrap_or(0.0);
        let gap = aimed_lead + found.bonus - AIMED_ACTIVITY_LOSS * activity_worth;
        let tolerance = GAP_TOLERANCE * lead.abs() + ACTIVITY_TOLERANCE * activity_worth;
        Self {
            least_margin,
            healthy_margin,
            gap,
            least_gap: gap - tolerance,
            kills,
        }
    }

    /// Aims for a wider gap than the present one, without requiring it.
    pub fn raise_above(&mut self, standing: Standing) {
        let wider = standing.gap() + GAP_GROWTH * standing.lead().abs();
        self.gap = self.gap.max(wider);
    }

    /// How far the healthy margin and the gap are below their aims.
    pub fn shortfalls(&self, standing: Standing) -> [f32; 2] {
        [
            self.healthy_margin - standing.margins.healthy_margin,
            self.gap - standing.gap(),
        ]
    }

    pub fn is_met(&self, standing: Standing) -> bool {
        let highest = self.healthy_margin + MARGIN_TOLERANCE * self.least_margin;
        (self.least_margin..=highest).contains(&standing.margins.healthy_margin)
            && standing.gap() >= self.least_gap
            && (!self.kills || is_kill(standing, self.least_margin))
    }
}

fn is_kill(standing: Standing, least_margin: f32) -> bool {
    standing.margins.mutant_margin < -KILL_SLACK * least_margin
}
