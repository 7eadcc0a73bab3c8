//! The tests as the old model takes them, for a version that runs in the caller's own process.

use std::path::Path;

use mutaug_datasets::write_npy;
use rayon::prelude::*;

use super::baseline::{Baseline, Origin};
use crate::config::Options;
use crate::model::Layout;
use crate::subject::frame_from_set;
use crate::{Error, Result, files};

/// Makes the `folder`, with a .npy file for each batch. Their names sort in the set's order.
pub fn save(
    baseline: &Baseline,
    options: &Options,
    folder: &Path,
    batch_size: usize,
) -> Result<()> {
    let (size, layout) = match &baseline.origin {
        Origin::Model(context) => {
            let preprocessing = &context.subject().view.preprocessing;
            (preprocessing.size, preprocessing.layout)
        }
        Origin::Run(run) => {
            let cause = "it has not stored the size of its model's input; make the run again";
            let stored = run.report.model.image_size.zip(run.report.model.layout);
            stored.ok_or_else(|| Error::file(run.folder, cause))?
        }
    };
    let classes = baseline
        .outputs()
        .filter(|_| options.given.tolerance.is_none());
    let tests = options
        .reading
        .open_main_set(options.tests_path()?, classes.map(|outputs| outputs.max(2)))?;
    let [height, width, _] = options.framed_size(&tests)?;
    let [_, _, channels] = size;
    let layout = options.given.layout.unwrap_or(layout);
    let view = options.view([height, width, channels], layout, &tests);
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
