//! How far each transformation may go.

use serde::{Deserialize, Serialize};

/// The largest change that each transformation may make. Zero turns it off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bounds {
    /// The rotation, in radians.
    pub rotate: f32,
    /// For zoom, stretch and shear each, as a share of the size.
    pub scale: f32,
    /// The shift, as a share of the shorter side.
    pub shift: f32,
    /// The elastic displacement, as a share of the shorter side.
    pub warp: f32,
    /// The share of one step of dilation or erosion. A step is 1/28 of the shorter side.
    pub stroke: f32,
    /// The share of one step of blurring or sharpening.
    pub blur: f32,
    /// For brightness, contrast and gamma each, as a relative change.
    pub tone: f32,
    /// The relative change of each colour channel.
    pub balance: f32,
    /// The residual where the seed is flat, in grey levels. The residual is a change that each
    /// pixel can make on its own.
    pub residual: f32,
    /// Further residual, as a share of the seed's local contrast. A change is harder to see near an
    /// edge.
    pub edge_residual: f32,
    /// Whether left and right may be swapped.
    pub mirror: bool,
    /// Whether what lies beyond the frame is plain, and not more of the same picture.
    pub plain_surround: bool,
    /// Whether pixels are resampled by cubic convolution, which keeps edges sharp, and not
    /// linearly.
    #[serde(default)]
    pub cubic: bool,
    /// Whether the pixels at a picture's edge are repeated beyond it, and not reflected.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeats_edge: bool,
}

impl Bounds {
    /// Marks on a plain background, such as digits, letters and sketches. The background stays
    /// plain.
    pub const GLYPHS: Self = Self {
        rotate: 0.2,
        scale: 0.12,
        shift: 0.06,
        warp: 0.03,
        stroke: 0.5,
        blur: 0.5,
        tone: 0.15,
        balance: 0.1,
        residual: 0.0,
        edge_residual: 0.12,
        mirror: false,
        plain_surround: true,
        cubic: false,
        repeats_edge: false,
    };

    /// Natural images.
    pub const PHOTOS: Self = Self {
        rotate: 0.1,
        scale: 0.06,
        shift: 0.04,
        warp: 0.02,
        stroke: 0.0,
        blur: 0.4,
        tone: 0.2,
        balance: 0.06,
        residual: 3.0,
        edge_residual: 0.06,
        mirror: false,
        plain_surround: false,
        cubic: false,
        repeats_edge: false,
    };

    /// Natural images whose label does not depend on left and right.
    pub const MIRRORED_PHOTOS: Self = Self {
        mirror: true,
        ..Self::PHOTOS
    };

    /// Photos whose objects have boxes or masks. A reflection would show objects that have none, and
    /// a turned object no longer fits its box.
    pub const SCENES: Self = Self {
        rotate: 0.0,
        repeats_edge: true,
        ..Self::PHOTOS
    };

    /// No geometry, for labels that depend on where things are, as regression targets often do.
    pub const APPEARANCE: Self = Self {
        rotate: 0.0,
        scale: 0.0,
        shift: 0.0,
        warp: 0.0,
        tone: 0.3,
        ..Self::PHOTOS
    };
}
