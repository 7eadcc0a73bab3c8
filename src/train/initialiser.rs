//! How a layer's weights start. The names and scales are Keras's.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Initialiser {
    Zeros,
    Ones,
    /// 0.1 everywhere.
    Constant,
    Normal,
    Uniform,
    TruncatedNormal,
    Orthogonal,
    LecunNormal,
    LecunUniform,
    GlorotNormal,
    GlorotUniform,
    HeNormal,
    HeUniform,
    /// The user's trained weights. A recipe asks for them with `start_from`.
    #[serde(skip_deserializing)]
    Model,
}

/// Every weight under [`Initialiser::Constant`].
const CONSTANT_WEIGHT: f32 = 0.1;
/// The deviation or bound of the initialisers that do not depend on the layer's size.
const FIXED_SCALE: f32 = 0.05;
/// A truncated normal is drawn again when it lies more deviations than this from zero.
const TRUNCATION: f32 = 2.0;
/// The deviation of a standard normal that is cut off at [`TRUNCATION`].
const TRUNCATED_DEVIATION: f32 = 0.879_625_7;

impl Initialiser {
    pub const ALL: [Self; 13] = [
        Self::Zeros,
        Self::Ones,
        Self::Constant,
        Self::Normal,
        Self::Uniform,
        Self::TruncatedNormal,
        Self::Orthogonal,
        Self::LecunNormal,
        Self::LecunUniform,
        Self::GlorotNormal,
        Self::GlorotUniform,
        Self::HeNormal,
        Self::HeUniform,
    ];

    /// Weights of the shape `[outputs, inputs, kernel axes..]`.
    pub(super) fn draw(self, shape: &[usize], random: &mut impl Rng) -> Vec<f32> {
        let size: usize = shape.iter().product();
        let fan_in = size / shape[0];
        let fan_out = shape[0] * shape.iter().skip(2).product::<usize>();
        let variance = match self {
            Self::GlorotNormal | Self::GlorotUniform => 2.0 / (fan_in + fan_out) as f32,
            Self::HeNormal | Self::HeUniform => 2.0 / fan_in as f32,
            _ => 1.0 / fan_in as f32,
        };
        let weights: Vec<f32> = (0..size)
            .map(|_| match self {
                // The architecture puts the model's own in their place.
                Self::Zeros | Self::Model => 0.0,
                Self::Ones => 1.0,
                Self::Constant => CONSTANT_WEIGHT,
                Self::Normal | Self::Orthogonal => {
                    FIXED_SCALE * random.sample::<f32, _>(StandardNormal)
                }
                Self::Uniform => random.random_range(-FIXED_SCALE..FIXED_SCALE),
                Self::TruncatedNormal => FIXED_SCALE * truncated_normal(random),
                Self::LecunNormal | Self::GlorotNormal | Self::HeNormal => {
                    variance.sqrt() / TRUNCATED_DEVIATION * truncated_normal(random)
                }
                Self::LecunUniform | Self::GlorotUniform | Self::HeUniform => {
                    // A uniform draw between -b and b has the variance b^2 / 3.
                    (3.0 * variance).sqrt() * random.random_range(-1.0..1.0)
                }
            })
            .collect();
        if self == Self::Orthogonal {
            orthogonal_matrix(weights, shape[0], fan_in)
        } else {
            weights
        }
    }
}

/// Turns random values into a matrix that is orthonormal along its shorter side.
fn orthogonal_matrix(mut values: Vec<f32>, rows: usize, columns: usize) -> Vec<f32> {
    if rows <= columns {
        orthonormalise(&mut values, columns);
        return values;
    }
    // There are more rows than can be orthogonal, so this makes the transpose and turns it over.
    orthonormalise(&mut values, rows);
    (0..values.len())
        .map(|index| values[index % columns * rows + index / columns])
        .collect()
}

fn truncated_normal(random: &mut impl Rng) -> f32 {
    loop {
        let value: f32 = random.sample(StandardNormal);
        if value.abs() <= TRUNCATION {
            return value;
        }
    }
}

/// The modified Gram-Schmidt process on rows of `width` values.
fn orthonormalise(rows: &mut [f32], width: usize) {
    for start in (0..rows.len()).step_by(width) {
        let (done, rest) = rows.split_at_mut(start);
        let row = &mut rest[..width];
        for earlier in done.chunks_exact(width) {
            let overlap = dot(row, earlier);
            for (value, earlier) in row.iter_mut().zip(earlier) {
                *value -= overlap * earlier;
            }
        }
        let length = dot(row, row).sqrt().max(f32::MIN_POSITIVE);
        for value in row {
            *value /= length;
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn weights_have_the_published_mean_square() {
        let fan_in = 32.0 * 9.0;
        let fan_out = 64.0 * 9.0;
        for initialiser in Initialiser::ALL {
            let expected = match initialiser {
                Initialiser::Zeros | Initialiser::Model => 0.0,
                Initialiser::Ones => 1.0,
                Initialiser::Constant => 0.01,
                Initialiser::Normal => 0.0025,
                Initialiser::Uniform => 0.0025 / 3.0,
                Initialiser::TruncatedNormal => 0.0025 * 0.7737,
                Initialiser::Orthogonal | Initialiser::LecunNormal | Initialiser::LecunUniform => {
                    1.0 / fan_in
                }
                Initialiser::GlorotNormal | Initialiser::GlorotUniform => 2.0 / (fan_in + fan_out),
                Initialiser::HeNormal | Initialiser::HeUniform => 2.0 / fan_in,
            };
            let weights = initialiser.draw(&[64, 32, 3, 3], &mut Pcg64Mcg::seed_from_u64(1));
            let found = weights.iter().map(|w| w * w).sum::<f32>() / weights.len() as f32;
            assert!(
                (found - expected).abs() <= 0.04 * expected,
                "{initialiser:?}: {found}, not {expected}"
            );
        }
    }

    #[test]
    fn orthogonal_weights_are_orthonormal_along_the_shorter_side() {
        for (rows, columns) in [(4, 9), (9, 4)] {
            let weights =
                Initialiser::Orthogonal.draw(&[rows, columns], &mut Pcg64Mcg::seed_from_u64(2));
            let vectors: Vec<Vec<f32>> = if rows < columns {
                weights.chunks(columns).map(<[f32]>::to_vec).collect()
            } else {
                (0..columns)
                    .map(|column| weights[column..].iter().step_by(columns).copied().collect())
                    .collect()
            };
            for (i, a) in vectors.iter().enumerate() {
                for (j, b) in vectors.iter().enumerate() {
                    assert!((dot(a, b) - f32::from(i == j)).abs() < 1e-5);
                }
            }
        }
    }
}
