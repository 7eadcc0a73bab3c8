//! DeepMutation++'s KScore2: the time steps at which a recurrent model's answer is fragile.

use super::{Subject, Tests};
use crate::Result;
use crate::model::{Edit, Graph, Head, Recurrent};
use crate::mutate::post::Mutant;
use crate::observer::{Muted, Observer};

/// For each test and time step, the mean L1 distance between the mutants' class probabilities at that step and
/// the model's. The answer at a step is the one that the model gives if `layer` holds its state from there on.
pub fn kscore2(
    subject: &Subject,
    layer: &Recurrent,
    mutants: &[&Mutant],
    tests: Tests,
    observer: &dyn Observer,
) -> Result<Vec<Vec<f32>>> {
    let width = subject.model.graph.output_size();
    let head = if width == 1 || subject.model.head == Head::Sigmoid {
        Head::Sigmoid
    } else {
        Head::Softmax
    };
    let probabilities = |edits: &[Edit]| -> Result<Vec<f32>> {
        let mut values = Vec::new();
        subject.run(
            &ending_at_each_step(&subject.model.graph, layer, edits)?,
            tests,
            &Muted(observer),
            |_, outputs| {
                // The first graph runs to the end, and is only there to share its work.
                (0..outputs.images())
                    .for_each(|image| values.extend(&outputs.image(image)[width..]));
            },
        )?;
        values
            .chunks_exact_mut(width)
            .for_each(|row| head.apply(row));
        Ok(values)
    };
    let healthy = probabilities(&[])?;
    let mut scores = vec![0.0; healthy.len() / width];
    for mutant in mutants {
        for (at, (a, b)) in healthy
            .iter()
            .zip(probabilities(&mutant.edits)?)
            .enumerate()
        {
            scores[at / width] += (a - b).abs() / mutants.len() as f32;
        }
        observer.advance(1);
    }
    Ok(scores
        .chunks(layer.steps.len())
        .map(<[f32]>::to_vec)
        .collect())
}

/// The patched graph, and then the same cut short after each step.
fn ending_at_each_step(graph: &Graph, layer: &Recurrent, edits: &[Edit]) -> Result<Vec<Graph>> {
    // A fault is spliced in behind the node that it changes, so each state is read behind that, through a mark.
    let mark = |step: usize| format!("mutaug/state{step}").into();
    let marks = layer
        .steps
        .iter()
        .enumerate()
        .map(|(step, nodes)| (&*nodes.hidden, mark(step)));
    let whole = graph.marked(marks).with_edits(edits)?;
    let ending_at = |last: usize| {
        let hold = |later: usize| Edit::Replace {
            node: mark(later),
            with: mark(last),
        };
        whole.patched(&(last + 1..layer.steps.len()).map(hold).collect::<Vec<_>>())
    };
    [Ok(whole.pruned())]
        .into_iter()
        .chain((0..layer.steps.len()).map(ending_at))
        .collect()
}
