//! From the bytes of an image file to 8-bit grey or RGB pixels.

use std::io::Cursor;
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use crate::depth::White;
use crate::error::{Fallible, InFile, Problem, Result, bail};
use crate::system::memory;
use crate::{Image, limits};

/// Extensions that mark a file as an image. Those that cannot be decoded are here so that they are
/// refused, not skipped.
const EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "jpe", "jfif", "bmp", "gif", "tif", "tiff", "webp", "ppm", "pgm", "pbm",
    "pnm", "heic", "heif", "avif", "jp2", "jxl", "dcm",
];

/// The start of the text file that stands for a large one in a clone made without Git LFS.
pub(crate) const GIT_LFS_POINTER: &[u8] = b"version https://git-lfs";
/// What a decoder may allocate for each pixel: enough for four channels of 16 bits.
const MAX_BYTES_PER_PIXEL: u64 = 8;

/// How a file's samples become pixels.
#[derive(Clone, Copy, Default)]
pub(crate) struct Decoding {
    pub ignores_orientation: bool,
    pub white: White,
}

pub(crate) struct Decoded {
    pub image: Image,
    pub quirks: Quirks,
    /// The largest of its stored samples.
    pub brightest: u16,
}

/// What was unusual about a file, so that the user can be told.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quirks {
    /// Its EXIF or XMP tag asks for it to be turned or mirrored.
    pub exif_turn: bool,
    /// The clockwise quarter turns that its tag has given it, if it asks for no mirroring.
    pub quarter_turns: u8,
    pub transparency: bool,
    pub sixteen_bits: bool,
}

impl Image {
    /// Decodes a PNG, JPEG, BMP, GIF, TIFF, WebP, PPM or PGM file, whatever its extension, and
    /// turns it as its EXIF or XMP tag asks.
    pub fn open(path: &Path) -> Result<Image> {
        let bytes = limits::read_file(path, limits::IMAGE_FILE_BYTES).in_file(path)?;
        Ok(decode(&bytes, Decoding::default()).in_file(path)?.image)
    }
}

pub(crate) fn has_image_extension(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| EXTENSIONS.iter().any(|e| e.eq_ignore_ascii_case(extension)))
}

/// The usual extension of a file that starts with `bytes`, if it is an image that can be decoded.
pub(crate) fn sniff_extension(bytes: &[u8]) -> Option<&'static str> {
    match (sniff_format(bytes)?, bytes) {
        (ImageFormat::Pnm, [_, b'2' | b'5', ..]) => Some("pgm"),
        (ImageFormat::Pnm, [_, b'3' | b'6', ..]) => Some("ppm"),
        (format, _) => format.extensions_str().first().copied(),
    }
}

fn sniff_format(bytes: &[u8]) -> Option<ImageFormat> {
    let format = image::guess_format(bytes).ok()?;
    // Any text may start with "P1".
    let is_text = format == ImageFormat::Pnm && !bytes.get(2).is_some_and(u8::is_ascii_whitespace);
    (format.reading_enabled() && !is_text).then_some(format)
}

pub(crate) fn decode(bytes: &[u8], how: Decoding) -> Fallible<Decoded> {
    // A file that makes a decoder panic is reported like any other corrupt image.
    std::panic::catch_unwind(|| decode_unguarded(bytes, how))
        .unwrap_or_else(|_| Err("damaged image".into()))
}

fn decode_unguarded(bytes: &[u8], how: Decoding) -> Fallible<Decoded> {
    let format = match sniff_format(bytes) {
        Some(format) => format,
        None if bytes.is_empty() => bail!("the file is empty"),
        None if bytes.starts_with(GIT_LFS_POINTER) => {
            bail!("a Git LFS pointer, not an image; run `git lfs pull`")
        }
        None => bail!("not a PNG, JPEG, BMP, GIF, TIFF, WebP, PPM or PGM image"),
    };
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut allowance = image::Limits::default();
    allowance.max_alloc = Some(limits::IMAGE_PIXELS * MAX_BYTES_PER_PIXEL);
    reader.limits(allowance);
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    limits::check_image_size(height as usize, width as usize)?;
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        bail!("the JPEG is cut short");
    }
    // Viewers show an image with a malformed tag as it is stored.
    let orientation = orientation(&mut decoder).unwrap_or(Orientation::NoTransforms);
    // Turning the image, or dropping its alpha, takes a second copy.
    memory::require(2 * decoder.total_bytes()).map_err(|shortage| {
        Problem::caused(format!("decoding it {shortage}; scale it down"), shortage)
    })?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    if !how.ignores_orientation {
        image.apply_orientation(orientation);
    }
    let mut decoded = flatten(image, how.white)?;
    decoded.quirks.exif_turn = orientation != Orientation::NoTransforms;
    decoded.quirks.quarter_turns = match orientation {
        _ if how.ignores_orientation => 0,
        Orientation::Rotate90 => 1,
        Orientation::Rotate180 => 2,
        Orientation::Rotate270 => 3,
        _ => 0,
    };
    Ok(decoded)
}

/// XMP counts only where EXIF says nothing, as in Pillow.
fn orientation(decoder: &mut impl ImageDecoder) -> Option<Orientation> {
    let exif = decoder.exif_metadata().ok().flatten();
    let in_exif = exif.and_then(|exif| Orientation::from_exif_chunk(&exif));
    let given = decoder.orientation().ok()?;
    if in_exif.is_some() || given != Orientation::NoTransforms {
        return Some(given);
    }
    let xmp = decoder.xmp_metadata().ok()??;
    let xmp = String::from_utf8_lossy(&xmp);
    // It is an attribute or an element.
    let (_, rest) = xmp.split_once("tiff:Orientation")?;
    let value = rest.trim_start_matches(['=', '"', '\'', '>', ' ']);
    Orientation::from_exif(value.get(..1)?.parse().ok()?)
}

fn damaged(error: ImageError) -> Problem {
    let message = format!(
        "damaged or unsupported image ({})",
        error.to_string().trim()
    );
    Problem::caused(message, error)
}

/// Drops alpha, as Pillow does, and reduces the samples to 256 levels.
fn flatten(image: DynamicImage, white: White) -> Fallible<Decoded> {
    let width = image.width() as usize;
    let height = image.height() as usize;
    let colour = image.color();
    let stored_channels = usize::from(colour.channel_count());
    let bytes_per_sample = usize::from(colour.bytes_per_pixel()) / stored_channels;
    let channels = if colour.has_color() { 3 } else { 1 };
    let mut quirks = Quirks {
        sixteen_bits: bytes_per_sample == 2,
        ..Quirks::default()
    };
    let (pixels, brightest) = match bytes_per_sample {
        1 => {
            let mut samples = image.into_bytes();
            if colour.has_alpha() {
                quirks.transparency = drop_alpha(&mut samples, channels, u8::MAX);
            }
            let brightest = samples.iter().copied().max().unwrap_or(0);
            if white != White::AnyDepth {
                samples = Vec::from_iter(samples.iter().map(|&byte| white.level_of_byte(byte)));
            }
            (samples, brightest.into())
        }
        2 => {
            let (pairs, _) = image.as_bytes().as_chunks();
            let mut samples = Vec::from_iter(pairs.iter().copied().map(u16::from_ne_bytes));
            if colour.has_alpha() {
                quirks.transparency = drop_alpha(&mut samples, channels, u16::MAX);
            }
            let levels = samples.iter().map(|&sample| white.level(sample));
            (levels.collect(), samples.iter().copied().max().unwrap_or(0))
        }
        _ => bail!("floating-point pixels have no fixed range; save the image with 8 or 16 bits"),
    };
    let image = Image {
        width,
        height,
        channels,
        pixels,
    };
    Ok(Decoded {
        image,
        quirks,
        brightest,
    })
}

/// Keeps the first `channels` samples of each pixel. Returns whether any pixel was not `opaque`.
fn drop_alpha<T: Copy + PartialEq>(samples: &mut Vec<T>, channels: usize, opaque: T) -> bool {
    let pixels = samples.chunks_exact(channels + 1);
    let is_transparent = pixels.clone().any(|pixel| pixel[channels] != opaque);
    *samples = pixels
        .flat_map(|pixel| &pixel[..channels])
        .copied()
        .collect();
    is_transparent
}

/// Whether an end marker follows the first scan. The decoder would fill a truncated file with grey
/// and say nothing.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: u8 = 0xD9;
    let mut rest = bytes.get(2..).unwrap_or_default();
    loop {
        // Segments are stepped over, because a thumbnail inside one has markers of its own.
        let step = match *rest {
            [0xFF, START_OF_SCAN, ..] => {
                return rest
                    .windows(2)
                    .rev()
                    .any(|pair| pair == [0xFF, END_OF_IMAGE]);
            }
            // A marker that is followed by the length of its segment.
            [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] => {
                2 + usize::from(u16::from_be_bytes([high, low]))
            }
            [] => return false,
            _ => 1,
        };
        rest = rest.get(step..).unwrap_or_default();
    }
}
