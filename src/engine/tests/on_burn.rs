//! What only the burn path has: shared launches, and on a GPU the shaders.

use std::sync::Arc;

use super::random_graph::{Case, IMAGES, Layer, Outline};
use super::{assert_close, may_have_tied_maxima, weighted};
use crate::engine::Engine;
use crate::engine::outputs::output_gradients;
use crate::engine::tensor::{Differentiation, Runner, input_gradients};
use crate::engine::trial::{Sample, Scale, disagreement};

/// Gives each graph of a case other images, and asks for all their gradients at once.
fn assert_convoys_match_cpu(engine: &Engine, cases: usize) {
    for number in 0..cases {
        let Case { graphs, inputs } = Outline::numbered(number).build();
        if may_have_tied_maxima(&graphs[0]) {
            continue;
        }
        let size = graphs[0].input_size();
        let mut parts = Vec::new();
        let mut expected = Vec::new();
        for (nth, graph) in graphs.chunks(1).enumerate() {
            let images = &inputs[nth % IMAGES * size..];
            let alone = Engine::cpu().load(graph).unwrap();
            let (outputs, gradients) = alone.input_gradients(images, &weighted).unwrap();
            let by_outputs =
                output_gradients(&weighted, 0, &outputs.values, graph[0].output_size());
            let runner = Runner::new(graph, engine.burn().unwrap()).unwrap();
            parts.push(Differentiation::new(&Arc::new(runner), images, by_outputs));
            expected.push((outputs, gradients));
        }
        let device = engine.burn().unwrap();
        let found = device.run(move || input_gradients(&parts)).unwrap();
        for (found, expected) in found.iter().zip(expected) {
            assert_close(&found.0.values, &expected.0.values, "outputs");
            assert_close(&found.1, &expected.1, "gradients");
        }
    }
}

#[test]
fn graphs_that_share_launches_get_their_own_gradients() {
    assert_convoys_match_cpu(&Engine::flex(), 3 * Layer::ALL.len());
}

#[test]
fn the_cpu_agrees_with_burn_on_the_built_in_graphs() {
    for sample in Sample::ALL {
        let graph = sample.graph(Scale::Small);
        let found = disagreement(&Engine::cpu(), &Engine::flex(), &graph, true);
        assert_eq!(found.unwrap(), None, "{sample:?}");
    }
}

#[cfg(feature = "wgpu")]
mod on_wgpu {
    use super::super::assert_matches_cpu;
    use super::*;
    use crate::engine::Device;

    // The cases are fixed, since a software driver is too slow to shrink a failing one.
    #[test]
    #[ignore = "needs a GPU or a software Vulkan driver"]
    fn each_form_of_a_product_matches_the_cpu_on_random_graphs() {
        let wgpu = Engine::open(Device::Wgpu).unwrap();
        for number in 0..Layer::ALL.len() {
            println!("case {number}");
            let case = Outline::numbered(number).build();
            for form in wgpu.in_each_form() {
                assert_matches_cpu(&form, &case);
            }
            if !may_have_tied_maxima(&case.graphs[0]) {
                let found = disagreement(&wgpu, &Engine::cpu(), &case.graphs[0], true);
                assert_eq!(found.unwrap(), None);
            }
        }
        assert_eq!(wgpu.reason_for_cpu(), None);
    }

    /// These have many tiles, and channels that fill whole vectors.
    #[test]
    #[ignore = "needs a GPU or a software Vulkan driver"]
    fn the_built_in_graphs_match_the_cpu() {
        let wgpu = Engine::open(Device::Wgpu).unwrap();
        for sample in Sample::ALL {
            let found = disagreement(&wgpu, &Engine::cpu(), &sample.graph(Scale::Small), true);
            assert_eq!(found.unwrap(), None, "{sample:?}");
        }
    }

    #[test]
    #[ignore = "needs a GPU or a software Vulkan driver"]
    fn graphs_that_share_launches_get_their_own_gradients() {
        assert_convoys_match_cpu(&Engine::open(Device::Wgpu).unwrap(), Layer::ALL.len());
    }
}
