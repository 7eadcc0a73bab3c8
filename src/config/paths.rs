//! Paths in a config file, which have to outlive a move of the run or of the project around it.

use std::path::{Component, Path, PathBuf};

use mutaug_datasets::system::output::real_path;

use crate::{Error, Result};

/// Beside a run's config file, this says where the run was made.
pub const ORIGIN: &str = ".mutaug/origin";
/// Names the device on which an unfinished run began. It goes with the pieces that it has finished.
pub const FIRST_DEVICE: &str = ".mutaug/memo/device";

/// The `path` as seen from the run folder `out`. One that shares no folder with the run is no part
/// of its project, and stays absolute.
pub fn portable_path(path: &Path, out: &Path) -> Result<String> {
    let real = |path: &Path| real_path(path).map_err(|source| Error::in_file(path, source));
    // A link among the project's files travels with it, wherever it leads.
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let whole = match absolute.parent().zip(absolute.file_name()) {
        Some((folder, name)) if path != out => real(folder)?.join(name),
        _ => real(&absolute)?,
    };
    let out = real(out)?;
    let shared = Vec::from_iter(
        whole
            .components()
            .zip(out.components())
            .take_while(|(a, b)| a == b),
    );
    let mut portable = whole.clone();
    if shared
        .iter()
        .any(|(part, _)| matches!(part, Component::Normal(_)))
    {
        let up = out
            .components()
            .skip(shared.len())
            .map(|_| Component::ParentDir);
        portable = up.chain(whole.components().skip(shared.len())).collect();
    }
    match portable.to_str() {
        Some("") => Ok(".".into()),
        Some(text) => Ok(text.replace(std::path::MAIN_SEPARATOR, "/")),
        None => Err(Error::file(
            &whole,
            "its path is not UTF-8, so config.toml cannot hold it; rename it, or give the whole \
             path of a link to it",
        )),
    }
}

/// Where a `path` in a config file in `folder` leads. A run that was moved without its inputs finds
/// them from where it was made.
pub fn located(path: &Path, folder: &Path) -> PathBuf {
    let here: PathBuf = folder.join(path).components().collect();
    if here.exists() || !path.starts_with(Component::ParentDir) {
        return here;
    }
    let Ok(origin) = std::fs::read_to_string(folder.join(ORIGIN)) else {
        return here;
    };
    // The origin itself is gone, so the steps up from it cannot be left to the file system.
    let mut there = PathBuf::from(origin);
    for part in path.components() {
        match part {
            Component::ParentDir => _ = there.pop(),
            part => there.push(part),
        }
    }
    if there.exists() { there } else { here }
}
