//! What every back end must agree on about a batch norm's running statistics.

/// The weight of each batch in the running statistics, as in PyTorch.
pub const MOMENTUM: f32 = 0.1;

/// The factor that running variances have and a batch's own does not, for `count` values.
pub fn bessel_correction(count: usize) -> f32 {
    count as f32 / (count.max(2) - 1) as f32
}
