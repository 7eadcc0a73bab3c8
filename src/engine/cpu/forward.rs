//! The forward pass over one tile.

use std::iter::StepBy;
use std::ops::Range;

use mutaug_kernels::{
    Activate, Finish, Lanes, Linear, Weights, flat, flat_mut, mat_mul, vectorised,
};

use super::absorbed::Absorbed;
use super::plan::Plan;
use super::specialise::{specialise_binary, specialise_unary};
use super::step::Step;
use super::step_inputs::StepInputs;
use super::tables::Tables;
use super::walk::Walk;
use super::workspace::Workspace;
use crate::model::{Binary, Op, Reduction, Unary, exp};

impl Plan {
    /// Runs some of the plan's steps, after those before them. `constants` holds each constant
    /// node's values at that node's position.
    pub fn forward(
        &self,
        steps: &[Step],
        workspace: &mut Workspace,
        constants: &[impl AsRef<[f32]>],
    ) {
        for step in steps {
            // The output's buffer is taken out, so that the others can be read while it is written.
            let slot = self.slots[step.node];
            let mut y = std::mem::take(&mut workspace.values[slot]);
            let inputs = StepInputs {
                plan: self,
                node: &self.nodes[step.node],
                values: &workspace.values,
                constants,
            };
            compute(step, &inputs, &mut workspace.scratch, &mut y);
            workspace.values[slot] = y;
        }
    }
}

fn compute(
    step: &Step,
    inputs: &StepInputs<impl AsRef<[f32]>>,
    scratch: &mut Vec<Lanes>,
    y: &mut [Lanes],
) {
    let node = inputs.node;
    if let Some(fused) = step.fused {
        return fused.forward(inputs.tile(0), inputs.constants, y);
    }
    match (&node.op, &step.tables) {
        (_, Tables::Linear(layer)) => linear(layer, step, inputs, scratch, y),
        (_, Tables::Blend(blend)) => blend.forward(inputs.tile(0), y),
        (Op::MaxPool(_), Tables::Pool(pool)) => pool.max(inputs.tile(0), step.relu, y),
        (_, Tables::Pool(pool)) => pool.average(inputs.tile(0), y),
        (_, Tables::Walk(walk)) if step.relu => {
            add_and_clip(walk, inputs.tile(0), inputs.tile(1), y)
        }
        (&Op::Binary(function), Tables::Walk(walk)) => {
            binary(function, walk, inputs.tile(0), inputs.tile(1), y)
        }
        (Op::Transpose { .. }, Tables::Walk(walk)) => {
            let x = inputs.tile(0);
            vectorised(
                #[inline(always)]
                || walk.for_each(|to, from, _| y[to] = x[from]),
            );
        }
        (Op::Constant(_), _) => {
            for (y, &value) in y.iter_mut().zip(inputs.constants[step.node].as_ref()) {
                *y = Lanes::splat(value);
            }
        }
        (&Op::Unary(function), _) => unary(function, inputs.tile(0), y),
        (&Op::BatchNorm { epsilon }, _) => {
            let weights = [1, 2, 3, 4].map(|nth| inputs.weights(nth));
            batch_norm(inputs.tile(0), node.around(1), weights, epsilon, y);
        }
        (Op::MatMul, _) => mat_mul(
            inputs.tile(0),
            inputs.tile(1),
            inputs.product_shape(),
            y,
            scratch,
        ),
        (Op::Take { axis, indices }, _) => {
            take(inputs.tile(0), inputs.around(0, *axis), indices, y)
        }
        (&Op::Rewire { axis }, _) => {
            let sources = inputs.weights(1);
            let factors = inputs.weights(2);
            rewire(inputs.tile(0), node.around(axis), sources, factors, y);
        }
        (&Op::Concat { axis }, _) => concat(inputs, axis, y),
        (&Op::Reduce { kind, axis }, _) => reduce(kind, inputs.tile(0), inputs.around(0, axis), y),
        (&Op::Softmax { axis, log }, _) => softmax(inputs.tile(0), node.around(axis), log, y),
        (op, _) => unreachable!("{op:?} is not planned as a step without tables"),
    }
}

fn linear(
    layer: &Linear,
    step: &Step,
    inputs: &StepInputs<impl AsRef<[f32]>>,
    scratch: &mut Vec<Lanes>,
    y: &mut [Lanes],
) {
    let weights = Weights {
        plain: inputs.weights(1),
        prepared: step.forward_weights.as_deref().map(Vec::as_slice),
    };
    let bias = (inputs.node.inputs.len() > 2).then(|| inputs.weights(2));
    let addend = step.absorbed.and_then(Absorbed::addend);
    let activation = step.absorbed.and_then(Absorbed::activation);
    let activate = activation.map(|activation| move |y: &mut [Lanes]| activation.apply(y));
    let size = layer.output_size();
    let xs = inputs.tile(0).chunks_exact(layer.input_size());
    for (nth, (x, y)) in xs.zip(y.chunks_exact_mut(size)).enumerate() {
        let finish = Finish {
            addend: addend.map(|addend| &inputs.tile_of(addend)[nth * size..]),
            relu: step.relu,
            activation: activate.as_ref().map(|activate| activate as Activate),
        };
        layer.forward(x, weights, bias, finish, y, scratch);
    }
}

/// The indices of the elements of one line.
pub(super) type Line = StepBy<Range<usize>>;

/// The lines along the middle axis of `[outer, length, inner]`.
#[inline(always)]
pub(super) fn lines([outer, length, inner]: [usize; 3]) -> impl Iterator<Item = Line> {
    (0..outer * inner).map(move |line| {
        let start = line / inner * length * inner + line % inner;
        (start..start + length * inner).step_by(inner)
    })
}

fn unary(function: Unary, x: &[Lanes], y: &mut [Lanes]) {
    specialise_unary(
        function,
        #[inline(always)]
        |function| {
            for (y, &x) in flat_mut(y).iter_mut().zip(flat(x)) {
                *y = function.apply(x);
            }
        },
    );
}

fn binary(function: Binary, walk: &Walk, a: &[Lanes], b: &[Lanes], y: &mut [Lanes]) {
    specialise_binary(
        function,
        #[inline(always)]
        |function| {
            walk.for_each(
                #[inline(always)]
                |to, i, j| {
                    y[to] = a[i].zip(
                        b[j],
                        #[inline(always)]
                        |a, b| function.apply(a, b),
                    )
                },
            );
        },
    );
}

/// A sum and the ReLU after it.
fn add_and_clip(walk: &Walk, a: &[Lanes], b: &[Lanes], y: &mut [Lanes]) {
    vectorised(
        #[inline(always)]
        || {
            walk.for_each(
                #[inline(always)]
                |to, i, j| y[to] = (a[i] + b[j]).max(Lanes::ZERO),
            );
        },
    );
}

fn batch_norm(
    x: &[Lanes],
    [_, channels, inner]: [usize; 3],
    [scale, shift, mean, variance]: [&[f32]; 4],
    epsilon: f32,
    y: &mut [Lanes],
) {
    vectorised(
        #[inline(always)]
        || {
            let planes = x.chunks_exact(inner).zip(y.chunks_exact_mut(inner));
            for ((x, y), channel) in planes.zip((0..channels).cycle()) {
                let gain = scale[channel] / (variance[channel] + epsilon).sqrt();
                let offset = Lanes::splat(shift[channel] - mean[channel] * gain);
                let gain = Lanes::splat(gain);
                for (y, &x) in y.iter_mut().zip(x) {
                    *y = x * gain + offset;
                }
            }
        },
    );
}

fn take(x: &[Lanes], [_, length, inner]: [usize; 3], indices: &[usize], y: &mut [Lanes]) {
    let blocks = x.chunks_exact(length * inner);
    vectorised(
        #[inline(always)]
        || {
            for (x, y) in blocks.zip(y.chunks_exact_mut(indices.len() * inner)) {
                for (y, at) in y.chunks_exact_mut(inner).zip(indices) {
                    match y {
                        // A call to copy costs more than a single value does.
                        [only] => *only = x[*at],
                        _ => y.copy_from_slice(&x[at * inner..][..inner]),
                    }
                }
            }
        },
    );
}

fn rewire(
    x: &[Lanes],
    [_, length, inner]: [usize; 3],
    sources: &[f32],
    factors: &[f32],
    y: &mut [Lanes],
) {
    for (slice, y) in y.chunks_exact_mut(inner).enumerate() {
        let neuron = slice % length;
        let source = slice - neuron + sources[neuron] as usize;
        let factor = Lanes::splat(factors[neuron]);
        for (y, &x) in y.iter_mut().zip(&x[source * inner..]) {
            *y = x * factor;
        }
    }
}

fn concat(inputs: &StepInputs<impl AsRef<[f32]>>, axis: usize, y: &mut [Lanes]) {
    let [_, length, inner] = inputs.node.around(axis);
    let mut start = 0;
    for nth in 0..inputs.node.inputs.len() {
        let [_, own_length, _] = inputs.around(nth, axis);
        let block = own_length * inner;
        for (x, y) in inputs
            .tile(nth)
            .chunks_exact(block)
            .zip(y.chunks_exact_mut(length * inner))
        {
            y[start..][..block].copy_from_slice(x);
        }
        start += block;
    }
}

fn reduce(kind: Reduction, x: &[Lanes], shape: [usize; 3], y: &mut [Lanes]) {
    let [_, length, _] = shape;
    vectorised(
        #[inline(always)]
        || {
            for (y, line) in y.iter_mut().zip(lines(shape)) {
                *y = match kind {
                    Reduction::Max => largest(x, line),
                    Reduction::Sum => total(x, line),
                    Reduction::Mean => total(x, line).map(|sum| sum / length as f32),
                };
            }
        },
    );
}

#[inline(always)]
fn largest(x: &[Lanes], line: Line) -> Lanes {
    let mut largest = Lanes::splat(f32::NEG_INFINITY);
    for at in line {
        largest = largest.max(x[at]);
    }
    largest
}

#[inline(always)]
pub(super) fn total(x: &[Lanes], line: Line) -> Lanes {
    let mut total = Lanes::ZERO;
    for at in line {
        total += x[at];
    }
    total
}

fn softmax(x: &[Lanes], shape: [usize; 3], log: bool, y: &mut [Lanes]) {
    vectorised(
        #[inline(always)]
        || {
            for line in lines(shape) {
                // With the largest value taken away, no exponential can overflow.
                let largest = largest(x, line.clone());
                let mut total = Lanes::ZERO;
                for at in line.clone() {
                    y[at] = (x[at] - largest).map(
                        #[inline(always)]
                        |x| flushed(exp(x)),
                    );
                    total += y[at];
                }
                if log {
                    let log_total = total.map(f32::ln);
                    for at in line {
                        y[at] = x[at] - largest - log_total;
                    }
                } else {
                    let scale = total.map(f32::recip);
                    for at in line {
                        y[at] = y[at] * scale;
                    }
                }
            }
        },
    );
}

/// Zero for a share so small that its products would be denormal, and so very slow.
#[inline(always)]
fn flushed(share: f32) -> f32 {
    const NEGLIGIBLE: f32 = 1e-24;
    if share < NEGLIGIBLE { 0.0 } else { share }
}
