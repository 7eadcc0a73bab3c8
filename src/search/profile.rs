//! The transformations that suit a kind of image.

use mutaug_datasets::Image;
use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use crate::task::{Movement, Task};
use crate::validity::Seed;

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
    /// `glyphs` for images that are mostly one plain colour, otherwise `photos`. It is `appearance`
    /// for regression and for photos with several labels, and `scenes` for boxes and masks.
    #[default]
    Auto,
    /// Digits, letters and sketches: warps and stroke width, on a background that stays plain.
    Glyphs,
    /// Natural images: slight turns and shifts, tone, colour and blur.
    Photos,
    /// `photos`, and swapping left and right.
    MirroredPhotos,
    /// Tone, colour and blur, but no geometry.
    Appearance,
    /// `photos` without turns, and with the edge repeated where the picture ends.
    Scenes,
}

impl Profile {
    /// The profile that `auto` stands for with these seeds.
    pub(crate) fn resolved(self, seeds: &[Seed], task: &dyn Task) -> Self {
        if self != Self::Auto {
            return self;
        }
        if task.parts().is_some() {
            return Self::Scenes;
        }
        let plain = seeds
            .iter()
            .filter(|seed| is_mostly_background(&seed.image));
        let are_plain = 2 * plain.count() > seeds.len();
        if !task.allows_geometry(are_plain) {
            Self::Appearance
        } else if are_plain {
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
            Self::Scenes => Bounds::SCENES,
        }
    }
}

fn is_mostly_background(image: &Image) -> bool {
    let pixels = Movement::background_of(image);
    let total = pixels.len();
    2 * pixels.filter(|&is_background| is_background).count() > total
}
