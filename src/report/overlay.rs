//! Draws a label's boxes or mask on its photo.

use mutaug_datasets::{Boxes, Image, Label, Mask};

use super::sheet::{CHARACTER_WIDTH, LINE_HEIGHT, write};

/// Okabe and Ito's colours, which people who confuse red and green can tell apart, and three more.
const COLOURS: [[u8; 3]; 10] = [
    [0, 114, 178],
    [230, 159, 0],
    [0, 158, 115],
    [204, 121, 167],
    [86, 180, 233],
    [213, 94, 0],
    [240, 228, 66],
    [120, 80, 200],
    [140, 200, 60],
    [255, 255, 255],
];
/// That of a box which does not count.
const GREY: [u8; 3] = [150; 3];
/// A line has a pixel of width for this many of the photo's longer side.
const SIDE_PER_LINE_WIDTH: usize = 240;
/// The photo must stay plain to see through a mask, so only the edges of its regions are solid.
const MASK_OPACITY: f32 = 0.25;

/// The `photo` as it is, unless the label has places. It may be smaller than the labelled one.
pub fn with_label(photo: &Image, label: &Label, names: &[String]) -> Image {
    let mut picture = photo.clone();
    match label {
        Label::Boxes(boxes) => draw_boxes(in_colour(&mut picture), boxes, names),
        Label::Mask(mask) => draw_mask(in_colour(&mut picture), mask),
        _ => {}
    }
    picture
}

fn in_colour(picture: &mut Image) -> &mut Image {
    *picture = picture.clone().with_channels(3);
    picture
}

fn draw_boxes(picture: &mut Image, boxes: &Boxes, names: &[String]) {
    let size = [picture.height, picture.width];
    let width = size[0].max(size[1]).div_ceil(SIDE_PER_LINE_WIDTH);
    for object in boxes.objects() {
        let [left, top, right, bottom] = std::array::from_fn(|edge| {
            let axis = 1 - edge % 2;
            let at = object.corners[edge] * size[axis] as f32 / boxes.size()[axis] as f32;
            (at as usize).min(size[axis] - 1)
        });
        let colour = if object.is_counted() {
            COLOURS[object.class % COLOURS.len()]
        } else {
            GREY
        };
        for (y, x) in (top..=bottom).flat_map(|y| (left..=right).map(move |x| (y, x))) {
            if (y - top).min(bottom - y).min(x - left).min(right - x) < width {
                pixel(picture, y, x).copy_from_slice(&colour);
            }
        }
        let name = names
            .get(object.class)
            .cloned()
            .unwrap_or(object.class.to_string());
        // A name goes above its box, and is left out where it would be wider than two such boxes.
        let length = name.chars().count() * CHARACTER_WIDTH;
        if length <= (2 * (right - left)).min(size[1])
            && LINE_HEIGHT <= size[0]
            && object.is_counted()
        {
            write(
                picture,
                left.min(size[1] - length),
                top.saturating_sub(LINE_HEIGHT),
                &name,
            );
        }
    }
}

fn draw_mask(picture: &mut Image, mask: &Mask) {
    let (height, width) = (picture.height, picture.width);
    let ([rows, columns], classes) = (mask.size(), mask.pixels());
    let class_at = |y: usize, x: usize| classes[y * rows / height * columns + x * columns / width];
    for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
        let class = class_at(y, x);
        if class == Mask::IGNORED {
            continue;
        }
        let is_edge =
            class != class_at(y.saturating_sub(1), x) || class != class_at(y, x.saturating_sub(1));
        let opacity = if is_edge { 1.0 } else { MASK_OPACITY };
        for (value, colour) in pixel(picture, y, x)
            .iter_mut()
            .zip(COLOURS[usize::from(class) % COLOURS.len()])
        {
            *value = ((1.0 - opacity) * f32::from(*value) + opacity * f32::from(colour)) as u8;
        }
    }
}

fn pixel(picture: &mut Image, y: usize, x: usize) -> &mut [u8] {
    &mut picture.pixels[3 * (y * picture.width + x)..][..3]
}
