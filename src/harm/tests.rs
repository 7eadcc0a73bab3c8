//! Estimates and causes on simulated models, whose true loss is counted on a large sample.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::real_margins::Difficulty;
use super::*;
use crate::model::Head;
use crate::mutate::FaultKind;
use crate::seeding::{Random, generator};
use crate::subject::{Leads, Probe};

const MEAN: f32 = 8.0;
const DEVIATION: f32 = 4.0;
/// scipy.stats.norm.cdf(2)
const ACCURACY: f64 = 0.977_249_868;
const ALLOWED_DROP: f64 = 0.005;
const TRUTH_SIZE: usize = 100_000;

fn normal(random: &mut Random) -> f32 {
    random.sample(StandardNormal)
}

fn real_margins(count: usize, name: &str) -> Vec<f32> {
    let mut random = generator(0, name);
    Vec::from_iter((0..count).map(|_| MEAN + DEVIATION * normal(&mut random)))
}

fn leads(margin: f32) -> Leads {
    Leads {
        margin,
        over_rivals: vec![margin],
    }
}

fn probe((test, margin): (usize, f32)) -> Probe {
    Probe {
        test,
        rivals: vec![1],
        leads: leads(margin),
    }
}

/// A run on tests with these margins, with a hundred graded images.
fn reference(tests: &[f32]) -> Reference {
    let graded = (0..100).map(|nth| (nth, 0.2 + 0.045 * nth as f32));
    let images = graded.map(probe).map(|probe| ImageProbe {
        file: probe.test.to_string(),
        is_graded: true,
        probe,
    });
    let errors = tests.iter().filter(|&&margin| margin <= 0.0).count();
    Reference {
        outputs: 2,
        head: Head::Logits,
        margins: TestMargins::of(tests, errors),
        tests: tests.iter().copied().enumerate().map(probe).collect(),
        other_tests: Vec::new(),
        scores: Vec::new(),
        generated_tests: Vec::new(),
        images: images.collect(),
        faults: Vec::new(),
        weights: WeightSample::default(),
    }
}

fn on_random_tests() -> Reference {
    reference(&real_margins(200, "tests"))
}

fn real(reference: &Reference) -> RealMargins {
    RealMargins::new(&reference.margins, Some(ACCURACY), None)
}

fn response(reference: &Reference, mut change: impl FnMut(f32) -> f32) -> Response {
    let margins = reference.probes().map(|(_, probe)| probe.leads.margin);
    let mut on_tests = Vec::from_iter(margins.map(|margin| Some(leads(change(margin)))));
    let on_images = on_tests.split_off(reference.tests.len());
    Response {
        on_tests,
        on_images,
    }
}

fn with_noise(noise: f32, name: &str) -> impl FnMut(f32) -> f32 + use<> {
    let mut random = generator(0, name);
    move |margin| margin + noise * normal(&mut random)
}

fn true_loss(noise: f32) -> f64 {
    let mut change = with_noise(noise, "truth");
    let margins = real_margins(TRUTH_SIZE, "real data");
    let right = margins.into_iter().filter(|&margin| change(margin) > 0.0);
    ACCURACY - right.count() as f64 / TRUTH_SIZE as f64
}

fn observed<'a>(
    reference: &'a Reference,
    response: &'a Response,
    evidence: Evidence,
    flips: Flips,
) -> Observation<'a> {
    Observation {
        pairs: reference.pairs(response),
        evidence,
        count: Count {
            flips,
            tests: reference.margins.tests,
        },
        outputs: None,
    }
}

fn from_scores(reference: &Reference, response: &Response, flips: Flips) -> EstimatedDrop {
    Estimator::new(real(reference), ALLOWED_DROP).estimate(&observed(
        reference,
        response,
        Evidence::Logits,
        flips,
    ))
}

#[test]
fn the_estimate_is_near_the_true_loss_with_scores_and_with_top_classes() {
    let mut easiest = real_margins(2000, "tests");
    easiest.sort_by(|a, b| b.total_cmp(a));
    for reference in [on_random_tests(), reference(&easiest[..400])] {
        let estimator = Estimator::new(real(&reference), ALLOWED_DROP);
        for noise in [1.5, 2.0, 2.5] {
            let truth = true_loss(noise);
            let response = response(&reference, with_noise(noise, "version"));
            let right = Vec::from_iter(response.leads().flatten().map(|leads| leads.margin > 0.0));
            let mut flips = Flips::default();
            for (old, &is_right) in reference.tests.iter().zip(&right) {
                flips.broken += usize::from(old.leads.margin > 0.0 && !is_right);
                flips.fixed += usize::from(old.leads.margin <= 0.0 && is_right);
            }
            for evidence in [Evidence::Logits, Evidence::TopClasses] {
                let drop = estimator.estimate(&observed(&reference, &response, evidence, flips));
                assert!(drop.low < truth && truth < drop.high, "{drop:?} {truth}");
                assert!((drop.value / truth).ln().abs() < 1.0, "{drop:?} {truth}");
            }
        }
    }
}

#[test]
fn tests_are_told_apart_by_their_difficulty() {
    let mut margins = real_margins(2000, "tests");
    let difficulty = |tests: &[f32]| real(&reference(tests)).tests;
    assert_eq!(difficulty(&margins), Difficulty::Alike);
    margins.sort_by(f32::total_cmp);
    assert_eq!(difficulty(&margins[1500..]), Difficulty::Easier);
    assert!(matches!(difficulty(&margins[..150]), Difficulty::Harder(_)));
}

#[test]
fn many_real_tests_overrule_the_margins() {
    let reference = reference(&real_margins(20_000, "tests"));
    let response = response(&reference, with_noise(2.0, "version"));
    let flips = Flips {
        broken: 50,
        fixed: 250,
    };
    let drop = from_scores(&reference, &response, flips);
    assert!(drop.low < -0.01 && drop.high < 0.0, "{drop:?}");
}

#[test]
fn a_regression_value_that_moves_either_way_loses_what_scipy_says() {
    let tests = TestMargins::of(&[0.9, 0.5], 0);
    // Errors with the deviation 0.5 are within 1 with the chance 0.9545. Moved by 0.5, it is 0.84.
    let real = RealMargins::new(&tests, Some(0.954_499_7), Some(1.0));
    for shift in [0.5, -0.5] {
        let loss = real.loss_from_either_way(shift);
        assert!((loss - 0.114_505).abs() < 1e-5, "{loss}");
    }
    assert!(*real.grades(0.01).end() < 1.0);
}

#[test]
fn a_cause_is_named_only_if_a_mutant_or_the_weights_fit() {
    let mut reference = on_random_tests();
    for operator in ["jpeg", "channels", "pruning"] {
        let response = response(&reference, with_noise(1.0, operator));
        reference.faults.push(KnownFault {
            id: format!("{operator}-1h"),
            operator: operator.into(),
            strength: "mild".into(),
            response,
        });
    }
    let faults = |like: &str, weights| {
        let response = response(&reference, with_noise(2.0, like));
        let found = causes(
            &reference,
            &real(&reference),
            &observed(&reference, &response, Evidence::Logits, Flips::default()),
            &response,
            weights,
        );
        Vec::from_iter(found.into_iter().map(|cause| cause.fault))
    };
    assert_eq!(faults("channels", None), [FaultKind::ChannelOrder]);
    assert_eq!(faults("something else", None), []);
    assert_eq!(faults("pruning", Some(WeightChange::None)), []);
    assert_eq!(faults("jpeg", Some(WeightChange::Retrained)), []);
    assert_eq!(
        faults("jpeg", Some(WeightChange::Rounded)),
        [FaultKind::Jpeg, FaultKind::Quantisation]
    );
    assert_eq!(
        faults("noise", Some(WeightChange::Other)),
        [FaultKind::Weights]
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rescaling_the_logits_changes_no_estimate(exponent in -6f32..6.0, noise in 0f32..3.0) {
        let reference = on_random_tests();
        let estimate = |scale: f32| {
            let mut change = with_noise(noise, "version");
            let response = response(&reference, |margin| scale * change(margin));
            from_scores(&reference, &response, Flips::default()).value
        };
        prop_assert!((estimate(10f32.powf(exponent)) - estimate(1.0)).abs() < 1e-5);
    }

    #[test]
    fn a_power_of_the_margins_is_no_logit_and_noise_is(power in 0.1f32..0.6, noise in 0f32..3.0) {
        let reference = on_random_tests();
        let are_logits = |response: Response| are_logits(&reference.pairs(&response), &[0; 300]);
        prop_assert!(!are_logits(response(&reference, |margin| margin.abs().powf(power).copysign(margin))));
        prop_assert!(are_logits(response(&reference, with_noise(noise, "version"))));
    }

    #[test]
    fn an_estimate_is_finite_and_within_its_interval(
        tests in prop::collection::vec(-5f32..20.0, 1..40),
        accuracy in prop::option::of(0.01..0.9999),
        tolerance in prop::option::of(0.1..30.0),
        scale in prop::sample::select(vec![-1.0, 0.0, 1.0]),
        noise in 0f32..50.0,
        broken in 0..40usize,
    ) {
        let reference = reference(&tests);
        let real = RealMargins::new(&reference.margins, accuracy, tolerance);
        let mut change = with_noise(noise, "version");
        let response = response(&reference, |margin| scale * change(margin));
        let flips = Flips { broken: broken.min(tests.len()), fixed: 0 };
        for evidence in [Evidence::Logits, Evidence::Order, Evidence::TopClasses] {
            let observation = observed(&reference, &response, evidence, flips);
            let drop = Estimator::new(real, ALLOWED_DROP).estimate(&observation);
            prop_assert!(-1.0 <= drop.low && drop.low <= drop.value, "{drop:?}");
            prop_assert!(drop.value <= drop.high && drop.high <= 1.0, "{drop:?}");
        }
        prop_assert!(real.safe_margin(0.1).is_finite());
    }
}
