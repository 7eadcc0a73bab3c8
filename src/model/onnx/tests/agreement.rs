//! How closely outputs must agree with those of a reference.

use serde::Deserialize;

/// The error that an output may have, as a share of the range of its row.
const MAX_ERROR: f32 = 1e-3;
/// The share of a quantised model's outputs that may have a larger one.
const MAX_SHARE_OF_OUTPUTS: f32 = 0.02;
/// The share of the images that may get another class.
const MAX_SHARE_OF_IMAGES: f32 = 0.01;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    /// Every output is within [`MAX_ERROR`].
    Range,
    /// Nearly every output is, since a value on a rounding boundary may go either way.
    Rounded,
    /// The class is the same for nearly every image.
    Class,
    /// Every output is within this tolerance, which is relative if the output is above 1.
    Elements(f32),
}

impl Check {
    /// The disagreement between rows of `width` outputs, as an error if it is too large.
    pub fn compare(self, found: &[f32], expected: &[f32], width: usize) -> Result<f32, f32> {
        assert_eq!(found.len(), expected.len());
        let mut errors = Vec::new();
        let mut same_class = Vec::new();
        for (found, expected) in found.chunks(width).zip(expected.chunks(width)) {
            errors.extend(self.errors(found, expected));
            same_class.push(class(found) == class(expected));
        }
        let max_error = errors.iter().copied().max_by(f32::total_cmp).unwrap();
        let (disagreement, limit) = match self {
            Self::Range => (max_error, MAX_ERROR),
            Self::Elements(tolerance) => (max_error, tolerance),
            Self::Rounded => {
                let close = errors.iter().filter(|&&error| error <= MAX_ERROR).count();
                (
                    1.0 - close as f32 / errors.len() as f32,
                    MAX_SHARE_OF_OUTPUTS,
                )
            }
            Self::Class => {
                let changed = same_class.iter().filter(|&&same| !same).count();
                (
                    changed as f32 / same_class.len() as f32,
                    MAX_SHARE_OF_IMAGES,
                )
            }
        };
        if disagreement <= limit {
            Ok(disagreement)
        } else {
            Err(disagreement)
        }
    }

    /// The error of each output in one row.
    fn errors(self, found: &[f32], expected: &[f32]) -> Vec<f32> {
        let max = expected.iter().copied().fold(f32::MIN, f32::max);
        let min = expected.iter().copied().fold(f32::MAX, f32::min);
        let mut errors = Vec::new();
        for (&found, &expected) in found.iter().zip(expected) {
            let unit = match self {
                Self::Elements(_) => expected.abs().max(1.0),
                _ => max - min,
            };
            if found == expected || (found.is_nan() && expected.is_nan()) {
                errors.push(0.0);
            } else {
                errors.push(((found - expected) / unit).abs());
            }
        }
        errors
    }
}

fn class(row: &[f32]) -> Option<usize> {
    (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]))
}
