//! The built-in operators change what they say, and the catalogue keeps the roles apart.

use std::collections::HashSet;

use super::{EVERY_OPERATOR, draw, lenet, touched_neurons, values_of};
use crate::engine::Engine;
use crate::model::{Activation, Edit, Graph, Model, Op, Unary};
use crate::mutate::Role;
use crate::mutate::post::catalogue::Inapplicable;
use crate::mutate::post::{Catalogue, Mutant, Operators, Selection, Strength, rounded_copies};
use crate::train::tests::weights;

/// 3% of the 84 by 120 weights of LeNet's `dense2`.
const CHANGED_IN_DENSE2: usize = 302;
/// The input of [`two_layers`].
const INPUT: [f32; 4] = [1.0, -2.0, 3.0, 4.0];

fn catalogue(model: &Model) -> Catalogue {
    draw(&Operators::default(), model, &EVERY_OPERATOR).unwrap()
}

fn mutants_in(model: &Model, layer: &str) -> Vec<Mutant> {
    let mut mutants = catalogue(model).mutants;
    mutants.retain(|mutant| mutant.layer == layer);
    mutants
}

/// The layer and the index of each neuron that a mutant of `role` touches.
fn neurons_of(mutants: &[Mutant], role: Role) -> HashSet<(&str, usize)> {
    let mut neurons = HashSet::new();
    for mutant in mutants.iter().filter(|mutant| mutant.role == role) {
        for neuron in touched_neurons(mutant) {
            neurons.insert((mutant.layer.as_str(), neuron));
        }
    }
    neurons
}

fn sorted(mut values: Vec<f32>) -> Vec<f32> {
    values.sort_by(f32::total_cmp);
    values
}

/// A 4 by 4 matrix with `gain` on its diagonal.
fn diagonal(gain: f32) -> Vec<f32> {
    let mut matrix = vec![0.0; 16];
    for row in 0..4 {
        matrix[row * 4 + row] = gain;
    }
    matrix
}

/// `relu(2 x)`. The last layer is the identity, so the output shows the hidden layer's values.
fn two_layers() -> Model {
    let mut graph = Graph::default();
    let x = graph.push("x", Op::Input, &[], &[1, 4]);
    let doubling = graph.constant("w", diagonal(2.0), &[4, 4]);
    let hidden = graph.push("hidden", Op::Dense, &[x, doubling], &[1, 4]);
    let relu = graph.push("relu", Op::Unary(Unary::Relu), &[hidden], &[1, 4]);
    let identity = graph.constant("v", diagonal(1.0), &[4, 4]);
    graph.push("out", Op::Dense, &[relu, identity], &[1, 4]);
    Model { graph, ..lenet() }
}

/// What a mutant of the hidden layer of [`two_layers`] makes of [`INPUT`], where that is exact.
fn expected_output(mutant: &Mutant) -> Option<[f32; 4]> {
    let mut output = INPUT.map(|x| (2.0 * x).max(0.0));
    let at = touched_neurons(mutant);
    match (mutant.operator.as_str(), &mutant.edits[0]) {
        ("NEB", _) => output[at[0]] = 0.0,
        ("NAI", _) => output[at[0]] = (-2.0 * INPUT[at[0]]).max(0.0),
        ("NI", _) if mutant.strength == "degree 0.5" => output[at[0]] *= 0.5,
        ("NI", _) => output[at[0]] *= 0.25,
        ("NS", _) => output.swap(at[0], at[1]),
        ("LD", _) => output = INPUT,
        ("AFRm", _) => output = INPUT.map(|x| 2.0 * x),
        ("LAm", Edit::Repeat { .. }) => output = output.map(|y| 2.0 * y),
        ("LAm", Edit::Activate { activation, .. }) if *activation == Activation::Tanh => {
            output = output.map(f32::tanh);
        }
        _ => return None,
    }
    Some(output)
}

#[test]
fn a_lenet_gets_150_to_200_mutants_a_role_on_disjoint_neurons() {
    let catalogue = catalogue(&lenet());
    let mutants = &catalogue.mutants;
    for role in [Role::Targeted, Role::HeldOut] {
        let count = mutants.iter().filter(|mutant| mutant.role == role).count();
        assert!((150..=200).contains(&count), "{count}");
    }
    let targeted = neurons_of(mutants, Role::Targeted);
    assert!(targeted.is_disjoint(&neurons_of(mutants, Role::HeldOut)));

    let ids: HashSet<&String> = mutants.iter().map(|mutant| &mutant.id).collect();
    assert_eq!(ids.len(), mutants.len());
    assert!(catalogue.not_applicable.contains(&Inapplicable {
        operator: "LD".into(),
        reason: "no hidden layer keeps the shape of its input".into(),
    }));
    for mutant in mutants {
        assert_eq!(mutant.as_target().is_some(), mutant.role == Role::Targeted);
    }
}

#[test]
fn weight_operators_change_what_they_say() {
    let model = lenet();
    let mut checked = HashSet::new();
    for mutant in mutants_in(&model, "dense2") {
        let (Edit::ScaleWeights { weights, .. } | Edit::ShuffleWeights { weights, .. }) =
            &mutant.edits[0]
        else {
            continue;
        };
        let old = values_of(&model.graph, weights);
        let new = values_of(&model.graph.patched(&mutant.edits).unwrap(), weights);
        let ratios: Vec<f32> = new
            .iter()
            .zip(&old)
            .filter(|(new, old)| new != old)
            .map(|(new, old)| new / old)
            .collect();
        match mutant.operator.as_str() {
            "WS" => {
                assert!((100..=120).contains(&ratios.len()));
                assert_eq!(sorted(old), sorted(new));
            }
            "WI" => {
                assert_eq!(ratios.len(), CHANGED_IN_DENSE2);
                assert!(ratios.iter().all(|&ratio| ratio == 0.5 || ratio == 0.25));
            }
            _ => {
                assert_eq!(ratios.len(), CHANGED_IN_DENSE2);
                let squares: f32 = ratios.iter().map(|ratio| (ratio - 1.0).powi(2)).sum();
                let deviation = (squares / ratios.len() as f32).sqrt();
                assert!((deviation - 0.5).abs() < 0.07, "{deviation}");
            }
        }
        checked.insert(mutant.operator.clone());
    }
    assert_eq!(checked, HashSet::from(["GF", "WI", "WS"].map(String::from)));
}

#[test]
fn neuron_and_layer_operators_change_what_they_say() {
    let model = two_layers();
    let mut checked_operators = HashSet::new();
    for mutant in mutants_in(&model, "dense1") {
        let Some(expected) = expected_output(&mutant) else {
            continue;
        };
        let patched = model.graph.patched(&mutant.edits).unwrap();
        let ensemble = Engine::cpu().load(&[model.graph.clone(), patched]).unwrap();
        let outputs = ensemble.forward(&INPUT).unwrap();
        assert_eq!(outputs.row(0, 1), expected, "{}", mutant.id);
        checked_operators.insert(mutant.operator);
    }
    assert_eq!(checked_operators.len(), 7);
}

#[test]
fn mutants_can_span_all_layers() {
    let selection = Selection {
        all_layers: true,
        ..EVERY_OPERATOR
    };
    let catalogue = draw(&Operators::default(), &lenet(), &selection).unwrap();
    let mut mutants = catalogue.mutants.iter();
    assert!(mutants.clone().any(|mutant| mutant.operator == "GF"));
    for fuzzed in mutants.clone().filter(|mutant| mutant.operator == "GF") {
        assert_eq!(fuzzed.edits.len(), 5);
    }
    assert!(mutants.any(|mutant| mutant.operator == "NEB" && mutant.edits.len() == 2));
}

#[test]
fn placebos_are_unbiased_neighbours_in_bfloat16() {
    let graph = lenet().graph;
    let original = weights(&graph);
    let edits = &rounded_copies(7, 1, 0, "test")[0].edits;
    let rounded = weights(&graph.patched(edits).unwrap());
    let mut total_error = 0.0;
    for (&new, old) in rounded.iter().zip(original) {
        assert_eq!(half::bf16::from_f32(new).to_f32(), new);
        let error = new / old - 1.0;
        assert!(error.abs() <= 1.0 / 128.0);
        total_error += error;
    }
    assert!((total_error / rounded.len() as f32).abs() < 1e-4);
}

#[test]
fn weights_that_are_rounded_already_move_as_much_as_others() {
    let rounded = |graph: &Graph, seed| {
        let edits = &rounded_copies(9, 1, seed, "test")[0].edits;
        graph.patched(edits).unwrap()
    };
    let original = lenet().graph;
    let once = rounded(&original, 0);
    let twice = rounded(&once, 1);
    let [first, second] = [[&original, &once], [&once, &twice]].map(|graphs| {
        let [old, new] = graphs.map(weights);
        let errors = old
            .iter()
            .zip(new)
            .map(|(old, new)| (new / old - 1.0).abs());
        errors.sum::<f32>()
    });
    assert!((0.8..1.25).contains(&(second / first)), "{first} {second}");
}

#[test]
fn the_texts_that_seeds_and_run_folders_depend_on_stay_the_same() {
    let strength = Strength::new(0.03, 0.0);
    assert_eq!(
        strength.seed_text(),
        "Strength { share: 0.03, degree: 0.0 }"
    );
    assert_eq!(strength.describe(), "3% of weights");
    assert_eq!(
        Strength::new(0.01, 0.25).describe(),
        "1% of weights, degree 0.25"
    );

    let stored = r#"{"edit":"rewire","after":"relu","axis":1,"neurons":[[2,3,0.5]]}"#;
    let edit: Edit = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&edit).unwrap(), stored);
}
