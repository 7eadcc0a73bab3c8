//! How samples of more than 8 bits become the 256 levels that mutaug works with, and back.

use crate::ReadOptions;

const TOP_LEVEL: f32 = u8::MAX as f32;

/// The stored value that the brightest level stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum White {
    /// The model takes bytes, so a 16-bit sample gives its high byte.
    #[default]
    AnyDepth,
    /// The model takes the stored values, of which this is the largest that a level can show.
    Value(f32),
}

impl White {
    /// For a set whose brightest sample is found by `brightest`. The white is the top of the
    /// fewest bits that hold it, so that a 12-bit set in 16-bit files keeps 256 levels.
    pub fn of(options: &ReadOptions, brightest: impl FnOnce() -> f32) -> Self {
        if !options.takes_deep_samples() {
            return Self::AnyDepth;
        }
        let top = || ((brightest().ceil() as u64 + 1).next_power_of_two() - 1) as f32;
        Self::Value(options.white.unwrap_or_else(|| top().max(TOP_LEVEL)))
    }

    /// Like [`Dataset::white`](crate::Dataset::white).
    pub fn value(self) -> f32 {
        match self {
            Self::AnyDepth => TOP_LEVEL,
            Self::Value(white) => white,
        }
    }

    pub fn level_of_byte(self, sample: u8) -> u8 {
        (f32::from(sample) * TOP_LEVEL / self.value()).round() as u8
    }

    pub fn level(self, sample: u16) -> u8 {
        match self {
            Self::AnyDepth => (sample >> 8) as u8,
            Self::Value(white) => (f32::from(sample) * TOP_LEVEL / white).round() as u8,
        }
    }

    /// The 16-bit sample that reads back as `level`.
    pub fn sample(self, level: u8) -> u16 {
        let white = match self {
            Self::AnyDepth => u16::MAX.into(),
            Self::Value(white) => white,
        };
        (f32::from(level) * white / TOP_LEVEL).round() as u16
    }
}
