//! Decodes the bytes of an ONNX file into its messages, and refuses files that we cannot use.

use prost::bytes::Bytes;
use prost::{DecodeError, Message};

use super::error::{OnnxError, Result, bail};
use super::functions::inlined;
use super::limits::{MAX_NAME_BYTES, MAX_NODES, OPSETS};
use super::proto::{EntryProto, GraphProto, ModelCounts, ModelProto, NodeProto};

/// The parts of a file that we use. Its functions are inlined.
pub struct Parsed {
    pub graph: GraphProto,
    /// The version of the standard operators.
    pub opset: i64,
    pub metadata: Vec<EntryProto>,
}

pub fn parse(bytes: Bytes) -> Result<Parsed> {
    if bytes.starts_with(b"version https://git-lfs") {
        bail!("this is a Git LFS pointer, not the model; run `git lfs pull`");
    }
    check_counts(bytes.clone())?;
    let model = ModelProto::decode(bytes).map_err(undecodable)?;
    let of_functions = model.functions.iter().flat_map(|own| &own.opset_import);
    let mut opsets = model.opset_import.iter().chain(of_functions);
    let standard = opsets.find(|opset| is_standard(&opset.domain));
    let (Some(mut graph), Some(standard)) = (model.graph, standard) else {
        return Err(not_a_model("no graph or no opset").into());
    };
    let opset = standard.version;
    if !OPSETS.contains(&opset) {
        let (oldest, newest) = OPSETS.into_inner();
        bail!("opset {opset} is not supported; export with one from {oldest} to {newest}");
    }
    graph.node = inlined(graph.node, &model.functions)?;
    if graph
        .node
        .iter()
        .any(|node| label(node).len() > MAX_NAME_BYTES)
    {
        bail!("a node's name is over the limit of {MAX_NAME_BYTES} bytes");
    }
    Ok(Parsed {
        graph,
        opset,
        metadata: model.metadata,
    })
}

/// Whether `domain` is that of the standard operators.
pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// What the user knows a node by: its name, or else that of an output, or else its operator.
pub fn label(node: &NodeProto) -> &str {
    if !node.name.is_empty() {
        return &node.name;
    }
    let output = node.output.iter().find(|name| !name.is_empty());
    output.unwrap_or(&node.op_type)
}

/// Looks at the lengths of the graph's lists before any memory is spent on their items.
fn check_counts(bytes: Bytes) -> Result<()> {
    let model = ModelCounts::decode(bytes).map_err(undecodable)?;
    let graph = model.graph.unwrap_or_default();
    let lists = [&graph.node, &graph.initializer, &graph.input, &graph.output];
    let functions = model.functions.iter();
    let in_functions: usize = functions.map(|function| 1 + function.node.len()).sum();
    if in_functions > MAX_NODES || lists.iter().any(|list| list.len() > MAX_NODES) {
        bail!("the model is over the limit of {MAX_NODES} nodes or tensors");
    }
    if !graph.sparse_initializer.is_empty() {
        bail!("sparse weights are not supported; export them as dense tensors");
    }
    Ok(())
}

fn undecodable(error: DecodeError) -> OnnxError {
    OnnxError::caused(not_a_model(&error.to_string()), error)
}

fn not_a_model(cause: &str) -> String {
    format!(
        "this is not an ONNX model, or it is cut short ({cause}); \
         export the model to ONNX, or copy the file again"
    )
}
