//! Finds the nodes that an output needs, and an order in which they can run.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::error::{Result, bail};
use super::proto::{GraphProto, NodeProto};

/// The nodes that the `outputs` need, in the file's order as far as that lets them run.
pub fn schedule<'a>(graph: &'a GraphProto, outputs: &[&str]) -> Result<Vec<&'a NodeProto>> {
    let producers = producers(graph)?;

    // Go backwards from the output, and note for each node what it waits for.
    let mut needed = BTreeSet::from_iter(
        outputs
            .iter()
            .filter_map(|name| producers.get(name))
            .copied(),
    );
    let mut pending = Vec::from_iter(needed.iter().copied());
    let mut readers = vec![Vec::new(); graph.node.len()];
    let mut missing_inputs = vec![0usize; graph.node.len()];
    while let Some(index) = pending.pop() {
        for name in &graph.node[index].input {
            let Some(&producer) = producers.get(name.as_str()) else {
                continue;
            };
            readers[producer].push(index);
            missing_inputs[index] += 1;
            if needed.insert(producer) {
                pending.push(producer);
            }
        }
    }

    // Go forwards, always taking the earliest node that has all its inputs.
    let mut ready = needed.clone();
    ready.retain(|&index| missing_inputs[index] == 0);
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(&graph.node[index]);
        for &reader in &readers[index] {
            missing_inputs[reader] -= 1;
            if missing_inputs[reader] == 0 {
                ready.insert(reader);
            }
        }
    }
    if order.len() < needed.len() {
        bail!("the graph has a cycle");
    }
    Ok(order)
}

/// For each value that a node computes, the position of that node in the file.
fn producers(graph: &GraphProto) -> Result<HashMap<&str, usize>> {
    let mut given = HashSet::new();
    given.extend(graph.initializer.iter().map(|tensor| tensor.name.as_str()));
    given.extend(graph.input.iter().map(|input| input.name.as_str()));
    let mut producers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            let earlier = producers.insert(name.as_str(), index);
            if earlier.is_some() || given.contains(name.as_str()) {
                bail!("the value {name:?} is defined twice");
            }
        }
    }
    Ok(producers)
}
