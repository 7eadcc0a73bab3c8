//! Restores the layers that exporters take apart, so that mutants are made of the user's layers.

mod fold;
mod gelu;
mod head;
mod scales;

use crate::model::{Graph, Head};

/// The simplified graph, and the final function that was taken out of it.
pub fn simplify(mut graph: Graph, is_regression: bool) -> (Graph, Head) {
    gelu::restore_gelus(&mut graph);
    scales::cancel_dynamic_scales(&mut graph);
    let mut graph = fold::fold_into_layers(&graph.pruned());
    let head = head::take_head(&mut graph, is_regression);
    (graph.pruned(), head)
}
