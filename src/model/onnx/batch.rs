//! Rewrites a graph whose batch is fixed above 1 as a graph for one image.
//!
//! Exporters write such a batch into reshapes and constants, where it looks like any other length.
//! So we follow it through the graph, and refuse a node that mixes the images or treats them
//! differently.

use std::sync::Arc;

use super::error::{Result, bail};
use super::shape::{strides, with_length};
use super::tensor::Tensor;
use crate::model::{Graph, Node, NodeId, Op};

/// Where the batch is in a tensor: along `axis`, the image changes every `run` slices.
#[derive(Clone, Copy, PartialEq)]
struct BatchAxis {
    axis: usize,
    run: usize,
}

/// For each node, whether it depends on the image.
pub fn depends_on_image(graph: &Graph) -> Vec<bool> {
    let mut depends = Vec::new();
    for node in &graph.nodes {
        let through_input = node.inputs.iter().any(|&input| depends[input]);
        depends.push(node.op == Op::Input || through_input);
    }
    depends
}

/// The same graph for a batch of one. `graph` must be pruned, with its input first.
pub fn for_one_image(graph: Graph) -> Result<Graph> {
    let batch = graph.nodes[0].shape[0];
    if batch == 1 || !has_batch_axis(&graph) {
        return Ok(graph);
    }
    let depends = depends_on_image(&graph);
    let mut rewriter = Rewriter {
        original: &graph,
        single: graph.clone(),
        batch,
        batch_axes: vec![None; graph.nodes.len()],
    };
    for (id, node) in graph.nodes.iter().enumerate() {
        if depends[id] && rewriter.rewrite(id).is_none() {
            bail!(
                "the batch is fixed at {batch}, and node {:?} does not treat its images \
                 separately and alike; export the model with a batch of 1 or an open one",
                node.name
            );
        }
    }
    Ok(rewriter.single)
}

/// With fewer than four axes, the input may be one image that has no batch axis. Its first axis
/// then counts as the batch only if the output starts with the same length.
fn has_batch_axis(graph: &Graph) -> bool {
    let input = &graph.nodes[0].shape;
    let output = &graph.nodes[graph.output].shape;
    input.len() >= 4 || (input.len() >= 2 && output.len() >= 2 && output[0] == input[0])
}

/// Its methods return `None` for a node that does not treat the images separately and alike.
struct Rewriter<'a> {
    original: &'a Graph,
    /// The graph for one image, as far as it has been rewritten.
    single: Graph,
    batch: usize,
    /// Set for each rewritten node that depends on the image.
    batch_axes: Vec<Option<BatchAxis>>,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, id: NodeId) -> Option<()> {
        let node = &self.original.nodes[id];
        let batch_axis = self.batch_axis_of(node)?;
        if matches!(node.op, Op::Binary(_) | Op::Concat { .. } | Op::MatMul) {
            for &input in &node.inputs {
                if self.batch_axes[input].is_none() {
                    self.shrink_operand(input, node, batch_axis)?;
                }
            }
        }
        self.single.nodes[id].shape[batch_axis.axis] /= self.batch;
        self.batch_axes[id] = Some(batch_axis);
        Some(())
    }

    fn batch_axis_of(&self, node: &Node) -> Option<BatchAxis> {
        match node.op {
            Op::Input => return Some(BatchAxis { axis: 0, run: 1 }),
            Op::Reshape => return self.after_reshape(node),
            _ => {}
        }
        let BatchAxis { axis, run } = self.common_to_inputs(node)?;
        let rank = node.shape.len();
        let keeps_images_apart = match &node.op {
            Op::Transpose { order } => {
                let axis = order.iter().position(|&source| source == axis)?;
                return Some(BatchAxis { axis, run });
            }
            Op::Conv { .. } | Op::BatchNorm { .. } => axis == 0,
            Op::MaxPool(_) | Op::AveragePool(_) | Op::MatMul => axis + 2 < rank,
            Op::Dense => axis + 1 < rank,
            Op::Take { axis: along, .. }
            | Op::Concat { axis: along }
            | Op::Reduce { axis: along, .. }
            | Op::Softmax { axis: along, .. }
            | Op::Rewire { axis: along } => *along != axis,
            Op::Input
            | Op::Constant(_)
            | Op::Reshape
            | Op::Dropout { .. }
            | Op::Unary(_)
            | Op::Binary(_) => true,
        };
        keeps_images_apart.then_some(BatchAxis { axis, run })
    }

    /// The first axis of the new shape that holds the whole batch.
    fn after_reshape(&self, node: &Node) -> Option<BatchAxis> {
        let input = node.inputs[0];
        let before = self.batch_axes[input]?;
        // A reshape keeps the distance, in elements, from one image to the next.
        let distance = before.run * strides(&self.original.nodes[input].shape)[before.axis];
        for (axis, stride) in strides(&node.shape).into_iter().enumerate() {
            let span = stride * node.shape[axis];
            if distance.is_multiple_of(stride) && span.is_multiple_of(distance * self.batch) {
                return Some(BatchAxis {
                    axis,
                    run: distance / stride,
                });
            }
        }
        None
    }

    /// Where the inputs that depend on the image have the batch, once they are broadcast.
    fn common_to_inputs(&self, node: &Node) -> Option<BatchAxis> {
        let mut common = None;
        for &input in &node.inputs {
            let Some(BatchAxis { axis, run }) = self.batch_axes[input] else {
                continue;
            };
            let axis = axis + node.shape.len() - self.original.nodes[input].shape.len();
            let found = BatchAxis { axis, run };
            if common.is_some_and(|earlier| earlier != found) {
                return None;
            }
            common = Some(found);
        }
        common
    }

    /// Keeps one image's part of a constant operand of `reader` that spans the batch.
    fn shrink_operand(&mut self, id: NodeId, reader: &Node, batch_axis: BatchAxis) -> Option<()> {
        let operand = &mut self.single.nodes[id];
        let axis = match (batch_axis.axis + operand.shape.len()).checked_sub(reader.shape.len()) {
            Some(axis) if operand.shape[axis] > 1 => axis,
            // It is broadcast over the batch.
            _ => return Some(()),
        };
        let length = reader.shape[batch_axis.axis] / self.batch;
        // A constant that two nodes share has been shrunk by the first, perhaps on another axis.
        if operand.shape[axis] != length * self.batch {
            return None;
        }
        let whole = Tensor::of_floats(operand.constant()?.clone(), &operand.shape);
        let in_operand = BatchAxis { axis, ..batch_axis };
        let first = part_for_image(&whole, in_operand, self.batch, 0)?;
        for image in 1..self.batch {
            if part_for_image(&whole, in_operand, self.batch, image)? != first {
                return None;
            }
        }
        operand.op = Op::Constant(first);
        operand.shape = with_length(&whole.shape, axis, length);
        Some(())
    }
}

/// The values of `whole` that belong to one image of the batch.
fn part_for_image(
    whole: &Tensor,
    BatchAxis { axis, run }: BatchAxis,
    batch: usize,
    image: usize,
) -> Option<Arc<[f32]>> {
    let indices: Vec<_> = (0..whole.shape[axis] / batch)
        .map(|at| (at / run * batch + image) * run + at % run)
        .collect();
    whole.take(axis, &indices).floats().ok().cloned()
}
