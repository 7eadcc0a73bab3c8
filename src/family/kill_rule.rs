//! The margin that a test needs for its kills to count.

use super::context::Context;
use crate::Result;
use crate::harm::RealMargins;
use crate::mutate::post::Rounding;
use crate::observer::{Observer, stage};

/// Whatever the user's margin, new images keep this share of the noise. With none, another runtime
/// could get them wrong.
const MIN_SHARE_OF_NOISE: f32 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct KillRule {
    /// The precision of the placebos.
    pub rounding: Rounding,
    /// A test kills only if the model is right on it by this much.
    pub margin: f32,
}

impl KillRule {
    /// The margin is the model's rounding noise, unless one is `given`.
    pub fn new(context: &Context, real: &RealMargins, given: Option<f32>) -> Result<Self> {
        let log = &context.log;
        log.stage(stage::MEASURING_NOISE, 0);
        let (subject, tests) = (context.subject(), &context.tests().real_part());
        let deviation = match subject.task.parts() {
            Some(_) => context.predictions.deviation_of_stakes(),
            None => real.deviation as f32,
        };
        let rounding = Rounding::harmless(subject, tests, deviation, context.random_seed, log)?;
        subject.task.check_noise(rounding.noise)?;
        Ok(Self {
            rounding,
            margin: given.unwrap_or(rounding.noise),
        })
    }

    /// That of a finished run, whose placebos had these `bits`.
    pub fn frozen(context: &Context, bits: u32, margin: f32) -> Result<Self> {
        let (subject, tests) = (context.subject(), &context.tests().real_part());
        let rounding =
            Rounding::measure(bits, subject, tests, context.random_seed, &context.muted())?;
        Ok(Self { rounding, margin })
    }

    /// The margin by which healthy models must be right on a new image.
    pub fn least_margin(self) -> f32 {
        self.margin.max(MIN_SHARE_OF_NOISE * self.rounding.noise)
    }

    /// Whether rounded copies are meant to pass the new images. A lower margin gives that up.
    pub fn allows_for_rounding(self) -> bool {
        self.margin >= self.rounding.noise
    }
}
