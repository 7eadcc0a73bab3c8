//! The images that a run takes from a pool, without looking at any mutant.

use std::collections::{BTreeMap, BTreeSet};

use mutaug_transforms::Signature;
use rayon::prelude::*;

use super::image::{PoolImage, PoolRecord};
use super::scan::Readers;
use super::source::Pool;
use super::survey::{Entry, Survey};
use crate::Result;
use crate::harm::{lowest_marked_margin, reaching};
use crate::stats::mean;
use crate::subject::{Budget, even_positions};
use crate::validity::is_near_duplicate;

/// One image is checked for this many passes of the budget, within these limits. With 200 in the
/// place of 300, marks decided wrongly a quarter more often.
const PASSES_PER_CHECK: usize = 75;
const CHECKS: [usize; 2] = [150, 300];
/// The same for the images that mutants meet. They are the checks, unless they can be twice as many.
const PASSES_PER_MEASURED: usize = 100;
const MAX_MEASURED: usize = 2000;
/// Half of a sample is even, for local faults. In the other half an image's chance falls with this
/// power of its margin, as the losses of diffuse faults do.
const FALL_WITH_MARGIN: i32 = 4;
/// For the classes without tests.
const IMAGES_PER_CLASS: usize = 3;
const MAX_IMAGES_FOR_CLASSES: usize = 200;
/// Of the images that a person has picked and labelled.
const MAX_PICKED: usize = 1000;

#[derive(Clone, Copy)]
pub struct Sizes<'a> {
    pub budget: Budget,
    pub safe_margin: f32,
    pub untested_classes: &'a [usize],
}

/// Images go by their positions in the pool.
pub struct Sample {
    pub images: BTreeMap<usize, PoolImage>,
    /// Those that mutants meet, with what is at stake on each.
    pub measured: BTreeMap<usize, f64>,
    /// Those of classes without tests, and those that a person has picked and labelled.
    pub wanted: Vec<usize>,
}

impl Sample {
    pub fn of(pool: &Pool, survey: &Survey, readers: Readers, sizes: Sizes) -> Result<Self> {
        let Sizes {
            budget,
            safe_margin,
            ..
        } = sizes;
        let mut all = Vec::from_iter(survey.entries.iter().filter(|own| !own.is_known_wrong()));
        all.sort_by(|a, b| a.margin().total_cmp(&b.margin()));
        let staked = |entries: &[&Entry], count| {
            let margins = Vec::from_iter(entries.iter().map(|entry| entry.margin() / safe_margin));
            BTreeMap::from_iter(draw(&margins, count).into_iter().map(|(at, images)| {
                let cost = survey.calibration.net_cost(&entries[at].leads);
                let share = images / survey.entries.len() as f64;
                (entries[at].position, share * cost)
            }))
        };
        let narrow = all.partition_point(|own| own.margin() <= lowest_marked_margin(safe_margin));
        let count = budget.one_per(PASSES_PER_CHECK, CHECKS[0]..=CHECKS[1]);
        let mut checks = staked(&all[narrow..], count);
        let measured = match budget.one_per(PASSES_PER_MEASURED, 0..=MAX_MEASURED) {
            more if more >= 2 * count => staked(&all, more),
            // The narrowest answers cost little, but they expose most survivors.
            _ => {
                let mut measured = staked(&all[..narrow], count / 10);
                measured.extend(&checks);
                measured
            }
        };
        let mut wanted = picked(survey);
        wanted.extend(of_classes(&all, sizes.untested_classes));

        let taken = BTreeSet::from_iter(checks.keys().chain(measured.keys()).chain(&wanted));
        let entries = survey.entries.par_iter();
        let mut images: BTreeMap<usize, PoolImage> = entries
            .filter(|entry| taken.contains(&entry.position))
            .map(|entry| Ok((entry.position, take(pool, survey, readers, entry)?)))
            .collect::<Result<_>>()?;
        merge_near_copies(&mut checks, |at| readers.signature(&images[&at].framed));
        for (position, image) in &mut images {
            image.record.stake = checks.get(position).copied().unwrap_or(0.0);
        }
        Ok(Self {
            images,
            measured,
            wanted,
        })
    }
}

/// Up to `count` of the images with these rising `margins`, which are in safe margins. Each comes
/// with the number of images that it stands for.
fn draw(margins: &[f32], count: usize) -> Vec<(usize, f64)> {
    let nearness = |margin: &f32| f64::from(1.0 + margin).powi(-FALL_WITH_MARGIN);
    let even = mean(margins.iter().map(nearness)).unwrap_or(1.0);
    let weights = Vec::from_iter(margins.iter().map(|own| 1.0 + nearness(own) / even));
    let chances = |rate: f64| weights.iter().map(move |weight| (rate * weight).min(1.0));
    let rate = reaching(count as f64, |rate| chances(rate).sum());
    // Even steps through the margins vary less than independent draws.
    let mut owed = 0.5;
    let mut drawn = Vec::new();
    for (at, chance) in chances(rate).enumerate() {
        owed += chance;
        if owed >= 1.0 {
            owed -= 1.0;
            drawn.push((at, chance.recip()));
        }
    }
    drawn
}

fn picked(survey: &Survey) -> Vec<usize> {
    if survey.is_labelled() || survey.is_training {
        return Vec::new();
    }
    let labelled = survey.entries.iter().filter(|entry| entry.label.is_some());
    let positions = labelled.map(|entry| entry.position);
    positions.take(MAX_PICKED).collect()
}

/// Sure answers, so that only a fault in the class loses them. The `entries` have rising margins.
fn of_classes(entries: &[&Entry], classes: &[usize]) -> Vec<usize> {
    let mut by_class = BTreeMap::from_iter(classes.iter().map(|class| (class, Vec::new())));
    for entry in entries.iter().rev() {
        for class in entry.answer.classes() {
            if let Some(own) = by_class.get_mut(class) {
                own.push(entry.position);
            }
        }
    }
    let mut turns = Vec::new();
    for own in by_class.values() {
        let surer_half = even_positions(own.len().div_ceil(2), IMAGES_PER_CLASS);
        turns.extend(surer_half.into_iter().map(|at| own[at]).enumerate());
    }
    turns.sort_by_key(|&(turn, _)| turn);
    turns.truncate(MAX_IMAGES_FOR_CLASSES);
    turns.into_iter().map(|(_, position)| position).collect()
}

fn take(pool: &Pool, survey: &Survey, readers: Readers, entry: &Entry) -> Result<PoolImage> {
    let (image, framed) = readers.as_saved(pool, entry.position)?;
    let name = pool.set.name(entry.position);
    let chance = survey.calibration.chance(&entry.leads);
    let mut record = PoolRecord::new(name, &entry.answer, entry.margin(), chance);
    record.set_label(entry.label.as_ref());
    Ok(PoolImage {
        record,
        image,
        framed,
    })
}

/// Frames of one scene flip together, so the first stands for them all.
fn merge_near_copies(stakes: &mut BTreeMap<usize, f64>, signature: impl Fn(usize) -> Signature) {
    let mut distinct: Vec<(usize, Signature)> = Vec::new();
    for (position, stake) in std::mem::take(stakes) {
        let own = signature(position);
        let twin = distinct.iter().find(|(_, it)| is_near_duplicate(&own, it));
        let first = twin.map_or(position, |&(first, _)| first);
        *stakes.entry(first).or_default() += stake;
        if first == position {
            distinct.push((position, own));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_prefers_narrow_answers_and_still_stands_for_the_whole() {
        let margins = Vec::from_iter((0..5000).map(|at| at as f32 / 500.0));
        let drawn = draw(&margins, 300);
        assert_eq!(drawn.len(), 300);
        let narrow = Vec::from_iter(drawn.iter().filter(|(at, _)| margins[*at] < 1.0));
        assert!(narrow.len() > 130, "{}", narrow.len());
        let stands_for = narrow.iter().map(|(_, images)| images).sum::<f64>();
        assert!((stands_for / 500.0 - 1.0).abs() < 0.03, "{stands_for}");
        let all = drawn.iter().map(|(_, images)| images).sum::<f64>();
        assert!((all / 5000.0 - 1.0).abs() < 0.01, "{all}");
    }

    #[test]
    fn a_small_pool_is_taken_whole() {
        assert_eq!(draw(&[0.1, 2.0, 90.0], 300), [(0, 1.0), (1, 1.0), (2, 1.0)]);
        assert_eq!(draw(&[], 300), []);
    }
}
