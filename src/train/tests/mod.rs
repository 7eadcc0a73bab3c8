//! Tests of whole trainings, and the small recipes and data sets that they share.

mod command;
mod learning;
mod real;
mod running;

use mutaug_datasets::Label;
use rand::RngExt;

use super::job::Outcome;
use super::{Job, Recipe, Trainer, TrainingSet};
use crate::engine::Engine;
use crate::model::{Graph, Preprocessing};
use crate::seeding::generator;

pub const CONVNET: &str = "layers = [
    { kind = 'conv', filters = 3, kernel = 3, padding = 'same', activation = 'relu' },
    { kind = 'max_pool' },
    { kind = 'dense', units = 9, activation = 'tanh' },
    { kind = 'dense', units = 3 },
]";

/// A recipe from the lines that differ from some defaults.
pub fn recipe(lines: &[&str]) -> Recipe {
    let defaults =
        "version = 1\nloss = 'cross_entropy'\noptimiser = 'adam'\nbatch_size = 20\nepochs = 2";
    let mut table = toml::Table::new();
    for text in [defaults, CONVNET].iter().chain(lines) {
        table.extend(text.parse::<toml::Table>().unwrap());
    }
    Recipe::parse(&table.to_string(), None).unwrap()
}

/// Noisy 6x6 colour images, in which the class is the brightest channel. `counts` has each class's size.
pub fn colours(counts: [usize; 3]) -> TrainingSet {
    let rounds = 0..counts.into_iter().max().unwrap();
    let classes: Vec<usize> = rounds
        .flat_map(|round| (0..3).filter(move |&class| round < counts[class]))
        .collect();
    let mut random = generator(0, "colours");
    let lifts = classes
        .iter()
        .flat_map(|&class| (0..108).map(move |at| if at % 3 == class { 100 } else { 0 }));
    let pixels = lifts
        .map(|lift| lift + random.random_range(0..150u8))
        .collect();
    let labels: Vec<Label> = classes.into_iter().map(Label::Class).collect();
    TrainingSet::new(pixels, &labels, Preprocessing::unit([6, 6, 3])).unwrap()
}

/// The same images with numbers as labels.
pub fn as_regression(data: &TrainingSet) -> TrainingSet {
    let labels = data
        .examples()
        .iter()
        .map(|example| Label::Target(0.2 + 0.9 * example.label.class().unwrap() as f32));
    TrainingSet::new(
        pixels(data),
        &labels.collect::<Vec<_>>(),
        data.preprocessing().clone(),
    )
    .unwrap()
}

fn pixels(data: &TrainingSet) -> Vec<u8> {
    data.examples()
        .iter()
        .flat_map(|example| data.render(example, 0))
        .collect()
}

pub fn train(engine: &Engine, jobs: &[Job]) -> Vec<Outcome> {
    Trainer::built_in(engine, None)
        .unwrap()
        .run(jobs, &|_| true)
        .unwrap()
}

fn trained(job: &Job) -> Graph {
    train(&Engine::Cpu, std::slice::from_ref(job))[0]
        .model()
        .expect("it does not diverge")
        .graph
        .clone()
}

pub fn weights(graph: &Graph) -> Vec<f32> {
    graph
        .nodes
        .iter()
        .filter_map(|node| node.constant())
        .flat_map(|values| values.iter().copied())
        .collect()
}

fn largest_gap(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - b).abs())
        .max_by(f32::total_cmp)
        .unwrap()
}

fn outputs(graph: &Graph, data: &TrainingSet) -> Vec<f32> {
    let (pixels, size) = (pixels(data), graph.input_size());
    let mut inputs = vec![0.0; pixels.len()];
    pixels
        .chunks(size)
        .zip(inputs.chunks_mut(size))
        .for_each(|(pixels, input)| data.preprocessing().encode(pixels, input));
    Engine::Cpu
        .load(std::slice::from_ref(graph))
        .unwrap()
        .forward(&inputs)
        .unwrap()
        .values
}

fn accuracy(graph: &Graph, data: &TrainingSet) -> f64 {
    let outputs = outputs(graph, data);
    let top = |row: &[f32]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
    let right = outputs
        .chunks(graph.output_size())
        .zip(data.examples())
        .filter(|(row, example)| top(row) == example.label.class());
    right.count() as f64 / data.examples().len() as f64
}

fn python() -> String {
    std::env::var("MUTAUG_PYTHON").unwrap_or_else(|_| "python3".into())
}
