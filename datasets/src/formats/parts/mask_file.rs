//! A mask as a PNG, whose grey levels or palette indices are classes.

use std::io::Cursor;
use std::path::Path;

use png::{BitDepth, ColorType};

use crate::error::{Fallible, bail};
use crate::{Mask, limits};

/// The values as they are stored, and the palette if there is one.
pub(super) fn read(path: &Path) -> Fallible<(Mask, Option<Vec<u8>>)> {
    let bytes = limits::read_file(path, limits::IMAGE_FILE_BYTES)?;
    let damaged = |cause| {
        format!("it is no whole PNG ({cause}); save masks as PNG, which keeps their values")
    };
    let mut reader = png::Decoder::new(Cursor::new(bytes))
        .read_info()
        .map_err(damaged)?;
    let info = reader.info();
    let [height, width] = [info.height, info.width].map(|side| side as usize);
    limits::check_image_size(height, width)?;
    let palette = info
        .palette
        .as_ref()
        .filter(|_| info.color_type == ColorType::Indexed);
    let palette = palette.map(|colours| colours.to_vec());
    let mut samples = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut samples).map_err(damaged)?;

    let bits = frame.bit_depth as usize;
    let channels = frame.color_type.samples();
    let colours = if channels > 2 { 3 } else { 1 };
    let mut pixels = Vec::with_capacity(height * width);
    for line in samples.chunks(frame.line_size).take(height) {
        for x in 0..width {
            let value = sample(line, x * channels, bits);
            if (1..colours).any(|channel| sample(line, x * channels + channel, bits) != value) {
                bail!(
                    "it has colours, which say nothing of classes; save each pixel's class as its grey level or its palette index"
                );
            }
            pixels.push(match value {
                u16::MAX => Mask::IGNORED,
                _ => u8::try_from(value)
                    .map_err(|_| format!("it has the value {value}, and classes end at 254"))?,
            });
        }
    }
    Ok((Mask::new([height, width], &pixels), palette))
}

fn sample(line: &[u8], at: usize, bits: usize) -> u16 {
    match bits {
        16 => u16::from_be_bytes([line[2 * at], line[2 * at + 1]]),
        _ => u16::from(line[at * bits / 8]) >> (8 - bits - at * bits % 8) & ((1 << bits) - 1),
    }
}

pub(super) fn encode(mask: &Mask, palette: Option<&[u8]>) -> Fallible<Vec<u8>> {
    let [height, width] = mask.size();
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_depth(BitDepth::Eight);
    if let Some(palette) = palette {
        // The ignored value may lie past the palette's end.
        let mut colours = palette.to_vec();
        colours.resize(3 * 256, u8::MAX);
        encoder.set_color(ColorType::Indexed);
        encoder.set_palette(colours);
    }
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&mask.pixels())?;
    writer.finish()?;
    Ok(bytes)
}
