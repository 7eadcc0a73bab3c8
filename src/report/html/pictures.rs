//! The gallery's pictures, in a form that the page itself can hold.

use base64::Engine as _;
use jpeg_encoder::{ColorType, Encoder, EncodingError};
use mutaug_datasets::{Filter, Image, Resampler};

pub type ImageResult<T> = Result<T, EncodingError>;

/// Larger images are shown as JPEGs, which keeps a page with hundreds of them small.
const MAX_EXACT_SIDE: usize = 96;
const MAX_THUMBNAIL_SIDE: usize = 160;
/// Nearly all photos that are saved for a model of 224 pixels fit into this.
const MAX_FULL_SIDE: usize = 800;
/// A card is about this wide.
const MAX_LEGIBLE_SIDE: usize = 320;
const JPEG_QUALITY: u8 = 85;

/// A change of a quarter of a pixel's range gets the full colour, so that small ones still show.
const DIFFERENCE_GAIN: f32 = 4.0 / 255.0;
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

pub fn thumbnail_url(image: &Image) -> ImageResult<String> {
    data_url(image, MAX_THUMBNAIL_SIDE)
}

pub fn legible_url(image: &Image) -> ImageResult<String> {
    data_url(image, MAX_LEGIBLE_SIDE)
}

pub fn full_size_url(image: &Image) -> ImageResult<String> {
    data_url(image, MAX_FULL_SIDE)
}

fn data_url(image: &Image, max_side: usize) -> ImageResult<String> {
    let (kind, bytes) = if image.height.max(image.width) <= MAX_EXACT_SIDE {
        ("png", image.to_png())
    } else {
        ("jpeg", jpeg(image, max_side)?)
    };
    let text = base64::engine::general_purpose::STANDARD.encode(bytes);
    Ok(format!("data:image/{kind};base64,{text}"))
}

fn jpeg(image: &Image, max_side: usize) -> ImageResult<Vec<u8>> {
    let size = [image.height, image.width];
    let longest = image.height.max(image.width);
    let small_size = size.map(|side| (side * max_side.min(longest) / longest).max(1));
    let small = Resampler::new(size, small_size, Filter::Bilinear)
        .apply(image)
        .with_channels(3);
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, JPEG_QUALITY);
    encoder.set_optimized_huffman_tables(true);
    encoder.encode(
        &small.pixels,
        small.width as u16,
        small.height as u16,
        ColorType::Rgb,
    )?;
    Ok(bytes)
}
