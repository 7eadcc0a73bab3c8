//! Graphs on the device, arranged so that each launch serves many of them.

use burn_tensor::Tensor;
use rayon::prelude::*;

use super::room::Room;
use super::stack::{Stack, Values, same_structure};
use super::tail::{Junction, live_before};
use super::value::{Value, spread};
use crate::engine::burn_device::BurnDevice;
use crate::model::Graph;

pub struct Loaded {
    /// The first graph, whose values the others read.
    pub base: Stack,
    /// For each of its nodes, whether they do.
    is_read_by_others: Vec<bool>,
    /// In the order in which they join the base's tail.
    heads: Vec<Head>,
    /// The member that each row of the outputs belongs to.
    pub order: Vec<usize>,
}

/// The part of some variants that comes before the base's tail.
struct Head {
    stack: Stack,
    junction: Junction,
}

impl Loaded {
    /// The `graphs` must be channels-last.
    pub fn new(graphs: &[Graph], room: &Room, device: &BurnDevice) -> Self {
        let base = &graphs[0];
        let mut loaded = Self {
            base: Stack::base(base, device),
            is_read_by_others: vec![false; base.nodes.len()],
            heads: Vec::new(),
            order: vec![0],
        };
        let groups = stackable_groups(graphs, room.max_stack());
        let stacks = groups.par_iter().map(|(_, group)| {
            let members: Vec<&Graph> = group.iter().map(|&member| &graphs[member]).collect();
            Stack::variants(base, &members, device)
        });
        let stacks: Vec<Stack> = stacks.collect();
        for ((junction, group), stack) in groups.into_iter().zip(stacks) {
            for id in stack.needs_from_base(junction.head_len, &junction.sources) {
                loaded.is_read_by_others[id] = true;
            }
            loaded.heads.push(Head { stack, junction });
            loaded.order.extend(group);
        }
        loaded
    }

    pub fn largest_stack(&self) -> usize {
        let sizes = self.heads.iter().map(|head| head.stack.members);
        sizes.max().unwrap_or(1)
    }

    /// The number of the base's values for one image that wait for the other graphs.
    pub fn waiting_values(&self) -> usize {
        let nodes = self.base.graph.nodes.iter().zip(&self.is_read_by_others);
        nodes
            .map(|(node, &waits)| node.size() * usize::from(waits))
            .sum()
    }

    /// The outputs of all members, of which at most `max_members` share a tail.
    pub fn run(&self, images: &Value, max_members: usize) -> Value {
        let graph = &self.base.graph;
        let [_, count, _] = images.dims();
        let mut values = self.base.no_values();
        let all = 0..graph.nodes.len();
        self.base
            .run(all, &mut values, images, &[], &self.is_read_by_others);
        let output = self.base.value(graph.output, &values, images);
        let mut outputs = vec![spread(output, 1, count)];
        let mut heads = &self.heads[..];
        while !heads.is_empty() {
            let mut members = 0;
            let fitting = heads.iter().take_while(|head| {
                members += head.stack.members;
                members <= max_members
            });
            let (together, rest) = heads.split_at(fitting.count().max(1));
            outputs.push(self.run_together(together, images, &values));
            heads = rest;
        }
        joined(outputs)
    }

    /// Goes along the base's tail, and takes in each of the `heads` where it joins.
    fn run_together(&self, heads: &[Head], images: &Value, base_values: &Values) -> Value {
        let graph = &self.base.graph;
        let [_, count, _] = images.dims();
        let mut values = self.base.no_values();
        let mut members = 0;
        let mut done = heads[0].junction.start;
        for joining in heads.chunk_by(|a, b| a.junction.start == b.junction.start) {
            let start = joining[0].junction.start;
            self.base.run(done..start, &mut values, images, &[], &[]);
            done = start;

            let live = live_before(graph, start);
            let mut parts: Vec<Vec<Value>> = Vec::new();
            for &id in &live {
                let so_far = values[id].take().map(|value| spread(value, members, count));
                parts.push(Vec::from_iter(so_far));
            }
            for Head { stack, junction } in joining {
                let mut own = stack.no_values();
                stack.run(0..junction.head_len, &mut own, images, base_values, &[]);
                for (parts, &source) in parts.iter_mut().zip(&junction.sources) {
                    let value = stack.value(source, &own, images);
                    parts.push(spread(value, stack.members, count));
                }
                members += stack.members;
            }
            for (id, parts) in live.into_iter().zip(parts) {
                values[id] = Some(joined(parts));
            }
        }
        let rest = done..graph.nodes.len();
        self.base.run(rest, &mut values, images, &[], &[]);
        spread(
            self.base.value(graph.output, &values, images),
            members,
            count,
        )
    }
}

/// The members of all `parts`, without a copy if there is only one.
fn joined(mut parts: Vec<Value>) -> Value {
    match parts.len() {
        1 => parts.remove(0),
        _ => Tensor::cat(parts, 0),
    }
}

/// The positions of all graphs but the first, in groups that can be stacked.
fn stackable_groups(graphs: &[Graph], max_members: usize) -> Vec<(Junction, Vec<usize>)> {
    let mut groups: Vec<(Junction, Vec<usize>)> = Vec::new();
    for (member, graph) in graphs.iter().enumerate().skip(1) {
        let own = Junction::of(&graphs[0], graph);
        let fitting = groups.iter_mut().find(|(junction, group)| {
            *junction == own
                && group.len() < max_members
                && same_structure(&graphs[group[0]], graph)
        });
        match fitting {
            Some((_, group)) => group.push(member),
            None => groups.push((own, vec![member])),
        }
    }
    groups.sort_by_key(|(junction, _)| junction.start);
    groups
}
