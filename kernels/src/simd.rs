//! Vector instructions, chosen at run time.

use crate::{LANES, Lanes};

/// A vector register. Types that need CPU features are only named after a check for them.
pub(crate) trait Vector: Copy {
    fn load(lanes: Lanes) -> Self;
    fn lanes(self) -> Lanes;
    fn splat(value: f32) -> Self;
    /// `self + a * b`.
    fn plus_product(self, a: Self, b: Self) -> Self;
}

/// The portable fallback, which the compiler turns into SSE2 or NEON.
impl Vector for Lanes {
    #[inline(always)]
    fn load(lanes: Lanes) -> Self {
        lanes
    }

    #[inline(always)]
    fn lanes(self) -> Lanes {
        self
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Lanes::splat(value)
    }

    #[inline(always)]
    fn plus_product(mut self, a: Self, b: Self) -> Self {
        if cfg!(target_arch = "aarch64") {
            for lane in 0..LANES {
                self.0[lane] = a.0[lane].mul_add(b.0[lane], self.0[lane]);
            }
            return self;
        }
        self + a * b
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2 {
    use std::arch::x86_64::{__m256, _mm256_fmadd_ps, _mm256_set1_ps};

    use super::{Lanes, Vector};

    pub fn available() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
    }

    #[target_feature(enable = "avx2,fma")]
    pub fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[derive(Clone, Copy)]
    pub struct Avx2(__m256);

    impl Vector for Avx2 {
        #[inline(always)]
        fn load(lanes: Lanes) -> Self {
            Self(bytemuck::cast(lanes))
        }

        #[inline(always)]
        fn lanes(self) -> Lanes {
            bytemuck::cast(self.0)
        }

        #[inline(always)]
        fn splat(value: f32) -> Self {
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm256_set1_ps(value) })
        }

        #[inline(always)]
        fn plus_product(self, a: Self, b: Self) -> Self {
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm256_fmadd_ps(a.0, b.0, self.0) })
        }
    }
}

/// Runs `work` with vector instructions as wide as [`Lanes`]. Only inlined code gains, so mark the
/// closure, and what it calls, `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if avx2::available() {
        // SAFETY: the CPU has the features that `run` is compiled for.
        return unsafe { avx2::run(work) };
    }
    work()
}

/// A computation that is generic over the vector type.
pub(crate) trait Kernel: Sized {
    fn run<V: Vector>(self);

    fn dispatch(self) {
        #[cfg(target_arch = "x86_64")]
        if avx2::available() {
            return vectorised(
                #[inline(always)]
                || self.run::<avx2::Avx2>(),
            );
        }
        self.run::<Lanes>();
    }
}
