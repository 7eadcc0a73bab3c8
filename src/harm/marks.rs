//! Pass marks: groups of tests, each with the number that a harmless version may lose.
//!
//! A harmless change flips a few narrow answers and no wide one. A harmful change flips many narrow
//! ones or, if it is local, a wide one. So each group holds the tests from some margin upwards.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use super::real_margins::SAFE_MARGIN_IN_NOISES;
use crate::stats::share;

/// The lowest margin of each group, as a share of the safe margin. New images below the second tell
/// nothing about harm, since any change flips about half of them. So the first is for real tests.
const LOWEST_MARGINS: [f32; 5] = [0.0, 0.125, 0.25, 0.5, 1.0];
/// Noise of this share of that which costs the allowed drop costs about half as much. It is to stay
/// within each limit with this chance.
const HARMLESS_NOISE: f64 = 0.7;
const CHANCE_WITHIN_LIMIT: f64 = 0.95;
/// Where a pool has measured what noise costs, no room for doubt is needed. The limits then lie
/// about midway between a harmless loss and a harmful one.
const HARMLESS_NOISE_IF_MEASURED: f64 = 0.85;
/// A local fault that loses this part of the allowed drop, as a share of a group, is harmless too.
const HARMLESS_LOCAL_LOSS: f64 = 0.5;
/// One in this many setters may exceed a limit, since its estimated loss may be too low.
const SETTERS_PER_OUTLIER: usize = 4;

/// The positions of the tests that one mutant loses.
pub type Lost = Vec<usize>;

/// A set of tests, and what some mutants lose of it. New images follow the original tests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MarkTrial {
    pub allowed_drop: f64,
    /// As [`RealMargins::safe_margin`](super::RealMargins::safe_margin) gives it.
    pub safe_margin: f32,
    /// Whether a pool has measured that.
    #[serde(default)]
    pub is_measured: bool,
    /// The number of original tests.
    pub original: usize,
    /// Those that may get a mark, in order, with the model's margin on each.
    pub tests: Vec<(usize, f32)>,
    /// Targeted mutants just within the allowed drop. They set the limits, and the others do not.
    pub setters: Vec<Lost>,
    /// Held-out mutants. For one that misses the marks of the original tests, more may be lost.
    pub harmful: Vec<Lost>,
    pub harmless: Vec<Lost>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub has_new_images: bool,
    pub lowest_margin: f32,
    /// Positions, in order.
    pub tests: Vec<usize>,
    pub max_lost: usize,
}

pub struct Marks(pub Vec<Mark>);

/// A new image with no more than this margin gets no mark.
pub fn lowest_marked_margin(safe_margin: f32) -> f32 {
    LOWEST_MARGINS[1] * safe_margin
}

impl MarkTrial {
    /// The same with only the new images at these `positions` among them, in that order.
    pub fn with_images(&self, positions: &[usize]) -> Self {
        let moved = |test: usize| match test.checked_sub(self.original) {
            None => Some(test),
            Some(image) => Some(self.original + positions.iter().position(|&at| at == image)?),
        };
        let kept = |mutants: &[Lost]| {
            let kept = |lost: &Lost| lost.iter().filter_map(|&test| moved(test)).collect();
            mutants.iter().map(kept).collect()
        };
        let tests = self.tests.iter();
        let mut tests =
            Vec::from_iter(tests.filter_map(|&(at, margin)| Some((moved(at)?, margin))));
        tests.sort_by_key(|&(test, _)| test);
        Self {
            tests,
            setters: kept(&self.setters),
            harmful: kept(&self.harmful),
            harmless: kept(&self.harmless),
            ..*self
        }
    }

    /// The original tests keep marks of their own, so that new images never let more through.
    pub fn marks(&self) -> Marks {
        let of_originals = LOWEST_MARGINS.iter().map(|&share| self.mark(share, false));
        let of_all = LOWEST_MARGINS[1..].iter();
        let mut marks: Vec<Mark> = Vec::new();
        for mark in of_originals.chain(of_all.map(|&share| self.mark(share, true))) {
            let can_be_missed = mark.max_lost < mark.tests.len();
            if can_be_missed && !marks.iter().any(|earlier| earlier.implies(&mark)) {
                marks.retain(|earlier| !mark.implies(earlier));
                marks.push(mark);
            }
        }
        Marks(marks)
    }

    /// The share of the harmful mutants that miss the marks.
    pub fn caught(&self) -> Option<f64> {
        self.marks().share_missed_by(&self.harmful)
    }

    /// The same of the harmless ones.
    pub fn false_alarms(&self) -> Option<f64> {
        self.marks().share_missed_by(&self.harmless)
    }

    fn mark(&self, share_of_safe_margin: f32, has_new_images: bool) -> Mark {
        let lowest_margin = share_of_safe_margin * self.safe_margin;
        let belongs = |&&(test, margin): &&(usize, f32)| {
            margin >= lowest_margin && (has_new_images || test < self.original)
        };
        let (tests, margins): (Vec<usize>, Vec<f32>) =
            self.tests.iter().filter(belongs).copied().unzip();
        let lost_locally = HARMLESS_LOCAL_LOSS * self.allowed_drop * tests.len() as f64;
        let mut mark = Mark {
            has_new_images,
            lowest_margin,
            tests,
            max_lost: self.lost_to_noise(&margins).max(lost_locally as usize),
        };
        let mut counts = Vec::from_iter(self.setters.iter().map(|lost| mark.count(lost)));
        counts.sort_unstable();
        let by_setters = counts.iter().nth_back(counts.len() / SETTERS_PER_OUTLIER);
        mark.max_lost = mark.max_lost.max(by_setters.copied().unwrap_or(0));
        // However few the tests are, a harness must not pass a version that fails them all.
        if lowest_margin == 0.0 {
            mark.max_lost = mark.max_lost.min(mark.tests.len().saturating_sub(1));
        }
        mark
    }

    /// The most of the tests with these `margins` that harmless noise loses. A run may have no
    /// mutant near the allowed drop, and milder ones alone would set the limits too low.
    fn lost_to_noise(&self, margins: &[f32]) -> usize {
        let share = match self.is_measured {
            true => HARMLESS_NOISE_IF_MEASURED,
            false => HARMLESS_NOISE,
        };
        let noise = share * f64::from(self.safe_margin) / SAFE_MARGIN_IN_NOISES;
        let mut chance_of_count = vec![1.0];
        for &margin in margins {
            let flips = Normal::standard().sf(f64::from(margin) / noise);
            chance_of_count.push(0.0);
            for count in (1..chance_of_count.len()).rev() {
                chance_of_count[count] +=
                    flips * (chance_of_count[count - 1] - chance_of_count[count]);
            }
            chance_of_count[0] *= 1.0 - flips;
        }
        let mut total = 0.0;
        let unlikely_enough = chance_of_count.iter().take_while(|&chance| {
            total += chance;
            total < CHANCE_WITHIN_LIMIT
        });
        unlikely_enough.count()
    }
}

impl Mark {
    fn has(&self, test: usize) -> bool {
        self.tests.binary_search(&test).is_ok()
    }

    fn count(&self, lost: &[usize]) -> usize {
        lost.iter().filter(|&&test| self.has(test)).count()
    }

    /// Whether whatever meets this mark meets the `other` too.
    fn implies(&self, other: &Self) -> bool {
        let further = other.tests.len() - self.count(&other.tests);
        self.max_lost + further <= other.max_lost
    }
}

impl Marks {
    pub fn are_missed_by(&self, lost: &[usize]) -> bool {
        self.0.iter().any(|mark| mark.count(lost) > mark.max_lost)
    }

    fn share_missed_by(&self, mutants: &[Lost]) -> Option<f64> {
        share(mutants.iter().map(|lost| self.are_missed_by(lost)))
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::seeding::{Random, generator};

    /// 50 sure original tests, and 100 new images with margins from 0.05 to 5.
    fn graded() -> MarkTrial {
        let margin = |test: usize| match test {
            ..50 => 10.0,
            _ => (test - 49) as f32 / 20.0,
        };
        MarkTrial {
            safe_margin: 4.0,
            original: 50,
            tests: (0..150).map(|test| (test, margin(test))).collect(),
            ..MarkTrial::default()
        }
    }

    fn lost_to(noise: f32, trial: &MarkTrial, random: &mut Random) -> Lost {
        let tests = trial.tests.iter();
        let lost = tests.filter(|(_, margin)| {
            noise * random.sample::<f32, _>(rand_distr::StandardNormal) > *margin
        });
        lost.map(|&(test, _)| test).collect()
    }

    #[test]
    fn graded_images_tell_harmless_noise_from_harmful_noise() {
        let mut trial = graded();
        let mut random = generator(0, "noise");
        // The noise that costs the allowed drop is 1.6, and a loss grows with its square.
        let [harmless, harmful] = [1.0, 2.3]
            .map(|noise| Vec::from_iter((0..500).map(|_| lost_to(noise, &trial, &mut random))));
        (trial.harmless, trial.harmful) = (harmless, harmful);
        assert!(trial.false_alarms().unwrap() < 0.1 && trial.caught().unwrap() > 0.95);
        assert_eq!(trial.with_images(&[]).caught(), Some(0.0));
    }

    #[test]
    fn one_sure_answer_that_is_lost_misses_the_marks() {
        let marks = graded().marks();
        assert!(marks.are_missed_by(&[3]) && marks.are_missed_by(&[149]));
        assert!(!marks.are_missed_by(&[]) && !marks.are_missed_by(&[50, 51, 52, 60, 70]));
    }

    #[test]
    fn a_large_group_may_lose_a_sure_answer_that_costs_little() {
        let mut trial = graded();
        trial.tests = (0..300).map(|test| (test, 10.0)).collect();
        (trial.original, trial.allowed_drop) = (300, 0.01);
        assert!(!trial.marks().are_missed_by(&[3]) && trial.marks().are_missed_by(&[3, 4]));
    }

    #[test]
    fn setters_raise_a_limit_but_an_outlier_and_the_held_out_do_not() {
        let plain = graded().marks().0;
        let mut trial = graded();
        trial.harmless = vec![Vec::from_iter(0..150); 8];
        trial.setters = vec![vec![], vec![], vec![], Vec::from_iter(0..150)];
        assert_eq!(trial.marks().0, plain);
        trial.setters = vec![vec![148, 149]; 4];
        let marks = trial.marks();
        assert!(!marks.are_missed_by(&[148, 149]) && marks.are_missed_by(&[147, 148, 149]));
    }

    #[test]
    fn new_images_never_let_through_what_the_original_tests_catch() {
        let mut random = generator(1, "trials");
        for _ in 0..100 {
            let mut trial = graded();
            for (_, margin) in &mut trial.tests {
                *margin = random.random_range(0.01..8.0);
            }
            trial.setters = Vec::from_iter((0..6).map(|_| lost_to(1.5, &trial, &mut random)));
            let (before, after) = (trial.with_images(&[]).marks(), trial.marks());
            let lost = lost_to(2.0, &trial, &mut random);
            assert!(!before.are_missed_by(&lost) || after.are_missed_by(&lost));
        }
    }

    #[test]
    fn two_narrow_answers_still_get_a_mark() {
        let mut trial = graded();
        trial.tests = vec![(0, 0.01), (1, 0.02)];
        assert!(trial.marks().are_missed_by(&[0, 1]) && !trial.marks().are_missed_by(&[0]));
    }

    #[test]
    fn dropped_images_leave_and_the_others_move_up() {
        let mut trial = graded();
        trial.harmful = vec![vec![7, 50, 52, 53]];
        let chosen = trial.with_images(&[3, 2]);
        assert_eq!(chosen.tests[50..], [(50, 0.2), (51, 0.15)]);
        assert_eq!(chosen.harmful, [[7, 51, 50]]);
    }
}
