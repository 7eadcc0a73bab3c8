//! OpenCV's bilinear resize, to the last bit. It does not antialias.

use crate::Image;

/// Its weights have this many fractional bits.
const WEIGHT_BITS: u32 = 11;

/// Two neighbours along an axis, each with its weight.
type Pair = [(usize, i32); 2];

pub(crate) fn resized(image: &Image, [height, width]: [usize; 2]) -> Image {
    let channels = image.channels;
    let columns = Vec::from_iter(pairs(image.width, width).map(|pair| match pair {
        // At an edge OpenCV merges two columns, and not two rows, which it rounds apart.
        [(first, _), (second, _)] if first == second => [(first, 1 << WEIGHT_BITS), (first, 0)],
        pair => pair,
    }));
    let across = |row: usize, sums: &mut Vec<i32>| {
        let line = &image.pixels[row * image.width * channels..];
        sums.clear();
        for pair in &columns {
            let term = |nth: usize, channel| {
                i32::from(line[pair[nth].0 * channels + channel]) * pair[nth].1
            };
            sums.extend((0..channels).map(|channel| (term(0, channel) + term(1, channel)) >> 4));
        }
    };
    let mut pixels = Vec::with_capacity(height * width * channels);
    let [mut above, mut below] = [Vec::new(), Vec::new()];
    for [(first, first_weight), (second, second_weight)] in pairs(image.height, height) {
        across(first, &mut above);
        across(second, &mut below);
        let sum = |(a, b): (&i32, &i32)| ((first_weight * a) >> 16) + ((second_weight * b) >> 16);
        pixels.extend(
            above
                .iter()
                .zip(&below)
                .map(|pair| ((sum(pair) + 2) >> 2) as u8),
        );
    }
    Image {
        width,
        height,
        channels,
        pixels,
    }
}

fn pairs(from: usize, to: usize) -> impl Iterator<Item = Pair> {
    let step = (to as f64 / from as f64).recip();
    (0..to).map(move |position| {
        let centre = ((position as f64 + 0.5) * step - 0.5) as f32;
        let share = centre - centre.floor();
        [(0.0, 1.0 - share), (1.0, share)].map(|(next, weight): (f32, f32)| {
            let neighbour = ((centre.floor() + next).max(0.0) as usize).min(from - 1);
            (
                neighbour,
                (weight * (1 << WEIGHT_BITS) as f32).round_ties_even() as i32,
            )
        })
    })
}
