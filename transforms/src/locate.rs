//! Where a position lies among the pixels of one axis.

/// A position along one axis, between two pixels.
pub struct Located {
    pub pixels: [usize; 2],
    /// The share of the way from the first to the second.
    pub share: f32,
    /// How that share changes with the position.
    pub slope: f32,
}

/// Finds `position` along an axis of `length` pixels. Beyond the ends, the image is reflected or
/// else its edge is repeated. Reflecting fills the edges of a photo with plausible content, but
/// would give a glyph stray marks.
#[inline(always)]
pub fn locate(position: f32, length: usize, reflects: bool) -> Located {
    // Conversions between floats and signed 32-bit integers are the fastest.
    let last = (length - 1) as i32 as f32;
    if position >= 0.0 && position < last {
        let before = position as i32;
        return Located {
            pixels: [before as usize, before as usize + 1],
            share: position - before as f32,
            slope: 1.0,
        };
    }
    let (position, slope) = if !reflects {
        (position, f32::from((0.0..=last).contains(&position)))
    } else if position < 0.0 {
        (-position, -1.0)
    } else if position > last {
        (2.0 * last - position, -1.0)
    } else {
        (position, 1.0)
    };
    let position = position.clamp(0.0, last);
    let before = position as usize;
    Located {
        pixels: [before, (before + 1).min(length - 1)],
        share: position - before as f32,
        slope,
    }
}
