//! Turns an ONNX file into a [`Model`], by lowering the nodes that the chosen output needs.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use prost::bytes::Bytes;

use super::builder::Builder;
use super::call::Call;
use super::error::{Result, bail};
use super::operators::{self, Rule};
use super::options::ReadOptions;
use super::parse::{Parsed, label, parse};
use super::proto::{NodeProto, TensorProto};
use super::schedule::schedule;
use super::simplify::simplify;
use super::tensor::Tensor;
use super::value::Value;
use super::{batch, limits, ports, storage};
use crate::model::{Graph, Model, Recurrent};

/// Reads a model. `path` is where the bytes came from, if external weights may lie beside it.
pub fn import(bytes: Bytes, path: Option<&Path>, options: &ReadOptions) -> Result<Model> {
    let file = parse(bytes)?;
    let declared_output = ports::choose_output(&file.graph, options.output.as_deref())?;
    let nodes = schedule(&file.graph, &declared_output.name)?;
    let rules = operators::rules_for(&nodes)?;
    let declared_input = ports::choose_input(&file.graph, &nodes, declared_output)?;
    ports::check_integer_input(declared_input, &nodes)?;
    let input = ports::input_port(declared_input);
    let input_shape = ports::input_shape(&input, options.image)?;

    let mut importer = Importer::new(&file, path);
    for node in &nodes {
        importer.builder.reserve_label(label(node));
    }
    let image = importer.builder.input(&input.name, &input_shape)?;
    importer.values.insert(&declared_input.name, image);
    for (node, rule) in nodes.iter().zip(rules) {
        importer
            .lower(node, rule)
            .map_err(|error| error.context(format!("node {:?} ({})", label(node), node.op_type)))
            .map_err(|error| error.if_unsupported_add(operators::RUN_IT_YOURSELF))?;
    }
    if declared_output.name == input.name {
        bail!("the model's output is its input, so it computes nothing");
    }
    let result = importer.value(&declared_output.name)?;

    let mut graph = importer.builder.graph;
    match result {
        Value::Node { id, .. } if batch::depends_on_image(&graph)[id] => graph.output = id,
        _ => bail!("the model's output does not depend on the image"),
    }
    let graph = batch::for_one_image(graph.pruned())?;
    let (graph, head) = simplify(graph, options.is_regression);
    Ok(Model {
        output: ports::output_port(declared_output, &graph.nodes[graph.output].shape),
        recurrent: without_pruned_steps(importer.builder.recurrent, &graph),
        graph,
        head,
        input,
    })
}

/// Lowers nodes one by one, and remembers what each ONNX value has become.
struct Importer<'a> {
    builder: Builder,
    values: HashMap<&'a str, Value>,
    stored: HashMap<&'a str, &'a TensorProto>,
    opset: i64,
    path: Option<&'a Path>,
}

impl<'a> Importer<'a> {
    fn new(file: &'a Parsed, path: Option<&'a Path>) -> Self {
        let tensors = file.graph.initializer.iter();
        Self {
            builder: Builder::default(),
            values: HashMap::new(),
            stored: tensors
                .map(|tensor| (tensor.name.as_str(), tensor))
                .collect(),
            opset: file.opset,
            path,
        }
    }

    /// The value called `name`. Weights are decoded when they are first used.
    fn value(&mut self, name: &'a str) -> Result<Value> {
        if let Some(value) = self.values.get(name) {
            return Ok(value.clone());
        }
        let Some(&stored) = self.stored.get(name) else {
            bail!(
                "the value {name:?} is not defined, or is a secondary output of its node, \
                 which is not supported"
            );
        };
        let tensor = self
            .decode(stored)
            .map_err(|error| error.context(format!("tensor {name:?}")))?;
        let value = Value::Known(tensor);
        self.values.insert(name, value.clone());
        Ok(value)
    }

    fn decode(&mut self, stored: &TensorProto) -> Result<Tensor> {
        let shape = limits::shape_of(&stored.dims)?;
        self.builder.totals.add_stored(shape.iter().product())?;
        storage::decode(stored, self.path)
    }

    fn lower(&mut self, node: &'a NodeProto, rule: Rule) -> Result<()> {
        // An empty name stands for an optional input or output that is left out.
        let mut inputs = Vec::new();
        for name in &node.input {
            if name.is_empty() {
                inputs.push(None);
                continue;
            }
            let mut input = self.value(name)?;
            if !inputs.is_empty() && operators::has_weights(node) {
                input = self.builder.evaluated(input)?;
            }
            inputs.push(Some(input));
        }
        let call = Call::new(node, inputs, self.opset, self.path);

        self.builder.begin(label(node));
        let results = rule.apply(&mut self.builder, &call)?;
        call.check_all_read()?;
        if let Some(Some(first)) = results.first() {
            self.builder.end(first);
        }
        let weights = node.input.get(1);
        if let Some(module) = weights.and_then(|name| name.strip_suffix(".weight")) {
            self.builder.set_module(module);
        }

        for (name, result) in node.output.iter().zip(results) {
            if let Some(result) = result
                && !name.is_empty()
            {
                self.values.insert(name, result);
            }
        }
        Ok(())
    }
}

/// Drops the steps whose nodes are no longer all in `graph`, and the layers with no step left.
fn without_pruned_steps(mut layers: Vec<Recurrent>, graph: &Graph) -> Vec<Recurrent> {
    let names: HashSet<_> = graph.nodes.iter().map(|node| &node.name).collect();
    for layer in &mut layers {
        layer
            .steps
            .retain(|step| step.nodes().all(|node| names.contains(node)));
    }
    layers.retain(|layer| !layer.steps.is_empty());
    layers
}
