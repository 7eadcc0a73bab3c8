//! Ways to run a model and to check a result.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::Model;

/// The model's own outputs, with its head, on our CPU engine.
pub fn outputs(model: &Model, inputs: &[f32]) -> Vec<f32> {
    let graphs = std::slice::from_ref(&model.graph);
    let ensemble = Engine::cpu().load(graphs).unwrap();
    let mut values = ensemble.forward(inputs).unwrap().values;
    for row in values.chunks_mut(model.graph.output_size()) {
        model.head.apply(row);
    }
    values
}

/// The gradient by `inputs`, given the gradient by each image's logits.
pub fn input_gradients(
    engine: &Engine,
    model: &Model,
    inputs: &[f32],
    by_logits: &[f32],
) -> Vec<f32> {
    let ensemble = engine.load(std::slice::from_ref(&model.graph)).unwrap();
    let (_, gradients) = ensemble
        .input_gradients(inputs, &|_, _, gradient| {
            gradient.copy_from_slice(by_logits)
        })
        .unwrap();
    gradients
}

/// Values between -1 and 1.
pub fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    for (a, b) in found.iter().zip(expected) {
        let tolerance = 1e-5 * b.abs().max(1.0);
        assert!((a - b).abs() <= tolerance, "{found:?}\n{expected:?}");
    }
}

/// Asserts that the file is blamed, by name and with `cause` in the message.
#[track_caller]
pub fn assert_refused(result: Result<Model>, cause: &str) {
    match result {
        Err(Error::Input(message) | Error::File { message, .. }) => {
            assert!(message.contains(".onnx: "), "{message}");
            assert!(message.contains(cause), "{message}");
        }
        other => panic!("expected a refusal, found {other:?}"),
    }
}
