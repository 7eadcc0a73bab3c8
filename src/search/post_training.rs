//! The search against post-training mutants: many attempts, and then a choice among their images.

use std::cmp::Reverse;

use super::attempt::Effort;
use super::baselines::without_mutants;
use super::context::Search;
use super::cover::{Offer, cover};
use super::driver::run_attempt;
use super::generated::{GeneratedTest, as_tests};
use super::guides::MutantGuides;
use super::seed_use::SeedUse;
use super::shrink::KILL_SLACK;
use super::size::ROUND;
use super::strategies::{Strategy, StrategyChoice};
use super::tasks::{Task, Tasks};
use crate::Result;
use crate::mutate::post::{Mutant, Target};
use crate::subject::Tests;

/// One attempt in this many makes large changes. Small ones miss the faults that only show on
/// zoomed or blurred images.
const ATTEMPTS_PER_BOLD_ONE: usize = 4;
/// Attempts that no mutant steers are cheaper, and fewer of their images are chosen.
const ATTEMPTS_PER_FURTHER_ONE: usize = 3;
/// An image that is changed by this many grey levels must kill twice as much as one that is hardly
/// changed, to be chosen first. With much less, the held-out score falls.
const CHANGE_THAT_DOUBLES_COST: f32 = 36.0;
/// Where targets stay hard to kill, so do the mutants that the search has not seen, and each image
/// is a further chance. If this share of the tasks is not done, all images are worth keeping.
const UNDONE_SHARE_FOR_ALL_IMAGES: f32 = 0.1;
/// Of the images that a run may keep. Fewer can kill all targets, and still miss unseen mutants.
const MIN_SHARE_KEPT: f32 = 0.3;
/// Images meet the targets this many at a time, so that the well-served ones can drop out.
const IMAGES_AT_A_TIME: usize = 16;
/// This many of those stay in, to show that an image kills something.
const EASY_TARGETS: usize = 4;

/// At most `max_images` that kill the `targets`, the most useful first. With [`Goal::Classes`],
/// `killed_in` holds the classes in which each target is killed already. `earlier` are the images
/// that the run has.
///
/// [`Goal::Classes`]: super::Goal::Classes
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
    let tasks = match killed_in {
        Some(killed_in) => Tasks::by_class(search, targets.len(), killed_in),
        None => Tasks::by_mutant(search, targets.len()),
    };
    let used = SeedUse::new(search, earlier);
    let mut hunt = Hunt {
        search,
        strategy,
        mutants: targets.iter().map(|target| target.mutant()).collect(),
        tasks,
        used: used.clone(),
        next_seed: 0,
        tests: Vec::new(),
        offers: Vec::new(),
    };
    if max_images > 0 {
        hunt.run()?;
    }
    Ok(hunt.choose(max_images, used))
}

struct Hunt<'a> {
    search: &'a Search<'a>,
    strategy: &'a StrategyChoice,
    mutants: Vec<&'a Mutant>,
    tasks: Tasks,
    /// With the images that have been found.
    used: SeedUse,
    /// The attempts go round the seeds.
    next_seed: usize,
    /// Those that kill a target, and what each offers.
    tests: Vec<GeneratedTest>,
    offers: Vec<Offer>,
}

impl Hunt<'_> {
    fn run(&mut self) -> Result<()> {
        let search = self.search;
        let targets = self.mutants.len();
        // With a task for each class, each class gets the attempts.
        let mut most = search.size.attempts * self.tasks.all.len().div_ceil(targets.max(1));
        if !self.is_steered() {
            most += (most / ATTEMPTS_PER_FURTHER_ONE).next_multiple_of(2);
        }
        let mut made = 0;
        while !search.is_out_of_time() {
            let aims = self.tasks.aims(&self.mutants, most - made);
            if aims.is_empty() {
                break;
            }
            let mut round = Vec::new();
            for (nth, aim) in (made..).zip(&aims) {
                round.push((nth, aim, self.next_seeds(self.tasks.all[aim[0]].class)));
            }
            let found = search.side_by_side(&round, |(nth, aim, effort)| {
                let tasks = Vec::from_iter(aim.iter().map(|&at| &self.tasks.all[at]));
                self.attempt(*nth, &tasks, effort.clone())
            })?;
            for at in aims.concat() {
                self.tasks.all[at].attempts += 1;
            }
            for tests in search.screened(found.concat())?.chunks(IMAGES_AT_A_TIME) {
                self.enter(tests)?;
            }
            let [before, now] = [made, made + aims.len()].map(|made| targets * made / most);
            search.observer.advance((now - before) as u64);
            made += aims.len();
        }
        Ok(())
    }

    fn is_steered(&self) -> bool {
        self.search.size.is_steered_by_mutants || self.strategy.kind() != Strategy::Hybrid
    }

    /// The seeds for the next attempt, which may be for one `class`. The attempts of a round share
    /// no seeds if there are enough, since their images would be much alike.
    fn next_seeds(&mut self, class: Option<usize>) -> Effort {
        let seeds = self.search.seeds;
        let mut effort = Effort::usual(self.search);
        effort.among.rotate_left(self.next_seed);
        effort.among.retain(|&at| {
            let seed = &seeds[at];
            self.used.has_room(seed.position) && (class.is_none() || class == seed.label.class())
        });
        let share = (seeds.len() / ROUND).clamp(effort.starts, effort.rated);
        effort.among.truncate(share);
        self.next_seed = effort.among.last().map_or(0, |last| last + 1);
        effort
    }

    /// The `nth` attempt, on a model that has the faults of all the `tasks`. To first order, its
    /// margin moves by the sum of what each fault does, so one pass serves them all.
    fn attempt(&self, nth: usize, tasks: &[&Task], effort: Effort) -> Result<Vec<GeneratedTest>> {
        let search = &match (nth + 1).is_multiple_of(ATTEMPTS_PER_BOLD_ONE) {
            true => self.search.with_size(self.search.size.bold()),
            false => *self.search,
        };
        if search.is_out_of_time() {
            return Ok(Vec::new());
        }
        let mutants = Vec::from_iter(tasks.iter().map(|task| self.mutants[task.target]));
        let ids = Vec::from_iter(mutants.iter().map(|mutant| &mutant.id[..]));
        let name = format!("{} {:?} {nth}", ids.join("+"), tasks[0].class);
        let strategy = self.strategy.implementation();
        if !self.is_steered() {
            return run_attempt(search, strategy, &name, MutantGuides::NONE, effort);
        }
        let edits = Vec::from_iter(mutants.iter().flat_map(|mutant| mutant.edits.clone()));
        let guides = MutantGuides {
            graphs: &[search.subject.model.graph.patched(&edits)?],
            input: mutants[0].input,
        };
        let tests = run_attempt(search, strategy, &name, guides, effort)?;
        Ok(tests
            .into_iter()
            .map(|test| test.aimed_at(ids[0]))
            .collect())
    }

    /// Keeps those of the `tests` that clearly kill a target, whichever one they were sought for.
    fn enter(&mut self, tests: &[GeneratedTest]) -> Result<()> {
        let search = self.search;
        let targets = self.targets_to_try();
        let mutants = Vec::from_iter(targets.iter().map(|&target| self.mutants[target]));
        let framed = as_tests(tests);
        let subject = search.subject;
        let margins = subject.margins_of(
            &mutants,
            Tests::Framed(&framed),
            search.least_margin,
            search.observer,
        )?;
        for (nth, test) in tests.iter().enumerate() {
            let mut killed = Vec::new();
            for (&target, margins) in targets.iter().zip(&margins) {
                killed.extend((margins[nth] < -KILL_SLACK * search.least_margin).then_some(target));
            }
            let meets = self.tasks.record_kills(&killed, &test.label);
            if meets.is_empty() {
                continue;
            }
            self.offers.push(Offer {
                meets,
                class: test.label.class(),
                cost: cost_of_change(search, test),
                margin: test.origin.margin,
            });
            self.used.add(test.origin.seed);
            let mut test = test.clone();
            test.origin.kills =
                Vec::from_iter(killed.iter().map(|&at| self.mutants[at].id.clone()));
            self.tests.push(test);
        }
        Ok(())
    }

    /// In their order, so that those of one layer run together.
    fn targets_to_try(&self) -> Vec<usize> {
        let kills = self.tasks.fewest_kills(self.mutants.len());
        let (mut targets, mut served): (Vec<usize>, Vec<usize>) =
            (0..kills.len()).partition(|&target| kills[target] < self.search.size.kills_recorded);
        served.sort_by_key(|&target| Reverse(kills[target]));
        targets.extend(served.into_iter().take(EASY_TARGETS));
        targets.sort_unstable();
        targets
    }

    /// `used` counts the images that the run had before.
    fn choose(self, max_images: usize, mut used: SeedUse) -> Vec<GeneratedTest> {
        let Self { search, tests, .. } = self;
        let need =
            (self.tasks.share_undone() / UNDONE_SHARE_FOR_ALL_IMAGES).clamp(MIN_SHARE_KEPT, 1.0);
        let count = (need * max_images as f32) as usize..=max_images;
        let mut is_distinct = vec![true; tests.len()];
        let chosen = cover(&self.offers, self.tasks.kills_wanted, count, |picked| {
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
        chosen.into_iter().map(|at| tests[at].clone()).collect()
    }
}

/// The images that could not be made smaller kill most, and would otherwise be chosen first.
fn cost_of_change(search: &Search, test: &GeneratedTest) -> f32 {
    match search.size.shrinking {
        Some(_) => 1.0 + search.change_size(test) / CHANGE_THAT_DOUBLES_COST,
        None => 1.0,
    }
}
