//! Copies of the model that are only rounded, and the noise that such rounding causes.

use mutaug_datasets::Dataset;
use rand::RngExt;

use super::mutant::Mutant;
use crate::Result;
use crate::model::{BFLOAT16_BITS, Edit, FLOAT16_BITS};
use crate::mutate::Role;
use crate::observer::{Muted, Observer};
use crate::seeding::generator;
use crate::subject::{Subject, Tests, even_sample};

/// What a placebo has in the place of an operator's id.
pub const PLACEBO: &str = "placebo";
/// Rounding noise is measured with this many independent roundings.
const NOISE_ROUNDINGS: usize = 4;
/// They meet one test for this many passes of the budget.
const PASSES_PER_NOISE_TEST: usize = 128;
/// The noise rests on a high percentile, so that one outlier cannot set it.
const NOISE_PERCENTILE: usize = 99;
/// The factor leaves room for the shifts above that percentile.
const NOISE_FACTOR: f32 = 2.0;
/// A model without weights shows no shift, but float32 arithmetic still has noise.
const MIN_NOISE: f32 = 1e-5;
/// Noise below this share of the deviation of real margins changes next to no real answer.
const MAX_HARMLESS_NOISE: f32 = 0.1;

/// A precision, and what rounding the model to it does.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    /// Of the mantissa.
    pub bits: u32,
    /// Twice the 99th percentile of the shift that it causes in the tests' margins.
    pub noise: f32,
}

impl Rounding {
    /// The coarsest precision from bfloat16's to float16's that is harmless for a model whose real
    /// margins have this `deviation`, or float16's if none is.
    pub fn harmless(
        subject: &Subject,
        tests: &Dataset,
        deviation: f32,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut bits = BFLOAT16_BITS;
        loop {
            let rounding = Self::measure(bits, subject, tests, seed, observer)?;
            let excess = rounding.noise / (MAX_HARMLESS_NOISE * deviation);
            if excess < 1.0 || bits == FLOAT16_BITS {
                return Ok(rounding);
            }
            // Each bit halves the noise, so those that cannot be enough are not tried.
            let missing = excess.log2().round().max(1.0) as u32;
            bits = bits.saturating_add(missing).min(FLOAT16_BITS);
        }
    }

    pub fn measure(
        bits: u32,
        subject: &Subject,
        tests: &Dataset,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let count = subject
            .budget()
            .one_per(PASSES_PER_NOISE_TEST, 1..=tests.len().max(1));
        let sample = even_sample(tests, count);
        let tests = Tests::Set(&sample);
        let copies = rounded_copies(bits, NOISE_ROUNDINGS, seed, "rounding noise");
        let by_copy = subject.shifts_of(&copies, tests, &Muted(observer))?;
        let mut shifts = Vec::from_iter(by_copy.into_iter().flatten().map(f32::abs));
        shifts.retain(|shift| shift.is_finite());
        shifts.sort_by(f32::total_cmp);
        let percentile = shifts.get(shifts.len() * NOISE_PERCENTILE / 100);
        let noise = percentile.map_or(0.0, |shift| NOISE_FACTOR * shift);
        Ok(Self {
            bits,
            noise: noise.max(MIN_NOISE),
        })
    }
}

/// Copies of the model without a fault, with `bits` of mantissa. `purpose` keeps sets of them
/// independent.
pub fn rounded_copies(bits: u32, count: usize, seed: u64, purpose: &str) -> Vec<Mutant> {
    let mut random = generator(seed, purpose);
    (1..=count)
        .map(|nth| Mutant {
            id: format!("{PLACEBO}-{nth}"),
            operator: PLACEBO.into(),
            layer: "all".into(),
            strength: precision_in_words(bits),
            role: Role::Placebo,
            edits: vec![Edit::RoundMantissas {
                bits,
                seed: random.random(),
            }],
            input: None,
            decoding: None,
        })
        .collect()
}

pub fn precision_in_words(bits: u32) -> String {
    match bits {
        BFLOAT16_BITS => "bfloat16".into(),
        FLOAT16_BITS => "float16".into(),
        _ => format!("{bits} bits of mantissa"),
    }
}
