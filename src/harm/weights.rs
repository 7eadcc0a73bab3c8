//! A small sample of a model's weights, which shows in what way those of the next version differ.
//!
//! Rounding, pruning and scaling keep the order of the weights in a row of a layer. Training does
//! not.

use serde::{Deserialize, Serialize};

use crate::model::{Graph, Op};
use crate::subject::even_positions;

/// Of each layer, this many weights of this many output channels are kept.
const SAMPLED_ROWS: usize = 12;
const SAMPLED_COLUMNS: usize = 32;
/// A weight that moves by less than this share of its row's largest one is unchanged. That allows
/// for float16 and bfloat16.
const MAX_UNCHANGED_MOVE: f32 = 0.005;
/// Two pairs in a hundred may swap places where a quantiser has a step for each block of a row.
const MAX_SWAPS_IF_IN_ORDER: f64 = 0.02;
/// Unrelated weights swap half of all pairs, and noise as large as the weights swaps a quarter.
const MIN_SWAPS_IF_UNRELATED: f64 = 0.3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WeightSample {
    /// The convolutions and dense layers, in the order in which they run.
    layers: Vec<LayerSample>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct LayerSample {
    /// The number of output channels, and of weights for each.
    size: [usize; 2],
    rows: Vec<Vec<f32>>,
}

/// They are listed from the least change to the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WeightChange {
    /// None shows in the sample.
    None,
    /// Small weights are zero, and the others are unchanged.
    Pruned,
    /// They have moved, but are in the same order.
    Rounded,
    /// They have moved out of order.
    Other,
    /// They come from another training.
    Retrained,
}

impl WeightSample {
    pub fn of(graph: &Graph) -> Self {
        let mut layers = Vec::new();
        for node in &graph.nodes {
            if matches!(node.op, Op::Conv { .. } | Op::Dense) {
                let tensor = &graph.nodes[node.inputs[1]];
                let values = tensor.constant();
                layers.extend(values.map(|values| LayerSample::of(values, tensor.shape[0])));
            }
        }
        Self { layers }
    }

    /// How the weights of the `next` version differ from these.
    pub fn change_in(&self, next: &Self) -> WeightChange {
        let changes: Vec<Option<WeightChange>> = self
            .layers
            .iter()
            .map(|layer| {
                // A converter may add layers or reorder them, so the most alike one is taken.
                let alike = next.layers.iter().filter(|other| other.size == layer.size);
                alike.map(|other| layer.change_in(other)).min()
            })
            .collect();
        let found: Vec<WeightChange> = changes.iter().flatten().copied().collect();
        if 2 * found.len() < changes.len() {
            // This is another architecture.
            return WeightChange::Retrained;
        }
        // A head that is trained again on the same features comes out much like the old one.
        if let [WeightChange::None, .., WeightChange::Other] = found[..]
            && self.is_last_layer_reordered(next)
        {
            return WeightChange::Retrained;
        }
        found.into_iter().max().unwrap_or(WeightChange::None)
    }

    /// Whether most of its rows are out of order. A fault in a few neurons leaves the rest alone.
    fn is_last_layer_reordered(&self, next: &Self) -> bool {
        match (self.layers.last(), next.layers.last()) {
            (Some(old), Some(new)) if old.size == new.size => {
                median_swaps(&old.rows, &new.rows) > MAX_SWAPS_IF_IN_ORDER
            }
            _ => false,
        }
    }
}

impl LayerSample {
    fn of(values: &[f32], channels: usize) -> Self {
        let row_len = values.len() / channels.max(1);
        let columns = even_positions(row_len, SAMPLED_COLUMNS);
        let mut rows = Vec::new();
        for row in even_positions(channels, SAMPLED_ROWS) {
            let weights = columns.iter().map(|column| values[row * row_len + column]);
            rows.push(weights.collect());
        }
        Self {
            size: [channels, row_len],
            rows,
        }
    }

    fn change_in(&self, next: &Self) -> WeightChange {
        let rows = std::iter::zip(&self.rows, &next.rows);
        let change = rows.map(|(old, new)| change_in_row(old, new)).max();
        if change < Some(WeightChange::Other) {
            return change.unwrap_or(WeightChange::None);
        }
        // A quantiser may also have a step for each input, which keeps the columns in order.
        let columns = [&self.rows, &next.rows].map(|rows| transposed(rows));
        let mut pairs = std::iter::zip(&columns[0], &columns[1]);
        if self.rows.len() > 2 && pairs.all(|(old, new)| swaps(old, new) == 0.0) {
            WeightChange::Rounded
        } else if median_swaps(&self.rows, &next.rows) > MIN_SWAPS_IF_UNRELATED {
            WeightChange::Retrained
        } else {
            WeightChange::Other
        }
    }
}

fn change_in_row(old: &[f32], new: &[f32]) -> WeightChange {
    let new = &unscaled(old, new);
    let peak = old.iter().map(|weight| weight.abs()).fold(0.0, f32::max);
    let mut moved = std::iter::zip(old, new)
        .filter(|(old, new)| (*old - *new).abs() > MAX_UNCHANGED_MOVE * peak)
        .peekable();
    if moved.peek().is_none() {
        WeightChange::None
    } else if swaps(old, new) > MAX_SWAPS_IF_IN_ORDER {
        WeightChange::Other
    } else if moved.all(|(_, &new)| new == 0.0) {
        WeightChange::Pruned
    } else {
        WeightChange::Rounded
    }
}

/// The `new` weights without a positive factor that they all have, as a folded normalisation or a
/// temperature gives.
fn unscaled(old: &[f32], new: &[f32]) -> Vec<f32> {
    let kept = std::iter::zip(old, new).filter(|(_, new)| **new != 0.0);
    let products: f32 = kept.clone().map(|(old, new)| old * new).sum();
    let factor = products / kept.map(|(old, _)| old * old).sum::<f32>();
    let factor = if factor.is_normal() {
        factor.abs()
    } else {
        1.0
    };
    new.iter().map(|weight| weight / factor).collect()
}

/// The share of all pairs of weights whose order is reversed.
fn swaps(old: &[f32], new: &[f32]) -> f64 {
    let weights: Vec<(&f32, &f32)> = std::iter::zip(old, new).collect();
    let mut pairs = 0;
    let mut reversed = 0;
    for (position, &(old, new)) in weights.iter().enumerate() {
        for &(other_old, other_new) in &weights[..position] {
            pairs += 1;
            reversed += u32::from((old - other_old) * (new - other_new) < 0.0);
        }
    }
    f64::from(reversed) / f64::from(pairs.max(1))
}

fn median_swaps(old: &[Vec<f32>], new: &[Vec<f32>]) -> f64 {
    let rows = std::iter::zip(old, new);
    crate::stats::median(rows.map(|(old, new)| swaps(old, new))).unwrap_or(0.0)
}

fn transposed(rows: &[Vec<f32>]) -> Vec<Vec<f32>> {
    let width = rows.iter().map(Vec::len).min().unwrap_or(0);
    (0..width)
        .map(|column| rows.iter().map(|row| row[column]).collect())
        .collect()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::Edit;
    use crate::seeding::generator;

    const WIDTH: usize = 40;

    fn random_weights(name: &str) -> Vec<f32> {
        let mut random = generator(0, name);
        let values = (0..WIDTH * WIDTH).map(|_| random.random_range(-1.0..1.0));
        values.collect()
    }

    fn with_noise(weights: &[f32], size: f32) -> Vec<f32> {
        let pairs = weights.iter().zip(random_weights("noise"));
        pairs.map(|(weight, noise)| weight + size * noise).collect()
    }

    fn network(layers: [&[f32]; 2]) -> Graph {
        let mut graph = Graph::default();
        let mut last = graph.push("x", Op::Input, &[], &[1, WIDTH]);
        for (name, values) in ["body", "head"].into_iter().zip(layers) {
            let weights = graph.constant(format!("{name}.w"), values.to_vec(), &[WIDTH, WIDTH]);
            last = graph.push(name, Op::Dense, &[last, weights], &[1, WIDTH]);
        }
        graph
    }

    #[test]
    fn compression_noise_and_training_are_told_apart() {
        let [body, head, other] = ["body", "head", "other"].map(random_weights);
        let model = network([&body, &head]);
        let change = |next: Graph| WeightSample::of(&model).change_in(&WeightSample::of(&next));
        let edited = |edit: Edit| change(model.patched(&[edit]).unwrap());

        let scaled = Vec::from_iter(head.iter().map(|weight| 0.1 * weight));
        assert_eq!(change(network([&body, &scaled])), WeightChange::None);
        assert_eq!(
            edited(Edit::PruneWeights { share: 0.3 }),
            WeightChange::Pruned
        );
        for (bits, per_channel) in [(3, false), (6, true)] {
            let edit = Edit::QuantiseWeights { bits, per_channel };
            assert_eq!(edited(edit), WeightChange::Rounded);
        }
        let noisy = [&body, &head].map(|weights| with_noise(weights, 0.3));
        assert_eq!(change(network([&noisy[0], &noisy[1]])), WeightChange::Other);
        assert_eq!(change(network([&body, &noisy[1]])), WeightChange::Retrained);
        assert_eq!(change(network([&other, &other])), WeightChange::Retrained);
    }
}
