//! How fast a device does each kind of a run's work.

use std::time::{Duration, Instant};

use mutaug_kernels::LANES;

use super::{pattern, training, weighted, weighted_loss};
use crate::Result;
use crate::engine::learner::{Batch, Optimiser};
use crate::engine::{Engine, SideInputs};
use crate::model::{Graph, Op};
use crate::parallel::side_by_side;

/// A piece of work grows by this factor until it takes long enough to be timed.
const GROWTH: usize = 4;
const LONG_ENOUGH: Duration = Duration::from_millis(50);
/// A piece is done twice, since the first time allocates its buffers, unless it takes this long.
const TOO_LONG_TO_REPEAT: Duration = Duration::from_secs(1);
/// The mutants that are scored together, and the most attempts that are made together.
const MUTANTS: usize = 8;
const MAX_STEPS: usize = 16;
/// A batch of training has about this many operations, and at most this many images.
const OPERATIONS_PER_BATCH: u64 = 5_000_000_000;
const MAX_BATCH_SIZE: usize = 64;
/// So low that no graph diverges.
const LEARNING_RATE: f32 = 1e-6;

#[derive(Clone, Copy, Debug)]
pub enum Activity {
    /// Counted in images.
    Inference,
    /// Counted in pairs of a mutant and an image.
    Scoring,
    /// Counted in gradient steps of one image, without their rendering.
    Search,
    /// Counted in the images that each of at most this many instances learns from.
    Training { instances: usize },
}

impl Activity {
    /// The operations of the least that can be timed.
    pub fn least_operations(self, graph: &Graph) -> u64 {
        // A pass backward costs as much as one forward for each kind of gradient.
        let passes = match self {
            Self::Inference => LANES,
            Self::Scoring => LANES * MUTANTS,
            Self::Search => LANES * attempts() * 2 * 2,
            Self::Training { instances } => batch_size(graph) * instances * 3,
        };
        graph.operations().saturating_mul(passes as u64)
    }
}

/// The seconds for each unit of the `activity`, with the whole device at work.
pub fn seconds_each(engine: &Engine, graph: &Graph, activity: Activity) -> Result<f64> {
    let seconds = match activity {
        Activity::Inference => forward(engine, std::slice::from_ref(graph))?,
        Activity::Scoring => {
            let graphs = [vec![graph.clone()], mutants(graph, MUTANTS)].concat();
            forward(engine, &graphs)? / MUTANTS as f64
        }
        Activity::Search => search(engine, graph)?,
        Activity::Training { instances } => train(engine, graph, instances)?,
    };
    engine.require_own_work()?;
    Ok(seconds)
}

fn forward(engine: &Engine, graphs: &[Graph]) -> Result<f64> {
    let ensemble = engine.load(graphs)?;
    let size = graphs[0].input_size();
    let mut inputs = Vec::new();
    timed(LANES * engine.workers(), ensemble.batch_size(), |images| {
        if inputs.len() != images * size {
            inputs = pattern(images * size);
        }
        ensemble.forward(&inputs).map(drop)
    })
}

fn search(engine: &Engine, graph: &Graph) -> Result<f64> {
    let images = pattern(LANES * graph.input_size());
    let inputs = SideInputs {
        healthy: &images,
        faulty: None,
    };
    let mut attempts_made = Vec::new();
    for mutant in mutants(graph, attempts()) {
        let sides = engine.load_sides(std::slice::from_ref(graph), &[mutant], true)?;
        attempts_made.push((sides.forward(inputs)?, sides));
    }
    let per_step = timed(1, MAX_STEPS, |steps| {
        let done = side_by_side(&attempts_made, attempts(), |(earlier, sides)| {
            let step = || sides.input_gradients(inputs, [&weighted, &weighted], Some(earlier));
            (0..steps).try_for_each(|_| step().map(drop))
        });
        done.map(drop)
    })?;
    Ok(per_step / (attempts() * LANES) as f64)
}

fn train(engine: &Engine, graph: &Graph, instances: usize) -> Result<f64> {
    let images = batch_size(graph);
    let members = engine.max_members(graph, images).min(instances);
    let workers = engine.workers().min(instances);
    let batch = Batch {
        images: &Vec::from_iter(0..images as u32).repeat(members),
        loss: &weighted_loss,
        rate: Some(LEARNING_RATE),
        all_threads: workers < engine.workers(),
    };
    let per_step = side_by_side(&vec![(); workers], workers, |()| {
        let mut learner = engine.learner(training(graph, members, images, Optimiser::Adam))?;
        let mut losses = vec![0.0; members];
        // A step ends by starting its update, which the next one waits for.
        learner.run(&batch, &mut losses)?;
        timed(1, MAX_STEPS, |steps| {
            (0..steps).try_for_each(|_| learner.run(&batch, &mut losses))
        })
    })?;
    Ok(per_step.iter().sum::<f64>() / (workers * workers * members * images) as f64)
}

/// The seconds for each unit of a piece of `work`, which has from `least` to `most` of them.
fn timed(least: usize, most: usize, mut work: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let mut time = |size| {
        let start = Instant::now();
        work(size).map(|()| start.elapsed())
    };
    let mut size = least.min(most);
    loop {
        let mut best = time(size)?;
        if best < TOO_LONG_TO_REPEAT {
            best = best.min(time(size)?);
        }
        if best >= LONG_ENOUGH || size == most {
            return Ok(best.as_secs_f64() / size as f64);
        }
        size = most.min(size * GROWTH);
    }
}

fn attempts() -> usize {
    rayon::current_num_threads().min(MUTANTS)
}

fn batch_size(graph: &Graph) -> usize {
    let images = (OPERATIONS_PER_BATCH / graph.operations()) as usize;
    images.clamp(1, MAX_BATCH_SIZE).next_multiple_of(LANES)
}

/// Each has other weights in one layer. Those layers are spread evenly over the `graph`.
fn mutants(graph: &Graph, count: usize) -> Vec<Graph> {
    let layers = Vec::from_iter(graph.nodes.iter().filter(|node| node.op.is_linear()));
    let mutant = |nth: usize| {
        let mut mutant = graph.clone();
        let layer = layers[(2 * nth + 1) * layers.len() / (2 * count)];
        if let Op::Constant(weights) = &mut mutant.nodes[layer.inputs[1]].op {
            *weights = weights.iter().rev().copied().collect();
        }
        mutant
    };
    (0..count).map(mutant).collect()
}
