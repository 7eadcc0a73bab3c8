//! The backward pass over one tile. Every step adds to the gradients by its inputs, and a step
//! that no gradient has reached is skipped.

use mutaug_kernels::{
    LANES, Lanes, Weights, add_left_gradient, add_right_gradient, flat, flat_mut, vectorised,
};

use super::buffers::NO_SLOT;
use super::forward::{lines, total};
use super::plan::Plan;
use super::specialise::{specialise_binary, specialise_unary};
use super::step::{Purpose, Step};
use super::step_inputs::StepInputs;
use super::tables::Tables;
use super::usage::operands;
use super::walk::Walk;
use super::workspace::Workspace;
use crate::model::{Binary, Op, Reduction, Unary};

const ONE: Lanes = Lanes([1.0; LANES]);

impl Plan {
    /// Runs some of the plan's steps in reverse, after those that follow them. A forward pass must
    /// have been run, and the outputs' gradients set.
    pub fn backward(
        &self,
        steps: &[Step],
        workspace: &mut Workspace,
        constants: &[impl AsRef<[f32]>],
    ) {
        for step in steps.iter().rev() {
            let slot = self.gradient_slots[step.node];
            if slot != NO_SLOT && workspace.has_gradient[slot] {
                self.backward_step(step, workspace, constants);
            }
        }
    }

    fn backward_step(
        &self,
        step: &Step,
        workspace: &mut Workspace,
        constants: &[impl AsRef<[f32]>],
    ) {
        let node = &self.nodes[step.node];
        let slot = self.gradient_slots[step.node];
        let mut dy = std::mem::take(&mut workspace.gradients[slot]);
        // A pooling's kernel allows for its ReLU itself.
        if step.relu && !matches!(step.tables, Tables::Pool(_)) {
            back_through_relu(self.value(workspace, step.node), &mut dy);
        }
        if let Some(fused) = step.fused {
            fused.backward(self.value(workspace, node.inputs[0]), constants, &mut dy);
        }
        let keeps_gradients = self.purpose == Purpose::WeightGradients;
        let operands = operands(node);
        for (nth, &input) in operands.iter().enumerate() {
            let input_slot = self.gradient_slots[input];
            if input_slot == NO_SLOT {
                continue;
            }
            let is_sum = node.op == Op::Binary(Binary::Add) && self.nodes[input].size() == dy.len();
            let is_unchanged = is_sum || step.fused.is_some();
            if is_unchanged && !workspace.has_gradient[input_slot] {
                let dx = &mut workspace.gradients[input_slot];
                if nth + 1 == operands.len() && !keeps_gradients {
                    std::mem::swap(dx, &mut dy);
                } else {
                    dx.copy_from_slice(&dy);
                }
                workspace.has_gradient[input_slot] = true;
            } else if is_unchanged {
                add_scaled(workspace.gradient_mut(input_slot), &dy, ONE);
            } else {
                workspace.gradient_mut(input_slot);
                let inputs = StepInputs {
                    plan: self,
                    node,
                    values: &workspace.values,
                    constants,
                };
                let dx = &mut workspace.gradients[input_slot];
                add_input_gradient(step, &inputs, nth, &mut workspace.scratch, &dy, dx);
            }
        }
        workspace.gradients[slot] = dy;
        workspace.has_gradient[slot] = keeps_gradients;
    }
}

/// Adds the gradient by the step's `nth` input to `dx`.
fn add_input_gradient(
    step: &Step,
    inputs: &StepInputs<impl AsRef<[f32]>>,
    nth: usize,
    scratch: &mut Vec<Lanes>,
    dy: &[Lanes],
    dx: &mut [Lanes],
) {
    let node = inputs.node;
    let x = inputs.tile(nth);
    let y = &inputs.values[inputs.plan.slots[step.node]][..];
    match (&node.op, &step.tables) {
        (_, Tables::Linear(linear)) => {
            let weights = Weights {
                plain: inputs.weights(1),
                prepared: step.backward_weights.as_deref().map(Vec::as_slice),
            };
            let dxs = dx.chunks_exact_mut(linear.input_size());
            for (dx, dy) in dxs.zip(dy.chunks_exact(linear.output_size())) {
                linear.add_input_gradient(dy, weights, dx, scratch);
            }
        }
        (_, Tables::Blend(blend)) => blend.add_gradient(dy, dx),
        (Op::MaxPool(_), Tables::Pool(pool)) => pool.add_max_gradient(x, y, step.relu, dy, dx),
        (_, Tables::Pool(pool)) => pool.add_average_gradient(dy, dx),
        (&Op::Binary(function), Tables::Walk(walk)) => {
            let operands = [inputs.tile(0), inputs.tile(1)];
            add_binary_gradient(function, walk, operands, nth, dy, dx);
        }
        (Op::Transpose { .. }, Tables::Walk(walk)) => vectorised(
            #[inline(always)]
            || walk.for_each(|to, from, _| dx[from] += dy[to]),
        ),
        (&Op::Unary(function), _) => add_unary_gradient(function, x, y, dy, dx),
        (&Op::BatchNorm { epsilon }, _) => {
            let [_, channels, inner] = node.around(1);
            let scale = inputs.weights(1);
            let variance = inputs.weights(4);
            let planes = dx.chunks_exact_mut(inner).zip(dy.chunks_exact(inner));
            for ((dx, dy), channel) in planes.zip((0..channels).cycle()) {
                let gain = scale[channel] / (variance[channel] + epsilon).sqrt();
                add_scaled(dx, dy, Lanes::splat(gain));
            }
        }
        (Op::MatMul, _) if nth == 0 => {
            add_left_gradient(inputs.tile(1), dy, inputs.product_shape(), dx, scratch)
        }
        (Op::MatMul, _) => {
            add_right_gradient(inputs.tile(0), dy, inputs.product_shape(), dx, scratch)
        }
        (Op::Take { axis, indices }, _) => {
            let [_, length, inner] = inputs.around(0, *axis);
            let blocks = dx.chunks_exact_mut(length * inner);
            for (dx, dy) in blocks.zip(dy.chunks_exact(indices.len() * inner)) {
                for (dy, at) in dy.chunks_exact(inner).zip(indices.iter()) {
                    add_scaled(&mut dx[at * inner..], dy, ONE);
                }
            }
        }
        (&Op::Rewire { axis }, _) => {
            let [_, length, inner] = node.around(axis);
            let sources = inputs.weights(1);
            let factors = inputs.weights(2);
            for (slice, dy) in dy.chunks_exact(inner).enumerate() {
                let neuron = slice % length;
                let source = slice - neuron + sources[neuron] as usize;
                add_scaled(&mut dx[source * inner..], dy, Lanes::splat(factors[neuron]));
            }
        }
        (&Op::Concat { axis }, _) => {
            let [_, length, inner] = node.around(axis);
            let [_, own_length, _] = inputs.around(nth, axis);
            let earlier_length: usize = (0..nth)
                .map(|earlier| inputs.around(earlier, axis)[1])
                .sum();
            let blocks = dx.chunks_exact_mut(own_length * inner);
            for (dx, dy) in blocks.zip(dy.chunks_exact(length * inner)) {
                add_scaled(dx, &dy[earlier_length * inner..], ONE);
            }
        }
        (&Op::Reduce { kind, axis }, _) => {
            add_reduction_gradient(kind, x, inputs.around(0, axis), y, dy, dx)
        }
        (&Op::Softmax { axis, log }, _) => add_softmax_gradient(node.around(axis), log, y, dy, dx),
        (op, _) => unreachable!("{op:?} has no inputs, or is not planned as a step without tables"),
    }
}

#[inline(always)]
fn add_scaled(sums: &mut [Lanes], parts: &[Lanes], factor: Lanes) {
    for (sum, &part) in sums.iter_mut().zip(parts) {
        *sum += part * factor;
    }
}

/// Clears the gradient wherever a fused ReLU clipped the output.
fn back_through_relu(y: &[Lanes], dy: &mut [Lanes]) {
    vectorised(
        #[inline(always)]
        || {
            for (dy, &y) in dy.iter_mut().zip(y) {
                *dy = dy.zip(y, |dy, y| if y > 0.0 { dy } else { 0.0 });
            }
        },
    );
}

fn add_unary_gradient(function: Unary, x: &[Lanes], y: &[Lanes], dy: &[Lanes], dx: &mut [Lanes]) {
    specialise_unary(
        function,
        #[inline(always)]
        |function| {
            let gradients = flat_mut(dx).iter_mut().zip(flat(dy));
            for ((dx, dy), (&x, &y)) in gradients.zip(flat(x).iter().zip(flat(y))) {
                *dx += dy * function.derivative(x, y);
            }
        },
    );
}

fn add_binary_gradient(
    function: Binary,
    walk: &Walk,
    [a, b]: [&[Lanes]; 2],
    nth: usize,
    dy: &[Lanes],
    dx: &mut [Lanes],
) {
    specialise_binary(
        function,
        #[inline(always)]
        |function| {
            walk.for_each(
                #[inline(always)]
                |to, i, j| {
                    // Each branch names its derivative by a constant, so that only it is computed.
                    if nth == 0 {
                        dx[i] += dy[to] * derivative::<0>(function, a[i], b[j]);
                    } else {
                        dx[j] += dy[to] * derivative::<1>(function, a[i], b[j]);
                    }
                },
            );
        },
    );
}

/// The derivative of `function` by its `NTH` argument.
#[inline(always)]
fn derivative<const NTH: usize>(function: Binary, a: Lanes, b: Lanes) -> Lanes {
    a.zip(
        b,
        #[inline(always)]
        |a, b| function.derivatives(a, b)[NTH],
    )
}

fn add_reduction_gradient(
    kind: Reduction,
    x: &[Lanes],
    shape: [usize; 3],
    y: &[Lanes],
    dy: &[Lanes],
    dx: &mut [Lanes],
) {
    let [_, length, _] = shape;
    for ((&y, &dy), line) in y.iter().zip(dy).zip(lines(shape)) {
        if kind == Reduction::Max {
            // Of equal maxima, the first gets the whole gradient.
            let mut remaining = dy;
            for at in line {
                let share = x[at].zip(y, |x, y| f32::from(x == y)) * remaining;
                dx[at] += share;
                remaining = remaining - share;
            }
        } else {
            let share = match kind {
                Reduction::Mean => dy.map(|dy| dy / length as f32),
                _ => dy,
            };
            for at in line {
                dx[at] += share;
            }
        }
    }
}

fn add_softmax_gradient(shape: [usize; 3], log: bool, y: &[Lanes], dy: &[Lanes], dx: &mut [Lanes]) {
    vectorised(
        #[inline(always)]
        || {
            for line in lines(shape) {
                if log {
                    let total = total(dy, line.clone());
                    for at in line {
                        dx[at] += dy[at] - y[at].map(f32::exp) * total;
                    }
                } else {
                    let mut total = Lanes::ZERO;
                    for at in line.clone() {
                        total += dy[at] * y[at];
                    }
                    for at in line {
                        dx[at] += y[at] * (dy[at] - total);
                    }
                }
            }
        },
    );
}
