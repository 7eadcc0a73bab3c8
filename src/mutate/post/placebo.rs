//! Copies of the model that are only rounded, and the noise that such rounding causes.

use mutaug_datasets::Dataset;
use rand::RngExt;

use super::mutant::Mutant;
use crate::Result;
use crate::model::Edit;
use crate::mutate::Role;
use crate::observer::{Muted, Observer};
use crate::seeding::generator;
use crate::subject::{OriginalPredictions, Subject, Tests, even_sample};

/// What a placebo has in the place of an operator's id.
pub const PLACEBO: &str = "placebo";
/// Rounding noise is measured with this many independent roundings, on this many tests each.
const NOISE_ROUNDINGS: usize = 4;
const NOISE_TESTS: usize = 2000;
const HEAVY_NOISE_TESTS: usize = 24;
/// The noise rests on a high percentile, so that one outlier cannot set it.
const NOISE_PERCENTILE: usize = 99;
/// The factor leaves room for the shifts above that percentile.
const NOISE_FACTOR: f32 = 2.0;
/// Weights that bfloat16 holds exactly show no shift, but float32 arithmetic still has noise.
const MIN_NOISE: f32 = 1e-5;

/// Copies of the model without a fault, only rounded. `purpose` keeps sets of them independent.
pub fn placebos(count: usize, seed: u64, purpose: &str) -> Vec<Mutant> {
    let mut random = generator(seed, purpose);
    (1..=count)
        .map(|nth| Mutant {
            id: format!("{PLACEBO}-{nth}"),
            operator: PLACEBO.into(),
            layer: "all".into(),
            strength: "bfloat16".into(),
            role: Role::Placebo,
            edits: vec![Edit::RoundToBfloat16 {
                seed: random.random(),
            }],
            input: None,
        })
        .collect()
}

/// The model's rounding noise: twice the 99th percentile of the shift in margin that rounding its
/// weights to bfloat16 causes.
pub fn rounding_margin(
    subject: &Subject,
    tests: &Dataset,
    seed: u64,
    observer: &dyn Observer,
) -> Result<f32> {
    let roundings = placebos(NOISE_ROUNDINGS, seed, "rounding noise");
    let sample_len = if subject.is_heavy() {
        HEAVY_NOISE_TESTS
    } else {
        NOISE_TESTS
    };
    let sample = even_sample(tests, sample_len);
    let mut shifts = margin_shifts(subject, &roundings, Tests::Set(&sample), observer)?;
    shifts.retain(|shift| shift.is_finite());
    shifts.sort_by(f32::total_cmp);
    let percentile = shifts.get(shifts.len() * NOISE_PERCENTILE / 100);
    let noise = percentile.map_or(0.0, |shift| NOISE_FACTOR * shift);
    Ok(noise.max(MIN_NOISE))
}

/// How far each of the `mutants` moves the margin on each test.
fn margin_shifts(
    subject: &Subject,
    mutants: &[Mutant],
    tests: Tests,
    observer: &dyn Observer,
) -> Result<Vec<f32>> {
    let original = OriginalPredictions::on(subject, tests, &Muted(observer))?.margins;
    let mut shifts = Vec::new();
    for margins in subject.margins_of(mutants, tests, &Muted(observer))? {
        shifts.extend(
            margins
                .iter()
                .zip(&original)
                .map(|(new, old)| (new - old).abs()),
        );
    }
    Ok(shifts)
}
