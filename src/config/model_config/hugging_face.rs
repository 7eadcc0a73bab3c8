//! The preprocessor_config.json of Hugging Face's image processors.

use serde::Deserialize;
use serde_json::Value;

use crate::config::settings::Settings;
use crate::model::{CropRounding, Extent};

/// Pillow's filters, by their numbers.
const FILTERS: [&str; 5] = ["nearest", "lanczos", "bilinear", "bicubic", "box"];
/// From this size on, ConvNeXt's processor stretches an image and does not crop it.
const MIN_STRETCHED_SIDE: usize = 384;
const CONVNEXT_CROP_SHARE: f64 = 0.875;
/// LeViT's processor makes the shorter side this much longer than its `size`.
const LEVIT_ENLARGEMENT: f64 = 256.0 / 224.0;
/// For these processors, a `size` of one number is that of the shorter side, and not of both.
const BY_SHORTER_SIDE: [&str; 7] = [
    "clip",
    "bit",
    "convnext",
    "levit",
    "mobilenet",
    "mobilevit",
    "poolformer",
];

/// A missing key has the default of most processors.
#[derive(Deserialize)]
pub struct Processor {
    image_processor_type: Option<String>,
    feature_extractor_type: Option<String>,
    do_resize: Option<bool>,
    size: Option<Size>,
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

    pub fn settings(self) -> Result<Settings, String> {
        if self.do_pad == Some(true) {
            return Err("do_pad is not supported".into());
        }
        let filter = self.resample.map(|number| match FILTERS.get(number) {
            Some(name) => Ok(name.to_string()),
            None => Err(format!("resample = {number} is not supported")),
        });
        let [resize, crop] = self.resize_and_crop()?;
        let mut settings = Settings {
            resize,
            crop,
            crop_rounding: crop.map(|_| CropRounding::Down),
            filter: filter.transpose()?,
            bgr: self.do_flip_channel_order.unwrap_or(self.is("mobilevit")),
            ..Settings::default()
        };
        self.set_normalisation(&mut settings)?;
        Ok(settings)
    }

    fn is(&self, family: &str) -> bool {
        let mut names = self
            .image_processor_type
            .iter()
            .chain(&self.feature_extractor_type);
        names.any(|name| name.to_lowercase().starts_with(family))
    }

    fn resize_and_crop(&self) -> Result<[Option<Extent>; 2], String> {
        let is_by_shorter_side = BY_SHORTER_SIDE.iter().any(|family| self.is(family));
        let size = self.size.filter(|_| self.do_resize != Some(false));
        let size = size
            .map(|size| size.extent(is_by_shorter_side))
            .transpose()?;
        let crop = self
            .crop_size
            .filter(|_| self.do_center_crop != Some(false));
        let crop = crop.map(|size| size.extent(false)).transpose()?;
        let scaled = |side: usize, factor: f64| Some(Extent::Side((side as f64 * factor) as usize));
        let enlarged = |side: usize, share: f64| Some(Extent::Side((side as f64 / share) as usize));
        let Some(Extent::Side(side)) = size else {
            return Ok([size, crop]);
        };
        let square = Some(Extent::Exact([side; 2]));
        Ok(match self.crop_pct {
            _ if self.is("convnext") && side >= MIN_STRETCHED_SIDE => [square, None],
            None if self.is("convnext") => [enlarged(side, CONVNEXT_CROP_SHARE), square],
            Some(share) => [enlarged(side, share), crop.or(square)],
            None if self.is("levit") => [scaled(side, LEVIT_ENLARGEMENT), crop.or(square)],
            None => [size, crop],
        })
    }

    fn set_normalisation(&self, settings: &mut Settings) -> Result<(), String> {
        // The factor is stored rounded, and its inverse is nearly always a short number.
        let inverse = |factor: f64| f64::from(factor.recip() as f32);
        settings.scale = Some(match self.do_rescale {
            Some(false) => 1.0,
            _ => self.rescale_factor.map_or(u8::MAX.into(), inverse),
        });
        let (mut mean, mut std) = (vec![0.0], vec![1.0]);
        if self.do_normalize.unwrap_or(!self.is("mobilevit")) {
            let (Some(given_mean), Some(given_std)) = (&self.image_mean, &self.image_std) else {
                return Err("it normalises images, and has no image_mean and image_std".into());
            };
            (mean, std) = (given_mean.values(), given_std.values());
        }
        if self.rescale_offset == Some(true) {
            mean.iter_mut().for_each(|mean| *mean += 1.0);
        }
        if let (Some(true), Some(again)) = (self.include_top, &self.image_std) {
            let first = std.iter().cycle();
            std = again
                .values()
                .iter()
                .zip(first)
                .map(|(a, b)| a * b)
                .collect();
        }
        (settings.mean, settings.std) = (mean, std);
        Ok(())
    }
}
