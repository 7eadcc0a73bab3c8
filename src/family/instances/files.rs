//! Finds the instances that the user has trained.

use std::path::{Path, PathBuf};

use super::program::Program;
use crate::{Error, Result};

/// The ONNX files in `folder`, of which there must be one at least.
pub fn onnx_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = visible_entries(folder)?;
    files.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
    });
    if files.is_empty() {
        return Err(Error::file(folder, "it holds no .onnx files"));
    }
    Ok(files)
}

/// The mutants in a folder with the layout that `export` writes.
pub fn given_programs(folder: &Path) -> Result<Vec<Program>> {
    let mut programs = Vec::new();
    for path in visible_entries(folder)? {
        if path.is_dir() {
            let name = path.file_name().unwrap_or_default();
            programs.push(Program::Given {
                id: name.to_string_lossy().into(),
                files: onnx_files(&path)?,
            });
        }
    }
    if programs.is_empty() {
        let cause = "it should hold a folder of .onnx files for each mutant";
        return Err(Error::file(folder, cause));
    }
    Ok(programs)
}

/// Shorter names come first, which puts 2.onnx before 10.onnx.
fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = std::fs::read_dir(folder)
        .map_err(|source| Error::caused(folder, "cannot read it", source))?;
    let mut paths: Vec<PathBuf> = listing
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}
