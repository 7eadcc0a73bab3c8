//! From the bytes of an image file to 8-bit grey or RGB pixels.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use crate::error::Parsed;
use crate::system::memory;
use crate::{Image, limits};

/// Extensions that mark a file as an image. Those that cannot be decoded are here so that they are refused, not skipped.
pub(crate) const EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "jpe", "jfif", "bmp", "gif", "tif", "tiff", "webp", "ppm", "pgm", "pbm",
    "pnm", "heic", "heif", "avif", "jp2", "jxl", "dcm",
];

/// What was unusual about a file, so that the user can be told.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quirks {
    pub exif_turn: bool,
    pub transparency: bool,
    pub deep: bool,
}

pub(crate) fn has_image_extension(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| EXTENSIONS.iter().any(|e| e.eq_ignore_ascii_case(extension)))
}

/// The usual extension of a file that starts with `bytes`, if it is an image that can be decoded.
pub(crate) fn sniff_extension(bytes: &[u8]) -> Option<&'static str> {
    image::guess_format(bytes)
        .ok()
        .filter(ImageFormat::reading_enabled)?
        .extensions_str()
        .first()
        .copied()
}

pub(crate) fn decode(bytes: &[u8], follow_exif: bool) -> Parsed<(Image, Quirks)> {
    // A file that trips up a decoder is one more corrupt image to name.
    std::panic::catch_unwind(|| decode_unguarded(bytes, follow_exif))
        .unwrap_or_else(|_| Err("damaged image".into()))
}

fn decode_unguarded(bytes: &[u8], follow_exif: bool) -> Parsed<(Image, Quirks)> {
    let format = image::guess_format(bytes)
        .ok()
        .filter(ImageFormat::reading_enabled)
        .ok_or(match bytes {
            [] => "the file is empty",
            _ if bytes.starts_with(b"version https://git-lfs") => {
                "a Git LFS pointer, not an image; run `git lfs pull`"
            }
            _ => "not a PNG, JPEG, BMP, GIF, TIFF or WebP image",
        })?;
    let damaged = |error: image::ImageError| {
        format!(
            "damaged or unsupported image ({})",
            error.to_string().trim()
        )
    };
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut allowance = image::Limits::default();
    allowance.max_alloc = Some(limits::IMAGE_PIXELS * 8);
    reader.limits(allowance);
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    limits::check_image_size(height as usize, width as usize)?;
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        return Err("the JPEG is cut short".into());
    }
    // Viewers show an image with a malformed tag as it is stored.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    // Turning the image, or dropping its alpha, takes a second copy.
    memory::require(2 * decoder.total_bytes())
        .map_err(|shortage| format!("decoding it {shortage}; scale it down"))?;
    let mut decoded = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    if follow_exif {
        decoded.apply_orientation(orientation);
    }
    let (image, quirks) = flatten(decoded)?;
    Ok((
        image,
        Quirks {
            exif_turn: orientation != Orientation::NoTransforms,
            ..quirks
        },
    ))
}

/// Drops alpha and keeps the high byte of 16-bit samples, as Pillow does for colour images.
fn flatten(decoded: DynamicImage) -> Parsed<(Image, Quirks)> {
    let (width, height, colour) = (
        decoded.width() as usize,
        decoded.height() as usize,
        decoded.color(),
    );
    let stored = usize::from(colour.channel_count());
    let depth = usize::from(colour.bytes_per_pixel()) / stored;
    let mut pixels = match depth {
        1 => decoded.into_bytes(),
        2 => decoded
            .as_bytes()
            .as_chunks()
            .0
            .iter()
            .map(|&pair| (u16::from_ne_bytes(pair) >> 8) as u8)
            .collect(),
        _ => {
            return Err(
                "floating-point pixels have no fixed range; save the image with 8 or 16 bits"
                    .into(),
            );
        }
    };
    let channels = if colour.has_color() { 3 } else { 1 };
    let mut quirks = Quirks {
        deep: depth == 2,
        ..Quirks::default()
    };
    if colour.has_alpha() {
        quirks.transparency = pixels
            .chunks_exact(stored)
            .any(|pixel| pixel[channels] < u8::MAX);
        pixels = pixels
            .chunks_exact(stored)
            .flat_map(|pixel| &pixel[..channels])
            .copied()
            .collect();
    }
    Ok((
        Image {
            width,
            height,
            channels,
            pixels,
        },
        quirks,
    ))
}

/// Whether an end marker follows the first scan. The decoder would fill a truncated file with grey and say nothing.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    let mut rest = bytes.get(2..).unwrap_or_default();
    loop {
        // Segments are stepped over, because a thumbnail inside one has markers of its own.
        let step = match *rest {
            [0xFF, START_OF_SCAN, ..] => {
                return rest.windows(2).rev().any(|pair| pair == [0xFF, 0xD9]);
            }
            [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] => {
                2 + usize::from(u16::from_be_bytes([high, low]))
            }
            [] => return false,
            _ => 1,
        };
        rest = rest.get(step..).unwrap_or_default();
    }
}
