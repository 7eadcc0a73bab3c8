//! Random numbers for stored patches.

use std::f64::consts::TAU;

/// A SplitMix64 generator, whose state starts as the seed.
///
/// A stored patch holds only its seed, so the numbers must never change with a dependency.
pub struct Stream(pub u64);

impl Stream {
    /// The next 64 random bits. The constants are those that define SplitMix64.
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// A uniform value in `0..end`.
    pub fn below(&mut self, end: usize) -> usize {
        ((u128::from(self.next()) * end as u128) >> u64::BITS) as usize
    }

    /// A uniform value in (0, 1]. It is never 0, so its logarithm is finite.
    fn unit(&mut self) -> f64 {
        let bits = self.next() >> (u64::BITS - f64::MANTISSA_DIGITS);
        (bits + 1) as f64 / (1u64 << f64::MANTISSA_DIGITS) as f64
    }

    /// A standard normal value, by Box and Muller's method.
    pub fn normal(&mut self) -> f32 {
        let radius = (-2.0 * self.unit().ln()).sqrt();
        let angle = TAU * self.unit();
        (radius * angle.cos()) as f32
    }

    /// Moves a uniform sample of `count` items to the front, in random order.
    pub fn shuffle<T>(&mut self, items: &mut [T], count: usize) {
        for at in 0..count.min(items.len()) {
            let chosen = at + self.below(items.len() - at);
            items.swap(at, chosen);
        }
    }
}
