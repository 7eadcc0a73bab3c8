//! AP50 and mIoU, from what each photo adds to them.

use std::collections::BTreeMap;

use mutaug_datasets::{Boxes, Label, Mask};
use serde::{Deserialize, Serialize};

use super::detection::matches;
use crate::averages::mean;

/// COCO's evaluation reads the precision at this many evenly spaced recalls.
const RECALLS: usize = 101;

/// What one photo adds to the measure of a set.
#[derive(Clone, Debug)]
pub enum Tally {
    Objects {
        /// The class of each object that is to be found.
        wanted: Vec<usize>,
        detections: Vec<Detection>,
    },
    /// For each class that is labelled or answered.
    Pixels(Vec<Region>),
}

#[derive(Clone, Copy, Debug)]
pub struct Detection {
    pub class: usize,
    pub score: f32,
    pub is_right: bool,
}

/// Numbers of pixels.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Region {
    pub class: usize,
    pub labelled: u64,
    pub answered: u64,
    pub shared: u64,
}

/// Numbers of objects.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub wanted: usize,
    pub found: usize,
    pub invented: usize,
}

impl Tally {
    /// The `label` and the `answer` are both boxes, or both masks of one size.
    pub fn of(label: &Label, answer: &Label) -> Self {
        match (label, answer) {
            (Label::Boxes(label), Label::Boxes(answer)) => Self::of_boxes(label, answer),
            (Label::Mask(label), Label::Mask(answer)) => Self::Pixels(regions(label, answer)),
            _ => unreachable!("labels are checked against the task"),
        }
    }

    /// A detection of an object that does not count is neither right nor wrong.
    fn of_boxes(label: &Boxes, answer: &Boxes) -> Self {
        let objects = label.objects();
        let matched = answer
            .objects()
            .iter()
            .zip(matches(label, answer.objects()));
        let counted = matched.filter(|(_, taken)| taken.is_none_or(|at| objects[at].is_counted()));
        let detections = counted.map(|(found, taken)| Detection {
            class: found.class,
            score: found.score,
            is_right: taken.is_some(),
        });
        let wanted = objects.iter().filter(|object| object.is_counted());
        Self::Objects {
            wanted: wanted.map(|object| object.class).collect(),
            detections: detections.collect(),
        }
    }

    /// Of the detections with at least this `confidence`.
    pub fn counts<'a>(tallies: impl IntoIterator<Item = &'a Self>, confidence: f32) -> Counts {
        let mut counts = Counts::default();
        for tally in tallies {
            if let Self::Objects { wanted, detections } = tally {
                counts.wanted += wanted.len();
                for detection in detections.iter().filter(|own| own.score >= confidence) {
                    counts.found += usize::from(detection.is_right);
                    counts.invented += usize::from(!detection.is_right);
                }
            }
        }
        counts
    }
}

pub fn regions(label: &Mask, answer: &Mask) -> Vec<Region> {
    let mut regions: [Region; 256] = std::array::from_fn(|class| Region {
        class,
        ..Region::default()
    });
    let pairs = label.pixels().into_iter().zip(answer.pixels());
    for (labelled, answered) in pairs.filter(|&(labelled, _)| labelled != Mask::IGNORED) {
        regions[usize::from(labelled)].labelled += 1;
        regions[usize::from(answered)].answered += 1;
        regions[usize::from(labelled)].shared += u64::from(labelled == answered);
    }
    let seen = regions
        .into_iter()
        .filter(|region| region.labelled + region.answered > 0);
    seen.collect()
}

impl Counts {
    pub fn errors(self) -> usize {
        self.wanted - self.found + self.invented
    }
}

impl Region {
    /// The intersection over the union.
    pub fn overlap(self) -> f64 {
        self.shared as f64 / (self.labelled + self.answered - self.shared) as f64
    }
}

/// The mean, over the classes that are labelled, of the average precision or of the IoU.
pub fn quality<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> f64 {
    mean(qualities(tallies).into_values()).unwrap_or(0.0)
}

/// That of each class.
pub fn qualities<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> BTreeMap<usize, f64> {
    qualities_by(tallies, |class| class)
}

/// The same with the objects of all classes ranked together. On few photos it varies far less, since
/// a class with a single object no longer counts as much as any other.
pub fn pooled_quality<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> f64 {
    mean(qualities_by(tallies, |_| 0).into_values()).unwrap_or(0.0)
}

fn qualities_by<'a>(
    tallies: impl IntoIterator<Item = &'a Tally>,
    group_of: fn(usize) -> usize,
) -> BTreeMap<usize, f64> {
    let mut objects: BTreeMap<usize, (usize, Vec<Detection>)> = BTreeMap::new();
    let mut pixels: BTreeMap<usize, Region> = BTreeMap::new();
    for tally in tallies {
        match tally {
            Tally::Objects { wanted, detections } => {
                for &class in wanted {
                    objects.entry(group_of(class)).or_default().0 += 1;
                }
                for detection in detections {
                    objects
                        .entry(group_of(detection.class))
                        .or_default()
                        .1
                        .push(*detection);
                }
            }
            Tally::Pixels(regions) => {
                for region in regions {
                    let sum = pixels.entry(region.class).or_default();
                    sum.labelled += region.labelled;
                    sum.answered += region.answered;
                    sum.shared += region.shared;
                }
            }
        }
    }
    objects.retain(|_, (wanted, _)| *wanted > 0);
    pixels.retain(|_, sum| sum.labelled > 0);
    let precisions = objects
        .into_iter()
        .map(|(group, (wanted, found))| (group, average_precision(wanted, found)));
    let overlaps = pixels
        .into_iter()
        .map(|(class, sum)| (class, sum.overlap()));
    precisions.chain(overlaps).collect()
}

fn average_precision(wanted: usize, mut detections: Vec<Detection>) -> f64 {
    detections.sort_by(|a, b| b.score.total_cmp(&a.score));
    // At each right detection in turn, and then the best from there on.
    let ranks = (1..).zip(&detections).filter(|(_, own)| own.is_right);
    let mut precisions = Vec::from_iter(
        (1..)
            .zip(ranks)
            .map(|(right, (rank, _))| f64::from(right) / f64::from(rank)),
    );
    for at in (1..precisions.len()).rev() {
        precisions[at - 1] = precisions[at - 1].max(precisions[at]);
    }
    let at_recall = |step: usize| {
        let needed = (step * wanted).div_ceil(RECALLS - 1).max(1);
        precisions.get(needed - 1).copied().unwrap_or(0.0)
    };
    (0..RECALLS).map(at_recall).sum::<f64>() / RECALLS as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precision_is_the_best_at_any_higher_recall_and_unlabelled_classes_do_not_count() {
        let found = [
            (0, 0.9, true),
            (0, 0.8, false),
            (0, 0.7, true),
            (1, 0.9, false),
        ];
        let detections = found.map(|(class, score, is_right)| Detection {
            class,
            score,
            is_right,
        });
        let tally = Tally::Objects {
            wanted: vec![0; 4],
            detections: detections.into(),
        };
        // 26 recalls up to a quarter, and 25 more up to a half.
        assert!((quality([&tally]) - (26.0 + 25.0 * 2.0 / 3.0) / 101.0).abs() < 1e-12);
    }
}
