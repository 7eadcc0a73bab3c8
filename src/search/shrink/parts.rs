//! The parts of a recipe, and how much each changes the picture.

use std::ops::Range;

use mutaug_transforms::{Recipe, Renderer};

use crate::search::context::Search;
use crate::validity::Seed;

/// The positions of the parameters that a person would name together, such as those of the warp.
pub type Part = Range<usize>;

/// Costs are measured at this share of the bounds, which is about what a shrunk recipe has.
const PROBE: f32 = 0.4;
/// Noise looks less natural than a shift or a change of light that moves the pixels as far.
const NOISE_WEIGHT: f32 = 4.0;

pub fn of(recipe: &Recipe) -> Vec<Part> {
    let [retouch, affine, tone, warp, noise] = recipe.groups().map(<[f32]>::len);
    let single = retouch + affine + tone;
    let mut parts = Vec::from_iter((0..single).map(|at| at..at + 1));
    parts.push(single..single + warp);
    parts.push(single + warp..single + warp + noise);
    parts
}

/// For each parameter of a `recipe` for this `seed`, the squared change of the pixels that the
/// model sees if it is at its bound. It is infinite where a parameter does nothing.
pub fn costs(search: &Search, seed: &Seed, recipe: &Recipe) -> Vec<f32> {
    let size = search.subject.view.preprocessing.size;
    let renderer = Renderer::new(&seed.framed, size, &search.bounds);
    let identity = renderer.identity();
    let mut costs = Vec::new();
    for (own, probed) in of(recipe).into_iter().zip(of(&identity)) {
        let mut probe = identity.clone();
        let values = probe.values_mut().skip(probed.start).take(probed.len());
        values.for_each(|value| *value = PROBE);
        let distance = seed.distance_to(&renderer.render(&probe).pixels());
        let cost = match distance {
            0.0 => f32::INFINITY,
            _ => (distance / PROBE).powi(2) / own.len() as f32,
        };
        costs.extend(std::iter::repeat_n(cost, own.len()));
    }
    let [.., noise] = recipe.groups();
    let noise_costs = costs.iter_mut().rev().take(noise.len());
    noise_costs.for_each(|cost| *cost *= NOISE_WEIGHT);
    costs
}
