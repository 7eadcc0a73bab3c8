//! Which of a graph's values are read, until when, and which can share a buffer.

use super::absorbed::Absorbed;
use super::fusion::Fused;
use crate::model::{Binary, Graph, Node, NodeId, Op, Unary};

/// Stands for the caller among the readers of an output. It reads after every other reader.
pub const CALLER: NodeId = NodeId::MAX;

/// Each field has an entry for every node.
pub struct Usage {
    /// Whether the caller or a needed node reads it as a tile.
    pub is_read: Vec<bool>,
    /// The node whose buffer holds its values.
    pub owner: Vec<NodeId>,
    /// Whether it also does the work of the ReLU next to it.
    pub does_relu: Vec<bool>,
    /// The work of the next node, if it does that too.
    pub absorbed: Vec<Option<Absorbed>>,
    /// The last reader of the buffer that it owns, or 0 if only the caller of an inference reads it.
    pub last_reader: Vec<NodeId>,
}

impl Usage {
    pub fn of(
        graph: &Graph,
        outputs: &[NodeId],
        fused: &[Option<Fused>],
        is_inference: bool,
    ) -> Self {
        let nodes = &graph.nodes;
        let is_needed = graph.needed_for(outputs);
        let needed: Vec<NodeId> = (0..nodes.len()).filter(|&id| is_needed[id]).collect();

        let mut readers = vec![Vec::new(); nodes.len()];
        for &id in &needed {
            for &input in operands(&nodes[id]) {
                readers[input].push(id);
            }
        }
        for &output in outputs {
            readers[output].push(CALLER);
        }

        let mut owner: Vec<NodeId> = (0..nodes.len()).collect();
        let mut does_relu = vec![false; nodes.len()];
        let mut absorbed = vec![None; nodes.len()];
        for &id in &needed {
            let node = &nodes[id];
            if is_inference
                && let Some((layer, work)) = Absorbed::of(nodes, id, fused[id])
                && readers[layer] == [id]
            {
                absorbed[layer] = Some(work);
                owner[id] = layer;
                if let Absorbed::Sum(addend) = work {
                    readers[addend].retain(|&reader| reader != id);
                    readers[addend].push(layer);
                }
            } else if let Some(neighbour) = fuse_relu_into(nodes, &readers, id) {
                does_relu[owner[neighbour]] = true;
                owner[id] = owner[node.inputs[0]];
            } else if matches!(node.op, Op::Reshape | Op::Dropout { .. }) {
                owner[id] = owner[node.inputs[0]];
            }
        }

        let mut last_reader = vec![0; nodes.len()];
        let owners = &owner;
        for (&owner, readers) in owners.iter().zip(&readers) {
            // Without a backward pass, the caller takes each output as soon as it is ready.
            let needs_buffer = |&&reader: &&NodeId| match reader {
                CALLER => !is_inference,
                _ => owners[reader] != owner,
            };
            for &reader in readers.iter().filter(needs_buffer) {
                last_reader[owner] = reader.max(last_reader[owner]);
            }
        }
        Self {
            is_read: readers.iter().map(|readers| !readers.is_empty()).collect(),
            owner,
            does_relu,
            absorbed,
            last_reader,
        }
    }
}

/// The inputs that a node reads as tiles; the others are weights.
pub fn operands(node: &Node) -> &[NodeId] {
    match node.op {
        Op::Conv { .. } | Op::Dense | Op::BatchNorm { .. } | Op::Rewire { .. } => &node.inputs[..1],
        _ => &node.inputs,
    }
}

/// If `id` is a ReLU, the step that can do its work: the pooling after it, which has fewer values
/// to clip, or else the linear layer or the sum before it.
fn fuse_relu_into(nodes: &[Node], readers: &[Vec<NodeId>], id: NodeId) -> Option<NodeId> {
    if nodes[id].op != Op::Unary(Unary::Relu) {
        return None;
    }
    if let [reader] = readers[id][..]
        && reader != CALLER
        && matches!(nodes[reader].op, Op::MaxPool(_))
    {
        return Some(reader);
    }
    let source = nodes[id].inputs[0];
    let is_linear = matches!(
        nodes[source].op,
        Op::Conv { .. } | Op::Dense | Op::Binary(Binary::Add)
    );
    (is_linear && readers[source].len() == 1).then_some(source)
}
