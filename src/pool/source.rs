//! A pool as the user gives it.

use std::path::PathBuf;

use mutaug_datasets::{Dataset, Label};

pub struct Pool {
    pub path: PathBuf,
    pub set: Dataset,
    /// For each image, from the set or from `--pool-labels`.
    pub labels: Vec<Option<Label>>,
    /// Whether it is known, before any model has run, that the model was trained on it.
    pub is_training: bool,
}
