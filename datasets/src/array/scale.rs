//! Works out how an array's numbers stand for 8-bit pixels.

use super::Kind;
use crate::Normalisation;
use crate::error::Parsed;

/// Further than this from a whole grey level, a value did not come from an 8-bit image. Float16 stays within it.
const ON_GRID: f64 = 0.15;
/// Fractions below this are more likely normalised values than an almost black set.
const LEAST_BRIGHTEST: f64 = 32.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scale {
    /// 0 to 255.
    Bytes,
    /// 0 to 1.
    Unit,
    /// 0 to 65,535.
    Deep,
    Normalised(Normalisation),
}

impl Scale {
    /// `values` yields every value with its channel, anew at each call.
    pub fn infer<I: Iterator<Item = (usize, f64)>>(
        values: impl Fn() -> I,
        kind: Kind,
        normalisation: Option<&Normalisation>,
        notes: &mut Vec<String>,
    ) -> Parsed<Self> {
        let (mut low, mut high) = ([f64::MAX; 3], [f64::MIN; 3]);
        for (channel, value) in values() {
            (low[channel], high[channel]) = (low[channel].min(value), high[channel].max(value));
        }
        let channels = (0..3).filter(|&channel| low[channel] <= high[channel]);
        let (least, most) = (
            low.into_iter().fold(f64::MAX, f64::min),
            high.into_iter().fold(f64::MIN, f64::max),
        );
        let in_range = |scale: &Self| {
            let fits = |channel, value| (-0.5..=255.5).contains(&scale.level(channel, value));
            channels
                .clone()
                .all(|channel| fits(channel, low[channel]) && fits(channel, high[channel]))
        };
        let on_grid = |scale: &Self| {
            values()
                .map(|(channel, value)| scale.level(channel, value))
                .all(|level| (level - level.round()).abs() < ON_GRID)
        };
        let candidates = match kind {
            Kind::Bool => vec![Self::Unit],
            Kind::Float => [Self::Unit, Self::Bytes]
                .into_iter()
                .chain(normalisation.cloned().map(Self::Normalised))
                .collect(),
            _ => vec![Self::Bytes, Self::Deep],
        };
        // Dark images from 0 to 1 would also pass for black ones from 0 to 255.
        let is_unit = kind == Kind::Float && in_range(&Self::Unit);
        let possible: Vec<Self> = candidates
            .into_iter()
            .filter(|scale| in_range(scale) && !(is_unit && *scale == Self::Bytes))
            .collect();
        let exact = possible.iter().find(|scale| on_grid(scale));
        let plausible = || {
            possible
                .iter()
                .find(|scale| **scale != Self::Bytes || most >= LEAST_BRIGHTEST)
        };
        let Some(scale) = exact.or_else(plausible) else {
            let range = format!(
                "the pixel values run from {} to {}",
                least as f32, most as f32
            );
            if kind != Kind::Float {
                return Err(format!(
                    "{range}, which is neither 8 nor 16 bits unsigned; save them as uint8"
                ));
            }
            let list = |value: &dyn Fn(usize) -> f64| {
                channels
                    .clone()
                    .map(|channel| format!("{:.4}", value(channel)))
                    .collect::<Vec<_>>()
                    .join(",")
            };
            return Err(format!(
                "{range}, so the images are already normalised. Pass the --scale, --mean and --std that were used, \
                 so that they can be undone. If the images span black to white, those are --mean {} --std {}",
                list(&|channel| (0.0 - low[channel]) / (high[channel] - low[channel])),
                list(&|channel| 1.0 / (high[channel] - low[channel])),
            ));
        };
        notes.extend(match scale {
            Self::Bytes => None,
            Self::Unit => Some(
                "Pixel values from 0 to 1 were read as 0 to 255; --scale 255 gives them back."
                    .into(),
            ),
            Self::Deep => {
                Some("Pixel values above 255 were read as 16-bit and reduced to the high 8.".into())
            }
            Self::Normalised(_) => Some(
                "The images are already normalised; --scale, --mean and --std were undone.".into(),
            ),
        });
        if exact.is_none() && *scale != Self::Deep {
            notes.push(
                "Some pixel values lie between 8-bit levels and are judged rounded to the nearest."
                    .into(),
            );
        }
        Ok(scale.clone())
    }

    fn level(&self, channel: usize, value: f64) -> f64 {
        match self {
            Self::Bytes => value,
            Self::Unit => value * 255.0,
            Self::Deep => (value / 256.0).floor(),
            Self::Normalised(normalisation) => {
                let (mean, std) = normalisation.mean_and_std(channel);
                (value * f64::from(std) + f64::from(mean)) * f64::from(normalisation.scale)
            }
        }
    }

    pub fn pixel(&self, channel: usize, value: f64) -> u8 {
        (self.level(channel, value) + 0.5) as u8
    }

    pub fn value(&self, channel: usize, pixel: u8) -> f64 {
        match self {
            Self::Bytes => pixel.into(),
            Self::Unit => f64::from(pixel) / 255.0,
            Self::Deep => f64::from(pixel) * 257.0,
            Self::Normalised(normalisation) => {
                let (mean, std) = normalisation.mean_and_std(channel);
                ((f32::from(pixel) / normalisation.scale - mean) / std).into()
            }
        }
    }
}
