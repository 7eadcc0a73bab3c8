//! The models that steer one attempt, loaded to run forward and backward.

use mutaug_datasets::Image;
use mutaug_transforms::Recipe;
use rayon::prelude::*;

use super::candidate::{Candidate, Rendered};
use super::objective::{Objective, SHORTFALL_PENALTY};
use crate::engine::{Ensemble, Outputs};
use crate::model::{Graph, InputFault, View};
use crate::subject::Subject;
use crate::validity::Seed;
use crate::{Error, Result};

/// What an attempt sees of its mutant.
#[derive(Clone, Copy)]
pub struct MutantGuides<'a> {
    pub graphs: &'a [Graph],
    /// The fault in their input, if they have one.
    pub input: Option<InputFault>,
}

impl<'a> MutantGuides<'a> {
    /// For an attempt that aims at no mutant.
    pub const NONE: Self = Self::of(&[]);

    pub const fn of(graphs: &'a [Graph]) -> Self {
        Self {
            graphs,
            input: None,
        }
    }
}

pub struct Guides<'a> {
    view: &'a View,
    /// The model under test and its healthy guides.
    healthy: Ensemble,
    /// Kept apart from the healthy ones, since each side needs its own gradient.
    mutants: Option<Ensemble>,
    input_fault: Option<InputFault>,
}

impl<'a> Guides<'a> {
    pub fn load(subject: &'a Subject, healthy: &[Graph], mutants: MutantGuides) -> Result<Self> {
        let with_model = [std::slice::from_ref(&subject.model.graph), healthy].concat();
        Ok(Self {
            view: &subject.view,
            healthy: subject.engine.load(&with_model)?,
            mutants: match mutants.graphs {
                [] => None,
                graphs => Some(subject.engine.load(graphs)?),
            },
            input_fault: mutants.input,
        })
    }

    /// The number of images that can be run together in bounded memory.
    pub fn batch_size(&self) -> usize {
        self.healthy.batch_size()
    }

    /// The outputs of all members, in the order in which the [`Objective`] reads them.
    pub fn outputs(&self, images: &[Rendered]) -> Result<Outputs> {
        let faulty = self.faulty_inputs(images, Rendered::image)?;
        self.forward(&framed_pixels(images), faulty)
    }

    pub fn outputs_on_seeds(&self, seeds: &[&Seed]) -> Result<Outputs> {
        let framed: Vec<&[u8]> = seeds.iter().map(|seed| &seed.framed[..]).collect();
        self.forward(
            &framed,
            self.faulty_inputs(seeds, |seed| seed.image.clone())?,
        )
    }

    fn forward(&self, framed: &[&[u8]], faulty: Option<Vec<f32>>) -> Result<Outputs> {
        let inputs = self.view.encode(framed);
        let healthy = self.healthy.forward(&inputs)?;
        match &self.mutants {
            Some(mutants) => Ok(healthy.joined(&mutants.forward(&faulty.unwrap_or(inputs))?)),
            None => Ok(healthy),
        }
    }

    /// The mutant's inputs, if they are not the model's.
    fn faulty_inputs<T: Sync>(
        &self,
        items: &[T],
        image_of: impl Fn(&T) -> Image + Sync,
    ) -> Result<Option<Vec<f32>>> {
        let Some(fault) = self.input_fault else {
            return Ok(None);
        };
        let view = self.view;
        let framed: Vec<Vec<u8>> = items
            .par_iter()
            .map(|item| fault.frame(view, &image_of(item)).map_err(Error::Internal))
            .collect::<Result<_>>()?;
        Ok(Some(view.encode(&framed)))
    }

    pub fn backward(&self, objective: &Objective, images: &[Rendered]) -> Result<BackwardPass<'a>> {
        let inputs = self.view.encode(&framed_pixels(images));
        let (outputs, healthy) =
            self.healthy
                .input_gradients(&inputs, &|nth, outputs, gradient| {
                    objective.add_healthy_gradient(outputs, images[nth].seed.label, gradient)
                })?;
        let mut pass = BackwardPass {
            outputs,
            view: self.view,
            healthy,
            mutant: None,
            input_fault: self.input_fault,
        };
        if let Some(mutants) = &self.mutants {
            let inputs = self
                .faulty_inputs(images, Rendered::image)?
                .unwrap_or(inputs);
            let (outputs, mutant) =
                mutants.input_gradients(&inputs, &|nth, outputs, gradient| {
                    let image = &images[nth];
                    objective.add_mutant_gradient(outputs, image.seed.label, image.rival, gradient)
                })?;
            pass.outputs = pass.outputs.joined(&outputs);
            pass.mutant = Some(mutant);
        }
        Ok(pass)
    }
}

fn framed_pixels<'a>(images: &'a [Rendered]) -> Vec<&'a [u8]> {
    images.iter().map(|image| &image.framed[..]).collect()
}

/// The outputs on a batch of images, and the gradients of their two margins by the model's inputs.
pub struct BackwardPass<'a> {
    pub outputs: Outputs,
    view: &'a View,
    healthy: Vec<f32>,
    mutant: Option<Vec<f32>>,
    input_fault: Option<InputFault>,
}

impl BackwardPass<'_> {
    /// Carries the gradients of the `nth` image back to the parameters of its candidate.
    pub fn gradients(
        &self,
        nth: usize,
        candidate: &Candidate,
        image: &Rendered,
    ) -> MarginGradients {
        let healthy =
            candidate.parameter_gradient(image, &self.by_pixels(&self.healthy, None, nth, image));
        let mutant = match &self.mutant {
            Some(mutant) => candidate
                .parameter_gradient(image, &self.by_pixels(mutant, self.input_fault, nth, image)),
            None => healthy.clone(),
        };
        MarginGradients { healthy, mutant }
    }

    fn by_pixels(
        &self,
        by_inputs: &[f32],
        fault: Option<InputFault>,
        nth: usize,
        image: &Rendered,
    ) -> Vec<f32> {
        let size = self.view.preprocessing.input_size();
        let by_input = &by_inputs[nth * size..][..size];
        match fault {
            Some(fault) => fault.gradient(self.view, image.seed.size(), by_input),
            None => self.view.gradient(image.seed.size(), by_input),
        }
    }
}

/// The gradients of one image's two margins by its parameters.
pub struct MarginGradients {
    pub healthy: Recipe,
    pub mutant: Recipe,
}

impl MarginGradients {
    /// The gradient of the cost. `is_penalised` says whether the healthy margin falls short.
    pub fn of_cost(&self, is_penalised: bool) -> Vec<f32> {
        let penalty = if is_penalised { SHORTFALL_PENALTY } else { 0.0 };
        let slopes = self.mutant.values().zip(self.healthy.values());
        slopes
            .map(|(mutant, healthy)| mutant - penalty * healthy)
            .collect()
    }
}
