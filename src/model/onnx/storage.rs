//! Decodes stored tensors, from the model's file or from others beside it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use half::{bf16, f16};

use super::error::{OnnxError, Result, bail};
use super::limits;
use super::proto::{Element, GraphProto, TensorProto};
use super::tensor::{Data, Tensor, is_mask};

/// The values of a stored tensor. `model` is the path of the model's file, if it has one.
pub fn decode(stored: &TensorProto, model: Option<&Path>) -> Result<Tensor> {
    let element = Element::from_code(stored.data_type.into())?;
    let shape = limits::shape_of(&stored.dims)?;
    let size: usize = shape.iter().product();
    let data = if stored.is_external() {
        let Some(model) = model else {
            bail!("its values are in another file, which cannot be read for a model in memory");
        };
        from_bytes(&read_external(stored, model)?, element, size)
    } else if stored.raw_data.is_empty() {
        from_lists(stored, element, size)
    } else if stored.raw_data.len() == element.bytes(size) {
        from_bytes(&stored.raw_data, element, size)
    } else {
        bail!(
            "{} bytes do not fill the shape {shape:?}",
            stored.raw_data.len()
        );
    };
    let count = match &data {
        Data::Float(values) => values.len(),
        Data::Int(values, _) => values.len(),
    };
    if count != size {
        bail!("{count} values do not fill the shape {shape:?}");
    }
    if let Data::Float(values) = &data {
        check_finite(values)?;
    }
    Ok(Tensor { shape, data })
}

fn check_finite(values: &[f32]) -> Result<()> {
    // A lone infinity may be a bound or a padding. The builder refuses it, or a mask, as a weight.
    if (values.len() == 1 && values[0].is_infinite()) || is_mask(values) {
        return Ok(());
    }
    if let Some(at) = values.iter().position(|value| !value.is_finite()) {
        bail!(
            "value {at} is {}; weights must be finite, so check whether training diverged",
            values[at]
        );
    }
    Ok(())
}

/// Decodes little-endian bytes, which should hold `size` values.
fn from_bytes(bytes: &[u8], element: Element, size: usize) -> Data {
    match element {
        Element::Float => floats(bytes.as_chunks().0, f32::from_le_bytes),
        Element::Double => floats(bytes.as_chunks().0, |raw| f64::from_le_bytes(raw) as f32),
        Element::Float16 => floats(bytes.as_chunks().0, |raw| f16::from_le_bytes(raw).to_f32()),
        Element::Bfloat16 => floats(bytes.as_chunks().0, |raw| bf16::from_le_bytes(raw).to_f32()),
        Element::Uint4 | Element::Int4 => {
            nibbles(bytes.iter().map(|&byte| byte.into()), element, size)
        }
        _ => ints(
            bytes.chunks_exact(element.bytes(1)).map(int_from_bytes),
            element,
        ),
    }
}

/// Decodes the typed lists, in which every narrow type is stored as `int32`.
fn from_lists(stored: &TensorProto, element: Element, size: usize) -> Data {
    let narrow = &stored.int32_data;
    match element {
        Element::Float => Data::Float(stored.float_data.as_slice().into()),
        Element::Double => floats(&stored.double_data, |value| value as f32),
        Element::Float16 => floats(narrow, |bits| f16::from_bits(bits as u16).to_f32()),
        Element::Bfloat16 => floats(narrow, |bits| bf16::from_bits(bits as u16).to_f32()),
        Element::Int64 => Data::Int(stored.int64_data.as_slice().into(), element),
        Element::Uint32 | Element::Uint64 => ints(
            stored.uint64_data.iter().map(|&value| value as i64),
            element,
        ),
        Element::Uint4 | Element::Int4 => {
            nibbles(narrow.iter().map(|&byte| byte.into()), element, size)
        }
        _ => ints(narrow.iter().map(|&value| value.into()), element),
    }
}

fn floats<T: Copy>(stored: &[T], convert: impl Fn(T) -> f32) -> Data {
    Data::Float(stored.iter().map(|&value| convert(value)).collect())
}

fn ints(values: impl Iterator<Item = i64>, element: Element) -> Data {
    Data::Int(values.map(|value| element.wrap(value)).collect(), element)
}

/// The first `size` values of four bits. The lower half of a byte comes first.
fn nibbles(bytes: impl Iterator<Item = i64>, element: Element, size: usize) -> Data {
    ints(bytes.flat_map(|byte| [byte, byte >> 4]).take(size), element)
}

fn int_from_bytes(little_endian: &[u8]) -> i64 {
    let mut value = 0;
    for &byte in little_endian.iter().rev() {
        value = (value << 8) | i64::from(byte);
    }
    value
}

/// The bytes of a tensor that is stored in another file than the `model`.
pub fn read_external(stored: &TensorProto, model: &Path) -> Result<Vec<u8>> {
    let element = Element::from_code(stored.data_type.into())?;
    let size: usize = limits::shape_of(&stored.dims)?.iter().product();
    let length = element.bytes(size) as u64;
    let location = external_entry(stored, "location").ok_or("it is external but names no file")?;
    let offset = external_number(stored, "offset")?.unwrap_or(0);
    if external_number(stored, "length")?.is_some_and(|declared| declared != length) {
        bail!("its length in {location:?} differs from the {length} bytes that its shape needs");
    }

    let path = locate(location, model)?;
    let unreadable =
        |error: io::Error| OnnxError::caused(format!("cannot read {location:?}: {error}"), error);
    let mut file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.len() < offset.saturating_add(length) {
        bail!("{location:?} is too short to hold it; copy or export that file again");
    }
    limits::check_memory(length)?;
    let mut bytes = vec![0; length as usize];
    file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
    file.read_exact(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// The other files that hold weights of the `model`, as far as they can be found.
pub fn external_files(graph: &GraphProto, model: &Path) -> BTreeSet<PathBuf> {
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    let in_nodes = attributes.filter_map(|attribute| attribute.t.as_deref());
    let mut locations = BTreeSet::new();
    for tensor in graph.initializer.iter().chain(in_nodes) {
        for entry in &tensor.external_data {
            if entry.key == "location" {
                locations.insert(entry.value.as_str());
            }
        }
    }
    locations
        .into_iter()
        .filter_map(|location| locate(location, model).ok())
        .collect()
}

fn external_entry<'a>(stored: &'a TensorProto, key: &str) -> Option<&'a str> {
    let entry = stored.external_data.iter().find(|entry| entry.key == key)?;
    Some(&entry.value)
}

fn external_number(stored: &TensorProto, key: &str) -> Result<Option<u64>> {
    let Some(text) = external_entry(stored, key) else {
        return Ok(None);
    };
    let number = text.parse::<u64>().map_err(|error| {
        OnnxError::caused(
            format!("its external {key} {text:?} is not a number"),
            error,
        )
    })?;
    Ok(Some(number))
}

/// The real path of an external file, which must be in the model's folder or below it.
fn locate(location: &str, model: &Path) -> Result<PathBuf> {
    let mut parts = Path::new(location).components();
    if !parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside_folder(location));
    }
    let folder = match model.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    let path = real_path(&folder.join(location), location)?;
    // Download caches link both files into one store, so the model's real folder counts too.
    let beside_real_model = path.parent() == real_path(model, location)?.parent();
    if !beside_real_model && !path.starts_with(real_path(folder, location)?) {
        return Err(outside_folder(location));
    }
    if !path.is_file() {
        bail!("{location:?} is not a file");
    }
    Ok(path)
}

/// Follows links. A failure is reported as one to find the external file at `location`.
fn real_path(path: &Path, location: &str) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| {
        let message =
            format!("cannot read {location:?}: {error}; that file must be beside the model");
        OnnxError::caused(message, error)
    })
}

fn outside_folder(location: &str) -> OnnxError {
    OnnxError::from(format!(
        "its file {location:?} is outside the model's folder; keep the weights beside the model"
    ))
}
