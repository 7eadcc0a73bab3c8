//! One value for each of eight images.

use std::array;
use std::ops::{Add, AddAssign, Mul, Sub};

/// The number of images that are computed together.
pub const LANES: usize = 8;

/// One element of a tensor, for each image of a tile.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(32))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    /// The same value for every image.
    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn map(mut self, f: impl Fn(f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = f(self.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = f(self.0[lane], other.0[lane]);
        }
        self
    }

    /// The larger of each pair; `self` where they do not compare.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if b > a { b } else { a })
    }

    /// The sum over the images.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        let half: [f32; 4] = array::from_fn(|lane| self.0[lane] + self.0[lane + 4]);
        (half[0] + half[2]) + (half[1] + half[3])
    }
}

macro_rules! lanewise {
    ($trait:ident, $method:ident) => {
        impl $trait for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, f32::$method)
            }
        }
    };
}
lanewise!(Add, add);
lanewise!(Sub, sub);
lanewise!(Mul, mul);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// The same values as single numbers. A loop over them needs no shuffles, which the compiler may
/// put into a loop over whole [`Lanes`].
#[inline(always)]
pub fn flat(values: &[Lanes]) -> &[f32] {
    bytemuck::cast_slice(values)
}

#[inline(always)]
pub fn flat_mut(values: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(values)
}

/// Fills `tile` from column `start` on of up to eight rows of `width` values. Lanes without a row
/// repeat the last one, so that they stay finite wherever it does.
pub fn gather_lanes(rows: &[f32], width: usize, start: usize, tile: &mut [Lanes]) {
    let last = rows.len() / width - 1;
    let rows: [&[f32]; LANES] =
        array::from_fn(|lane| &rows[lane.min(last) * width + start..][..tile.len()]);
    for (column, lanes) in tile.iter_mut().enumerate() {
        *lanes = Lanes(array::from_fn(|lane| rows[lane][column]));
    }
}

/// Copies `tile` into up to eight rows of `width` values, from column `start` on.
pub fn scatter_lanes(tile: &[Lanes], rows: &mut [f32], width: usize, start: usize) {
    // Each row reads the whole block, which must stay in the first-level cache.
    const BLOCK: usize = 512;
    for (start, block) in (start..).step_by(BLOCK).zip(tile.chunks(BLOCK)) {
        for (lane, row) in (0..LANES).zip(rows.chunks_exact_mut(width)) {
            for (value, lanes) in row[start..].iter_mut().zip(block) {
                *value = lanes.0[lane];
            }
        }
    }
}
