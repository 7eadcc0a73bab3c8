//! Operators from outside the crate: what they are told, what they can do, and what is refused.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::{ProptestConfig, prop_assert, prop_assert_eq, proptest};
use proptest::test_runner::RngSeed;

use super::{EVERY_OPERATOR, draw, lenet, read_model, touched_neurons, values_of};
use crate::Result;
use crate::engine::{Device, Engine};
use crate::model::{CellKind, Edit, Graph, Model, Op, Recurrent, Step, onnx};
use crate::mutate::Role;
use crate::mutate::post::{
    Catalogue, Draw, Fault, LayerKind, Misfit, Mutant, MutationOperator, Operators, Scope,
    Selection, Strength,
};
use crate::train::tests::largest_gap;

type DrawFault = fn(&mut Draw) -> Result<Fault, Misfit>;

struct Extra {
    id: &'static str,
    scope: Scope,
    strengths: Vec<Strength>,
    draw: DrawFault,
}

impl MutationOperator for Extra {
    fn id(&self) -> &str {
        self.id
    }

    fn summary(&self) -> &str {
        "A fault for tests"
    }

    fn scope(&self) -> Scope {
        self.scope
    }

    fn strengths(&self, _subtle: bool) -> Vec<Strength> {
        self.strengths.clone()
    }

    fn draw(&self, draw: &mut Draw) -> Result<Fault, Misfit> {
        (self.draw)(draw)
    }
}

fn extra(scope: Scope, draw: DrawFault) -> Extra {
    Extra {
        id: "X",
        scope,
        strengths: vec![Strength::default()],
        draw,
    }
}

fn named(id: &'static str) -> Arc<dyn MutationOperator> {
    Arc::new(Extra {
        id,
        ..extra(Scope::Neurons, fill_with_noise)
    })
}

fn fill_with_noise(draw: &mut Draw) -> Result<Fault, Misfit> {
    draw.edit_weights(|weights| weights.fill_with(|| draw.normal()))
}

fn halve_outputs(draw: &mut Draw) -> Result<Fault, Misfit> {
    draw.scale_outputs(0.5)
}

/// The catalogue of `operator` alone.
fn draw_only(operator: Extra, model: &Model, seed: u64) -> Result<Catalogue> {
    let selection = Selection {
        operators: &[operator.id.to_owned()],
        seed,
        ..EVERY_OPERATOR
    };
    let operators = Operators::with_extra(&[Arc::new(operator)])?;
    draw(&operators, model, &selection)
}

fn mutants_of(operator: Extra, model: &Model) -> Vec<Mutant> {
    draw_only(operator, model, 0).unwrap().mutants
}

fn refusal(operator: Extra) -> String {
    match draw_only(operator, &lenet(), 0) {
        Ok(_) => panic!("the operator was accepted"),
        Err(error) => error.to_string(),
    }
}

/// The rows of a weight tensor in which the mutants of `role` change something.
fn changed_rows(model: &Model, mutants: &[Mutant], role: Role) -> BTreeSet<(String, usize)> {
    let mut rows = BTreeSet::new();
    for mutant in mutants.iter().filter(|mutant| mutant.role == role) {
        let Edit::SetWeights {
            weights, positions, ..
        } = &mutant.edits[0]
        else {
            panic!("{} sets no weights", mutant.id)
        };
        let tensor = &model.graph.nodes[model.graph.find(weights).unwrap()];
        let width = tensor.size() / tensor.shape[0];
        for row in BTreeSet::from_iter(positions.iter().map(|position| position / width)) {
            rows.insert((weights.to_string(), row));
        }
    }
    rows
}

/// A recurrent layer of two steps that only multiply by one shared matrix.
fn two_steps() -> Model {
    let mut graph = Graph::default();
    let mut state = graph.push("x", Op::Input, &[], &[1, 4]);
    let weights = graph.constant("w", vec![0.25; 16], &[4, 4]);
    let mut steps = Vec::new();
    for name in ["h0", "h1"] {
        state = graph.push(name, Op::Dense, &[state, weights], &[1, 4]);
        steps.push(Step {
            hidden: name.into(),
            cell: None,
            gates: Vec::new(),
        });
    }
    let layer = Recurrent {
        name: "gru".into(),
        kind: CellKind::Gru,
        weights: vec!["w".into()],
        steps,
    };
    Model {
        graph,
        recurrent: vec![layer],
        ..lenet()
    }
}

/// The outputs of the last of `graphs` on one image.
fn last_output(engine: &Engine, graphs: &[Graph], image: &[f32]) -> Vec<f32> {
    let outputs = engine.load(graphs).unwrap().forward(image).unwrap();
    outputs.row(0, graphs.len() - 1).to_vec()
}

#[test]
fn an_extra_operator_leaves_the_built_in_mutants_as_they_are() {
    let model = lenet();
    let without = draw(&Operators::default(), &model, &EVERY_OPERATOR).unwrap();
    let operators = Operators::with_extra(&[named("X")]).unwrap();
    let with = draw(&operators, &model, &EVERY_OPERATOR).unwrap();
    let (added, built_in): (Vec<Mutant>, Vec<Mutant>) = with
        .mutants
        .into_iter()
        .partition(|mutant| mutant.operator == "X");
    assert_eq!(built_in, without.mutants);
    assert_eq!(added[0].id, "X-conv1-1");
    assert_eq!(
        added,
        mutants_of(extra(Scope::Neurons, fill_with_noise), &model)
    );
}

#[test]
fn a_draw_describes_its_layer() {
    let operator = extra(Scope::Layer, |draw| {
        match draw.layer_name() {
            "conv1" => {
                assert_eq!(draw.layer_kind(), LayerKind::Convolution);
                assert_eq!(draw.neuron_count(), 6);
                assert_eq!(draw.weights().len(), 6 * 5 * 5);
            }
            "dense3" => {
                assert_eq!(draw.layer_kind(), LayerKind::Dense);
                assert_eq!(draw.weights().len(), 10 * 84);
            }
            _ => return Err(Misfit::new("it needs the first or the last layer")),
        }
        assert_eq!(draw.is_last_layer(), draw.layer_name() == "dense3");
        assert_eq!(draw.index_below(0), 0);
        assert!((0.0..1.0).contains(&draw.uniform()));
        halve_outputs(draw)
    });
    let mutants = mutants_of(operator, &lenet());
    assert_eq!(mutants.len(), 2);
    assert_eq!(touched_neurons(&mutants[0]), [0, 1, 2, 3, 4, 5]);
    assert_ne!(mutants[0].role, mutants[1].role);
}

#[test]
fn edited_weights_are_stored_run_and_exported() {
    let model = lenet();
    let image: Vec<f32> = (0..28 * 28).map(|at| (at % 7) as f32 / 7.0).collect();
    let original = last_output(&Engine::cpu(), std::slice::from_ref(&model.graph), &image);
    let mutant = mutants_of(extra(Scope::Neurons, fill_with_noise), &model).remove(0);
    let stored: Mutant = serde_json::from_str(&serde_json::to_string(&mutant).unwrap()).unwrap();
    assert_eq!(stored, mutant);

    let graph = model.graph.patched(&stored.edits).unwrap();
    let expected = last_output(&Engine::cpu(), std::slice::from_ref(&graph), &image);
    assert!(largest_gap(&expected, &original) > 0.01);
    let together = [model.graph.clone(), graph.clone()];
    for engine in [Engine::cpu(), Engine::open(Device::Flex).unwrap()] {
        assert!(largest_gap(&last_output(&engine, &together, &image), &expected) < 1e-3);
    }
    let exported = read_model(&onnx::write(&Model { graph, ..model }).unwrap());
    let found = last_output(&Engine::cpu(), &[exported.graph], &image);
    assert!(largest_gap(&found, &expected) < 1e-3);
}

#[test]
fn a_recurrent_operator_gets_rows_and_steps() {
    let model = two_steps();
    let operator = extra(Scope::Recurrent, |draw| {
        assert_eq!(draw.layer_kind(), LayerKind::Gru);
        assert_eq!(draw.neuron_count(), 4);
        assert_eq!(draw.weights(), [0.25; 16]);
        draw.edit_weights(|weights| weights.fill(1.0))
    });
    let targeted = &mutants_of(operator, &model)[0];
    let weights = values_of(&model.graph.patched(&targeted.edits).unwrap(), "w");
    assert_eq!(weights, [[1.0; 4], [0.25; 4], [1.0; 4], [0.25; 4]].concat());

    let halved = mutants_of(extra(Scope::Recurrent, halve_outputs), &model);
    assert_eq!(halved.len(), 2);
    for mutant in halved {
        let graph = model.graph.patched(&mutant.edits).unwrap();
        assert_eq!(last_output(&Engine::cpu(), &[graph], &[1.0; 4]), [0.5; 4]);
    }
}

#[test]
fn an_operator_that_fits_nowhere_is_listed_with_its_reason() {
    let cases: [(Scope, DrawFault, &str); 3] = [
        (Scope::Layer, |_| Err(Misfit::new("no")), "no"),
        (
            Scope::Neurons,
            |draw| draw.edit_weights(|_| {}),
            "it changes no weight",
        ),
        (
            Scope::Recurrent,
            halve_outputs,
            "it needs an LSTM or GRU layer",
        ),
    ];
    for (scope, draw, reason) in cases {
        let catalogue = draw_only(extra(scope, draw), &lenet(), 0).unwrap();
        assert!(catalogue.mutants.is_empty());
        assert_eq!(catalogue.not_applicable[0].reason, reason);
    }
}

#[test]
fn faults_that_are_not_finite_are_refused() {
    let faults: [DrawFault; 3] = [
        |draw| draw.edit_weights(|weights| weights[0] = f32::NAN),
        |draw| draw.edit_weights(|weights| weights[0] = f32::INFINITY),
        |draw| draw.scale_outputs(f32::NAN),
    ];
    for fault in faults {
        assert_eq!(
            refusal(extra(Scope::Neurons, fault)),
            "the operator X gave conv1 a weight or a factor that is not finite"
        );
    }
}

#[test]
fn unusable_strengths_are_refused() {
    let too_large = vec![Strength::new(1.5, 0.0)];
    let not_finite = vec![Strength::new(0.0, f32::NAN)];
    for strengths in [Vec::new(), too_large, not_finite] {
        let operator = Extra {
            strengths,
            ..extra(Scope::Neurons, halve_outputs)
        };
        assert!(refusal(operator).contains("at least one strength"));
    }
}

#[test]
fn stored_weights_that_do_not_fit_the_model_are_refused() {
    let graph = two_steps().graph;
    let cases = [
        ("w", vec![16], vec![1.0]),
        ("w", vec![0, 1], vec![1.0]),
        ("h0", vec![0], vec![1.0]),
        ("missing", vec![0], vec![1.0]),
    ];
    for (weights, positions, values) in cases {
        let edit = Edit::SetWeights {
            weights: weights.into(),
            positions,
            values,
        };
        let error = graph.patched(&[edit]).unwrap_err();
        assert!(error.to_string().contains("does not fit the model"));
    }
}

#[test]
fn ids_must_be_safe_and_new() {
    let too_long = "A23456789012345678901234567890123";
    for id in ["", "1st", "a-b", "a,b", "a:b", "a b", "../a", "é", too_long] {
        let error = Operators::with_extra(&[named(id)]).unwrap_err();
        assert!(error.to_string().contains("use a letter"), "{id}");
    }
    for id in ["GF", "neb", "TRD", "Quick", "placebo", "all", "mine_2"] {
        let error = Operators::with_extra(&[named("Mine_2"), named(id)]).unwrap_err();
        assert!(error.to_string().contains("taken"), "{id}");
    }
    let operators = Operators::with_extra(&[named("Mine_2")]).unwrap();
    assert_eq!(operators.find("MINE_2").unwrap().id(), "Mine_2");
    assert_eq!(operators.ids().last(), Some("Mine_2"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_roles_never_share_a_neuron(seed: u64) {
        let model = lenet();
        for scope in [Scope::Weights, Scope::Neurons] {
            let mutants = draw_only(extra(scope, fill_with_noise), &model, seed)?.mutants;
            prop_assert_eq!(mutants.len(), 5 * 2 * EVERY_OPERATOR.draws);
            let targeted = changed_rows(&model, &mutants, Role::Targeted);
            let held_out = changed_rows(&model, &mutants, Role::HeldOut);
            prop_assert!(targeted.is_disjoint(&held_out));
        }
    }
}
