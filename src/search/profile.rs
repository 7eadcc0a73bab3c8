//! The transformations that suit a kind of image.

use mutaug_datasets::Image;
use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use crate::validity::Seed;

/// A pixel counts as background if it is within this many grey levels of the first one, which
/// allows for a little noise.
const BACKGROUND_TOLERANCE: u8 = 8;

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
    /// `appearance` for regression, `glyphs` for images that are mostly one plain colour, otherwise
    /// `photos`.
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
        if self != Self::Auto {
            return self;
        }
        if seeds.iter().any(|seed| seed.label.class().is_none()) {
            return Self::Appearance;
        }
        let plain = seeds
            .iter()
            .filter(|seed| is_mostly_background(&seed.image));
        if 2 * plain.count() > seeds.len() {
            Self::Glyphs
        } else {
            Self::Photos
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

fn is_mostly_background(image: &Image) -> bool {
    let corner = &image.pixels[..image.channels];
    let pixels = image.pixels.chunks_exact(image.channels);
    let total = pixels.len();
    let background = pixels.filter(|pixel| is_same_colour(pixel, corner)).count();
    2 * background > total
}

fn is_same_colour(a: &[u8], b: &[u8]) -> bool {
    a.iter()
        .zip(b)
        .all(|(a, b)| a.abs_diff(*b) <= BACKGROUND_TOLERANCE)
}
