//! Walks an ONNX graph and lowers the nodes that the chosen output needs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

use super::builder::{Builder, Value};
use super::call::Call;
use super::operators::{self, Rule};
use super::proto::{GraphProto, ModelCensus, ModelProto, NodeProto, TensorProto};
use super::{Outcome, ReadOptions, batch, limits, ports, simplify, storage};
use crate::model::{Graph, Model, Op, Recurrent};

/// `path` is where the bytes came from, if external weights may be read from beside it.
pub fn import(bytes: Bytes, path: Option<&Path>, options: &ReadOptions) -> Outcome<Model> {
    let (source, opset) = parse(bytes)?;
    let output = ports::choose_output(&source, options)?;
    let nodes = schedule(&source, &output.name)?;
    let rules = find_rules(&nodes)?;
    let used = nodes
        .iter()
        .flat_map(|node| &node.input)
        .chain([&output.name])
        .map(String::as_str)
        .collect();
    let declared_input = ports::choose_input(&source, &used)?;
    let (input, shape) = ports::input_port(declared_input, options.image)?;

    let stored = source
        .initializer
        .iter()
        .map(|tensor| (&*tensor.name, tensor))
        .collect();
    let mut walk = Walk {
        builder: Builder::default(),
        values: HashMap::new(),
        stored,
        opset,
        path,
    };
    nodes
        .iter()
        .for_each(|node| walk.builder.names.reserve(label(node)));
    let image = walk.builder.push(Op::Input, &[], &shape)?;
    walk.builder.graph.nodes[0].name = walk.builder.names.fresh(&input.name).into();
    walk.values.insert(&declared_input.name, image);
    for (node, rule) in nodes.iter().zip(rules) {
        walk.lower(node, rule)
            .map_err(|cause| format!("node {:?} ({}): {cause}", label(node), node.op_type))?;
    }
    if output.name == input.name {
        return Err("the model's output is its input, so it computes nothing".into());
    }
    let result = walk.value(&output.name)?;

    let Builder {
        mut graph,
        recurrent,
        ..
    } = walk.builder;
    match result {
        Value::Node { id, .. } if batch::varying(&graph)[id] => graph.output = id,
        _ => return Err("the model's output does not depend on the image".into()),
    }
    let (graph, head) = simplify::simplify(batch::for_one_image(graph.pruned())?);
    let output = ports::output_port(output, &graph.nodes[graph.output].shape);
    Ok(Model {
        recurrent: still_present(recurrent, &graph),
        graph,
        head,
        input,
        output,
    })
}

/// The graph and the version of the standard operators.
pub fn parse(bytes: Bytes) -> Outcome<(GraphProto, i64)> {
    const REMEDY: &str = "export the model to ONNX, or copy the file again";
    if bytes.starts_with(b"version https://git-lfs") {
        return Err("this is a Git LFS pointer, not the model; run `git lfs pull`".into());
    }
    let damaged =
        |cause| format!("this is not an ONNX model, or it is cut short ({cause}); {REMEDY}");
    let census = ModelCensus::decode(bytes.clone())
        .map_err(damaged)?
        .graph
        .unwrap_or_default();
    if [
        &census.node,
        &census.initializer,
        &census.input,
        &census.output,
    ]
    .iter()
    .any(|list| list.len() > limits::NODES)
    {
        return Err(format!(
            "the model is over the limit of {} nodes or tensors",
            limits::NODES
        ));
    }
    if !census.sparse_initializer.is_empty() {
        return Err("sparse weights are not supported; export them as dense tensors".into());
    }
    let model = ModelProto::decode(bytes).map_err(damaged)?;
    let opset = model
        .opset_import
        .iter()
        .find(|opset| operators::is_standard(&opset.domain));
    let (Some(graph), Some(opset)) = (model.graph, opset) else {
        return Err(format!(
            "this is not an ONNX model, or it is cut short (no graph or no opset); {REMEDY}"
        ));
    };
    if !limits::OPSETS.contains(&opset.version) {
        let (oldest, newest) = limits::OPSETS.into_inner();
        return Err(format!(
            "opset {} is not supported; export with one from {oldest} to {newest}",
            opset.version
        ));
    }
    if graph
        .node
        .iter()
        .any(|node| label(node).len() > limits::NAME_BYTES)
    {
        return Err(format!(
            "a node's name is over the limit of {} bytes",
            limits::NAME_BYTES
        ));
    }
    Ok((graph, opset.version))
}

fn label(node: &NodeProto) -> &str {
    [&node.name]
        .into_iter()
        .chain(&node.output)
        .find(|name| !name.is_empty())
        .unwrap_or(&node.op_type)
}

/// The nodes that `output` needs, in the file's order as far as that lets them run.
fn schedule<'a>(graph: &'a GraphProto, output: &str) -> Outcome<Vec<&'a NodeProto>> {
    let mut given: HashSet<&str> = graph
        .initializer
        .iter()
        .map(|tensor| &*tensor.name)
        .collect();
    given.extend(graph.input.iter().map(|input| &*input.name));
    let mut makers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if makers.insert(name.as_str(), index).is_some() || given.contains(name.as_str()) {
                return Err(format!("the value {name:?} is defined twice"));
            }
        }
    }

    let mut needed = BTreeSet::from_iter(makers.get(output).copied());
    let mut pending = Vec::from_iter(needed.iter().copied());
    let mut readers = vec![Vec::new(); graph.node.len()];
    let mut awaited = vec![0usize; graph.node.len()];
    while let Some(index) = pending.pop() {
        for &maker in graph.node[index]
            .input
            .iter()
            .filter_map(|name| makers.get(name.as_str()))
        {
            readers[maker].push(index);
            awaited[index] += 1;
            if needed.insert(maker) {
                pending.push(maker);
            }
        }
    }

    let mut ready: BTreeSet<_> = needed
        .iter()
        .copied()
        .filter(|&index| awaited[index] == 0)
        .collect();
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(&graph.node[index]);
        for &reader in &readers[index] {
            awaited[reader] -= 1;
            if awaited[reader] == 0 {
                ready.insert(reader);
            }
        }
    }
    if order.len() < needed.len() {
        return Err("the graph has a cycle".into());
    }
    Ok(order)
}

fn find_rules(nodes: &[&NodeProto]) -> Outcome<Vec<Rule>> {
    let names = nodes.iter().map(|node| operators::full_name(node));
    let unsupported: BTreeSet<_> = names
        .clone()
        .filter(|name| operators::find(name).is_none())
        .collect();
    if unsupported.is_empty() {
        return Ok(names.filter_map(|name| operators::find(&name)).collect());
    }
    let list: Vec<_> = unsupported
        .iter()
        .map(|name| name.escape_debug().to_string())
        .collect();
    Err(format!(
        "unsupported operators: {}; export the model without them (docs/models.md lists those that are supported)",
        list.join(", ")
    ))
}

struct Walk<'a> {
    builder: Builder,
    values: HashMap<&'a str, Value>,
    stored: HashMap<&'a str, &'a TensorProto>,
    opset: i64,
    path: Option<&'a Path>,
}

impl<'a> Walk<'a> {
    /// Weights are decoded when they are first used.
    fn value(&mut self, name: &'a str) -> Outcome<Value> {
        if let Some(value) = self.values.get(name) {
            return Ok(value.clone());
        }
        let stored = self.stored.get(name).ok_or_else(|| {
            format!("the value {name:?} is not defined, or is a secondary output of its node, which is not supported")
        })?;
        let tensor = limits::shape_of(&stored.dims)
            .and_then(|shape| self.builder.store(shape.iter().product()))
            .and_then(|()| storage::decode(stored, self.path))
            .map_err(|cause| format!("tensor {name:?}: {cause}"))?;
        Ok(self.values.entry(name).or_insert(tensor.into()).clone())
    }

    fn lower(&mut self, node: &'a NodeProto, rule: Rule) -> Outcome<()> {
        let inputs = node
            .input
            .iter()
            .map(|name| (!name.is_empty()).then(|| self.value(name)).transpose());
        let call = Call::new(node, inputs.collect::<Outcome<_>>()?, self.opset, self.path);
        self.builder.begin(label(node));
        let results = match rule {
            Rule::One(rule) => vec![rule(&mut self.builder, &call)?],
            Rule::Many(rule) => rule(&mut self.builder, &call)?,
        };
        call.finish()?;
        if let Some(first) = results.first() {
            self.builder.end(first);
        }
        self.values.extend(
            node.output
                .iter()
                .map(String::as_str)
                .zip(results)
                .filter(|(name, _)| !name.is_empty()),
        );
        Ok(())
    }
}

/// Drops the mentions of nodes that were pruned.
fn still_present(mut layers: Vec<Recurrent>, graph: &Graph) -> Vec<Recurrent> {
    let names: HashSet<_> = graph.nodes.iter().map(|node| &node.name).collect();
    layers.retain_mut(|layer| {
        layer
            .steps
            .retain(|step| step.nodes().all(|node| names.contains(node)));
        !layer.steps.is_empty()
    });
    layers
}
