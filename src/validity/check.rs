//! The trait for a validity check, and the image that a check is shown.

use std::fmt;
use std::sync::OnceLock;

use mutaug_datasets::Label;
use mutaug_transforms::{Signature, Statistics};

use super::figures::Figures;
use super::references::References;
use super::seed::Seed;

/// A condition that every new image must meet.
///
/// Use it for what you know about your images and mutaug does not, such as a region that must stay
/// visible. A check can only refuse images. It is asked after the built-in checks have passed, and
/// it also applies to the images of the baselines and placebos, so that they stay comparable.
///
/// ```
/// use mutaug::extend::{NewImage, ValidityCheck};
///
/// struct NoDarker;
///
/// impl ValidityCheck for NoDarker {
///     fn name(&self) -> &str {
///         "no-darker"
///     }
///
///     fn accepts(&self, image: &NewImage) -> bool {
///         total(image.pixels()) >= total(image.seed_pixels())
///     }
/// }
///
/// fn total(pixels: &[u8]) -> u64 {
///     pixels.iter().map(|&pixel| u64::from(pixel)).sum()
/// }
/// ```
pub trait ValidityCheck: Send + Sync {
    /// The name under which the run records the check. A later run in the same folder takes checks
    /// of one name to be the same, so change the name when you change the condition.
    fn name(&self) -> &str;

    /// Whether the image may become a test. This is called often and from many threads. For runs
    /// to be repeatable, the answer must depend on the image alone.
    fn accepts(&self, image: &NewImage) -> bool;
}

/// An image that a search proposes as a test, with the real image that it was made from.
///
/// Pixels come row after row, with the channels of each pixel together.
pub struct NewImage<'a> {
    pub(super) seed: &'a Seed,
    /// These two describe the pixels that the model sees.
    pub(super) signature: Signature,
    pub(super) statistics: Statistics,
    pixels: &'a [u8],
    references: &'a References,
    figures: OnceLock<Figures>,
}

impl<'a> NewImage<'a> {
    /// `framed` holds the pixels that the model sees of the saved `pixels`.
    pub(super) fn new(
        references: &'a References,
        seed: &'a Seed,
        pixels: &'a [u8],
        framed: &[u8],
    ) -> Self {
        Self {
            seed,
            signature: Signature::new(framed, references.size),
            statistics: Statistics::new(framed, references.size),
            pixels,
            references,
            figures: OnceLock::new(),
        }
    }

    /// The pixels as they will be saved.
    pub fn pixels(&self) -> &[u8] {
        self.pixels
    }

    /// The pixels of the real image that it was made from, at the same size.
    pub fn seed_pixels(&self) -> &[u8] {
        &self.seed.image.pixels
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.seed.image.height
    }

    /// The number of pixels in a row.
    pub fn width(&self) -> usize {
        self.seed.image.width
    }

    /// 1 for grey, or 3 for red, green and blue.
    pub fn channels(&self) -> usize {
        self.seed.image.channels
    }

    /// The class that it will be labelled with, if it has exactly one.
    pub fn class(&self) -> Option<usize> {
        self.seed.label.class()
    }

    /// All its classes, of which a multi-label image has any number.
    pub fn classes(&self) -> &[usize] {
        self.seed.label.classes()
    }

    /// The regression target that it will be labelled with, or `None` for classification.
    pub fn target(&self) -> Option<f32> {
        match self.seed.label {
            Label::Target(target) => Some(target),
            _ => None,
        }
    }

    /// How it compares with the real images, after the model's resizing and cropping.
    pub fn figures(&self) -> &Figures {
        // This visits every reference, so it is left until a check asks.
        self.figures.get_or_init(|| {
            let label = Some(&self.seed.label);
            let neighbours =
                self.references
                    .neighbours(&self.signature, label, self.seed.test_position);
            self.references.figures(&neighbours, self.statistics, label)
        })
    }
}

impl fmt::Debug for NewImage<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("NewImage")
            .field("seed", &self.seed.position)
            .field("label", &self.seed.label)
            .field("size", &self.seed.size())
            .finish_non_exhaustive()
    }
}
