//! Writes a graph as ONNX, with the batch added as the leading axis.
//!
//! `writer` keeps track of the ONNX values, and `nodes` knows the operator for each of our nodes.

mod nodes;
mod writer;

use prost::Message;

use self::writer::{Batched, Writer};
use super::error::Result;
use super::proto::{GraphProto, ModelProto, NodeProto, OpsetProto};
use super::{limits, ports};
use crate::model::{Head, Model};

/// The first opset with Gelu.
const OPSET: i64 = 20;
/// The version of the file format that goes with [`OPSET`].
const IR_VERSION: i64 = 9;

/// The bytes of an ONNX file for a model whose graph has one input.
pub fn export(model: &Model) -> Result<Vec<u8>> {
    let graph = model.graph.pruned();
    let mut writer = Writer::new(&graph, &model.input.name, &model.output.name);
    for port in &model.joined {
        writer.keep_name(&port.name);
    }
    for (id, node) in graph.nodes.iter().enumerate() {
        writer.begin(&node.name);
        if let Some(result) = nodes::write(&mut writer, node) {
            writer.set_result(id, result);
        }
    }
    writer.begin(&model.output.name);
    let output = write_output(&mut writer, model.head);
    let splitting = split_output(&mut writer, model);
    let mut written = writer.finish(output);
    written.node.extend(splitting);
    let outputs = match &model.joined[..] {
        [] => std::slice::from_ref(&model.output),
        joined => joined,
    };

    let file = ModelProto {
        ir_version: IR_VERSION,
        producer_name: "mutaug".into(),
        graph: Some(GraphProto {
            name: "mutaug".into(),
            input: vec![ports::declare(&model.input)],
            output: outputs.iter().map(ports::declare).collect(),
            ..written
        }),
        opset_import: vec![OpsetProto {
            domain: String::new(),
            version: OPSET,
        }],
        ..ModelProto::default()
    };
    limits::check_file(file.encoded_len() as u64)
        .map_err(|error| error.context("cannot write the model"))?;
    Ok(file.encode_to_vec())
}

/// The nodes that take the model's own outputs out of the one that joins them.
fn split_output(writer: &mut Writer, model: &Model) -> Vec<NodeProto> {
    let node = |op_type: &str, input: Vec<String>, output: &str| NodeProto {
        op_type: op_type.into(),
        input,
        output: vec![output.into()],
        ..NodeProto::default()
    };
    let mut nodes = Vec::new();
    let mut start = 0;
    for port in &model.joined {
        let lengths = Vec::from_iter(port.fixed_lengths().into_iter().map(|length| length as i64));
        let end = start + lengths.iter().product::<i64>();
        let flat = format!("{}/flat", port.name);
        let [starts, ends, axes] = [start, end, 1].map(|number| writer.ints([number]));
        let shape = writer.ints([-1].into_iter().chain(lengths));
        nodes.push(node(
            "Slice",
            vec![model.output.name.clone(), starts, ends, axes],
            &flat,
        ));
        nodes.push(node("Reshape", vec![flat, shape], &port.name));
        start = end;
    }
    nodes
}

/// Adds the head, gives the result the output's shape, and returns the name of that value.
fn write_output(writer: &mut Writer, head: Head) -> String {
    let id = writer.graph.output;
    let output = &writer.graph.nodes[id];
    let size = output.size();
    let mut logits = writer.in_any_shape(id);
    if !writer.depends_on_image(id) {
        logits = Batched::new(writer.for_every_image(id, &[size]), &[size]);
    }
    let result = match head {
        Head::Logits => logits,
        Head::Sigmoid => {
            let name = writer.helper_node("Sigmoid", vec![logits.name], Vec::new());
            Batched::new(name, &logits.tail)
        }
        Head::Softmax | Head::LogSoftmax => {
            let rows = writer.reshape(logits, &[size]);
            let op_type = nodes::softmax_name(head == Head::LogSoftmax);
            Batched::new(writer.helper_node(op_type, vec![rows], Vec::new()), &[size])
        }
    };
    match output.shape.split_first() {
        Some((_, tail)) => writer.reshape(result, tail),
        None => {
            let no_axes = writer.ints([]);
            writer.helper_node("Reshape", vec![result.name, no_axes], Vec::new())
        }
    }
}
