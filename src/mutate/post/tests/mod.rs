mod built_in;
mod extra;

use std::path::Path;

use super::{Catalogue, Mutant, Operators, Selection, sites};
use crate::Result;
use crate::model::{Edit, Graph, Model, onnx};

const EVERY_OPERATOR: Selection = Selection {
    operators: &[],
    draws: 4,
    subtle: false,
    all_layers: false,
    seed: 0,
};

fn read_model(bytes: &[u8]) -> Model {
    onnx::read_bytes(bytes, Path::new("model.onnx"), &Default::default()).unwrap()
}

fn lenet() -> Model {
    read_model(mutaug_datasets::sample::LENET5)
}

/// The catalogue of a model in which every neuron is live.
fn draw(operators: &Operators, model: &Model, selection: &Selection) -> Result<Catalogue> {
    let sites = sites(model);
    let live: Vec<Vec<bool>> = sites.iter().map(|site| vec![true; site.units()]).collect();
    Catalogue::draw(operators, &model.graph, &sites, &live, selection)
}

fn values_of(graph: &Graph, tensor: &str) -> Vec<f32> {
    let node = &graph.nodes[graph.find(tensor).unwrap()];
    node.constant().unwrap().to_vec()
}

/// The neurons that a mutant's first edit names.
fn touched_neurons(mutant: &Mutant) -> Vec<usize> {
    match &mutant.edits[0] {
        Edit::ScaleWeights { rows, .. } | Edit::ShuffleWeights { rows, .. } => rows.clone(),
        Edit::Rewire { neurons, .. } => neurons.iter().map(|link| link.neuron).collect(),
        _ => Vec::new(),
    }
}
