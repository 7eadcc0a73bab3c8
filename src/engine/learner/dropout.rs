//! Dropout masks as a hash of where they apply, so that neither threads nor devices change them.

use mutaug_kernels::{LANES, Lanes, vectorised};

use crate::model::{Binary, Graph, NodeId, Op};

/// The masks of one dropout node.
#[derive(Clone, Copy)]
pub struct Masks {
    key: u64,
    /// Hashes below this, out of 2^24, are dropped.
    threshold: u32,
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
            threshold: (rate * (1 << 24) as f32) as u32,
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

    /// By MurmurHash3's finaliser.
    #[inline(always)]
    fn value(&self, key: u32, element: usize) -> f32 {
        let mut hash = key.wrapping_add((element as u32).wrapping_mul(0x9e37_79b9));
        hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
        hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
        if hash >> 8 < self.threshold {
            0.0
        } else {
            self.gain
        }
    }
}

/// SplitMix64's output function.
fn mix(value: u64) -> u64 {
    let mut hash = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ (hash >> 31)
}

/// A graph in which each dropout is a product with a further input.
pub struct Masked {
    pub graph: Graph,
    /// Where each of the original's nodes went.
    pub moved: Vec<NodeId>,
    pub masks: Vec<(NodeId, Masks)>,
}

impl Masked {
    pub fn new(original: &Graph, seed: u64) -> Self {
        let (mut graph, mut moved, mut masks) = (Graph::default(), Vec::new(), Vec::new());
        for (id, node) in original.nodes.iter().enumerate() {
            let mut inputs: Vec<NodeId> = node.inputs.iter().map(|&input| moved[input]).collect();
            let mut op = node.op.clone();
            if let Op::Dropout { rate } = op {
                let mask = graph.push(format!("{}.mask", node.name), Op::Input, &[], &node.shape);
                masks.push((mask, Masks::new(seed, id, rate)));
                inputs.push(mask);
                op = Op::Binary(Binary::Mul);
            }
            moved.push(graph.push(node.name.clone(), op, &inputs, &node.shape));
        }
        graph.output = moved[original.output];
        Self {
            graph,
            moved,
            masks,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_drop_their_share_independently_and_keep_the_mean() {
        let [mut first, mut second] = [vec![0.0; 40_000], vec![0.0; 40_000]];
        for rate in [0.0, 0.125, 0.5, 1.0] {
            let masks = Masks::new(3, 1, rate);
            masks.fill_row(0, &mut first);
            masks.fill_row(1, &mut second);
            let share = |count: usize| count as f32 / 40_000.0;
            assert!(
                (share(first.iter().filter(|&&value| value == 0.0).count()) - rate).abs() < 0.01
            );
            let both = first
                .iter()
                .zip(&second)
                .filter(|(a, b)| **a == 0.0 && **b == 0.0)
                .count();
            assert!((share(both) - rate * rate).abs() < 0.01);
            assert!((first.iter().sum::<f32>() / 40_000.0 - f32::from(rate < 1.0)).abs() < 0.02);
        }
    }
}
