//! DeepMutation++'s KScore2: the time steps at which a recurrent model's answer is fragile.

use std::sync::Arc;

use super::groups::Mutation;
use super::model_under_test::Subject;
use super::test_set::Tests;
use crate::Result;
use crate::model::{Edit, Graph, Head, Recurrent};
use crate::observer::{Muted, Observer};

/// For each test and time step, the mean L1 distance between the mutants' class probabilities at
/// that step and the model's.
///
/// The answer at a step is the one that the model gives if `layer` holds its state from there on.
/// Progress is counted in mutants.
pub fn kscore2(
    subject: &Subject,
    layer: &Recurrent,
    mutants: &[impl Mutation],
    tests: Tests,
    observer: &dyn Observer,
) -> Result<Vec<Vec<f32>>> {
    let width = subject.model.graph.output_size();
    let original = probabilities(subject, layer, &[], tests, observer)?;
    let mut scores = vec![0.0; original.len() / width];
    for mutant in mutants {
        let mutated = probabilities(subject, layer, mutant.edits(), tests, observer)?;
        for (at, (a, b)) in original.iter().zip(mutated).enumerate() {
            scores[at / width] += (a - b).abs() / mutants.len() as f32;
        }
        observer.advance(1);
    }
    let by_test = scores.chunks(layer.steps.len());
    Ok(by_test.map(<[f32]>::to_vec).collect())
}

/// The edited model's class probabilities, laid out as `[test][step][class]`.
fn probabilities(
    subject: &Subject,
    layer: &Recurrent,
    edits: &[Edit],
    tests: Tests,
    observer: &dyn Observer,
) -> Result<Vec<f32>> {
    let width = subject.model.graph.output_size();
    let graphs = ending_at_each_step(&subject.model.graph, layer, edits)?;
    let mut values = Vec::new();
    subject.run(&graphs, tests, &Muted(observer), |_, outputs| {
        for image in 0..outputs.images() {
            // The first graph runs to the end, and is only there to share its work.
            values.extend(&outputs.image(image)[width..]);
        }
    })?;
    let head = if width == 1 || subject.model.head == Head::Sigmoid {
        Head::Sigmoid
    } else {
        Head::Softmax
    };
    for row in values.chunks_exact_mut(width) {
        head.apply(row);
    }
    Ok(values)
}

/// The patched graph, and then the same cut short after each step.
fn ending_at_each_step(graph: &Graph, layer: &Recurrent, edits: &[Edit]) -> Result<Vec<Graph>> {
    // A fault is inserted behind the node that it changes, so that node's name would give the state
    // without the fault. A mark stays behind the fault.
    let marks = layer
        .steps
        .iter()
        .enumerate()
        .map(|(step, nodes)| (&*nodes.hidden, state_mark(step)));
    let whole = graph.marked(marks).with_edits(edits)?;
    let mut graphs = vec![whole.pruned()];
    for last in 0..layer.steps.len() {
        let hold_state: Vec<Edit> = (last + 1..layer.steps.len())
            .map(|later| Edit::Replace {
                node: state_mark(later),
                with: state_mark(last),
            })
            .collect();
        graphs.push(whole.patched(&hold_state)?);
    }
    Ok(graphs)
}

fn state_mark(step: usize) -> Arc<str> {
    format!("mutaug/state{step}").into()
}
