//! Graphs that differ in a few neighbouring layers, each with images of its own, in shared launches.
//!
//! The first graph leads, and runs on the images of all. Where another has layers of its own, it
//! takes its images on a detour, and the results replace the leader's.

use std::ops::Range;

use super::stack::{Stack, Values};
use super::tail::{Junction, live_before};
use super::value::{Value, spread};
use crate::engine::matching::shared_nodes;
use crate::model::{NodeId, Op};

/// The leader computes a detour's images too, so a longer one would cost more than it saves.
const MAX_DETOUR_SHARE: f64 = 0.5;

pub struct Convoy<'a> {
    leader: &'a Stack,
    images: usize,
    /// In the order in which they return.
    detours: Vec<Detour<'a>>,
}

struct Detour<'a> {
    stack: &'a Stack,
    images: Range<usize>,
    /// Its first node that the leader lacks.
    start: NodeId,
    /// For each of its nodes, the leader's with the same values.
    shared: Vec<Option<NodeId>>,
    junction: Junction,
}

impl<'a> Convoy<'a> {
    pub fn new(leader: &'a Stack, images: usize) -> Self {
        Self {
            leader,
            images,
            detours: Vec::new(),
        }
    }

    pub fn images(&self) -> usize {
        self.images
    }

    /// Takes in a graph with this many `images`, after the others, and says whether it could.
    pub fn join(&mut self, stack: &'a Stack, images: usize) -> bool {
        let (leader, graph) = (&self.leader.graph, &stack.graph);
        let shared = shared_nodes(leader, graph);
        let has_same_inputs = graph
            .inputs()
            .map(|id| shared[id])
            .eq(leader.inputs().map(Some));
        if !has_same_inputs || graph.output_size() != leader.output_size() {
            return false;
        }
        if shared[graph.output] != Some(leader.output) {
            let junction = Junction::of(leader, graph);
            let is_own =
                |&id: &NodeId| shared[id].is_none() && graph.nodes[id].constant().is_none();
            let head_len = junction.head_len;
            let detour = Detour {
                stack,
                images: self.images..self.images + images,
                start: (0..head_len).find(is_own).unwrap_or(head_len),
                shared,
                junction,
            };
            if !detour.is_worthwhile() {
                return false;
            }
            self.detours.push(detour);
            self.detours.sort_by_key(|detour| detour.junction.start);
        }
        self.images += images;
        true
    }

    /// The output on all `images`.
    pub fn run(&self, images: &Value) -> Value {
        let graph = &self.leader.graph;
        let mut kept = vec![false; graph.nodes.len()];
        for (_, id) in self.detours.iter().flat_map(Detour::taken) {
            kept[id] = true;
        }
        let mut values = self.leader.no_values();
        let mut done = 0;
        for detour in &self.detours {
            let start = detour.junction.start;
            self.leader
                .run(done..start, &mut values, images, &[], &kept);
            done = start;
            let own = detour.run(&values, images);
            let live = live_before(graph, start).into_iter();
            for (id, &source) in live.zip(&detour.junction.sources) {
                if detour.shared[source] != Some(id) {
                    let part = detour.stack.value(source, &own, images);
                    values[id] = values[id].take().map(|all| {
                        let part = spread(part, 1, detour.images.len());
                        let place = [0..1, detour.images.clone(), 0..part.dims()[2]];
                        spread(all, 1, self.images).slice_assign(place, part)
                    });
                }
            }
        }
        let rest = done..graph.nodes.len();
        self.leader.run(rest, &mut values, images, &[], &[]);
        let output = self.leader.value(graph.output, &values, images);
        spread(output, 1, self.images)
    }
}

impl Detour<'_> {
    fn is_worthwhile(&self) -> bool {
        let nodes = &self.stack.graph.nodes;
        let own = &nodes[self.start..self.junction.head_len];
        own.len() as f64 <= MAX_DETOUR_SHARE * nodes.len() as f64
            && own.iter().all(|node| node.op != Op::Input)
            && self.taken().all(|(_, id)| id < self.junction.start)
    }

    /// Its nodes whose values it starts from, each with the leader's.
    fn taken(&self) -> impl Iterator<Item = (NodeId, NodeId)> {
        let live = live_before(&self.stack.graph, self.start).into_iter();
        live.filter_map(|id| Some((id, self.shared[id]?)))
    }

    fn run(&self, of_leader: &Values, images: &Value) -> Values {
        let mut values = self.stack.no_values();
        for (own, id) in self.taken() {
            values[own] = of_leader[id].clone().map(|all| match all.dims()[1] {
                1 => all,
                _ => all.narrow(1, self.images.start, self.images.len()),
            });
        }
        let nodes = self.start..self.junction.head_len;
        self.stack.run(nodes, &mut values, images, &[], &[]);
        values
    }
}
