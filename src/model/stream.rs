//! Random numbers for stored patches.

/// SplitMix64. A stored patch is a seed, so its numbers must never change with a dependency.
pub struct Stream(pub u64);

impl Stream {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    pub fn below(&mut self, end: usize) -> usize {
        ((u128::from(self.next()) * end as u128) >> 64) as usize
    }

    /// A standard normal value, by Box and Muller's method.
    pub fn normal(&mut self) -> f32 {
        let mut unit = || ((self.next() >> 11) + 1) as f64 / (1u64 << 53) as f64;
        ((-2.0 * unit().ln()).sqrt() * (std::f64::consts::TAU * unit()).cos()) as f32
    }

    /// Moves a uniform sample of `count` items to the front, in random order.
    pub fn shuffle<T>(&mut self, items: &mut [T], count: usize) {
        for at in 0..count.min(items.len()) {
            items.swap(at, at + self.below(items.len() - at));
        }
    }
}
