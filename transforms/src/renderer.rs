//! Applies recipes to one seed image, and carries gradients back to them.

use rand::{Rng, RngExt};

use crate::retouch::Retouch;
use crate::tone::Tone;
use crate::warp::{Sample, Warp};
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
    samples: Vec<Sample>,
    warped: Vec<f32>,
    toned: Vec<f32>,
}

impl Rendering {
    /// The image as it is saved.
    pub fn pixels(&self) -> Vec<u8> {
        self.toned
            .iter()
            .map(|value| (value * 255.0 + 0.5) as u8)
            .collect()
    }
}

impl Renderer {
    /// `size` is the seed's height, width and channels (1 or 3).
    ///
    /// # Panics
    /// If `seed` is empty or does not have that size.
    pub fn new(seed: &[u8], size: [usize; 3], bounds: &Bounds) -> Self {
        assert!(!seed.is_empty() && seed.len() == size.iter().product::<usize>() && size[2] <= 3);
        let values: Vec<f32> = seed.iter().map(|&pixel| f32::from(pixel) / 255.0).collect();
        let (retouch, tone) = (
            Retouch::new(&values, size, bounds),
            Tone::new(seed, size[2], bounds),
        );
        Self {
            retouch,
            warp: Warp::new(size, bounds),
            tone,
            seed: values,
            bounds: *bounds,
        }
    }

    /// The recipe that changes nothing.
    pub fn identity(&self) -> Recipe {
        let (elastic, residual) = (
            vec![0.0; self.warp.elastic.controls()],
            vec![0.0; self.retouch.residual.controls()],
        );
        Recipe {
            mirror: false,
            retouch: Default::default(),
            affine: Default::default(),
            tone: Default::default(),
            elastic,
            residual,
        }
    }

    /// A recipe drawn uniformly from within the bounds.
    pub fn random(&self, rng: &mut impl Rng) -> Recipe {
        let mut recipe = self.identity().maybe_mirrored(&self.bounds, rng);
        recipe
            .values_mut()
            .for_each(|value| *value = rng.random_range(-1.0..=1.0));
        recipe
    }

    /// Whether `recipe` was made for a seed of this size, and is within the bounds.
    pub fn accepts(&self, recipe: &Recipe) -> bool {
        let fits = (recipe.elastic.len(), recipe.residual.len())
            == (
                self.warp.elastic.controls(),
                self.retouch.residual.controls(),
            );
        fits && recipe.is_within_bounds() && (self.bounds.mirror || !recipe.mirror)
    }

    /// # Panics
    /// If `recipe` was made for a seed of another size; see [`Self::accepts`].
    pub fn render(&self, recipe: &Recipe) -> Rendering {
        let (retouched, samples) = (
            self.retouch.apply(&self.seed, recipe),
            self.warp.samples(recipe),
        );
        let warped = self.warp.apply(&retouched, &samples);
        Rendering {
            toned: self.tone.apply(&warped, recipe),
            retouched,
            samples,
            warped,
        }
    }

    /// The gradient by the recipe, given the gradient by the rendered pixels. Rounding is ignored.
    pub fn gradient(&self, recipe: &Recipe, rendering: &Rendering, by_pixels: &[f32]) -> Recipe {
        let unclipped = |(slope, value): (&f32, &f32)| {
            if (0.0..=1.0).contains(value) {
                slope * 255.0
            } else {
                0.0
            }
        };
        let mut upstream: Vec<f32> = by_pixels
            .iter()
            .zip(&rendering.toned)
            .map(unclipped)
            .collect();
        let mut gradient = recipe.clone();
        self.tone
            .backward(&rendering.warped, recipe, &mut upstream, &mut gradient);
        let upstream = self.warp.backward(
            &rendering.retouched,
            &rendering.samples,
            &upstream,
            &mut gradient,
        );
        self.retouch.backward(recipe, upstream, &mut gradient);
        gradient
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;

    use super::*;

    const SIZES: [[usize; 3]; 5] = [
        [28, 28, 1],
        [12, 20, 3],
        [1, 9, 1],
        [5, 1, 3],
        [120, 100, 1],
    ];

    fn waves(size: [usize; 3]) -> Vec<u8> {
        let value = |at: usize| {
            let (row, column) = (
                (at / size[2] / size[1]) as f32,
                (at / size[2] % size[1]) as f32,
            );
            (110.0 + 50.0 * (0.4 * row + (at % size[2]) as f32).sin() * (0.3 * column).cos()) as u8
        };
        (0..size.iter().product()).map(value).collect()
    }

    #[test]
    fn the_identity_recipe_returns_the_seed() {
        for size in SIZES {
            let renderer = Renderer::new(&waves(size), size, &Bounds::GLYPHS);
            assert_eq!(renderer.render(&renderer.identity()).pixels(), waves(size));
        }
    }

    #[test]
    fn a_stored_recipe_replays_to_the_same_bytes() {
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        for size in SIZES {
            let renderer = Renderer::new(&waves(size), size, &Bounds::MIRRORED_PHOTOS);
            let recipe = renderer.random(&mut rng).perturbed(0.5, &mut rng);
            let stored: Recipe =
                serde_json::from_str(&serde_json::to_string(&recipe).unwrap()).unwrap();
            assert!(renderer.accepts(&stored));
            assert_eq!(
                renderer.render(&stored).pixels(),
                renderer.render(&recipe).pixels()
            );
        }
    }

    #[test]
    fn glyphs_keep_a_plain_background_and_appearance_moves_nothing() {
        let mut rng = Pcg64Mcg::seed_from_u64(1);
        let mut dot = vec![0; 784];
        dot[14 * 28 + 14] = 255;
        for _ in 0..50 {
            let mut render = |bounds| {
                let renderer = Renderer::new(&dot, [28, 28, 1], &bounds);
                renderer.render(&renderer.random(&mut rng)).pixels()
            };
            assert!(
                render(Bounds::GLYPHS)[..6 * 28]
                    .iter()
                    .all(|&pixel| pixel == 0)
            );
            let still = render(Bounds::APPEARANCE);
            assert_eq!((0..784).max_by_key(|&at| still[at]), Some(14 * 28 + 14));
        }
    }

    #[test]
    fn gradients_match_finite_differences() {
        let mut rng = Pcg64Mcg::seed_from_u64(2);
        for (size, bounds) in SIZES.into_iter().zip(
            [Bounds::GLYPHS, Bounds::MIRRORED_PHOTOS]
                .into_iter()
                .cycle(),
        ) {
            let renderer = Renderer::new(&waves(size), size, &bounds);
            let recipe = renderer.random(&mut rng);
            let weights: Vec<f32> = waves(size)
                .iter()
                .map(|&pixel| f32::from(pixel) / 100.0 - 1.0)
                .collect();
            let gradient: Vec<f32> = renderer
                .gradient(&recipe, &renderer.render(&recipe), &weights)
                .values()
                .collect();
            for at in (0..14).chain((14..gradient.len()).step_by(gradient.len() / 20)) {
                let loss = |step: f32| {
                    let mut moved = recipe.clone();
                    *moved.values_mut().nth(at).unwrap() += step;
                    renderer
                        .render(&moved)
                        .toned
                        .iter()
                        .zip(&weights)
                        .map(|(value, weight)| f64::from(value * 255.0 * weight))
                        .sum::<f64>()
                };
                let slope = ((loss(2e-3) - loss(-2e-3)) / 4e-3) as f32;
                assert!(
                    (slope - gradient[at]).abs()
                        < 0.05 * slope.abs() + 0.004 * weights.len() as f32,
                    "{size:?} {at}: {slope} {}",
                    gradient[at]
                );
            }
        }
    }
}
