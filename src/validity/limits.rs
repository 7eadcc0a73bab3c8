//! The limits on an image's figures, chosen so that nearly all real images are within them.

use std::collections::BTreeMap;

use mutaug_datasets::Label;

use super::figures::{Figures, Quantity};

/// The shares of real images that the distribution check and the class check may reject. Together
/// they stay under 5%.
const DISTRIBUTION_REJECTS: f32 = 0.025;
const CLASS_REJECTS: f32 = 0.02;
/// A fainter or bolder image is still recognisable, so its tone may lie beyond that of the real
/// ones by this factor.
const TONE_SLACK: f32 = 2.0;
/// A new image must not be among this share of real images whose class is the most doubtful.
const DOUBTFUL_SHARE: f32 = 0.1;
/// A class ratio below this is never doubtful, however well the real classes are separated.
const CLEAR_RATIO: f32 = 0.85;
/// At this class ratio, an image is as near to other classes as to its own.
const EVEN_RATIO: f32 = 1.0;

#[derive(Clone, Copy)]
pub struct Limit {
    pub quantity: Quantity,
    pub max: f32,
}

impl Limit {
    fn allows(self, figures: &Figures) -> bool {
        self.quantity.of(figures) <= self.max
    }

    fn with_tone_slack(self) -> Self {
        let max = match self.quantity {
            Quantity::Distance => self.max,
            _ if self.max > 0.0 => self.max * TONE_SLACK,
            _ => self.max / TONE_SLACK,
        };
        Self { max, ..self }
    }
}

pub struct Limits {
    /// One for each [`Quantity`].
    pub distribution: Vec<Limit>,
    /// The highest class ratio at which a label is plausible.
    plausible_ratio: f32,
    /// The highest class ratio of a new image.
    pub typical_ratio: f32,
    /// The median ratio of each class. A rare class has few neighbours of its own, so all its images
    /// can be beyond the limits of the others. No class's limit is below its median.
    median_ratios: BTreeMap<usize, f32>,
}

impl Limits {
    /// `labelled` holds the figures of at least one real image.
    pub fn calibrate(labelled: &[(Label, Figures)]) -> Self {
        let mut by_class: BTreeMap<usize, Vec<f32>> = BTreeMap::new();
        for (label, figures) in labelled {
            if let Some((class, ratio)) = label.class().zip(figures.class_ratio) {
                by_class.entry(class).or_default().push(ratio);
            }
        }
        let median = |ratios: Vec<f32>| ratio_limit(&descending(ratios.into_iter()), 0.5, 0.0);
        let medians = by_class
            .into_iter()
            .map(|(class, own)| (class, median(own)));
        let real = &Vec::from_iter(labelled.iter().map(|(_, figures)| *figures));
        let ratios = descending(real.iter().filter_map(|figures| figures.class_ratio));
        // An image that is nearer to its own class is never refused for its class.
        let plausible_ratio = ratio_limit(&ratios, CLASS_REJECTS, EVEN_RATIO);
        let typical_ratio = ratio_limit(&ratios, DOUBTFUL_SHARE, CLEAR_RATIO);
        Self {
            distribution: joint_limits(real),
            plausible_ratio,
            typical_ratio: typical_ratio.min(plausible_ratio),
            median_ratios: medians.collect(),
        }
    }

    pub fn distance(&self) -> f32 {
        self.distribution
            .iter()
            .find(|limit| limit.quantity == Quantity::Distance)
            .map_or(f32::INFINITY, |limit| limit.max)
    }

    pub fn is_in_distribution(&self, figures: &Figures) -> bool {
        self.distribution
            .iter()
            .all(|limit| limit.with_tone_slack().allows(figures))
    }

    pub fn is_label_plausible(&self, figures: &Figures, label: &Label) -> bool {
        let limit = self.plausible_ratio.max(self.median_ratio(label));
        figures.class_ratio.is_none_or(|ratio| ratio <= limit)
    }

    /// The highest class ratio of a new image with this `label`.
    pub fn typical_ratio_of(&self, label: &Label) -> f32 {
        self.typical_ratio.max(self.median_ratio(label))
    }

    fn median_ratio(&self, label: &Label) -> f32 {
        let median = label
            .class()
            .and_then(|class| self.median_ratios.get(&class));
        median.copied().unwrap_or(0.0)
    }

    /// Whether an image passes with no slack in tone, and is not among the most doubtful of its
    /// class. A search goes right up to any limit, so its images are held to this stricter one.
    pub fn is_typical(&self, figures: &Figures, label: &Label) -> bool {
        is_within(&self.distribution, figures)
            && figures
                .class_ratio
                .is_none_or(|ratio| ratio <= self.typical_ratio_of(label))
    }
}

fn is_within(limits: &[Limit], figures: &Figures) -> bool {
    limits.iter().all(|limit| limit.allows(figures))
}

fn descending(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.collect();
    values.sort_by(|a, b| b.total_cmp(a));
    values
}

/// The ratio that `share` of the descending `ratios` exceed, or `floor` if that is more.
fn ratio_limit(ratios: &[f32], share: f32, floor: f32) -> f32 {
    let exceeding = (share * ratios.len() as f32) as usize;
    ratios
        .get(exceeding)
        .map_or(EVEN_RATIO, |ratio| ratio.max(floor))
}

/// The tightest limits that each reject equally many real images, and few enough of them together.
fn joint_limits(real: &[Figures]) -> Vec<Limit> {
    let sorted =
        Quantity::ALL.map(|quantity| descending(real.iter().map(|real| quantity.of(real))));
    let allowed = (DISTRIBUTION_REJECTS * real.len() as f32) as usize;
    let mut tightest = limits_rejecting(&sorted, 0);
    for count in 1..=allowed {
        let limits = limits_rejecting(&sorted, count);
        let rejected = real.iter().filter(|figures| !is_within(&limits, figures));
        if rejected.count() > allowed {
            break;
        }
        tightest = limits;
    }
    tightest
}

/// Limits that `count` real images exceed each. `sorted` holds the real values of each quantity,
/// the highest first.
fn limits_rejecting(sorted: &[Vec<f32>], count: usize) -> Vec<Limit> {
    Quantity::ALL
        .into_iter()
        .zip(sorted)
        .map(|(quantity, values)| Limit {
            quantity,
            max: values[count],
        })
        .collect()
}
