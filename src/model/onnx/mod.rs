//! ONNX in and out.
//!
//! Reading starts in `import`. `parse` decodes the file and inlines its `functions`,
//! `schedule` orders the nodes that the output needs, and `operators` lowers each of them to our
//! primitives through `builder`, which checks every shape. `batch` then reduces a fixed batch to
//! one image, and `simplify` restores the layers that the exporter took apart. `export` goes the
//! other way.

mod batch;
mod builder;
mod call;
mod contents;
mod declarations;
mod error;
mod export;
mod functions;
mod import;
mod limits;
mod names;
mod operators;
mod options;
mod parse;
mod ports;
mod proto;
mod schedule;
mod selection;
mod shape;
mod simplify;
mod storage;
mod tensor;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use prost::bytes::Bytes;

pub use contents::Contents;
pub use declarations::Declarations;
pub use options::{Answers, ReadOptions};

use self::parse::Parsed;
use super::Model;
use crate::error::{Error, Result};

/// Reads a model, and any external weights from its folder.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Model> {
    let bytes = read_file(path)?;
    import::import(bytes, Some(path), options).map_err(|error| error.in_file(path))
}

/// Reads a model that holds all its weights. `name` is for messages.
pub fn read_bytes(bytes: &[u8], name: &Path, options: &ReadOptions) -> Result<Model> {
    limits::check_file(bytes.len() as u64).map_err(|error| error.in_file(name))?;
    let bytes = Bytes::copy_from_slice(bytes);
    import::import(bytes, None, options).map_err(|error| error.in_file(name))
}

/// Reads what identifies a model.
pub fn contents(path: &Path) -> Result<Contents> {
    Ok(Contents::of(&parse_file(path)?, path))
}

/// Reads what a model says about its use.
pub fn declarations(path: &Path) -> Result<Declarations> {
    Ok(Declarations::of(parse_file(path)?))
}

/// The other files that hold a model's weights.
pub fn external_files(path: &Path) -> Result<BTreeSet<PathBuf>> {
    Ok(storage::external_files(&parse_file(path)?.graph, path))
}

/// The model as an ONNX file in float32, with its head put back.
pub fn write(model: &Model) -> Result<Vec<u8>> {
    if model.graph.inputs().count() != 1 {
        return Err(Error::Internal(
            "only a graph with one input can be written as ONNX".into(),
        ));
    }
    // It can only fail for the model's size, so there is no source to keep.
    export::export(model).map_err(|error| Error::Input(error.to_string()))
}

fn parse_file(path: &Path) -> Result<Parsed> {
    parse::parse(read_file(path)?).map_err(|error| error.in_file(path))
}

fn read_file(path: &Path) -> Result<Bytes> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    if !metadata.is_file() {
        return Err(Error::file(
            path,
            "this is not a file; give the path of an .onnx file",
        ));
    }
    limits::check_file(metadata.len()).map_err(|error| error.in_file(path))?;
    limits::check_memory(metadata.len()).map_err(|error| error.in_file(path))?;
    let bytes = fs::read(path).map_err(|error| unreadable(path, error))?;
    Ok(bytes.into())
}

fn unreadable(path: &Path, source: io::Error) -> Error {
    Error::caused(path, "cannot read the model", source)
}
