//! What a model would be fed, so that the Python module can compare it with a set's own items.

use std::path::Path;

use mutaug_datasets::write_npy;

use crate::Result;
use crate::config::Settings;
use crate::model::Layout;
use crate::open;
use crate::subject::{even_positions, frame_from_set};

/// Enough to meet most kinds of image in a set, and read in a moment.
const SAMPLE: usize = 16;

/// Writes a sample of the `set`, preprocessed and with its `channels` first, as a .npy file.
/// Returns the positions of those images.
pub fn sample_inputs(
    settings: &Settings,
    set: &Path,
    channels: usize,
    path: &Path,
) -> Result<Vec<usize>> {
    let set = &settings.open_set(set)?;
    let options = open::options(settings)?;
    let [height, width, _] = options.model.framed_size(set)?;
    let view = options
        .model
        .view([height, width, channels], Layout::Nchw, set);
    let positions = even_positions(set.len(), SAMPLE);
    let frame = |&index: &usize| frame_from_set(&view, set, index);
    let framed = positions.iter().map(frame).collect::<Result<Vec<_>>>()?;
    let shape = [framed.len(), channels, height, width];
    write_npy(path, &view.encode(&framed), &shape)?;
    Ok(positions)
}
