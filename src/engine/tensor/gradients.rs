//! Passes forward and backward for several ensembles, in few launches and one read-back.

use std::ops::Range;
use std::sync::Arc;

use burn_tensor::Tensor;

use super::convoy::Convoy;
use super::room::Pass;
use super::runner::Runner;
use super::value::{Value, read, upload};
use crate::Result;
use crate::engine::outputs::WithGradients;

/// One ensemble's images, and the gradient of its loss by their outputs.
pub struct Differentiation {
    runner: Arc<Runner>,
    inputs: Vec<f32>,
    by_outputs: Vec<f32>,
}

/// Some of the images of the part at this position.
type Piece = (usize, Range<usize>);

/// Pieces that go through the same launches.
struct Batch<'a> {
    runner: &'a Runner,
    /// If the ensembles have one graph each.
    convoy: Option<Convoy<'a>>,
    pieces: Vec<Piece>,
}

impl Differentiation {
    pub fn new(runner: &Arc<Runner>, inputs: &[f32], by_outputs: Vec<f32>) -> Self {
        Self {
            runner: runner.clone(),
            inputs: inputs.to_vec(),
            by_outputs,
        }
    }
}

/// The outputs of each of the `parts`, and the gradient of its loss by its inputs.
pub fn input_gradients(parts: &[Differentiation]) -> Result<Vec<WithGradients>> {
    let mut results = Vec::from_iter(parts.iter().map(|part| (part.runner.no_outputs(), vec![])));
    let batches = batches(parts);
    let mut rest = &batches[..];
    while let Some(first) = rest.first() {
        let mut size = 0;
        let fitting = rest.iter().take_while(|batch| {
            size += batch.images() * (batch.runner.row_size() + batch.runner.input_size);
            size <= first.runner.device.tensor_limit
        });
        let together;
        (together, rest) = rest.split_at(fitting.count().max(1));
        let started = together.iter().flat_map(|batch| batch.start(parts));
        let flat = started.map(|value| value.reshape([1, 1, -1]));
        let values = read(Tensor::cat(flat.collect(), 2))?;
        let mut values = &values[..];
        for batch in together {
            values = batch.hand_out(values, parts, &mut results);
        }
    }
    Ok(results)
}

/// Each part's pieces are in their order.
fn batches(parts: &[Differentiation]) -> Vec<Batch<'_>> {
    let mut batches: Vec<Batch> = Vec::new();
    for (position, part) in parts.iter().enumerate() {
        let runner = &*part.runner;
        let count = part.inputs.len() / runner.input_size;
        let batch_size = runner.batch_size_for(Pass::Gradients);
        let may_join = count <= batch_size;
        if may_join && (batches.iter_mut()).any(|batch| batch.take(runner, (position, 0..count))) {
            continue;
        }
        for first in (0..count).step_by(batch_size) {
            let images = first..count.min(first + batch_size);
            batches.push(Batch {
                runner,
                convoy: (runner.single()).map(|stack| Convoy::new(stack, images.len())),
                pieces: vec![(position, images)],
            });
        }
    }
    batches
}

impl<'a> Batch<'a> {
    /// Whether it could take the `piece` in.
    fn take(&mut self, runner: &'a Runner, piece: Piece) -> bool {
        let (Some(convoy), Some(stack)) = (&mut self.convoy, runner.single()) else {
            return false;
        };
        let count = piece.1.len();
        let fits = convoy.images() + count <= self.runner.batch_size_for(Pass::Gradients);
        let has_joined = fits && convoy.join(stack, count);
        self.pieces.extend(has_joined.then_some(piece));
        has_joined
    }

    fn images(&self) -> usize {
        self.pieces.iter().map(|(_, images)| images.len()).sum()
    }

    /// Asks the device for the outputs and the gradients.
    fn start(&self, parts: &[Differentiation]) -> [Value; 2] {
        let runner = self.runner;
        let device = &runner.device.device;
        let gathered = |of: fn(&Differentiation) -> &[f32], size: usize| {
            let rows =
                |(part, images): &Piece| &of(&parts[*part])[images.start * size..images.end * size];
            Vec::from_iter(self.pieces.iter().map(rows)).concat()
        };
        let inputs = gathered(|part| &part.inputs, runner.input_size);
        let by_outputs = runner.stack(&gathered(|part| &part.by_outputs, runner.row_size()));
        let shape = [runner.members(), self.images(), runner.output_size];
        let by_outputs = upload(by_outputs, shape, device).autodiff();
        let images = runner.upload_images(inputs).autodiff().require_grad();
        let stacked = match &self.convoy {
            Some(convoy) => convoy.run(&images),
            None => runner.run(&images),
        };
        let outputs = stacked.clone().without_autodiff();
        // The gradient of this product by the outputs is `by_outputs`.
        let gradients = images.grad(&(stacked * by_outputs).backward());
        [
            outputs,
            gradients.unwrap_or_else(|| Tensor::zeros(images.dims(), device)),
        ]
    }

    /// Adds its own `values`, which are the first, to the `results`. Returns the others.
    fn hand_out<'v>(
        &self,
        mut values: &'v [f32],
        parts: &[Differentiation],
        results: &mut [WithGradients],
    ) -> &'v [f32] {
        let own;
        for (part, images) in &self.pieces {
            let runner = &parts[*part].runner;
            let (stacked, others) = values.split_at(images.len() * runner.row_size());
            runner.unstack(stacked, &mut results[*part].0.values);
            values = others;
        }
        (own, values) = values.split_at(self.images() * self.runner.input_size);
        let mut rows = own.chunks(self.runner.input_size);
        for (part, images) in &self.pieces {
            for row in rows.by_ref().take(images.len()) {
                results[*part].1.extend_from_slice(row);
            }
        }
        values
    }
}
