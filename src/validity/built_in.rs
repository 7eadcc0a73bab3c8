//! The checks that every run applies.

use mutaug_transforms::Signature;

use super::check::{NewImage, ValidityCheck};
use super::limits::Limits;

/// Images whose signatures are closer than this are near-duplicates.
pub const DUPLICATE_DISTANCE: f32 = 0.04;
/// A new image takes its seed's label, so the two must correlate at least this well.
const MIN_SIMILARITY: f32 = 0.6;
/// Correlation ignores contrast, which may therefore change by no more than this factor.
const MAX_CONTRAST_FACTOR: f32 = 1.6;

pub fn is_near_duplicate(a: &Signature, b: &Signature) -> bool {
    a.distance(b) < DUPLICATE_DISTANCE
}

/// The image is like its seed, but is no near-duplicate of it.
pub struct ResemblesSeed;

impl ValidityCheck for ResemblesSeed {
    fn name(&self) -> &str {
        "resembles-seed"
    }

    fn accepts(&self, image: &NewImage) -> bool {
        let contrast = image.statistics.contrast / image.seed.contrast;
        image.signature.similarity(&image.seed.signature) >= MIN_SIMILARITY
            && contrast.max(contrast.recip()) <= MAX_CONTRAST_FACTOR
            && !is_near_duplicate(&image.signature, &image.seed.signature)
    }
}

/// The image lies among the real ones, and near its own class.
pub struct Typical<'a>(pub &'a Limits);

impl ValidityCheck for Typical<'_> {
    fn name(&self) -> &str {
        "typical"
    }

    fn accepts(&self, image: &NewImage) -> bool {
        self.0.is_typical(image.figures(), &image.seed.label)
    }
}

/// The image is no near-duplicate of a test.
pub struct DiffersFromTests;

impl ValidityCheck for DiffersFromTests {
    fn name(&self) -> &str {
        "differs-from-tests"
    }

    fn accepts(&self, image: &NewImage) -> bool {
        image.figures().nearest >= DUPLICATE_DISTANCE
    }
}
