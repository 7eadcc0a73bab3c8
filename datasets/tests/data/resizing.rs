use mutaug_datasets::{Filter, Image, Resampler};

use crate::support::noise;

const FILTERS: [Filter; 5] = [
    Filter::Nearest,
    Filter::Bilinear,
    Filter::Bicubic,
    Filter::Lanczos,
    Filter::Box,
];

/// Seeded pairs of sizes with sides from 1 to 32, for each filter.
fn cases() -> impl Iterator<Item = ([usize; 2], [usize; 2], Filter)> {
    (0..100).map(|seed| {
        let sides: Vec<usize> = noise(seed, [1, 4, 1])
            .pixels
            .iter()
            .map(|&byte| usize::from(byte % 32) + 1)
            .collect();
        (
            [sides[0], sides[1]],
            [sides[2], sides[3]],
            FILTERS[seed % 5],
        )
    })
}

#[test]
fn flat_images_stay_flat_and_equal_sizes_change_nothing() {
    for (from, to, filter) in cases() {
        let flat = |[height, width]: [usize; 2]| Image {
            width,
            height,
            channels: 1,
            pixels: vec![201; height * width],
        };
        assert_eq!(
            Resampler::new(from, to, filter).apply(&flat(from)),
            flat(to)
        );
        let image = noise(0, [from[0], from[1], 3]);
        assert_eq!(Resampler::new(from, from, filter).apply(&image), image);
        assert_eq!(
            filter.to_string().to_uppercase().parse::<Filter>().unwrap(),
            filter
        );
    }
}

#[test]
fn the_adjoint_of_one_output_holds_the_weights_that_make_it() {
    for (seed, (from, to, filter)) in cases().enumerate() {
        // Middle greys keep overshoot from being clipped.
        let mut image = noise(seed, [from[0], from[1], 3]);
        image
            .pixels
            .iter_mut()
            .for_each(|pixel| *pixel = 64 + *pixel / 2);
        let resampler = Resampler::new(from, to, filter);
        let resized = resampler.apply(&image).pixels;
        for at in [0, seed * 37 % resized.len(), resized.len() - 1] {
            let gradient: Vec<f32> = (0..resized.len())
                .map(|other| f32::from(other == at))
                .collect();
            let weights = resampler.adjoint(&gradient, 3);
            let value: f32 = weights
                .iter()
                .zip(&image.pixels)
                .map(|(weight, &pixel)| weight * f32::from(pixel))
                .sum();
            assert!(
                (value - f32::from(resized[at])).abs() < 1.3,
                "{from:?} to {to:?}, {filter}"
            );
        }
    }
}
