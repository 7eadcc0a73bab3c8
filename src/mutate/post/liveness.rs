//! How strongly images excite each neuron. A fault in a silent neuron changes nothing.

use std::collections::BTreeSet;

use super::layers::{Layer, Site};
use super::mutant::Mutant;
use crate::Result;
use crate::engine::Engine;
use crate::model::{Edit, Graph, NodeId, Op, Reduction, Unary};

/// For each unit of each site, whether it is ever active on `inputs`. Time steps always are.
pub fn liveness(
    engine: &Engine,
    graph: &Graph,
    sites: &[Site],
    inputs: &[f32],
) -> Result<Vec<Vec<bool>>> {
    let mut active = Vec::new();
    if let Some(peaks) = Peaks::of(graph, sites, Unary::Abs) {
        active.resize(peaks.graph.output_size(), false);
        let outputs = engine.load(&[peaks.graph])?.forward(inputs)?;
        for image in 0..outputs.images() {
            for (active, &peak) in active.iter_mut().zip(outputs.image(image)) {
                *active |= peak > 0.0;
            }
        }
    }
    let mut neurons = active.into_iter();
    let mut live = Vec::new();
    for site in sites {
        live.push(match site {
            Site::Layer(layer) => neurons.by_ref().take(layer.neurons).collect(),
            Site::Recurrent { .. } => vec![true; site.units()],
        });
    }
    Ok(live)
}

/// The model, with the peak of each neuron as its outputs.
pub struct Peaks<'a> {
    pub graph: Graph,
    /// Each with the position of its first neuron among those outputs.
    layers: Vec<(&'a Layer, usize)>,
}

impl<'a> Peaks<'a> {
    /// A peak is the largest `measure` of a neuron's values. Nothing if the model has no convolution
    /// or dense layer.
    pub fn of(model: &Graph, sites: &'a [Site], measure: Unary) -> Option<Self> {
        let mut graph = model.clone();
        let (mut layers, mut peaks, mut count) = (Vec::new(), Vec::new(), 0);
        for site in sites {
            if let Site::Layer(layer) = site {
                peaks.push(push_peaks(&mut graph, layer, measure));
                layers.push((layer, count));
                count += layer.neurons;
            }
        }
        graph.push("", Op::Concat { axis: 1 }, &peaks, &[1, count, 1]);
        (count > 0).then_some(Self { graph, layers })
    }

    /// The outputs for the neurons that a `mutant` rewires or whose weights it shuffles.
    pub fn neurons_of(&self, mutant: &Mutant) -> BTreeSet<usize> {
        let mut outputs = BTreeSet::new();
        for edit in &mutant.edits {
            let (name, neurons) = match edit {
                Edit::ShuffleWeights { weights, rows, .. } => (weights, rows.clone()),
                Edit::Rewire { after, neurons, .. } => {
                    (after, neurons.iter().map(|wire| wire.neuron).collect())
                }
                _ => continue,
            };
            let owner = self.layers.iter().find(|(layer, _)| {
                let nodes = [layer.weights, layer.summed, layer.output];
                nodes
                    .iter()
                    .any(|&node| self.graph.nodes[node].name == *name)
            });
            if let Some((layer, first)) = owner {
                let own = neurons.into_iter().filter(|&neuron| neuron < layer.neurons);
                outputs.extend(own.map(|neuron| first + neuron));
            }
        }
        outputs
    }
}

/// Adds a node of shape `[1, neurons, 1]` that holds the peak of each neuron.
fn push_peaks(probe: &mut Graph, layer: &Layer, measure: Unary) -> NodeId {
    let mut shape = probe.nodes[layer.output].around(layer.axis);
    let mut node = probe.push("", Op::Reshape, &[layer.output], &shape);
    node = probe.push("", Op::Unary(measure), &[node], &shape);
    for axis in [2, 0] {
        shape[axis] = 1;
        let kind = Reduction::Max;
        node = probe.push("", Op::Reduce { kind, axis }, &[node], &shape);
    }
    node
}
