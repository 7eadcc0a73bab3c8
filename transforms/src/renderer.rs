//! Applies recipes to one seed image, and carries gradients back to them.

use rand::{Rng, RngExt};

use crate::numeric::LANES;
use crate::retouch::Retouch;
use crate::tone::Tone;
use crate::warp::{Places, Warp};
use crate::{Bounds, Recipe};

/// A seed image, prepared for many renderings.
pub struct Renderer {
    seed: Vec<f32>,
    bounds: Bounds,
    retouch: Retouch,
    warp: Warp,
    tone: Tone,
}

/// A rendered image, with what its gradient needs.
pub struct Rendering {
    retouched: Vec<f32>,
    places: Places,
    warped: Vec<f32>,
    toned: Vec<f32>,
}

impl Rendering {
    /// The image as it is saved.
    pub fn pixels(&self) -> Vec<u8> {
        self.toned
            .iter()
            .map(|value| whole_part(value * 255.0 + 0.5))
            .collect()
    }
}

impl Renderer {
    /// Prepares `seed`. `size` is its height, width and channels (1 or 3).
    ///
    /// # Panics
    /// If `seed` is empty or does not have that size.
    pub fn new(seed: &[u8], size: [usize; 3], bounds: &Bounds) -> Self {
        assert!(!seed.is_empty() && seed.len() == size.iter().product::<usize>() && size[2] <= 3);
        let values: Vec<f32> = seed.iter().map(|&pixel| f32::from(pixel) / 255.0).collect();
        Self {
            retouch: Retouch::new(&values, size, bounds),
            warp: Warp::new(size, bounds),
            tone: Tone::new(seed, size[2], bounds),
            seed: values,
            bounds: *bounds,
        }
    }

    /// The recipe that changes nothing.
    pub fn identity(&self) -> Recipe {
        Recipe {
            mirror: false,
            sharpening: 0.0,
            retouch: Default::default(),
            affine: Default::default(),
            tone: Default::default(),
            elastic: vec![0.0; self.warp.elastic.controls()],
            residual: vec![0.0; self.retouch.residual.controls()],
        }
    }

    /// A recipe drawn uniformly from within the bounds.
    pub fn random(&self, rng: &mut impl Rng) -> Recipe {
        let mut recipe = self.identity().maybe_mirrored(&self.bounds, rng);
        for value in recipe.values_mut() {
            *value = rng.random_range(-1.0..=1.0);
        }
        recipe
    }

    /// Whether `recipe` was made for a seed of this size, and is within the bounds.
    pub fn accepts(&self, recipe: &Recipe) -> bool {
        let fits = recipe.elastic.len() == self.warp.elastic.controls()
            && recipe.residual.len() == self.retouch.residual.controls();
        fits && recipe.is_within_bounds() && (self.bounds.mirror || !recipe.mirror)
    }

    /// Retouches the seed, warps it and changes its tone, as `recipe` says.
    ///
    /// # Panics
    /// If `recipe` was made for a seed of another size; see [`Self::accepts`].
    pub fn render(&self, recipe: &Recipe) -> Rendering {
        let retouched = self.retouch.apply(&self.seed, recipe);
        let places = self.warp.places(recipe);
        let warped = self.warp.apply(&retouched, &places);
        Rendering {
            toned: self.tone.apply(&warped, recipe),
            retouched,
            places,
            warped,
        }
    }

    /// The gradients by the recipe, given those by the pixels of one `rendering`. Rounding is ignored.
    pub fn gradients(
        &self,
        recipe: &Recipe,
        rendering: &Rendering,
        mut upstreams: Vec<Vec<f32>>,
    ) -> Vec<Recipe> {
        let mut gradients = vec![recipe.clone(); upstreams.len()];
        for (upstream, gradient) in upstreams.iter_mut().zip(&mut gradients) {
            for (slope, &value) in upstream.iter_mut().zip(&rendering.toned) {
                *slope = through_clipping(*slope, value);
            }
            self.tone
                .backward(&rendering.warped, recipe, upstream, gradient);
        }
        for (upstreams, gradients) in upstreams.chunks_mut(LANES).zip(gradients.chunks_mut(LANES)) {
            self.warp.backward(
                &rendering.retouched,
                &rendering.places,
                upstreams,
                gradients,
            );
        }
        for (upstream, gradient) in upstreams.into_iter().zip(&mut gradients) {
            self.retouch.backward(recipe, upstream, gradient);
        }
        gradients
    }
}

/// The same as `value as u8`, in steps that the compiler can vectorise.
#[inline(always)]
fn whole_part(value: f32) -> u8 {
    // Adding this rounds to an integer, which then lies in the lowest bits.
    const ROUNDER: f32 = 8_388_608.0;
    let clipped = if value > 0.0 { value.min(255.0) } else { 0.0 };
    let rounded = clipped + ROUNDER;
    (rounded.to_bits() - u32::from(rounded - ROUNDER > clipped)) as u8
}

/// The slope by a `value` from 0 to 1, given the slope by its pixel. A clipped value has none.
fn through_clipping(slope: f32, value: f32) -> f32 {
    if (0.0..=1.0).contains(&value) {
        slope * 255.0
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;

    use super::*;
    use crate::recipe::{AFFINE_CONTROLS, RETOUCH_CONTROLS, TONE_CONTROLS};
    use crate::testing::config;

    const SIZES: [[usize; 3]; 5] = [
        [28, 28, 1],
        [12, 20, 3],
        [1, 9, 1],
        [5, 1, 3],
        [120, 100, 1],
    ];

    /// A smooth image in middle greys, which no change of tone clips.
    fn waves([height, width, channels]: [usize; 3]) -> Vec<u8> {
        (0..height * width * channels)
            .map(|at| {
                let row = (at / channels / width) as f32;
                let column = (at / channels % width) as f32;
                let channel = (at % channels) as f32;
                (110.0 + 50.0 * (0.4 * row + channel).sin() * (0.3 * column).cos()) as u8
            })
            .collect()
    }

    fn cubic(bounds: Bounds) -> Bounds {
        Bounds {
            cubic: true,
            ..bounds
        }
    }

    fn any_rng() -> impl Strategy<Value = Pcg64Mcg> {
        any::<u64>().no_shrink().prop_map(Pcg64Mcg::seed_from_u64)
    }

    #[test]
    fn the_identity_recipe_returns_the_seed() {
        for size in SIZES {
            for bounds in [Bounds::GLYPHS, cubic(Bounds::GLYPHS)] {
                let renderer = Renderer::new(&waves(size), size, &bounds);
                assert_eq!(renderer.render(&renderer.identity()).pixels(), waves(size));
            }
        }
    }

    #[test]
    fn the_whole_part_is_that_of_a_cast() {
        let quarters = (-8..1040).map(|quarter| quarter as f32 / 4.0);
        for value in quarters
            .flat_map(|value| [value.next_down(), value])
            .chain([f32::NAN])
        {
            assert_eq!(whole_part(value), value as u8, "{value}");
        }
    }

    const DOT: usize = 14 * 28 + 14;

    /// A random rendering of a black image of 28 x 28 with one white pixel, at `DOT`.
    fn render_dot(bounds: &Bounds, rng: &mut Pcg64Mcg) -> Vec<u8> {
        let mut seed = vec![0; 28 * 28];
        seed[DOT] = 255;
        let renderer = Renderer::new(&seed, [28, 28, 1], bounds);
        renderer.render(&renderer.random(rng)).pixels()
    }

    proptest! {
        #![proptest_config(config(50))]

        #[test]
        fn glyphs_keep_a_plain_background(mut rng in any_rng()) {
            let pixels = render_dot(&Bounds::GLYPHS, &mut rng);
            let top_rows = &pixels[..6 * 28];
            prop_assert!(top_rows.iter().all(|&pixel| pixel == 0));
        }

        #[test]
        fn appearance_moves_nothing(mut rng in any_rng()) {
            let pixels = render_dot(&Bounds::APPEARANCE, &mut rng);
            let brightest = (0..pixels.len()).max_by_key(|&at| pixels[at]);
            prop_assert_eq!(brightest, Some(DOT));
        }
    }

    proptest! {
        #![proptest_config(config(2))]

        #[test]
        fn a_stored_recipe_replays_to_the_same_bytes(mut rng in any_rng()) {
            for size in SIZES {
                let renderer = Renderer::new(&waves(size), size, &Bounds::MIRRORED_PHOTOS);
                let recipe = renderer.random(&mut rng).perturbed(0.5, &mut rng);
                let json = serde_json::to_string(&recipe).unwrap();
                let stored: Recipe = serde_json::from_str(&json).unwrap();
                prop_assert!(renderer.accepts(&stored));
                let replayed = renderer.render(&stored).pixels();
                prop_assert_eq!(replayed, renderer.render(&recipe).pixels());
            }
        }

        #[test]
        fn gradients_that_are_taken_together_equal_those_taken_alone(mut rng in any_rng()) {
            for size in SIZES {
                let renderer = Renderer::new(&waves(size), size, &cubic(Bounds::MIRRORED_PHOTOS));
                let recipe = renderer.random(&mut rng);
                let rendering = renderer.render(&recipe);
                // Half of the slopes are zero, in other pixels for each gradient.
                let upstreams = Vec::from_iter((0..LANES + 2).map(|_| {
                    let slopes = rendering.toned.iter().map(|_| rng.random_range(-1.0..1.0f32));
                    Vec::from_iter(slopes.map(|slope| slope.max(0.0)))
                }));
                let alone = upstreams.iter().map(|one| renderer.gradients(&recipe, &rendering, vec![one.clone()]).remove(0));
                let alone = Vec::from_iter(alone);
                prop_assert_eq!(renderer.gradients(&recipe, &rendering, upstreams), alone);
            }
        }

        #[test]
        fn gradients_match_finite_differences(mut rng in any_rng()) {
            let bounds = [Bounds::GLYPHS, Bounds::MIRRORED_PHOTOS];
            for (size, bounds) in SIZES.into_iter().zip(bounds.iter().cycle()) {
                check_gradient(size, bounds, &mut rng);
                check_gradient(size, &cubic(*bounds), &mut rng);
            }
        }
    }

    /// Checks the gradient of a weighted sum of the pixels, by each single control and by some of
    /// those in the grids.
    fn check_gradient(size: [usize; 3], bounds: &Bounds, rng: &mut Pcg64Mcg) {
        const STEP: f32 = 2e-3;
        const SINGLE_CONTROLS: usize = RETOUCH_CONTROLS + AFFINE_CONTROLS + TONE_CONTROLS;
        let renderer = Renderer::new(&waves(size), size, bounds);
        let recipe = renderer.random(rng);
        let weights: Vec<f32> = waves(size)
            .iter()
            .map(|&pixel| f32::from(pixel) / 100.0 - 1.0)
            .collect();
        let gradient = renderer
            .gradients(&recipe, &renderer.render(&recipe), vec![weights.clone()])
            .remove(0);
        let gradient: Vec<f32> = gradient.values().collect();
        let in_grids = (SINGLE_CONTROLS..gradient.len()).step_by(gradient.len() / 20);
        for at in (0..SINGLE_CONTROLS).chain(in_grids) {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = recipe.clone();
                *moved.values_mut().nth(at).unwrap() += step;
                weighted_sum(&renderer.render(&moved), &weights)
            });
            let slope = (above - below) as f32 / (2.0 * STEP);
            let tolerance = 0.05 * slope.abs() + 0.004 * weights.len() as f32;
            assert!(
                (slope - gradient[at]).abs() < tolerance,
                "{size:?} {at}: {slope} {}",
                gradient[at]
            );
        }
    }

    fn weighted_sum(rendering: &Rendering, weights: &[f32]) -> f64 {
        rendering
            .toned
            .iter()
            .zip(weights)
            .map(|(value, weight)| f64::from(value * 255.0 * weight))
            .sum()
    }
}
