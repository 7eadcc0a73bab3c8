//! The forward pass over one tile.

use mutaug_kernels::{Lanes, vectorised};

use super::plan::{Plan, Step, Tables, Workspace};
use crate::model::{Binary, Op, Reduction, Unary};

impl Plan {
    /// Runs every step. `constants` holds each constant node's values at that node's position.
    pub fn forward(&self, workspace: &mut Workspace, constants: &[impl AsRef<[f32]>]) {
        self.steps
            .iter()
            .for_each(|step| self.forward_step(step, workspace, constants));
    }

    pub(in crate::engine) fn forward_step(
        &self,
        step: &Step,
        workspace: &mut Workspace,
        constants: &[impl AsRef<[f32]>],
    ) {
        let node = &self.nodes[step.node];
        let mut y = std::mem::take(&mut workspace.values[self.slots[step.node]]);
        let Workspace {
            values, scratch, ..
        } = workspace;
        let input = |nth: usize| &values[self.slots[node.inputs[nth]]][..];
        let weights = |nth: usize| constants[node.inputs[nth]].as_ref();
        let around = |nth: usize, axis: usize| self.nodes[node.inputs[nth]].around(axis);
        match (&node.op, &step.tables) {
            (_, Tables::Linear(linear)) => {
                let bias = (node.inputs.len() > 2).then(|| weights(2));
                for (x, y) in input(0)
                    .chunks_exact(linear.input_size())
                    .zip(y.chunks_exact_mut(linear.output_size()))
                {
                    linear.forward(x, weights(1), bias, step.relu, y, scratch);
                }
            }
            (Op::MaxPool(_), Tables::Pool(pool)) => pool.max(input(0), step.relu, &mut y),
            (_, Tables::Pool(pool)) => pool.average(input(0), &mut y),
            (&Op::Binary(binary), Tables::Walk(walk)) => {
                let (a, b) = (input(0), input(1));
                for_binary(
                    binary,
                    #[inline(always)]
                    |binary| {
                        walk.for_each(
                            #[inline(always)]
                            |to, i, j| {
                                y[to] = a[i].zip(
                                    b[j],
                                    #[inline(always)]
                                    |a, b| binary.apply(a, b),
                                )
                            },
                        );
                    },
                );
            }
            (_, Tables::Walk(walk)) => {
                let x = input(0);
                walk.for_each(|to, from, _| y[to] = x[from]);
            }
            (Op::Constant(_), _) => y
                .iter_mut()
                .zip(constants[step.node].as_ref())
                .for_each(|(y, &value)| *y = Lanes::splat(value)),
            (&Op::Unary(unary), _) => for_unary(
                unary,
                #[inline(always)]
                |unary| {
                    for (y, x) in y.iter_mut().zip(input(0)) {
                        *y = x.map(
                            #[inline(always)]
                            |x| unary.apply(x),
                        );
                    }
                },
            ),
            (&Op::BatchNorm { epsilon }, _) => batch_norm(
                input(0),
                node.around(1),
                [1, 2, 3, 4].map(weights),
                epsilon,
                &mut y,
            ),
            (Op::MatMul, _) => mat_mul(input(0), input(1), self.product_shape(step), &mut y),
            (Op::Take { axis, indices }, _) => {
                let [_, length, inner] = around(0, *axis);
                for (x, y) in input(0)
                    .chunks_exact(length * inner)
                    .zip(y.chunks_exact_mut(indices.len() * inner))
                {
                    y.chunks_exact_mut(inner)
                        .zip(indices.iter())
                        .for_each(|(y, at)| y.copy_from_slice(&x[at * inner..][..inner]));
                }
            }
            (&Op::Rewire { axis }, _) => {
                let [_, length, inner] = node.around(axis);
                for (nth, y) in y.chunks_exact_mut(inner).enumerate() {
                    let (source, factor) = (
                        weights(1)[nth % length] as usize,
                        Lanes::splat(weights(2)[nth % length]),
                    );
                    y.iter_mut()
                        .zip(&input(0)[(nth - nth % length + source) * inner..])
                        .for_each(|(y, &x)| *y = x * factor);
                }
            }
            (&Op::Concat { axis }, _) => {
                let [_, length, inner] = node.around(axis);
                let mut start = 0;
                for nth in 0..node.inputs.len() {
                    let block = around(nth, axis)[1] * inner;
                    for (x, y) in input(nth)
                        .chunks_exact(block)
                        .zip(y.chunks_exact_mut(length * inner))
                    {
                        y[start..][..block].copy_from_slice(x);
                    }
                    start += block;
                }
            }
            (&Op::Reduce { kind, axis }, _) => reduce(kind, input(0), around(0, axis), &mut y),
            (&Op::Softmax { axis, log }, _) => softmax(input(0), node.around(axis), log, &mut y),
            (op, _) => unreachable!("{op:?} is not planned as a step without tables"),
        }
        workspace.values[self.slots[step.node]] = y;
    }

    /// The `[m, k, n]` of a matrix product.
    pub(super) fn product_shape(&self, step: &Step) -> [usize; 3] {
        let node = &self.nodes[step.node];
        let (left, rank) = (&self.nodes[node.inputs[0]].shape, node.shape.len());
        [
            node.shape[rank - 2],
            left[left.len() - 1],
            node.shape[rank - 1],
        ]
    }
}

/// Calls `work` with the function as a constant where it is cheap enough for the branch to matter.
#[inline(always)]
pub(super) fn for_unary(unary: Unary, work: impl FnOnce(Unary)) {
    vectorised(
        #[inline(always)]
        || match unary {
            Unary::Relu => work(Unary::Relu),
            Unary::Round => work(Unary::Round),
            Unary::Clip { min, max } => work(Unary::Clip { min, max }),
            Unary::HardSigmoid { slope, offset } => work(Unary::HardSigmoid { slope, offset }),
            other => work(other),
        },
    );
}

#[inline(always)]
pub(super) fn for_binary(binary: Binary, work: impl FnOnce(Binary)) {
    vectorised(
        #[inline(always)]
        || match binary {
            Binary::Add => work(Binary::Add),
            Binary::Sub => work(Binary::Sub),
            Binary::Mul => work(Binary::Mul),
            Binary::Div => work(Binary::Div),
            other => work(other),
        },
    );
}

/// For each line along the middle axis of `[outer, length, inner]`, the indices of its elements.
#[inline(always)]
pub(super) fn lines(
    [outer, length, inner]: [usize; 3],
) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
    (0..outer * inner).map(move |line| {
        (0..length).map(move |at| (line / inner * length + at) * inner + line % inner)
    })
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
            for ((x, y), c) in x
                .chunks_exact(inner)
                .zip(y.chunks_exact_mut(inner))
                .zip((0..channels).cycle())
            {
                let gain = scale[c] / (variance[c] + epsilon).sqrt();
                let (gain, offset) = (Lanes::splat(gain), Lanes::splat(shift[c] - mean[c] * gain));
                y.iter_mut()
                    .zip(x)
                    .for_each(|(y, &x)| *y = x * gain + offset);
            }
        },
    );
}

fn mat_mul(a: &[Lanes], b: &[Lanes], [m, k, n]: [usize; 3], y: &mut [Lanes]) {
    y.fill(Lanes::ZERO);
    vectorised(
        #[inline(always)]
        || {
            for (row, (a, y)) in a.chunks_exact(k).zip(y.chunks_exact_mut(n)).enumerate() {
                for (&a, b) in a.iter().zip(b[row / m * k * n..].chunks_exact(n)) {
                    y.iter_mut().zip(b).for_each(|(y, &b)| *y += a * b);
                }
            }
        },
    );
}

fn reduce(kind: Reduction, x: &[Lanes], shape: [usize; 3], y: &mut [Lanes]) {
    for (y, line) in y.iter_mut().zip(lines(shape)) {
        let line = line.map(|at| x[at]);
        *y = match kind {
            Reduction::Max => line.fold(Lanes::splat(f32::NEG_INFINITY), Lanes::max),
            Reduction::Sum => line.fold(Lanes::ZERO, |sum, x| sum + x),
            Reduction::Mean => line
                .fold(Lanes::ZERO, |sum, x| sum + x)
                .map(|sum| sum / shape[1] as f32),
        };
    }
}

fn softmax(x: &[Lanes], shape: [usize; 3], log: bool, y: &mut [Lanes]) {
    for line in lines(shape) {
        let top = line
            .clone()
            .fold(Lanes::splat(f32::NEG_INFINITY), |top, at| top.max(x[at]));
        let mut total = Lanes::ZERO;
        for at in line.clone() {
            y[at] = (x[at] - top).map(f32::exp);
            total += y[at];
        }
        let (logarithm, share) = (total.map(f32::ln), total.map(f32::recip));
        line.for_each(|at| {
            y[at] = if log {
                x[at] - top - logarithm
            } else {
                y[at] * share
            }
        });
    }
}
