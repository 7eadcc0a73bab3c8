//! Training what follows a frozen backbone.

use std::sync::Arc;
use std::time::Duration;

use super::fixtures::{
    DEFAULT_SETTINGS, WITH_BATCH_NORM, accuracy, colours, largest_gap, outputs, python, recipe,
    trained, trained_model,
};
use crate::engine::{Device, Engine, Features};
use crate::model::{Backbone, Binary, Graph, Model, Op};
use crate::observer::Silent;
use crate::train::{Example, Job, Recipe, TrainCommand, Trainer, TrainingSet};

/// Its layers are conv1, pool1, dense1 and dense2.
fn fine_tuned() -> Model {
    let recipe = recipe(&["epochs = 20", "learning_rate = 0.02"]);
    trained_model(&Job::new(recipe, &colours([20; 3]), 5))
}

fn job(model: &Model, layer: &str, settings: &str, data: &TrainingSet) -> Job {
    let text = format!("{DEFAULT_SETTINGS}retrain = '{layer}'\n{settings}");
    let backbone = Backbone::before(model, layer).unwrap();
    let features = Arc::new(Features::new(backbone, &Engine::cpu()));
    let data = data.behind(&features, None, &Silent).unwrap();
    Job::new(Recipe::parse(&text, Some(model)).unwrap(), &data, 1)
}

fn weights_of<'a>(graph: &'a Graph, layer: &str) -> &'a Arc<[f32]> {
    let node = &graph.nodes[graph.find(layer).unwrap()];
    graph.nodes[node.inputs[1]].constant().unwrap()
}

/// The model with a shortcut around its last layer, so that two values cross a cut before that.
fn with_shortcut(mut model: Model) -> Model {
    let graph = &mut model.graph;
    let logits = graph.output;
    let indices = [4, 0, 7].into();
    let hidden = graph.find("dense1").unwrap();
    let taken = graph.push(
        "shortcut",
        Op::Take { axis: 1, indices },
        &[hidden],
        &[1, 3],
    );
    graph.push("sum", Op::Binary(Binary::Add), &[logits, taken], &[1, 3]);
    model
}

#[test]
fn a_model_that_is_cut_anywhere_and_joined_again_gives_the_same_outputs() {
    let model = with_shortcut(fine_tuned());
    let data = colours([3; 3]);
    let expected = outputs(&model.graph, &data);
    for node in model.graph.nodes[1..]
        .iter()
        .filter(|node| node.constant().is_none())
    {
        let backbone = Backbone::before(&model, &node.name).unwrap();
        let whole = backbone.followed_by(&backbone.rest).graph;
        assert!(
            largest_gap(&outputs(&whole, &data), &expected) < 1e-5,
            "{}",
            node.name
        );
        assert_eq!(backbone.part_of(&whole), backbone.rest.graph);
    }
    assert_eq!(Backbone::before(&model, "head").unwrap().size(), 2 * 9);
}

#[test]
fn a_layer_is_named_by_whole_parts_of_its_name_or_of_its_module() {
    let mut model = fine_tuned();
    for (old, new) in [
        ("dense1", "/layer4/layer4.1/fc/Gemm"),
        ("dense2", "node_Gemm_12"),
    ] {
        let id = model.graph.find(old).unwrap();
        model.graph.nodes[id].name = new.into();
    }
    let last = model.graph.find("node_Gemm_12").unwrap();
    model.graph.nodes[last].module = Some("classifier".into());
    let size = |layer| Backbone::before(&model, layer).map(|backbone| backbone.size());
    for (layer, features) in [
        ("layer4", 27),
        ("layer4.1", 27),
        ("classifier", 9),
        ("HEAD", 9),
    ] {
        assert_eq!(size(layer), Ok(features), "{layer}");
    }
    for layer in ["layer", "layer4.0", ""] {
        assert!(size(layer).unwrap_err().contains("\"classifier\""));
    }
}

#[test]
fn the_backbone_is_shared_and_only_the_rest_is_trained_and_stored() {
    let model = fine_tuned();
    let data = colours([20; 3]);
    let jobs = [job(&model, "head", "learning_rate = 0.3", &data)];
    let folder = tempfile::tempdir().unwrap();
    let trainer = Trainer::built_in(&Engine::cpu(), Some(folder.path())).unwrap();
    let outcomes = trainer.run(&jobs, &|_| true).unwrap();
    let instance = &outcomes[0].model().unwrap().graph;

    assert!(accuracy(instance, &data) > 0.95);
    let both = |layer| [instance, &model.graph].map(|graph| weights_of(graph, layer));
    for [new, old] in ["conv1", "dense1"].map(both) {
        assert!(Arc::ptr_eq(new, old));
    }
    assert_ne!(both("dense2")[0], both("dense2")[1]);
    let file = std::fs::read_dir(folder.path()).unwrap().next().unwrap();
    let head_bytes = 4 * (9 + 1) * 3;
    assert!(file.unwrap().metadata().unwrap().len() < 2 * head_bytes);
    assert_eq!(trainer.run(&jobs, &|_| false).unwrap(), outcomes);
}

#[test]
fn training_on_features_is_training_on_images_where_nothing_is_frozen() {
    let model = fine_tuned();
    let data = colours([10; 3]);
    let on_features = job(&model, "conv1", "start_from = 'random'", &data);
    let whole = Recipe::parse(DEFAULT_SETTINGS, Some(&model)).unwrap();
    let wrong = crate::model::Preprocessing {
        bgr: true,
        ..data.preprocessing().clone()
    };
    let noisy = data.examples().iter().map(|&example| Example {
        noise: 0.5,
        ..example
    });
    let frozen = &on_features.data;
    for data in [
        frozen.clone(),
        frozen.with_preprocessing(wrong),
        frozen.with_examples(noisy.collect()),
    ] {
        let [found, expected] = [&*on_features.recipe, &whole]
            .map(|recipe| outputs(&trained(&Job::new(recipe.clone(), &data, 1)), frozen));
        assert!(largest_gap(&found, &expected) < 1e-5);
    }
}

#[test]
fn layers_start_from_the_weights_that_the_recipe_names() {
    let data = colours([10; 3]);
    let model = trained_model(&Job::new(recipe(&[WITH_BATCH_NORM]), &data, 5));
    for (start, kept) in [
        ("random", [false; 3]),
        ("backbone", [true, true, false]),
        ("model", [true; 3]),
    ] {
        let job = job(&model, "dense1", &format!("start_from = '{start}'"), &data);
        let untrained = job.untrained().unwrap().graph;
        let is_kept = |layer| weights_of(&untrained, layer) == weights_of(&model.graph, layer);
        assert_eq!(["dense1", "norm2", "dense2"].map(is_kept), kept);
    }
}

#[test]
fn burn_trains_behind_a_backbone_as_the_cpu_does() {
    let model = with_shortcut(fine_tuned());
    let first = job(&model, "head", "learning_rate = 0.05", &colours([10; 3]));
    let resampled = |seed| Job::new(first.recipe.clone(), &first.data.resampled(0.8, seed), seed);
    let jobs = [resampled(1), resampled(2)];
    let on_burn = super::fixtures::train(&Engine::open(Device::Flex).unwrap(), &jobs);
    for (job, outcome) in jobs.iter().zip(on_burn) {
        let found = outputs(&outcome.model().unwrap().graph, &job.data);
        assert!(largest_gap(&found, &outputs(&trained(job), &job.data)) < 1e-3);
    }
}

#[test]
fn a_resampled_set_leaves_out_about_a_third() {
    let data = colours([1000; 3]);
    let resampled = data.resampled(1.0, 3);
    let mut images = Vec::from_iter(resampled.examples().iter().map(|example| example.image));
    assert_eq!(images.len(), 3000);
    images.dedup();
    let expected = 3000.0 * (1.0 - (-1.0_f64).exp());
    assert!((images.len() as f64 - expected).abs() < 60.0);
    assert_eq!(data.resampled(1.25, 3).examples().len(), 3750);
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_command_returns_just_the_head() {
    let folder = tempfile::tempdir().unwrap();
    let line = shlex::try_join([&python(), "examples/train_command/train_head.py"]).unwrap();
    let command = TrainCommand::new(&line, Duration::from_secs(600), 1).unwrap();
    let trainer = Trainer::command(command, folder.path()).unwrap();
    let model = fine_tuned();
    let job = job(&model, "head", "learning_rate = 0.3", &colours([20; 3]));

    assert!(trainer.seconds_per_job(&job, &|| true).unwrap().is_some());
    let outcomes = trainer.run(std::slice::from_ref(&job), &|_| false).unwrap();
    let instance = &outcomes[0].model().unwrap().graph;
    assert!(accuracy(instance, &job.data) > 0.95);
    let [new, old] = [instance, &model.graph].map(|graph| weights_of(graph, "conv1"));
    assert!(Arc::ptr_eq(new, old));
}
