//! Healthy and faulty graphs that run on the same images, each side with a loss of its own.

use super::device::{Engine, Place};
use super::ensemble::{Backend, Ensemble};
use super::matching::shared_nodes;
use super::on_burn::OnBurn;
use super::outputs::{Loss, Outputs, Upstream, WithGradients};
use crate::Result;
use crate::model::Graph;

/// In its outputs, the faulty members follow the healthy ones.
pub struct Sides {
    arrangement: Arrangement,
    /// Both sides, if they go backward apart. One read-back then serves a forward pass of both.
    forward_together: Option<Ensemble>,
    healthy_members: usize,
    output_size: usize,
}

enum Arrangement {
    /// The layers before a fault run forward once for both sides.
    Joined(Ensemble),
    /// The healthy side, and then the faulty one if there is one.
    Apart(Vec<Ensemble>),
}

/// The preprocessed images of both sides.
#[derive(Clone, Copy)]
pub struct SideInputs<'a> {
    pub healthy: &'a [f32],
    /// Given if, and only if, the sides were loaded for different inputs.
    pub faulty: Option<&'a [f32]>,
}

impl SideInputs<'_> {
    fn of_each(&self) -> [&[f32]; 2] {
        [self.healthy, self.faulty.unwrap_or(self.healthy)]
    }
}

impl Engine {
    pub fn load_sides(
        &self,
        healthy: &[Graph],
        faulty: &[Graph],
        same_inputs: bool,
    ) -> Result<Sides> {
        let share_layers = same_inputs
            && match faulty {
                [] => false,
                [_] => true,
                [first, ..] => shares_a_layer(&healthy[0], first),
            };
        // burn can go backward through a graph only once. Sides that have no layer in common would
        // take twice the memory if they were joined, and gain nothing.
        let is_joined = matches!(self.present_place(), Place::Cpu(_))
            && share_layers
            && shares_a_layer(&healthy[0], &faulty[0]);
        let arrangement = if is_joined {
            Arrangement::Joined(self.load(&[healthy, faulty].concat())?)
        } else {
            let sides = [healthy, faulty]
                .into_iter()
                .filter(|side| !side.is_empty());
            Arrangement::Apart(sides.map(|side| self.load(side)).collect::<Result<_>>()?)
        };
        let is_apart_on_burn = matches!(self.present_place(), Place::Burn(_)) && share_layers;
        let forward_together = is_apart_on_burn.then(|| self.load(&[healthy, faulty].concat()));
        Ok(Sides {
            arrangement,
            forward_together: forward_together.transpose()?,
            healthy_members: healthy.len(),
            output_size: healthy[0].output_size(),
        })
    }
}

impl Sides {
    pub fn batch_size(&self) -> usize {
        match &self.arrangement {
            Arrangement::Joined(both) => both.batch_size(),
            Arrangement::Apart(sides) => sides[0].batch_size(),
        }
    }

    pub fn forward(&self, inputs: SideInputs) -> Result<Outputs> {
        let sides = match (&self.arrangement, &self.forward_together) {
            (Arrangement::Joined(both), _) | (_, Some(both)) => {
                return both.forward(inputs.healthy);
            }
            (Arrangement::Apart(sides), None) => sides,
        };
        let [healthy, faulty] = inputs.of_each();
        let outputs = sides[0].forward(healthy)?;
        match sides.get(1) {
            Some(side) => Ok(Outputs::joined(&[outputs, side.forward(faulty)?])),
            None => Ok(outputs),
        }
    }

    /// The outputs, and for each side that there is, the gradient of its loss by its inputs. Each
    /// of the `losses` sees only the outputs of its own side. `earlier` is as in [`Loss`].
    pub fn input_gradients(
        &self,
        inputs: SideInputs,
        losses: [Upstream; 2],
        earlier: Option<&Outputs>,
    ) -> Result<(Outputs, Vec<Vec<f32>>)> {
        let sides = match &self.arrangement {
            Arrangement::Joined(both) => {
                return self.joined_gradients(both, inputs.healthy, losses);
            }
            Arrangement::Apart(sides) => sides,
        };
        let earlier = earlier.map(|outputs| outputs.split(self.healthy_members));
        let losses = [0, 1].map(|side| Loss {
            upstream: losses[side],
            earlier: earlier.as_ref().map(|sides| &sides[side]),
        });
        let results = match gradients_on_burn(sides, inputs, losses)? {
            Some(results) => results,
            None => (sides.iter().zip(inputs.of_each()).zip(losses))
                .map(|((side, inputs), loss)| side.input_gradients(inputs, loss.upstream))
                .collect::<Result<_>>()?,
        };
        let (outputs, gradients): (Vec<Outputs>, _) = results.into_iter().unzip();
        Ok((Outputs::joined(&outputs), gradients))
    }

    fn joined_gradients(
        &self,
        both: &Ensemble,
        inputs: &[f32],
        [healthy, faulty]: [Upstream; 2],
    ) -> Result<(Outputs, Vec<Vec<f32>>)> {
        let split = self.healthy_members * self.output_size;
        let losses: [Upstream; 2] = [
            &|image, outputs, gradient| healthy(image, &outputs[..split], &mut gradient[..split]),
            &|image, outputs, gradient| faulty(image, &outputs[split..], &mut gradient[split..]),
        ];
        both.gradients_on_cpu(inputs, &losses)
    }
}

/// Whether any linear layer has the same weights in both. A rounded copy has no such layer, and
/// a retrained instance only if its backbone is frozen.
fn shares_a_layer(base: &Graph, variant: &Graph) -> bool {
    let shared = shared_nodes(base, variant);
    let mut nodes = variant.nodes.iter();
    nodes.any(|node| node.op.is_linear() && shared[node.inputs[1]].is_some())
}

/// `None` unless the `sides` are on one of burn's devices, and fit there.
fn gradients_on_burn(
    sides: &[Ensemble],
    inputs: SideInputs,
    losses: [Loss; 2],
) -> Result<Option<Vec<WithGradients>>> {
    let mut on_burn = Vec::new();
    for side in sides {
        match &side.backend {
            Backend::Burn(graphs) => on_burn.push(&**graphs),
            Backend::Cpu(_) => return Ok(None),
        }
    }
    OnBurn::input_gradients(&on_burn, &inputs.of_each(), &losses)
}
