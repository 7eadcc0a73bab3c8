//! What the tests of several modules share.

use proptest::prelude::{ProptestConfig, Strategy};
use proptest::test_runner::RngSeed;

/// Sizes that are multiples of a thumbnail's, that are not, and that are smaller.
pub const IMAGE_SIZES: [[usize; 3]; 3] = [[28, 28, 1], [17, 30, 3], [6, 9, 3]];

/// The same `cases` in every run.
pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// An image whose grey levels lie far apart, so that a step of one level changes the order of no
/// two pixels that differ.
pub fn coarse_image(size: [usize; 3]) -> impl Strategy<Value = Vec<u8>> {
    let level = (1..30u8).prop_map(|level| 8 * level);
    proptest::collection::vec(level, size.iter().product::<usize>())
}

/// Checks that `function` changes as `gradient` says when every pixel moves by one grey level in
/// the direction of its slope.
#[track_caller]
pub fn assert_is_gradient(gradient: &[f32], pixels: &[u8], function: impl Fn(&[u8]) -> f32) {
    let above = function(&moved(pixels, gradient, 1.0));
    let below = function(&moved(pixels, gradient, -1.0));
    let found = (above - below) / 2.0;
    let expected: f32 = gradient.iter().map(|slope| slope.abs()).sum();
    assert!(
        (found / expected - 1.0).abs() < 0.02,
        "{found} is not {expected}"
    );
}

fn moved(pixels: &[u8], gradient: &[f32], step: f32) -> Vec<u8> {
    pixels
        .iter()
        .zip(gradient)
        .map(|(&pixel, slope)| (f32::from(pixel) + step * slope.signum()) as u8)
        .collect()
}
