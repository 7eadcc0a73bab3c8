//! What identifies a model: all that decides its answers, in its file and its external weights.
//!
//! The digest is taken from the ONNX messages and not from our graph, so that it stays the same
//! when a later version lowers an operator differently. Stored runs rely on it: whatever is added
//! here must leave the digest of a model that does not use it unchanged.

use std::path::Path;

use half::{bf16, f16};
use sha2::{Digest, Sha256};

use super::parse::Parsed;
use super::proto::{Element, NodeProto, TensorProto, ValueInfoProto};
use super::{ports, storage};

/// What is known of a model's file without lowering its operators.
pub struct Contents {
    /// A SHA-256, in hexadecimal. Doc strings, metadata and where the weights are stored have no
    /// part in it.
    pub digest: String,
    /// Whether it computes on quantised activations.
    pub is_quantised: bool,
    /// The name and the type of each output.
    outputs: Vec<(String, Option<Element>)>,
}

impl Contents {
    pub(super) fn of(file: &Parsed, path: &Path) -> Self {
        let graph = &file.graph;
        let mut hasher = Hasher {
            hash: Sha256::new(),
            path,
        };
        hasher.numbers(&[file.opset]);
        for node in &graph.node {
            hasher.node(node);
        }
        for tensor in &graph.initializer {
            hasher.tensor(tensor);
        }
        for port in graph.input.iter().chain(&graph.output) {
            hasher.port(port);
        }
        let outputs = graph.output.iter();
        let outputs = outputs.map(|output| (output.name.clone(), ports::element(output)));
        Self {
            digest: format!("{:x}", hasher.hash.finalize()),
            is_quantised: graph.node.iter().any(|node| {
                ["QuantizeLinear", "QuantizeMatMul"]
                    .iter()
                    .any(|end| node.op_type.ends_with(end))
            }),
            outputs: outputs.collect(),
        }
    }

    /// A function that rounds a value as the type of the output called `name` does.
    pub fn output_rounding(&self, name: &str) -> fn(f32) -> f32 {
        let output = self.outputs.iter().find(|(output, _)| output == name);
        match output.and_then(|&(_, element)| element) {
            Some(Element::Float16) => |value| f16::from_f32(value).to_f32(),
            Some(Element::Bfloat16) => |value| bf16::from_f32(value).to_f32(),
            _ => |value| value,
        }
    }
}

/// Puts a length before each list, so that two different models never give the same bytes.
struct Hasher<'a> {
    hash: Sha256,
    path: &'a Path,
}

impl Hasher<'_> {
    fn numbers<T: bytemuck::Pod>(&mut self, values: &[T]) {
        self.hash.update((values.len() as u64).to_le_bytes());
        self.hash.update(bytemuck::cast_slice::<T, u8>(values));
    }

    fn texts(&mut self, texts: &[impl AsRef<[u8]>]) {
        self.hash.update((texts.len() as u64).to_le_bytes());
        for text in texts {
            self.numbers(text.as_ref());
        }
    }

    fn node(&mut self, node: &NodeProto) {
        self.texts(&["node", &node.domain, &node.op_type, &node.name]);
        self.texts(&node.input);
        self.texts(&node.output);
        for attribute in &node.attribute {
            self.texts(&["attribute", &attribute.name]);
            self.numbers(attribute.f.as_slice());
            self.numbers(attribute.i.as_slice());
            self.numbers(&attribute.s);
            self.numbers(&attribute.floats);
            self.numbers(&attribute.ints);
            self.texts(&attribute.strings);
            if let Some(tensor) = &attribute.t {
                self.tensor(tensor);
            }
        }
    }

    fn tensor(&mut self, tensor: &TensorProto) {
        self.texts(&["tensor", &tensor.name]);
        self.numbers(&[tensor.data_type]);
        self.numbers(&tensor.dims);
        if tensor.is_external() {
            // If the chosen output needs a tensor that cannot be read, the import refuses it.
            self.numbers(&storage::read_external(tensor, self.path).unwrap_or_default());
        } else {
            self.numbers(&tensor.raw_data);
        }
        self.numbers(&tensor.float_data);
        self.numbers(&tensor.double_data);
        self.numbers(&tensor.int32_data);
        self.numbers(&tensor.int64_data);
        self.numbers(&tensor.uint64_data);
    }

    fn port(&mut self, port: &ValueInfoProto) {
        self.texts(&["port", &port.name]);
        self.numbers(&[ports::element(port).map_or(0, |element| element as i32)]);
        self.numbers(&ports::fixed_lengths(port));
    }
}
