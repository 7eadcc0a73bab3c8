//! Spreads the new images over their seeds. Several from one seed are much the same test.

use std::collections::{BTreeMap, VecDeque};

use super::context::Search;
use super::generated::GeneratedTest;
use super::transforms::Changes;
use crate::validity::Seed;

const MAX_IMAGES_PER_SEED: usize = 2;
/// Some seeds never give a valid image, so the limit rises once no more than one seed in this many
/// is below it.
const SEEDS_PER_BARREN_ONE: usize = 5;

/// The number of images that each seed has given.
#[derive(Clone)]
pub struct SeedUse {
    /// By the seed's position. It is empty if there is no limit.
    counts: BTreeMap<usize, usize>,
    limit: usize,
}

impl SeedUse {
    /// `earlier` are the images that the run has already.
    pub fn new(search: &Search, earlier: &[GeneratedTest]) -> Self {
        let mut used = Self {
            counts: BTreeMap::new(),
            limit: MAX_IMAGES_PER_SEED,
        };
        if search.changes == Changes::Least {
            used.counts = search.seeds.iter().map(|seed| (seed.position, 0)).collect();
        }
        // An earlier model must not use up the seeds.
        for image in earlier.iter().filter(|image| !image.is_kept()) {
            used.add(image.origin.seed);
        }
        used
    }

    pub fn has_room(&self, seed: usize) -> bool {
        self.excess(seed) == 0
    }

    /// By how many images one more from this `seed` would be over the limit.
    pub fn excess(&self, seed: usize) -> usize {
        let count = self.counts.get(&seed);
        count.map_or(0, |count| (count + 1).saturating_sub(self.limit))
    }

    pub fn add(&mut self, seed: usize) {
        let Some(count) = self.counts.get_mut(&seed) else {
            return;
        };
        *count += 1;
        let with_room = self.counts.values().filter(|&&count| count < self.limit);
        if SEEDS_PER_BARREN_ONE * with_room.count() <= self.counts.len() {
            self.limit += 1;
        }
    }

    /// `count` seeds to try. The classes take turns, in the order of their first seeds, and each
    /// goes round its own seeds that have room.
    pub fn queue(mut self, seeds: &[Seed], count: usize) -> Vec<&Seed> {
        let mut classes: Vec<VecDeque<&Seed>> = Vec::new();
        for seed in seeds {
            let is_own =
                |class: &&mut VecDeque<&Seed>| class[0].label.class() == seed.label.class();
            match classes.iter_mut().find(is_own) {
                Some(class) => class.push_back(seed),
                None => classes.push([seed].into()),
            }
        }
        let mut queue = Vec::new();
        for turn in (0..classes.len()).cycle() {
            if queue.len() == count {
                break;
            }
            let class = &mut classes[turn];
            if let Some(at) = class.iter().position(|seed| self.has_room(seed.position)) {
                self.add(class[at].position);
                queue.push(class[at]);
                class.rotate_left(at + 1);
            }
        }
        queue
    }
}
