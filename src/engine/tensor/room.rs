//! How many members and images fit into a device's memory at once.

use std::collections::HashSet;

use super::value::values_per_image;
use crate::engine::burn_device::BurnDevice;
use crate::model::{Graph, Node};

/// Beyond this, larger batches only cost memory.
const MAX_BATCH_SIZE: usize = 4096;
/// Batches shrink to this size before stacks do.
const SMALL_BATCH_SIZE: usize = 32;
/// An operation's temporaries and the allocator's gaps take about this many times the live values.
const FORWARD_OVERHEAD: usize = 3;
/// A backward pass keeps some of the values, and has gradients beside those.
const BACKWARD_OVERHEAD: usize = 2;

#[derive(Clone, Copy)]
pub enum Pass {
    Forward,
    /// Forward and then backward.
    Gradients,
}

/// All sizes are numbers of values.
pub struct Room {
    /// What the weights leave of the device's memory.
    free: usize,
    buffer: usize,
    members: usize,
    /// These three are for one member and one image.
    live: usize,
    computed: usize,
    largest_value: usize,
    largest_constant: usize,
    outputs: usize,
}

impl Room {
    /// `None` if the weights alone do not fit.
    pub fn new(graphs: &[Graph], device: &BurnDevice) -> Option<Self> {
        let mut seen = HashSet::new();
        let nodes = graphs.iter().flat_map(|graph| &graph.nodes);
        let constants = || graphs.iter().flat_map(Graph::constants);
        let distinct = constants().filter(|values| seen.insert(values.as_ptr()));
        let weights: usize = distinct.map(|values| values.len()).sum();
        let computed = nodes.filter(|node| node.constant().is_none());
        Some(Self {
            free: device.room_beside(weights)?,
            buffer: device.tensor_limit,
            members: graphs.len(),
            live: graphs.iter().map(most_live_values).max()?,
            computed: graphs.iter().map(values_per_image).max()?,
            largest_value: computed.map(Node::size).max()?,
            largest_constant: constants().map(|values| values.len()).max().unwrap_or(1),
            outputs: graphs[0].output_size(),
        })
    }

    /// The most members that may have their constants in one tensor.
    pub fn max_stack(&self) -> usize {
        let by_values = self.max_members(SMALL_BATCH_SIZE, 0);
        by_values.min(self.buffer / self.largest_constant).max(1)
    }

    /// The most images for `members` that run together, while `waiting` values of each are kept.
    pub fn batch_size(&self, pass: Pass, members: usize, waiting: usize) -> usize {
        let per_image = match pass {
            Pass::Forward => waiting + FORWARD_OVERHEAD * self.live * members,
            Pass::Gradients => BACKWARD_OVERHEAD * self.computed * self.members,
        };
        let largest = (self.largest_value * members).max(self.outputs * self.members);
        (self.free / per_image)
            .min(self.buffer / largest)
            .clamp(1, MAX_BATCH_SIZE)
    }

    /// The most members that can run together on this many `images`.
    pub fn max_members(&self, images: usize, waiting: usize) -> usize {
        let per_image = (self.free / images).saturating_sub(waiting);
        let by_memory = per_image / (FORWARD_OVERHEAD * self.live);
        by_memory
            .min(self.buffer / (self.largest_value * images))
            .max(1)
    }
}

/// The most values that a forward pass over one image holds at a time.
fn most_live_values(graph: &Graph) -> usize {
    let mut freed_by = vec![0; graph.nodes.len()];
    let mut live = 0;
    let mut most = 1;
    for (id, (node, readers)) in graph.nodes.iter().zip(graph.readers()).enumerate() {
        if node.constant().is_none() {
            live += node.size();
            freed_by[readers.last().copied().unwrap_or(id)] += node.size();
        }
        most = live.max(most);
        live -= freed_by[id];
    }
    most
}
