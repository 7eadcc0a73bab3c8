//! The parameters of a transformation.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::Bounds;

/// Stroke width and blur.
pub(crate) const RETOUCH_CONTROLS: usize = 2;
/// Rotation, zoom, stretch, shear, and the horizontal and vertical shift.
pub(crate) const AFFINE_CONTROLS: usize = 6;
/// Gamma, contrast, brightness, and the gains of red, green and blue.
pub(crate) const TONE_CONTROLS: usize = 6;
/// Amounts are described with one decimal, so a smaller one would read as zero.
const MIN_DESCRIBED: f32 = 0.05;
/// In steps of blurring. More would draw halos around edges.
const MAX_SHARPENING: f32 = 1.0;

/// The settings of every transformation, each in [-1, 1] as a share of its bound. Gradients and
/// steps have the same form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub(crate) mirror: bool,
    /// Makes up for the detail that resampling loses. No gradient moves it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) sharpening: f32,
    pub(crate) retouch: [f32; RETOUCH_CONTROLS],
    pub(crate) affine: [f32; AFFINE_CONTROLS],
    pub(crate) tone: [f32; TONE_CONTROLS],
    pub(crate) elastic: Vec<f32>,
    pub(crate) residual: Vec<f32>,
}

impl Recipe {
    /// The parameters in groups of like effect: retouching, affine, tone, elastic, and residual.
    pub fn groups(&self) -> [&[f32]; 5] {
        [
            &self.retouch,
            &self.affine,
            &self.tone,
            &self.elastic,
            &self.residual,
        ]
    }

    /// The same groups, for changing them.
    pub fn groups_mut(&mut self) -> [&mut [f32]; 5] {
        [
            &mut self.retouch,
            &mut self.affine,
            &mut self.tone,
            &mut self.elastic,
            &mut self.residual,
        ]
    }

    /// Leaves out the changes of single pixels. No renderer accepts the recipe after that.
    pub fn drop_residual(&mut self) {
        self.residual = Vec::new();
    }

    /// Every parameter, group after group.
    pub fn values(&self) -> impl Iterator<Item = f32> {
        self.groups().into_iter().flatten().copied()
    }

    /// The same parameters, for changing them.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.groups_mut().into_iter().flatten()
    }

    /// Whether every parameter is a number from -1 to 1.
    pub fn is_within_bounds(&self) -> bool {
        self.values().all(|value| value.abs() <= 1.0) && self.sharpening.abs() <= MAX_SHARPENING
    }

    /// Moves every parameter back into its bounds.
    pub fn project(&mut self) {
        for value in self.values_mut() {
            *value = if value.is_nan() {
                0.0
            } else {
                value.clamp(-1.0, 1.0)
            };
        }
    }

    /// The recipe with Gaussian noise on each parameter, within the bounds.
    pub fn perturbed(&self, deviation: f32, rng: &mut impl Rng) -> Self {
        let mut recipe = self.clone();
        for value in recipe.values_mut() {
            *value += deviation * rng.sample::<f32, _>(StandardNormal);
        }
        recipe.project();
        recipe
    }

    /// The recipe, mirrored half of the time if `bounds` allow it.
    pub fn maybe_mirrored(self, bounds: &Bounds, rng: &mut impl Rng) -> Self {
        Self {
            mirror: bounds.mirror && rng.random(),
            ..self
        }
    }

    /// The recipe with its zoom and blur at their bounds, so that the picture looks enlarged.
    pub fn enlarged(mut self) -> Self {
        let [_, blur] = &mut self.retouch;
        let [_, zoom_out, ..] = &mut self.affine;
        (*blur, *zoom_out) = (1.0, -1.0);
        self
    }

    /// Leaves out any blur, and sharpens by this `amount` more than before.
    pub fn sharpen(&mut self, amount: f32) {
        let [_, blur] = &mut self.retouch;
        *blur = 0.0;
        self.sharpening = (self.sharpening + amount).clamp(-MAX_SHARPENING, MAX_SHARPENING);
    }

    /// The recipe, mirrored if `bounds` allow it.
    pub fn mirrored_if_allowed(self, bounds: &Bounds) -> Self {
        Self {
            mirror: bounds.mirror,
            ..self
        }
    }

    /// The recipe in the units that people use, for a seed whose shorter side is `side` pixels.
    pub fn describe(&self, bounds: &Bounds, side: usize) -> String {
        let side = side as f32;
        let [stroke, blur] = self.retouch;
        let [rotate, zoom, stretch, shear, right, down] = self.affine;
        let [gamma, contrast, brightness, balance @ ..] = self.tone;
        let amounts = [
            (
                "rotate",
                (rotate * bounds.rotate).atan().to_degrees(),
                "deg",
            ),
            ("zoom", -percent(zoom, bounds.scale), "%"),
            ("stretch", -percent(stretch, bounds.scale), "%"),
            ("shear", percent(shear, bounds.scale), "%"),
            ("shift", right.hypot(down) * bounds.shift * side, "px"),
            ("warp", peak(&self.elastic) * bounds.warp * side, "px"),
            ("stroke", percent(stroke, bounds.stroke), "%"),
            ("blur", percent(blur, bounds.blur), "%"),
            ("resharpen", percent(self.sharpening, 1.0), "%"),
            ("gamma", percent(gamma, bounds.tone), "%"),
            ("contrast", percent(contrast, bounds.tone), "%"),
            ("brightness", percent(brightness, bounds.tone), "%"),
            ("balance", percent(peak(&balance), bounds.balance), "%"),
            ("residual", 100.0 * peak(&self.residual), "% of its bound"),
        ];
        let mut parts = Vec::new();
        if self.mirror {
            parts.push("mirror".to_owned());
        }
        for (name, amount, unit) in amounts {
            if amount.abs() >= MIN_DESCRIBED {
                parts.push(format!("{name} {amount:.1}{unit}"));
            }
        }
        parts.join("; ")
    }
}

/// The largest magnitude.
pub(crate) fn peak(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |peak, value| peak.max(value.abs()))
}

fn percent(share: f32, bound: f32) -> f32 {
    100.0 * share * bound
}

fn is_zero(value: &f32) -> bool {
    *value == 0.0
}
