//! The real images that an image is measured against.

use std::collections::BTreeMap;

use mutaug_datasets::{Dataset, Label};
use mutaug_transforms::{Signature, Statistics};
use rayon::prelude::*;

use super::figures::Figures;
use crate::Result;
use crate::subject::Subject;

/// Each measurement visits every reference, so larger sets are sampled.
const MAX_REFERENCES: usize = 10_000;
/// The limits are calibrated on a smaller sample, since each image in it costs one measurement.
const MAX_CALIBRATED: usize = 3_000;
/// A distance is the mean over this many neighbours, so that one odd real image decides little.
pub const NEIGHBOURS: usize = 3;
/// The class check needs enough images of a class to give each of them its neighbours.
const MIN_CLASS_SIZE: usize = 5;
/// Signatures have unit length, so no two are further apart than this.
const MAX_DISTANCE: f32 = 2.0;
/// Keeps the class ratio finite where other classes hold copies of an image.
const MIN_DIVISOR: f32 = 1e-6;

struct Reference {
    position: usize,
    label: Label,
    signature: Signature,
    statistics: Statistics,
}

#[derive(Clone, Copy)]
pub struct Neighbour {
    distance: f32,
    /// Its index among the references. A small set may have too few to fill every place.
    index: Option<usize>,
}

/// The references that are nearest to an image, the nearest first.
pub struct Neighbours {
    pub same_label: [Neighbour; NEIGHBOURS],
    pub other_labels: [Neighbour; NEIGHBOURS],
}

impl Neighbours {
    pub fn of_any_label(&self) -> [Neighbour; NEIGHBOURS] {
        let mut all = [self.same_label, self.other_labels].concat();
        sort_by_distance(&mut all);
        std::array::from_fn(|nth| all[nth])
    }

    /// The divisor of the class ratio.
    pub fn distance_to_other_labels(&self) -> f32 {
        mean_distance(&self.other_labels).max(MIN_DIVISOR)
    }
}

pub struct References {
    /// The height, width and channels of the pixels that the model sees.
    pub size: [usize; 3],
    images: Vec<Reference>,
    class_sizes: BTreeMap<usize, usize>,
}

impl References {
    pub fn load(subject: &Subject, set: &Dataset) -> Result<Self> {
        let size = subject.view.preprocessing.size;
        let real = set.real();
        let images: Vec<Reference> = evenly_spaced(real.len(), MAX_REFERENCES)
            .map(|nth| {
                let position = real[nth];
                let framed = subject.frame(set, position)?;
                Ok(Reference {
                    position,
                    label: set.labels()[position].clone(),
                    signature: Signature::new(&framed, size),
                    statistics: Statistics::new(&framed, size),
                })
            })
            .collect::<Result<_>>()?;
        let mut class_sizes = BTreeMap::new();
        for class in images.iter().filter_map(|image| image.label.class()) {
            *class_sizes.entry(class).or_default() += 1;
        }
        Ok(Self {
            size,
            images,
            class_sizes,
        })
    }

    /// The figures of a sample of the references, each without itself as a neighbour.
    pub fn own_figures(&self) -> Vec<(Label, Figures)> {
        evenly_spaced(self.images.len(), MAX_CALIBRATED)
            .map(|index| {
                let image = &self.images[index];
                let label = Some(&image.label);
                let neighbours = self.neighbours(&image.signature, label, Some(image.position));
                (
                    image.label.clone(),
                    self.figures(&neighbours, image.statistics, label),
                )
            })
            .collect()
    }

    /// Whether the class check is skipped for some or all images.
    pub fn skips_class_check(&self) -> bool {
        self.class_sizes.len() < 2 || self.class_sizes.values().any(|&size| size < MIN_CLASS_SIZE)
    }

    /// The real image at the position `excluded` does not count as a neighbour.
    pub fn neighbours(
        &self,
        signature: &Signature,
        label: Option<&Label>,
        excluded: Option<usize>,
    ) -> Neighbours {
        let missing = Neighbour {
            distance: MAX_DISTANCE,
            index: None,
        };
        let mut neighbours = Neighbours {
            same_label: [missing; NEIGHBOURS],
            other_labels: [missing; NEIGHBOURS],
        };
        mutaug_kernels::vectorised(
            #[inline(always)]
            || {
                for (index, reference) in self.images.iter().enumerate() {
                    let distance = signature.distance(&reference.signature);
                    let nearest = if Some(&reference.label) == label {
                        &mut neighbours.same_label
                    } else {
                        &mut neighbours.other_labels
                    };
                    let furthest = &mut nearest[NEIGHBOURS - 1];
                    if distance < furthest.distance && Some(reference.position) != excluded {
                        *furthest = Neighbour {
                            distance,
                            index: Some(index),
                        };
                        sort_by_distance(nearest);
                    }
                }
            },
        );
        neighbours
    }

    pub fn signature_of(&self, neighbour: Neighbour) -> Option<&Signature> {
        neighbour.index.map(|index| &self.images[index].signature)
    }

    pub fn figures(
        &self,
        neighbours: &Neighbours,
        statistics: Statistics,
        label: Option<&Label>,
    ) -> Figures {
        let nearest = neighbours.of_any_label();
        let class_ratio = self
            .can_check_class(label)
            .then(|| mean_distance(&neighbours.same_label) / neighbours.distance_to_other_labels());
        Figures {
            distance: mean_distance(&nearest),
            class_ratio,
            nearest: nearest[0].distance,
            brightness: statistics.brightness,
            contrast: statistics.contrast,
            range: statistics.range,
            roughness: statistics.roughness,
        }
    }

    fn can_check_class(&self, label: Option<&Label>) -> bool {
        let Some(class) = label.and_then(Label::class) else {
            return false;
        };
        let class_size = self.class_sizes.get(&class).copied().unwrap_or(0);
        self.class_sizes.len() > 1 && class_size >= MIN_CLASS_SIZE
    }
}

fn sort_by_distance(neighbours: &mut [Neighbour]) {
    neighbours.sort_by(|a, b| a.distance.total_cmp(&b.distance));
}

fn mean_distance(neighbours: &[Neighbour; NEIGHBOURS]) -> f32 {
    let total: f32 = neighbours.iter().map(|neighbour| neighbour.distance).sum();
    total / NEIGHBOURS as f32
}

/// At most `max` evenly spaced positions below `count`.
fn evenly_spaced(count: usize, max: usize) -> impl IndexedParallelIterator<Item = usize> {
    let taken = count.min(max);
    (0..taken)
        .into_par_iter()
        .map(move |nth| nth * count / taken)
}
