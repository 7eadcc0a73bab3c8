//! The preprocessor_config.json of Hugging Face's image processors.

use serde::Deserialize;
use serde_json::Value;

use super::processor_kinds::{Kind, Steps};
use crate::config::Settings;
use crate::model::{CropRounding, Extent};

/// Pillow's filters, by their numbers.
const FILTERS: [&str; 5] = ["nearest", "lanczos", "bilinear", "bicubic", "box"];
/// From this size on, ConvNeXt's processor stretches an image and does not crop it.
const MIN_STRETCHED_SIDE: usize = 384;
const CONVNEXT_CROP_SHARE: f64 = 0.875;
/// LeViT's processor makes the shorter side this much longer than its `size`.
const LEVIT_ENLARGEMENT: f64 = 256.0 / 224.0;
const POOLFORMER_CROP_SHARE: f64 = 0.9;

/// A missing key has the default of its kind, and a kind ignores the keys of others.
#[derive(Deserialize)]
pub struct Processor {
    image_processor_type: Option<String>,
    feature_extractor_type: Option<String>,
    do_resize: Option<bool>,
    size: Option<Size>,
    default_to_square: Option<bool>,
    resample: Option<usize>,
    do_center_crop: Option<bool>,
    crop_size: Option<Size>,
    crop_pct: Option<f64>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    rescale_offset: Option<bool>,
    do_normalize: Option<bool>,
    image_mean: Option<PerChannel>,
    image_std: Option<PerChannel>,
    /// EfficientNet's processor then divides by the deviation twice.
    include_top: Option<bool>,
    do_flip_channel_order: Option<bool>,
    do_pad: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(
    untagged,
    expecting = "its size is neither a number, a height and a width, nor a shortest_edge"
)]
enum Size {
    Number(usize),
    Pair([usize; 2]),
    Both {
        height: usize,
        width: usize,
    },
    Shorter {
        shortest_edge: usize,
        longest_edge: Option<usize>,
    },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PerChannel {
    Same(f64),
    Each(Vec<f64>),
}

impl PerChannel {
    fn values(&self) -> Vec<f64> {
        match self {
            Self::Same(value) => vec![*value],
            Self::Each(values) => values.clone(),
        }
    }
}

impl Size {
    fn extent(self, is_by_shorter_side: bool) -> Result<Extent, String> {
        match self {
            Self::Number(side) if is_by_shorter_side => Ok(Extent::Side(side)),
            Self::Number(side) => Ok(Extent::Exact([side; 2])),
            Self::Pair([height, width]) | Self::Both { height, width } => {
                Ok(Extent::Exact([height, width]))
            }
            Self::Shorter {
                shortest_edge,
                longest_edge: None,
            } => Ok(Extent::Side(shortest_edge)),
            Self::Shorter { .. } => Err("a longest_edge is not supported".into()),
        }
    }
}

impl Processor {
    pub fn is_described_by(json: &Value) -> bool {
        let keys = ["image_mean", "do_resize", "image_processor_type"];
        keys.iter().any(|key| json.get(key).is_some())
    }

    pub fn settings(self, model_type: Option<String>) -> Result<Settings, String> {
        let class = self.image_processor_type.as_ref();
        let class = class.or(self.feature_extractor_type.as_ref());
        let kind = match class {
            Some(class) => Kind::of_class(class)?,
            None => model_type.and_then(|name| Kind::of_model_type(&name)).ok_or(
                "it has no image_processor_type, and no config.json beside it has a known model_type",
            )?,
        };
        if self.do_pad == Some(true) {
            return Err("do_pad is not supported".into());
        }
        let number = self.resample.unwrap_or(kind.resample);
        let Some(filter) = FILTERS.get(number) else {
            return Err(format!("resample = {number} is not supported"));
        };
        let [resize, crop] = self.resize_and_crop(kind)?;
        let mut settings = Settings {
            resize,
            crop,
            crop_rounding: crop.map(|_| CropRounding::Down),
            filter: resize.map(|_| filter.to_string()),
            bgr: kind.steps == Steps::MobileVit && self.do_flip_channel_order != Some(false),
            ..Settings::default()
        };
        self.set_normalisation(kind, &mut settings);
        Ok(settings)
    }

    fn crop(&self, kind: &Kind) -> Result<Option<Extent>, String> {
        if !self.do_center_crop.unwrap_or(kind.crops) || kind.steps == Steps::NeverCrops {
            return Ok(None);
        }
        let size = self.crop_size.or(kind.crop_side.map(Size::Number));
        let size = size.ok_or("it crops images, and has no crop_size")?;
        size.extent(false).map(Some)
    }

    fn resize_and_crop(&self, kind: &Kind) -> Result<[Option<Extent>; 2], String> {
        let crop = self.crop(kind)?;
        if self.do_resize == Some(false) {
            return Ok([None, crop]);
        }
        let is_by_shorter_side = match self.default_to_square {
            Some(is_square) => !is_square,
            None => matches!(kind.size, Extent::Side(_)) || kind.steps == Steps::Siglip,
        };
        let size = self.size.map(|size| size.extent(is_by_shorter_side));
        let size = size.unwrap_or(Ok(kind.size))?;
        let enlarged = |side: usize, default_share: f64| {
            (side as f64 / self.crop_pct.unwrap_or(default_share)) as usize
        };
        let (resize, crop) = match (kind.steps, size) {
            (Steps::ConvNext, Extent::Side(side)) if side >= MIN_STRETCHED_SIDE => {
                (Extent::Exact([side; 2]), crop)
            }
            (Steps::ConvNext, Extent::Side(side)) => (
                Extent::Side(enlarged(side, CONVNEXT_CROP_SHARE)),
                crop.or(Some(Extent::Exact([side; 2]))),
            ),
            (Steps::Levit, Extent::Side(side)) => (
                Extent::Side((LEVIT_ENLARGEMENT * side as f64) as usize),
                crop,
            ),
            (Steps::PoolFormer, size) => {
                let enlarged = |side| enlarged(side, POOLFORMER_CROP_SHARE);
                match size {
                    Extent::Exact(sides) if sides[0] != sides[1] => {
                        (Extent::Exact(sides.map(enlarged)), crop)
                    }
                    Extent::Side(side) | Extent::Exact([side, _]) => {
                        (Extent::Side(enlarged(side)), crop)
                    }
                }
            }
            _ => (size, crop),
        };
        Ok([Some(resize), crop])
    }

    fn set_normalisation(&self, kind: &Kind, settings: &mut Settings) {
        // The factor is stored rounded, and its inverse is nearly always a short number.
        let inverse = |factor: f64| f64::from(factor.recip() as f32);
        let rescales = self.do_rescale != Some(false);
        settings.scale = Some(match rescales {
            true => self.rescale_factor.map_or(u8::MAX.into(), inverse),
            false => 1.0,
        });
        let or_default = |given: &Option<PerChannel>, default: [f64; 3]| match given {
            Some(given) => given.values(),
            None => default.to_vec(),
        };
        let own_mean = or_default(&self.image_mean, kind.moments[0]);
        let own_std = or_default(&self.image_std, kind.moments[1]);
        let (mut mean, mut std) = (vec![0.0], vec![1.0]);
        if self.do_normalize != Some(false) && kind.steps != Steps::MobileVit {
            (mean, std) = (own_mean, own_std.clone());
        }
        if kind.steps == Steps::EfficientNet {
            if rescales && self.rescale_offset == Some(true) {
                mean.iter_mut().for_each(|mean| *mean += 1.0);
            }
            if self.include_top != Some(false) {
                let both = own_std.iter().zip(std.iter().cycle());
                std = both.map(|(again, first)| again * first).collect();
            }
        }
        (settings.mean, settings.std) = (mean, std);
    }
}
