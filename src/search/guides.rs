//! The models that steer one attempt, loaded to run forward and backward.

use mutaug_datasets::Image;
use mutaug_transforms::Recipe;
use rayon::prelude::*;

use super::activity::with_activity;
use super::candidate::{Candidate, Rendered};
use super::many_parts::Pull;
use super::margins::SHORTFALL_PENALTY;
use super::objective::Objective;
use crate::engine::{Outputs, SideInputs, Sides, Upstream};
use crate::model::{Graph, InputFault, View};
use crate::subject::Subject;
use crate::validity::{Constraint, Seed};
use crate::{Error, Result};

/// A rendering takes about a hundred bytes for each value of the model's input.
const MAX_RENDERED_VALUES: usize = 2 << 20;
const MIN_BATCH_SIZE: usize = 16;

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
    /// The model under test with its healthy guides, and the mutant's guides.
    sides: Sides,
    input_fault: Option<InputFault>,
    /// Whether each graph has its activity as a further output.
    measures_activity: bool,
}

impl<'a> Guides<'a> {
    pub fn load(
        subject: &'a Subject,
        healthy: &[Graph],
        mutants: MutantGuides,
        measures_activity: bool,
    ) -> Result<Self> {
        let mut with_model = [std::slice::from_ref(&subject.model.graph), healthy].concat();
        let mut faulty = mutants.graphs.to_vec();
        if measures_activity {
            for graph in with_model.iter_mut().chain(&mut faulty) {
                *graph = with_activity(graph);
            }
        }
        let same_inputs = mutants.input.is_none();
        Ok(Self {
            view: &subject.view,
            sides: subject
                .engine
                .load_sides(&with_model, &faulty, same_inputs)?,
            input_fault: mutants.input,
            measures_activity,
        })
    }

    /// The number of images that can be rendered and run together in bounded memory.
    pub fn batch_size(&self) -> usize {
        let by_renderings = MAX_RENDERED_VALUES / self.view.preprocessing.input_size();
        self.sides
            .batch_size()
            .min(by_renderings.max(MIN_BATCH_SIZE))
    }

    /// The outputs of all members, in the order in which the [`Objective`] reads them.
    pub fn outputs(&self, images: &[Rendered]) -> Result<Outputs> {
        let faulty = self.faulty_inputs(images, |own| own.image.clone())?;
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
        let mut outputs = self.sides.forward(SideInputs {
            healthy: &self.view.encode(framed),
            faulty: faulty.as_deref(),
        })?;
        if self.measures_activity {
            outputs.take_last_outputs();
        }
        Ok(outputs)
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

    /// `earlier` is the pass over the same candidates one small step ago, if there is one. A GPU
    /// takes the nearest wrong answers from that, which spares it a wait. Where activity is
    /// measured, each unit of it counts as lowering the mutant's margin by `activity_worth`. The
    /// `pull` is for photos with many parts.
    pub fn backward(
        &self,
        objective: &Objective,
        images: &[Rendered],
        earlier: Option<&BackwardPass>,
        activity_worth: f32,
        pull: Pull,
    ) -> Result<BackwardPass<'a>> {
        let faulty = self.faulty_inputs(images, |own| own.image.clone())?;
        let inputs = SideInputs {
            healthy: &self.view.encode(&framed_pixels(images)),
            faulty: faulty.as_deref(),
        };
        let of_healthy = |nth: usize, outputs: &[f32], gradient: &mut [f32]| {
            self.without_activity(objective, outputs, gradient, |outputs, gradient| {
                objective.add_healthy_gradient(outputs, &images[nth].seed.label, gradient)
            })
        };
        let of_mutant = |nth: usize, outputs: &[f32], gradient: &mut [f32]| {
            let image = &images[nth];
            self.without_activity(objective, outputs, gradient, |outputs, gradient| {
                objective.add_mutant_gradient(outputs, &image.seed.label, image.rival, gradient)
            });
            if self.measures_activity {
                gradient[objective.width] = -activity_worth;
            }
        };
        let of_parts = |nth: usize, row: &[f32], gradient: &mut [f32]| {
            // With the same weights on both sides, their gradients differ only by the fault.
            let focus = earlier.filter(|_| !pull.settles);
            let focus = focus.map_or(row, |pass| pass.outputs.row(nth, 0));
            if let Some(parts) = objective.many_parts() {
                parts.add_gradient(focus, row, &images[nth].label, pull, gradient);
            }
        };
        let only_settles = pull.settles && objective.many_parts().is_some();
        let losses: [Upstream; 2] = match objective.many_parts() {
            Some(_) if only_settles => [&of_parts, &|_, _, _| {}],
            Some(_) => [&of_parts, &of_parts],
            None => [&of_healthy, &of_mutant],
        };
        // The best candidate for an object may be another after each step.
        let earlier = earlier.filter(|_| objective.many_parts().is_none());
        let earlier = earlier.map(|pass| &pass.all_outputs);
        let (all_outputs, mut gradients) = self.sides.input_gradients(inputs, losses, earlier)?;
        let mut outputs = all_outputs.clone();
        let activities = match self.measures_activity {
            true => outputs.take_last_outputs(),
            false => vec![0.0; images.len()],
        };
        Ok(BackwardPass {
            outputs,
            activities,
            all_outputs,
            view: self.view,
            healthy: gradients.remove(0),
            mutant: gradients.pop().filter(|_| !only_settles),
            input_fault: self.input_fault,
        })
    }

    /// Lets `fill` write the `gradient` as if the rows had only the model's own outputs.
    fn without_activity(
        &self,
        objective: &Objective,
        outputs: &[f32],
        gradient: &mut [f32],
        fill: impl FnOnce(&[f32], &mut [f32]),
    ) {
        if !self.measures_activity {
            return fill(outputs, gradient);
        }
        let width = objective.width;
        let rows = outputs.chunks_exact(width + 1);
        let own = Vec::from_iter(rows.flat_map(|row| &row[..width]).copied());
        let mut by_own = vec![0.0; own.len()];
        fill(&own, &mut by_own);
        for (row, by_own) in gradient
            .chunks_exact_mut(width + 1)
            .zip(by_own.chunks_exact(width))
        {
            row[..width].copy_from_slice(by_own);
        }
    }
}

fn framed_pixels<'a>(images: &'a [Rendered]) -> Vec<&'a [u8]> {
    images.iter().map(|image| &image.framed[..]).collect()
}

/// The outputs on a batch of images, and the gradients of their two margins by the model's inputs.
pub struct BackwardPass<'a> {
    pub outputs: Outputs,
    /// The mutant's on each image, or zeros if it is not measured.
    pub activities: Vec<f32>,
    /// With the activities.
    all_outputs: Outputs,
    view: &'a View,
    healthy: Vec<f32>,
    mutant: Option<Vec<f32>>,
    input_fault: Option<InputFault>,
}

impl BackwardPass<'_> {
    /// Carries the gradients of the `nth` image back to the parameters of its candidate, along with
    /// those of the `constraints` on its framed pixels.
    pub fn gradients(
        &self,
        nth: usize,
        candidate: &Candidate,
        image: &Rendered,
        mut constraints: Vec<Constraint>,
    ) -> Gradients {
        let mut by_pixels = vec![self.by_pixels(&self.healthy, None, nth, image)];
        if let Some(mutant) = &self.mutant {
            by_pixels.push(self.by_pixels(mutant, self.input_fault, nth, image));
        }
        let margins = by_pixels.len();
        for constraint in &mut constraints {
            let by_framed = std::mem::take(&mut constraint.gradient);
            by_pixels.push(self.view.unframed_gradient(image.seed.size(), by_framed));
        }

        let mut by_parameters = candidate.parameter_gradients(image, by_pixels);
        for (constraint, gradient) in constraints.iter_mut().zip(by_parameters.drain(margins..)) {
            constraint.gradient = gradient.groups().concat();
        }
        let healthy = by_parameters.remove(0);
        Gradients {
            mutant: by_parameters.pop().unwrap_or_else(|| healthy.clone()),
            healthy,
            constraints,
        }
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

/// The gradients by one image's parameters: of its two margins, and of the limits that it nears.
pub struct Gradients {
    pub healthy: Recipe,
    pub mutant: Recipe,
    pub constraints: Vec<Constraint>,
}

impl Gradients {
    /// The gradient of the cost. `is_penalised` says whether the healthy margin falls short.
    pub fn of_cost(&self, is_penalised: bool) -> Vec<f32> {
        let penalty = if is_penalised { SHORTFALL_PENALTY } else { 0.0 };
        let slopes = self.mutant.values().zip(self.healthy.values());
        slopes
            .map(|(mutant, healthy)| mutant - penalty * healthy)
            .collect()
    }
}
