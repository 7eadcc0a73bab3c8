//! A transformation of one seed, before and after it is rendered.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use mutaug_datasets::{Image, Label};
use mutaug_transforms::{Recipe, Renderer, Rendering};

use super::context::Search;
use super::generated::Origin;
use crate::seeding::Random;
use crate::validity::Seed;
use crate::{Error, Result};

/// A seed image, and the parameters of a transformation of it.
///
/// The parameters set the rotation, the warp, the tone and so on. Each is a share of the largest
/// change that the run's profile allows, so zero changes nothing. They always apply to the seed
/// itself, and so changes cannot add up beyond [`Self::BOUNDS`].
///
/// Candidates come from [`Attempt::starting_points`](super::Attempt::starting_points). To make
/// another, clone one and change its parameters. No pixels are copied.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub(super) seed: &'a Seed,
    pub(super) renderer: Arc<Renderer>,
    /// The wrong answer that the mutant is being pushed to.
    pub(super) rival: usize,
    recipe: Recipe,
    /// Present if the gate has admitted this very recipe, so that the driver need not ask again.
    admitted: Option<Origin>,
}

impl<'a> Candidate<'a> {
    /// The range of every parameter. A value outside it is read as the nearer end, and NaN as zero.
    pub const BOUNDS: RangeInclusive<f32> = -1.0..=1.0;

    /// The number of parameters. It depends on the size of the seed.
    pub fn dimension(&self) -> usize {
        self.parameters().count()
    }

    /// The parameters: 2 for stroke width and blur, 6 affine ones, 6 for tone, then those of the
    /// warp, and last those that change single pixels.
    pub fn parameters(&self) -> impl Iterator<Item = f32> {
        self.recipe.values()
    }

    /// The parameters in the same order, to change them.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.recipe_mut().values_mut()
    }

    /// The position of the seed in its set, as the report gives it.
    pub fn seed(&self) -> usize {
        self.seed.position
    }

    pub(super) fn new(seed: &'a Seed, renderer: Renderer, rival: usize, recipe: Recipe) -> Self {
        Self {
            seed,
            renderer: Arc::new(renderer),
            rival,
            recipe,
            admitted: None,
        }
    }

    pub(super) fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    pub(super) fn recipe_mut(&mut self) -> &mut Recipe {
        self.admitted = None;
        &mut self.recipe
    }

    /// Another transformation of the same seed.
    pub(super) fn with_recipe(&self, recipe: Recipe) -> Self {
        Self {
            seed: self.seed,
            renderer: Arc::clone(&self.renderer),
            rival: self.rival,
            recipe,
            admitted: None,
        }
    }

    /// With noise of this `deviation` on its parameters, and no change of single pixels.
    pub(super) fn smoothly_changed(&self, deviation: f32, random: &mut Random) -> Self {
        let mut recipe = self.recipe.perturbed(deviation, random);
        let [.., residual] = recipe.groups_mut();
        residual.fill(0.0);
        self.with_recipe(recipe)
    }

    pub(super) fn enlarged(&self) -> Self {
        self.with_recipe(self.recipe.clone().enlarged())
    }

    /// The transformation of the same seed that the gate admitted as `origin`.
    pub(super) fn admitted_as(&self, origin: Origin) -> Self {
        let mut candidate = self.with_recipe(origin.recipe.clone());
        candidate.admitted = Some(origin);
        candidate
    }

    pub(super) fn admitted(&self) -> Option<&Origin> {
        self.admitted.as_ref()
    }

    /// Renders the seed with the parameters moved into their bounds.
    pub(super) fn render(&self, search: &Search) -> Result<Rendered<'a>> {
        let mut recipe = self.recipe.clone();
        recipe.project();
        let rendering = self.renderer.render(&recipe);
        let image = self.seed.image_of(&rendering).stamped();
        let Search {
            subject, bounds, ..
        } = search;
        let moved =
            (subject.task.parts()).and_then(|_| self.seed.label_after(&recipe, bounds, subject));
        let view = &subject.view;
        Ok(Rendered {
            label: moved.unwrap_or(self.seed.label.clone()),
            seed: self.seed,
            rival: self.rival,
            recipe,
            rendering,
            framed: view.frame(image.clone()).map_err(Error::Internal)?,
            image,
        })
    }

    /// Turns gradients by the saved pixels of `rendered` into ones by the parameters.
    pub(super) fn parameter_gradients(
        &self,
        rendered: &Rendered,
        by_pixels: Vec<Vec<f32>>,
    ) -> Vec<Recipe> {
        self.renderer
            .gradients(&rendered.recipe, &rendered.rendering, by_pixels)
    }
}

impl fmt::Debug for Candidate<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Candidate")
            .field("seed", &self.seed.position)
            .field("recipe", &self.recipe)
            .finish_non_exhaustive()
    }
}

/// The image of a candidate.
pub struct Rendered<'a> {
    pub seed: &'a Seed,
    /// The seed's, with its boxes or mask moved.
    pub label: Label,
    pub rival: usize,
    pub recipe: Recipe,
    pub rendering: Rendering,
    /// As it would be saved: rounded to 8 bits, and stamped.
    pub image: Image,
    /// The pixels that the model sees of that.
    pub framed: Vec<u8>,
}
