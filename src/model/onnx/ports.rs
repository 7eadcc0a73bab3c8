//! The model's input and output: which they are, and what shape the input has.

use std::collections::HashSet;

use super::error::{Result, bail};
use super::limits;
use super::parse::label;
use super::proto::{
    DimensionProto, Element, GraphProto, NodeProto, ShapeProto, TensorTypeProto, TypeProto,
    ValueInfoProto,
};
use crate::model::{Dim, Port};

/// An input that declares no shape is taken to be a batch of images with channels.
const DEFAULT_RANK: usize = 4;
/// Red, green, blue and alpha. A longer axis is taken to be a height or a width.
const MAX_CHANNELS: usize = 4;

/// They give the same on floats as on integers.
const MOVING_OPERATORS: [&str; 12] = [
    "Identity",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Concat",
    "Split",
    "Slice",
    "Gather",
    "Expand",
    "Tile",
];
/// The starts of the names of operators whose rules expect integers.
const INTEGER_READERS: [&str; 7] = [
    "Cast",
    "Shape",
    "Dequantize",
    "QLinear",
    "QGemm",
    "ConvInteger",
    "MatMulInteger",
];

/// The output that is `wanted`, or else the only one.
pub fn choose_output<'a>(
    graph: &'a GraphProto,
    wanted: Option<&str>,
) -> Result<&'a ValueInfoProto> {
    let names: Vec<_> = graph.output.iter().map(|output| &output.name).collect();
    match (wanted, &graph.output[..]) {
        (_, []) => bail!("the model has no output"),
        (None, [only]) => Ok(only),
        (None, _) => bail!("the model has the outputs {names:?}; choose one with --output"),
        (Some(name), outputs) => match outputs.iter().find(|output| output.name == name) {
            Some(output) => Ok(output),
            None => {
                bail!("the model has no output {name:?}; choose one of {names:?} with --output")
            }
        },
    }
}

/// The one input that is not a weight and that `nodes` or `output` use.
pub fn choose_input<'a>(
    graph: &'a GraphProto,
    nodes: &[&NodeProto],
    output: &ValueInfoProto,
) -> Result<&'a ValueInfoProto> {
    let mut used: HashSet<_> = nodes.iter().flat_map(|node| &node.input).collect();
    used.insert(&output.name);
    let weights: HashSet<_> = graph
        .initializer
        .iter()
        .map(|tensor| &tensor.name)
        .collect();
    let inputs: Vec<_> = graph
        .input
        .iter()
        .filter(|input| used.contains(&input.name) && !weights.contains(&input.name))
        .collect();
    match inputs[..] {
        [] => bail!("the model's output does not depend on any input"),
        [input] if element(input).is_some_and(can_hold_pixels) => Ok(input),
        [input] => bail!(
            "the input {:?} holds neither floats nor bytes; export with a float32 input",
            input.name
        ),
        _ => {
            let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
            bail!(
                "the model needs the inputs {names:?}; export it with the image as its only input"
            )
        }
    }
}

fn can_hold_pixels(element: Element) -> bool {
    element.is_float() || matches!(element, Element::Uint8 | Element::Int8)
}

/// Refuses a model that computes on the integers of its input, since we hold them as floats.
pub fn check_integer_input(input: &ValueInfoProto, nodes: &[&NodeProto]) -> Result<()> {
    if element(input).is_some_and(Element::is_float) {
        return Ok(());
    }
    let mut integers = HashSet::from([&input.name]);
    for node in nodes {
        if !node.input.iter().any(|name| integers.contains(name)) {
            continue;
        }
        let operator = node.op_type.as_str();
        if MOVING_OPERATORS.contains(&operator) {
            integers.extend(&node.output);
        } else if !INTEGER_READERS
            .iter()
            .any(|start| operator.starts_with(start))
        {
            bail!(
                "node {:?} ({operator}) computes on the integers of the input; cast them to float \
                 before it",
                label(node)
            );
        }
    }
    Ok(())
}

/// The declared element type, if it is one that we read.
pub fn element(value: &ValueInfoProto) -> Option<Element> {
    Element::try_from(tensor_type(value)?.elem_type).ok()
}

/// The declared length of each axis, with 0 for an open one.
pub fn fixed_lengths(value: &ValueInfoProto) -> Vec<u64> {
    let dims = declared_dims(value).unwrap_or_default();
    dims.iter()
        .map(|dim| match dim {
            Dim::Fixed(length) => *length as u64,
            Dim::Named(_) => 0,
        })
        .collect()
}

/// The input as declared.
pub fn input_port(input: &ValueInfoProto) -> Port {
    let dims = match declared_dims(input) {
        Some(dims) if !dims.is_empty() => dims,
        _ => vec![Dim::Named(String::new()); DEFAULT_RANK],
    };
    Port {
        name: input.name.clone(),
        dims,
    }
}

/// The input's shape, with an open batch set to 1 and the other open axes taken from `image`.
pub fn input_shape(input: &Port, image: Option<[usize; 3]>) -> Result<Vec<usize>> {
    let image_lengths = image.and_then(|image| image_lengths(&input.dims, image));
    let mut shape = Vec::new();
    for (axis, dim) in input.dims.iter().enumerate() {
        shape.push(match (dim, &image_lengths) {
            (Dim::Fixed(length), _) => *length,
            _ if axis == 0 => 1,
            (_, Some(lengths)) => lengths[axis - 1],
            (_, None) => bail!(
                "axis {axis} of the input {:?} has no fixed length; export with a fixed image size",
                input.name
            ),
        });
    }
    limits::size_of(&shape).map_err(|error| error.context(format!("input {:?}", input.name)))?;
    Ok(shape)
}

/// The lengths that an image gives to the axes after the batch, in the layout that `dims` suggest.
fn image_lengths(dims: &[Dim], [height, width, channels]: [usize; 3]) -> Option<Vec<usize>> {
    match dims {
        [_, first, _, last] if has_channels_last(first, last) => {
            Some(vec![height, width, channels])
        }
        [_, _, _, _] => Some(vec![channels, height, width]),
        [_, _, _] => Some(vec![height, width * channels]),
        [_, _] => Some(vec![height * width * channels]),
        _ => None,
    }
}

/// Judges by the first and the last of an image's three axes. In doubt, the channels come first.
fn has_channels_last(first: &Dim, last: &Dim) -> bool {
    match (first, last) {
        (Dim::Fixed(1..=MAX_CHANNELS), _) => false,
        (_, Dim::Fixed(1..=MAX_CHANNELS)) => true,
        (Dim::Fixed(_), Dim::Named(_)) => true,
        _ => false,
    }
}

/// The output as declared, unless that is missing or contradicts its `shape` for one image.
pub fn output_port(output: &ValueInfoProto, shape: &[usize]) -> Port {
    let dims = match declared_dims(output) {
        Some(dims) if dims_allow(&dims, shape) => dims,
        _ => inferred_dims(shape),
    };
    Port {
        name: output.name.clone(),
        dims,
    }
}

/// Whether `shape` agrees with `dims` on all axes after the batch.
fn dims_allow(dims: &[Dim], shape: &[usize]) -> bool {
    let mut after_batch = dims.iter().zip(shape).skip(1);
    dims.len() == shape.len()
        && after_batch.all(|(dim, length)| match dim {
            Dim::Fixed(fixed) => fixed == length,
            Dim::Named(_) => true,
        })
}

/// A leading length of 1 is taken to be the batch, and is left open.
fn inferred_dims(shape: &[usize]) -> Vec<Dim> {
    let mut dims: Vec<_> = shape.iter().copied().map(Dim::Fixed).collect();
    if shape.first() == Some(&1) {
        dims[0] = Dim::Named(String::new());
    }
    dims
}

/// The declaration of a float32 tensor.
pub fn declare(port: &Port) -> ValueInfoProto {
    let tensor_type = TensorTypeProto {
        elem_type: Element::Float as i32,
        shape: Some(ShapeProto {
            dim: port.dims.iter().map(write_dim).collect(),
        }),
    };
    ValueInfoProto {
        name: port.name.clone(),
        r#type: Some(TypeProto {
            tensor_type: Some(tensor_type),
        }),
    }
}

fn tensor_type(value: &ValueInfoProto) -> Option<&TensorTypeProto> {
    value.r#type.as_ref()?.tensor_type.as_ref()
}

fn declared_dims(value: &ValueInfoProto) -> Option<Vec<Dim>> {
    let shape = tensor_type(value)?.shape.as_ref()?;
    Some(shape.dim.iter().map(read_dim).collect())
}

fn read_dim(dim: &DimensionProto) -> Dim {
    // Some exporters write an open length as 0 or -1.
    match dim.dim_value.map(usize::try_from) {
        Some(Ok(length @ 1..)) => Dim::Fixed(length),
        _ => Dim::Named(dim.dim_param.clone().unwrap_or_default()),
    }
}

fn write_dim(dim: &Dim) -> DimensionProto {
    match dim {
        Dim::Fixed(length) => DimensionProto {
            dim_value: Some(*length as i64),
            dim_param: None,
        },
        Dim::Named(name) if name.is_empty() => DimensionProto::default(),
        Dim::Named(name) => DimensionProto {
            dim_value: None,
            dim_param: Some(name.clone()),
        },
    }
}
