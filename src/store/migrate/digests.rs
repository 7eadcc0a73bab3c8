//! The digests by which earlier releases identified a model and a run.

use mutaug_datasets::Dataset;
use sha2::{Digest, Sha256};

use crate::config::Settings;
use crate::model::{Graph, Op};
use crate::store::identity::{given_mutants, healthy_files};
use crate::store::run::StoredRun;
use crate::{Result, files};

/// The defaults of those releases.
const SPELLED_OUT: &str = "
    allowed-drop = 0.005
    changes = 'least'
    draws = 4
    goal = 'mutants'
    graded = 100
    instances = 20
    kill-test = 'welch'
    photo-scale = 2
    placebos = 20
    profile = 'auto'
    scale = 255.0
    scoring = 'auto'
    seed = 0
    seeds = 'tests'
    sizing = 'auto'
    strategy = 'hybrid'
";
/// Keys, and the last version whose text lacked them.
const LEFT_OUT: [(i64, &str); 6] = [
    (1, "no-release graded photo-scale allowed-drop"),
    (2, "scoring sizing split allow-unmatched-names"),
    (3, "changes"),
    (
        5,
        "out cache labels images threads time-limit train-time-limit min-score",
    ),
    (5, "overwrite gpu gpu-memory confirm-setup encoding"),
    (5, "labels-from-zero train-from-start"),
];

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

/// The text that stood for the `settings` in a digest: their config file in this `version`, without
/// the keys that decide no result.
pub fn settings_text(settings: &Settings, version: i64) -> Result<String> {
    let (mut table, paths) = settings.split()?;
    table.extend(paths.into_iter().map(|(key, _)| (key.into(), "".into())));
    table.insert("device".into(), "auto".into());
    for (key, value) in SPELLED_OUT.parse::<toml::Table>().into_iter().flatten() {
        table.entry(key).or_insert(value);
    }
    for (last_version, keys) in LEFT_OUT {
        table.retain(|key, _| version > last_version || !keys.split(' ').any(|own| own == key));
    }
    Ok(format!("format-version = {version}\n{table}"))
}

/// What the report of a `run` without an identity.json has as its `identity`.
pub fn run_digest(run: &StoredRun, tests: &Dataset, train: Option<&Dataset>) -> Result<String> {
    let settings = &run.settings;
    let mut hash = Sha256::new();
    hash.update(settings_text(settings, 1)?);
    hash.update(&run.report.model.digest);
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
