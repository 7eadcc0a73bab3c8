//! One picture of every new image beside its seed, under its label.

use mutaug_datasets::{Filter, Image, Label, Resampler};

/// More pairs would make a picture too long to look through. report.html shows them all.
const MAX_PAIRS: usize = 400;
const COLUMNS: usize = 8;
const BACKGROUND: u8 = 235;

// Lengths in pixels.
const IMAGE_SIDE: usize = 84;
const GAP_WITHIN_PAIR: usize = 2;
const GAP: usize = 14;
const CAPTION_HEIGHT: usize = 14;
const PAIR_WIDTH: usize = 2 * IMAGE_SIDE + GAP_WITHIN_PAIR + GAP;
const PAIR_HEIGHT: usize = IMAGE_SIDE + CAPTION_HEIGHT + GAP / 2;
const DOT_SIDE: usize = 2;
const CHARACTER_WIDTH: usize = (GLYPH_COLUMNS + 1) * DOT_SIDE;

/// As many as fit above the two images.
const MAX_CHARACTERS: usize = 2 * IMAGE_SIDE / CHARACTER_WIDTH;

// A glyph has three by five dots. Each of its rows is one octal digit, from the top.
const GLYPH_COLUMNS: usize = 3;
const GLYPH_ROWS: usize = 5;
const DIGITS: [u16; 10] = [
    0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717,
];
const MINUS: u16 = 0o00700;
const DECIMAL_POINT: u16 = 0o00002;

/// Each pair is the label, the seed and the new image.
pub fn draw(pairs: &[(Label, &Image, &Image)]) -> Image {
    let pairs = &pairs[..pairs.len().min(MAX_PAIRS)];
    let width = GAP + PAIR_WIDTH * pairs.len().min(COLUMNS);
    let height = GAP + PAIR_HEIGHT * pairs.len().div_ceil(COLUMNS);
    let mut sheet = Image {
        width,
        height,
        channels: 3,
        pixels: vec![BACKGROUND; width * height * 3],
    };
    for (position, (label, seed, new)) in pairs.iter().enumerate() {
        let left = GAP + position % COLUMNS * PAIR_WIDTH;
        let top = GAP / 2 + position / COLUMNS * PAIR_HEIGHT;
        write_number(&mut sheet, left, top + 1, &label.to_string());

        let image_top = top + CAPTION_HEIGHT;
        let new_left = left + IMAGE_SIDE + GAP_WITHIN_PAIR;
        paste(&mut sheet, left, image_top, seed);
        paste(&mut sheet, new_left, image_top, new);
    }
    sheet
}

fn paste(sheet: &mut Image, left: usize, top: usize, image: &Image) {
    let size = [image.height, image.width];
    let longest = image.height.max(image.width);
    let scaled_size = size.map(|side| (side * IMAGE_SIDE / longest).max(1));
    // Small images keep their sharp pixels.
    let filter = if longest < IMAGE_SIDE {
        Filter::Nearest
    } else {
        Filter::Bilinear
    };
    let scaled = Resampler::new(size, scaled_size, filter)
        .apply(image)
        .with_channels(3);
    for (row, pixels) in scaled.pixels.chunks_exact(3 * scaled.width).enumerate() {
        part_of_row(sheet, left, top + row, scaled.width).copy_from_slice(pixels);
    }
}

fn write_number(sheet: &mut Image, left: usize, top: usize, number: &str) {
    for (place, character) in number.chars().take(MAX_CHARACTERS).enumerate() {
        let glyph = match character.to_digit(10) {
            Some(digit) => DIGITS[digit as usize],
            None if character == '-' => MINUS,
            None => DECIMAL_POINT,
        };
        write_glyph(sheet, left + place * CHARACTER_WIDTH, top, glyph);
    }
}

fn write_glyph(sheet: &mut Image, left: usize, top: usize, glyph: u16) {
    const FIRST_DOT: u16 = 1 << (GLYPH_ROWS * GLYPH_COLUMNS - 1);
    for y in 0..GLYPH_ROWS * DOT_SIDE {
        for column in 0..GLYPH_COLUMNS {
            let dot = y / DOT_SIDE * GLYPH_COLUMNS + column;
            if glyph & (FIRST_DOT >> dot) != 0 {
                part_of_row(sheet, left + column * DOT_SIDE, top + y, DOT_SIDE).fill(0);
            }
        }
    }
}

fn part_of_row(sheet: &mut Image, left: usize, row: usize, width: usize) -> &mut [u8] {
    let start = 3 * (row * sheet.width + left);
    &mut sheet.pixels[start..start + 3 * width]
}
