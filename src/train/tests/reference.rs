//! The numbers that training gives, against PyTorch and between devices.

use std::process::Command;

use serde_json::json;

use super::fixtures::{
    ONE_OUTPUT, WITH_BATCH_NORM, as_regression, assert_matches_cpu, assert_same_training, colours,
    labels, on_threads, pixels, python, recipe, stack_with_dropout, stack_with_early_stopping,
    train, trained, weights, with_targets,
};
use crate::engine::learner::Optimiser;
use crate::engine::{Device, Engine};
use crate::model::{Layout, Preprocessing};
use crate::train::{Job, Loss, Recipe, TrainingSet};

/// Without shuffling, PyTorch can be given the same batches.
fn unshuffled(lines: &[&str]) -> Recipe {
    Recipe {
        shuffle: false,
        ..recipe(lines)
    }
}

fn sgd(lines: &[&str]) -> Recipe {
    Recipe {
        optimiser: Optimiser::Sgd,
        learning_rate: 0.1,
        ..unshuffled(lines)
    }
}

/// Six steps of every optimiser, loss and other setting. The last batch does not fill a tile.
fn jobs_with_every_setting() -> Vec<Job> {
    let data = colours([15; 3]);
    let mut jobs = classification_jobs(&data);
    jobs.extend(regression_jobs(&data));
    jobs.push(job_with_unusual_preprocessing(&data));
    jobs
}

fn classification_jobs(data: &TrainingSet) -> Vec<Job> {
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
        ..unshuffled(&[])
    }));
    // Clipped, since the percentage error of a target of 0 is in the billions.
    recipes.extend(Loss::ALL.map(|loss| Recipe {
        loss,
        clip_norm: Some(1.0),
        ..sgd(&[])
    }));
    recipes
        .into_iter()
        .map(|recipe| Job::new(recipe, data, 1))
        .collect()
}

fn regression_jobs(data: &TrainingSet) -> Vec<Job> {
    let positive = as_regression(data);
    let signed = with_targets(data, [0.0, 0.5, -1.0]);
    let cases = [
        (Loss::SquaredError, 0.1, &positive),
        (Loss::AbsoluteError, 0.1, &positive),
        (Loss::Huber, 0.1, &positive),
        (Loss::LogCosh, 0.1, &positive),
        (Loss::SquaredLogError, 0.1, &positive),
        (Loss::PercentageError, 0.0005, &positive),
        (Loss::Hinge, 0.1, &signed),
        (Loss::SquaredHinge, 0.1, &signed),
    ];
    let mut jobs = Vec::new();
    for (loss, learning_rate, data) in cases {
        let recipe = Recipe {
            loss,
            learning_rate,
            ..sgd(&[ONE_OUTPUT])
        };
        jobs.push(Job::new(recipe, data, 2));
    }
    jobs
}

fn job_with_unusual_preprocessing(data: &TrainingSet) -> Job {
    let preprocessing = Preprocessing {
        layout: Layout::Nhwc,
        mean: vec![0.1, 0.2, 0.3],
        std: vec![0.5],
        bgr: true,
        ..Preprocessing::unit([6, 6, 3])
    };
    let data = TrainingSet::new(pixels(data), &labels(data), preprocessing).unwrap();
    Job::new(sgd(&[]), &data, 3)
}

fn both_stacks() -> Vec<Job> {
    [stack_with_dropout(), stack_with_early_stopping()].concat()
}

/// A job as the PyTorch script reads it.
fn describe(job: &Job) -> serde_json::Value {
    let graph = job.untrained().unwrap().graph;
    let weights: Vec<_> = graph.constants().collect();
    let labels: Vec<f32> = labels(&job.data)
        .iter()
        .map(|label| label.number())
        .collect();
    json!({
        "recipe": *job.recipe,
        "preprocessing": job.data.preprocessing(),
        "classes": job.data.classes(),
        "pixels": pixels(&job.data),
        "labels": labels,
        "weights": weights,
    })
}

/// The weights that PyTorch trains for each job.
fn weights_from_pytorch(jobs: &[Job]) -> Vec<Vec<f32>> {
    let descriptions: Vec<_> = jobs.iter().map(describe).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(descriptions).to_string()).unwrap();
    let output = Command::new(python())
        .arg("tests/python/training_reference.py")
        .arg(file.path())
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn every_optimiser_and_loss_matches_pytorch() {
    let jobs = jobs_with_every_setting();
    let expected = weights_from_pytorch(&jobs);
    assert_eq!(expected.len(), jobs.len());
    for (job, expected) in jobs.iter().zip(expected) {
        assert_same_training(job, &weights(&trained(job)), &expected, 1e-3);
    }
}

#[test]
fn stacked_training_matches_the_cpu_kernels() {
    let jobs = [jobs_with_every_setting(), both_stacks()].concat();
    assert_matches_cpu(&Engine::open(Device::Flex).unwrap(), &jobs);
}

#[test]
fn a_small_device_takes_batches_and_images_in_parts() {
    let small = Engine::flex().with_tensor_limit(3000);
    assert_matches_cpu(&small, &stack_with_early_stopping());
}

#[test]
#[ignore = "needs a wgpu adapter"]
#[cfg(feature = "wgpu")]
fn wgpu_training_matches_the_cpu_kernels() {
    assert_matches_cpu(&Engine::open(Device::Wgpu).unwrap(), &both_stacks());
}

#[test]
fn the_thread_count_changes_no_bit() {
    let jobs = both_stacks();
    let expected = on_threads(1, || train(&Engine::cpu(), &jobs));
    assert_ne!(expected[1], expected[2], "seeds matter");
    assert_eq!(on_threads(3, || train(&Engine::cpu(), &jobs)), expected);

    // A job that runs alone shares its tiles out among the threads.
    for (threads, index) in [(3, 0), (2, 3)] {
        let alone = on_threads(threads, || train(&Engine::cpu(), &jobs[index..=index]));
        assert_eq!(alone, expected[index..=index]);
    }
}
