//! Unrolls LSTM and GRU layers. States and gates have the shape `[1, batch, units]`.
//!
//! `layer` reads the attributes, `direction` reads the weights and initial states of one direction,
//! and `cell` builds one time step.

mod cell;
mod direction;
mod layer;

use self::cell::{Cell, State};
use self::direction::Direction;
use self::layer::Layer;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::value::Value;
use crate::model::{CellKind, Recurrent, Step};

pub fn lstm(builder: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    call.require_zero("input_forget")?;
    unroll(builder, call, CellKind::Lstm)
}

pub fn gru(builder: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    unroll(builder, call, CellKind::Gru)
}

/// The hidden states of all steps, the last hidden state and, for an LSTM, the last cell state.
fn unroll(builder: &mut Builder, call: &Call, kind: CellKind) -> Result<Vec<Value>> {
    let layer = Layer::read(builder, call, kind)?;
    if layer.x.size() == 0 || layer.x.known().is_some() {
        bail!("its input is empty or constant");
    }
    let mut sequences = Vec::new();
    let mut last_hidden = Vec::new();
    let mut last_cell = Vec::new();
    for index in 0..layer.reversed.len() {
        let direction = Direction::read(builder, call, &layer, index)?;
        let (sequence, last) = unroll_direction(builder, &direction)?;
        sequences.push(sequence);
        last_hidden.push(last.hidden);
        last_cell.extend(last.cell);
    }

    let mut sequence = builder.concat(&sequences, 1)?;
    if layer.batch_first {
        sequence = builder.transpose(&sequence, &[2, 0, 1, 3])?;
    }
    let mut outputs = vec![sequence, join_states(builder, &layer, &last_hidden)?];
    if kind == CellKind::Lstm {
        outputs.push(join_states(builder, &layer, &last_cell)?);
    }
    Ok(outputs)
}

/// Builds all steps of one direction and records them in the builder. Returns their hidden states,
/// as `[steps, 1, batch, units]`, and the state after the step that runs last.
fn unroll_direction(builder: &mut Builder, direction: &Direction) -> Result<(Value, State)> {
    let layer = direction.layer;
    let input_projection = direction.input_projection(builder)?;
    let mut cell = Cell::read(builder, direction)?;
    let mut weights = vec![input_projection.name.clone()];
    weights.extend(cell.weight_names());

    // One product serves the inputs of all steps.
    let projected = input_projection.apply(builder, &layer.x)?;
    let mut steps = Vec::new();
    let mut hidden_states = Vec::new();
    for step in 0..layer.steps {
        let time = if direction.is_reversed() {
            layer.steps - 1 - step
        } else {
            step
        };
        let input = builder.slice(&projected, 0, time, 1)?;
        let gates = cell.step(builder, direction, &input)?;
        let state = cell.state();
        let prefix = format!("{}{step}", direction.prefix());
        steps.push(name_step(builder, &prefix, &state, &gates)?);
        hidden_states.push(state.hidden);
    }
    builder.recurrent.push(Recurrent {
        name: direction.name(),
        kind: layer.kind,
        weights,
        steps,
    });

    if direction.is_reversed() {
        hidden_states.reverse();
    }
    let sequence = builder.concat(&hidden_states, 0)?;
    let sequence = builder.reshape(&sequence, &[layer.steps, 1, layer.batch, layer.units])?;
    Ok((sequence, cell.state()))
}

/// Names the nodes of a step after their roles, so that mutation operators can find them.
fn name_step(
    builder: &mut Builder,
    prefix: &str,
    state: &State,
    gates: &[(&'static str, Value)],
) -> Result<Step> {
    let mut step = Step {
        hidden: builder.rename(&state.hidden, &format!("{prefix}/hidden"))?,
        cell: None,
        gates: Vec::new(),
    };
    if let Some(cell) = &state.cell {
        step.cell = Some(builder.rename(cell, &format!("{prefix}/cell"))?);
    }
    for (role, gate) in gates {
        let name = builder.rename(gate, &format!("{prefix}/{role}"))?;
        step.gates.push((role, name));
    }
    Ok(step)
}

/// Makes one output of a last state from each direction.
fn join_states(builder: &mut Builder, layer: &Layer, states: &[Value]) -> Result<Value> {
    let joined = builder.concat(states, 0)?;
    if layer.batch_first {
        return builder.transpose(&joined, &[1, 0, 2]);
    }
    Ok(joined)
}
