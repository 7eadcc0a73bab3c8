//! A model that is cut in two: the frozen backbone, and the part that is trained again.

use std::collections::BTreeSet;

use super::graph::{Graph, Node, NodeId, Op};
use super::network::{Dim, Model, Port};

/// Stands for the last layer that has weights.
const HEAD: &str = "head";
/// An unknown name is answered with this many layers from the end, where a cut is most likely.
const LAYERS_SHOWN: usize = 6;

/// The layers before a cut. Its features are all values that the later layers read, in one row.
#[derive(Debug)]
pub struct Backbone {
    /// Leads from the image to the features, which are its last node.
    pub graph: Graph,
    /// The model's own layers from the cut on, which take the features.
    pub rest: Model,
    input: Port,
}

impl Backbone {
    /// Cuts `model` before the first node that `layer` names.
    pub fn before(model: &Model, layer: &str) -> Result<Self, String> {
        let whole = model.graph.pruned();
        let cut = first_node_of(&whole, layer).ok_or_else(|| unknown_layer(&whole, layer))?;
        let read = whole.nodes[cut..].iter().flat_map(|node| &node.inputs);
        let earlier: BTreeSet<NodeId> = read.copied().filter(|&id| id < cut).collect();
        let (constants, crossing): (Vec<NodeId>, Vec<NodeId>) = earlier
            .into_iter()
            .partition(|&id| whole.nodes[id].constant().is_some());
        let graph = frozen_graph(&whole, cut, &crossing);
        let input = Port {
            name: "features".into(),
            dims: vec![Dim::Named("batch".into()), Dim::Fixed(graph.output_size())],
        };
        Ok(Self {
            graph,
            rest: Model {
                graph: remaining_graph(&whole, cut, &crossing, &constants),
                input,
                ..model.clone()
            },
            input: model.input.clone(),
        })
    }

    /// The number of features of one image.
    pub fn size(&self) -> usize {
        self.graph.output_size()
    }

    /// The backbone followed by `part`, which takes its features. The frozen weights are shared.
    pub fn followed_by(&self, part: &Model) -> Model {
        let mut graph = self.graph.clone();
        let features = graph.output;
        let offset = graph.nodes.len();
        for node in &part.graph.nodes {
            let name = graph.unused_name(&node.name);
            let inputs = Vec::from_iter(node.inputs.iter().map(|input| input + offset));
            match node.op {
                Op::Input => graph.push(name, Op::Reshape, &[features], &node.shape),
                _ => graph.push(name, node.op.clone(), &inputs, &node.shape),
            };
        }
        graph.output = part.graph.output + offset;
        Model {
            graph,
            input: self.input.clone(),
            ..part.clone()
        }
    }

    /// The part of a `whole` graph that [`Self::followed_by`] has made.
    pub fn part_of(&self, whole: &Graph) -> Graph {
        let offset = self.graph.nodes.len();
        let mut part = Graph::default();
        for node in &whole.nodes[offset..] {
            let (op, inputs) = if node.inputs == [self.graph.output] {
                (Op::Input, Vec::new())
            } else {
                let inputs = node.inputs.iter().map(|input| input - offset);
                (node.op.clone(), inputs.collect())
            };
            part.push(node.name.clone(), op, &inputs, &node.shape);
        }
        part.output = whole.output - offset;
        part
    }
}

/// The nodes before the `cut`, ending in a row that holds the `crossing` ones.
fn frozen_graph(whole: &Graph, cut: NodeId, crossing: &[NodeId]) -> Graph {
    let mut graph = Graph {
        nodes: whole.nodes[..cut].to_vec(),
        output: 0,
    };
    let mut rows = Vec::new();
    for &id in crossing {
        let name = whole.unused_name(&format!("mutaug/frozen {id}"));
        rows.push(graph.push(name, Op::Reshape, &[id], &[1, whole.nodes[id].size()]));
    }
    if rows.len() > 1 {
        let name = whole.unused_name("mutaug/frozen");
        let shape = [1, total_size(whole, crossing)];
        graph.push(name, Op::Concat { axis: 1 }, &rows, &shape);
    }
    graph.pruned()
}

/// The nodes from the `cut` on. They find the `crossing` values in their input, and keep the
/// earlier `constants` that they read.
fn remaining_graph(whole: &Graph, cut: NodeId, crossing: &[NodeId], constants: &[NodeId]) -> Graph {
    let mut graph = Graph::default();
    let size = total_size(whole, crossing);
    let name = whole.unused_name("mutaug/unfrozen");
    let features = graph.push(name, Op::Input, &[], &[1, size]);
    let mut moved = vec![0; whole.nodes.len()];
    let mut start = 0;
    for &id in crossing {
        let node = &whole.nodes[id];
        let name = whole.unused_name(&format!("mutaug/unfrozen {id}"));
        let mut x = features;
        if node.size() < size {
            let indices = (start..start + node.size()).collect();
            let take = Op::Take { axis: 1, indices };
            x = graph.push(format!("{name} row"), take, &[x], &[1, node.size()]);
        }
        if graph.nodes[x].shape != node.shape {
            x = graph.push(name, Op::Reshape, &[x], &node.shape);
        }
        moved[id] = x;
        start += node.size();
    }
    for id in constants.iter().copied().chain(cut..whole.nodes.len()) {
        let node = &whole.nodes[id];
        let inputs = Vec::from_iter(node.inputs.iter().map(|&input| moved[input]));
        moved[id] = graph.push(node.name.clone(), node.op.clone(), &inputs, &node.shape);
    }
    graph.output = moved[whole.output];
    graph
}

fn total_size(graph: &Graph, nodes: &[NodeId]) -> usize {
    nodes.iter().map(|&id| graph.nodes[id].size()).sum()
}

/// Exporters build a node's name from those of its modules, so a part of a name will do. Some
/// number their nodes instead, and then only the weights have the module's name.
fn first_node_of(graph: &Graph, layer: &str) -> Option<NodeId> {
    if layer.eq_ignore_ascii_case(HEAD) {
        return graph.nodes.iter().rposition(|node| node.op.is_linear());
    }
    let first_computed = graph.inputs().next()? + 1;
    let computed =
        (first_computed..graph.nodes.len()).filter(|&id| graph.nodes[id].constant().is_none());
    let wanted = words(layer);
    let has_words = |name: &str| {
        let name = words(name);
        !wanted.is_empty() && name.windows(wanted.len()).any(|part| part == wanted)
    };
    let first = |fits: &dyn Fn(&Node) -> bool| computed.clone().find(|&id| fits(&graph.nodes[id]));
    first(&|node| &*node.name == layer)
        .or_else(|| first(&|node| has_words(&node.name)))
        .or_else(|| first(&|node| node.module.as_deref().is_some_and(has_words)))
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

fn unknown_layer(graph: &Graph, layer: &str) -> String {
    let layers = graph.nodes.iter().filter(|node| node.op.is_linear());
    let names = layers.map(|node| node.module.as_ref().unwrap_or(&node.name));
    let names = Vec::from_iter(names.map(|name| format!("{name:?}")));
    if names.is_empty() {
        return "the model has no convolution or dense layer to train".into();
    }
    let last = &names[names.len().saturating_sub(LAYERS_SHOWN)..];
    format!(
        "the model has no layer called {layer:?}; give `{HEAD}`, or a part of a layer's name. Its \
         last layers are {}",
        last.join(", ")
    )
}
