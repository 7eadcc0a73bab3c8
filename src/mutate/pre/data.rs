//! Faults in the training data.
//!
//! For one seed, the images that a fault picks at a smaller percentage are among those that it
//! picks at a larger one, which keeps a bisection's verdicts close to monotone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mutaug_datasets::Label;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::seeding::generator;
use crate::train::{Example, TrainingSet};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFault {
    pub action: Action,
    pub scope: Scope,
    pub percent: u8,
}

/// What happens to the picked examples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Repeat,
    Drop,
    Shuffle,
    /// Each gets a label of a random other class.
    Mislabel,
    /// Gaussian noise on a regression target, as a share of the targets' deviation.
    LabelNoise(f32),
    /// Gaussian noise on the pixels, as a share of the image's deviation.
    PixelNoise(f32),
    /// A copy of each gets a label of the second commonest class.
    Overlap,
}

/// The examples that the percentage is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    Class(usize),
    EachClass,
    /// Each class that is smaller than average.
    SmallClasses,
}

/// The examples of one class or, for regression, of one bucket of targets.
pub struct Class {
    pub index: usize,
    pub members: Vec<usize>,
}

/// The classes that have examples, the commonest first. Buckets are one deviation wide, centred
/// on the mean, and numbered from the lowest.
pub fn classes(data: &TrainingSet) -> Vec<Class> {
    let (mean, deviation) = moments(data);
    let bucket = |label: Label| {
        ((f64::from(label.number()) - mean) / deviation.max(f64::MIN_POSITIVE)).round() as i64
    };
    let mut members: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
    for (position, example) in data.examples().iter().enumerate() {
        members
            .entry(
                example
                    .label
                    .class()
                    .map_or_else(|| bucket(example.label), |class| class as i64),
            )
            .or_default()
            .push(position);
    }
    let numbered = |(nth, (key, members))| Class {
        index: if data.classes().is_some() {
            key as usize
        } else {
            nth
        },
        members,
    };
    let mut classes: Vec<Class> = members.into_iter().enumerate().map(numbered).collect();
    classes.sort_by_key(|class| Reverse(class.members.len()));
    classes
}

/// The labels' mean and deviation.
fn moments(data: &TrainingSet) -> (f64, f64) {
    let labels = || {
        data.examples()
            .iter()
            .map(|example| f64::from(example.label.number()))
    };
    let count = data.examples().len() as f64;
    let mean = labels().sum::<f64>() / count;
    (
        mean,
        (labels().map(|label| (label - mean).powi(2)).sum::<f64>() / count).sqrt(),
    )
}

impl DataFault {
    pub fn inject(self, data: &TrainingSet, seed: u64) -> TrainingSet {
        let (classes, original) = (classes(data), data.examples());
        let random = &mut generator(seed, "data fault");
        let picked = self.pick(&classes, original.len(), random);
        let label_from = |class: &Class, random: &mut dyn Rng| {
            class
                .members
                .choose(random)
                .map(|&member| original[member].label)
        };
        let mut examples = original.to_vec();
        match self.action {
            Action::Repeat => examples.extend(picked.iter().map(|&position| original[position])),
            Action::Drop => {
                let mut kept = vec![true; original.len()];
                picked.iter().for_each(|&position| kept[position] = false);
                examples = original
                    .iter()
                    .zip(kept)
                    .filter_map(|(example, kept)| kept.then_some(*example))
                    .collect();
            }
            Action::Shuffle => {
                // The picks are in random order, so moving each to the next one's place shuffles them.
                let places = picked.iter().cycle().skip(1);
                picked
                    .iter()
                    .zip(places)
                    .for_each(|(&from, &to)| examples[to] = original[from]);
            }
            Action::Mislabel => {
                for position in picked {
                    let others: Vec<&Class> = classes
                        .iter()
                        .filter(|class| class.members.binary_search(&position).is_err())
                        .collect();
                    let label = others
                        .choose(random)
                        .and_then(|class| label_from(class, random));
                    examples[position].label = label.unwrap_or(original[position].label);
                }
            }
            Action::LabelNoise(share) => {
                let deviation = share * moments(data).1 as f32;
                for position in picked {
                    let noise = deviation * random.sample::<f32, _>(StandardNormal);
                    examples[position].label =
                        Label::Target(original[position].label.number() + noise);
                }
            }
            Action::PixelNoise(share) => picked
                .iter()
                .for_each(|&position| examples[position].noise = share),
            Action::Overlap => {
                let copy = |&position: &usize| {
                    Some(Example {
                        label: label_from(classes.get(1)?, random)?,
                        ..original[position]
                    })
                };
                examples.extend(picked.iter().filter_map(copy));
            }
        }
        data.with_examples(examples)
    }

    /// At least one from each pool, and two for a shuffle; but dropping never empties a class.
    fn pick(self, classes: &[Class], total: usize, random: &mut impl Rng) -> Vec<usize> {
        let pools: Vec<Vec<usize>> = match self.scope {
            Scope::All => vec![(0..total).collect()],
            scope => {
                let wanted = |class: &&Class| match scope {
                    Scope::Class(index) => class.index == index,
                    Scope::SmallClasses => class.members.len() * classes.len() < total,
                    _ => true,
                };
                classes
                    .iter()
                    .filter(wanted)
                    .map(|class| class.members.clone())
                    .collect()
            }
        };
        let least = if self.action == Action::Shuffle { 2 } else { 1 };
        let from = |mut pool: Vec<usize>| {
            pool.shuffle(random);
            let wanted = ((pool.len() * usize::from(self.percent) + 50) / 100).max(least);
            pool.truncate(wanted.min(pool.len() - usize::from(self.action == Action::Drop)));
            pool
        };
        pools.into_iter().flat_map(from).collect()
    }
}
