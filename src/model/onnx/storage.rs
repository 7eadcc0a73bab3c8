//! Decodes stored tensors, from the model's file or from others beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use half::{bf16, f16};

use super::proto::{Element, TensorProto};
use super::tensor::{Data, Tensor};
use super::{Outcome, limits};

/// `model` is the path of the model's file, if it has one.
pub fn decode(stored: &TensorProto, model: Option<&Path>) -> Outcome<Tensor> {
    let element = Element::from_code(stored.data_type.into())?;
    let shape = limits::shape_of(&stored.dims)?;
    let size: usize = shape.iter().product();
    let data = if stored.data_location == 1 {
        let model = model
            .ok_or("its values are in another file, which cannot be read for a model in memory")?;
        from_bytes(
            &read_external(stored, model, size * element.bytes())?,
            element,
        )
    } else if stored.raw_data.is_empty() {
        from_lists(stored, element)
    } else if stored.raw_data.len() == size * element.bytes() {
        from_bytes(&stored.raw_data, element)
    } else {
        return Err(format!(
            "{} bytes do not fill the shape {shape:?}",
            stored.raw_data.len()
        ));
    };
    let count = match &data {
        Data::Float(values) => values.len(),
        Data::Int(values, _) => values.len(),
    };
    if count != size {
        return Err(format!("{count} values do not fill the shape {shape:?}"));
    }
    // A lone infinity may be a bound or a padding. The builder refuses it if it is used as a weight.
    if let Data::Float(values) = &data
        && let Some(at) = values
            .iter()
            .position(|value| value.is_nan() || (size > 1 && value.is_infinite()))
    {
        return Err(format!(
            "value {at} is {}; weights must be finite, so check whether training diverged",
            values[at]
        ));
    }
    Ok(Tensor { shape, data })
}

fn from_bytes(bytes: &[u8], element: Element) -> Data {
    fn floats<const N: usize>(bytes: &[u8], convert: impl Fn([u8; N]) -> f32) -> Data {
        Data::Float(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&chunk| convert(chunk))
                .collect(),
        )
    }
    match element {
        Element::Float => floats(bytes, f32::from_le_bytes),
        Element::Double => floats(bytes, |chunk| f64::from_le_bytes(chunk) as f32),
        Element::Float16 => floats(bytes, |chunk| f16::from_le_bytes(chunk).to_f32()),
        Element::Bfloat16 => floats(bytes, |chunk| bf16::from_le_bytes(chunk).to_f32()),
        _ => {
            let whole = |chunk: &[u8]| {
                chunk
                    .iter()
                    .rev()
                    .fold(0, |value, &byte| (value << 8) | i64::from(byte))
            };
            Data::Int(
                bytes
                    .chunks_exact(element.bytes())
                    .map(|chunk| element.wrap(whole(chunk)))
                    .collect(),
                element,
            )
        }
    }
}

fn from_lists(stored: &TensorProto, element: Element) -> Data {
    let narrow = stored.int32_data.iter();
    match element {
        Element::Float => Data::Float(stored.float_data.as_slice().into()),
        Element::Double => Data::Float(
            stored
                .double_data
                .iter()
                .map(|&value| value as f32)
                .collect(),
        ),
        Element::Float16 => Data::Float(
            narrow
                .map(|&bits| f16::from_bits(bits as u16).to_f32())
                .collect(),
        ),
        Element::Bfloat16 => Data::Float(
            narrow
                .map(|&bits| bf16::from_bits(bits as u16).to_f32())
                .collect(),
        ),
        Element::Int64 => Data::Int(stored.int64_data.as_slice().into(), element),
        Element::Uint32 | Element::Uint64 => Data::Int(
            stored
                .uint64_data
                .iter()
                .map(|&value| element.wrap(value as i64))
                .collect(),
            element,
        ),
        _ => Data::Int(
            narrow.map(|&value| element.wrap(value.into())).collect(),
            element,
        ),
    }
}

pub fn read_external(stored: &TensorProto, model: &Path, length: usize) -> Outcome<Vec<u8>> {
    let entry = |key| {
        stored
            .external_data
            .iter()
            .find(|entry| entry.key == key)
            .map(|entry| entry.value.as_str())
    };
    let number = |key, default| match entry(key) {
        Some(text) => text
            .parse::<u64>()
            .map_err(|_| format!("its external {key} {text:?} is not a number")),
        None => Ok(default),
    };
    let location = entry("location").ok_or("it is external but names no file")?;
    let offset = number("offset", 0)?;
    if number("length", length as u64)? != length as u64 {
        return Err(format!(
            "its length in {location:?} differs from the {length} bytes that its shape needs"
        ));
    }
    let unreadable = |cause| format!("cannot read {location:?}: {cause}");
    let mut file = File::open(locate(location, model)?).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() < offset.saturating_add(length as u64) {
        return Err(format!(
            "{location:?} is too short to hold it; copy or export that file again"
        ));
    }
    limits::check_memory(length as u64)?;
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}

/// The real path of an external file, which must be in the model's folder or below it.
pub fn locate(location: &str, model: &Path) -> Outcome<PathBuf> {
    let outside = || {
        format!(
            "its file {location:?} is outside the model's folder; keep the weights beside the model"
        )
    };
    if !Path::new(location)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(outside());
    }
    let missing =
        |cause| format!("cannot read {location:?}: {cause}; that file must be beside the model");
    let folder = model
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let path = folder.join(location).canonicalize().map_err(missing)?;
    // Download caches link both files into one store, so the folder of the model's real file counts too.
    let real_model = model.canonicalize().map_err(missing)?;
    let in_store = path.parent() == real_model.parent();
    if !in_store && !path.starts_with(folder.canonicalize().map_err(missing)?) {
        return Err(outside());
    }
    if !path.is_file() {
        return Err(format!("{location:?} is not a file"));
    }
    Ok(path)
}
