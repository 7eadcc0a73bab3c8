//! Sums, quantiles and vectors over the values of an image.

/// One value of each of several gradients, which are carried back side by side.
pub(crate) type Lanes = wide::f32x4;
pub(crate) const LANES: usize = 4;

/// Separate partial sums let the compiler use vector instructions. Their number decides how a sum
/// is rounded.
const PARTIAL_SUMS: usize = 16;

/// Calls a method with the number of channels, from 1 to 3, as a constant. Its loops are then
/// unrolled.
macro_rules! with_channels {
    ($channels:expr, $owner:ident.$method:ident($($argument:expr),*)) => {
        match $channels {
            1 => $owner.$method::<1>($($argument),*),
            2 => $owner.$method::<2>($($argument),*),
            _ => $owner.$method::<3>($($argument),*),
        }
    };
}
pub(crate) use with_channels;

/// For each of the `shares`, the lowest grey level that more than that share of the pixels are at or
/// below.
pub(crate) fn quantiles<const N: usize>(pixels: &[u8], shares: [f32; N]) -> [f32; N] {
    let mut counts = [0usize; 256];
    for &pixel in pixels {
        counts[usize::from(pixel)] += 1;
    }
    shares.map(|share| {
        let mut at_or_below = 0;
        let level = counts.iter().position(|count| {
            at_or_below += count;
            at_or_below as f32 > share * pixels.len() as f32
        });
        level.map_or(255.0, |level| level as f32)
    })
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a_blocks, a_rest) = a.as_chunks::<PARTIAL_SUMS>();
    let (b_blocks, b_rest) = b.as_chunks::<PARTIAL_SUMS>();
    let mut sums = [0.0; PARTIAL_SUMS];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for at in 0..PARTIAL_SUMS {
            sums[at] += a[at] * b[at];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}
