//! Turns a graph into steps over a fixed set of buffers, so that running it allocates nothing.

use std::collections::HashMap;
use std::sync::Arc;

use mutaug_datasets::system::memory::{self, Shortage};
use mutaug_kernels::{Lanes, Linear, Pool};

use super::footprint::{self, TILE_VALUE_BYTES};
use super::walk::{Walk, broadcast_strides};
use crate::model::{Graph, Node, NodeId, Op, Unary, Window};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Buffers are reused as soon as their values have been read.
    Inference,
    InputGradients,
    WeightGradients,
}

/// The tables that a step's kernel needs. Steps of one geometry share them.
#[derive(Clone)]
pub enum Tables {
    None,
    Linear(Arc<Linear>),
    Pool(Arc<Pool>),
    Walk(Arc<Walk>),
}

/// What determines a step's tables: its kind, window, groups, and input and output shapes.
type Geometry = (
    std::mem::Discriminant<Op>,
    Option<Window>,
    Vec<usize>,
    Vec<Vec<usize>>,
);

pub struct Step {
    pub node: NodeId,
    pub tables: Tables,
    /// Whether the step also does the work of the ReLU next to it.
    pub relu: bool,
}

pub struct Plan {
    pub(in crate::engine) nodes: Vec<Node>,
    pub(in crate::engine) steps: Vec<Step>,
    /// Each node's buffer. Reshapes and fused nodes have that of their input; weights have none.
    pub(in crate::engine) slots: Vec<usize>,
    /// For each buffer, whether anyone wants the gradient by it.
    pub(in crate::engine) tracked: Vec<bool>,
    sizes: Vec<usize>,
    inputs: Vec<NodeId>,
}

/// One thread's buffers for one tile.
pub struct Workspace {
    pub(in crate::engine) values: Vec<Vec<Lanes>>,
    pub(in crate::engine) gradients: Vec<Vec<Lanes>>,
    pub(in crate::engine) scratch: Vec<Lanes>,
}

/// The inputs that a node reads as tiles; the others are weights.
pub fn operands(node: &Node) -> &[NodeId] {
    match node.op {
        Op::Conv { .. } | Op::Dense | Op::BatchNorm { .. } | Op::Rewire { .. } => &node.inputs[..1],
        _ => &node.inputs,
    }
}

impl Plan {
    /// Fails if the plan and one workspace do not fit in memory.
    pub fn new(graph: &Graph, outputs: &[NodeId], purpose: Purpose) -> Result<Self> {
        let mut plan = Self::without_tables(graph, outputs, purpose);
        let nodes = &graph.nodes;
        let mut first_of_geometry: HashMap<Geometry, NodeId> = HashMap::new();
        let makers: Vec<Option<NodeId>> = plan
            .steps
            .iter()
            .map(|step| {
                Some(
                    *first_of_geometry
                        .entry(geometry(nodes, &nodes[step.node])?)
                        .or_insert(step.node),
                )
            })
            .collect();
        let table_bytes = first_of_geometry
            .values()
            .map(|&id| footprint::tables(nodes, &nodes[id]));
        memory::require(table_bytes.fold(plan.workspace_bytes(), u64::saturating_add))
            .map_err(|shortage| plan.too_large(shortage, 1))?;

        let shared: HashMap<NodeId, Tables> = first_of_geometry
            .into_values()
            .map(|id| (id, tables(nodes, &nodes[id])))
            .collect();
        for (step, maker) in plan.steps.iter_mut().zip(makers) {
            step.tables = maker.map_or(Tables::None, |maker| shared[&maker].clone());
        }
        Ok(plan)
    }

    fn without_tables(graph: &Graph, outputs: &[NodeId], purpose: Purpose) -> Self {
        let nodes = &graph.nodes;
        let needed = graph.needed_for(outputs);
        let mut readers = vec![Vec::new(); nodes.len()];
        for id in (0..nodes.len()).filter(|&id| needed[id]) {
            operands(&nodes[id])
                .iter()
                .for_each(|&input| readers[input].push(id));
        }
        outputs
            .iter()
            .for_each(|&output| readers[output].push(usize::MAX));

        // `owner` is the node whose buffer holds each node's values.
        let (mut owner, mut relu): (Vec<NodeId>, _) =
            ((0..nodes.len()).collect(), vec![false; nodes.len()]);
        for (id, node) in nodes.iter().enumerate().filter(|(id, _)| needed[*id]) {
            let host = if node.op == Op::Unary(Unary::Relu) {
                relu_host(nodes, &readers, id)
            } else {
                None
            };
            host.inspect(|&host| relu[host] = true);
            if host.is_some() || matches!(node.op, Op::Reshape | Op::Dropout { .. }) {
                owner[id] = owner[node.inputs[0]];
            }
        }
        let mut last_use = vec![0; nodes.len()];
        for (id, readers) in readers.iter().enumerate() {
            last_use[owner[id]] = readers
                .iter()
                .copied()
                .fold(last_use[owner[id]], usize::max);
        }

        let inputs: Vec<NodeId> = graph.inputs().collect();
        let mut plan = Self {
            nodes: nodes.clone(),
            steps: Vec::new(),
            slots: vec![usize::MAX; nodes.len()],
            tracked: Vec::new(),
            sizes: Vec::new(),
            inputs,
        };
        let mut free: HashMap<usize, Vec<usize>> = HashMap::new();
        for (id, node) in nodes
            .iter()
            .enumerate()
            .filter(|(id, node)| node.op == Op::Input || !readers[*id].is_empty())
        {
            if owner[id] != id {
                plan.slots[id] = plan.slots[owner[id]];
                continue;
            }
            let tracked = match (purpose, &node.op) {
                (Purpose::Inference, _) => false,
                (_, Op::Input) => purpose == Purpose::InputGradients,
                (Purpose::WeightGradients, _)
                    if node.constant().is_some() || operands(node).len() < node.inputs.len() =>
                {
                    true
                }
                _ => {
                    last_use[id] == usize::MAX
                        || operands(node)
                            .iter()
                            .any(|&input| plan.tracked[plan.slots[input]])
                }
            };
            // Inputs are filled before the first step, so they cannot wait for a buffer to come free.
            let reused = if node.op == Op::Input {
                None
            } else {
                free.get_mut(&node.size()).and_then(Vec::pop)
            };
            plan.slots[id] = reused.unwrap_or_else(|| {
                plan.sizes.push(node.size());
                plan.tracked.push(tracked);
                plan.sizes.len() - 1
            });
            if node.op != Op::Input {
                plan.steps.push(Step {
                    node: id,
                    tables: Tables::None,
                    relu: relu[id],
                });
            }
            for &input in operands(node) {
                if purpose == Purpose::Inference && last_use[owner[input]] == id {
                    last_use[owner[input]] = usize::MAX;
                    free.entry(nodes[input].size())
                        .or_default()
                        .push(plan.slots[input]);
                }
            }
        }
        plan
    }

    /// `count` new workspaces, if they fit in memory.
    pub fn workspaces(&self, count: usize) -> Result<Vec<Workspace>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.workspace_bytes().saturating_mul(count as u64);
        memory::allocate(bytes, || (0..count).map(|_| self.workspace()).collect())
            .map_err(|shortage| self.too_large(shortage, count))
    }

    fn workspace_bytes(&self) -> u64 {
        let values: u64 = self
            .sizes
            .iter()
            .zip(&self.tracked)
            .map(|(&size, &tracked)| size as u64 * (1 + u64::from(tracked)))
            .sum();
        let scratch = self
            .steps
            .iter()
            .map(|step| footprint::scratch(&self.nodes, &self.nodes[step.node]))
            .max();
        (values * TILE_VALUE_BYTES).saturating_add(scratch.unwrap_or(0))
    }

    fn too_large(&self, shortage: Shortage, workspaces: usize) -> Error {
        let cost = |node: &&Node| {
            let own = node.size() as u64 * TILE_VALUE_BYTES;
            own.max(footprint::tables(&self.nodes, node))
                .max(footprint::scratch(&self.nodes, node))
        };
        let largest = self
            .steps
            .iter()
            .map(|step| &self.nodes[step.node])
            .max_by_key(cost);
        let cause = largest.map(|node| {
            format!(
                ". Its largest step is {:?}, of shape {:?}",
                node.name, node.shape
            )
        });
        let fewer = if workspaces > 1 {
            "fewer --threads, smaller batches in training, "
        } else {
            ""
        };
        Error::Input(format!(
            "the network {shortage}{}; use {fewer}a smaller network or smaller images, or more memory",
            cause.unwrap_or_default()
        ))
    }

    pub fn workspace(&self) -> Workspace {
        let buffer = |size: usize| vec![Lanes::ZERO; size];
        let gradients = self
            .sizes
            .iter()
            .zip(&self.tracked)
            .map(|(&size, &tracked)| buffer(if tracked { size } else { 0 }));
        Workspace {
            values: self.sizes.iter().copied().map(buffer).collect(),
            gradients: gradients.collect(),
            scratch: Vec::new(),
        }
    }

    pub fn inputs(&self) -> &[NodeId] {
        &self.inputs
    }

    pub fn input_size(&self) -> usize {
        self.inputs
            .iter()
            .map(|&input| self.nodes[input].size())
            .sum()
    }

    pub fn value<'a>(&self, workspace: &'a Workspace, node: NodeId) -> &'a [Lanes] {
        &workspace.values[self.slots[node]]
    }

    pub fn value_mut<'a>(&self, workspace: &'a mut Workspace, node: NodeId) -> &'a mut [Lanes] {
        &mut workspace.values[self.slots[node]]
    }

    pub fn gradient_mut<'a>(&self, workspace: &'a mut Workspace, node: NodeId) -> &'a mut [Lanes] {
        &mut workspace.gradients[self.slots[node]]
    }

    pub fn clear_gradients(&self, workspace: &mut Workspace) {
        workspace
            .gradients
            .iter_mut()
            .for_each(|gradient| gradient.fill(Lanes::ZERO));
    }
}

/// The step that can do a ReLU's work: the pooling after it, which has fewer values to clip, or the
/// linear layer before it.
fn relu_host(nodes: &[Node], readers: &[Vec<NodeId>], relu: NodeId) -> Option<NodeId> {
    let source = nodes[relu].inputs[0];
    match readers[relu][..] {
        [pool]
            if nodes
                .get(pool)
                .is_some_and(|node| matches!(node.op, Op::MaxPool(_))) =>
        {
            Some(pool)
        }
        _ => (readers[source].len() == 1
            && matches!(nodes[source].op, Op::Conv { .. } | Op::Dense))
        .then_some(source),
    }
}

/// Nothing for a step without tables.
fn geometry(nodes: &[Node], node: &Node) -> Option<Geometry> {
    let (window, extra) = match &node.op {
        Op::Conv { window, groups } => (Some(*window), vec![*groups]),
        Op::MaxPool(window) | Op::AveragePool(window) => (Some(*window), Vec::new()),
        Op::Transpose { order } => (None, order.clone()),
        Op::Dense | Op::Binary(_) => (None, Vec::new()),
        _ => return None,
    };
    let shapes = operands(node)
        .iter()
        .map(|&input| &nodes[input].shape)
        .chain([&node.shape])
        .cloned()
        .collect();
    Some((std::mem::discriminant(&node.op), window, extra, shapes))
}

fn tables(nodes: &[Node], node: &Node) -> Tables {
    let (input, rank) = (&nodes[node.inputs[0]].shape, node.shape.len());
    match &node.op {
        Op::Conv { window, groups } => Tables::Linear(
            Linear::conv(
                [input[1], input[2], input[3]],
                node.shape[1],
                *groups,
                window,
            )
            .into(),
        ),
        Op::Dense => Tables::Linear(
            Linear::dense(
                node.around(rank - 1)[0],
                input[input.len() - 1],
                node.shape[rank - 1],
            )
            .into(),
        ),
        Op::MaxPool(window) | Op::AveragePool(window) => {
            Tables::Pool(Pool::new([input[2], input[3]], window).into())
        }
        Op::Transpose { order } => {
            let strides = broadcast_strides(input, rank);
            let moved: Vec<usize> = order.iter().map(|&axis| strides[axis]).collect();
            Tables::Walk(Walk::new(&node.shape, [&moved, &moved]).into())
        }
        _ => {
            let [a, b] = [0, 1].map(|nth| broadcast_strides(&nodes[node.inputs[nth]].shape, rank));
            Tables::Walk(Walk::new(&node.shape, [&a, &b]).into())
        }
    }
}
