//! Whether a device computes what another does.

use super::{pattern, training, weighted, weighted_loss};
use crate::Result;
use crate::engine::Engine;
use crate::engine::learner::{Batch, Optimiser};
use crate::model::Graph;

const IMAGES: usize = 2;
/// Another order of the sums gives about a millionth, and tensor cores' rounding about this much.
const OUTPUT_TOLERANCE: f64 = 3e-4;
/// Rounding can move a value across the kink of a ReLU, or change the winner of a pooling.
const GRADIENT_TOLERANCE: f64 = 0.03;

struct Results {
    outputs: Vec<f32>,
    /// For the outputs on an image of NaNs, which is what a mutant's overflow becomes.
    are_finite: Vec<bool>,
    gradients: Vec<f32>,
    /// By the weights, if the graph is trained.
    weight_changes: Vec<f32>,
}

/// What the `engine` gets wrong on this `graph`, in any form of its products.
pub fn disagreement(
    engine: &Engine,
    reference: &Engine,
    graph: &Graph,
    trains: bool,
) -> Result<Option<&'static str>> {
    let expected = Results::of(reference, graph, trains)?;
    for form in engine.in_each_form() {
        let found = Results::of(&form, graph, trains)?;
        form.require_own_work()?;
        let faults = [
            (
                !is_near(&found.outputs, &expected.outputs, OUTPUT_TOLERANCE),
                "outputs",
            ),
            (found.are_finite != expected.are_finite, "handling of NaN"),
            (
                !is_near(&found.gradients, &expected.gradients, GRADIENT_TOLERANCE),
                "gradients",
            ),
            (
                !is_near(
                    &found.weight_changes,
                    &expected.weight_changes,
                    GRADIENT_TOLERANCE,
                ),
                "weight gradients",
            ),
        ];
        if let Some((_, what)) = faults.into_iter().find(|&(is_wrong, _)| is_wrong) {
            return Ok(Some(what));
        }
    }
    Ok(None)
}

impl Results {
    fn of(engine: &Engine, graph: &Graph, trains: bool) -> Result<Self> {
        let ensemble = engine.load(std::slice::from_ref(graph))?;
        let images = pattern(IMAGES * graph.input_size());
        let with_nans = [images.clone(), vec![f32::NAN; graph.input_size()]].concat();
        let mut outputs = ensemble.forward(&with_nans)?.values;
        let on_nans = outputs.split_off(IMAGES * graph.output_size());
        Ok(Self {
            outputs,
            are_finite: on_nans.into_iter().map(f32::is_finite).collect(),
            gradients: ensemble.input_gradients(&images, &weighted)?.1,
            weight_changes: match trains {
                true => weight_changes(engine, graph)?,
                false => Vec::new(),
            },
        })
    }
}

/// After one step down the gradient.
fn weight_changes(engine: &Engine, graph: &Graph) -> Result<Vec<f32>> {
    let mut learner = engine.learner(training(graph, 1, IMAGES, Optimiser::Sgd))?;
    let batch = Batch {
        images: &Vec::from_iter(0..IMAGES as u32),
        loss: &weighted_loss,
        rate: Some(1.0),
        all_threads: true,
    };
    learner.run(&batch, &mut [0.0])?;
    let trained = learner.graph(0)?;
    let pairs = trained
        .constants()
        .flatten()
        .zip(graph.constants().flatten());
    Ok(pairs.map(|(after, before)| after - before).collect())
}

/// By the length of the difference, over the values that are to be finite.
fn is_near(found: &[f32], expected: &[f32], tolerance: f64) -> bool {
    let (mut errors, mut squares) = (0.0, 0.0);
    for (&found, &expected) in found.iter().zip(expected) {
        if expected.is_finite() {
            errors += f64::from(found - expected).powi(2);
            squares += f64::from(expected).powi(2);
        }
    }
    errors <= tolerance.powi(2) * squares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_near_and_a_wrong_value_or_a_nan_is_not() {
        let expected = [3.0, -4.0, f32::NAN];
        assert!(is_near(&[3.000_01, -4.0, 0.0], &expected, OUTPUT_TOLERANCE));
        assert!(!is_near(&[3.01, -4.0, 0.0], &expected, OUTPUT_TOLERANCE));
        assert!(!is_near(
            &[f32::NAN, -4.0, 0.0],
            &expected,
            OUTPUT_TOLERANCE
        ));
    }
}
