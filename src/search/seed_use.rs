//! Spreads the new images over their seeds. Several from one seed are much the same test.

use std::collections::BTreeMap;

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
        for image in earlier {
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

    /// `count` seeds to try in turn: those with room in their order, and then again.
    pub fn queue(mut self, seeds: &[Seed], count: usize) -> Vec<&Seed> {
        let mut queue = Vec::new();
        for seed in seeds.iter().cycle() {
            if queue.len() == count {
                break;
            }
            if self.has_room(seed.position) {
                self.add(seed.position);
                queue.push(seed);
            }
        }
        queue
    }
}
