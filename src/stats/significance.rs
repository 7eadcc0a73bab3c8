//! The statistical kill: whether a mutant's instances are reliably worse than healthy ones.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::erf::erfc;

use super::intervals::variance;

/// The conventional level, which DeepCrime uses too.
const SIGNIFICANCE: f64 = 0.05;
/// Cohen's threshold for a medium effect.
const MIN_EFFECT: f64 = 0.5;
/// The conventional power of an adequate experiment.
const MIN_POWER: f64 = 0.8;
/// Stands in for an infinite effect, which JSON cannot hold.
const MAX_EFFECT: f64 = 1000.0;
/// The power is an integral, taken at this many midpoints.
const POWER_STEPS: u32 = 400;
/// It runs this far to each side of 1, over the root of the degrees of freedom. That is more than
/// eight deviations of the density that it averages over.
const POWER_HALF_WIDTH: f64 = 6.0;

/// Where the p-value comes from. All are two-sided.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KillTest {
    /// Welch's t-test, which allows unequal variances.
    #[default]
    Welch,
    /// The Wald test of a Gaussian GLM, as in DeepCrime.
    Glm,
    /// Wilcoxon's signed-rank test on instances paired by index, as in DeepMetis.
    Wilcoxon,
}

/// The evidence for one verdict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Comparison {
    /// Two-sided.
    pub p_value: f64,
    /// Cohen's d, within ±1000. It is positive when the mutant is worse.
    pub effect_size: f64,
    /// The chance that a t-test on as many instances finds an effect of this size.
    pub power: f64,
}

impl Comparison {
    const NO_EVIDENCE: Self = Self {
        p_value: 1.0,
        effect_size: 0.0,
        power: SIGNIFICANCE,
    };

    /// Whether the mutant is significantly worse, by at least a medium effect.
    pub fn killed(&self) -> bool {
        self.p_value < SIGNIFICANCE && self.effect_size >= MIN_EFFECT
    }

    /// Whether other instances would probably give the same verdict.
    pub fn is_stable(&self) -> bool {
        self.power >= MIN_POWER
    }
}

impl KillTest {
    /// Compares the accuracies of healthy and mutant instances.
    ///
    /// Fewer than two instances on a side are no evidence. When neither side varies, equal
    /// accuracies are no evidence either, and unequal ones are as strong as the test allows.
    pub fn compare(self, healthy: &[f64], mutant: &[f64]) -> Comparison {
        let Some(a) = Sample::of(healthy) else {
            return Comparison::NO_EVIDENCE;
        };
        let Some(b) = Sample::of(mutant) else {
            return Comparison::NO_EVIDENCE;
        };
        let gap = a.mean - b.mean;
        let freedom = a.count + b.count - 2.0;
        let squares = (a.count - 1.0) * a.variance + (b.count - 1.0) * b.variance;
        let deviation = (squares / freedom).sqrt();
        if gap == 0.0 && deviation == 0.0 {
            return Comparison::NO_EVIDENCE;
        }
        let effect_size = (gap / deviation).clamp(-MAX_EFFECT, MAX_EFFECT);
        let pooled_t = effect_size / (a.count.recip() + b.count.recip()).sqrt();
        let p_value = match self {
            Self::Wilcoxon => signed_rank_p(healthy, mutant),
            _ if deviation == 0.0 => 0.0,
            Self::Glm => 2.0 * normal_tail(pooled_t.abs()),
            Self::Welch => welch_p(&a, &b),
        };
        Comparison {
            p_value,
            effect_size,
            power: power(pooled_t, freedom),
        }
    }
}

struct Sample {
    count: f64,
    mean: f64,
    variance: f64,
}

impl Sample {
    /// `None` unless there are at least two values and all are finite.
    fn of(values: &[f64]) -> Option<Self> {
        let [first, _, ..] = values else { return None };
        let count = values.len() as f64;
        // Measuring from the first value keeps the variance of equal values exactly zero.
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count;
        let variance = variance(values, mean);
        variance.is_finite().then_some(Self {
            count,
            mean,
            variance,
        })
    }
}

fn normal_tail(z: f64) -> f64 {
    0.5 * erfc(z / SQRT_2)
}

fn welch_p(a: &Sample, b: &Sample) -> f64 {
    // The squared standard errors of the two means.
    let error_a = a.variance / a.count;
    let error_b = b.variance / b.count;
    let t = (a.mean - b.mean) / (error_a + error_b).sqrt();
    let freedom = (error_a + error_b).powi(2)
        / (error_a.powi(2) / (a.count - 1.0) + error_b.powi(2) / (b.count - 1.0));
    StudentsT::new(0.0, 1.0, freedom).map_or(1.0, |student| 2.0 * student.sf(t.abs()))
}

/// The normal approximation, with zero differences dropped and no continuity correction.
fn signed_rank_p(healthy: &[f64], mutant: &[f64]) -> f64 {
    let mut gaps: Vec<f64> = healthy
        .iter()
        .zip(mutant)
        .map(|(a, b)| a - b)
        .filter(|&gap| gap != 0.0)
        .collect();
    if gaps.is_empty() {
        return 1.0;
    }
    gaps.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    let mut ranked = 0.0;
    let mut signed_sum = 0.0;
    let mut variance = 0.0;
    for tied in gaps.chunk_by(|a, b| a.abs() == b.abs()) {
        let count = tied.len() as f64;
        // Equal gaps share the mean of their ranks.
        let rank = ranked + (count + 1.0) / 2.0;
        signed_sum += tied.iter().map(|gap| rank.copysign(*gap)).sum::<f64>();
        variance += count * rank * rank;
        ranked += count;
    }
    2.0 * normal_tail(signed_sum.abs() / variance.sqrt())
}

/// The chance that a noncentral t statistic lies beyond the critical values.
///
/// For a known deviation that is two normal tails. The deviation is only estimated, so the tails
/// are averaged over the chi distribution of `scale`, the estimate divided by the true deviation.
fn power(noncentrality: f64, freedom: f64) -> f64 {
    let Ok(student) = StudentsT::new(0.0, 1.0, freedom) else {
        return SIGNIFICANCE;
    };
    let critical = student.inverse_cdf(1.0 - SIGNIFICANCE / 2.0);
    let half_width = POWER_HALF_WIDTH / freedom.sqrt();
    let low = (1.0 - half_width).max(0.0);
    let high = 1.0 + half_width;
    let mut beyond = 0.0;
    let mut total = 0.0;
    for step in 0..POWER_STEPS {
        let scale = low + (high - low) * (f64::from(step) + 0.5) / f64::from(POWER_STEPS);
        let density = ((freedom - 1.0) * scale.ln() - freedom * (scale * scale - 1.0) / 2.0).exp();
        let bound = critical * scale;
        let tails = normal_tail(bound - noncentrality) + normal_tail(bound + noncentrality);
        beyond += density * tails;
        total += density;
    }
    (beyond / total).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: [KillTest; 3] = [KillTest::Welch, KillTest::Glm, KillTest::Wilcoxon];
    const HEALTHY: [f64; 6] = [0.991, 0.987, 0.99, 0.993, 0.985, 0.989];
    const MUTANT: [f64; 6] = [0.984, 0.988, 0.979, 0.986, 0.981, 0.987];

    #[test]
    fn p_values_and_effect_match_scipy() {
        let p_values = [0.023_552_641_8, 0.007_150_669_5, 0.045_799_589_1];
        for (test, expected) in TESTS.into_iter().zip(p_values) {
            let found = test.compare(&HEALTHY, &MUTANT);
            assert!(
                (found.p_value - expected).abs() < 1e-8,
                "{test:?}: {found:?}"
            );
            assert!((found.effect_size - 1.552_924_841).abs() < 1e-8);
            assert!(found.killed());
        }
    }

    #[test]
    fn power_matches_scipy() {
        let cases = [
            (0.5, 20.0, 0.337_939),
            (1.0, 20.0, 0.868_953),
            (1.0, 5.0, 0.286_295),
            (3.0, 2.0, 0.387_400),
        ];
        for (effect, count, expected) in cases {
            let found = power(effect * f64::sqrt(count / 2.0), 2.0 * count - 2.0);
            assert!(
                (found - expected).abs() < 1e-4,
                "d {effect}, {count} a side: {found}"
            );
        }
        assert!(!KillTest::Welch.compare(&HEALTHY, &MUTANT).is_stable());
    }

    #[test]
    fn a_better_mutant_is_never_killed() {
        for test in TESTS {
            assert!(!test.compare(&MUTANT, &HEALTHY).killed());
        }
    }

    #[test]
    fn without_variance_only_a_lower_accuracy_kills() {
        for test in TESTS {
            assert_eq!(test.compare(&[0.1; 20], &[0.1; 7]), Comparison::NO_EVIDENCE);
            assert!(!test.compare(&[0.999; 20], &[1.0; 20]).killed());
            let lower = test.compare(&[1.0; 20], &[0.999; 20]);
            assert!(lower.killed());
            assert!(lower.is_stable());
            assert_eq!(lower.effect_size, 1000.0);
        }
    }

    #[test]
    fn one_slip_against_perfect_instances_does_not_kill() {
        let mut mutant = [1.0; 20];
        mutant[3] = 0.999;
        for test in TESTS {
            assert!(!test.compare(&[1.0; 20], &mutant).killed());
        }
    }

    #[test]
    fn too_few_instances_are_no_evidence() {
        for test in TESTS {
            let found = test.compare(&HEALTHY, &[0.1]);
            assert_eq!(
                [found.p_value, found.effect_size, found.power],
                [1.0, 0.0, 0.05]
            );
        }
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn all_167_published_verdicts_are_reproduced() {
        #[derive(Deserialize)]
        struct Case {
            original: Vec<f64>,
            mutant: Vec<f64>,
            p: f64,
            d: f64,
            killed: bool,
        }
        let text = std::fs::read_to_string("../shared/data/kill-verdicts/deepmetis.jsonl").unwrap();
        assert_eq!(text.lines().count(), 167);
        for line in text.lines() {
            let case: Case = serde_json::from_str(line).unwrap();
            let found = KillTest::Wilcoxon.compare(&case.original, &case.mutant);
            assert!(
                (found.effect_size - case.d).abs() <= 0.001,
                "{found:?} for {line}"
            );
            assert!(
                (found.p_value - case.p).abs() <= 0.01,
                "{found:?} for {line}"
            );
            assert_eq!(found.killed(), case.killed, "{line}");
        }
    }
}
