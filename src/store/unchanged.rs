//! Whether inputs, sets and models are those of a stored run.

use std::path::Path;

use mutaug_datasets::Dataset;

use super::expectations::Expectations;
use super::identity::{Change, Identity, set_digest};
use super::migrate;
use super::run::StoredRun;
use crate::Result;
use crate::config::Options;
use crate::family::Inputs;
use crate::model::Graph;

impl StoredRun {
    /// The present identity. It is an error if the `options` or the `inputs` are not the run's.
    pub fn require_unchanged(&self, options: &Options, inputs: &Inputs) -> Result<Identity> {
        let mut present = Identity::of(options, inputs)?;
        // The run has its own copies of what it took from these, so they may change or go.
        if let Some(own) = Identity::of_run(&self.folder)? {
            (present.pool, present.from) = (own.pool, own.from);
        }
        match change_since(&self.folder, &present, inputs)? {
            Some(change) => Err(change.refusal(options, &self.folder)),
            None => Ok(present),
        }
    }

    /// Whether `set` has the images and labels that the run left, or nothing if that is unknown.
    pub fn is_final_set(&self, set: &Dataset, expected: &Expectations) -> Result<Option<bool>> {
        let has_length =
            set.len() == self.report.tests.original + self.report.marked_images().count();
        Ok(match &expected.set {
            Some(digest) => Some(set_digest(set)? == *digest && has_length),
            None => migrate::is_final_set(set, self),
        })
    }

    /// Whether this `graph`, whose file has this `digest`, is the run's model.
    pub fn has_model(&self, digest: &str, graph: &Graph) -> bool {
        let own = &self.report.model.digest;
        own == digest || *own == migrate::weights_digest(graph)
    }
}

/// How the `present` run, which has these `inputs`, differs from the one in `folder`.
pub fn change_since(folder: &Path, present: &Identity, inputs: &Inputs) -> Result<Option<Change>> {
    let stored = match Identity::of_run(folder)? {
        Some(stored) => stored,
        None => match migrate::identity(folder, present, inputs)? {
            Ok(stored) => stored,
            Err(change) => return Ok(Some(change)),
        },
    };
    Ok(present.change_from(&stored))
}
