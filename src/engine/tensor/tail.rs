//! Behind its fault, a mutant has the model's own layers. That tail is run once for many mutants,
//! with their values side by side.

use crate::engine::matching::is_same_operation;
use crate::model::{Graph, NodeId, Op};

/// Where a variant joins the tail of the base graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Junction {
    /// The first node of the base that belongs to the tail.
    pub start: NodeId,
    /// The number of the variant's nodes that come before the tail.
    pub head_len: usize,
    /// For each node of [`live_before`] the tail, the variant's node in its place.
    pub sources: Vec<NodeId>,
}

impl Junction {
    /// With the longest tail that the two have in common, which may be empty.
    pub fn of(base: &Graph, variant: &Graph) -> Self {
        let start = tail_start(base, variant);
        Self::at(base, variant, start).unwrap_or(Self {
            start: base.nodes.len(),
            head_len: variant.nodes.len(),
            sources: vec![variant.output],
        })
    }

    /// `None` if the variant reads two nodes where the tail reads one.
    fn at(base: &Graph, variant: &Graph, start: NodeId) -> Option<Self> {
        let head_len = variant.nodes.len() - (base.nodes.len() - start);
        let tails = base.nodes[start..].iter().zip(&variant.nodes[head_len..]);
        let reads = tails.flat_map(|(ours, theirs)| ours.inputs.iter().zip(&theirs.inputs));
        let mut source_of = vec![None; start];
        for (&ours, &theirs) in reads.chain([(&base.output, &variant.output)]) {
            if ours >= start {
                if theirs != ours - start + head_len {
                    return None;
                }
            } else if theirs >= head_len || *source_of[ours].get_or_insert(theirs) != theirs {
                return None;
            }
        }
        let sources = live_before(base, start).into_iter().map(|id| source_of[id]);
        Some(Self {
            start,
            head_len,
            sources: sources.collect::<Option<_>>()?,
        })
    }
}

fn tail_start(base: &Graph, variant: &Graph) -> NodeId {
    let mut start = base.nodes.len();
    // The tail cannot reach back to a node that the two graphs read at different distances.
    let mut earliest = 0;
    for (id, (ours, theirs)) in (0..start)
        .rev()
        .zip(base.nodes.iter().rev().zip(variant.nodes.iter().rev()))
    {
        let reads = || ours.inputs.iter().zip(&theirs.inputs);
        let reads_alike = reads().all(|(&a, &b)| {
            let [a, b] = [&base.nodes[a], &variant.nodes[b]];
            let has_constant = a.constant().is_some() || b.constant().is_some();
            a.shape == b.shape && (!has_constant || is_same_operation(a, b))
        });
        let is_same = ours.op != Op::Input
            && is_same_operation(ours, theirs)
            && ours.inputs.len() == theirs.inputs.len();
        if id < earliest || !is_same || !reads_alike {
            break;
        }
        for (&a, &b) in reads() {
            let in_base = (b + base.nodes.len()).saturating_sub(variant.nodes.len());
            if a != in_base {
                earliest = earliest.max(a.max(in_base) + 1);
            }
        }
        start = id;
    }
    start
}

/// The computed nodes before `start` whose values are still needed there.
pub fn live_before(graph: &Graph, start: NodeId) -> Vec<NodeId> {
    let reads = graph.nodes[start..].iter().flat_map(|node| &node.inputs);
    let mut live: Vec<NodeId> = reads.copied().collect();
    live.retain(|&id| graph.nodes[id].constant().is_none());
    live.push(graph.output);
    live.retain(|&id| id < start);
    live.sort_unstable();
    live.dedup();
    live
}
