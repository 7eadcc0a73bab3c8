//! The search against post-training mutants: many attempts, and then a choice of few images.

use std::cmp::Reverse;

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use super::attempt::Effort;
use super::baselines::without_mutants;
use super::context::Search;
use super::cover::{Offer, cover};
use super::driver::run_attempt;
use super::generated::{GeneratedTest, as_tests};
use super::guides::MutantGuides;
use super::seed_use::SeedUse;
use super::size::Joint;
use super::strategies::StrategyChoice;
use super::transforms::Changes;
use crate::Result;
use crate::mutate::post::{Mutant, Target};
use crate::subject::Tests;

/// A task is given up after this many attempts, since its mutant may be equivalent to the model.
const MAX_ATTEMPTS: usize = 3;
/// Killing each target several times over is what makes the images catch its unseen relatives.
const KILLS_PER_TARGET: usize = 3;
/// A mutant must be wrong by this share of the least margin. A kill must not depend on the last
/// bits, which differ between runtimes.
pub(super) const KILL_SLACK: f32 = 0.05;
/// An image that is changed by this many grey levels must kill twice as much as one that is hardly
/// changed, to be chosen first. With much less, the held-out score falls.
const CHANGE_THAT_DOUBLES_COST: f32 = 36.0;
/// Neighbouring targets are in the same layer. Ordering them by their position times one prime,
/// modulo another, spreads the attempts that run together over the layers.
const SCATTER_FACTOR: usize = 7919;
const SCATTER_MODULUS: usize = 101;

/// What the search for post-training mutants tries to raise.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Goal {
    /// The share of mutants that are killed.
    #[default]
    Mutants,
    /// DeepMutation's class-wise score: each mutant is to be killed in every class.
    Classes,
}

/// At most `max_images` that kill the `targets`, the most useful first. With [`Goal::Classes`],
/// `killed_in` holds the classes in which each target is killed already. `earlier` are the images
/// that the run has.
pub fn against_targets(
    search: &Search,
    strategy: &StrategyChoice,
    targets: &[Target],
    killed_in: Option<&[Vec<usize>]>,
    max_images: usize,
    earlier: &[GeneratedTest],
) -> Result<Vec<GeneratedTest>> {
    if !strategy.looks_at_mutants() && !targets.is_empty() {
        return without_mutants(search, strategy, max_images);
    }
    let mutants: Vec<&Mutant> = targets.iter().map(|target| target.mutant()).collect();
    let mut tasks = match killed_in {
        Some(killed_in) => Tasks::by_class(search, targets.len(), killed_in),
        None => Tasks::by_mutant(search, targets.len()),
    };
    let mut tests = Vec::new();
    let mut offers = Vec::new();
    let joint = search.size.joint.filter(|_| killed_in.is_none());
    let used = SeedUse::new(search, earlier);
    let mut attempts = 0;
    let mut reported = 0;
    while !search.is_out_of_time() {
        let open = tasks.open();
        let mut settled = targets.len() * (tasks.all.len() - open.len()) / tasks.all.len().max(1);
        let round = match joint {
            Some(joint) => {
                settled = settled.max(targets.len() * attempts / joint.max_attempts);
                let aims = joint.aims(&open, &mutants).into_iter();
                Vec::from_iter(aims.take(search.size.round.min(joint.max_attempts - attempts)))
            }
            None => Vec::from_iter(open.iter().take(search.size.round).map(|&at| vec![at])),
        };
        search.observer.advance((settled - reported) as u64);
        reported = settled;
        if round.is_empty() {
            break;
        }

        let numbered = Vec::from_iter((attempts..).zip(&round));
        let found = search.side_by_side(&numbered, |&(nth, aims)| {
            let aims = Vec::from_iter(aims.iter().map(|&at| &tasks.all[at]));
            let effort = effort(search, &used, aims[0].class, nth);
            attempt_tasks(search, strategy, &aims, &mutants, effort)
        })?;
        attempts += round.len();
        for at in round.concat() {
            tasks.all[at].attempts += 1;
        }

        // An image counts for every target that it kills, whichever one it was sought for.
        let found = search.screened(found.concat())?;
        for (killed, test) in kills(search, &found, &mutants)?.into_iter().zip(found) {
            let meets = tasks.record_kills(&killed, test.label);
            if !meets.is_empty() {
                offers.push(Offer {
                    meets,
                    class: test.label.class(),
                    cost: cost_of_change(search, &test),
                    margin: test.origin.margin,
                });
                tests.push(test);
            }
        }
    }
    // Each image of a joint search is a further chance to kill the mutants that it has not seen.
    let kills_wanted = match joint {
        Some(_) => offers.len(),
        None => tasks.kills_wanted,
    };
    let mut used = used;
    let mut is_distinct = vec![true; tests.len()];
    let chosen = cover(&offers, kills_wanted, max_images, |picked| {
        used.add(tests[picked].origin.seed);
        let admissible = tests
            .iter()
            .zip(&mut is_distinct)
            .map(|(test, is_distinct)| {
                *is_distinct = *is_distinct && !search.is_near_duplicate(test, &tests[picked]);
                *is_distinct && used.has_room(test.origin.seed)
            });
        admissible.collect()
    });
    Ok(chosen.into_iter().map(|at| tests[at].clone()).collect())
}

/// The images that could not be made smaller kill most, and would otherwise be chosen first.
fn cost_of_change(search: &Search, test: &GeneratedTest) -> f32 {
    match search.size.shrinking {
        Some(_) => 1.0 + search.change_size(test) / CHANGE_THAT_DOUBLES_COST,
        None => 1.0,
    }
}

/// The seeds of the `nth` attempt, which may be for one `class`.
fn effort(search: &Search, used: &SeedUse, class: Option<usize>, nth: usize) -> Effort {
    let mut effort = Effort::usual(search);
    effort.among.retain(|&at| {
        let seed = &search.seeds[at];
        used.has_room(seed.position) && (class.is_none() || class == seed.label.class())
    });
    if search.size.joint.is_some() && search.changes == Changes::Least {
        // A joint search keeps nearly all that it finds, so its attempts must not share seeds.
        let shares = (effort.among.len() / effort.starts).clamp(1, search.size.round);
        let share = effort.among.iter().skip(nth % shares).step_by(shares);
        effort.among = share.copied().collect();
    }
    effort
}

/// One target to kill, with an image of one class or of any.
struct Task {
    target: usize,
    class: Option<usize>,
    attempts: usize,
    kills: usize,
}

impl Task {
    fn new(target: usize, class: Option<usize>) -> Self {
        Self {
            target,
            class,
            attempts: 0,
            kills: 0,
        }
    }
}

struct Tasks {
    /// Sorted by target and class.
    all: Vec<Task>,
    goal: Goal,
    /// A task is done after this many kills.
    kills_wanted: usize,
}

impl Tasks {
    fn by_mutant(search: &Search, targets: usize) -> Self {
        let feasible = if search.seeds.is_empty() { 0 } else { targets };
        Self {
            all: (0..feasible)
                .map(|target| Task::new(target, None))
                .collect(),
            goal: Goal::Mutants,
            kills_wanted: if targets == 1 { 1 } else { KILLS_PER_TARGET },
        }
    }

    /// A task for each class that has seeds and in which a target is not yet killed.
    fn by_class(search: &Search, targets: usize, killed_in: &[Vec<usize>]) -> Self {
        let mut classes: Vec<_> = search.seeds.iter().map(|seed| seed.label.class()).collect();
        classes.sort_unstable();
        classes.dedup();
        let mut all = Vec::new();
        for (target, killed_in) in killed_in[..targets].iter().enumerate() {
            for &class in &classes {
                if class.is_none_or(|class| !killed_in.contains(&class)) {
                    all.push(Task::new(target, class));
                }
            }
        }
        Self {
            all,
            goal: Goal::Classes,
            kills_wanted: 1,
        }
    }

    /// The positions of the tasks that are neither done nor given up, the most neglected first.
    fn open(&self) -> Vec<usize> {
        let mut open: Vec<usize> = (0..self.all.len()).collect();
        open.retain(|&at| {
            let task = &self.all[at];
            task.kills < self.kills_wanted && task.attempts < MAX_ATTEMPTS
        });
        open.sort_by_key(|&at| {
            let task = &self.all[at];
            (
                task.attempts,
                task.kills,
                at * SCATTER_FACTOR % SCATTER_MODULUS,
            )
        });
        open
    }

    /// Counts that an image with this `label` kills the `targets`. Returns the positions of the
    /// tasks that it serves.
    fn record_kills(&mut self, targets: &[usize], label: Label) -> Vec<usize> {
        let class = match self.goal {
            Goal::Mutants => None,
            Goal::Classes => label.class(),
        };
        let mut served = Vec::new();
        for &target in targets {
            let found = self
                .all
                .binary_search_by_key(&(target, class), |task| (task.target, task.class));
            if let Ok(at) = found {
                self.all[at].kills += 1;
                served.push(at);
            }
        }
        served
    }
}

/// One attempt on a model that has the faults of all the `tasks`. To first order, its margin moves
/// by the sum of what each fault does, so one pass serves them all.
fn attempt_tasks(
    search: &Search,
    strategy: &StrategyChoice,
    tasks: &[&Task],
    mutants: &[&Mutant],
    effort: Effort,
) -> Result<Vec<GeneratedTest>> {
    if search.is_out_of_time() {
        return Ok(Vec::new());
    }
    let mutants = Vec::from_iter(tasks.iter().map(|task| mutants[task.target]));
    let ids = Vec::from_iter(mutants.iter().map(|mutant| &mutant.id[..]));
    let name = format!(
        "{} {:?} {}",
        ids.join("+"),
        tasks[0].class,
        tasks[0].attempts
    );
    let edits = Vec::from_iter(mutants.iter().flat_map(|mutant| mutant.edits.clone()));
    let graph = search.subject.model.graph.patched(&edits)?;
    let guides = MutantGuides {
        graphs: &[graph],
        input: mutants[0].input,
    };
    let tests = run_attempt(search, strategy.implementation(), &name, guides, effort)?;
    Ok(tests
        .into_iter()
        .map(|test| test.aimed_at(ids[0]))
        .collect())
}

/// For each test, the positions of the mutants that it clearly kills.
fn kills(search: &Search, tests: &[GeneratedTest], mutants: &[&Mutant]) -> Result<Vec<Vec<usize>>> {
    let mut kills = vec![Vec::new(); tests.len()];
    if tests.is_empty() {
        return Ok(kills);
    }
    let threshold = -KILL_SLACK * search.least_margin;
    let framed = as_tests(tests);
    let margins = search
        .subject
        .margins_of(mutants, Tests::Framed(&framed), search.observer)?;
    for (mutant, margins) in margins.into_iter().enumerate() {
        for (kills, margin) in kills.iter_mut().zip(margins) {
            kills.extend((margin < threshold).then_some(mutant));
        }
    }
    Ok(kills)
}

impl Joint {
    /// The `open` mutants, in their order, in groups that one attempt each aims at.
    fn aims(self, open: &[usize], mutants: &[&Mutant]) -> Vec<Vec<usize>> {
        let mut aims: Vec<Vec<usize>> = Vec::new();
        for &at in open {
            let has_room = |aim: &&mut Vec<usize>| {
                aim.len() < self.mutants_per_attempt
                    && mutants[at].can_be_combined()
                    && mutants[aim[0]].can_be_combined()
            };
            match aims.iter_mut().find(has_room) {
                Some(aim) => aim.push(at),
                None => aims.push(vec![at]),
            }
        }
        // Attempts are few, so those that serve many mutants go first.
        aims.sort_by_key(|aim| Reverse(aim.len()));
        aims
    }
}
