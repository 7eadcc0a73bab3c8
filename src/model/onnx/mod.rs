//! ONNX in and out.
//!
//! `import` walks the file, `operators` lowers each node through `builder`, which checks every
//! shape, and `simplify` tidies the result. `export` goes the other way.

mod batch;
mod builder;
mod call;
mod contents;
mod export;
mod import;
mod limits;
mod names;
mod operators;
mod ports;
mod proto;
mod simplify;
mod storage;
mod tensor;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use prost::bytes::Bytes;

pub use contents::Contents;

use super::Model;
use crate::error::{Error, Result};

/// A result whose error is a cause alone; callers further up add the node and the file.
type Outcome<T> = std::result::Result<T, String>;

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Which of several outputs to use.
    pub output: Option<String>,
    /// The height, width and channels of the preprocessed images, for a model that leaves them open.
    pub image: Option<[usize; 3]>,
}

/// Reads a model, and any external weights from its folder.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Model> {
    import::import(file_bytes(path)?, Some(path), options).map_err(|cause| Error::file(path, cause))
}

/// Reads what identifies a model.
pub fn contents(path: &Path) -> Result<Contents> {
    let (graph, opset) =
        import::parse(file_bytes(path)?).map_err(|cause| Error::file(path, cause))?;
    Ok(Contents::of(&graph, opset, path))
}

/// The other files that hold a model's weights.
pub fn external_files(path: &Path) -> Result<BTreeSet<PathBuf>> {
    let (graph, _) = import::parse(file_bytes(path)?).map_err(|cause| Error::file(path, cause))?;
    Ok(contents::external_files(&graph, path))
}

fn file_bytes(path: &Path) -> Result<Bytes> {
    let unreadable = |cause| Error::file(path, format!("cannot read the model: {cause}"));
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::file(
            path,
            "this is not a file; give the path of an .onnx file",
        ));
    }
    limits::check_file(metadata.len()).map_err(|cause| Error::file(path, cause))?;
    limits::check_memory(metadata.len()).map_err(|cause| Error::file(path, cause))?;
    Ok(fs::read(path).map_err(unreadable)?.into())
}

/// Reads a model that holds all its weights. `name` is for messages.
pub fn read_bytes(bytes: &[u8], name: &Path, options: &ReadOptions) -> Result<Model> {
    limits::check_file(bytes.len() as u64)
        .and_then(|()| import::import(Bytes::copy_from_slice(bytes), None, options))
        .map_err(|cause| Error::file(name, cause))
}

/// The model as an ONNX file in float32, with its head put back.
pub fn write(model: &Model) -> Result<Vec<u8>> {
    if model.graph.inputs().count() != 1 {
        return Err(Error::Internal(
            "only a graph with one input can be written as ONNX".into(),
        ));
    }
    export::export(model).map_err(Error::Input)
}
