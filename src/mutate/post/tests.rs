use std::collections::HashSet;
use std::path::Path;

use super::*;
use crate::engine::Engine;
use crate::model::{Model, Op, Unary, onnx};

fn lenet() -> Model {
    onnx::read_bytes(
        mutaug_datasets::sample::LENET5,
        Path::new("lenet5.onnx"),
        &Default::default(),
    )
    .unwrap()
}

fn catalogue(model: &Model, all_layers: bool) -> Catalogue {
    let sites = sites(model);
    let live: Vec<Vec<bool>> = sites.iter().map(|site| vec![true; site.units()]).collect();
    Catalogue::draw(
        &model.graph,
        &sites,
        &live,
        &Selection {
            operators: &[],
            draws: 4,
            subtle: false,
            all_layers,
            seed: 0,
        },
    )
}

fn touched_neurons(mutant: &Mutant) -> Vec<usize> {
    match &mutant.edits[0] {
        Edit::ScaleWeights { rows, .. } | Edit::ShuffleWeights { rows, .. } => rows.clone(),
        Edit::Rewire { neurons, .. } => neurons.iter().map(|neuron| neuron.0).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn a_lenet_gets_150_to_200_mutants_a_role_on_disjoint_neurons() {
    let Catalogue {
        mutants,
        not_applicable,
    } = catalogue(&lenet(), false);
    let neurons = |role| {
        let own = mutants.iter().filter(|mutant| mutant.role == role);
        assert!(
            (150..=200).contains(&own.clone().count()),
            "{}",
            own.count()
        );
        own.flat_map(|mutant| {
            touched_neurons(mutant)
                .into_iter()
                .map(|at| (&mutant.layer, at))
        })
        .collect::<HashSet<_>>()
    };
    assert!(neurons(Role::Targeted).is_disjoint(&neurons(Role::HeldOut)));
    assert_eq!(
        mutants
            .iter()
            .map(|mutant| &mutant.id)
            .collect::<HashSet<_>>()
            .len(),
        mutants.len()
    );
    assert!(not_applicable.contains(&("LD", "no hidden layer keeps the shape of its input")));
    assert!(
        mutants
            .iter()
            .all(|mutant| mutant.as_target().is_some() == (mutant.role == Role::Targeted))
    );
}

#[test]
fn weight_operators_change_what_they_say() {
    let model = lenet();
    for mutant in catalogue(&model, false)
        .mutants
        .iter()
        .filter(|mutant| mutant.layer == "dense2")
    {
        let (Edit::ScaleWeights { weights, .. } | Edit::ShuffleWeights { weights, .. }) =
            &mutant.edits[0]
        else {
            continue;
        };
        let values = |graph: &Graph| {
            graph.nodes[graph.find(weights).unwrap()]
                .constant()
                .unwrap()
                .to_vec()
        };
        let (mut old, mut new) = (
            values(&model.graph),
            values(&model.graph.patched(&mutant.edits).unwrap()),
        );
        let ratios: Vec<f32> = new
            .iter()
            .zip(&old)
            .filter(|(new, old)| new != old)
            .map(|(new, old)| new / old)
            .collect();
        match mutant.operator.as_str() {
            "WS" => {
                assert!((100..=120).contains(&ratios.len()));
                [&mut old, &mut new]
                    .into_iter()
                    .for_each(|values| values.sort_by(f32::total_cmp));
                assert_eq!(old, new);
            }
            "WI" => assert!(
                ratios.len() == 302 && ratios.iter().all(|&ratio| ratio == 0.5 || ratio == 0.25)
            ),
            _ => {
                let deviation = (ratios
                    .iter()
                    .map(|ratio| (ratio - 1.0).powi(2))
                    .sum::<f32>()
                    / 302.0)
                    .sqrt();
                assert!(
                    ratios.len() == 302 && (deviation - 0.5).abs() < 0.07,
                    "{deviation}"
                );
            }
        }
    }
}

#[test]
fn neuron_and_layer_operators_change_what_they_say() {
    // Two layers of identity weights show the hidden layer's values unchanged.
    let mut graph = Graph::default();
    let identity = |gain: f32| {
        (0..16)
            .map(|at| gain * f32::from(at % 5 == 0))
            .collect::<Vec<f32>>()
    };
    let inputs = [
        graph.push("x", Op::Input, &[], &[1, 4]),
        graph.constant("w", identity(2.0), &[4, 4]),
    ];
    let hidden = graph.push("hidden", Op::Dense, &inputs, &[1, 4]);
    let inputs = [
        graph.push("relu", Op::Unary(Unary::Relu), &[hidden], &[1, 4]),
        graph.constant("v", identity(1.0), &[4, 4]),
    ];
    graph.push("out", Op::Dense, &inputs, &[1, 4]);
    let model = Model { graph, ..lenet() };

    let x = [1.0f32, -2.0, 3.0, 4.0];
    let mut seen = HashSet::new();
    for mutant in catalogue(&model, false)
        .mutants
        .iter()
        .filter(|mutant| mutant.layer == "dense1")
    {
        let (mut expected, at) = (x.map(|x| (2.0 * x).max(0.0)), touched_neurons(mutant));
        match (mutant.operator.as_str(), &mutant.edits[0]) {
            ("NEB", _) => expected[at[0]] = 0.0,
            ("NAI", _) => expected[at[0]] = (-2.0 * x[at[0]]).max(0.0),
            ("NI", _) => {
                expected[at[0]] *= if mutant.strength == "degree 0.5" {
                    0.5
                } else {
                    0.25
                }
            }
            ("NS", _) => expected.swap(at[0], at[1]),
            ("LD", _) => expected = x,
            ("AFRm", _) => expected = x.map(|x| 2.0 * x),
            ("LAm", Edit::Repeat { .. }) => expected = expected.map(|y| 2.0 * y),
            (
                "LAm",
                Edit::Activate {
                    activation: crate::model::Activation::Tanh,
                    ..
                },
            ) => expected = expected.map(f32::tanh),
            _ => continue,
        }
        let outputs = Engine::Cpu
            .load(&[
                model.graph.clone(),
                model.graph.patched(&mutant.edits).unwrap(),
            ])
            .unwrap()
            .forward(&x)
            .unwrap();
        assert_eq!(outputs.row(0, 1), expected, "{}", mutant.id);
        seen.insert(mutant.operator.clone());
    }
    assert_eq!(seen.len(), 7);
}

#[test]
fn mutants_can_span_all_layers() {
    let mutants = catalogue(&lenet(), true).mutants;
    assert!(
        mutants
            .iter()
            .filter(|mutant| mutant.operator == "GF")
            .all(|mutant| mutant.edits.len() == 5)
    );
    assert!(
        mutants
            .iter()
            .any(|mutant| mutant.operator == "NEB" && mutant.edits.len() == 2)
    );
}

#[test]
fn placebos_are_unbiased_neighbours_in_bfloat16() {
    let graph = lenet().graph;
    let rounded = graph.patched(&placebos(1, 0, "test")[0].edits).unwrap();
    let weights = |graph: &Graph| {
        graph
            .nodes
            .iter()
            .filter_map(|node| node.constant())
            .flat_map(|values| values.to_vec())
            .collect::<Vec<f32>>()
    };
    let errors: Vec<f32> = weights(&rounded)
        .iter()
        .zip(weights(&graph))
        .map(|(new, old)| new / old - 1.0)
        .collect();
    assert!(
        weights(&rounded)
            .iter()
            .all(|&value| half::bf16::from_f32(value).to_f32() == value)
    );
    assert!(errors.iter().all(|error| error.abs() <= 1.0 / 128.0));
    assert!((errors.iter().sum::<f32>() / errors.len() as f32).abs() < 1e-4);
}
