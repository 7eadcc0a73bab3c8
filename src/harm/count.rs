//! What the original tests measure by themselves: the answers lost, less the answers gained.

use super::drop::EstimatedDrop;
use super::real_margins::{Difficulty, RealMargins};
use super::stakes::INTERVAL_ERRORS;

/// The count contradicts an estimate that is this many standard errors away.
const CONTRADICTION_ERRORS: f64 = 2.0;

/// The tests whose answer has turned wrong, and those whose answer has turned right.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flips {
    pub broken: usize,
    pub fixed: usize,
}

/// The `flips` among this many `tests`.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub flips: Flips,
    pub tests: usize,
}

impl Count {
    /// The loss on real data, with no assumption about the version. There is none unless the tests
    /// are like real data.
    pub fn measurement(self, real: &RealMargins) -> Option<EstimatedDrop> {
        real.has_real_tests().then(|| self.drop(INTERVAL_ERRORS))
    }

    /// The least that any version with these flips loses. Where the tests lack the old model's
    /// errors, it may have mended all of those unseen.
    pub fn least_loss(self, real: &RealMargins) -> f64 {
        let least = self.drop(CONTRADICTION_ERRORS).low;
        match real.tests {
            Difficulty::Alike => least,
            Difficulty::Easier => least - real.error_rate,
            Difficulty::Harder(times) => least / times - real.error_rate,
        }
    }

    /// The count takes the place of an `estimate` that it contradicts, or that is less precise.
    pub fn applied_to(self, estimate: EstimatedDrop, real: &RealMargins) -> EstimatedDrop {
        let bounds = self.drop(CONTRADICTION_ERRORS);
        let Some(measured) = self.measurement(real) else {
            // Easier tests lose fewer answers than real data does, and harder ones more.
            let times = match real.tests {
                Difficulty::Harder(times) => times,
                _ => 1.0,
            };
            return match bounds.low / times > estimate.value {
                true => estimate.at_least(self.drop(INTERVAL_ERRORS).times(times.recip())),
                false => estimate,
            };
        };
        let is_contradicted = !(bounds.low..=bounds.high).contains(&estimate.value);
        if is_contradicted || measured.high - measured.low < estimate.high - estimate.low {
            return measured;
        }
        EstimatedDrop {
            low: estimate.low.max(bounds.low),
            high: estimate.high.min(bounds.high),
            ..estimate
        }
    }

    fn drop(self, standard_errors: f64) -> EstimatedDrop {
        let Flips { broken, fixed } = self.flips;
        let tests = self.tests.max(1) as f64;
        let value = (broken as f64 - fixed as f64) / tests;
        // Even tests with no flip leave room for one.
        let range = standard_errors * ((broken + fixed + 1) as f64).sqrt() / tests;
        EstimatedDrop {
            value,
            low: (value - range).max(-1.0),
            high: (value + range).min(1.0),
        }
    }
}
