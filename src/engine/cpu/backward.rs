//! The backward pass over one tile. Every step adds to the gradients by its inputs.

use mutaug_kernels::{Lanes, vectorised};

use super::forward::{for_binary, for_unary, lines};
use super::plan::{Plan, Step, Tables, Workspace, operands};
use crate::model::{Op, Reduction};

impl Plan {
    /// Runs every step in reverse, after a forward pass and once the outputs' gradients are set.
    /// Gradients by constants are added to `weight_gradients`, at each constant node's position,
    /// wherever that holds a vector that is not empty.
    pub fn backward(
        &self,
        workspace: &mut Workspace,
        constants: &[impl AsRef<[f32]>],
        weight_gradients: &mut [Vec<f32>],
    ) {
        self.steps
            .iter()
            .rev()
            .for_each(|step| self.backward_step(step, workspace, constants, weight_gradients));
    }

    pub(in crate::engine) fn backward_step(
        &self,
        step: &Step,
        workspace: &mut Workspace,
        constants: &[impl AsRef<[f32]>],
        weight_gradients: &mut [Vec<f32>],
    ) {
        let (node, slot) = (&self.nodes[step.node], self.slots[step.node]);
        if !self.tracked[slot] {
            return;
        }
        let mut dy = std::mem::take(&mut workspace.gradients[slot]);
        if step.relu && matches!(step.tables, Tables::Linear(_)) {
            vectorised(
                #[inline(always)]
                || {
                    dy.iter_mut()
                        .zip(&workspace.values[slot])
                        .for_each(|(dy, &y)| {
                            *dy = dy.zip(y, |dy, y| if y > 0.0 { dy } else { 0.0 })
                        });
                },
            );
        }
        self.add_weight_gradients(step, workspace, &dy, weight_gradients);
        for (nth, &input) in operands(node)
            .iter()
            .enumerate()
            .filter(|(_, input)| self.tracked[self.slots[**input]])
        {
            let mut dx = std::mem::take(&mut workspace.gradients[self.slots[input]]);
            self.add_input_gradient(step, nth, workspace, constants, &dy, &mut dx);
            workspace.gradients[self.slots[input]] = dx;
        }
        workspace.gradients[slot] = dy;
    }

    fn add_weight_gradients(
        &self,
        step: &Step,
        workspace: &mut Workspace,
        dy: &[Lanes],
        gradients: &mut [Vec<f32>],
    ) {
        let node = &self.nodes[step.node];
        if gradients.is_empty() {
            return;
        }
        if node.constant().is_some() {
            gradients[step.node]
                .iter_mut()
                .zip(dy)
                .for_each(|(sum, dy)| *sum += dy.sum());
        }
        let Tables::Linear(linear) = &step.tables else {
            return;
        };
        let x = &workspace.values[self.slots[node.inputs[0]]];
        for (x, dy) in x
            .chunks_exact(linear.input_size())
            .zip(dy.chunks_exact(linear.output_size()))
        {
            linear.add_weight_gradient(
                x,
                dy,
                &mut gradients[node.inputs[1]],
                &mut workspace.scratch,
            );
            node.inputs
                .get(2)
                .inspect(|&&bias| linear.add_bias_gradient(dy, &mut gradients[bias]));
        }
    }

    /// Adds the gradient by the step's `nth` input to `dx`.
    fn add_input_gradient(
        &self,
        step: &Step,
        nth: usize,
        workspace: &mut Workspace,
        constants: &[impl AsRef<[f32]>],
        dy: &[Lanes],
        dx: &mut [Lanes],
    ) {
        let node = &self.nodes[step.node];
        let Workspace {
            values, scratch, ..
        } = workspace;
        let y = &values[self.slots[step.node]][..];
        let input = |nth: usize| &values[self.slots[node.inputs[nth]]][..];
        let weights = |nth: usize| constants[node.inputs[nth]].as_ref();
        let around = |nth: usize, axis: usize| self.nodes[node.inputs[nth]].around(axis);
        match (&node.op, &step.tables) {
            (_, Tables::Linear(linear)) => {
                for (dx, dy) in dx
                    .chunks_exact_mut(linear.input_size())
                    .zip(dy.chunks_exact(linear.output_size()))
                {
                    linear.add_input_gradient(dy, weights(1), dx, scratch);
                }
            }
            (Op::MaxPool(_), Tables::Pool(pool)) => {
                pool.add_max_gradient(input(0), y, step.relu, dy, dx)
            }
            (_, Tables::Pool(pool)) => pool.add_average_gradient(dy, dx),
            (&Op::Binary(binary), Tables::Walk(walk)) => {
                let (a, b) = (input(0), input(1));
                for_binary(
                    binary,
                    #[inline(always)]
                    |binary| {
                        walk.for_each(
                            #[inline(always)]
                            |to, i, j| match nth {
                                0 => {
                                    dx[i] += dy[to]
                                        * a[i].zip(
                                            b[j],
                                            #[inline(always)]
                                            |a, b| binary.derivatives(a, b)[0],
                                        )
                                }
                                _ => {
                                    dx[j] += dy[to]
                                        * a[i].zip(
                                            b[j],
                                            #[inline(always)]
                                            |a, b| binary.derivatives(a, b)[1],
                                        )
                                }
                            },
                        );
                    },
                );
            }
            (_, Tables::Walk(walk)) => walk.for_each(|to, from, _| dx[from] += dy[to]),
            (&Op::Unary(unary), _) => for_unary(
                unary,
                #[inline(always)]
                |unary| {
                    for (((dx, &dy), x), &y) in dx.iter_mut().zip(dy).zip(input(0)).zip(y) {
                        *dx += dy
                            * x.zip(
                                y,
                                #[inline(always)]
                                |x, y| unary.derivative(x, y),
                            );
                    }
                },
            ),
            (&Op::BatchNorm { epsilon }, _) => {
                let [_, channels, inner] = node.around(1);
                for ((dx, dy), c) in dx
                    .chunks_exact_mut(inner)
                    .zip(dy.chunks_exact(inner))
                    .zip((0..channels).cycle())
                {
                    add_scaled(
                        dx,
                        dy,
                        Lanes::splat(weights(1)[c] / (weights(4)[c] + epsilon).sqrt()),
                    );
                }
            }
            (Op::MatMul, _) => {
                add_mat_mul_gradient(nth, input(1 - nth), self.product_shape(step), dy, dx)
            }
            (Op::Take { axis, indices }, _) => {
                let [_, length, inner] = around(0, *axis);
                for (dx, dy) in dx
                    .chunks_exact_mut(length * inner)
                    .zip(dy.chunks_exact(indices.len() * inner))
                {
                    dy.chunks_exact(inner)
                        .zip(indices.iter())
                        .for_each(|(dy, at)| add_scaled(&mut dx[at * inner..], dy, ONE));
                }
            }
            (&Op::Rewire { axis }, _) => {
                let [_, length, inner] = node.around(axis);
                for (slice, dy) in dy.chunks_exact(inner).enumerate() {
                    let source = slice - slice % length + weights(1)[slice % length] as usize;
                    add_scaled(
                        &mut dx[source * inner..],
                        dy,
                        Lanes::splat(weights(2)[slice % length]),
                    );
                }
            }
            (&Op::Concat { axis }, _) => {
                let [_, length, inner] = node.around(axis);
                let start: usize = (0..nth)
                    .map(|earlier| around(earlier, axis)[1] * inner)
                    .sum();
                for (dx, dy) in dx
                    .chunks_exact_mut(around(nth, axis)[1] * inner)
                    .zip(dy.chunks_exact(length * inner))
                {
                    add_scaled(dx, &dy[start..], ONE);
                }
            }
            (&Op::Reduce { kind, axis }, _) => {
                add_reduction_gradient(kind, input(0), around(0, axis), y, dy, dx)
            }
            (&Op::Softmax { axis, log }, _) => {
                for line in lines(node.around(axis)) {
                    let total = line.clone().fold(Lanes::ZERO, |sum, at| {
                        sum + if log { dy[at] } else { dy[at] * y[at] }
                    });
                    line.for_each(|at| {
                        dx[at] += if log {
                            dy[at] - y[at].map(f32::exp) * total
                        } else {
                            y[at] * (dy[at] - total)
                        }
                    });
                }
            }
            (op, _) => {
                unreachable!("{op:?} has no inputs, or is not planned as a step without tables")
            }
        }
    }
}

const ONE: Lanes = Lanes([1.0; mutaug_kernels::LANES]);

#[inline(always)]
fn add_scaled(sums: &mut [Lanes], parts: &[Lanes], factor: Lanes) {
    sums.iter_mut()
        .zip(parts)
        .for_each(|(sum, &part)| *sum += part * factor);
}

fn add_mat_mul_gradient(
    nth: usize,
    other: &[Lanes],
    [m, k, n]: [usize; 3],
    dy: &[Lanes],
    dx: &mut [Lanes],
) {
    vectorised(
        #[inline(always)]
        || {
            for (row, dy) in dy.chunks_exact(n).enumerate() {
                for inner in 0..k {
                    let (left, right) = (row * k + inner, (row / m * k + inner) * n);
                    match nth {
                        0 => {
                            dx[left] += dy
                                .iter()
                                .zip(&other[right..])
                                .fold(Lanes::ZERO, |sum, (&dy, &b)| sum + dy * b)
                        }
                        _ => add_scaled(&mut dx[right..], dy, other[left]),
                    }
                }
            }
        },
    );
}

fn add_reduction_gradient(
    kind: Reduction,
    x: &[Lanes],
    shape: [usize; 3],
    y: &[Lanes],
    dy: &[Lanes],
    dx: &mut [Lanes],
) {
    for ((&y, &dy), line) in y.iter().zip(dy).zip(lines(shape)) {
        let mut unclaimed = if kind == Reduction::Mean {
            dy.map(|dy| dy / shape[1] as f32)
        } else {
            dy
        };
        for at in line {
            if kind == Reduction::Max {
                let share = x[at].zip(y, |x, y| f32::from(x == y)) * unclaimed;
                dx[at] += share;
                unclaimed = unclaimed - share;
            } else {
                dx[at] += unclaimed;
            }
        }
    }
}
