//! Each operator's fault reaches the data, the graph or the recipe, and from there the weights.

mod on_data;
mod on_layers;
mod on_training;
mod selection;

use std::collections::HashSet;

use super::{Configuration, Configurations, Selection, operators};
use crate::engine::Engine;
use crate::train::tests::{as_regression, colours, recipe, train};
use crate::train::{Job, Loss, Recipe, Setting, TrainingSet};

/// A recipe that every operator applies to.
fn rich() -> Recipe {
    let layers = "layers = [
        { kind = 'conv', filters = 3, kernel = 3, activation = 'relu' },
        { kind = 'dropout', rate = 0.25 },
        { kind = 'dense', units = 6, activation = 'relu', l2 = 0.001 },
        { kind = 'dense', units = 6, bias = false },
        { kind = 'dense', units = 3 },
    ]";
    recipe(&[
        layers,
        "shuffle = false",
        "epochs = 5",
        "validation_split = 0.1",
        "patience = 3",
        "learning_rate = 0.004",
    ])
}

fn data() -> TrainingSet {
    colours([200, 300, 100])
}

fn configurations(item: &str, recipe: &Recipe, data: &TrainingSet) -> Vec<Configurations> {
    let items: Vec<&str> = item.split(',').collect();
    Selection::parse(&items)
        .unwrap()
        .configurations(recipe, data, &Setting::ALL)
        .unwrap()
        .into_iter()
        .map(|(_, configurations)| configurations)
        .collect()
}

fn all(item: &str, recipe: &Recipe, data: &TrainingSet) -> Vec<Configuration> {
    configurations(item, recipe, data)
        .iter()
        .flat_map(|found| found.all().to_vec())
        .collect()
}

fn ids(item: &str, recipe: &Recipe) -> String {
    all(item, recipe, &data())
        .iter()
        .map(|configuration| &*configuration.id)
        .collect::<Vec<_>>()
        .join(" ")
}

fn for_regression() -> Recipe {
    Recipe {
        layers: recipe(&["layers = [{ kind = 'dense', units = 1 }]"]).layers,
        loss: Loss::Huber,
        ..rich()
    }
}

fn job_on(pin: &str, data: &TrainingSet) -> Job {
    let recipe = if data.classes().is_some() {
        rich()
    } else {
        for_regression()
    };
    let [configuration] = &all(pin, &recipe, data)[..] else {
        panic!("{pin} is not one configuration")
    };
    configuration.job(&recipe, data, 1)
}

fn job(pin: &str) -> Job {
    job_on(pin, &data())
}

fn assert_every_operator_works(recipe: &Recipe, data: &TrainingSet) {
    let healthy = train(&Engine::cpu(), &[Job::new(recipe.clone(), data, 1)]).remove(0);
    let mut ids = HashSet::new();
    for operator in operators::all() {
        let configurations = all(operator.id, recipe, data);
        if configurations.is_empty() {
            // Only the recipe for regression is too plain for some operators.
            assert!(data.classes().is_none(), "{}", operator.id);
            continue;
        }
        let jobs: Vec<Job> = configurations
            .iter()
            .map(|configuration| configuration.job(recipe, data, 1))
            .collect();
        let differs = train(&Engine::cpu(), &jobs)
            .iter()
            .any(|outcome| *outcome != healthy);
        // Less patience changes nothing while every epoch is an improvement.
        assert!(differs || operator.id == "RCP", "{}", operator.id);
        for configuration in &configurations {
            assert_can_be_stored(configuration);
            assert!(ids.insert(configuration.id.to_lowercase()));
        }
    }
}

fn assert_can_be_stored(configuration: &Configuration) {
    let id = &configuration.id;
    assert!(
        id.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)),
        "{id}"
    );
    let json = serde_json::to_string(configuration).unwrap();
    let read_back: Configuration = serde_json::from_str(&json).unwrap();
    assert_eq!(&read_back, configuration);
}

#[test]
fn every_configuration_trains_and_every_operator_changes_the_weights() {
    let data = colours([12, 18, 8]);
    assert_every_operator_works(&rich(), &data);
    assert_every_operator_works(&for_regression(), &as_regression(&data));
}
