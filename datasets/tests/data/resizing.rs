use mutaug_datasets::{Filter, Image, Resampler};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{grey, noise};

const FILTERS: [Filter; 5] = [
    Filter::Nearest,
    Filter::Bilinear,
    Filter::Bicubic,
    Filter::Lanczos,
    Filter::Box,
];

/// A height and a width.
fn any_size() -> impl Strategy<Value = [usize; 2]> {
    [1..=32usize, 1..=32]
}

fn any_filter() -> impl Strategy<Value = Filter> {
    select(FILTERS.to_vec())
}

fn flat([height, width]: [usize; 2]) -> Image {
    grey(height, width, vec![201; height * width])
}

#[test]
fn a_filter_is_parsed_from_its_name_in_any_case() {
    for filter in FILTERS {
        let name = filter.to_string().to_uppercase();
        assert_eq!(name.parse::<Filter>().unwrap(), filter);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn flat_images_stay_flat(from in any_size(), to in any_size(), filter in any_filter()) {
        prop_assert_eq!(Resampler::new(from, to, filter).apply(&flat(from)), flat(to));
    }

    #[test]
    fn equal_sizes_change_nothing(size in any_size(), filter in any_filter()) {
        let image = noise(0, [size[0], size[1], 3]);
        prop_assert_eq!(Resampler::new(size, size, filter).apply(&image), image);
    }

    #[test]
    fn the_adjoint_of_one_output_holds_the_weights_that_make_it(
        from in any_size(),
        to in any_size(),
        filter in any_filter(),
        seed: usize,
        output: Index,
    ) {
        // Middle greys keep overshoot from being clipped.
        let mut image = noise(seed, [from[0], from[1], 3]);
        for pixel in &mut image.pixels {
            *pixel = 64 + *pixel / 2;
        }
        let resampler = Resampler::new(from, to, filter);
        let resized = resampler.apply(&image).pixels;
        for at in [0, output.index(resized.len()), resized.len() - 1] {
            let mut gradient = vec![0.0; resized.len()];
            gradient[at] = 1.0;
            let value = weighted_sum(&image, &resampler.adjoint(&gradient, 3));
            // The adjoint ignores that each of the two passes rounds.
            prop_assert!((value - f32::from(resized[at])).abs() < 1.3);
        }
    }
}

fn weighted_sum(image: &Image, weights: &[f32]) -> f32 {
    weights
        .iter()
        .zip(&image.pixels)
        .map(|(weight, &pixel)| weight * f32::from(pixel))
        .sum()
}
