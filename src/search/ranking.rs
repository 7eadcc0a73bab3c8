//! Which seeds an attempt starts from.

use std::collections::BTreeMap;

use super::objective::Rival;
use crate::validity::Seed;

/// One class may take one in this many places before the others have had their turn.
const CLASS_PARTS: usize = 4;
/// The same for one confusion, which is a class together with the wrong answer to push it to.
const CONFUSION_PARTS: usize = 16;

pub struct RatedSeed<'a> {
    pub seed: &'a Seed,
    pub rival: Rival,
}

/// The `count` seeds on which the mutant already fares worst, spread over classes and confusions.
pub fn rank_seeds(mut seeds: Vec<RatedSeed>, count: usize) -> Vec<RatedSeed> {
    seeds.sort_by(|a, b| b.rival.promise.total_cmp(&a.rival.promise));
    let mut classes = Turns::new(count.div_ceil(CLASS_PARTS));
    let mut confusions = Turns::new(count.div_ceil(CONFUSION_PARTS));
    let mut queue = Vec::new();
    for rated in seeds {
        let class = rated.seed.label.class();
        let turn = match confusions.take((class, rated.rival.answer)) {
            0 => classes.take(class),
            later => later,
        };
        queue.push((turn, rated));
    }
    queue.sort_by_key(|&(turn, _)| turn);
    queue
        .into_iter()
        .take(count)
        .map(|(_, rated)| rated)
        .collect()
}

/// Lets groups take turns, with a fixed number of places for each group in each turn.
pub struct Turns<Group> {
    places: usize,
    taken: BTreeMap<Group, usize>,
}

impl<Group: Ord> Turns<Group> {
    pub fn new(places: usize) -> Self {
        Self {
            places,
            taken: BTreeMap::new(),
        }
    }

    /// The turn of the group's next member, counted from 0.
    pub fn take(&mut self, group: Group) -> usize {
        let taken = self.taken.entry(group).or_default();
        let turn = *taken / self.places;
        *taken += 1;
        turn
    }
}
