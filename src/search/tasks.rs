//! What is left to kill, and what the next attempts aim at.

use std::cmp::Reverse;

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use super::context::Search;
use super::size::ROUND;
use crate::mutate::post::Mutant;

/// A task is given up after this many attempts, since its mutant may be equivalent to the model.
const MAX_ATTEMPTS: usize = 3;
/// Killing each target several times over is what makes the images catch its unseen relatives.
const KILLS_PER_TARGET: usize = 3;
/// With more faults in one model, each gets too little of a step.
const MAX_MUTANTS_PER_ATTEMPT: usize = 8;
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

/// One target to kill, with an image of one class or of any.
pub struct Task {
    pub target: usize,
    pub class: Option<usize>,
    pub attempts: usize,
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

pub struct Tasks {
    /// Sorted by target and class.
    pub all: Vec<Task>,
    goal: Goal,
    /// A task is done after this many kills.
    pub kills_wanted: usize,
}

impl Tasks {
    pub fn by_mutant(search: &Search, targets: usize) -> Self {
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
    pub fn by_class(search: &Search, targets: usize, killed_in: &[Vec<usize>]) -> Self {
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

    /// The next round's tasks, in groups that one attempt each aims at. They are as small as the
    /// `attempts` that are left allow.
    pub fn aims(&self, mutants: &[&Mutant], attempts: usize) -> Vec<Vec<usize>> {
        let mut open = self.open();
        let size = open
            .len()
            .div_ceil(attempts.max(1))
            .min(MAX_MUTANTS_PER_ATTEMPT);
        let attempts = attempts.min(ROUND);
        // Neighbours are in nearby layers, so that an attempt shares many layers with the model.
        let chosen = open.len().min(size * attempts);
        open[..chosen].sort_unstable();
        let is_combinable = |task: &Task| mutants[task.target].can_be_combined();
        let mut aims: Vec<Vec<usize>> = Vec::new();
        for at in open {
            let task = &self.all[at];
            let has_room = |aim: &&mut Vec<usize>| {
                let first = &self.all[aim[0]];
                aim.len() < size
                    && first.class == task.class
                    && is_combinable(first)
                    && is_combinable(task)
            };
            match aims.iter_mut().find(has_room) {
                Some(aim) => aim.push(at),
                None => aims.push(vec![at]),
            }
        }
        // Attempts are few, so those that serve many mutants go first.
        aims.sort_by_key(|aim| Reverse(aim.len()));
        aims.truncate(attempts);
        aims
    }

    /// The share of the tasks that are not done.
    pub fn share_undone(&self) -> f32 {
        let undone = self
            .all
            .iter()
            .filter(|task| task.kills < self.kills_wanted);
        undone.count() as f32 / self.all.len().max(1) as f32
    }

    /// For each of this many `targets`, the kills of its least served task.
    pub fn fewest_kills(&self, targets: usize) -> Vec<usize> {
        let mut kills = vec![usize::MAX; targets];
        for task in &self.all {
            kills[task.target] = kills[task.target].min(task.kills);
        }
        kills
    }

    /// Counts that an image with this `label` kills the `targets`. Returns the positions of the
    /// tasks that it serves.
    pub fn record_kills(&mut self, targets: &[usize], label: &Label) -> Vec<usize> {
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
