//! The parameters of a transformation.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::{Bounds, retouch, tone, warp};

/// The settings of every transformation, each in [-1, 1] as a share of its bound. Gradients and
/// steps have the same form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub(crate) mirror: bool,
    pub(crate) retouch: [f32; retouch::CONTROLS],
    pub(crate) affine: [f32; warp::AFFINE_CONTROLS],
    pub(crate) tone: [f32; tone::CONTROLS],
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

    pub fn groups_mut(&mut self) -> [&mut [f32]; 5] {
        [
            &mut self.retouch,
            &mut self.affine,
            &mut self.tone,
            &mut self.elastic,
            &mut self.residual,
        ]
    }

    pub fn values(&self) -> impl Iterator<Item = f32> {
        self.groups().into_iter().flatten().copied()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.groups_mut().into_iter().flatten()
    }

    pub fn is_within_bounds(&self) -> bool {
        self.values().all(|value| value.abs() <= 1.0)
    }

    /// Moves every parameter back into its bounds.
    pub fn project(&mut self) {
        self.values_mut().for_each(|value| {
            *value = if value.is_nan() {
                0.0
            } else {
                value.clamp(-1.0, 1.0)
            }
        });
    }

    /// The recipe with Gaussian noise on each parameter, within the bounds.
    pub fn perturbed(&self, deviation: f32, rng: &mut impl Rng) -> Self {
        let mut recipe = self.clone();
        recipe
            .values_mut()
            .for_each(|value| *value += deviation * rng.sample::<f32, _>(StandardNormal));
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

    /// The recipe in the units that people use, for a seed whose shorter side is `side` pixels.
    pub fn describe(&self, bounds: &Bounds, side: usize) -> String {
        let peak = |values: &[f32]| {
            values
                .iter()
                .fold(0.0f32, |peak, value| peak.max(value.abs()))
        };
        let ([rotate, zoom, stretch, shear, right, down], side) = (self.affine, side as f32);
        let percent = |share: f32, bound: f32| 100.0 * share * bound;
        let parts = [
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
            ("stroke", percent(self.retouch[0], bounds.stroke), "%"),
            ("blur", percent(self.retouch[1], bounds.blur), "%"),
            ("gamma", percent(self.tone[0], bounds.tone), "%"),
            ("contrast", percent(self.tone[1], bounds.tone), "%"),
            ("brightness", percent(self.tone[2], bounds.tone), "%"),
            (
                "balance",
                percent(peak(&self.tone[3..]), bounds.balance),
                "%",
            ),
            ("residual", 100.0 * peak(&self.residual), "% of its bound"),
        ];
        let used = parts
            .iter()
            .filter(|(_, amount, _)| amount.abs() >= 0.05)
            .map(|(name, amount, unit)| format!("{name} {amount:.1}{unit}"));
        self.mirror
            .then(|| "mirror".to_owned())
            .into_iter()
            .chain(used)
            .collect::<Vec<_>>()
            .join("; ")
    }
}
