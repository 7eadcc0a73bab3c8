//! What the kernels' tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Lanes;

/// The same `cases` in every run.
pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A source of values to fill tensors with. Only the shapes are worth shrinking.
pub fn any_rng() -> impl Strategy<Value = Pcg64Mcg> {
    any::<u64>().no_shrink().prop_map(Pcg64Mcg::seed_from_u64)
}

pub fn draw_floats(rng: &mut Pcg64Mcg, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

pub fn draw_lanes(rng: &mut Pcg64Mcg, count: usize) -> Vec<Lanes> {
    (0..count)
        .map(|_| Lanes(std::array::from_fn(|_| rng.random_range(-1.0..1.0))))
        .collect()
}

#[track_caller]
pub fn assert_close<T: bytemuck::Pod>(found: &[T], expected: &[T]) {
    assert_eq!(found.len(), expected.len());
    let found: &[f32] = bytemuck::cast_slice(found);
    let expected: &[f32] = bytemuck::cast_slice(expected);
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
    }
}
