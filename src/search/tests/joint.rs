//! Attempts on several mutants at once, the activity, and the rounded screens.

use super::*;
use crate::model::Connection;
use crate::mutate::post::rounded_copies;

/// Each blocks one neuron of the last hidden layer.
fn blocked_neurons(graph: &Graph, count: usize) -> Vec<Mutant> {
    let last_layer = &graph.nodes[graph.output];
    let hidden = &graph.nodes[last_layer.inputs[0]];
    let blocked = |neuron| Mutant {
        id: format!("blocked-{neuron}"),
        edits: vec![Edit::Rewire {
            after: hidden.name.clone(),
            axis: 1,
            neurons: vec![Connection {
                neuron,
                source: neuron,
                factor: 0.0,
            }],
        }],
        ..weakened_last_layer(graph)
    };
    (0..count).map(blocked).collect()
}

/// The images of two attempts on the `mutants`.
fn search_jointly(
    fixture: &Fixture,
    mutants: &[Mutant],
    activity_weight: f32,
) -> Vec<GeneratedTest> {
    let mut search = fixture.search();
    search.size.attempts = 2;
    search.size.activity_weight = activity_weight;
    let targets = Vec::from_iter(mutants.iter().filter_map(Mutant::as_target));
    against_targets(&search, &hybrid(), &targets, None, 100, &[]).unwrap()
}

#[test]
fn few_attempts_kill_many_mutants_with_any_number_of_threads() {
    let fixture = Fixture::new();
    let model = &fixture.subject.model.graph;
    let mutants = blocked_neurons(model, 16);
    let [tests, again] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap()
            .install(|| search_jointly(&fixture, &mutants, 1.0))
    });
    assert_eq!(origins(&tests), origins(&again));
    fixture.assert_valid(&tests);
    let is_killed = |mutant: &&Mutant| {
        let margins = fixture.margins(model.patched(&mutant.edits).unwrap(), &tests);
        margins.iter().any(|&margin| margin < 0.0)
    };
    let killed = mutants.iter().filter(is_killed).count();
    assert!(killed >= 6, "{killed}");
}

#[test]
fn the_weight_of_activity_raises_it() {
    let fixture = Fixture::new();
    let subject = &fixture.subject;
    let mutants = blocked_neurons(&subject.model.graph, 16);
    let measured = [activity::with_activity(&subject.model.graph)];
    let model = subject.engine.load(&measured).unwrap();
    let [without, with] = [0.0, 40.0].map(|weight| {
        let tests = search_jointly(&fixture, &mutants, weight);
        let framed = Vec::from_iter(tests.iter().map(|test| &test.framed));
        let mut outputs = model.forward(&subject.view.encode(&framed)).unwrap();
        outputs.take_last_outputs().iter().sum::<f32>() / tests.len() as f32
    });
    assert!(with > without + 0.1, "{with} against {without}");
}

#[test]
fn the_screens_drop_the_images_that_rounding_moves_far() {
    let mut fixture = Fixture::new();
    let mutants = blocked_neurons(&fixture.subject.model.graph, 16);
    let tests = search_jointly(&fixture, &mutants, 1.0);
    assert!(!tests.is_empty());
    let passing = [10, 1].map(|bits| {
        fixture.rounded = RoundedScreens {
            copies: rounded_copies(bits, 4, 0, "screens"),
            noise: 100.0,
        };
        fixture.search().screened(tests.clone()).unwrap().len()
    });
    assert_eq!(passing, [tests.len(), 0]);
}
