//! The tests for a version that runs in the caller's own process.

use std::path::{Path, PathBuf};

use mutaug_datasets::write_npy;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::baseline::{Baseline, Origin};
use crate::config::Options;
use crate::model::Layout;
use crate::open;
use crate::subject::frame_from_set;
use crate::{Error, Result, files};

/// A file for each image, which is a copy in `scratch` if it has to be. Python reads an .npz file's
/// array `x` itself, which keeps its type.
pub fn locate(baseline: &Baseline, options: &Options, scratch: &Path) -> Result<Value> {
    let path = options.tests_path()?;
    let tests = open::tests(&options.reading, path, baseline.outputs())?;
    let file_of = |image: usize| match tests.image_path(image) {
        Some(file) => Ok(file.to_path_buf()),
        None => {
            let copy = scratch.join(format!("{image}.png"));
            let png = tests.image(image)?.to_png();
            std::fs::write(&copy, png).map_err(|cause| files::unwritable(&copy, cause))?;
            Ok(copy)
        }
    };
    let files: Vec<PathBuf> = (0..tests.len())
        .into_par_iter()
        .map(file_of)
        .collect::<Result<_>>()?;
    let task = baseline
        .expected
        .photos
        .as_ref()
        .map(|own| own.kind().name());
    Ok(json!({
        "names": Vec::from_iter((0..tests.len()).map(|image| tests.name(image))),
        "set": path.to_string_lossy(),
        "files": Vec::from_iter(files.iter().map(|file| file.to_string_lossy())),
        "task": task,
        "has_one_size": (0..tests.len()).all(|image| tests.image_size(image) == tests.image_size(0)),
        "ignores_exif": options.reading.common.ignore_exif,
    }))
}

/// Makes the `folder`, with a .npy file for each batch as the old model takes it. Their names sort in
/// the set's order.
pub fn save(
    baseline: &Baseline,
    options: &Options,
    folder: &Path,
    batch_size: usize,
) -> Result<()> {
    if baseline.expected.photos.is_some() {
        let rule = "a torch module's outputs are not decoded into boxes or masks; give its ONNX file, or a function that returns them";
        return Err(Error::Input(rule.into()));
    }
    let (size, layout) = match &baseline.origin {
        Origin::Model(context) => {
            let preprocessing = &context.subject().view.preprocessing;
            (preprocessing.size, preprocessing.layout)
        }
        Origin::Run(run) => {
            let cause = "it has not stored the size of its model's input; make the run again";
            let stored = run.report.model.image_size.zip(run.report.model.layout);
            stored.ok_or_else(|| Error::file(&run.folder, cause))?
        }
    };
    let tests = open::tests(&options.reading, options.tests_path()?, baseline.outputs())?;
    let [height, width, _] = options.model.framed_size(&tests)?;
    let [_, _, channels] = size;
    let layout = options.model.layout.unwrap_or(layout);
    let view = options
        .model
        .view([height, width, channels], layout, &tests);
    std::fs::create_dir(folder).map_err(|cause| files::unwritable(folder, cause))?;
    for first in (0..tests.len()).step_by(batch_size.max(1)) {
        let batch = first..tests.len().min(first + batch_size.max(1));
        let frame = |test| frame_from_set(&view, &tests, test);
        let framed: Vec<Vec<u8>> = batch.into_par_iter().map(frame).collect::<Result<_>>()?;
        let shape = match layout {
            Layout::Nchw => [framed.len(), channels, height, width],
            Layout::Nhwc => [framed.len(), height, width, channels],
        };
        write_npy(
            &folder.join(format!("{first:09}.npy")),
            &view.encode(&framed),
            &shape,
        )?;
    }
    Ok(())
}
