//! One suite for every back end: random graphs against burn's CPU back end and finite differences.

mod on_burn;
mod random_graph;

use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::random_graph::{Case, IMAGES, Layer, Outline};
use super::{Device, Engine, Ensemble, Outputs, SideInputs};
use crate::model::{Binary, Graph, Node, Op, Reduction};

/// Checks `property` on `cases` graphs for each kind of layer.
fn for_random_graphs(cases: u32, property: impl Fn(&Case)) {
    for layer in Layer::ALL {
        let mut runner = TestRunner::new(Config {
            cases,
            rng_seed: RngSeed::Fixed(layer as u64),
            failure_persistence: None,
            ..Config::default()
        });
        let result = runner.run(&Outline::starting_with(layer), |outline| {
            property(&outline.build());
            Ok(())
        });
        result.unwrap();
    }
}

/// The tests' loss is a weighted sum of the outputs. The weights lie between -1 and 1, and differ
/// between neighbouring images and outputs.
fn loss_weight(image: usize, output: usize) -> f32 {
    ((image * 7 + output * 3) % 11) as f32 / 5.0 - 1.0
}

fn weighted(image: usize, _: &[f32], by_outputs: &mut [f32]) {
    for (at, gradient) in by_outputs.iter_mut().enumerate() {
        *gradient = loss_weight(image, at);
    }
}

fn loss_of_one_image(ensemble: &Ensemble, input: &[f32]) -> f64 {
    let outputs = ensemble.forward(input).unwrap().values;
    let terms = outputs
        .iter()
        .enumerate()
        .map(|(at, &y)| y * loss_weight(0, at));
    terms.map(f64::from).sum()
}

struct Results {
    outputs: Vec<f32>,
    gradients: Vec<f32>,
}

/// Runs forward and backward, and checks that a plain forward pass gives the same outputs.
fn differentiate(engine: &Engine, case: &Case) -> Results {
    let ensemble = engine.load(&case.graphs).unwrap();
    let (outputs, gradients) = ensemble.input_gradients(&case.inputs, &weighted).unwrap();
    let plain = ensemble.forward(&case.inputs).unwrap();
    assert_close(&plain.values, &outputs.values, "the two passes");
    Results {
        outputs: outputs.values,
        gradients,
    }
}

fn forward_on_cpu(graphs: &[Graph], inputs: &[f32]) -> Outputs {
    Engine::cpu().load(graphs).unwrap().forward(inputs).unwrap()
}

fn assert_close(found: &[f32], expected: &[f32], what: &str) {
    let scale = expected
        .iter()
        .map(|value| value.abs())
        .fold(1e-2, f32::max);
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            (found - expected).abs() <= 1e-4 * scale,
            "{what}: {found} against {expected}"
        );
    }
}

fn assert_matches_cpu(engine: &Engine, case: &Case) {
    let cpu = differentiate(&Engine::cpu(), case);
    let other = differentiate(engine, case);
    assert_close(&cpu.outputs, &other.outputs, "outputs");
    // Where a maximum is tied, either input may take the gradient; both are right.
    if !may_have_tied_maxima(&case.graphs[0]) {
        assert_close(&cpu.gradients, &other.gradients, "gradients");
    }
}

/// Whether a maximum follows a node that can make equal values out of different inputs.
fn may_have_tied_maxima(graph: &Graph) -> bool {
    graph
        .nodes
        .iter()
        .skip_while(|node| {
            !matches!(
                node.op,
                Op::MatMul | Op::Softmax { .. } | Op::AveragePool(_)
            )
        })
        .any(is_maximum)
}

fn is_maximum(node: &Node) -> bool {
    match node.op {
        Op::MaxPool(_) => true,
        Op::Reduce { kind, .. } => kind == Reduction::Max,
        _ => false,
    }
}

#[test]
fn tuned_kernels_match_burn_on_random_graphs() {
    let flex = Engine::open(Device::Flex).unwrap();
    for_random_graphs(20, |case| assert_matches_cpu(&flex, case));
}

#[test]
fn sharing_work_does_not_change_a_members_outputs() {
    for_random_graphs(10, |Case { graphs, inputs }| {
        let together = forward_on_cpu(graphs, inputs);
        for member in 0..graphs.len() {
            let alone = forward_on_cpu(&graphs[member..=member], inputs);
            let what = format!("member {member}");
            for image in 0..IMAGES {
                assert_close(together.row(image, member), alone.row(image, 0), &what);
            }
        }
    });
}

#[test]
fn each_side_gets_the_gradient_that_it_would_have_alone() {
    for engine in [Engine::cpu(), Engine::open(Device::Flex).unwrap()] {
        for number in 0..Layer::ALL.len() {
            let Case { graphs, inputs } = Outline::numbered(number).build();
            let each = [&graphs[..1], &graphs[2 + number % 4..][..1]];
            if may_have_tied_maxima(&graphs[0]) {
                continue;
            }
            let sides = engine.load_sides(each[0], each[1], true).unwrap();
            let both = SideInputs {
                healthy: &inputs,
                faulty: None,
            };
            let earlier = sides.forward(both).unwrap();
            let (outputs, gradients) = sides
                .input_gradients(both, [&weighted, &weighted], Some(&earlier))
                .unwrap();
            assert_close(&outputs.values, &earlier.values, "outputs");
            for (graphs, found) in each.into_iter().zip(gradients) {
                let alone = engine.load(graphs).unwrap();
                let (_, expected) = alone.input_gradients(&inputs, &weighted).unwrap();
                assert_close(&found, &expected, "gradients");
            }
        }
    }
}

#[test]
fn a_far_bound_leaves_a_maximum_or_minimum_exact() {
    for (function, bound) in [(Binary::Max, -1e9), (Binary::Min, 1e9)] {
        let mut graph = Graph::default();
        let x = graph.push("x", Op::Input, &[], &[1, 2]);
        let bound = graph.constant("bound", [bound], &[1]);
        graph.push("y", Op::Binary(function), &[bound, x], &[1, 2]);
        for engine in [Engine::cpu(), Engine::open(Device::Flex).unwrap()] {
            let ensemble = engine.load(std::slice::from_ref(&graph)).unwrap();
            assert_eq!(ensemble.forward(&[0.3, -2.0]).unwrap().values, [0.3, -2.0]);
        }
    }
}

#[test]
fn comparisons_give_zero_or_one_and_a_mask_drops_a_nan() {
    let cases = [
        (Binary::Less, [1.0, 0.0, 0.0]),
        (Binary::Equal, [0.0, 1.0, 0.0]),
        (Binary::Mask, [-1.0, 2.0, 0.0]),
    ];
    for (function, expected) in cases {
        let mut graph = Graph::default();
        let x = graph.push("x", Op::Input, &[], &[1, 3]);
        let other = graph.constant("other", [1.0, 2.0, 0.0], &[3]);
        graph.push("y", Op::Binary(function), &[x, other], &[1, 3]);
        for engine in [Engine::cpu(), Engine::open(Device::Flex).unwrap()] {
            let ensemble = engine.load(std::slice::from_ref(&graph)).unwrap();
            let outputs = ensemble.forward(&[-1.0, 2.0, f32::NAN]).unwrap();
            assert_eq!(outputs.values, expected, "{function:?}");
        }
    }
}

#[test]
fn an_images_outputs_do_not_depend_on_its_batch() {
    let Case { graphs, inputs } = Outline::numbered(3).build();
    let ensemble = Engine::cpu().load(&graphs).unwrap();
    let last = IMAGES - 1;
    let together = ensemble.forward(&inputs).unwrap();
    let alone = ensemble
        .forward(&inputs[last * graphs[0].input_size()..])
        .unwrap();
    assert_eq!(together.image(last), alone.image(0));
}

/// A step across a kink of ReLU or of a maximum has no single slope. So this is no property of
/// each graph, but of the share of slopes that agree over many.
#[test]
fn gradients_match_finite_differences() {
    const STEP: f32 = 1e-3;
    let mut agreeing = 0;
    let mut compared = 0;
    for number in 0..4 * Layer::ALL.len() {
        let case = Outline::numbered(number).build();
        let gradients = differentiate(&Engine::cpu(), &case).gradients;
        let ensemble = Engine::cpu().load(&case.graphs).unwrap();
        let image = &case.inputs[..case.graphs[0].input_size()];
        for at in (0..image.len()).step_by(7) {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = image.to_vec();
                moved[at] += step;
                loss_of_one_image(&ensemble, &moved)
            });
            let slope = ((above - below) / f64::from(2.0 * STEP)) as f32;
            if (slope - gradients[at]).abs() <= 2e-3 + 0.02 * slope.abs() {
                agreeing += 1;
            }
            compared += 1;
        }
    }
    assert!(agreeing * 100 >= compared * 98, "{agreeing} of {compared}");
}
