//! Dropout masks as a hash of where they apply, so that neither threads nor devices change them.

use mutaug_kernels::{LANES, Lanes, vectorised};

use crate::model::{Binary, Graph, NodeId, Op, Stream};

/// The bits of a hash that decide. An `f32` rate has no more precision than this.
const HASH_BITS: u32 = 24;

/// The masks of one dropout node.
#[derive(Clone, Copy)]
pub struct Masks {
    key: u64,
    /// An element is dropped if the top [`HASH_BITS`] of its hash are below this.
    threshold: u32,
    /// The factor on the elements that stay, which keeps the mean as it was.
    gain: f32,
}

impl Masks {
    pub fn new(seed: u64, node: NodeId, rate: f32) -> Self {
        let gain = if rate < 1.0 {
            (1.0 - rate).recip()
        } else {
            0.0
        };
        Self {
            key: mix(seed ^ mix(node as u64)),
            threshold: (rate * (1 << HASH_BITS) as f32) as u32,
            gain,
        }
    }

    /// The mask for the `nth` image since training began.
    pub fn fill_row(&self, nth: usize, row: &mut [f32]) {
        let key = self.image_key(nth);
        vectorised(
            #[inline(always)]
            || {
                for (element, value) in row.iter_mut().enumerate() {
                    *value = self.value(key, element);
                }
            },
        );
    }

    /// The masks for eight images from the `nth` on.
    pub fn fill_tile(&self, nth: usize, tile: &mut [Lanes]) {
        let keys: [u32; LANES] = std::array::from_fn(|lane| self.image_key(nth + lane));
        vectorised(
            #[inline(always)]
            || {
                for (element, lanes) in tile.iter_mut().enumerate() {
                    for (value, key) in lanes.0.iter_mut().zip(keys) {
                        *value = self.value(key, element);
                    }
                }
            },
        );
    }

    fn image_key(&self, nth: usize) -> u32 {
        mix(self.key.wrapping_add(nth as u64)) as u32
    }

    /// One element of a mask. The hash is from MurmurHash3's finaliser.
    #[inline(always)]
    fn value(&self, key: u32, element: usize) -> f32 {
        let mut hash = key.wrapping_add((element as u32).wrapping_mul(0x9e37_79b9));
        hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
        hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
        if hash >> (u32::BITS - HASH_BITS) < self.threshold {
            0.0
        } else {
            self.gain
        }
    }
}

/// SplitMix64's output function.
fn mix(value: u64) -> u64 {
    Stream(value).next()
}

/// A graph in which each dropout is a product with a further input.
pub struct MaskedGraph {
    pub graph: Graph,
    /// The id here of each of the original's nodes.
    pub new_ids: Vec<NodeId>,
    pub mask_inputs: Vec<MaskInput>,
}

/// An input node that takes the masks of one dropout.
pub struct MaskInput {
    pub node: NodeId,
    pub masks: Masks,
}

impl MaskedGraph {
    pub fn new(original: &Graph, seed: u64) -> Self {
        let mut graph = Graph::default();
        let mut new_ids = Vec::new();
        let mut mask_inputs = Vec::new();
        for (id, node) in original.nodes.iter().enumerate() {
            let mut inputs: Vec<NodeId> = node.inputs.iter().map(|&input| new_ids[input]).collect();
            let mut op = node.op.clone();
            if let Op::Dropout { rate } = op {
                let mask = graph.push(format!("{}.mask", node.name), Op::Input, &[], &node.shape);
                mask_inputs.push(MaskInput {
                    node: mask,
                    masks: Masks::new(seed, id, rate),
                });
                inputs.push(mask);
                op = Op::Binary(Binary::Mul);
            }
            new_ids.push(graph.push(node.name.clone(), op, &inputs, &node.shape));
        }
        graph.output = new_ids[original.output];
        Self {
            graph,
            new_ids,
            mask_inputs,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ELEMENTS: usize = 40_000;

    fn mask(rate: f32, image: usize) -> Vec<f32> {
        let mut row = vec![0.0; ELEMENTS];
        Masks::new(3, 1, rate).fill_row(image, &mut row);
        row
    }

    fn share_where(holds: impl Fn(usize) -> bool) -> f32 {
        (0..ELEMENTS).filter(|&at| holds(at)).count() as f32 / ELEMENTS as f32
    }

    #[test]
    fn masks_drop_their_share_independently_and_keep_the_mean() {
        for rate in [0.0, 0.125, 0.5, 1.0] {
            let first = mask(rate, 0);
            let second = mask(rate, 1);

            let dropped = share_where(|at| first[at] == 0.0);
            assert!((dropped - rate).abs() < 0.01);

            let dropped_in_both = share_where(|at| first[at] == 0.0 && second[at] == 0.0);
            assert!((dropped_in_both - rate * rate).abs() < 0.01);

            let mean = first.iter().sum::<f32>() / ELEMENTS as f32;
            let expected_mean = if rate < 1.0 { 1.0 } else { 0.0 };
            assert!((mean - expected_mean).abs() < 0.02);
        }
    }
}
