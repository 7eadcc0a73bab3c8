//! The weights, initial states and activations of one direction of a recurrent layer.
//!
//! ONNX stacks the weights of all gates, with one row for each unit of each gate. The biases of the
//! state's weights follow those of the input's.

use std::ops::Range;
use std::sync::Arc;

use super::layer::{Argument, Layer, batch_second};
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;
use crate::model::{Recurrent, Unary};

/// What an activation function is for, in the order in which ONNX lists them.
#[derive(Clone, Copy)]
pub enum Purpose {
    Gate,
    Candidate,
    /// Only in an LSTM, where it leads from the cell state to the hidden state.
    Output,
}

/// The weights and bias of a dense layer, as nodes that all steps share.
pub struct Projection {
    /// The name of the node that holds the weights.
    pub name: Arc<str>,
    weights: Value,
    bias: Option<Value>,
}

impl Projection {
    pub fn apply(&self, builder: &mut Builder, x: &Value) -> Result<Value> {
        builder.dense(x, &self.weights, self.bias.as_ref())
    }
}

pub struct Direction<'a> {
    pub call: &'a Call<'a>,
    pub layer: &'a Layer,
    /// 0, or 1 for the second direction of a bidirectional layer.
    index: usize,
    input_weights: Value,
    state_weights: Value,
    biases: Option<Value>,
}

impl<'a> Direction<'a> {
    pub fn read(
        builder: &mut Builder,
        call: &'a Call<'a>,
        layer: &'a Layer,
        index: usize,
    ) -> Result<Self> {
        let rows = layer.gate_count() * layer.units;
        let reader = WeightReader { call, layer, index };
        Ok(Self {
            call,
            layer,
            index,
            input_weights: reader.read(builder, Argument::InputWeights, &[rows, layer.width])?,
            state_weights: reader.read(builder, Argument::StateWeights, &[rows, layer.units])?,
            biases: reader.read_optional(builder, Argument::Biases, &[2 * rows])?,
        })
    }

    pub fn is_reversed(&self) -> bool {
        self.layer.reversed[self.index]
    }

    pub fn name(&self) -> Arc<str> {
        let suffix = if self.index == 0 {
            ""
        } else {
            Recurrent::REVERSE_SUFFIX
        };
        format!("{}{suffix}", self.layer.name).into()
    }

    /// What the roles in the names of its nodes start with.
    pub fn prefix(&self) -> &'static str {
        if self.index == 0 { "" } else { "reverse/" }
    }

    /// From the layer's input to all gates.
    pub fn input_projection(&self, builder: &mut Builder) -> Result<Projection> {
        let gates = 0..self.layer.gate_count();
        self.projection(builder, "input", &self.input_weights, gates.clone(), gates)
    }

    /// From the hidden state to the given gates.
    pub fn state_projection(
        &self,
        builder: &mut Builder,
        role: &str,
        gates: Range<usize>,
    ) -> Result<Projection> {
        let offset = self.layer.gate_count();
        let bias_gates = offset + gates.start..offset + gates.end;
        self.projection(builder, role, &self.state_weights, gates, bias_gates)
    }

    /// An LSTM's weights from the cell state to each of its first `count` gates, if it has any.
    pub fn peepholes(&self, builder: &mut Builder, count: usize) -> Result<Vec<Value>> {
        let reader = WeightReader {
            call: self.call,
            layer: self.layer,
            index: self.index,
        };
        let shape = [count * self.layer.units];
        let mut peepholes = Vec::new();
        if let Some(all) = reader.read_optional(builder, Argument::Peepholes, &shape)? {
            for gate in 0..count {
                peepholes.push(self.shared_rows(builder, &all, gate..gate + 1, "peephole")?);
            }
        }
        Ok(peepholes)
    }

    /// The state before the first step. If it is the same for the whole batch, it is kept once
    /// and left to broadcast.
    pub fn initial_state(&self, builder: &mut Builder, input: Argument) -> Result<Value> {
        let layer = self.layer;
        let units = layer.units;
        let Some(given) = self.call.optional_input(input as usize) else {
            return Ok(Tensor::of_floats(vec![0.0; units], &[1, 1, units]).into());
        };
        let all = batch_second(builder, given, layer.batch_first)?;
        if all.shape() != [layer.reversed.len(), layer.batch, units] {
            bail!(
                "an initial state of shape {:?} does not suit it",
                given.shape()
            );
        }
        let own = builder.slice(&all, 0, self.index, 1)?;
        if let Some(tensor) = own.known() {
            let values = tensor.floats()?;
            if values.chunks(units).all(|row| *row == values[..units]) {
                return builder.slice(&own, 1, 0, 1);
            }
        }
        Ok(own)
    }

    /// One gate's part of a projection's result.
    pub fn part_for_gate(&self, builder: &mut Builder, all: &Value, gate: usize) -> Result<Value> {
        let units = self.layer.units;
        builder.slice(all, 2, gate * units, units)
    }

    pub fn activation(&self, purpose: Purpose) -> Unary {
        self.layer.activations[self.index][purpose as usize]
    }

    /// Clips `x`, if the layer asks for that, and applies an activation function.
    pub fn activate(&self, builder: &mut Builder, purpose: Purpose, x: &Value) -> Result<Value> {
        let clipped = match self.layer.clip {
            Some(max) => builder.unary(Unary::Clip { min: -max, max }, x)?,
            None => x.clone(),
        };
        builder.unary(self.activation(purpose), &clipped)
    }

    fn projection(
        &self,
        builder: &mut Builder,
        role: &str,
        weights: &Value,
        gates: Range<usize>,
        bias_gates: Range<usize>,
    ) -> Result<Projection> {
        let weights = self.shared_rows(builder, weights, gates, role)?;
        let name = builder.rename(&weights, &format!("{}{role}_weights", self.prefix()))?;
        let mut bias = None;
        if let Some(biases) = &self.biases {
            bias = Some(self.shared_rows(builder, biases, bias_gates, &format!("{role}_bias"))?);
        }
        Ok(Projection {
            name,
            weights,
            bias,
        })
    }

    /// The rows of `stacked` for the given gates, as a node.
    fn shared_rows(
        &self,
        builder: &mut Builder,
        stacked: &Value,
        gates: Range<usize>,
        role: &str,
    ) -> Result<Value> {
        let units = self.layer.units;
        let rows = builder.slice(stacked, 0, gates.start * units, gates.len() * units)?;
        builder.shared(&rows, &format!("{}{role}", self.prefix()))
    }
}

/// Takes one direction's part of a constant input, whose first axis runs over the directions.
struct WeightReader<'a> {
    call: &'a Call<'a>,
    layer: &'a Layer,
    index: usize,
}

impl WeightReader<'_> {
    /// `shape` is the one that the part must have.
    fn read(&self, builder: &mut Builder, input: Argument, shape: &[usize]) -> Result<Value> {
        let input = input as usize;
        let all = self.call.known_input(input)?;
        let expected = [&[self.layer.reversed.len()], shape].concat();
        if all.shape() != expected {
            bail!(
                "input {input} has the shape {:?} and needs {expected:?}",
                all.shape()
            );
        }
        let own = builder.slice(all, 0, self.index, 1)?;
        builder.reshape(&own, shape)
    }

    fn read_optional(
        &self,
        builder: &mut Builder,
        input: Argument,
        shape: &[usize],
    ) -> Result<Option<Value>> {
        match self.call.optional_input(input as usize) {
            Some(_) => self.read(builder, input, shape).map(Some),
            None => Ok(None),
        }
    }
}
