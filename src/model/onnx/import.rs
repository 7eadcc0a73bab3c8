//! Turns an ONNX file into a [`Model`], by lowering the nodes that the chosen output needs.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use prost::bytes::Bytes;

use super::builder::Builder;
use super::call::Call;
use super::error::{Result, bail};
use super::operators::{self, Rule};
use super::options::{Answers, ReadOptions};
use super::parse::{Parsed, label, parse};
use super::proto::{GraphProto, NodeProto, TensorProto, ValueInfoProto};
use super::schedule::schedule;
use super::selection::before_selection;
use super::simplify::simplify;
use super::tensor::Tensor;
use super::value::Value;
use super::{batch, limits, ports, storage};
use crate::model::{Dim, Graph, Model, Port, Recurrent};

/// Reads a model. `path` is where the bytes came from, if external weights may lie beside it.
pub fn import(bytes: Bytes, path: Option<&Path>, options: &ReadOptions) -> Result<Model> {
    let file = parse(bytes)?;
    let outputs = wanted_outputs(&file.graph, options)?;
    let declared_output = &match file
        .graph
        .output
        .iter()
        .find(|own| [own.name.as_str()] == outputs[..])
    {
        Some(declared) => declared.clone(),
        None => ValueInfoProto {
            name: outputs.join(" and "),
            r#type: None,
        },
    };
    let nodes = schedule(&file.graph, &outputs)?;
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
    let (result, joined) = match outputs[..] {
        [only] => (importer.value(only)?, Vec::new()),
        _ => importer.join(&outputs, input_shape[0])?,
    };

    let mut graph = importer.builder.graph;
    match result {
        Value::Node { id, .. } if batch::depends_on_image(&graph)[id] => graph.output = id,
        _ => bail!("the model's output does not depend on the image"),
    }
    let graph = batch::for_one_image(graph.pruned())?;
    let (graph, head) = simplify(graph, options.answers == Answers::Value);
    Ok(Model {
        output: ports::output_port(declared_output, &graph.nodes[graph.output].shape),
        recurrent: without_pruned_steps(importer.builder.recurrent, &graph),
        joined,
        graph,
        head,
        input,
    })
}

/// The names of the values that the model is read up to.
fn wanted_outputs<'a>(graph: &'a GraphProto, options: &ReadOptions) -> Result<Vec<&'a str>> {
    let outputs = match (options.answers, &options.output) {
        (Answers::Boxes, None) if !graph.output.is_empty() => graph
            .output
            .iter()
            .map(|output| output.name.as_str())
            .collect(),
        (_, wanted) => vec![
            ports::choose_output(graph, wanted.as_deref())?
                .name
                .as_str(),
        ],
    };
    match options.answers {
        Answers::Boxes | Answers::Pixels => before_selection(graph, &outputs),
        Answers::Classes | Answers::Value => Ok(outputs),
    }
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

    /// The `outputs` side by side, with a row for each image of the `batch`.
    fn join(&mut self, outputs: &[&'a str], batch: usize) -> Result<(Value, Vec<Port>)> {
        self.builder.begin("outputs");
        let (mut rows, mut ports) = (Vec::new(), Vec::new());
        for &name in outputs {
            let value = self.value(name)?;
            let mut shape = value.shape().to_vec();
            if shape.first() == Some(&batch) {
                shape.remove(0);
            }
            rows.push(
                self.builder
                    .reshape(&value, &[batch, shape.iter().product()])?,
            );
            let lengths = shape.into_iter().map(Dim::Fixed);
            ports.push(Port {
                name: name.into(),
                dims: [Dim::Named(String::new())]
                    .into_iter()
                    .chain(lengths)
                    .collect(),
            });
        }
        Ok((self.builder.concat(&rows, 1)?, ports))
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
