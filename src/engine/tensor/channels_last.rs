//! Rewrites a graph so that its images are `[n, H, W, C]`, which is what burn's convolutions and
//! poolings work on. They then need no copies before and after each layer.

use std::sync::Arc;

use crate::model::{Graph, Node, NodeId, Op};

/// Axis `i` of a channels-last value is this axis of the plain one.
const TO_LAST: [usize; 4] = [0, 2, 3, 1];
/// The reverse.
const TO_FIRST: [usize; 4] = [0, 3, 1, 2];

/// In the result, every convolution, pooling and batch norm of four axes is channels-last. Filters
/// have the shape `[M, kh, kw, C]`, but their values are only reordered when they are uploaded.
pub fn channels_last(graph: &Graph) -> Graph {
    let mut rewriter = Rewriter {
        old: graph,
        new: Graph::default(),
        plain: vec![None; graph.nodes.len()],
        last: vec![None; graph.nodes.len()],
    };
    for (id, node) in graph.nodes.iter().enumerate() {
        if rewriter.goes_last(node) {
            rewriter.last[id] = Some(rewriter.push_last(node));
        } else {
            rewriter.plain[id] = Some(rewriter.push_plain(node));
        }
    }
    rewriter.new.output = rewriter.plain_form(graph.output);
    rewriter.new.pruned()
}

/// Appends the values of filters to `reordered`, in the order of their channels-last `shape`.
pub fn reorder_filters(values: &[f32], shape: &[usize], reordered: &mut Vec<f32>) {
    let area = shape[1] * shape[2];
    for filter in values.chunks_exact(area * shape[3]) {
        for place in 0..area {
            reordered.extend(filter[place..].iter().step_by(area));
        }
    }
}

struct Rewriter<'a> {
    old: &'a Graph,
    new: Graph,
    /// For each old node, the new one that holds its values in either layout, once there is one.
    plain: Vec<Option<NodeId>>,
    last: Vec<Option<NodeId>>,
}

impl Rewriter<'_> {
    fn goes_last(&self, node: &Node) -> bool {
        if node.shape.len() != TO_LAST.len() {
            return false;
        }
        match node.op {
            Op::Conv { .. } | Op::MaxPool(_) | Op::AveragePool(_) | Op::BatchNorm { .. } => true,
            Op::Input | Op::Constant(_) | Op::Dense | Op::MatMul => false,
            Op::Reshape | Op::Transpose { .. } => false,
            _ => node.inputs.iter().any(|&input| self.last[input].is_some()),
        }
    }

    fn push_plain(&mut self, node: &Node) -> NodeId {
        let inputs = Vec::from_iter(node.inputs.iter().map(|&input| self.plain_form(input)));
        self.new
            .push(node.name.clone(), node.op.clone(), &inputs, &node.shape)
    }

    fn push_last(&mut self, node: &Node) -> NodeId {
        let has_weights = matches!(
            node.op,
            Op::Conv { .. } | Op::BatchNorm { .. } | Op::Rewire { .. }
        );
        let mut inputs = Vec::new();
        for (nth, &input) in node.inputs.iter().enumerate() {
            inputs.push(match (&node.op, nth) {
                (Op::Conv { .. }, 1) => self.filters(node, input),
                (_, 1..) if has_weights => self.plain_form(input),
                _ => self.last_form(input),
            });
        }
        let mut op = node.op.clone();
        if let Op::Take { axis, .. }
        | Op::Concat { axis }
        | Op::Reduce { axis, .. }
        | Op::Softmax { axis, .. }
        | Op::Rewire { axis } = &mut op
        {
            *axis = TO_FIRST[*axis];
        }
        let shape = TO_LAST.map(|axis| node.shape[axis]);
        self.new.push(node.name.clone(), op, &inputs, &shape)
    }

    fn filters(&mut self, convolution: &Node, id: NodeId) -> NodeId {
        let weights = &self.old.nodes[id];
        let shape = TO_LAST.map(|axis| weights.shape[axis]);
        let name = derived_name(convolution, "filters");
        self.new.push(name, weights.op.clone(), &[], &shape)
    }

    fn plain_form(&mut self, id: NodeId) -> NodeId {
        match (self.plain[id], self.last[id]) {
            (Some(plain), _) => plain,
            (None, Some(last)) => {
                let name = derived_name(&self.old.nodes[id], "channels first");
                let plain = self.transposed(name, last, TO_FIRST);
                *self.plain[id].insert(plain)
            }
            (None, None) => unreachable!("a node comes after its inputs"),
        }
    }

    fn last_form(&mut self, id: NodeId) -> NodeId {
        if let Some(last) = self.last[id] {
            return last;
        }
        let node = &self.old.nodes[id];
        let mut plain = self.plain_form(id);
        if node.shape.len() < TO_LAST.len() {
            // Broadcasting lines shapes up at their last axes.
            let ones = vec![1; TO_LAST.len() - node.shape.len()];
            let shape = [&ones[..], &node.shape].concat();
            let name = derived_name(node, "four axes");
            plain = self.new.push(name, Op::Reshape, &[plain], &shape);
        }
        let last = self.transposed(derived_name(node, "channels last"), plain, TO_LAST);
        *self.last[id].insert(last)
    }

    fn transposed(&mut self, name: Arc<str>, id: NodeId, order: [usize; 4]) -> NodeId {
        let old_shape = &self.new.nodes[id].shape;
        let shape = order.map(|axis| old_shape[axis]);
        let moves_nothing = order
            .iter()
            .filter(|&&axis| old_shape[axis] > 1)
            .is_sorted();
        let op = if moves_nothing {
            Op::Reshape
        } else {
            let order = order.into();
            Op::Transpose { order }
        };
        self.new.push(name, op, &[id], &shape)
    }
}

fn derived_name(node: &Node, what: &str) -> Arc<str> {
    format!("{}/mutaug/{what}", node.name).into()
}
