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
}

/// The deviation of a standard normal that is cut off at ±2.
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
        let mut weights: Vec<f32> = (0..size)
            .map(|_| match self {
                Self::Zeros => 0.0,
                Self::Ones => 1.0,
                Self::Constant => 0.1,
                Self::Normal | Self::Orthogonal => 0.05 * random.sample::<f32, _>(StandardNormal),
                Self::Uniform => random.random_range(-0.05..0.05),
                Self::TruncatedNormal => 0.05 * truncated_normal(random),
                Self::LecunNormal | Self::GlorotNormal | Self::HeNormal => {
                    variance.sqrt() / TRUNCATED_DEVIATION * truncated_normal(random)
                }
                Self::LecunUniform | Self::GlorotUniform | Self::HeUniform => {
                    (3.0 * variance).sqrt() * random.random_range(-1.0..1.0)
                }
            })
            .collect();
        if self == Self::Orthogonal && shape[0] <= fan_in {
            orthonormalise(&mut weights, fan_in);
        } else if self == Self::Orthogonal {
            // There are more rows than can be orthogonal, so the columns are instead.
            orthonormalise(&mut weights, shape[0]);
            weights = (0..size)
                .map(|index| weights[index % fan_in * shape[0] + index / fan_in])
                .collect();
        }
        weights
    }
}

fn truncated_normal(random: &mut impl Rng) -> f32 {
    loop {
        let value: f32 = random.sample(StandardNormal);
        if value.abs() <= 2.0 {
            return value;
        }
    }
}

/// The modified Gram-Schmidt process on rows of `width` values.
fn orthonormalise(rows: &mut [f32], width: usize) {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    for start in (0..rows.len()).step_by(width) {
        let (done, rest) = rows.split_at_mut(start);
        let row = &mut rest[..width];
        for earlier in done.chunks_exact(width) {
            let overlap = dot(row, earlier);
            row.iter_mut()
                .zip(earlier)
                .for_each(|(value, earlier)| *value -= overlap * earlier);
        }
        let length = dot(row, row).sqrt().max(f32::MIN_POSITIVE);
        row.iter_mut().for_each(|value| *value /= length);
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn weights_have_the_published_mean_square() {
        let (fan_in, fan_out) = (32.0 * 9.0, 64.0 * 9.0);
        let (lecun, glorot, he) = (1.0 / fan_in, 2.0 / (fan_in + fan_out), 2.0 / fan_in);
        let expected = [
            0.0,
            1.0,
            0.01,
            0.0025,
            0.0025 / 3.0,
            0.0025 * 0.7737,
            lecun,
            lecun,
            lecun,
            glorot,
            glorot,
            he,
            he,
        ];
        for (initialiser, expected) in Initialiser::ALL.into_iter().zip(expected) {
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
            let at = |short: usize, long: usize| {
                weights[if rows == 4 {
                    short * 9 + long
                } else {
                    long * 4 + short
                }]
            };
            for (a, b) in (0..4).flat_map(|a| (0..4).map(move |b| (a, b))) {
                let dot: f32 = (0..9).map(|long| at(a, long) * at(b, long)).sum();
                assert!((dot - f32::from(a == b)).abs() < 1e-5);
            }
        }
    }
}
