//! One time step of an LSTM or a GRU.

use std::sync::Arc;

use super::direction::{Direction, Projection, Purpose};
use super::layer::Argument;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::error::Result;
use crate::model::onnx::value::Value;
use crate::model::{Binary, CellKind};

/// The role of each gate of a step, and its value after its activation.
type Gates = Vec<(&'static str, Value)>;

/// What one step hands to the next.
pub struct State {
    pub hidden: Value,
    /// Only an LSTM has a cell state.
    pub cell: Option<Value>,
}

/// The weights that act on the state, and the state after the steps so far.
pub enum Cell {
    Lstm(Lstm),
    Gru(Gru),
}

impl Cell {
    /// The cell before its first step.
    pub fn read(builder: &mut Builder, direction: &Direction) -> Result<Self> {
        match direction.layer.kind {
            CellKind::Lstm => Lstm::read(builder, direction).map(Self::Lstm),
            CellKind::Gru => Gru::read(builder, direction).map(Self::Gru),
        }
    }

    pub fn weight_names(&self) -> Vec<Arc<str>> {
        match self {
            Self::Lstm(lstm) => vec![lstm.to_gates.name.clone()],
            Self::Gru(gru) => vec![gru.to_gates.name.clone(), gru.to_candidate.name.clone()],
        }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Lstm(lstm) => State {
                hidden: lstm.hidden.clone(),
                cell: Some(lstm.cell.clone()),
            },
            Self::Gru(gru) => State {
                hidden: gru.hidden.clone(),
                cell: None,
            },
        }
    }

    /// Moves on to the next state. `input` is this step's input, already projected to all gates.
    pub fn step(
        &mut self,
        builder: &mut Builder,
        direction: &Direction,
        input: &Value,
    ) -> Result<Gates> {
        match self {
            Self::Lstm(lstm) => lstm.step(builder, direction, input),
            Self::Gru(gru) => gru.step(builder, direction, input),
        }
    }
}

pub struct Lstm {
    hidden: Value,
    cell: Value,
    to_gates: Projection,
    /// One for each gate before the candidate, or none at all.
    peepholes: Vec<Value>,
}

impl Lstm {
    // The order in which ONNX stacks the gates.
    const INPUT: usize = 0;
    const OUTPUT: usize = 1;
    const FORGET: usize = 2;
    const CANDIDATE: usize = 3;

    fn read(builder: &mut Builder, direction: &Direction) -> Result<Self> {
        let all_gates = 0..direction.layer.gate_count();
        Ok(Self {
            hidden: direction.initial_state(builder, Argument::InitialHidden)?,
            cell: direction.initial_state(builder, Argument::InitialCell)?,
            to_gates: direction.state_projection(builder, "state", all_gates)?,
            peepholes: direction.peepholes(builder, Self::CANDIDATE)?,
        })
    }

    fn step(
        &mut self,
        builder: &mut Builder,
        direction: &Direction,
        from_input: &Value,
    ) -> Result<Gates> {
        let from_state = self.to_gates.apply(builder, &self.hidden)?;
        let sums = builder.binary(Binary::Add, from_input, &from_state)?;
        let input = self.gate(builder, direction, &sums, Self::INPUT)?;
        let forget = self.gate(builder, direction, &sums, Self::FORGET)?;
        let candidate = self.gate(builder, direction, &sums, Self::CANDIDATE)?;

        let kept = builder.binary(Binary::Mul, &forget, &self.cell)?;
        let added = builder.binary(Binary::Mul, &input, &candidate)?;
        self.cell = builder.binary(Binary::Add, &kept, &added)?;

        // The output gate comes last, because its peephole reads the new cell state.
        let output = self.gate(builder, direction, &sums, Self::OUTPUT)?;
        let activated = builder.unary(direction.activation(Purpose::Output), &self.cell)?;
        self.hidden = builder.binary(Binary::Mul, &output, &activated)?;
        Ok(vec![
            ("input", input),
            ("output", output),
            ("forget", forget),
            ("candidate", candidate),
        ])
    }

    fn gate(
        &self,
        builder: &mut Builder,
        direction: &Direction,
        sums: &Value,
        gate: usize,
    ) -> Result<Value> {
        let mut sum = direction.part_for_gate(builder, sums, gate)?;
        if gate == Self::CANDIDATE {
            return direction.activate(builder, Purpose::Candidate, &sum);
        }
        if let Some(peephole) = self.peepholes.get(gate) {
            let from_cell = builder.binary(Binary::Mul, peephole, &self.cell)?;
            sum = builder.binary(Binary::Add, &sum, &from_cell)?;
        }
        direction.activate(builder, Purpose::Gate, &sum)
    }
}

pub struct Gru {
    hidden: Value,
    /// To the update and reset gates.
    to_gates: Projection,
    to_candidate: Projection,
    /// Whether the reset gate acts on the result of `to_candidate`, and not on its input.
    linear_before_reset: bool,
}

impl Gru {
    // The order in which ONNX stacks the gates.
    const UPDATE: usize = 0;
    const RESET: usize = 1;
    const CANDIDATE: usize = 2;

    fn read(builder: &mut Builder, direction: &Direction) -> Result<Self> {
        let gates = 0..Self::CANDIDATE;
        let candidate = Self::CANDIDATE..Self::CANDIDATE + 1;
        Ok(Self {
            hidden: direction.initial_state(builder, Argument::InitialHidden)?,
            to_gates: direction.state_projection(builder, "state", gates)?,
            to_candidate: direction.state_projection(builder, "candidate", candidate)?,
            linear_before_reset: direction.call.flag("linear_before_reset")?,
        })
    }

    fn step(
        &mut self,
        builder: &mut Builder,
        direction: &Direction,
        from_input: &Value,
    ) -> Result<Gates> {
        let from_state = self.to_gates.apply(builder, &self.hidden)?;
        let for_update = direction.part_for_gate(builder, &from_state, Self::UPDATE)?;
        let for_reset = direction.part_for_gate(builder, &from_state, Self::RESET)?;
        let update = Self::gate(builder, direction, from_input, &for_update, Self::UPDATE)?;
        let reset = Self::gate(builder, direction, from_input, &for_reset, Self::RESET)?;

        let for_candidate = if self.linear_before_reset {
            let projected = self.to_candidate.apply(builder, &self.hidden)?;
            builder.binary(Binary::Mul, &reset, &projected)?
        } else {
            let after_reset = builder.binary(Binary::Mul, &reset, &self.hidden)?;
            self.to_candidate.apply(builder, &after_reset)?
        };
        let candidate = Self::gate(
            builder,
            direction,
            from_input,
            &for_candidate,
            Self::CANDIDATE,
        )?;

        // `(1 - update) * candidate + update * hidden`, with one product less.
        let difference = builder.binary(Binary::Sub, &self.hidden, &candidate)?;
        let kept = builder.binary(Binary::Mul, &update, &difference)?;
        self.hidden = builder.binary(Binary::Add, &candidate, &kept)?;
        Ok(vec![
            ("update", update),
            ("reset", reset),
            ("candidate", candidate),
        ])
    }

    /// `from_input` holds the terms of all gates, and `from_state` that of this gate alone.
    fn gate(
        builder: &mut Builder,
        direction: &Direction,
        from_input: &Value,
        from_state: &Value,
        gate: usize,
    ) -> Result<Value> {
        let own = direction.part_for_gate(builder, from_input, gate)?;
        let sum = builder.binary(Binary::Add, &own, from_state)?;
        let purpose = if gate == Self::CANDIDATE {
            Purpose::Candidate
        } else {
            Purpose::Gate
        };
        direction.activate(builder, purpose, &sum)
    }
}
