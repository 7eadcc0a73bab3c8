//! Operators on LSTM and GRU layers, after DeepMutation++.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::layers::Site;
use super::{Draw, Drawn};
use crate::model::{Edit, Recurrent, Step};
use crate::mutate::Role;

const TOO_SHORT: &str = "the layer has too few time steps";

impl<'a> Draw<'a> {
    fn recurrent(&self) -> Result<&'a Recurrent, &'static str> {
        match self.site {
            Site::Recurrent { layer, .. } => Ok(layer),
            Site::Layer(_) => Err("it needs an LSTM or GRU layer"),
        }
    }

    /// One of the layer's matrices, its size, and the rows that this role may change.
    fn matrix(&mut self) -> Result<(Arc<str>, usize, Vec<usize>), &'static str> {
        let weights = self
            .recurrent()?
            .weights
            .choose(self.random)
            .and_then(|name| self.graph.find(name));
        let node = &self.graph.nodes[weights.ok_or("the layer has no weights")?];
        Ok((
            node.name.clone(),
            node.size(),
            (usize::from(self.role == Role::HeldOut)..node.shape[0])
                .step_by(2)
                .collect(),
        ))
    }

    fn step(&mut self) -> Result<(usize, &'a Step), &'static str> {
        let steps = &self.recurrent()?.steps;
        self.units
            .choose(self.random)
            .map(|&at| (at, &steps[at]))
            .ok_or(TOO_SHORT)
    }

    fn state(&mut self) -> Result<Arc<str>, &'static str> {
        Ok(state_of(self.step()?.1, self.random.random()))
    }

    fn gate(&mut self) -> Result<Arc<str>, &'static str> {
        Ok(self
            .step()?
            .1
            .gates
            .choose(self.random)
            .ok_or("the layer has no gates")?
            .1
            .clone())
    }

    fn fuzz(&mut self, after: Arc<str>) -> Drawn {
        Ok(Edit::ScaleValues {
            after,
            factor: 1.0,
            deviation: 0.5,
            seed: self.random.random(),
        })
    }
}

fn state_of(step: &Step, prefer_cell: bool) -> Arc<str> {
    step.cell
        .as_ref()
        .filter(|_| prefer_cell)
        .unwrap_or(&step.hidden)
        .clone()
}

fn clear(after: Arc<str>) -> Drawn {
    Ok(Edit::ScaleValues {
        after,
        factor: 0.0,
        deviation: 0.0,
        seed: 0,
    })
}

pub fn fuzz_weights(draw: &mut Draw) -> Drawn {
    let (weights, size, rows) = draw.matrix()?;
    let count = ((size as f32 * draw.strength.share).round() as usize).max(1);
    Ok(Edit::ScaleWeights {
        weights,
        rows,
        count,
        factor: 1.0,
        deviation: 0.5,
        seed: draw.random.random(),
    })
}

pub fn round_weights(draw: &mut Draw) -> Drawn {
    let (weights, _, rows) = draw.matrix()?;
    Ok(Edit::RoundWeights {
        weights,
        rows,
        step: draw.strength.degree,
    })
}

pub fn clear_state(draw: &mut Draw) -> Drawn {
    clear(draw.state()?)
}

pub fn reset_state(draw: &mut Draw) -> Drawn {
    let (at, step) = draw.step()?;
    let earlier = draw.recurrent()?.steps[..at]
        .choose(draw.random)
        .ok_or(TOO_SHORT)?;
    let prefer_cell = draw.random.random();
    Ok(Edit::Replace {
        node: state_of(step, prefer_cell),
        with: state_of(earlier, prefer_cell),
    })
}

pub fn fuzz_state(draw: &mut Draw) -> Drawn {
    draw.state().and_then(|state| draw.fuzz(state))
}

pub fn round_state(draw: &mut Draw) -> Drawn {
    Ok(Edit::RoundValues {
        after: draw.state()?,
        step: draw.strength.degree,
    })
}

pub fn clear_gate(draw: &mut Draw) -> Drawn {
    clear(draw.gate()?)
}

pub fn fuzz_gate(draw: &mut Draw) -> Drawn {
    draw.gate().and_then(|gate| draw.fuzz(gate))
}

pub fn round_gate(draw: &mut Draw) -> Drawn {
    Ok(Edit::RoundValues {
        after: draw.gate()?,
        step: draw.strength.degree,
    })
}
