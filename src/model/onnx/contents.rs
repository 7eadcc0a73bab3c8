//! What identifies a model's file: everything in it, and in its external weights, that decides its answers.
//!
//! The digest is taken from the ONNX messages and not from our graph, so that it stays the same when a later version
//! lowers an operator differently. Stored runs rely on it: whatever is added here must leave the digest of a model that
//! does not use it unchanged.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use sha2::{Digest, Sha256};

use super::proto::{Element, GraphProto, TensorProto};
use super::{Outcome, limits, ports, storage};

pub struct Contents {
    /// A SHA-256, in hexadecimal. Doc strings, metadata and the place of the weights have no part in it.
    pub digest: String,
    /// The name and element type of each output.
    outputs: Vec<(String, Option<Element>)>,
}

impl Contents {
    pub(super) fn of(graph: &GraphProto, opset: i64, path: &Path) -> Self {
        let mut hasher = Hasher {
            hash: Sha256::new(),
            path,
        };
        hasher.numbers(&[opset]);
        for node in &graph.node {
            hasher.texts(&["node", &node.domain, &node.op_type, &node.name]);
            hasher.texts(&node.input);
            hasher.texts(&node.output);
            for attribute in &node.attribute {
                hasher.texts(&["attribute", &attribute.name]);
                hasher.numbers(attribute.f.as_slice());
                hasher.numbers(attribute.i.as_slice());
                hasher.numbers(&attribute.s);
                hasher.numbers(&attribute.floats);
                hasher.numbers(&attribute.ints);
                hasher.texts(&attribute.strings);
                if let Some(tensor) = &attribute.t {
                    hasher.tensor(tensor);
                }
            }
        }
        for tensor in &graph.initializer {
            hasher.tensor(tensor);
        }
        for port in graph.input.iter().chain(&graph.output) {
            hasher.texts(&["port", &port.name]);
            hasher.numbers(&[ports::element(port).map_or(0, |element| element as i32)]);
            hasher.numbers(&ports::fixed_lengths(port));
        }
        Self {
            digest: format!("{:x}", hasher.hash.finalize()),
            outputs: graph
                .output
                .iter()
                .map(|output| (output.name.clone(), ports::element(output)))
                .collect(),
        }
    }

    /// Rounds a value as the type of the output called `name` does.
    pub fn output_rounding(&self, name: &str) -> fn(f32) -> f32 {
        match self.outputs.iter().find(|(output, _)| output == name) {
            Some((_, Some(Element::Float16))) => |value| f16::from_f32(value).to_f32(),
            Some((_, Some(Element::Bfloat16))) => |value| bf16::from_f32(value).to_f32(),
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

    fn tensor(&mut self, tensor: &TensorProto) {
        self.texts(&["tensor", &tensor.name]);
        self.numbers(&[tensor.data_type]);
        self.numbers(&tensor.dims);
        if tensor.data_location == 1 {
            // One that cannot be read is not needed for the chosen output, or the model would have been refused.
            self.numbers(&external_bytes(tensor, self.path).unwrap_or_default());
        } else {
            self.numbers(&tensor.raw_data);
        }
        self.numbers(&tensor.float_data);
        self.numbers(&tensor.double_data);
        self.numbers(&tensor.int32_data);
        self.numbers(&tensor.int64_data);
        self.numbers(&tensor.uint64_data);
    }
}

fn external_bytes(tensor: &TensorProto, path: &Path) -> Outcome<Vec<u8>> {
    let size: usize = limits::shape_of(&tensor.dims)?.iter().product();
    storage::read_external(
        tensor,
        path,
        size * Element::from_code(tensor.data_type.into())?.bytes(),
    )
}

/// The other files that hold weights of the model at `path`.
pub(super) fn external_files(graph: &GraphProto, path: &Path) -> BTreeSet<PathBuf> {
    let in_nodes = graph
        .node
        .iter()
        .flat_map(|node| &node.attribute)
        .filter_map(|attribute| attribute.t.as_deref());
    let entries = graph
        .initializer
        .iter()
        .chain(in_nodes)
        .flat_map(|tensor| &tensor.external_data);
    let locations: BTreeSet<&str> = entries
        .filter(|entry| entry.key == "location")
        .map(|entry| &*entry.value)
        .collect();
    locations
        .into_iter()
        .flat_map(|location| storage::locate(location, path))
        .collect()
}
