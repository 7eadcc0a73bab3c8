//! The models that steer one attempt, loaded to run forward and backward.

use mutaug_transforms::Recipe;

use super::candidate::{Candidate, Rendered};
use super::objective::{Objective, SHORTFALL_PENALTY};
use crate::Result;
use crate::engine::{Ensemble, Outputs};
use crate::model::{Graph, View};
use crate::subject::Subject;

pub struct Guides<'a> {
    view: &'a View,
    /// The model under test and its healthy guides.
    healthy: Ensemble,
    /// Kept apart from the healthy ones, since each side needs its own gradient.
    mutants: Option<Ensemble>,
}

impl<'a> Guides<'a> {
    pub fn load(subject: &'a Subject, healthy: &[Graph], mutants: &[Graph]) -> Result<Self> {
        let with_model = [std::slice::from_ref(&subject.model.graph), healthy].concat();
        Ok(Self {
            view: &subject.view,
            healthy: subject.engine.load(&with_model)?,
            mutants: match mutants {
                [] => None,
                _ => Some(subject.engine.load(mutants)?),
            },
        })
    }

    /// The number of images that can be run together in bounded memory.
    pub fn batch_size(&self) -> usize {
        self.healthy.batch_size()
    }

    /// The outputs of all members, in the order in which the [`Objective`] reads them.
    pub fn forward(&self, framed: &[&[u8]]) -> Result<Outputs> {
        let inputs = self.view.encode(framed);
        let healthy = self.healthy.forward(&inputs)?;
        match &self.mutants {
            Some(mutants) => Ok(healthy.joined(&mutants.forward(&inputs)?)),
            None => Ok(healthy),
        }
    }

    pub fn outputs(&self, images: &[Rendered]) -> Result<Outputs> {
        self.forward(&framed_pixels(images))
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
        };
        if let Some(mutants) = &self.mutants {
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
            candidate.parameter_gradient(image, &self.by_pixels(&self.healthy, nth, image));
        let mutant = match &self.mutant {
            Some(mutant) => {
                candidate.parameter_gradient(image, &self.by_pixels(mutant, nth, image))
            }
            None => healthy.clone(),
        };
        MarginGradients { healthy, mutant }
    }

    fn by_pixels(&self, by_inputs: &[f32], nth: usize, image: &Rendered) -> Vec<f32> {
        let size = self.view.preprocessing.input_size();
        self.view
            .gradient(image.seed.size(), &by_inputs[nth * size..][..size])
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
