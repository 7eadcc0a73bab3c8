//! The shipped recipes, and real models and data.

use std::path::Path;

use mutaug_datasets::{Dataset, Label, ReadOptions};

use super::learning::assert_matches_cpu;
use super::{accuracy, outputs, recipe, trained};
use crate::engine::{Device, Engine};
use crate::model::{Layout, Node, Preprocessing, onnx};
use crate::train::{Job, Network, Recipe, TrainingSet};

fn shipped(name: &str) -> Recipe {
    Recipe::read(Path::new(&format!("examples/recipes/{name}.toml")), None).unwrap()
}

fn shared(name: &str, most: usize, layout: Layout) -> TrainingSet {
    let mut options = ReadOptions::default();
    options.regression = name.starts_with("steering");
    let set = Dataset::open(&Path::new("../shared/data").join(name), &options).unwrap();
    let count = set.len().min(most);
    let pixels = (0..count)
        .flat_map(|index| set.image(index).unwrap().pixels)
        .collect();
    TrainingSet::new(
        pixels,
        &set.labels()[..count],
        Preprocessing {
            layout,
            ..Preprocessing::unit(set.image_size(0))
        },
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
        let data = TrainingSet::new(
            vec![0; size.iter().product()],
            &[Label::Class(9)],
            Preprocessing::unit(size),
        )
        .unwrap();
        let Network {
            model, parameters, ..
        } = Network::new(&shipped(name), &data, 0).unwrap();
        assert_eq!(
            parameters
                .iter()
                .map(|parameter| model.graph.nodes[parameter.node].size())
                .sum::<usize>(),
            expected
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn model_a_reaches_98_5_percent_in_five_epochs() {
    let job = Job::new(
        shipped("lenet5"),
        &shared("mnist/train-images-idx3-ubyte.gz", usize::MAX, Layout::Nchw),
        0,
    );
    assert_eq!(job.recipe.epochs, 5);
    let found = accuracy(
        &trained(&job),
        &shared("mnist/t10k-images-idx3-ubyte.gz", usize::MAX, Layout::Nchw),
    );
    assert!(found >= 0.985, "{found}");
}

#[test]
#[ignore = "needs ../shared"]
fn the_steering_recipe_explains_part_of_its_labels() {
    let data = shared("steering/train.npz", usize::MAX, Layout::Nchw);
    let labels: Vec<f32> = data
        .examples()
        .iter()
        .map(|example| example.label.number())
        .collect();
    let error = |outputs: &[f32]| {
        outputs
            .iter()
            .zip(&labels)
            .map(|(output, label)| (output - label).powi(2))
            .sum::<f32>()
    };
    let found = error(&outputs(
        &trained(&Job::new(shipped("steering"), &data, 0)),
        &data,
    ));
    let constant = error(&vec![
        labels.iter().sum::<f32>() / labels.len() as f32;
        labels.len()
    ]);
    assert!(found < 0.8 * constant, "{found} against {constant}");
}

#[test]
#[ignore = "needs ../shared"]
fn imported_architectures_forget_their_weights_and_train_alike_on_both_back_ends() {
    let (mnist, cifar) = ("mnist/train-images-idx3-ubyte.gz", "cifar10/train.npz");
    let cases = [
        ("mnist-8", mnist, Layout::Nchw),
        ("mnist_tf2onnx_sigmoid", mnist, Layout::Nchw),
        ("mnist_keras2onnx_lstm", mnist, Layout::Nchw),
        ("cifar_resnet8_fp16", cifar, Layout::Nchw),
        ("cifar_tf2onnx_nhwc", cifar, Layout::Nhwc),
        ("cifar_vit", cifar, Layout::Nchw),
    ];
    for (name, images, layout) in cases {
        let model = onnx::read(
            Path::new(&format!("../shared/models/{name}.onnx")),
            &Default::default(),
        )
        .unwrap();
        let recipe = recipe(&["optimiser = 'sgd'", "epochs = 1", "batch_size = 4"])
            .with_architecture(&model);
        let job = Job::new(recipe, &shared(images, 8, layout), 0);
        let start = job.untrained().unwrap().graph;
        let is_learnt = |node: &&Node| {
            node.constant()
                .is_some_and(|values| values.iter().any(|&value| value != values[0]))
        };
        for node in model.graph.nodes.iter().filter(is_learnt) {
            assert!(
                start.nodes.iter().all(|new| new.op != node.op),
                "{name} keeps {}",
                node.name
            );
        }
        assert_matches_cpu(&Engine::open(Device::Flex).unwrap(), &[job]);
    }
}
