//! Operators on LSTM and GRU layers, after DeepMutation++.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::draw::{Draw, TOO_FEW_STEPS};
use super::fault::{Fault, Misfit};
use super::feed_forward::FUZZ_DEVIATION;
use crate::model::{Edit, Step};

pub fn fuzz_weights(draw: &mut Draw) -> Result<Fault, Misfit> {
    let matrix = draw.pick_matrix()?;
    Ok(draw.scale_weights(matrix, 1.0, FUZZ_DEVIATION))
}

pub fn round_weights(draw: &mut Draw) -> Result<Fault, Misfit> {
    let matrix = draw.pick_matrix()?;
    Ok(Fault(Edit::RoundWeights {
        weights: matrix.tensor.name.clone(),
        rows: matrix.rows,
        step: draw.strength().degree(),
    }))
}

pub fn clear_state(draw: &mut Draw) -> Result<Fault, Misfit> {
    Ok(clear(pick_state(draw)?))
}

/// Puts the state of an earlier step in the place of a later one.
pub fn reset_state(draw: &mut Draw) -> Result<Fault, Misfit> {
    let steps = &draw.recurrent()?.steps;
    let later = draw.pick_step()?;
    let earlier = steps[..later]
        .choose(draw.random())
        .ok_or(Misfit::new(TOO_FEW_STEPS))?;
    let prefer_cell = draw.random().random();
    Ok(Fault(Edit::Replace {
        node: state_of(&steps[later], prefer_cell),
        with: state_of(earlier, prefer_cell),
    }))
}

pub fn fuzz_state(draw: &mut Draw) -> Result<Fault, Misfit> {
    let state = pick_state(draw)?;
    Ok(fuzz(draw, state))
}

pub fn round_state(draw: &mut Draw) -> Result<Fault, Misfit> {
    let state = pick_state(draw)?;
    Ok(round(draw, state))
}

pub fn clear_gate(draw: &mut Draw) -> Result<Fault, Misfit> {
    Ok(clear(pick_gate(draw)?))
}

pub fn fuzz_gate(draw: &mut Draw) -> Result<Fault, Misfit> {
    let gate = pick_gate(draw)?;
    Ok(fuzz(draw, gate))
}

pub fn round_gate(draw: &mut Draw) -> Result<Fault, Misfit> {
    let gate = pick_gate(draw)?;
    Ok(round(draw, gate))
}

/// The name of the hidden state or of the cell state at one time step.
fn pick_state(draw: &mut Draw) -> Result<Arc<str>, Misfit> {
    let step = &draw.recurrent()?.steps[draw.pick_step()?];
    let prefer_cell = draw.random().random();
    Ok(state_of(step, prefer_cell))
}

/// The name of one gate at one time step.
fn pick_gate(draw: &mut Draw) -> Result<Arc<str>, Misfit> {
    let step = &draw.recurrent()?.steps[draw.pick_step()?];
    let (_, node) = step
        .gates
        .choose(draw.random())
        .ok_or(Misfit::new("the layer has no gates"))?;
    Ok(node.clone())
}

/// A GRU has no cell state, so it always gives the hidden one.
fn state_of(step: &Step, prefer_cell: bool) -> Arc<str> {
    match &step.cell {
        Some(cell) if prefer_cell => cell.clone(),
        _ => step.hidden.clone(),
    }
}

fn clear(node: Arc<str>) -> Fault {
    Fault(Edit::ScaleValues {
        after: node,
        factor: 0.0,
        deviation: 0.0,
        seed: 0,
    })
}

fn fuzz(draw: &mut Draw, node: Arc<str>) -> Fault {
    Fault(Edit::ScaleValues {
        after: node,
        factor: 1.0,
        deviation: FUZZ_DEVIATION,
        seed: draw.random().random(),
    })
}

fn round(draw: &Draw, node: Arc<str>) -> Fault {
    Fault(Edit::RoundValues {
        after: node,
        step: draw.strength().degree(),
    })
}
