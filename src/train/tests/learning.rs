//! The numbers that training gives, against PyTorch and between devices.

use mutaug_datasets::Label;
use serde_json::json;

use super::{
    accuracy, as_regression, colours, largest_gap, outputs, pixels, python, recipe, train, trained,
    weights,
};
use crate::engine::learner::Optimiser;
use crate::engine::{Device, Engine};
use crate::model::{Layout, Preprocessing, onnx};
use crate::train::job::Outcome;
use crate::train::{Job, Loss, Recipe, TrainingSet};

const WITH_BATCH_NORM: &str = "layers = [
    { kind = 'conv', filters = 4, kernel = 3, stride = 2, padding = 'same', bias = false, l1 = 0.01 },
    { kind = 'batch_norm', activation = 'elu' },
    { kind = 'average_pool', stride = 1 },
    { kind = 'dense', units = 5, bias = false, l2 = 0.05 },
    { kind = 'batch_norm', activation = 'softmax' },
    { kind = 'dense', units = 3 },
]";
const WITH_DROPOUT: &str = "layers = [
    { kind = 'conv', filters = 4, kernel = 3, bias = false },
    { kind = 'batch_norm', activation = 'relu' },
    { kind = 'dropout', rate = 0.25 },
    { kind = 'global_average_pool' },
    { kind = 'dense', units = 3, l2 = 0.01 },
]";
const ONE_OUTPUT: &str = "layers = [
    { kind = 'dense', units = 6, activation = 'sigmoid' },
    { kind = 'dense', units = 1, initialiser = 'constant' },
]";

/// Six steps of every optimiser, loss and other setting. The last batch does not fill a tile.
fn cases() -> Vec<Job> {
    let data = colours([15; 3]);
    let base = |lines: &[&str]| Recipe {
        shuffle: false,
        ..recipe(lines)
    };
    let sgd = |lines: &[&str]| Recipe {
        optimiser: Optimiser::Sgd,
        learning_rate: 0.1,
        ..base(lines)
    };
    let mut recipes = vec![
        Recipe {
            momentum: 0.9,
            weight_decay: 0.1,
            ..sgd(&["schedule = 'cosine'"])
        },
        sgd(&["clip_norm = 0.1", "schedule = 'linear'"]),
        sgd(&[
            "clip_value = 0.01",
            "schedule = { step = { epochs = 1, factor = 0.5 } }",
        ]),
        sgd(&[WITH_BATCH_NORM]),
    ];
    recipes.extend(Optimiser::ALL.map(|optimiser| Recipe {
        optimiser,
        learning_rate: optimiser.default_rate(),
        ..base(&[])
    }));
    // The percentage error of a target of 0 is in the billions.
    recipes.extend(Loss::ALL.map(|loss| Recipe {
        loss,
        clip_norm: Some(1.0),
        ..sgd(&[])
    }));
    let mut jobs: Vec<Job> = recipes
        .into_iter()
        .map(|recipe| Job::new(recipe, &data, 1))
        .collect();
    for loss in [
        Loss::SquaredError,
        Loss::AbsoluteError,
        Loss::Huber,
        Loss::LogCosh,
        Loss::SquaredLogError,
        Loss::PercentageError,
    ] {
        let learning_rate = if loss == Loss::PercentageError {
            0.0005
        } else {
            0.1
        };
        jobs.push(Job::new(
            Recipe {
                loss,
                learning_rate,
                ..sgd(&[ONE_OUTPUT])
            },
            &as_regression(&data),
            2,
        ));
    }
    for loss in [Loss::Hinge, Loss::SquaredHinge] {
        jobs.push(Job::new(
            Recipe {
                loss,
                ..sgd(&[ONE_OUTPUT])
            },
            &with_targets(&data, [0.0, 0.5, -1.0]),
            2,
        ));
    }
    let unusual = Preprocessing {
        layout: Layout::Nhwc,
        mean: vec![0.1, 0.2, 0.3],
        std: vec![0.5],
        bgr: true,
        ..Preprocessing::unit([6, 6, 3])
    };
    let labels: Vec<_> = data
        .examples()
        .iter()
        .map(|example| example.label)
        .collect();
    jobs.push(Job::new(
        sgd(&[]),
        &TrainingSet::new(pixels(&data), &labels, unusual).unwrap(),
        3,
    ));
    jobs
}

/// The images of `data`, with one of the `targets` in place of each class.
fn with_targets(data: &TrainingSet, targets: [f32; 3]) -> TrainingSet {
    let labels = data
        .examples()
        .iter()
        .map(|example| Label::Target(targets[example.label.class().unwrap()]));
    TrainingSet::new(
        pixels(data),
        &labels.collect::<Vec<_>>(),
        data.preprocessing().clone(),
    )
    .unwrap()
}

#[test]
fn hinge_takes_zero_for_minus_one_only_when_all_targets_are_zero_or_one() {
    let data = colours([15; 3]);
    for loss in [Loss::Hinge, Loss::SquaredHinge] {
        let recipe = Recipe {
            loss,
            ..recipe(&[ONE_OUTPUT])
        };
        let learnt = |targets| {
            weights(&trained(&Job::new(
                recipe.clone(),
                &with_targets(&data, targets),
                2,
            )))
        };
        assert_eq!(learnt([0.0, 1.0, 1.0]), learnt([-1.0, 1.0, 1.0]));
        assert_ne!(learnt([0.0, 1.0, 0.5]), learnt([-1.0, 1.0, 0.5]));
    }
}

/// The weights must agree to a small part of how far training moved them.
fn assert_same_training(job: &Job, found: &[f32], expected: &[f32], tolerance: f32) {
    let moved = largest_gap(&weights(&job.untrained().unwrap().graph), expected);
    let gap = largest_gap(found, expected);
    assert!(
        moved > 1e-3 && gap < tolerance * moved,
        "moved by {moved}, off by {gap}: {:?}",
        job.recipe
    );
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn every_optimiser_and_loss_matches_pytorch() {
    let jobs = cases();
    let describe = |job: &Job| {
        let graph = job.untrained().unwrap().graph;
        json!({
            "recipe": *job.recipe,
            "preprocessing": job.data.preprocessing(),
            "classes": job.data.classes(),
            "pixels": pixels(&job.data),
            "labels": job.data.examples().iter().map(|example| example.label.number()).collect::<Vec<_>>(),
            "weights": graph.nodes.iter().filter_map(|node| node.constant()).collect::<Vec<_>>(),
        })
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        json!(jobs.iter().map(describe).collect::<Vec<_>>()).to_string(),
    )
    .unwrap();
    let output = std::process::Command::new(python())
        .arg("tests/python/training_reference.py")
        .arg(file.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let expected: Vec<Vec<f32>> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(expected.len(), jobs.len());
    for (job, expected) in jobs.iter().zip(expected) {
        assert_same_training(job, &weights(&trained(job)), &expected, 1e-3);
    }
}

/// Stacks whose members differ in seed, noise and the epoch at which they stop.
fn stacks() -> Vec<Job> {
    let data = colours([15; 3]);
    let noisy = data.with_examples(
        data.examples()
            .iter()
            .map(|&example| crate::train::Example {
                noise: 0.5,
                ..example
            })
            .collect(),
    );
    let dropout = recipe(&[WITH_DROPOUT, "clip_norm = 0.5", "learning_rate = 0.01"]);
    let patient = recipe(&[
        "validation_split = 0.3",
        "patience = 1",
        "epochs = 3",
        "optimiser = 'sgd'",
        "learning_rate = 0.5",
    ]);
    let stack = |recipe: Recipe| {
        [(&data, 1), (&noisy, 2), (&noisy, 3)]
            .map(|(data, seed)| Job::new(recipe.clone(), data, seed))
    };
    [dropout, patient].into_iter().flat_map(stack).collect()
}

pub fn assert_matches_cpu(engine: &Engine, jobs: &[Job]) {
    for (job, outcome) in jobs.iter().zip(train(engine, jobs)) {
        assert_same_training(
            job,
            &weights(&outcome.model().unwrap().graph),
            &weights(&trained(job)),
            2e-3,
        );
    }
}

#[test]
fn stacked_training_matches_the_cpu_kernels() {
    assert_matches_cpu(
        &Engine::open(Device::Flex).unwrap(),
        &[cases(), stacks()].concat(),
    );
}

#[test]
fn a_small_device_takes_batches_and_images_in_parts() {
    let Ok(Engine::Burn(mut device)) = Engine::open(Device::Flex) else {
        panic!("flex is always there")
    };
    device.tensor_limit = 3000;
    assert_matches_cpu(&Engine::Burn(device), &stacks()[3..]);
}

#[test]
#[ignore = "needs a wgpu adapter"]
#[cfg(feature = "wgpu")]
fn wgpu_training_matches_the_cpu_kernels() {
    assert_matches_cpu(&Engine::open(Device::Wgpu).unwrap(), &stacks());
}

#[test]
fn the_thread_count_changes_no_bit() {
    let on = |threads: usize, jobs: &[Job]| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| train(&Engine::Cpu, jobs))
    };
    let jobs = stacks();
    let alone = on(1, &jobs);
    assert_ne!(alone[1], alone[2], "seeds matter");
    assert_eq!(on(3, &jobs), alone);
    assert_eq!(
        [on(3, &jobs[..1]), on(2, &jobs[3..4])].concat(),
        [alone[0].clone(), alone[3].clone()]
    );
}

#[test]
fn a_trained_model_has_learnt_and_survives_export() {
    let data = colours([30; 3]);
    for layers in [super::CONVNET, WITH_BATCH_NORM, WITH_DROPOUT] {
        let job = Job::new(
            recipe(&[layers, "epochs = 20", "learning_rate = 0.02"]),
            &data,
            5,
        );
        let [Outcome::Trained(model)] = &train(&Engine::Cpu, &[job])[..] else {
            panic!("it diverged")
        };
        assert!(accuracy(&model.graph, &data) > 0.95, "{layers}");
        let read = onnx::read_bytes(
            &onnx::write(model).unwrap(),
            "test".as_ref(),
            &Default::default(),
        )
        .unwrap();
        assert!(largest_gap(&outputs(&read.graph, &data), &outputs(&model.graph, &data)) < 1e-4);
    }
}

#[test]
fn divergence_is_an_outcome() {
    let layers = "layers = [{ kind = 'dense', units = 1 }]";
    let wild = recipe(&[
        layers,
        "loss = 'squared_error'",
        "optimiser = 'sgd'",
        "learning_rate = 1e9",
        "epochs = 9",
    ]);
    let job = Job::new(wild, &as_regression(&colours([9; 3])), 0);
    for device in [Device::Cpu, Device::Flex] {
        assert_eq!(
            train(&Engine::open(device).unwrap(), std::slice::from_ref(&job)),
            [Outcome::Diverged]
        );
    }
}

#[test]
fn early_stopping_keeps_the_best_epoch() {
    // With labels that mean nothing, the validation loss soon rises for good.
    let data = colours([20; 3]);
    let relabel = |(index, example): (usize, &crate::train::Example)| crate::train::Example {
        label: data.examples()[index / 3 % 3].label,
        ..*example
    };
    let data = data.with_examples(data.examples().iter().enumerate().map(relabel).collect());
    let base = recipe(&["validation_split = 0.3", "learning_rate = 0.02"]);
    let after = |epochs, patience| {
        trained(&Job::new(
            Recipe {
                epochs,
                patience,
                ..base.clone()
            },
            &data,
            1,
        ))
    };
    let stopped = after(1_000_000, Some(2));
    assert!((1..20).any(|epochs| after(epochs, None) == stopped));
}

#[test]
fn a_final_softmax_becomes_the_head() {
    let data = colours([5; 3]);
    let [plain, soft] = ["linear", "softmax"].map(|name| {
        Job::new(
            recipe(&[&format!(
                "layers = [{{ kind = 'dense', units = 3, activation = '{name}' }}]"
            )]),
            &data,
            0,
        )
    });
    assert_eq!(trained(&plain), trained(&soft));
    assert_eq!(soft.untrained().unwrap().head, crate::model::Head::Softmax);
}

#[test]
fn a_models_architecture_is_initialised_afresh_and_can_be_adjusted() {
    let data = colours([15; 3]);
    let own = Job::new(recipe(&[WITH_DROPOUT]), &data, 4);
    let model = train(
        &Engine::Cpu,
        &[Job {
            seed: 9,
            ..own.clone()
        }],
    )[0]
    .model()
    .unwrap()
    .clone();
    let settings =
        "version = 1\nloss = 'cross_entropy'\noptimiser = 'adam'\nbatch_size = 20\nepochs = 2\n";
    let imported = Recipe::parse(
        &format!("{settings}layers = [{{ name = 'dense1', l2 = 0.01 }}]"),
        Some(&model),
    )
    .unwrap();
    assert_eq!(trained(&Job::new(imported, &data, 4)), trained(&own));
    let misnamed = Recipe::parse(
        &format!("{settings}layers = [{{ name = 'dense', l2 = 0.01 }}]"),
        Some(&model),
    );
    assert!(
        misnamed
            .unwrap_err()
            .to_string()
            .contains("did you mean `dense1`?")
    );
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
        let message = Job::new(
            recipe(&[&format!("layers = [{layers}]")]),
            &colours([2; 3]),
            0,
        )
        .untrained()
        .unwrap_err()
        .to_string();
        assert!(message.contains(expected), "{message}");
    }
}
