//! Faults in the training data.
//!
//! For one seed, the images that a fault picks at a smaller percentage are among those that it
//! picks at a larger one, which keeps a bisection's verdicts close to monotone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::seeding::{Random, generator};
use crate::train::SingleLabel;
use crate::train::{Example, TrainingSet};

/// Picks `percent` of the examples in `scope`, and applies `action` to them.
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
    /// Each gets a label of the other one of the two commonest classes.
    Confuse,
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
    /// Each of the two commonest classes.
    TwoCommonest,
}

/// The examples of one class or, for regression, of one bucket of targets.
pub struct Class {
    pub index: usize,
    /// Their positions in the training set, in order.
    pub members: Vec<usize>,
}

/// The mean and the deviation of a training set's labels.
struct Moments {
    mean: f64,
    deviation: f64,
}

impl Moments {
    fn of(examples: &[Example]) -> Self {
        let labels = examples
            .iter()
            .map(|example| f64::from(example.label.number()));
        let count = examples.len() as f64;
        let mean = labels.clone().sum::<f64>() / count;
        let squares: f64 = labels.map(|label| (label - mean).powi(2)).sum();
        Self {
            mean,
            deviation: (squares / count).sqrt(),
        }
    }

    /// Buckets are one deviation wide, and bucket 0 is centred on the mean.
    fn bucket(&self, label: SingleLabel) -> i64 {
        let distance = f64::from(label.number()) - self.mean;
        (distance / self.deviation.max(f64::MIN_POSITIVE)).round() as i64
    }
}

/// The classes that have examples, the commonest first. For regression they are buckets of targets,
/// numbered from the lowest.
pub fn classes(data: &TrainingSet) -> Vec<Class> {
    let moments = Moments::of(data.examples());
    let mut groups: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
    for (position, example) in data.examples().iter().enumerate() {
        let key = match example.label.class() {
            Some(class) => class as i64,
            None => moments.bucket(example.label),
        };
        groups.entry(key).or_default().push(position);
    }
    let is_classification = data.classes().is_some();
    let mut classes = Vec::new();
    for (nth, (key, members)) in groups.into_iter().enumerate() {
        let index = if is_classification { key as usize } else { nth };
        classes.push(Class { index, members });
    }
    classes.sort_by_key(|class| Reverse(class.members.len()));
    classes
}

impl Class {
    /// The label of a random member. In a bucket of targets, the members' labels differ.
    fn random_label(&self, examples: &[Example], random: &mut Random) -> Option<SingleLabel> {
        let &member = self.members.choose(random)?;
        Some(examples[member].label)
    }
}

impl Scope {
    /// The groups of examples from each of which the percentage is taken. `total` is the
    /// size of the training set.
    pub fn pools(self, classes: &[Class], total: usize) -> Vec<Vec<usize>> {
        if self == Self::All {
            return vec![(0..total).collect()];
        }
        classes
            .iter()
            .take(if self == Self::TwoCommonest {
                2
            } else {
                classes.len()
            })
            .filter(|class| match self {
                Self::All | Self::EachClass | Self::TwoCommonest => true,
                Self::Class(index) => class.index == index,
                Self::SmallClasses => class.members.len() * classes.len() < total,
            })
            .map(|class| class.members.clone())
            .collect()
    }
}

impl DataFault {
    pub fn inject(self, data: &TrainingSet, seed: u64) -> TrainingSet {
        let classes = classes(data);
        let original = data.examples();
        let random = &mut generator(seed, "data fault");
        let picked = self.pick(&classes, original.len(), random);
        let mut examples = original.to_vec();
        match self.action {
            Action::Repeat => examples.extend(picked.iter().map(|&position| original[position])),
            Action::Drop => examples = without(original, &picked),
            Action::Shuffle => {
                // The picks are in random order, so it is enough to move each to the next's place.
                for (nth, &from) in picked.iter().enumerate() {
                    let to = picked[(nth + 1) % picked.len()];
                    examples[to] = original[from];
                }
            }
            Action::Mislabel | Action::Confuse => {
                let among = match self.action {
                    Action::Confuse => &classes[..classes.len().min(2)],
                    _ => &classes[..],
                };
                for position in picked {
                    if let Some(label) = wrong_label(original, position, among, random) {
                        examples[position].label = label;
                    }
                }
            }
            Action::LabelNoise(share) => {
                let deviation = share * Moments::of(original).deviation as f32;
                for position in picked {
                    let noise = deviation * random.sample::<f32, _>(StandardNormal);
                    let target = original[position].label.number() + noise;
                    examples[position].label = SingleLabel::Target(target);
                }
            }
            Action::PixelNoise(share) => {
                for position in picked {
                    examples[position].noise = share;
                }
            }
            Action::Overlap => {
                let second = classes.get(1);
                for position in picked {
                    let label = second.and_then(|class| class.random_label(original, random));
                    if let Some(label) = label {
                        examples.push(Example {
                            label,
                            ..original[position]
                        });
                    }
                }
            }
        }
        data.with_examples(examples)
    }

    /// The positions of the examples that the fault touches, in random order within each pool.
    fn pick(self, classes: &[Class], total: usize, random: &mut Random) -> Vec<usize> {
        let mut picked = Vec::new();
        for mut pool in self.scope.pools(classes, total) {
            pool.shuffle(random);
            picked.extend(&pool[..self.count_among(pool.len())]);
        }
        picked
    }

    /// At least one example, and two for a shuffle. But dropping never empties a pool.
    fn count_among(self, pool_len: usize) -> usize {
        let rounded = (pool_len * usize::from(self.percent) + 50) / 100;
        match self.action {
            Action::Shuffle => rounded.max(2).min(pool_len),
            Action::Drop => rounded.max(1).min(pool_len - 1),
            _ => rounded.max(1).min(pool_len),
        }
    }
}

fn without(examples: &[Example], dropped: &[usize]) -> Vec<Example> {
    let mut is_kept = vec![true; examples.len()];
    for &position in dropped {
        is_kept[position] = false;
    }
    (0..examples.len())
        .filter(|&position| is_kept[position])
        .map(|position| examples[position])
        .collect()
}

/// A label from a random class that the example at `position` is not in.
fn wrong_label(
    examples: &[Example],
    position: usize,
    classes: &[Class],
    random: &mut Random,
) -> Option<SingleLabel> {
    let others: Vec<&Class> = classes
        .iter()
        .filter(|class| class.members.binary_search(&position).is_err())
        .collect();
    others.choose(random)?.random_label(examples, random)
}
