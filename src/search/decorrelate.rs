//! The search against pre-training mutants, and the choice of images that fail independently.
//!
//! Such a mutant is killed if its instances lose accuracy by enough, compared with how much their
//! accuracy varies. Suppose that ten images each make half of the instances fail. If it is always
//! the same half, accuracy varies widely and the loss proves little. If it is a different half each
//! time, every instance loses about five. So each image is chosen for the failures that it adds,
//! divided by the variance that it adds to those of the images before it.

use statrs::function::erf::erfc;

use super::attempt::Effort;
use super::baselines::without_mutants;
use super::context::{Panel, Search};
use super::driver::run_attempt;
use super::generated::GeneratedTest;
use super::guides::MutantGuides;
use super::seed_use::SeedUse;
use super::size::STARTS;
use super::strategies::StrategyChoice;
use crate::Result;

/// One image cannot move an accuracy enough for a statistical kill, so each target gets many.
pub const IMAGES_PER_TARGET: usize = 30;
/// The search has fitted the guides, so a screen says this much more about unseen instances.
const SCREEN_WEIGHT: f32 = 3.0;
/// One panel is too small to tell which images fail together, so up to this many mutants' panels
/// are pooled.
const MAX_POOLED: usize = 12;
/// Failures are rare events, which correlate less than the margins behind them.
const DAMPING: f32 = 0.25;
/// Keeps a pattern finite where all margins are equal.
const MIN_LENGTH: f32 = 1e-12;

/// A pre-training mutant, and the number of images that are wanted for it.
pub struct Quota<'a> {
    pub name: &'a str,
    pub images: usize,
}

/// An image that could be chosen for a mutant.
#[derive(Clone, Copy)]
struct Offer {
    /// Its position among all tests, earlier ones included.
    test: usize,
    /// How much likelier an instance of the mutant is to fail on it than a healthy one.
    gain: f32,
}

/// Images on which the instances of each mutant tend to fail, and which complement the `earlier`
/// ones. `panel` loads the instances of the mutant of the nth quota.
pub fn against_instances(
    search: &Search,
    strategy: &StrategyChoice,
    quotas: &[Quota],
    panel: impl Fn(usize) -> Result<Panel>,
    earlier: &[GeneratedTest],
) -> Result<Vec<GeneratedTest>> {
    if !strategy.looks_at_mutants() {
        let count = quotas.iter().map(|quota| quota.images).sum();
        return without_mutants(search, strategy, count);
    }
    let mut tests = earlier.to_vec();
    let mut offers = vec![Vec::new(); quotas.len()];
    for (nth, quota) in quotas.iter().enumerate() {
        let share = search.with_time_share(quotas.len() - nth);
        for (test, gain) in tests_with_gains(&share, strategy, quota, &panel(nth)?)? {
            if gain > 0.0
                && !earlier
                    .iter()
                    .any(|other| search.is_near_duplicate(&test, other))
            {
                offers[nth].push(Offer {
                    test: tests.len(),
                    gain,
                });
                tests.push(test.aimed_at(quota.name));
            }
        }
        search.observer.advance(1);
    }

    let mut variance = Variance::new(tests.len());
    variance.observe(distributions(search, search.healthy, &tests)?);
    let stride = quotas.len().div_ceil(MAX_POOLED).max(1);
    for nth in (0..quotas.len()).step_by(stride) {
        variance.observe(distributions(search, &panel(nth)?, &tests)?);
    }
    for test in 0..earlier.len() {
        variance.include(test);
    }
    let used = SeedUse::new(search, earlier);
    Ok(choose(search, quotas, &tests, offers, variance, used))
}

/// The mutants take turns to pick from their `offers`, so that a shorter list still serves all.
fn choose(
    search: &Search,
    quotas: &[Quota],
    tests: &[GeneratedTest],
    mut offers: Vec<Vec<Offer>>,
    mut variance: Variance,
    mut used: SeedUse,
) -> Vec<GeneratedTest> {
    let turns = quotas.iter().map(|quota| quota.images).max().unwrap_or(0);
    let mut chosen = Vec::new();
    for turn in 0..turns {
        for (nth, quota) in quotas.iter().enumerate() {
            if turn >= quota.images {
                continue;
            }
            // A kill needs the whole quota, so a seed may exceed its limit if no other is on offer.
            let excess = |offer: &Offer| used.excess(tests[offer.test].origin.seed);
            let best = offers[nth].iter().max_by(|a, b| {
                let by_worth = variance.worth(a).total_cmp(&variance.worth(b));
                excess(b).cmp(&excess(a)).then(by_worth)
            });
            let Some(&Offer { test: best, .. }) = best else {
                continue;
            };
            variance.include(best);
            used.add(tests[best].origin.seed);
            for offers in &mut offers {
                offers.retain(|offer| {
                    offer.test != best
                        && !search.is_near_duplicate(&tests[offer.test], &tests[best])
                });
            }
            chosen.push(tests[best].clone());
        }
    }
    chosen
}

/// What one attempt on the `mutant` finds, each with its [`Offer::gain`].
fn tests_with_gains(
    search: &Search,
    strategy: &StrategyChoice,
    quota: &Quota,
    mutant: &Panel,
) -> Result<Vec<(GeneratedTest, f32)>> {
    if quota.images == 0 {
        return Ok(Vec::new());
    }
    let starts = (search.size.starts_per_image * quota.images).next_multiple_of(STARTS);
    // Half of the starts look enlarged. They also show a fault that no target has: training on
    // images that are too small.
    let half = (starts / 2).next_multiple_of(STARTS);
    let enlarged = search.with_time_share(2).with_size(search.size.enlarging());
    let attempts = [
        (enlarged, "enlarged", half),
        (*search, "gentle", starts.saturating_sub(half).max(STARTS)),
    ];
    let mut tests = Vec::new();
    for (search, manner, starts) in attempts {
        let effort = Effort {
            rated: search.seeds.len(),
            starts,
            ..Effort::usual(&search)
        };
        let name = format!("{} {manner}", quota.name);
        let guides = MutantGuides::of(&mutant.guides);
        tests.extend(run_attempt(
            &search,
            strategy.implementation(),
            &name,
            guides,
            effort,
        )?);
    }
    let tests = search.screened(tests)?;
    let healthy = distributions(search, search.healthy, &tests)?;
    let faulty = distributions(search, mutant, &tests)?;
    let gains = healthy
        .iter()
        .zip(&faulty)
        .map(|(healthy, faulty)| faulty.failure_chance() - healthy.failure_chance());
    Ok(tests.into_iter().zip(gains).collect())
}

/// The distribution of the `panel`'s margins on each test.
fn distributions(
    search: &Search,
    panel: &Panel,
    tests: &[GeneratedTest],
) -> Result<Vec<MarginDistribution>> {
    let graphs = [&panel.guides[..], &panel.screens].concat();
    if graphs.is_empty() {
        return Ok(tests
            .iter()
            .map(|_| MarginDistribution::of(&[0.0], 1))
            .collect());
    }
    let margins = search.margins(&graphs, tests)?;
    Ok(margins
        .iter()
        .map(|margins| MarginDistribution::of(margins, panel.guides.len()))
        .collect())
}

/// What each image would add to the variance of the instances' failure counts.
struct Variance {
    /// For each image, the patterns of all panels in a row.
    patterns: Vec<Vec<f32>>,
    panels: usize,
    /// The sum of each image's correlations with those that are included.
    correlations: Vec<f32>,
}

impl Variance {
    fn new(images: usize) -> Self {
        Self {
            patterns: vec![Vec::new(); images],
            panels: 0,
            correlations: vec![0.0; images],
        }
    }

    /// Takes in one panel's margins on each image.
    fn observe(&mut self, distributions: Vec<MarginDistribution>) {
        for (pattern, distribution) in self.patterns.iter_mut().zip(distributions) {
            pattern.extend(distribution.pattern);
        }
        self.panels += 1;
    }

    fn include(&mut self, image: usize) {
        let included = &self.patterns[image];
        for (sum, pattern) in self.correlations.iter_mut().zip(&self.patterns) {
            let product: f32 = pattern.iter().zip(included).map(|(a, b)| a * b).sum();
            *sum += product / self.panels as f32;
        }
    }

    /// In units of the image's own variance. Opposite patterns make up for like ones, but earn
    /// nothing beyond that.
    fn added_by(&self, image: usize) -> f32 {
        1.0 + 2.0 * DAMPING * self.correlations[image].max(0.0)
    }

    fn worth(&self, offer: &Offer) -> f32 {
        offer.gain / self.added_by(offer.test)
    }
}

/// A panel's margins on one image, as a normal distribution.
struct MarginDistribution {
    mean: f32,
    deviation: f32,
    /// Each instance's distance from the mean, scaled to unit length.
    pattern: Vec<f32>,
}

impl MarginDistribution {
    /// The first `guides` of the margins are the guides', and the rest are the screens'.
    fn of(margins: &[f32], guides: usize) -> Self {
        let weights =
            (0..margins.len()).map(|member| if member < guides { 1.0 } else { SCREEN_WEIGHT });
        let total_weight: f32 = weights.clone().sum();
        let weighted_sum: f32 = weights
            .zip(margins)
            .map(|(weight, margin)| weight * margin)
            .sum();

        let plain_mean = margins.iter().sum::<f32>() / margins.len() as f32;
        let centred = margins.iter().map(|margin| margin - plain_mean);
        let squares: f32 = centred.clone().map(|distance| distance.powi(2)).sum();
        let length = squares.sqrt().max(MIN_LENGTH);
        let degrees_of_freedom = (margins.len() - 1).max(1);
        Self {
            mean: weighted_sum / total_weight,
            deviation: length / (degrees_of_freedom as f32).sqrt(),
            pattern: centred.map(|distance| distance / length).collect(),
        }
    }

    /// The chance of a negative margin.
    fn failure_chance(&self) -> f32 {
        0.5 * erfc(f64::from(self.mean / self.deviation) / std::f64::consts::SQRT_2) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_adds_more_variance_where_the_same_instances_are_weak() {
        let distributions = [[1.0, 2.0, 3.0], [5.0, 7.0, 9.0], [3.0, 2.0, 1.0]]
            .map(|margins| MarginDistribution::of(&margins, 3));
        // scipy.stats.norm.cdf(-2)
        assert!((distributions[0].failure_chance() - 0.022_750).abs() < 1e-5);
        let mut variance = Variance::new(3);
        variance.observe(distributions.into());
        variance.include(0);
        assert!(variance.added_by(1) > 1.4);
        assert_eq!(variance.added_by(2), 1.0);
        variance.include(2);
        assert!((variance.added_by(1) - 1.0).abs() < 1e-5);
    }
}
