//! One picture of every new image beside its seed, under its label.

use mutaug_datasets::{Filter, Image, Label, Resampler};

const CELL: usize = 84;
const GAP: usize = 14;
const CAPTION: usize = 14;
const COLUMNS: usize = 8;
const MOST_PAIRS: usize = 400;
const PAPER: u8 = 235;

/// Each pair is the label, the seed and the new image.
pub fn draw(pairs: &[(Label, &Image, &Image)]) -> Image {
    let pairs = &pairs[..pairs.len().min(MOST_PAIRS)];
    let (across, down) = (2 * CELL + 2 + GAP, CELL + CAPTION + GAP / 2);
    let (width, height) = (
        GAP + across * pairs.len().min(COLUMNS),
        GAP + down * pairs.len().div_ceil(COLUMNS),
    );
    let mut sheet = Image {
        width,
        height,
        channels: 3,
        pixels: vec![PAPER; width * height * 3],
    };
    for (nth, (label, seed, new)) in pairs.iter().enumerate() {
        let (left, top) = (GAP + nth % COLUMNS * across, GAP / 2 + nth / COLUMNS * down);
        write(&mut sheet, left, top, &label.to_string());
        paste(&mut sheet, left, top + CAPTION, seed);
        paste(&mut sheet, left + CELL + 2, top + CAPTION, new);
    }
    sheet
}

fn paste(sheet: &mut Image, left: usize, top: usize, image: &Image) {
    let longest = image.height.max(image.width);
    let size = [image.height, image.width].map(|side| (side * CELL / longest).max(1));
    let filter = if longest < CELL {
        Filter::Nearest
    } else {
        Filter::Bilinear
    };
    let scaled = Resampler::new([image.height, image.width], size, filter)
        .apply(image)
        .with_channels(3);
    for (row, pixels) in scaled.pixels.chunks_exact(3 * scaled.width).enumerate() {
        sheet.pixels[3 * ((top + row) * sheet.width + left)..][..pixels.len()]
            .copy_from_slice(pixels);
    }
}

/// Writes a number in glyphs of three by five dots, each row of which is one octal digit.
fn write(sheet: &mut Image, left: usize, top: usize, number: &str) {
    const DIGITS: [u16; 10] = [
        0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717,
    ];
    for (place, character) in number.chars().take(CELL / 4).enumerate() {
        let glyph = character
            .to_digit(10)
            .map_or(if character == '-' { 0o00700 } else { 0o00002 }, |digit| {
                DIGITS[digit as usize]
            });
        for (y, x) in (0..10)
            .flat_map(|y| (0..6).map(move |x| (y, x)))
            .filter(|(y, x)| glyph >> (14 - y / 2 * 3 - x / 2) & 1 == 1)
        {
            sheet.pixels[3 * ((top + 1 + y) * sheet.width + left + 8 * place + x)..][..3].fill(0);
        }
    }
}
