//! The numbers that describe an image, and which of them have limits.

use serde::{Deserialize, Serialize};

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

/// A figure that describes the grey levels, which distances between images ignore.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Brightness,
    Contrast,
    Range,
    Roughness,
}

impl Tone {
    fn of(self, figures: &Figures) -> f32 {
        match self {
            Self::Brightness => figures.brightness,
            Self::Contrast => figures.contrast,
            Self::Range => figures.range,
            Self::Roughness => figures.roughness,
        }
    }
}

/// A quantity that has an upper limit. A lower limit on a figure is an upper one on its negation.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Distance,
    Tone(Tone),
    NegatedTone(Tone),
}

impl Quantity {
    pub const ALL: [Self; 9] = [
        Self::Distance,
        Self::Tone(Tone::Brightness),
        Self::NegatedTone(Tone::Brightness),
        Self::Tone(Tone::Contrast),
        Self::NegatedTone(Tone::Contrast),
        Self::Tone(Tone::Range),
        Self::NegatedTone(Tone::Range),
        Self::Tone(Tone::Roughness),
        Self::NegatedTone(Tone::Roughness),
    ];

    pub fn of(self, figures: &Figures) -> f32 {
        match self {
            Self::Distance => figures.distance,
            Self::Tone(tone) => tone.of(figures),
            Self::NegatedTone(tone) => -tone.of(figures),
        }
    }
}
