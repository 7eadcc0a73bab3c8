//! The widest vector register that a CPU has, for the products of wide layers.

use crate::Lanes;
use crate::simd::{Vector, vectorised};

/// A register that holds one or two [`Lanes`]. Types that need CPU features are only named after a
/// check for them.
pub(crate) trait Register: Copy {
    /// The number of [`Lanes`] in it.
    const PARTS: usize;

    /// # Safety
    /// `PARTS` values must be readable from `first` on.
    unsafe fn read(first: *const Lanes) -> Self;
    /// # Safety
    /// `PARTS` values must be writable from `first` on.
    unsafe fn write(self, first: *mut Lanes);
    /// A register of one part takes only the first.
    fn join(parts: [Lanes; 2]) -> Self;
    fn part(self, nth: usize) -> Lanes;
    fn filled_with(value: f32) -> Self;
    fn repeat(lanes: Lanes) -> Self;
    /// `self + a * b`.
    fn add_product(self, a: Self, b: Self) -> Self;
    fn plus(self, other: Self) -> Self;
    /// As [`Lanes::max`].
    fn at_least(self, floor: Self) -> Self;
}

impl<V: Vector> Register for V {
    const PARTS: usize = 1;

    #[inline(always)]
    unsafe fn read(first: *const Lanes) -> Self {
        // SAFETY: the caller has promised one readable value.
        V::load(unsafe { *first })
    }

    #[inline(always)]
    unsafe fn write(self, first: *mut Lanes) {
        // SAFETY: the caller has promised one writable value.
        unsafe { *first = self.lanes() };
    }

    #[inline(always)]
    fn join([first, _]: [Lanes; 2]) -> Self {
        V::load(first)
    }

    #[inline(always)]
    fn part(self, _: usize) -> Lanes {
        self.lanes()
    }

    #[inline(always)]
    fn filled_with(value: f32) -> Self {
        V::splat(value)
    }

    #[inline(always)]
    fn repeat(lanes: Lanes) -> Self {
        V::load(lanes)
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.plus_product(a, b)
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        V::load(self.lanes() + other.lanes())
    }

    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        V::load(self.lanes().max(floor.lanes()))
    }
}

/// The [`Lanes`] in a cache line.
pub(crate) const VALUES_PER_LINE: usize = 64 / size_of::<Lanes>();

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 CPU has it.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512 {
    use std::arch::x86_64::{
        __m512, _mm512_add_ps, _mm512_broadcast_f32x8, _mm512_castps256_ps512,
        _mm512_castps512_ps256, _mm512_extractf32x8_ps, _mm512_fmadd_ps, _mm512_insertf32x8,
        _mm512_loadu_ps, _mm512_max_ps, _mm512_set1_ps, _mm512_storeu_ps,
    };

    use bytemuck::cast;

    use super::{Lanes, Register};

    pub fn available() -> bool {
        is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
    }

    #[target_feature(enable = "avx512f,avx512dq,avx512vl")]
    pub fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[derive(Clone, Copy)]
    pub struct Avx512(__m512);

    impl Register for Avx512 {
        const PARTS: usize = 2;

        #[inline(always)]
        unsafe fn read(first: *const Lanes) -> Self {
            // SAFETY: the caller has promised two readable values, and this type is only used once
            // `available` has returned true.
            Self(unsafe { _mm512_loadu_ps(first.cast()) })
        }

        #[inline(always)]
        unsafe fn write(self, first: *mut Lanes) {
            // SAFETY: the caller has promised two writable values, and this type is only used once
            // `available` has returned true.
            unsafe { _mm512_storeu_ps(first.cast(), self.0) };
        }

        #[inline(always)]
        fn join([low, high]: [Lanes; 2]) -> Self {
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm512_insertf32x8::<1>(_mm512_castps256_ps512(cast(low)), cast(high)) })
        }

        #[inline(always)]
        fn part(self, nth: usize) -> Lanes {
            // SAFETY: this type is only used once `available` has returned true.
            cast(unsafe {
                match nth {
                    0 => _mm512_castps512_ps256(self.0),
                    _ => _mm512_extractf32x8_ps::<1>(self.0),
                }
            })
        }

        #[inline(always)]
        fn filled_with(value: f32) -> Self {
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm512_set1_ps(value) })
        }

        #[inline(always)]
        fn repeat(lanes: Lanes) -> Self {
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm512_broadcast_f32x8(cast(lanes)) })
        }

        #[inline(always)]
        fn add_product(self, a: Self, b: Self) -> Self {
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm512_fmadd_ps(a.0, b.0, self.0) })
        }

        #[inline(always)]
        fn plus(self, other: Self) -> Self {
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm512_add_ps(self.0, other.0) })
        }

        #[inline(always)]
        fn at_least(self, floor: Self) -> Self {
            // The instruction gives its second operand if either is NaN.
            // SAFETY: this type is only used once `available` has returned true.
            Self(unsafe { _mm512_max_ps(floor.0, self.0) })
        }
    }
}

/// Whether a register holds more than one [`Lanes`] on this CPU.
pub(crate) fn is_wide() -> bool {
    #[cfg(target_arch = "x86_64")]
    return avx512::available();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// As [`vectorised`] with the widest instructions that this CPU has, for loops over [single numbers](crate::flat).
#[inline(always)]
pub fn widely_vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if avx512::available() {
        // SAFETY: the CPU has the features that `run` is compiled for.
        return unsafe { avx512::run(work) };
    }
    vectorised(work)
}
