//! What recipes mean: the networks that they describe, and how their training ends.

use super::fixtures::{
    CONVNET, DEFAULT_SETTINGS, ONE_OUTPUT, WITH_BATCH_NORM, WITH_DROPOUT, accuracy, as_regression,
    colours, labels, largest_gap, outputs, recipe, train, trained, trained_model, weights,
    with_targets,
};
use crate::engine::{Device, Engine};
use crate::model::{Head, onnx};
use crate::train::job::Outcome;
use crate::train::{Job, Loss, Recipe};

fn weights_for_targets(loss: Loss, targets: [f32; 3]) -> Vec<f32> {
    let recipe = Recipe {
        loss,
        ..recipe(&[ONE_OUTPUT])
    };
    let data = with_targets(&colours([15; 3]), targets);
    weights(&trained(&Job::new(recipe, &data, 2)))
}

#[test]
fn hinge_takes_zero_for_minus_one_only_when_all_targets_are_zero_or_one() {
    for loss in [Loss::Hinge, Loss::SquaredHinge] {
        assert_eq!(
            weights_for_targets(loss, [0.0, 1.0, 1.0]),
            weights_for_targets(loss, [-1.0, 1.0, 1.0])
        );
        assert_ne!(
            weights_for_targets(loss, [0.0, 1.0, 0.5]),
            weights_for_targets(loss, [-1.0, 1.0, 0.5])
        );
    }
}

#[test]
fn a_trained_model_has_learnt_and_survives_export() {
    let data = colours([30; 3]);
    for layers in [CONVNET, WITH_BATCH_NORM, WITH_DROPOUT] {
        let recipe = recipe(&[layers, "epochs = 20", "learning_rate = 0.02"]);
        let model = trained_model(&Job::new(recipe, &data, 5));
        assert!(accuracy(&model.graph, &data) > 0.95, "{layers}");

        let bytes = onnx::write(&model).unwrap();
        let read = onnx::read_bytes(&bytes, "test".as_ref(), &Default::default()).unwrap();
        assert!(largest_gap(&outputs(&read.graph, &data), &outputs(&model.graph, &data)) < 1e-4);
    }
}

#[test]
fn divergence_is_an_outcome() {
    let unstable = recipe(&[
        "layers = [{ kind = 'dense', units = 1 }]",
        "loss = 'squared_error'",
        "optimiser = 'sgd'",
        "learning_rate = 1e9",
        "epochs = 9",
    ]);
    let jobs = [Job::new(unstable, &as_regression(&colours([9; 3])), 0)];
    for device in [Device::Cpu, Device::Flex] {
        let engine = Engine::open(device).unwrap();
        assert_eq!(train(&engine, &jobs), [Outcome::Diverged]);
    }
}

#[test]
fn early_stopping_keeps_the_best_epoch() {
    // Each run of three images has all three classes and gets one label. With labels that mean
    // nothing, the validation loss soon rises for good.
    let data = colours([20; 3]);
    let labels = labels(&data);
    let mut examples = data.examples().to_vec();
    for (index, example) in examples.iter_mut().enumerate() {
        example.label = labels[index / 3 % 3];
    }
    let data = data.with_examples(examples);

    let base = recipe(&["validation_split = 0.3", "learning_rate = 0.02"]);
    let patient = Recipe {
        epochs: 1_000_000,
        patience: Some(2),
        ..base.clone()
    };
    let stopped = trained(&Job::new(patient, &data, 1));
    let is_an_early_epoch = (1..20).any(|epochs| {
        let short = Recipe {
            epochs,
            ..base.clone()
        };
        trained(&Job::new(short, &data, 1)) == stopped
    });
    assert!(is_an_early_epoch);
}

#[test]
fn a_final_softmax_becomes_the_head() {
    let data = colours([5; 3]);
    let [linear, softmax] = ["linear", "softmax"].map(|name| {
        let layers = format!("layers = [{{ kind = 'dense', units = 3, activation = '{name}' }}]");
        Job::new(recipe(&[&layers]), &data, 0)
    });
    assert_eq!(trained(&linear), trained(&softmax));
    assert_eq!(softmax.untrained().unwrap().head, Head::Softmax);
}

#[test]
fn a_models_architecture_is_initialised_afresh_and_can_be_adjusted() {
    let data = colours([15; 3]);
    let original = recipe(&[WITH_DROPOUT]);
    let model = trained_model(&Job::new(original.clone(), &data, 9));

    // A model does not record its penalties, so the recipe gives that one again.
    let text = format!("{DEFAULT_SETTINGS}layers = [{{ name = 'dense1', l2 = 0.01 }}]");
    let imported = Recipe::parse(&text, Some(&model)).unwrap();
    assert_eq!(
        trained(&Job::new(imported, &data, 4)),
        trained(&Job::new(original, &data, 4))
    );

    let misnamed = text.replace("dense1", "dense");
    let message = Recipe::parse(&misnamed, Some(&model))
        .unwrap_err()
        .to_string();
    assert!(message.contains("did you mean `dense1`?"), "{message}");
}

#[test]
fn layers_that_do_not_fit_are_explained() {
    let cases = [
        ("{ kind = 'dense', units = 2 }", "2 outputs for 3 classes"),
        (
            "{ kind = 'conv', filters = 3, kernel = 7 }",
            "conv1: its kernel of 7 is larger than its 6x6 input",
        ),
        (
            "{ kind = 'dense', units = 3 }, { kind = 'max_pool' }",
            "pool1: it needs an image",
        ),
        (
            "{ kind = 'conv', filters = 999999, kernel = 999999, padding = 'same' }",
            "too large",
        ),
        ("{ kind = 'max_pool' }", "no weights"),
    ];
    for (layers, expected) in cases {
        let recipe = recipe(&[&format!("layers = [{layers}]")]);
        let job = Job::new(recipe, &colours([2; 3]), 0);
        let message = job.untrained().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
