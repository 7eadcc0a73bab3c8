//! Batch statistics on the CPU: the one place where the tiles of a batch depend on each other.

use mutaug_kernels::{Lanes, vectorised};

use super::statistics::{MOMENTUM, bessel_correction};
use super::tile::Tile;
use super::trainable::Trainable;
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
    input_slot: usize,
    output_slot: usize,
    scale: NodeId,
    shift: NodeId,
    mean: NodeId,
    variance: NodeId,
    /// These two keep the running statistics while the batch's own stand in their nodes.
    running_mean: Vec<f32>,
    running_variance: Vec<f32>,
}

impl BatchNorm {
    /// The batch norms among a plan's steps, in order.
    pub fn all(plan: &Plan) -> Vec<Self> {
        (0..plan.steps.len())
            .filter_map(|step| Self::at(plan, step))
            .collect()
    }

    fn at(plan: &Plan, step: usize) -> Option<Self> {
        let id = plan.steps[step].node;
        let node = &plan.nodes[id];
        let Op::BatchNorm { epsilon } = node.op else {
            return None;
        };
        let [outer, channels, inner] = node.around(1);
        Some(Self {
            step,
            epsilon,
            channels,
            inner,
            per_image: outer * inner,
            input_slot: plan.slots[node.inputs[0]],
            output_slot: plan.slots[id],
            scale: node.inputs[1],
            shift: node.inputs[2],
            mean: node.inputs[3],
            variance: node.inputs[4],
            running_mean: vec![0.0; channels],
            running_variance: vec![0.0; channels],
        })
    }

    /// Updates the running statistics, and puts the batch's own in their place for this pass.
    pub fn before_forward(&mut self, tiles: &[Tile], constants: &mut [Vec<f32>]) {
        let count = self.values_per_channel(tiles);
        let [means, variances] = constants
            .get_disjoint_mut([self.mean, self.variance])
            .expect("they are two nodes");
        for channel in 0..self.channels {
            let sum = self.sum(
                tiles,
                channel,
                #[inline(always)]
                |x, _| x,
            );
            let mean = sum / count as f32;
            let centre = Lanes::splat(mean);
            let sum_of_squares = self.sum(
                tiles,
                channel,
                #[inline(always)]
                |x, _| (x - centre) * (x - centre),
            );
            let variance = sum_of_squares / count as f32;

            let old_mean = std::mem::replace(&mut means[channel], mean);
            self.running_mean[channel] = moving_average(old_mean, mean);
            let old_variance = std::mem::replace(&mut variances[channel], variance);
            let unbiased_variance = variance * bessel_correction(count);
            self.running_variance[channel] = moving_average(old_variance, unbiased_variance);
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
        let count = self.values_per_channel(tiles) as f32;
        let statistics = constants[self.mean].iter().zip(&constants[self.variance]);
        for (channel, (&mean, variance)) in statistics.enumerate() {
            let centre = Lanes::splat(mean);
            let gain = (variance + self.epsilon).sqrt().recip();
            let centred_sum = self.sum(
                tiles,
                channel,
                #[inline(always)]
                |x, dy| (x - centre) * dy,
            );
            let by_scale = gain * centred_sum;
            let by_shift = self.sum(
                tiles,
                channel,
                #[inline(always)]
                |_, dy| dy,
            );
            for trainable in trainables.iter_mut() {
                if trainable.parameter.node == self.scale {
                    trainable.gradient[channel] += by_scale;
                } else if trainable.parameter.node == self.shift {
                    trainable.gradient[channel] += by_shift;
                }
            }

            let offset = Lanes::splat(by_shift / count);
            let slope = Lanes::splat(gain * by_scale / count);
            for tile in tiles.iter_mut() {
                let used = tile.used_lanes();
                let x = &tile.workspace.values[self.input_slot];
                let dy = &mut tile.workspace.gradients[self.output_slot];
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

    pub fn restore_running_statistics(&self, constants: &mut [Vec<f32>]) {
        constants[self.mean].copy_from_slice(&self.running_mean);
        constants[self.variance].copy_from_slice(&self.running_variance);
    }

    fn values_per_channel(&self, tiles: &[Tile]) -> usize {
        self.per_image * tiles.iter().map(|tile| tile.images.len()).sum::<usize>()
    }

    /// Where each run of a channel's elements starts in a buffer.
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
                    let x = &tile.workspace.values[self.input_slot];
                    let dy = &tile.workspace.gradients[self.output_slot];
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

fn moving_average(old: f32, new: f32) -> f32 {
    old + MOMENTUM * (new - old)
}
