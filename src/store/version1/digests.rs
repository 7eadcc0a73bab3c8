//! The digests by which version 1 identified a model and a run.

use mutaug_datasets::Dataset;
use sha2::{Digest, Sha256};

use crate::config::Settings;
use crate::model::{Graph, Op};
use crate::store::identity::{given_mutants, healthy_files};
use crate::{Result, files};

/// The SHA-256 of the weights of a graph's convolutions and dense layers.
pub fn weights_digest(graph: &Graph) -> String {
    let mut hash = Sha256::new();
    for layer in &graph.nodes {
        if !matches!(layer.op, Op::Conv { .. } | Op::Dense) {
            continue;
        }
        // The first input is the layer's data.
        for &input in &layer.inputs[1..] {
            if let Some(weights) = graph.nodes[input].constant() {
                hash.update(bytemuck::cast_slice::<f32, u8>(weights));
            }
        }
    }
    format!("{:x}", hash.finalize())
}

/// What the report of such a run has as its `identity`.
pub fn run_digest(
    settings: &Settings,
    weights_digest: &str,
    tests: &Dataset,
    train: Option<&Dataset>,
) -> Result<String> {
    let mut hash = Sha256::new();
    hash.update(settings.identity_fields()?);
    hash.update(weights_digest);
    hash.update(tests.digest()?);
    if let Some(train) = train {
        hash.update(train.digest()?);
    }
    let mut files = Vec::from_iter(settings.recipe.clone());
    files.extend(healthy_files(settings)?);
    for program in given_mutants(settings)? {
        hash.update(program.id());
        files.extend_from_slice(program.files());
    }
    for file in files {
        hash.update(files::read(&file)?);
    }
    Ok(format!("{:x}", hash.finalize()))
}
