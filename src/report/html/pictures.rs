//! The gallery's pictures, in a form that the page itself can hold.

use base64::Engine as _;
use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageResult};
use mutaug_datasets::{Filter, Image, Resampler};

/// Larger images are shown as JPEG thumbnails, which keeps a page with a thousand of them small.
const MAX_EXACT_SIDE: usize = 64;
const MAX_THUMBNAIL_SIDE: usize = 160;
const THUMBNAIL_QUALITY: u8 = 80;

/// A change of half the range of a pixel gets the full colour, so that small ones still show.
const DIFFERENCE_GAIN: f32 = 2.0 / 255.0;
const ORANGE: [f32; 3] = [213.0, 94.0, 0.0];
const BLUE: [f32; 3] = [0.0, 114.0, 178.0];
const WHITE: f32 = 255.0;

/// Orange where `new` is brighter than `seed`, blue where it is darker, and white elsewhere.
pub fn difference(seed: &Image, new: &Image) -> Image {
    let before = seed.pixels.chunks_exact(seed.channels);
    let after = new.pixels.chunks_exact(new.channels);
    let pixels = before
        .zip(after)
        .flat_map(|(before, after)| colour_of_change(brightness(after) - brightness(before)));
    Image {
        pixels: pixels.collect(),
        channels: 3,
        ..*new
    }
}

fn brightness(pixel: &[u8]) -> f32 {
    pixel.iter().map(|&value| f32::from(value)).sum::<f32>() / pixel.len() as f32
}

fn colour_of_change(change: f32) -> [u8; 3] {
    let strength = (DIFFERENCE_GAIN * change).clamp(-1.0, 1.0);
    let colour = if strength > 0.0 { ORANGE } else { BLUE };
    colour.map(|channel| (WHITE + strength.abs() * (channel - WHITE)) as u8)
}

pub fn data_url(image: &Image) -> ImageResult<String> {
    let (kind, bytes) = if image.height.max(image.width) <= MAX_EXACT_SIDE {
        ("png", image.to_png())
    } else {
        ("jpeg", thumbnail(image)?)
    };
    let text = base64::engine::general_purpose::STANDARD.encode(bytes);
    Ok(format!("data:image/{kind};base64,{text}"))
}

fn thumbnail(image: &Image) -> ImageResult<Vec<u8>> {
    let size = [image.height, image.width];
    let longest = image.height.max(image.width);
    let small_size = size.map(|side| (side * MAX_THUMBNAIL_SIDE.min(longest) / longest).max(1));
    let small = Resampler::new(size, small_size, Filter::Bilinear)
        .apply(image)
        .with_channels(3);
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, THUMBNAIL_QUALITY).encode(
        &small.pixels,
        small.width as u32,
        small.height as u32,
        ExtendedColorType::Rgb8,
    )?;
    Ok(bytes)
}
