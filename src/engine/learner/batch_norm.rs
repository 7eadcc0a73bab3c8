//! Batch statistics on the CPU: the one place where the tiles of a batch depend on each other.

use mutaug_kernels::{Lanes, vectorised};

use super::cpu::{Tile, Trainable};
use super::{STATISTICS_MOMENTUM, unbiased};
use crate::engine::cpu::Plan;
use crate::model::{NodeId, Op};

pub struct BatchNorm {
    /// Its position among the plan's steps.
    pub step: usize,
    epsilon: f32,
    channels: usize,
    /// The elements of one channel that lie together.
    inner: usize,
    /// The elements of one channel in one image.
    per_image: usize,
    /// The buffers of the input and the output.
    slots: [usize; 2],
    /// The nodes of the scale, shift, mean and variance.
    weights: [NodeId; 4],
    /// The running mean and variance, while the batch's own stand in their place.
    running: [Vec<f32>; 2],
}

impl BatchNorm {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let at = |(position, id): (usize, NodeId)| {
            let node = &plan.nodes[id];
            let Op::BatchNorm { epsilon } = node.op else {
                return None;
            };
            let [outer, channels, inner] = node.around(1);
            Some(Self {
                step: position,
                epsilon,
                channels,
                inner,
                per_image: outer * inner,
                slots: [plan.slots[node.inputs[0]], plan.slots[id]],
                weights: [1, 2, 3, 4].map(|nth| node.inputs[nth]),
                running: [vec![0.0; channels], vec![0.0; channels]],
            })
        };
        plan.steps
            .iter()
            .map(|step| step.node)
            .enumerate()
            .filter_map(at)
            .collect()
    }

    /// Updates the running statistics, and puts the batch's own in their place for this pass.
    pub fn before_forward(&mut self, tiles: &[Tile], constants: &mut [Vec<f32>]) {
        let count = self.count(tiles);
        let mut own = constants
            .get_disjoint_mut([self.weights[2], self.weights[3]])
            .expect("they are two nodes");
        for channel in 0..self.channels {
            let mean = self.sum(
                tiles,
                channel,
                #[inline(always)]
                |x, _| x,
            ) / count as f32;
            let centre = Lanes::splat(mean);
            let variance = self.sum(
                tiles,
                channel,
                #[inline(always)]
                |x, _| (x - centre) * (x - centre),
            ) / count as f32;
            let statistics = [(mean, mean), (variance, variance * unbiased(count))];
            for ((own, running), (value, estimate)) in
                own.iter_mut().zip(&mut self.running).zip(statistics)
            {
                let old = std::mem::replace(&mut own[channel], value);
                running[channel] = old + STATISTICS_MOMENTUM * (estimate - old);
            }
        }
    }

    /// Adds the gradients by the scale and shift. Then takes from the output's gradient what the
    /// statistics absorb, so that the plan's backward step, which holds them fixed, is right.
    pub fn before_backward(
        &self,
        tiles: &mut [Tile],
        constants: &[Vec<f32>],
        trainables: &mut [Trainable],
    ) {
        let count = self.count(tiles) as f32;
        for (channel, (&mean, variance)) in constants[self.weights[2]]
            .iter()
            .zip(&constants[self.weights[3]])
            .enumerate()
        {
            let (centre, gain) = (Lanes::splat(mean), (variance + self.epsilon).sqrt().recip());
            let by_scale = gain
                * self.sum(
                    tiles,
                    channel,
                    #[inline(always)]
                    |x, dy| (x - centre) * dy,
                );
            let by_shift = self.sum(
                tiles,
                channel,
                #[inline(always)]
                |_, dy| dy,
            );
            for (node, gradient) in [(self.weights[0], by_scale), (self.weights[1], by_shift)] {
                trainables
                    .iter_mut()
                    .filter(|own| own.parameter.node == node)
                    .for_each(|own| own.gradient[channel] += gradient);
            }
            let (offset, slope) = (
                Lanes::splat(by_shift / count),
                Lanes::splat(gain * by_scale / count),
            );
            for tile in tiles.iter_mut() {
                let used = tile.used_lanes();
                let (x, dy) = (
                    &tile.workspace.values[self.slots[0]],
                    &mut tile.workspace.gradients[self.slots[1]],
                );
                vectorised(
                    #[inline(always)]
                    || {
                        for start in self.starts(channel) {
                            for (dy, &x) in dy[start..][..self.inner].iter_mut().zip(&x[start..]) {
                                *dy = (*dy - offset - (x - centre) * slope) * used;
                            }
                        }
                    },
                );
            }
        }
    }

    pub fn restore(&self, constants: &mut [Vec<f32>]) {
        self.weights[2..]
            .iter()
            .zip(&self.running)
            .for_each(|(&node, running)| constants[node].copy_from_slice(running));
    }

    fn count(&self, tiles: &[Tile]) -> usize {
        self.per_image * tiles.iter().map(|tile| tile.images.len()).sum::<usize>()
    }

    #[inline(always)]
    fn starts(&self, channel: usize) -> impl Iterator<Item = usize> {
        (channel * self.inner..self.channels * self.per_image).step_by(self.channels * self.inner)
    }

    /// The sum over a channel of `term(input, gradient by the output)`.
    #[inline(always)]
    fn sum(&self, tiles: &[Tile], channel: usize, term: impl Fn(Lanes, Lanes) -> Lanes) -> f32 {
        vectorised(
            #[inline(always)]
            || {
                let mut total = 0.0;
                for tile in tiles {
                    let (x, dy) = (
                        &tile.workspace.values[self.slots[0]],
                        &tile.workspace.gradients[self.slots[1]],
                    );
                    let mut sum = Lanes::ZERO;
                    for start in self.starts(channel) {
                        for (&x, &dy) in x[start..][..self.inner].iter().zip(&dy[start..]) {
                            sum += term(x, dy);
                        }
                    }
                    total += (sum * tile.used_lanes()).sum();
                }
                total
            },
        )
    }
}
