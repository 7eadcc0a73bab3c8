//! Faults in resizing, cropping, compressing and turning an image.

use mutaug_datasets::Filter;

use super::offer::{Offer, Pair, Setting};
use crate::model::{Extent, Fit, InputFault, Resizer, USUAL_PAD};

/// The sizes that an image has passed through, as shares of the model's.
const RESOLUTIONS: [[f32; 2]; 2] = [[0.85, 0.75], [0.55, 0.4]];
const ZOOMS: [[f32; 2]; 2] = [[1.07, 1.14], [1.3, 1.6]];
/// Shifts as shares of the model's shorter side. Each is at least a pixel.
const SHIFTS: [f32; 2] = [0.02, 0.08];
/// The usual greys, and then black and white.
const PADS: [[u8; 2]; 2] = [[USUAL_PAD, 128], [0, 255]];
/// From the default of most encoders to visibly blocky. The first of each is applied before
/// resizing, and the second after it.
const JPEG_QUALITIES: [[u8; 2]; 5] = [[75, 75], [50, 50], [30, 30], [15, 20], [8, 10]];

pub fn resized(setting: &Setting) -> Vec<Pair> {
    let framing = setting.view.framing;
    let mut pairs = Vec::new();
    let mut sizes = setting.image_sizes.iter();
    if sizes.any(|&size| framing.resized(size) != size) {
        let own = framing.filter;
        pairs.push([
            other_filter(own, Filter::Bilinear, Resizer::Bilinear)
                .or_else(|| other_filter(own, Filter::Bicubic, Resizer::Bicubic)),
            other_filter(own, Filter::Lanczos, Resizer::Lanczos),
        ]);
        pairs.push([
            other_filter(own, Filter::Box, Resizer::Box),
            with_resizer("bilinear without antialiasing", Resizer::AliasedBilinear)
                .filter(|_| own != Filter::Linear),
        ]);
        pairs.push([
            with_resizer("bicubic without antialiasing", Resizer::AliasedBicubic),
            None,
        ]);
        pairs.push([
            other_filter(own, Filter::Nearest, Resizer::Nearest),
            with_resizer("nearest, as in OpenCV", Resizer::CornerNearest),
        ]);
    }
    for shares in RESOLUTIONS {
        pairs.push(shares.map(|share| {
            let strength = format!("through {:.0}% of the resolution", 100.0 * share);
            Offer::of_input(strength, InputFault::LowResolution { share })
        }));
    }
    pairs
}

fn other_filter(own: Filter, filter: Filter, with: Resizer) -> Option<Offer> {
    with_resizer(&format!("the {filter} filter"), with).filter(|_| filter != own)
}

fn with_resizer(strength: &str, with: Resizer) -> Option<Offer> {
    Offer::of_input(strength, InputFault::Resize { with })
}

pub fn cropped(setting: &Setting) -> Vec<Pair> {
    let [height, width, _] = setting.view.preprocessing.size;
    let side = height.min(width) as f32;
    let mut pairs = Vec::new();
    for share in SHIFTS {
        let pixels = (share * side).round().max(1.0) as isize;
        pairs.push([pixels, -pixels].map(|by| {
            let strength = format!("crop moved by {by:+} px on both axes");
            let fault = InputFault::Shift {
                down: by,
                right: by,
            };
            Offer::of_input(strength, fault)
        }));
    }
    for factors in ZOOMS {
        pairs.push(factors.map(|factor| {
            Offer::of_input(
                format!("zoomed {factor} times"),
                InputFault::Zoom { factor },
            )
        }));
    }

    // The remaining faults need images of which the crop leaves something out.
    let framing = setting.view.framing;
    let mut sizes = setting.image_sizes.iter();
    if !sizes.any(|&size| framing.resized(size) != [height, width]) {
        return pairs;
    }
    pairs.push(
        [(0.0, "top left"), (1.0, "bottom right")].map(|(at, corner)| {
            let fault = InputFault::CropAt {
                down: at,
                right: at,
            };
            Offer::of_input(format!("cropped at the {corner}"), fault)
        }),
    );
    pairs.push([
        Offer::of_input(
            "stretched, not cropped",
            InputFault::Stretch { factor: 1.0 },
        ),
        Offer::of_input("padded with black, not cropped", InputFault::Letterbox),
    ]);
    if let Some(Extent::Side(resized)) = framing.resize
        && resized as f32 > side
    {
        let factor = resized as f32 / side;
        let zoom = InputFault::Zoom {
            factor: factor.recip(),
        };
        pairs.push([
            Offer::of_input("resized to the size of the crop", zoom),
            Offer::of_input("stretched before cropping", InputFault::Stretch { factor }),
        ]);
    }
    pairs
}

/// A detector or segmenter sees the whole photo, so its padding is all that can go wrong at the edge.
pub fn repadded(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    let framing = setting.view.framing;
    if framing.fit == Fit::Stretch {
        return Err("the photos are neither cropped nor padded");
    }
    let with = |level: u8| {
        let offer = Offer::of_input(format!("padded with {level}"), InputFault::Pad { level });
        offer.filter(|_| level != framing.pad)
    };
    Ok(Vec::from_iter(PADS.map(|levels| levels.map(with))))
}

pub fn compressed() -> Vec<Pair> {
    let pairs = JPEG_QUALITIES.map(|[before, after]| [jpeg(before, false), jpeg(after, true)]);
    pairs.into()
}

pub fn misread(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    let [_, _, channels] = setting.view.preprocessing.size;
    if channels == 1 {
        return Err("the model takes grey images");
    }
    let faults = [("HWC read as CHW", true), ("CHW read as HWC", false)];
    Ok(vec![faults.map(|(strength, is_given_last)| {
        Offer::of_input(strength, InputFault::Layout { is_given_last })
    })])
}

pub fn turned() -> Vec<Pair> {
    let turn = |strength, quarters, mirrored| {
        Offer::of_input(strength, InputFault::Turn { quarters, mirrored })
    };
    vec![
        [
            turn("mirrored", 0, true),
            turn("turned upside down", 2, false),
        ],
        [
            turn("turned to the right", 1, false),
            turn("turned to the left", 3, false),
        ],
    ]
}

pub fn untagged(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    if !setting.has_tags {
        return Err("no test is turned by an EXIF tag");
    }
    let faults = [("the tag is ignored", 0), ("the tag is applied twice", 2)];
    Ok(vec![faults.map(|(strength, times)| {
        Offer::of_input(strength, InputFault::Tag { times })
    })])
}

fn jpeg(quality: u8, after_resizing: bool) -> Option<Offer> {
    let when = if after_resizing { "after" } else { "before" };
    let fault = InputFault::Jpeg {
        quality,
        after_resizing,
    };
    Offer::of_input(format!("quality {quality}, {when} resizing"), fault)
}
