//! One parameter's gradient and moments on the CPU.

use mutaug_kernels::{LANES, Lanes, vectorised};

use super::optimiser::{Number, Optimiser, State, Stepper, penalty_gradient};
use super::setup::Parameter;
use crate::engine::cpu::{Plan, Tables, Workspace};

pub struct Trainable {
    pub parameter: Parameter,
    pub gradient: Vec<f32>,
    first_moment: Vec<f32>,
    second_moment: Vec<f32>,
    scratch: Vec<Lanes>,
}

impl Trainable {
    pub fn new(parameter: Parameter, size: usize) -> Self {
        Self {
            parameter,
            gradient: vec![0.0; size],
            first_moment: vec![0.0; size],
            second_moment: vec![0.0; size],
            scratch: Vec::new(),
        }
    }

    /// Adds one tile's part of the gradient, from every step that reads these weights.
    pub fn add_gradient(&mut self, plan: &Plan, workspace: &Workspace) {
        let node = self.parameter.node;
        for step in &plan.steps {
            let inputs = &plan.nodes[step.node].inputs;
            let dy = &workspace.gradients[plan.slots[step.node]];
            match &step.tables {
                Tables::Linear(linear) if inputs[1..].contains(&node) => {
                    let is_weights = inputs[1] == node;
                    let xs = plan
                        .value(workspace, inputs[0])
                        .chunks_exact(linear.input_size());
                    for (x, dy) in xs.zip(dy.chunks_exact(linear.output_size())) {
                        if is_weights {
                            linear.add_weight_gradient(
                                x,
                                dy,
                                &mut self.gradient,
                                &mut self.scratch,
                            );
                        } else {
                            linear.add_bias_gradient(dy, &mut self.gradient);
                        }
                    }
                }
                // A constant that is read as a tile is a step of its own.
                _ if step.node == node => {
                    for (sum, dy) in self.gradient.iter_mut().zip(dy) {
                        *sum += dy.sum();
                    }
                }
                _ => {}
            }
        }
    }

    pub fn add_penalty_gradient(&mut self, weights: &[f32]) {
        if !self.parameter.has_penalty() {
            return;
        }
        let Parameter { l1, l2, .. } = self.parameter;
        let pairs = self.gradient.iter_mut().zip(weights);
        vectorised(
            #[inline(always)]
            || {
                for (sum, &weight) in pairs {
                    *sum += penalty_gradient(weight, l1, l2);
                }
            },
        );
    }

    pub fn squared_gradient_norm(&self) -> f32 {
        let (chunks, rest) = self.gradient.as_chunks::<LANES>();
        let sum = chunks
            .iter()
            .fold(Lanes::ZERO, |sum, &chunk| sum + Lanes(chunk) * Lanes(chunk));
        sum.sum() + rest.iter().map(|value| value * value).sum::<f32>()
    }

    pub fn scale_and_clip_gradient(&mut self, factor: f32, bound: f32) {
        for gradient in &mut self.gradient {
            *gradient = (*gradient * factor).clipped(bound);
        }
    }

    /// Changes `weights` by the gradient, and clears the gradient for the next batch.
    pub fn update(&mut self, stepper: Stepper, weights: &mut [f32]) {
        // Each arm passes a constant, and so gets a loop of its own with no branch in it.
        vectorised(
            #[inline(always)]
            || match stepper.rule.optimiser {
                Optimiser::Sgd => self.update_with(stepper, Optimiser::Sgd, weights),
                Optimiser::Rmsprop => self.update_with(stepper, Optimiser::Rmsprop, weights),
                Optimiser::Adagrad => self.update_with(stepper, Optimiser::Adagrad, weights),
                Optimiser::Adadelta => self.update_with(stepper, Optimiser::Adadelta, weights),
                Optimiser::Adam => self.update_with(stepper, Optimiser::Adam, weights),
                Optimiser::Adamax => self.update_with(stepper, Optimiser::Adamax, weights),
                Optimiser::Nadam => self.update_with(stepper, Optimiser::Nadam, weights),
            },
        );
    }

    #[inline(always)]
    fn update_with(&mut self, stepper: Stepper, optimiser: Optimiser, weights: &mut [f32]) {
        for (((weight, first), second), gradient) in weights
            .iter_mut()
            .zip(&mut self.first_moment)
            .zip(&mut self.second_moment)
            .zip(&mut self.gradient)
        {
            let old = State {
                weight: *weight,
                first: *first,
                second: *second,
            };
            let new = stepper.update(optimiser, old, *gradient);
            *weight = new.weight;
            *first = new.first;
            *second = new.second;
            *gradient = 0.0;
        }
    }
}
