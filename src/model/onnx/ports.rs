//! The model's input and output: which they are, and what shape the input has.

use std::collections::HashSet;

use super::proto::{
    DimensionProto, Element, GraphProto, ShapeProto, TensorTypeProto, TypeProto, ValueInfoProto,
};
use super::{Outcome, ReadOptions, limits};
use crate::model::{Dim, Port};

pub fn choose_output<'a>(
    graph: &'a GraphProto,
    options: &ReadOptions,
) -> Outcome<&'a ValueInfoProto> {
    let names = || {
        graph
            .output
            .iter()
            .map(|output| &output.name)
            .collect::<Vec<_>>()
    };
    match (&options.output, &graph.output[..]) {
        (_, []) => Err("the model has no output".into()),
        (None, [only]) => Ok(only),
        (None, _) => Err(format!(
            "the model has the outputs {:?}; choose one with --output",
            names()
        )),
        (Some(name), outputs) => outputs
            .iter()
            .find(|output| output.name == *name)
            .ok_or_else(|| {
                format!(
                    "the model has no output {name:?}; choose one of {:?} with --output",
                    names()
                )
            }),
    }
}

/// The one input that is `used` and is not a weight.
pub fn choose_input<'a>(
    graph: &'a GraphProto,
    used: &HashSet<&str>,
) -> Outcome<&'a ValueInfoProto> {
    let weights: HashSet<_> = graph
        .initializer
        .iter()
        .map(|tensor| &tensor.name)
        .collect();
    let inputs = graph
        .input
        .iter()
        .filter(|input| used.contains(&*input.name) && !weights.contains(&input.name));
    match inputs.collect::<Vec<_>>()[..] {
        [] => Err("the model's output does not depend on any input".into()),
        [input] => match element(input) {
            Some(element) if element.is_float() => Ok(input),
            _ => Err(format!(
                "the input {:?} is not a floating-point tensor; export with a float32 input",
                input.name
            )),
        },
        ref inputs => {
            let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
            Err(format!(
                "the model needs the inputs {names:?}; export it with the image as its only input"
            ))
        }
    }
}

fn tensor_type(value: &ValueInfoProto) -> Option<&TensorTypeProto> {
    value.r#type.as_ref()?.tensor_type.as_ref()
}

pub fn element(value: &ValueInfoProto) -> Option<Element> {
    Element::try_from(tensor_type(value)?.elem_type).ok()
}

/// The declared length of each axis, with 0 for an open one.
pub fn fixed_lengths(value: &ValueInfoProto) -> Vec<u64> {
    let dims = declared_dims(value).unwrap_or_default();
    dims.iter()
        .map(|dim| {
            if let Dim::Fixed(length) = dim {
                *length as u64
            } else {
                0
            }
        })
        .collect()
}

fn declared_dims(value: &ValueInfoProto) -> Option<Vec<Dim>> {
    // Some exporters write an open length as 0 or -1.
    let dim = |dim: &DimensionProto| match dim
        .dim_value
        .and_then(|length| usize::try_from(length).ok())
    {
        Some(length @ 1..) => Dim::Fixed(length),
        _ => Dim::Named(dim.dim_param.clone().unwrap_or_default()),
    };
    Some(
        tensor_type(value)?
            .shape
            .as_ref()?
            .dim
            .iter()
            .map(dim)
            .collect(),
    )
}

/// The input as declared, and its shape with an open batch set to 1 and other open axes taken from `image`.
pub fn input_port(
    input: &ValueInfoProto,
    image: Option<[usize; 3]>,
) -> Outcome<(Port, Vec<usize>)> {
    let dims = declared_dims(input).filter(|dims| !dims.is_empty());
    let dims = dims.unwrap_or_else(|| vec![Dim::Named(String::new()); 4]);
    let may_be_channels = |dim: &Dim| matches!(dim, Dim::Fixed(1..=4));
    let from_image = image.and_then(|[height, width, channels]| match &dims[..] {
        [_, first, _, last] if may_be_channels(last) && !may_be_channels(first) => {
            Some(vec![height, width, channels])
        }
        [_, Dim::Fixed(5..), _, Dim::Named(_)] => Some(vec![height, width, channels]),
        [_, _, _, _] => Some(vec![channels, height, width]),
        [_, _, _] => Some(vec![height, width * channels]),
        [_, _] => Some(vec![height * width * channels]),
        _ => None,
    });
    let length = |(axis, dim): (usize, &Dim)| match (dim, &from_image) {
        (Dim::Fixed(length), _) => Ok(*length),
        _ if axis == 0 => Ok(1),
        (_, Some(lengths)) => Ok(lengths[axis - 1]),
        _ => Err(format!(
            "axis {axis} of the input {:?} has no fixed length; export with a fixed image size",
            input.name
        )),
    };
    let shape = dims
        .iter()
        .enumerate()
        .map(length)
        .collect::<Outcome<Vec<_>>>()?;
    limits::size_of(&shape).map_err(|cause| format!("input {:?}: {cause}", input.name))?;
    Ok((
        Port {
            name: input.name.clone(),
            dims,
        },
        shape,
    ))
}

/// The output as declared, unless that is missing or contradicts its `shape` for one image.
pub fn output_port(output: &ValueInfoProto, shape: &[usize]) -> Port {
    let agrees =
        |(dim, length): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != length);
    let declared = declared_dims(output)
        .filter(|dims| dims.len() == shape.len() && dims.iter().zip(shape).skip(1).all(agrees));
    let inferred = |(axis, &length)| {
        if (axis, length) == (0, 1) {
            Dim::Named(String::new())
        } else {
            Dim::Fixed(length)
        }
    };
    Port {
        name: output.name.clone(),
        dims: declared.unwrap_or_else(|| shape.iter().enumerate().map(inferred).collect()),
    }
}

/// The declaration of a float32 tensor.
pub fn declare(port: &Port) -> ValueInfoProto {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(length) => DimensionProto {
            dim_value: Some(*length as i64),
            dim_param: None,
        },
        Dim::Named(name) => DimensionProto {
            dim_value: None,
            dim_param: (!name.is_empty()).then(|| name.clone()),
        },
    };
    let shape = Some(ShapeProto {
        dim: port.dims.iter().map(dim).collect(),
    });
    let tensor_type = Some(TensorTypeProto {
        elem_type: Element::Float as i32,
        shape,
    });
    ValueInfoProto {
        name: port.name.clone(),
        r#type: Some(TypeProto { tensor_type }),
    }
}
