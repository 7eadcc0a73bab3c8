//! The built-in strategies, and ones that use only the public methods.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::ValueEnum;

use super::*;
use crate::search::attempt::Effort;
use crate::search::driver::run_attempt;
use crate::{Error, Observer};

type SearchFn = for<'a> fn(&mut Attempt<'a>) -> Result<Vec<Candidate<'a>>>;

struct Outside {
    search: SearchFn,
    looks_at_mutants: bool,
}

impl SearchStrategy for Outside {
    fn name(&self) -> &str {
        // The name of a built-in strategy must confuse nothing.
        "boundary"
    }

    fn looks_at_mutants(&self) -> bool {
        self.looks_at_mutants
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
        (self.search)(attempt)
    }
}

fn outside(search: SearchFn) -> StrategyChoice {
    StrategyChoice::custom(Arc::new(Outside {
        search,
        looks_at_mutants: true,
    }))
}

/// Steps against the sign of the gradient, and returns every candidate that meets the goal.
fn sign_descent<'a>(attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
    let mut current = attempt.starting_points()?;
    let mut found = Vec::new();
    for _ in 0..20 {
        if !attempt.may_continue()? {
            break;
        }
        let gradients = attempt.gradients(&current)?;
        for (candidate, gradient) in current.iter_mut().zip(gradients) {
            assert_eq!(gradient.len(), candidate.dimension());
            for (parameter, slope) in candidate.parameters_mut().zip(gradient) {
                *parameter -= 0.08 * attempt.uniform() * slope.signum();
            }
        }
        for (candidate, evaluation) in current.iter().zip(attempt.evaluate(&current)?) {
            if evaluation.meets_goal {
                found.push(candidate.clone());
            }
        }
    }
    Ok(found)
}

/// Every built-in strategy, and one from outside.
fn all_strategies() -> Vec<StrategyChoice> {
    let built_in = Strategy::value_variants().iter();
    let mut all: Vec<_> = built_in
        .map(|&kind| StrategyChoice::built_in(kind).unwrap())
        .collect();
    all.push(outside(sign_descent));
    all
}

/// One attempt on the fixture's mutant, with nothing filtered out after the driver.
fn one_attempt(
    fixture: &Fixture,
    search: &Search,
    strategy: &StrategyChoice,
) -> Result<Vec<GeneratedTest>> {
    let mutants = [fixture.mutant_graph()];
    run_attempt(
        search,
        strategy.implementation(),
        "attempt",
        crate::search::guides::MutantGuides::of(&mutants),
        Effort::usual(search),
    )
}

struct Stop(AtomicBool);

impl Observer for Stop {
    fn should_stop(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[test]
fn every_strategy_finds_valid_images_for_both_families() {
    let fixture = Fixture::new();
    let search = fixture.search();
    for strategy in all_strategies() {
        let post_training = fixture.post_training(&search, &strategy).unwrap();
        let pre_training = fixture.pre_training(&search, &strategy).unwrap();
        for tests in [post_training, pre_training] {
            assert!(!tests.is_empty(), "{strategy:?}");
            fixture.assert_valid(&tests);
            if strategy.looks_at_mutants() {
                let margins = fixture.margins(fixture.mutant_graph(), &tests);
                assert!(margins.iter().all(|&margin| margin < 0.0), "{strategy:?}");
            }
        }
    }
}

#[test]
fn every_strategy_stops_when_asked_and_copes_without_time_or_seeds() {
    let fixture = Fixture::new();
    let stop = Stop(AtomicBool::new(true));
    let stopped = Search {
        observer: &stop,
        ..fixture.search()
    };
    let late = Search {
        deadline: Some(Instant::now()),
        ..fixture.search()
    };
    let seedless = Search {
        seeds: &[],
        ..fixture.search()
    };
    for strategy in all_strategies() {
        let result = one_attempt(&fixture, &stopped, &strategy);
        assert!(matches!(result, Err(Error::Interrupted)), "{strategy:?}");
        assert!(
            one_attempt(&fixture, &late, &strategy).unwrap().is_empty(),
            "{strategy:?}"
        );
        assert!(
            one_attempt(&fixture, &seedless, &strategy)
                .unwrap()
                .is_empty(),
            "{strategy:?}"
        );
    }
}

#[test]
fn built_in_strategies_are_named_as_on_the_command_line() {
    for &kind in Strategy::value_variants() {
        let choice = StrategyChoice::built_in(kind).unwrap();
        assert_eq!(
            Strategy::from_str(choice.implementation().name(), false),
            Ok(kind)
        );
    }
    assert!(Strategy::from_str("custom", false).is_err());
    assert!(matches!(
        StrategyChoice::built_in(Strategy::Custom),
        Err(Error::Input(_))
    ));
}

/// Finds good candidates, and returns them with their parameters replaced by bad ones.
fn lie<'a>(attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
    // These carry the gate's verdict, which must not outlast a change.
    let honest = hybrid().implementation().search(attempt)?;
    assert!(!honest.is_empty());
    let mut lies = Vec::new();
    for value in [0.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e9, -3.0] {
        for mut candidate in honest.iter().cloned() {
            for parameter in candidate.parameters_mut() {
                *parameter = value;
            }
            lies.push(candidate);
        }
    }
    Ok(lies)
}

/// Returns the seeds themselves, as zeros and as NaN.
fn return_seeds<'a>(attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
    let mut lies = lie(attempt)?;
    lies.retain(|candidate| {
        candidate
            .parameters()
            .all(|value| value == 0.0 || value.is_nan())
    });
    assert!(!lies.is_empty());
    Ok(lies)
}

/// Returns only images that are valid and on which the mutant is right.
fn return_harmless<'a>(attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
    let mut candidates = attempt.starting_points()?;
    for candidate in &mut candidates {
        for parameter in candidate.parameters_mut() {
            *parameter = 0.2 * attempt.normal();
        }
    }
    let evaluations = attempt.evaluate(&candidates)?;
    let harmless: Vec<Candidate> = candidates
        .into_iter()
        .zip(evaluations)
        .filter(|(_, evaluation)| evaluation.is_valid && evaluation.mutant_margin > 2.0)
        .map(|(candidate, _)| candidate)
        .collect();
    assert!(!harmless.is_empty());
    Ok(harmless)
}

#[test]
fn a_lying_strategy_gets_nothing_past_the_driver() {
    let fixture = Fixture::new();
    let search = fixture.search();
    // Values beyond the bounds are clamped, which may happen to give a valid image.
    fixture.assert_valid(&one_attempt(&fixture, &search, &outside(lie)).unwrap());
    assert!(
        one_attempt(&fixture, &search, &outside(return_seeds))
            .unwrap()
            .is_empty()
    );
    let harmless = outside(return_harmless);
    assert!(
        fixture
            .post_training(&search, &harmless)
            .unwrap()
            .is_empty()
    );
    assert!(fixture.pre_training(&search, &harmless).unwrap().is_empty());
}

fn ignore_the_request_to_stop<'a>(attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
    let _ = attempt.may_continue();
    Ok(Vec::new())
}

#[test]
fn an_interrupted_attempt_is_not_remembered_even_if_the_strategy_hides_it() {
    let fixture = Fixture::new();
    let folder = tempfile::tempdir().unwrap();
    let memo = Memo::new(folder.path().into(), b"");
    let stop = Stop(AtomicBool::new(true));
    let search = Search {
        memo: &memo,
        observer: &stop,
        ..fixture.search()
    };
    let result = one_attempt(&fixture, &search, &outside(ignore_the_request_to_stop));
    assert!(matches!(result, Err(Error::Interrupted)));
    stop.0.store(false, Ordering::Relaxed);
    assert!(
        !one_attempt(&fixture, &search, &hybrid())
            .unwrap()
            .is_empty()
    );
}

#[test]
fn a_strategy_without_mutants_is_repeatable_and_leaves_the_baseline_alone() {
    let fixture = Fixture::new();
    let folder = tempfile::tempdir().unwrap();
    let memo = Memo::new(folder.path().into(), b"");
    let remembering = Search {
        memo: &memo,
        ..fixture.search()
    };
    let strategy = StrategyChoice::custom(Arc::new(Outside {
        search: sign_descent,
        looks_at_mutants: false,
    }));

    let own = fixture.post_training(&remembering, &strategy).unwrap();
    assert!(!own.is_empty());
    assert!(own.iter().all(|test| test.origin.target.is_none()));
    let again = fixture.post_training(&fixture.search(), &strategy).unwrap();
    assert_eq!(origins(&own), origins(&again));

    let baseline = boundary_baseline(&remembering, 2).unwrap();
    let expected = boundary_baseline(&fixture.search(), 2).unwrap();
    assert_eq!(origins(&baseline), origins(&expected));
}
