//! Small recipes and data sets, and ways to train and measure on them.

use rand::RngExt;

use crate::engine::Engine;
use crate::model::{Graph, Model, Preprocessing};
use crate::seeding::generator;
use crate::train::SingleLabel;
use crate::train::job::Outcome;
pub use crate::train::trainer::weights;
use crate::train::{Example, Job, Recipe, Trainer, TrainingSet};

pub const DEFAULT_SETTINGS: &str =
    "version = 1\nloss = 'cross_entropy'\noptimiser = 'adam'\nbatch_size = 20\nepochs = 2\n";

pub const CONVNET: &str = "layers = [
    { kind = 'conv', filters = 3, kernel = 3, padding = 'same', activation = 'relu' },
    { kind = 'max_pool' },
    { kind = 'dense', units = 9, activation = 'tanh' },
    { kind = 'dense', units = 3 },
]";
pub const WITH_BATCH_NORM: &str = "layers = [
    { kind = 'conv', filters = 4, kernel = 3, stride = 2, padding = 'same', \
      bias = false, l1 = 0.01 },
    { kind = 'batch_norm', activation = 'elu' },
    { kind = 'average_pool', stride = 1 },
    { kind = 'dense', units = 5, bias = false, l2 = 0.05 },
    { kind = 'batch_norm', activation = 'softmax' },
    { kind = 'dense', units = 3 },
]";
pub const WITH_DROPOUT: &str = "layers = [
    { kind = 'conv', filters = 4, kernel = 3, bias = false },
    { kind = 'batch_norm', activation = 'relu' },
    { kind = 'dropout', rate = 0.25 },
    { kind = 'global_average_pool' },
    { kind = 'dense', units = 3, l2 = 0.01 },
]";
pub const ONE_OUTPUT: &str = "layers = [
    { kind = 'dense', units = 6, activation = 'sigmoid' },
    { kind = 'dense', units = 1, initialiser = 'constant' },
]";

/// A recipe from the lines that differ from [`DEFAULT_SETTINGS`] and [`CONVNET`].
pub fn recipe(lines: &[&str]) -> Recipe {
    let mut table = toml::Table::new();
    for text in [DEFAULT_SETTINGS, CONVNET].iter().chain(lines) {
        table.extend(text.parse::<toml::Table>().unwrap());
    }
    Recipe::parse(&table.to_string(), None).unwrap()
}

/// Noisy 6x6 colour images, in which the class is the brightest channel. `counts` has the size of
/// each class, and the classes take turns.
pub fn colours(counts: [usize; 3]) -> TrainingSet {
    let preprocessing = Preprocessing::unit([6, 6, 3]);
    let mut random = generator(0, "colours");
    let mut pixels = Vec::new();
    let mut labels = Vec::new();
    for round in 0..counts.into_iter().max().unwrap() {
        for class in (0..3).filter(|&class| round < counts[class]) {
            labels.push(SingleLabel::Class(class));
            for at in 0..preprocessing.input_size() {
                let brightness = if at % 3 == class { 100 } else { 0 };
                pixels.push(brightness + random.random_range(0..150u8));
            }
        }
    }
    TrainingSet::new(pixels, &labels, preprocessing).unwrap()
}

/// The same images with numbers as labels.
pub fn as_regression(data: &TrainingSet) -> TrainingSet {
    with_targets(data, [0.0, 1.0, 2.0].map(|class| 0.2 + 0.9 * class))
}

/// The images of `data`, with one of the `targets` in place of each class.
pub fn with_targets(data: &TrainingSet, targets: [f32; 3]) -> TrainingSet {
    let labels: Vec<SingleLabel> = labels(data)
        .into_iter()
        .map(|label| SingleLabel::Target(targets[label.class().unwrap()]))
        .collect();
    TrainingSet::new(pixels(data), &labels, data.preprocessing().clone()).unwrap()
}

pub fn labels(data: &TrainingSet) -> Vec<SingleLabel> {
    data.examples()
        .iter()
        .map(|example| example.label)
        .collect()
}

pub fn pixels(data: &TrainingSet) -> Vec<u8> {
    data.examples()
        .iter()
        .flat_map(|example| data.render(example, 0))
        .collect()
}

/// Three jobs that can share a batch, though they differ in seed and noise.
fn stack_of(recipe: Recipe) -> Vec<Job> {
    let clean = colours([15; 3]);
    let examples = clean.examples().iter().map(|&example| Example {
        noise: 0.5,
        ..example
    });
    let noisy = clean.with_examples(examples.collect());
    vec![
        Job::new(recipe.clone(), &clean, 1),
        Job::new(recipe.clone(), &noisy, 2),
        Job::new(recipe, &noisy, 3),
    ]
}

pub fn stack_with_dropout() -> Vec<Job> {
    stack_of(recipe(&[
        WITH_DROPOUT,
        "clip_norm = 0.5",
        "learning_rate = 0.01",
    ]))
}

/// Its members stop at different epochs.
pub fn stack_with_early_stopping() -> Vec<Job> {
    stack_of(recipe(&[
        "validation_split = 0.3",
        "patience = 1",
        "epochs = 3",
        "optimiser = 'sgd'",
        "learning_rate = 0.5",
    ]))
}

pub fn train(engine: &Engine, jobs: &[Job]) -> Vec<Outcome> {
    Trainer::built_in(engine, None)
        .unwrap()
        .run(jobs, &|_| true)
        .unwrap()
}

/// The model of a job on the CPU.
pub fn trained_model(job: &Job) -> Model {
    let outcomes = train(&Engine::cpu(), std::slice::from_ref(job));
    outcomes[0].model().expect("it does not diverge").clone()
}

pub fn trained(job: &Job) -> Graph {
    trained_model(job).graph
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.unwrap().install(work)
}

pub fn largest_gap(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - b).abs())
        .max_by(f32::total_cmp)
        .unwrap()
}

/// The weights must agree to a small part of how far training moved them.
pub fn assert_same_training(job: &Job, found: &[f32], expected: &[f32], tolerance: f32) {
    let moved = largest_gap(&weights(&job.untrained().unwrap().graph), expected);
    let gap = largest_gap(found, expected);
    assert!(
        moved > 1e-3 && gap < tolerance * moved,
        "moved by {moved}, off by {gap}: {:?}",
        job.recipe
    );
}

pub fn assert_matches_cpu(engine: &Engine, jobs: &[Job]) {
    for (job, outcome) in jobs.iter().zip(train(engine, jobs)) {
        let found = weights(&outcome.model().unwrap().graph);
        let expected = weights(&trained(job));
        assert_same_training(job, &found, &expected, 2e-3);
    }
}

pub fn outputs(graph: &Graph, data: &TrainingSet) -> Vec<f32> {
    let pixels = pixels(data);
    let size = graph.input_size();
    let mut inputs = vec![0.0; pixels.len()];
    for (pixels, input) in pixels.chunks(size).zip(inputs.chunks_mut(size)) {
        data.preprocessing().encode(pixels, input);
    }
    let ensemble = Engine::cpu().load(std::slice::from_ref(graph)).unwrap();
    ensemble.forward(&inputs).unwrap().values
}

pub fn accuracy(graph: &Graph, data: &TrainingSet) -> f64 {
    let outputs = outputs(graph, data);
    let mut right = 0;
    for (row, label) in outputs.chunks(graph.output_size()).zip(labels(data)) {
        let predicted = (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
        if predicted == label.class() {
            right += 1;
        }
    }
    f64::from(right) / data.examples().len() as f64
}

pub fn python() -> String {
    std::env::var("MUTAUG_PYTHON").unwrap_or_else(|_| "python3".into())
}
