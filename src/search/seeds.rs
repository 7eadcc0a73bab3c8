//! The real images that new ones are made from, and the transformations that suit them.

use std::collections::BTreeMap;

use mutaug_datasets::{Dataset, Image, Label};
use mutaug_transforms::{Bounds, Renderer, Signature, Statistics};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Gate;
use crate::Result;
use crate::score::Subject;

const MOST_SEEDS: usize = 1500;
/// Seeds are held decoded, so there are fewer of large images.
const MOST_SEED_BYTES: usize = 64 << 20;

/// Which transformations keep the label.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Profile {
    /// `appearance` for regression, `glyphs` for images that are mostly one plain colour, otherwise `photos`.
    #[default]
    Auto,
    /// Digits, letters and sketches: warps and stroke width, on a background that stays plain.
    Glyphs,
    /// Natural images: slight warps, tone, colour and blur.
    Photos,
    /// `photos`, and swapping left and right.
    MirroredPhotos,
    /// Tone, colour and blur, but no geometry.
    Appearance,
}

impl Profile {
    /// The profile that `auto` stands for with these seeds.
    pub(crate) fn resolved(self, seeds: &[Seed]) -> Self {
        let is_plain = |seed: &&Seed| {
            let (pixels, channels) = (&seed.image.pixels, seed.image.channels);
            let is_background = |pixel: &&[u8]| {
                pixel
                    .iter()
                    .zip(pixels)
                    .all(|(value, corner)| value.abs_diff(*corner) <= 8)
            };
            2 * pixels.chunks_exact(channels).filter(is_background).count() * channels
                > pixels.len()
        };
        match self {
            Self::Auto if seeds.iter().any(|seed| seed.label.class().is_none()) => Self::Appearance,
            Self::Auto if 2 * seeds.iter().filter(is_plain).count() > seeds.len() => Self::Glyphs,
            Self::Auto => Self::Photos,
            chosen => chosen,
        }
    }

    pub(crate) fn bounds(self) -> Bounds {
        match self {
            Self::Glyphs => Bounds::GLYPHS,
            Self::Auto | Self::Photos => Bounds::PHOTOS,
            Self::MirroredPhotos => Bounds::MIRRORED_PHOTOS,
            Self::Appearance => Bounds::APPEARANCE,
        }
    }
}

pub struct Seed {
    /// In the set that it comes from.
    pub position: usize,
    /// Its position among the tests, unless it is a training image.
    pub reference: Option<usize>,
    pub label: Label,
    /// At the size in which its children are saved.
    pub image: Image,
    pub framed: Vec<u8>,
    pub signature: Signature,
    pub contrast: f32,
}

impl Seed {
    /// Where the format lets new images have any size, the seed is resized first, so that the
    /// user's own resizing leaves its children as they are.
    pub fn load(
        subject: &Subject,
        set: &Dataset,
        position: usize,
        tests: &Dataset,
        is_test: bool,
    ) -> Result<Self> {
        let size = subject.view.preprocessing.size;
        let image = match tests.fixed_size() {
            Some([_, _, channels]) => set.image(position)?.with_channels(channels),
            None => subject
                .view
                .framing
                .resize(set.image(position)?.with_channels(size[2])),
        };
        let framed = subject.frame(set, position)?;
        let (signature, contrast) = (
            Signature::new(&framed, size),
            Statistics::new(&framed, size).contrast,
        );
        Ok(Self {
            position,
            reference: is_test.then_some(position),
            label: set.labels()[position],
            image,
            framed,
            signature,
            contrast,
        })
    }

    pub fn size(&self) -> [usize; 3] {
        [self.image.height, self.image.width, self.image.channels]
    }

    pub fn renderer(&self, bounds: &Bounds) -> Renderer {
        Renderer::new(&self.image.pixels, self.size(), bounds)
    }
}

/// Seeds from every class in turn, the nearest to the decision boundary first, since they need the
/// least change. `usable` holds the position and margin of each image that may be one.
pub fn choose_seeds(
    subject: &Subject,
    gate: &Gate,
    mut usable: Vec<(usize, f32)>,
    labels: &[Label],
    load: impl Fn(usize) -> Result<Seed> + Sync,
) -> Result<Vec<Seed>> {
    usable.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut taken: BTreeMap<Option<usize>, usize> = BTreeMap::new();
    let mut turn = |position: usize| {
        *taken
            .entry(labels[position].class())
            .and_modify(|count| *count += 1)
            .or_default()
    };
    let mut order: Vec<(usize, usize)> = usable
        .iter()
        .map(|&(position, _)| (turn(position), position))
        .collect();
    order.sort_by_key(|&(turn, _)| turn);
    order.truncate(
        MOST_SEEDS
            .min(MOST_SEED_BYTES / subject.view.preprocessing.input_size())
            .max(1),
    );
    // The children of an image that the gate itself refuses would seldom pass it.
    let is_typical = |seed: &Seed| {
        gate.is_typical(&gate.measure(&seed.framed, Some(seed.label), seed.reference))
    };
    order
        .par_iter()
        .filter_map(|&(_, position)| {
            load(position)
                .map(|seed| is_typical(&seed).then_some(seed))
                .transpose()
        })
        .collect()
}
