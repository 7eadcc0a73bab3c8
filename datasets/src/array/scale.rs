//! Works out how an array's numbers stand for 8-bit pixels.

use super::Kind;
use crate::depth::White;
use crate::error::{Fallible, Problem};
use crate::{Normalisation, ReadOptions};

/// Further than this from a whole grey level, a value did not come from an 8-bit image. Float16
/// stays within it.
const MAX_LEVEL_ERROR: f64 = 0.15;
/// Fractions that all stay below this are more likely normalised than an almost black set.
const MIN_BRIGHTEST: f64 = 32.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scale {
    /// 0 to 255.
    Bytes,
    /// 0 to 1.
    Unit,
    /// 0 to 65,535.
    Deep,
    /// 0 to this value, for a model that takes more than 8 bits.
    UpTo(f32),
    Normalised(Normalisation),
    /// With blue first, in the array and in the normalisation.
    NormalisedBgr(Normalisation),
}

/// The lowest and the highest value in one channel.
#[derive(Clone, Copy)]
struct Span {
    channel: usize,
    low: f64,
    high: f64,
}

/// The spans of the channels that have values.
struct Spans(Vec<Span>);

impl Spans {
    fn of(values: impl Iterator<Item = (usize, f64)>) -> Self {
        let mut spans = [0, 1, 2].map(|channel| Span {
            channel,
            low: f64::MAX,
            high: f64::MIN,
        });
        for (channel, value) in values {
            let span = &mut spans[channel];
            span.low = span.low.min(value);
            span.high = span.high.max(value);
        }
        Self(
            spans
                .into_iter()
                .filter(|span| span.low <= span.high)
                .collect(),
        )
    }

    fn low(&self) -> f64 {
        self.0.iter().map(|span| span.low).fold(f64::MAX, f64::min)
    }

    fn high(&self) -> f64 {
        self.0.iter().map(|span| span.high).fold(f64::MIN, f64::max)
    }

    /// Whether `scale` makes every value round to a grey level from 0 to 255.
    fn fit(&self, scale: &Scale) -> bool {
        let levels = -0.5..=255.5;
        self.0.iter().all(|span| {
            levels.contains(&scale.level(span.channel, span.low))
                && levels.contains(&scale.level(span.channel, span.high))
        })
    }

    /// Why no scale fits, and what the user can do.
    fn problem(&self, kind: Kind) -> Problem {
        let range = format!(
            "the pixel values run from {} to {}",
            self.low() as f32,
            self.high() as f32
        );
        if kind != Kind::Float {
            return format!("{range}, which is neither 8 nor 16 bits unsigned; save them as uint8")
                .into();
        }
        let mut means = Vec::new();
        let mut deviations = Vec::new();
        for Span { low, high, .. } in &self.0 {
            // `-low` would print a zero with a sign.
            means.push(format!("{:.4}", (0.0 - low) / (high - low)));
            deviations.push(format!("{:.4}", 1.0 / (high - low)));
        }
        format!(
            "{range}, so the images are already normalised. Pass the --scale, --mean and --std \
             that were used, and --bgr if blue comes first, so that they can be undone. If the images span black to white, those \
             are --mean {} --std {}",
            means.join(","),
            deviations.join(","),
        )
        .into()
    }
}

impl Scale {
    /// `values` yields every value with its channel, anew at each call. It also returns what the
    /// brightest level stands for.
    pub fn infer<I: Iterator<Item = (usize, f64)>>(
        values: impl Fn() -> I,
        kind: Kind,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<(Self, White)> {
        let spans = Spans::of(values());
        let mut white = White::of(options, || spans.high() as f32);
        let are_stored_samples = || values().all(|(_, value)| value >= 0.0 && value.fract() == 0.0);
        if let White::Value(top) = white
            && (kind != Kind::Float
                || spans.high() > MIN_BRIGHTEST && spans.low() >= 0.0
                || are_stored_samples() && spans.high() > 1.0)
        {
            let scale = Self::UpTo(top);
            if !spans.fit(&scale) {
                return Err(spans.problem(kind));
            }
            notes.push(format!(
                "Pixel values were reduced to 256 levels from 0 to {top}."
            ));
            return Ok((scale, white));
        }
        // What remains of a deeper set has been divided by the scale already.
        let mut normalisation = options.normalisation.clone();
        if let Some(normalisation) = normalisation.as_mut().filter(|_| white != White::AnyDepth) {
            white = White::Value(options.white.unwrap_or(normalisation.scale));
            normalisation.scale *= f32::from(u8::MAX) / white.value();
        }
        let mut possible = match kind {
            Kind::Bool => vec![Self::Unit],
            // Dark images from 0 to 1 would also pass for black ones from 0 to 255.
            Kind::Float if spans.fit(&Self::Unit) => vec![Self::Unit],
            Kind::Float => vec![Self::Bytes],
            _ => vec![Self::Bytes, Self::Deep],
        };
        if kind == Kind::Float
            && let Some(normalisation) = normalisation
        {
            let reversed = normalisation.reversed();
            if options.bgr && spans.0.len() == 3 && reversed != normalisation {
                possible.push(Self::NormalisedBgr(reversed));
            }
            possible.push(Self::Normalised(normalisation));
        }
        possible.retain(|scale| spans.fit(scale));

        let exact = possible
            .iter()
            .find(|scale| scale.gives_whole_levels(values()));
        let plausible = possible
            .iter()
            .find(|scale| **scale != Self::Bytes || spans.high() >= MIN_BRIGHTEST);
        let Some(scale) = exact.or(plausible) else {
            return Err(spans.problem(kind));
        };
        if let Some(note) = scale.note() {
            notes.push(note.into());
        }
        if exact.is_none() && *scale != Self::Deep {
            notes.push(
                "Some pixel values lie between 8-bit levels and are judged rounded to the nearest."
                    .into(),
            );
        }
        Ok((scale.clone(), white))
    }

    fn gives_whole_levels(&self, values: impl Iterator<Item = (usize, f64)>) -> bool {
        values
            .map(|(channel, value)| self.level(channel, value))
            .all(|level| (level - level.round()).abs() < MAX_LEVEL_ERROR)
    }

    fn note(&self) -> Option<&'static str> {
        match self {
            Self::Bytes | Self::UpTo(_) => None,
            Self::Unit => {
                Some("Pixel values from 0 to 1 were read as 0 to 255; --scale 255 gives them back.")
            }
            Self::Deep => {
                Some("Pixel values above 255 were read as 16-bit and reduced to the high 8.")
            }
            Self::Normalised(_) => {
                Some("The images are already normalised; --scale, --mean and --std were undone.")
            }
            Self::NormalisedBgr(_) => Some(
                "The images are already normalised; --scale, --mean, --std and --bgr were undone.",
            ),
        }
    }

    /// The grey level that `value` stands for, not yet rounded.
    fn level(&self, channel: usize, value: f64) -> f64 {
        match self {
            Self::Bytes => value,
            Self::Unit => value * 255.0,
            Self::Deep => (value / 256.0).floor(),
            Self::UpTo(white) => value * 255.0 / f64::from(*white),
            Self::Normalised(normalisation) | Self::NormalisedBgr(normalisation) => {
                let mean = normalisation.mean_of(channel);
                let std = normalisation.std_of(channel);
                (value * f64::from(std) + f64::from(mean)) * f64::from(normalisation.scale)
            }
        }
    }

    pub fn pixel(&self, channel: usize, value: f64) -> u8 {
        (self.level(channel, value) + 0.5) as u8
    }

    /// The number that stands for `pixel`.
    pub fn value(&self, channel: usize, pixel: u8) -> f64 {
        match self {
            Self::Bytes => pixel.into(),
            Self::Unit => f64::from(pixel) / 255.0,
            Self::Deep => f64::from(pixel) * 257.0,
            Self::UpTo(white) => (f64::from(pixel) * f64::from(*white) / 255.0).round(),
            Self::Normalised(normalisation) | Self::NormalisedBgr(normalisation) => {
                let mean = normalisation.mean_of(channel);
                let std = normalisation.std_of(channel);
                ((f32::from(pixel) / normalisation.scale - mean) / std).into()
            }
        }
    }
}
