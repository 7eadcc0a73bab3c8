//! All the checks together, with the references and limits that they need.

use std::sync::Arc;

use mutaug_datasets::{Dataset, Label};
use mutaug_transforms::{Signature, Statistics};

use super::built_in::{self, DiffersFromTests, ResemblesSeed, Typical};
use super::check::{NewImage, ValidityCheck};
use super::constraints::{self, Constraint};
use super::figures::Figures;
use super::limits::Limits;
use super::references::References;
use super::seed::Seed;
use crate::Result;
use crate::stats::share;
use crate::subject::Subject;

/// Decides which images are valid. `framed` always stands for the pixels that the model sees.
pub struct Gate {
    references: References,
    limits: Limits,
    extra_checks: Vec<Arc<dyn ValidityCheck>>,
    real_pass_rate: f64,
    class_separation: Option<f64>,
}

impl Gate {
    /// A gate that nearly all real images of the `set` pass.
    pub fn calibrate(subject: &Subject, set: &Dataset) -> Result<Self> {
        let references = References::load(subject, set)?;
        let real = references.own_figures();
        let limits = Limits::calibrate(&real);
        let passing = real
            .iter()
            .filter(|(label, figures)| {
                limits.is_in_distribution(figures) && limits.is_label_plausible(figures, label)
            })
            .count();
        let ratios = real.iter().filter_map(|(_, figures)| figures.class_ratio);
        Ok(Self {
            class_separation: share(ratios.map(|ratio| ratio < 1.0)),
            references,
            limits,
            extra_checks: Vec::new(),
            real_pass_rate: passing as f64 / real.len() as f64,
        })
    }

    /// The gate with further checks for new images. Real images are not held to them.
    pub fn with_checks(mut self, checks: &[Arc<dyn ValidityCheck>]) -> Self {
        self.extra_checks.extend_from_slice(checks);
        self
    }

    /// The figures of a new image, if it passes every check. No image becomes a test otherwise.
    pub fn admit(&self, seed: &Seed, pixels: &[u8], framed: &[u8]) -> Option<Figures> {
        self.examine(seed, pixels, framed).ok()
    }

    /// The same, or else the name of the first check that it fails.
    pub fn examine(&self, seed: &Seed, pixels: &[u8], framed: &[u8]) -> Result<Figures, String> {
        let image = NewImage::new(&self.references, seed, pixels, framed);
        // The first check needs no figures, which are costly.
        let ours: [&dyn ValidityCheck; 3] =
            [&ResemblesSeed, &Typical(&self.limits), &DiffersFromTests];
        let extra = self.extra_checks.iter().map(|check| &**check);
        match ours
            .into_iter()
            .chain(extra)
            .find(|check| !check.accepts(&image))
        {
            Some(failed) => Err(failed.name().into()),
            None => Ok(*image.figures()),
        }
    }

    /// The real image at the position `excluded` does not count as a neighbour.
    pub fn measure(
        &self,
        framed: &[u8],
        label: Option<&Label>,
        excluded: Option<usize>,
    ) -> Figures {
        let size = self.references.size;
        let neighbours = self
            .references
            .neighbours(&Signature::new(framed, size), label, excluded);
        self.references
            .figures(&neighbours, Statistics::new(framed, size), label)
    }

    /// Measures the `seed` or an image that was made from it.
    pub fn measure_from(&self, seed: &Seed, framed: &[u8]) -> Figures {
        self.measure(framed, Some(&seed.label), seed.test_position)
    }

    /// Whether the `seed`, or an image made from it, is within the limits for new images.
    pub fn is_typical(&self, seed: &Seed, framed: &[u8]) -> bool {
        self.limits
            .is_typical(&self.measure_from(seed, framed), &seed.label)
    }

    /// The limits that an image made from the `seed` is nearing, with gradients by `framed`.
    pub fn constraints(
        &self,
        seed: &Seed,
        seed_figures: &Figures,
        framed: &[u8],
    ) -> Vec<Constraint> {
        constraints::near(&self.references, &self.limits, seed, seed_figures, framed)
    }

    /// The same for the limit on how like its `seed` an image may be, if it is nearing that.
    pub fn nearness_to_seed(&self, seed: &Seed, framed: &[u8]) -> Option<Constraint> {
        constraints::nearness_to_seed(seed, framed, self.references.size)
    }

    pub fn is_near_duplicate(&self, framed: &[u8], other: &[u8]) -> bool {
        let size = self.references.size;
        built_in::is_near_duplicate(&Signature::new(framed, size), &Signature::new(other, size))
    }

    pub fn is_in_distribution(&self, figures: &Figures) -> bool {
        self.limits.is_in_distribution(figures)
    }

    pub fn is_label_plausible(&self, figures: &Figures, label: &Label) -> bool {
        self.limits.is_label_plausible(figures, label)
    }

    /// Whether the class check is skipped for some or all images.
    pub fn skips_class_check(&self) -> bool {
        self.references.skips_class_check()
    }

    /// The highest [`Figures::distance`] of a new image.
    pub fn distance_limit(&self) -> f32 {
        self.limits.distance()
    }

    /// The highest [`Figures::class_ratio`] of a new image, unless most of its class is above that.
    pub fn class_ratio_limit(&self) -> f32 {
        self.limits.typical_ratio
    }

    /// The share of real images whose thumbnails are nearest to those of their own class.
    pub fn class_separation(&self) -> Option<f64> {
        self.class_separation
    }

    /// The share of real images that pass, each without itself as a neighbour.
    pub fn real_pass_rate(&self) -> f64 {
        self.real_pass_rate
    }
}
