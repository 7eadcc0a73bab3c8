//! Rewrites a graph whose batch is fixed above 1 as a graph for one image.
//!
//! Exporters bake such a batch into reshapes and constants, where it looks like any other length.
//! So we follow it through the graph, and refuse if a node treats the images differently or mixes them.

use super::Outcome;
use super::tensor::{Tensor, strides, with_length};
use crate::model::{Graph, Node, NodeId, Op};

/// Where the batch is in a tensor: along `axis`, the image changes every `run` slices.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    axis: usize,
    run: usize,
}

/// For each node, whether it depends on the image.
pub fn varying(graph: &Graph) -> Vec<bool> {
    let mut varying = Vec::new();
    for node in &graph.nodes {
        varying.push(node.op == Op::Input || node.inputs.iter().any(|&input| varying[input]));
    }
    varying
}

/// `graph` must be pruned, with its input first.
pub fn for_one_image(graph: Graph) -> Outcome<Graph> {
    let (input, output) = (&graph.nodes[0].shape, &graph.nodes[graph.output].shape);
    let batch = input[0];
    // With fewer than four axes, the input may be one image that has no batch axis.
    let batched = input.len() >= 4 || (input.len() >= 2 && output.len() >= 2 && output[0] == batch);
    if batch == 1 || !batched {
        return Ok(graph);
    }
    let mut single = graph.clone();
    let mut places: Vec<Option<Place>> = Vec::new();
    for (id, (node, varies)) in graph.nodes.iter().zip(varying(&graph)).enumerate() {
        if !varies {
            places.push(None);
            continue;
        }
        let place = follow(&graph, node, &places, batch)
            .filter(|&place| shrink_constants(&mut single, node, &places, place, batch))
            .ok_or_else(|| {
                let cause =
                    format!("the batch is fixed at {batch}, and node {:?} does not treat its images", node.name);
                format!("{cause} separately and alike; export the model with a batch of 1 or an open one")
            })?;
        single.nodes[id].shape[place.axis] /= batch;
        places.push(Some(place));
    }
    Ok(single)
}

/// The place of the batch in `node`, if its images stay apart.
fn follow(graph: &Graph, node: &Node, places: &[Option<Place>], batch: usize) -> Option<Place> {
    let Some(&first) = node.inputs.first() else {
        return Some(Place { axis: 0, run: 1 });
    };
    let rank = node.shape.len();
    if node.op == Op::Reshape {
        let place = places[first]?;
        let apart = place.run * strides(&graph.nodes[first].shape)[place.axis];
        let holds = |&(axis, step): &(usize, usize)| {
            apart.is_multiple_of(step) && (step * node.shape[axis]).is_multiple_of(apart * batch)
        };
        return strides(&node.shape)
            .into_iter()
            .enumerate()
            .find(holds)
            .map(|(axis, step)| Place {
                axis,
                run: apart / step,
            });
    }
    let aligned = |&input: &NodeId| {
        places[input].map(|place| Place {
            axis: place.axis + rank - graph.nodes[input].shape.len(),
            ..place
        })
    };
    let mut inputs = node.inputs.iter().filter_map(aligned);
    let place = inputs
        .next()
        .filter(|&place| inputs.all(|other| other == place))?;
    let apart = match &node.op {
        Op::Transpose { order } => {
            return Some(Place {
                axis: order.iter().position(|&axis| axis == place.axis)?,
                ..place
            });
        }
        Op::Conv { .. } | Op::BatchNorm { .. } => place.axis == 0,
        Op::MaxPool(_) | Op::AveragePool(_) | Op::MatMul => place.axis + 2 < rank,
        Op::Dense => place.axis + 1 < rank,
        Op::Take { axis, .. }
        | Op::Concat { axis }
        | Op::Reduce { axis, .. }
        | Op::Softmax { axis, .. }
        | Op::Rewire { axis } => *axis != place.axis,
        Op::Input
        | Op::Constant(_)
        | Op::Reshape
        | Op::Dropout { .. }
        | Op::Unary(_)
        | Op::Binary(_) => true,
    };
    apart.then_some(place)
}

/// Keeps one image's part of each constant operand that spans the batch. False if the parts differ.
fn shrink_constants(
    single: &mut Graph,
    node: &Node,
    places: &[Option<Place>],
    place: Place,
    batch: usize,
) -> bool {
    if !matches!(node.op, Op::Binary(_) | Op::Concat { .. } | Op::MatMul) {
        return true;
    }
    node.inputs
        .iter()
        .filter(|&&input| places[input].is_none())
        .all(|&input| {
            let operand = &mut single.nodes[input];
            let axis = (place.axis + operand.shape.len()).checked_sub(node.shape.len());
            let Some(axis) = axis.filter(|&axis| operand.shape[axis] > 1) else {
                return true;
            };
            let length = node.shape[place.axis] / batch;
            let Some(values) = operand.constant() else {
                return false;
            };
            let whole = Tensor::of_floats(values.clone(), &operand.shape);
            let part = |image: usize| {
                let indices: Vec<_> = (0..length)
                    .map(|at| (at / place.run * batch + image) * place.run + at % place.run)
                    .collect();
                whole.take(axis, &indices).floats().cloned()
            };
            // A constant that two nodes share has been shrunk by the first, perhaps on another axis.
            if operand.shape[axis] != length * batch {
                return false;
            }
            let Ok(first) = part(0) else { return false };
            let alike = (1..batch).all(|image| part(image).is_ok_and(|part| part == first));
            (operand.op, operand.shape) =
                (Op::Constant(first), with_length(&whole.shape, axis, length));
            alike
        })
}
