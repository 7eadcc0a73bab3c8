//! Tells logits from a rising function of them, such as a second softmax or bytes.
//!
//! Such a function bends the margins, which looks like noise. But noise of that size would also
//! make close classes change places, and a rising function does not.

use std::collections::BTreeMap;

use super::flips::{Gap, gaps_in_order};
use super::observation::{Pair, ProbeKind};
use crate::stats::mean;

/// Scores are no logits if under this share of the expected changes of place happen.
const MIN_SHARE_OF_EXPECTED: f64 = 0.25;
/// Bending that would change no more places than this does no harm to an estimate.
const MAX_HARMLESS_EXPECTED: f64 = 1.0;
/// A class with fewer tests gets no offset of its own, since that would explain any margins.
const MIN_TESTS_FOR_OFFSET: usize = 5;
/// Scores are saturated if this share of the tests, and at least three, have the widest margin to
/// within this share of it.
const MIN_SATURATED_SHARE: f64 = 0.1;
const MIN_SATURATED_TESTS: usize = 3;
const SATURATION_RANGE: f64 = 1e-4;

/// One test's margins.
#[derive(Clone, Copy)]
struct Margins {
    old: f64,
    new: f64,
}

/// `classes` has the label of each of the `pairs`.
pub fn are_logits(pairs: &[Pair], classes: &[usize]) -> bool {
    let mut by_class: BTreeMap<usize, Vec<Margins>> = BTreeMap::new();
    for (pair, &class) in pairs.iter().zip(classes) {
        if pair.kind == ProbeKind::Test {
            let [old, new] = [pair.old, pair.new].map(|leads| f64::from(leads.margin));
            by_class
                .entry(class)
                .or_default()
                .push(Margins { old, new });
        }
    }
    let tests = Vec::from_iter(by_class.values().flatten().copied());
    if is_saturated(&tests, |test| test.new) && !is_saturated(&tests, |test| test.old) {
        return false;
    }
    // Images that were made for a mutant flip under the least noise.
    let mut usual = pairs.to_vec();
    usual.retain(|pair| pair.kind != ProbeKind::Kill);
    let mut gaps = gaps_in_order(&usual);
    // With two classes an image has no order to speak of, but the images of a class have one.
    if pairs.iter().all(|pair| pair.old.over_rivals.len() == 1) {
        gaps.extend(by_class.values().flat_map(|tests| gaps_between(tests)));
    }

    let mut errors = errors_of_line(by_class.into_values().collect());
    errors.sort_by(f64::total_cmp);
    let chance_of_change = |gap: &Gap| {
        let larger = errors.len() - errors.partition_point(|&error| error <= gap.size);
        larger as f64 / errors.len().max(1) as f64 / 2.0
    };
    let expected: f64 = gaps.iter().map(chance_of_change).sum();
    let changed = gaps.iter().filter(|gap| gap.is_flipped).count();
    expected <= MAX_HARMLESS_EXPECTED || changed as f64 >= MIN_SHARE_OF_EXPECTED * expected
}

fn is_saturated(tests: &[Margins], margin: fn(&Margins) -> f64) -> bool {
    let widest = tests.iter().map(margin).fold(0.0, f64::max);
    let is_at_limit = |test: &&Margins| margin(test) > (1.0 - SATURATION_RANGE) * widest;
    let at_limit = tests.iter().filter(is_at_limit).count();
    at_limit >= MIN_SATURATED_TESTS && at_limit as f64 > MIN_SATURATED_SHARE * tests.len() as f64
}

/// Between each test and the next surer one.
fn gaps_between(tests: &[Margins]) -> Vec<Gap> {
    let mut tests = tests.to_vec();
    tests.sort_by(|a, b| a.old.total_cmp(&b.old));
    let neighbours = tests.array_windows();
    let gaps = neighbours.map(|[low, high]| Gap::of(high.old - low.old, high.new - low.new));
    gaps.flatten().collect()
}

/// How far each old margin is from what the new one says by a straight line. Each class has an
/// offset, so that a biased logit is not taken for bending.
fn errors_of_line(mut classes: Vec<Vec<Margins>>) -> Vec<f64> {
    let rare = classes.extract_if(.., |tests| tests.len() < MIN_TESTS_FOR_OFFSET);
    let rare = Vec::from_iter(rare.flatten());
    classes.push(rare);
    let mut centred = Vec::new();
    for tests in classes {
        let old = mean(tests.iter().map(|test| test.old)).unwrap_or(0.0);
        let new = mean(tests.iter().map(|test| test.new)).unwrap_or(0.0);
        centred.extend(tests.iter().map(|test| (test.old - old, test.new - new)));
    }
    let products: f64 = centred.iter().map(|(old, new)| old * new).sum();
    let squares: f64 = centred.iter().map(|(_, new)| new * new).sum();
    let slope = products / squares.max(f64::MIN_POSITIVE);
    Vec::from_iter(centred.iter().map(|(old, new)| (old - slope * new).abs()))
}
