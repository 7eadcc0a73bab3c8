//! The validity gate's checks on pixels, calibrated on the user's own images. No model takes part.

mod walls;

use std::collections::BTreeMap;

use mutaug_datasets::{Dataset, Label};
use mutaug_transforms::{Signature, Statistics};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use walls::Wall;

use crate::Result;
use crate::score::Subject;

/// Larger sets are sampled evenly.
const MOST_REFERENCES: usize = 10_000;
const MOST_CALIBRATED: usize = 3_000;
const NEIGHBOURS: usize = 3;
/// A fainter or bolder image is still recognisable, so its tone may lie beyond the real ones' by this factor.
const TONE_SLACK: f32 = 2.0;
/// The class check needs this many images of a class.
const FEWEST_OF_A_CLASS: usize = 5;
/// The shares of real images that the two checks may reject. Together they stay under 5%.
const DISTRIBUTION_REJECTS: f32 = 0.025;
const CLASS_REJECTS: f32 = 0.02;
/// The share of real images whose class ratio is too doubtful for a new one, unless it is below the clear ratio.
const DOUBTFUL: f32 = 0.1;
const CLEAR_RATIO: f32 = 0.85;
/// Images whose signatures are closer than this are near-duplicates.
const DUPLICATE_DISTANCE: f32 = 0.04;
/// A new image must correlate this well with its seed, and keep its contrast within this factor.
const LEAST_SIMILARITY: f32 = 0.6;
const CONTRAST_FACTOR: f32 = 1.6;

/// What the gate measured on an image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Figures {
    /// The mean distance to the three nearest real images, from 0 to 2.
    pub distance: f32,
    /// That distance within the image's class over the one to other classes, where it is checked.
    pub class_ratio: Option<f32>,
    /// The distance to the nearest real image.
    pub nearest: f32,
    /// The mean grey level.
    pub brightness: f32,
    /// The standard deviation of the grey levels.
    pub contrast: f32,
    /// The span from the 1st to the 99th percentile of the grey levels.
    pub range: f32,
    /// The mean difference between neighbouring pixels.
    pub roughness: f32,
}

impl Figures {
    /// Each one is bounded from above; negating a figure bounds it from below.
    fn bounded(&self) -> [f32; 9] {
        let Self {
            distance,
            brightness,
            contrast,
            range,
            roughness,
            ..
        } = *self;
        [
            distance,
            brightness,
            -brightness,
            contrast,
            -contrast,
            range,
            -range,
            roughness,
            -roughness,
        ]
    }
}

struct Reference {
    position: usize,
    label: Label,
    signature: Signature,
    statistics: Statistics,
}

/// The references nearest to an image: their distances, in order, and their indices.
struct Neighbours {
    own: [(f32, usize); NEIGHBOURS],
    others: [(f32, usize); NEIGHBOURS],
}

impl Neighbours {
    fn of_any_class(&self) -> [(f32, usize); NEIGHBOURS] {
        let mut all = [self.own, self.others].concat();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        std::array::from_fn(|nth| all[nth])
    }
}

fn mean_distance(neighbours: &[(f32, usize); NEIGHBOURS]) -> f32 {
    neighbours.iter().map(|(distance, _)| distance).sum::<f32>() / NEIGHBOURS as f32
}

pub struct Gate {
    size: [usize; 3],
    references: Vec<Reference>,
    class_sizes: BTreeMap<usize, usize>,
    limits: [f32; 9],
    class_limit: f32,
    typical_ratio: f32,
    /// The share of real images that pass, each without itself as a neighbour.
    pub real_pass_rate: f64,
}

impl Gate {
    pub fn calibrate(subject: &Subject, set: &Dataset) -> Result<Self> {
        let size = subject.view.preprocessing.size;
        let reference = |position: usize| {
            let pixels = subject.frame(set, position)?;
            Ok(Reference {
                position,
                label: set.labels()[position],
                signature: Signature::new(&pixels, size),
                statistics: Statistics::new(&pixels, size),
            })
        };
        let references: Vec<Reference> = spread(set.len(), MOST_REFERENCES)
            .map(reference)
            .collect::<Result<_>>()?;
        let mut class_sizes = BTreeMap::new();
        references
            .iter()
            .filter_map(|reference| reference.label.class())
            .for_each(|class| *class_sizes.entry(class).or_default() += 1);
        let mut gate = Self {
            size,
            references,
            class_sizes,
            limits: [0.0; 9],
            class_limit: 0.0,
            typical_ratio: 0.0,
            real_pass_rate: 0.0,
        };

        let measured = |at: usize| {
            let Reference {
                position,
                label,
                ref signature,
                statistics,
            } = gate.references[at];
            gate.figures(signature, statistics, Some(label), Some(position))
        };
        let real: Vec<Figures> = spread(gate.references.len(), MOST_CALIBRATED)
            .map(measured)
            .collect();
        gate.limits = joint_limits(&real);
        let mut ratios: Vec<f32> = real
            .iter()
            .filter_map(|figures| figures.class_ratio)
            .collect();
        ratios.sort_by(|a, b| b.total_cmp(a));
        // An image that is nearer to its own class is never refused for its class.
        gate.class_limit = ratios
            .get((CLASS_REJECTS * ratios.len() as f32) as usize)
            .map_or(1.0, |ratio| ratio.max(1.0));
        gate.typical_ratio = ratios
            .get((DOUBTFUL * ratios.len() as f32) as usize)
            .map_or(1.0, |ratio| ratio.max(CLEAR_RATIO));
        gate.real_pass_rate =
            real.iter().filter(|figures| gate.passes(figures)).count() as f64 / real.len() as f64;
        Ok(gate)
    }

    /// Measures framed pixels. The real image at `own_seed` does not count as a neighbour.
    pub fn measure(&self, pixels: &[u8], label: Option<Label>, own_seed: Option<usize>) -> Figures {
        self.figures(
            &Signature::new(pixels, self.size),
            Statistics::new(pixels, self.size),
            label,
            own_seed,
        )
    }

    pub fn is_in_distribution(&self, figures: &Figures) -> bool {
        let widened = |(nth, limit): (usize, f32)| match nth {
            0 => limit,
            _ if limit > 0.0 => limit * TONE_SLACK,
            _ => limit / TONE_SLACK,
        };
        within(
            figures,
            &std::array::from_fn(|nth| widened((nth, self.limits[nth]))),
        )
    }

    pub fn is_label_plausible(&self, figures: &Figures) -> bool {
        figures
            .class_ratio
            .is_none_or(|ratio| ratio <= self.class_limit)
    }

    pub fn passes(&self, figures: &Figures) -> bool {
        self.is_in_distribution(figures) && self.is_label_plausible(figures)
    }

    /// The limits on the distance and on the class ratio of a new image.
    pub fn limits(&self) -> [f32; 2] {
        [self.limits[0], self.typical_ratio.min(self.class_limit)]
    }

    /// Whether the class check is skipped for some or all images.
    pub fn skips_class_check(&self) -> bool {
        self.class_sizes.len() < 2
            || self
                .class_sizes
                .values()
                .any(|&count| count < FEWEST_OF_A_CLASS)
    }

    /// The figures of a new image, if it passes every check on pixels.
    pub fn admit(&self, pixels: &[u8], seed: &super::Seed) -> Option<Figures> {
        let (signature, statistics) = (
            Signature::new(pixels, self.size),
            Statistics::new(pixels, self.size),
        );
        let contrast = statistics.contrast / seed.contrast;
        let is_like_its_seed = signature.similarity(&seed.signature) >= LEAST_SIMILARITY
            && contrast.max(contrast.recip()) <= CONTRAST_FACTOR;
        if !is_like_its_seed || signature.distance(&seed.signature) < DUPLICATE_DISTANCE {
            return None;
        }
        let figures = self.figures(&signature, statistics, Some(seed.label), seed.reference);
        (self.is_typical(&figures) && figures.nearest >= DUPLICATE_DISTANCE).then_some(figures)
    }

    /// Whether an image passes with no slack in tone, and is not among the most doubtful of its class. A search
    /// presses against whatever limit it is given, so its images are held to this stricter one.
    pub fn is_typical(&self, figures: &Figures) -> bool {
        within(figures, &self.limits)
            && figures
                .class_ratio
                .is_none_or(|ratio| ratio <= self.limits()[1])
    }

    pub fn are_duplicates(&self, a: &[u8], b: &[u8]) -> bool {
        Signature::new(a, self.size).distance(&Signature::new(b, self.size)) < DUPLICATE_DISTANCE
    }

    fn figures(
        &self,
        signature: &Signature,
        statistics: Statistics,
        label: Option<Label>,
        own_seed: Option<usize>,
    ) -> Figures {
        self.figures_among(
            &self.neighbours(signature, label, own_seed),
            statistics,
            label,
        )
    }

    fn neighbours(
        &self,
        signature: &Signature,
        label: Option<Label>,
        own_seed: Option<usize>,
    ) -> Neighbours {
        // A missing neighbour is as far away as an image can be.
        let mut nearest = [[(2.0f32, usize::MAX); NEIGHBOURS]; 2];
        mutaug_kernels::vectorised(
            #[inline(always)]
            || {
                for (at, reference) in self.references.iter().enumerate() {
                    let (distance, nearest) = (
                        signature.distance(&reference.signature),
                        &mut nearest[usize::from(Some(reference.label) == label)],
                    );
                    if distance < nearest[NEIGHBOURS - 1].0 && Some(reference.position) != own_seed
                    {
                        nearest[NEIGHBOURS - 1] = (distance, at);
                        nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
                    }
                }
            },
        );
        Neighbours {
            others: nearest[0],
            own: nearest[1],
        }
    }

    fn figures_among(
        &self,
        neighbours: &Neighbours,
        statistics: Statistics,
        label: Option<Label>,
    ) -> Figures {
        let class_size = label
            .and_then(Label::class)
            .and_then(|class| self.class_sizes.get(&class));
        let is_checked = self.class_sizes.len() > 1
            && class_size.is_some_and(|&count| count >= FEWEST_OF_A_CLASS);
        let (
            Statistics {
                brightness,
                contrast,
                range,
                roughness,
                ..
            },
            all,
        ) = (statistics, neighbours.of_any_class());
        let class_ratio = is_checked
            .then(|| mean_distance(&neighbours.own) / mean_distance(&neighbours.others).max(1e-6));
        Figures {
            distance: mean_distance(&all),
            class_ratio,
            nearest: all[0].0,
            brightness,
            contrast,
            range,
            roughness,
        }
    }
}

/// At most `most` positions below `count`, evenly spaced.
fn spread(count: usize, most: usize) -> impl IndexedParallelIterator<Item = usize> {
    let taken = count.min(most);
    (0..taken)
        .into_par_iter()
        .map(move |nth| nth * count / taken)
}

fn within(figures: &Figures, limits: &[f32; 9]) -> bool {
    figures
        .bounded()
        .iter()
        .zip(limits)
        .all(|(figure, limit)| figure <= limit)
}

/// The tightest limits that cut equally many real images each, and few enough of them together.
fn joint_limits(real: &[Figures]) -> [f32; 9] {
    let descending: [Vec<f32>; 9] = std::array::from_fn(|nth| {
        let mut values: Vec<f32> = real.iter().map(|figures| figures.bounded()[nth]).collect();
        values.sort_by(|a, b| b.total_cmp(a));
        values
    });
    let cutting = |count: usize| descending.each_ref().map(|values| values[count]);
    let allowed = (DISTRIBUTION_REJECTS * real.len() as f32) as usize;
    let is_mild = |limits: &[f32; 9]| {
        real.iter()
            .filter(|figures| !within(figures, limits))
            .count()
            <= allowed
    };
    (0..=allowed)
        .map(cutting)
        .take_while(is_mild)
        .last()
        .unwrap_or_else(|| cutting(0))
}
