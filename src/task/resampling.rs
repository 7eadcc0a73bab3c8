//! How a measure of some photos varies with the choice of them.

use rand::RngExt;
use rayon::prelude::*;

use crate::averages::mean;
use crate::seeding::generator;

const RESAMPLINGS: usize = 200;

/// The `figure` of all the tests and the pool's images after them, and then of resamplings of each.
/// Every figure gets the same tests.
pub fn resampled([tests, pool]: [usize; 2], figure: impl Fn(&[usize]) -> f64 + Sync) -> Vec<f64> {
    let of_draw = |draw: usize| {
        let mut random = generator(draw as u64, "resampled photos");
        let pick = |at: usize| match draw {
            0 => at,
            _ if at < tests => random.random_range(0..tests),
            _ => random.random_range(tests..tests + pool),
        };
        figure(&Vec::from_iter((0..tests + pool).map(pick)))
    };
    (0..=RESAMPLINGS).into_par_iter().map(of_draw).collect()
}

pub fn deviation(figures: &[f64]) -> f64 {
    let centre = mean(figures.iter().copied()).unwrap_or(0.0);
    let variance = mean(figures.iter().map(|figure| (figure - centre).powi(2)));
    variance.unwrap_or(0.0).sqrt()
}
