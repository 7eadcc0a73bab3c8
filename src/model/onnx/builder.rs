//! Adds primitives to a graph, checking their shapes and folding those whose inputs are all known.
//!
//! The engine trusts shapes, so nothing reaches the graph but through here.

use std::sync::Arc;

use super::names::Names;
use super::tensor::{Data, Tensor, broadcast, with_length, with_rank};
use super::{Outcome, limits};
use crate::model::{Binary, Graph, NodeId, Op, Recurrent, Reduction, Unary};

/// What an ONNX value has become.
#[derive(Clone, Debug)]
pub enum Value {
    Known(Tensor),
    Node { id: NodeId, shape: Vec<usize> },
}

impl Value {
    pub fn scalar(value: f32) -> Self {
        Self::Known(Tensor::of_floats([value], &[]))
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Known(Tensor { shape, .. }) | Self::Node { shape, .. } => shape,
        }
    }

    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    pub fn size(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn known(&self) -> Option<&Tensor> {
        match self {
            Self::Known(tensor) => Some(tensor),
            Self::Node { .. } => None,
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Known(tensor)
    }
}

#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    pub recurrent: Vec<Recurrent>,
    pub names: Names,
    /// The name of the ONNX node being lowered, and whether one of our nodes has taken it.
    label: String,
    label_taken: bool,
    first_of_label: NodeId,
    stored: usize,
    derived: usize,
    activations: u64,
}

impl Builder {
    /// Names the nodes that follow after `label`.
    pub fn begin(&mut self, label: &str) {
        (self.label, self.label_taken, self.first_of_label) =
            (label.into(), false, self.graph.nodes.len());
    }

    /// Gives the label itself to `result`, unless a layer has it or `result` is an older node.
    pub fn end(&mut self, result: &Value) {
        if let Value::Node { id, .. } = *result
            && id >= self.first_of_label
            && !self.label_taken
        {
            self.graph.nodes[id].name = self.claim_label().into();
        }
    }

    pub fn claim_label(&mut self) -> String {
        self.label_taken = true;
        self.names.claim(&self.label)
    }

    /// A name that says what part a node plays in the ONNX node being lowered.
    fn name_for(&mut self, role: &str) -> Arc<str> {
        let stem = &self.label[..self.label.floor_char_boundary(200)];
        self.names.fresh(&format!("{stem}/{role}")).into()
    }

    pub fn rename(&mut self, value: &Value, role: &str) -> Outcome<Arc<str>> {
        let id = self.node(value, role)?;
        self.graph.nodes[id].name = self.name_for(role);
        Ok(self.graph.nodes[id].name.clone())
    }

    /// Counts values that are about to be read from the file.
    pub fn store(&mut self, size: usize) -> Outcome<()> {
        self.stored += size;
        if self.stored > limits::WEIGHTS {
            return Err(format!(
                "the model is over the limit of {} weights",
                limits::WEIGHTS
            ));
        }
        limits::check_memory(size as u64 * limits::BYTES_PER_VALUE)
    }

    /// Counts a constant of this shape that is about to be made, and returns its size.
    pub fn allot(&mut self, shape: &[usize]) -> Outcome<usize> {
        let size = limits::size_of(shape)?;
        self.derived += size;
        let allowed = limits::DERIVED_VALUES
            .saturating_add(self.stored.saturating_mul(limits::DERIVED_PER_WEIGHT));
        if self.derived > allowed {
            return Err(format!(
                "the constants computed from this file are over its limit of {allowed} values"
            ));
        }
        limits::check_memory(size as u64 * limits::BYTES_PER_VALUE)?;
        Ok(size)
    }

    /// Appends a node. The caller has checked that its inputs and shape suit `op`.
    pub fn push(&mut self, op: Op, inputs: &[&Value], shape: &[usize]) -> Outcome<Value> {
        let size = limits::size_of(shape)?;
        if size == 0 {
            return Err(format!("a tensor of shape {shape:?} is empty"));
        }
        self.activations += size as u64;
        if self.activations > limits::ACTIVATIONS {
            return Err(format!(
                "the model is over the limit of {} values per image",
                limits::ACTIVATIONS
            ));
        }
        let ids = inputs
            .iter()
            .enumerate()
            .map(|(index, input)| self.node(input, input_role(&op, index)));
        let ids = ids.collect::<Outcome<Vec<_>>>()?;
        if self.graph.nodes.len() >= limits::NODES {
            return Err(format!(
                "the model is over the limit of {} nodes",
                limits::NODES
            ));
        }
        let name = match op {
            Op::Conv { .. } | Op::Dense if !self.label_taken => self.claim_label().into(),
            _ => self.name_for(role(&op)),
        };
        Ok(Value::Node {
            id: self.graph.push(name, op, &ids, shape),
            shape: shape.to_vec(),
        })
    }

    /// Each use of a known tensor gets a node of its own, so that mutating or training one layer
    /// leaves alone another for which the exporter happened to store equal weights.
    fn node(&mut self, value: &Value, role: &str) -> Outcome<NodeId> {
        let tensor = match value {
            Value::Node { id, .. } => return Ok(*id),
            Value::Known(tensor) => tensor,
        };
        let values = tensor.floats()?.clone();
        if self.allot(&tensor.shape)? == 0 {
            return Err(format!("a tensor of shape {:?} is empty", tensor.shape));
        }
        if let Some(value) = values.iter().find(|value| !value.is_finite()) {
            return Err(format!(
                "one of its constants is {value}; weights must be finite"
            ));
        }
        let name = self.name_for(role);
        Ok(self.graph.constant(name, values, &tensor.shape))
    }

    /// `value` as a node, which several others can then share.
    pub fn shared(&mut self, value: &Value, role: &str) -> Outcome<Value> {
        Ok(Value::Node {
            id: self.node(value, role)?,
            shape: value.shape().to_vec(),
        })
    }

    pub fn unary(&mut self, function: Unary, x: &Value) -> Outcome<Value> {
        match x {
            Value::Known(tensor) => self.map(tensor, |value| function.apply(value)),
            _ => self.push(Op::Unary(function), &[x], x.shape()),
        }
    }

    pub fn map(&mut self, tensor: &Tensor, function: impl Fn(f32) -> f32) -> Outcome<Value> {
        self.allot(&tensor.shape)?;
        let values: Arc<[f32]> = tensor
            .floats()?
            .iter()
            .map(|&value| function(value))
            .collect();
        Ok(Tensor::of_floats(values, &tensor.shape).into())
    }

    /// Two known tensors, broadcast to one shape.
    pub fn align(&mut self, a: &Tensor, b: &Tensor) -> Outcome<[Tensor; 2]> {
        let shape = broadcast(&a.shape, &b.shape)?;
        self.allot(&shape)?;
        Ok([a.expand(&shape), b.expand(&shape)])
    }

    pub fn binary(&mut self, function: Binary, a: &Value, b: &Value) -> Outcome<Value> {
        let (Some(left), Some(right)) = (a.known(), b.known()) else {
            return self.push(
                Op::Binary(function),
                &[a, b],
                &broadcast(a.shape(), b.shape())?,
            );
        };
        let [left, right] = self.align(left, right)?;
        let data = match &left.data {
            Data::Float(values) => Data::Float(
                values
                    .iter()
                    .zip(right.floats()?.iter())
                    .map(|(&a, &b)| function.apply(a, b))
                    .collect(),
            ),
            Data::Int(values, element) => {
                let apply = |(&a, &b)| on_integers(function, a, b).map(|value| element.wrap(value));
                let values = values
                    .iter()
                    .zip(right.ints()?.iter())
                    .map(apply)
                    .collect::<Option<_>>();
                Data::Int(
                    values.ok_or("an integer overflows or is divided by zero")?,
                    *element,
                )
            }
        };
        Ok(Tensor {
            shape: left.shape,
            data,
        }
        .into())
    }

    /// `x * factor`, without a node if the factor is 1.
    pub fn scale(&mut self, x: &Value, factor: f32) -> Outcome<Value> {
        if factor == 1.0 {
            Ok(x.clone())
        } else {
            self.binary(Binary::Mul, x, &Value::scalar(factor))
        }
    }

    pub fn reshape(&mut self, x: &Value, shape: &[usize]) -> Outcome<Value> {
        if limits::size_of(shape)? != x.size() {
            return Err(format!(
                "a tensor of shape {:?} cannot be reshaped to {shape:?}",
                x.shape()
            ));
        }
        match x {
            _ if x.shape() == shape => Ok(x.clone()),
            Value::Known(tensor) => Ok(Tensor {
                shape: shape.to_vec(),
                data: tensor.data.clone(),
            }
            .into()),
            Value::Node { id, .. } if self.graph.nodes[*id].op == Op::Reshape => {
                let id = self.graph.nodes[*id].inputs[0];
                self.reshape(
                    &Value::Node {
                        id,
                        shape: self.graph.nodes[id].shape.clone(),
                    },
                    shape,
                )
            }
            _ => self.push(Op::Reshape, &[x], shape),
        }
    }

    /// `order` must hold no axis twice.
    pub fn transpose(&mut self, x: &Value, order: &[usize]) -> Outcome<Value> {
        if order.len() != x.rank() {
            return Err(format!(
                "the axes {order:?} do not suit a tensor of shape {:?}",
                x.shape()
            ));
        }
        let shape: Vec<_> = order.iter().map(|&axis| x.shape()[axis]).collect();
        match x {
            _ if order
                .iter()
                .filter(|&&axis| x.shape()[axis] != 1)
                .is_sorted() =>
            {
                self.reshape(x, &shape)
            }
            Value::Known(tensor) => self.allot(&shape).map(|_| tensor.transpose(order).into()),
            _ => self.push(
                Op::Transpose {
                    order: order.to_vec(),
                },
                &[x],
                &shape,
            ),
        }
    }

    /// The slices at `index(0)` to `index(count - 1)`, which must all be in range.
    pub fn take(
        &mut self,
        x: &Value,
        axis: usize,
        count: usize,
        index: impl Fn(usize) -> usize,
    ) -> Outcome<Value> {
        let shape = with_length(x.shape(), axis, count);
        self.allot(&[count])?;
        let indices: Arc<[usize]> = (0..count).map(index).collect();
        match x {
            _ if indices.iter().copied().eq(0..x.shape()[axis]) => Ok(x.clone()),
            Value::Known(tensor) => self
                .allot(&shape)
                .map(|_| tensor.take(axis, &indices).into()),
            // An empty slice is harmless if all that reads it is a Concat.
            _ if count == 0 => Ok(Tensor::of_floats([], &shape).into()),
            _ => self.push(Op::Take { axis, indices }, &[x], &shape),
        }
    }

    pub fn slice(&mut self, x: &Value, axis: usize, start: usize, count: usize) -> Outcome<Value> {
        self.take(x, axis, count, |index| start + index)
    }

    /// Broadcasts `x` against `shape`.
    pub fn expand(&mut self, x: &Value, shape: &[usize]) -> Outcome<Value> {
        let shape = broadcast(x.shape(), shape)?;
        let mut x = self.reshape(x, &with_rank(x.shape(), shape.len()))?;
        for (axis, &length) in shape.iter().enumerate() {
            if x.shape()[axis] != length {
                x = self.take(&x, axis, length, |_| 0)?;
            }
        }
        Ok(x)
    }

    /// `parts` must not be empty, and `axis` must be one of the first part's.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Outcome<Value> {
        let mut shape = with_length(parts[0].shape(), axis, 0);
        let differs = |part: &&Value| {
            part.rank() != shape.len() || with_length(part.shape(), axis, 0) != shape
        };
        if let Some(part) = parts.iter().find(differs) {
            return Err(format!(
                "the shapes {:?} and {:?} do not join on axis {axis}",
                parts[0].shape(),
                part.shape()
            ));
        }
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        if let Some(known) = parts.iter().map(Value::known).collect::<Option<Vec<_>>>() {
            self.allot(&shape)?;
            return Ok(Tensor::concat(&known, axis, &shape)?.into());
        }
        match parts
            .iter()
            .filter(|part| part.size() > 0)
            .collect::<Vec<_>>()[..]
        {
            [only] => Ok(only.clone()),
            ref parts => self.push(Op::Concat { axis }, parts, &shape),
        }
    }

    /// Leaves `axes` in place with length 1. Neighbouring axes are reduced by one node.
    pub fn reduce(&mut self, kind: Reduction, x: &Value, axes: &[usize]) -> Outcome<Value> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        let mut x = x.clone();
        for run in axes.chunk_by(|a, b| a + 1 == *b) {
            let (axis, end, mut shape) = (run[0], run[0] + run.len(), x.shape().to_vec());
            let merged = [
                &shape[..axis],
                &[shape[axis..end].iter().product()],
                &shape[end..],
            ]
            .concat();
            x = self.reshape(&x, &merged)?;
            if let Some(tensor) = x.known() {
                x = self.reduce_known(kind, tensor, axis)?;
            } else if merged[axis] > 1 {
                x = self.push(
                    Op::Reduce { kind, axis },
                    &[&x],
                    &with_length(&merged, axis, 1),
                )?;
            }
            shape[axis..end].fill(1);
            x = self.reshape(&x, &shape)?;
        }
        Ok(x)
    }

    fn reduce_known(&mut self, kind: Reduction, tensor: &Tensor, axis: usize) -> Outcome<Value> {
        let total = self.fold(
            if kind == Reduction::Max {
                Binary::Max
            } else {
                Binary::Add
            },
            tensor,
            axis,
        )?;
        if kind != Reduction::Mean {
            return Ok(total);
        }
        self.binary(
            Binary::Div,
            &total,
            &Value::scalar(tensor.shape[axis] as f32),
        )
    }

    /// Combines the slices of a known tensor along `axis`.
    pub fn fold(&mut self, function: Binary, tensor: &Tensor, axis: usize) -> Outcome<Value> {
        if self.allot(&tensor.shape)? == 0 {
            return Err(format!("a tensor of shape {:?} is empty", tensor.shape));
        }
        // Halving keeps the number of steps, and the rounding error of a sum, small.
        let (x, length) = (Value::from(tensor.clone()), tensor.shape[axis]);
        if length == 1 {
            return Ok(x);
        }
        let half = length / 2;
        let (front, back) = (
            self.slice(&x, axis, 0, half)?,
            self.slice(&x, axis, half, half)?,
        );
        let parts = [
            self.binary(function, &front, &back)?,
            self.slice(&x, axis, 2 * half, length % 2)?,
        ];
        match self.concat(&parts, axis)? {
            Value::Known(shorter) => self.fold(function, &shorter, axis),
            Value::Node { .. } => unreachable!("operations on known tensors are folded"),
        }
    }

    /// `weights` is `[M, K]`. It and `bias` must be known, or made by [`Self::shared`].
    pub fn dense(&mut self, x: &Value, weights: &Value, bias: Option<&Value>) -> Outcome<Value> {
        match *weights.shape() {
            [units, width]
                if x.shape().last() == Some(&width)
                    && bias.is_none_or(|bias| bias.shape() == [units]) =>
            {
                let inputs: Vec<_> = [x, weights].into_iter().chain(bias).collect();
                self.push(
                    Op::Dense,
                    &inputs,
                    &with_length(x.shape(), x.rank() - 1, units),
                )
            }
            _ => Err(format!(
                "weights of shape {:?} do not suit an input of shape {:?}",
                weights.shape(),
                x.shape()
            )),
        }
    }
}

fn on_integers(function: Binary, a: i64, b: i64) -> Option<i64> {
    match function {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Div => a.checked_div(b),
        Binary::Max => Some(a.max(b)),
        Binary::Min => Some(a.min(b)),
    }
}

fn role(op: &Op) -> &'static str {
    match op {
        Op::Reshape => "reshape",
        Op::Transpose { .. } => "transpose",
        Op::Take { .. } => "take",
        Op::Concat { .. } => "concat",
        Op::Reduce { .. } => "reduce",
        Op::Dense => "dense",
        _ => "part",
    }
}

fn input_role(op: &Op, index: usize) -> &'static str {
    match (op, index) {
        (Op::Conv { .. } | Op::Dense, 1..) => ["weights", "bias"][index - 1],
        (Op::BatchNorm { .. }, 1..) => ["scale", "shift", "mean", "variance"][index - 1],
        _ => "constant",
    }
}
