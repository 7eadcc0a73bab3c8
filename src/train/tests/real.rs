//! The shipped recipes, and real models and data.

use std::path::Path;

use mutaug_datasets::{Dataset, ReadOptions};

use super::fixtures::{accuracy, assert_matches_cpu, labels, outputs, recipe, trained};
use crate::engine::{Device, Engine};
use crate::model::{Layout, Node, Preprocessing, onnx};
use crate::train::SingleLabel;
use crate::train::{Job, Network, Recipe, TrainingSet};

const MNIST_TRAIN: &str = "mnist/train-images-idx3-ubyte.gz";
const MNIST_TEST: &str = "mnist/t10k-images-idx3-ubyte.gz";
const CIFAR_TRAIN: &str = "cifar10/train.npz";
const STEERING_TRAIN: &str = "steering/train.npz";

fn shipped_recipe(name: &str) -> Recipe {
    Recipe::read(
        Path::new(&format!("examples/recipes/{name}.toml")),
        Default::default(),
        None,
        None,
    )
    .unwrap()
}

fn all_images(name: &str) -> TrainingSet {
    first_images(name, usize::MAX, Layout::Nchw)
}

fn first_images(name: &str, max_count: usize, layout: Layout) -> TrainingSet {
    let mut options = ReadOptions::default();
    options.kind = (name == STEERING_TRAIN).then_some(mutaug_datasets::LabelKind::Target);
    let set = Dataset::open(&Path::new("../shared/data").join(name), &options).unwrap();
    let count = set.len().min(max_count);
    let pixels = (0..count)
        .flat_map(|index| set.image(index).unwrap().pixels)
        .collect();
    let preprocessing = Preprocessing {
        layout,
        ..Preprocessing::unit(set.image_size(0))
    };
    TrainingSet::new(
        pixels,
        &SingleLabel::all_of(&set.labels()[..count]).unwrap(),
        preprocessing,
    )
    .unwrap()
}

#[test]
fn shipped_recipes_have_the_published_sizes() {
    let cases = [
        ("lenet5", [28, 28, 1], 107_786),
        ("deepmutation_b", [28, 28, 1], 694_402),
        ("deepmutation_c", [32, 32, 3], 1_147_978),
        ("deepmetis_convnet", [28, 28, 1], 1_199_882),
    ];
    for (name, size, expected) in cases {
        let pixels = vec![0; size.iter().product()];
        let data =
            TrainingSet::new(pixels, &[SingleLabel::Class(9)], Preprocessing::unit(size)).unwrap();
        let network = Network::new(&shipped_recipe(name), &data, 0).unwrap();
        let weights: usize = network
            .parameters
            .iter()
            .map(|parameter| network.model.graph.nodes[parameter.node].size())
            .sum();
        assert_eq!(weights, expected, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn model_a_reaches_98_5_percent_in_five_epochs() {
    let job = Job::new(shipped_recipe("lenet5"), &all_images(MNIST_TRAIN), 0);
    assert_eq!(job.recipe.epochs, 5);
    let found = accuracy(&trained(&job), &all_images(MNIST_TEST));
    assert!(found >= 0.985, "{found}");
}

fn squared_error(outputs: &[f32], targets: &[f32]) -> f32 {
    outputs
        .iter()
        .zip(targets)
        .map(|(output, target)| (output - target).powi(2))
        .sum()
}

#[test]
#[ignore = "needs ../shared"]
fn the_steering_recipe_explains_part_of_its_labels() {
    let data = all_images(STEERING_TRAIN);
    let targets: Vec<f32> = labels(&data).iter().map(|label| label.number()).collect();
    let graph = trained(&Job::new(shipped_recipe("steering"), &data, 0));
    let error = squared_error(&outputs(&graph, &data), &targets);

    let mean = targets.iter().sum::<f32>() / targets.len() as f32;
    let error_of_mean = squared_error(&vec![mean; targets.len()], &targets);
    assert!(
        error < 0.8 * error_of_mean,
        "{error} against {error_of_mean}"
    );
}

fn is_varied_constant(node: &Node) -> bool {
    node.constant()
        .is_some_and(|values| values.iter().any(|&value| value != values[0]))
}

#[test]
#[ignore = "needs ../shared"]
fn imported_architectures_forget_their_weights_and_train_alike_on_both_back_ends() {
    let cases = [
        ("mnist-8", MNIST_TRAIN, Layout::Nchw),
        ("mnist_tf2onnx_sigmoid", MNIST_TRAIN, Layout::Nchw),
        ("mnist_keras2onnx_lstm", MNIST_TRAIN, Layout::Nchw),
        ("cifar_resnet8_fp16", CIFAR_TRAIN, Layout::Nchw),
        ("cifar_tf2onnx_nhwc", CIFAR_TRAIN, Layout::Nhwc),
        ("cifar_vit", CIFAR_TRAIN, Layout::Nchw),
    ];
    for (name, images, layout) in cases {
        let path = format!("../shared/models/{name}.onnx");
        let model = onnx::read(Path::new(&path), &Default::default()).unwrap();
        let recipe = recipe(&["optimiser = 'sgd'", "epochs = 1", "batch_size = 4"])
            .with_architecture(&model)
            .unwrap();
        let job = Job::new(recipe, &first_images(images, 8, layout), 0);
        let fresh = job.untrained().unwrap().graph;
        for node in model
            .graph
            .nodes
            .iter()
            .filter(|node| is_varied_constant(node))
        {
            let is_kept = fresh.nodes.iter().any(|new| new.op == node.op);
            assert!(!is_kept, "{name} keeps {}", node.name);
        }
        assert_matches_cpu(&Engine::open(Device::Flex).unwrap(), &[job]);
    }
}
