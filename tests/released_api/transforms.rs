//! The crate mutaug-transforms.

use std::fmt::Debug;

use mutaug_datasets::sample;
use mutaug_transforms::{Bounds, Recipe, Renderer, Rendering, Signature, Statistics};
use rand::SeedableRng;
use serde::Serialize;
use serde::de::DeserializeOwned;

const SIZE: [usize; 3] = [28, 28, 1];

fn digit(index: usize) -> Vec<u8> {
    sample::mnist().image(index).unwrap().pixels
}

#[test]
fn types_keep_their_fields_and_traits() {
    implements!([Bounds, Recipe, Signature, Statistics]: Clone + Debug + PartialEq);
    implements!([Bounds, Recipe]: Serialize + DeserializeOwned);
    implements!([Bounds, Statistics]: Copy);
    implements!([Renderer, Rendering]: Sized);
    has_fields!(Bounds {
        rotate: f32,
        scale: f32,
        shift: f32,
        warp: f32,
        stroke: f32,
        blur: f32,
        tone: f32,
        balance: f32,
        residual: f32,
        edge_residual: f32,
        mirror: bool,
        plain_surround: bool,
    });
    has_fields!(Statistics {
        brightness: f32,
        contrast: f32,
        range: f32,
        roughness: f32,
    });
}

#[test]
fn a_recipe_renders_within_any_bounds() {
    const ALL_BOUNDS: [Bounds; 4] = [
        Bounds::GLYPHS,
        Bounds::PHOTOS,
        Bounds::MIRRORED_PHOTOS,
        Bounds::APPEARANCE,
    ];
    let seed = digit(0);
    let mut random = rand_pcg::Pcg64::seed_from_u64(0);
    for bounds in ALL_BOUNDS {
        let renderer = Renderer::new(&seed, SIZE, &bounds);
        assert_eq!(renderer.render(&renderer.identity()).pixels(), seed);

        let recipe: Recipe = renderer
            .random(&mut random)
            .perturbed(0.1_f32, &mut random)
            .maybe_mirrored(&bounds, &mut random);
        assert!(renderer.accepts(&recipe));
        let description: String = recipe.describe(&bounds, 28_usize);
        assert!(!description.is_empty());
        let rendering: Rendering = renderer.render(&recipe);
        assert_ne!(rendering.pixels(), seed);

        let gradient: Recipe = renderer.gradient(&recipe, &rendering, &[1.0_f32; 28 * 28]);
        assert!(gradient.values().any(|value: f32| value != 0.0));
    }
}

#[test]
fn a_recipe_is_edited_and_projected_back() {
    let mut recipe = Renderer::new(&digit(0), SIZE, &Bounds::GLYPHS).identity();
    let groups: [&[f32]; 5] = recipe.groups();
    assert_eq!(groups.concat(), Vec::from_iter(recipe.values()));

    let [_, affine, _, _, _]: [&mut [f32]; 5] = recipe.groups_mut();
    affine[0] = 5.0;
    assert!(!recipe.is_within_bounds());
    for value in recipe.values_mut() {
        *value += 5.0_f32;
    }
    recipe.project();
    assert!(recipe.is_within_bounds());
}

#[test]
fn images_are_measured_and_compared() {
    let seven = digit(0);
    let own = Signature::new(&seven, SIZE);
    let other = Signature::new(&digit(1), SIZE);
    let similarity: f32 = own.similarity(&other);
    assert!(similarity < own.similarity(&own));
    let distance: f32 = own.distance(&other);
    assert!(distance > own.distance(&own));
    let gradient: Vec<f32> = Signature::distance_gradient(&seven, SIZE, [(&other, 1.0_f32)]);
    assert_eq!(gradient.len(), seven.len());

    assert!(Statistics::new(&seven, SIZE).contrast > 0.0);
    let gradients: [Vec<f32>; 4] = Statistics::gradients(&seven, SIZE);
    assert!(
        gradients
            .iter()
            .all(|by_pixel| by_pixel.len() == seven.len())
    );
}
