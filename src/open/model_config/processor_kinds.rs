//! The Hugging Face image processors that mutaug can follow, with the defaults of each.

use crate::model::Extent::{self, Exact, Side};

/// Pillow's numbers for its filters.
const BILINEAR: usize = 2;
const BICUBIC: usize = 3;

/// The mean and the deviation of each channel.
type Moments = [[f64; 3]; 2];
const HALVES: Moments = [[0.5; 3]; 2];
const IMAGENET: Moments = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
const CLIP: Moments = [
    [0.481_454_66, 0.457_827_5, 0.408_210_73],
    [0.268_629_54, 0.261_302_58, 0.275_777_11],
];

/// What a kind does beyond resizing, cropping, rescaling and normalising.
#[derive(Clone, Copy, PartialEq)]
pub enum Steps {
    Plain,
    NeverCrops,
    /// A `size` of one number is the shorter side, although the default size is square.
    Siglip,
    ConvNext,
    Levit,
    PoolFormer,
    MobileVit,
    EfficientNet,
}

pub struct Kind {
    pub name: &'static str,
    pub steps: Steps,
    pub resample: usize,
    /// Its form also says whether a `size` of one number is that of the shorter side.
    pub size: Extent,
    pub crops: bool,
    pub crop_side: Option<usize>,
    pub moments: Moments,
}

const VIT: Kind = Kind {
    name: "ViT",
    steps: Steps::Plain,
    resample: BILINEAR,
    size: Exact([224; 2]),
    crops: false,
    crop_side: None,
    moments: HALVES,
};
const BIT: Kind = Kind {
    name: "Bit",
    steps: Steps::Plain,
    resample: BICUBIC,
    size: Side(224),
    crops: true,
    crop_side: Some(224),
    moments: CLIP,
};
const MOBILENET: Kind = Kind {
    name: "MobileNetV1",
    resample: BILINEAR,
    size: Side(256),
    moments: HALVES,
    ..BIT
};

#[rustfmt::skip]
const KINDS: [Kind; 17] = [
    Kind { name: "Beit", resample: BICUBIC, crop_side: Some(224), ..VIT },
    BIT,
    Kind { name: "ChineseCLIP", ..BIT },
    Kind { name: "CLIP", ..BIT },
    Kind { name: "ConvNext", steps: Steps::ConvNext, resample: BICUBIC, size: Side(384), ..VIT },
    Kind { name: "DeiT", size: Exact([256; 2]), moments: HALVES, ..BIT },
    Kind { name: "DINOv3ViT", moments: IMAGENET, ..VIT },
    Kind { name: "EfficientNet", steps: Steps::EfficientNet, resample: BICUBIC, size: Exact([346; 2]), crop_side: Some(289), ..VIT },
    Kind { name: "Levit", steps: Steps::Levit, moments: IMAGENET, ..BIT },
    MOBILENET,
    Kind { name: "MobileNetV2", ..MOBILENET },
    Kind { name: "MobileViT", steps: Steps::MobileVit, crop_side: Some(256), ..BIT },
    Kind { name: "PoolFormer", steps: Steps::PoolFormer, moments: IMAGENET, ..BIT },
    Kind { name: "Pvt", resample: BICUBIC, moments: IMAGENET, ..VIT },
    Kind { name: "Segformer", steps: Steps::NeverCrops, size: Exact([512; 2]), moments: IMAGENET, ..VIT },
    Kind { name: "Siglip", steps: Steps::Siglip, resample: BICUBIC, ..VIT },
    VIT,
];

/// The kinds that serve models of other names, by the `model_type` of those.
#[rustfmt::skip]
const BORROWED: [(&str, &[&str]); 6] = [
    ("Beit", &["data2vec-vision"]),
    ("Bit", &["dinov2", "focalnet", "hiera"]),
    ("ConvNext", &["convnextv2", "cvt", "regnet", "resnet"]),
    ("MobileViT", &["mobilevitv2"]),
    ("Pvt", &["pvt_v2"]),
    ("ViT", &["dinat", "ijepa", "swiftformer", "swin", "swinv2", "vit_msn"]),
];

/// What follows a kind's name in that of its class.
const ENDINGS: [&str; 4] = [
    "ImageProcessor",
    "ImageProcessorFast",
    "ImageProcessorPil",
    "FeatureExtractor",
];

impl Kind {
    /// Older files name no processor, and transformers then goes by the model's type.
    pub fn of_model_type(model_type: &str) -> Option<&'static Self> {
        let borrowed = BORROWED
            .iter()
            .find(|(_, types)| types.contains(&model_type));
        let name = borrowed
            .map_or(model_type, |(name, _)| name)
            .replace('_', "");
        KINDS
            .iter()
            .find(|kind| kind.name.eq_ignore_ascii_case(&name))
    }

    pub fn of_class(class: &str) -> Result<&'static Self, String> {
        let name = ENDINGS.iter().find_map(|end| class.strip_suffix(end));
        let kind = KINDS.iter().find(|kind| Some(kind.name) == name);
        kind.ok_or_else(|| {
            let known = KINDS.map(|kind| kind.name).join(", ");
            format!("the processor {class:?} is none of those that mutaug can follow ({known})")
        })
    }
}
