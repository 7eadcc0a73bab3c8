//! One picture of many images, in a grid with captions.

use mutaug_datasets::{Filter, Image, Resampler};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

const BACKGROUND: u8 = 235;
const WEIGHT: FontWeight = FontWeight::Regular;
const LINE: RasterHeight = RasterHeight::Size16;

// Lengths in pixels.
/// Five times the side of a digit.
const IMAGE_SIDE: usize = 140;
/// Large enough for the names on a photo's boxes.
pub const PHOTO_SIDE: usize = 400;
pub const LINE_HEIGHT: usize = LINE.val();
const GAP_WITHIN_CELL: usize = 2;
const GAP: usize = 14;
pub const CHARACTER_WIDTH: usize = get_raster_width(WEIGHT, LINE);

/// Images side by side, under some lines of text.
pub struct Cell<'a> {
    pub caption: Vec<String>,
    pub images: Vec<&'a Image>,
}

pub fn draw(cells: &[Cell], columns: usize) -> Image {
    draw_at(cells, columns, IMAGE_SIDE)
}

/// With this longer `side` for each image.
pub fn draw_at(cells: &[Cell], columns: usize, side: usize) -> Image {
    let most = |count: fn(&Cell) -> usize| cells.iter().map(count).max().unwrap_or(0);
    let caption_height = LINE.val() * most(|cell| cell.caption.len()) + GAP_WITHIN_CELL;
    let cell_width = (side + GAP_WITHIN_CELL) * most(|cell| cell.images.len());
    let images = cells.iter().flat_map(|cell| &cell.images);
    let image_height = images.map(|image| scaled_size(image, side)[0]).max();
    let cell_height = caption_height + image_height.unwrap_or(0);

    let width = GAP + (cell_width + GAP) * cells.len().min(columns);
    let height = GAP + (cell_height + GAP) * cells.len().div_ceil(columns);
    let mut sheet = Image {
        width,
        height,
        channels: 3,
        pixels: vec![BACKGROUND; width * height * 3],
    };
    for (position, cell) in cells.iter().enumerate() {
        let left = GAP + position % columns * (cell_width + GAP);
        let top = GAP + position / columns * (cell_height + GAP);
        for (nth, line) in cell.caption.iter().enumerate() {
            let line = shortened(line, cell_width / CHARACTER_WIDTH);
            write(&mut sheet, left, top + nth * LINE.val(), &line);
        }
        for (nth, image) in cell.images.iter().enumerate() {
            let left = left + nth * (side + GAP_WITHIN_CELL);
            paste(&mut sheet, left, top + caption_height, &scaled(image, side));
        }
    }
    sheet
}

/// The height and width of an image on the sheet.
fn scaled_size(image: &Image, side: usize) -> [usize; 2] {
    let longest = image.height.max(image.width);
    [image.height, image.width].map(|own| (own * side / longest).max(1))
}

/// In colour, and with this longer `side`.
pub fn scaled(image: &Image, side: usize) -> Image {
    // Small images keep their sharp pixels.
    let filter = if 2 * image.height.max(image.width) <= side {
        Filter::Nearest
    } else {
        Filter::Bicubic
    };
    Resampler::new(
        [image.height, image.width],
        scaled_size(image, side),
        filter,
    )
    .apply(image)
    .with_channels(3)
}

fn paste(sheet: &mut Image, left: usize, top: usize, scaled: &Image) {
    for (row, pixels) in scaled.pixels.chunks_exact(3 * scaled.width).enumerate() {
        part_of_row(sheet, left, top + row, scaled.width).copy_from_slice(pixels);
    }
}

fn shortened(text: &str, max_characters: usize) -> String {
    const ELLIPSIS: &str = "...";
    if text.chars().count() <= max_characters {
        return text.into();
    }
    let start = text.chars().take(max_characters - ELLIPSIS.len());
    start.chain(ELLIPSIS.chars()).collect()
}

/// The font has Latin letters alone. Others become question marks.
pub fn write(sheet: &mut Image, left: usize, top: usize, text: &str) {
    let glyphs = text.chars().filter_map(|character| {
        get_raster(character, WEIGHT, LINE).or_else(|| get_raster('?', WEIGHT, LINE))
    });
    for (place, glyph) in glyphs.enumerate() {
        for (row, inks) in glyph.rows().enumerate() {
            let left = left + place * CHARACTER_WIDTH;
            let pixels = part_of_row(sheet, left, top + row, inks.len()).chunks_exact_mut(3);
            for (pixel, &ink) in pixels.zip(inks) {
                pixel.fill(BACKGROUND.saturating_sub(ink));
            }
        }
    }
}

fn part_of_row(sheet: &mut Image, left: usize, row: usize, width: usize) -> &mut [u8] {
    let start = 3 * (row * sheet.width + left);
    &mut sheet.pixels[start..start + 3 * width]
}
