use super::{all, data, ids, job, rich};
use crate::model::{Graph, Op, Unary};
use crate::train::tests::weights;
use crate::train::{Job, Network};

/// HDB changes only the batch size, so its graph has no fault.
fn healthy_graph() -> Graph {
    graph("HDB")
}

fn graph(pin: &str) -> Graph {
    job(pin).untrained().unwrap().graph
}

/// The operation that reads the node called `name`.
fn after(graph: &Graph, name: &str) -> Op {
    graph.nodes[graph.readers()[graph.find(name).unwrap()][0]]
        .op
        .clone()
}

/// The L1 and the L2 penalty on the tensor called `weights`.
fn penalty(pin: &str, weights: &str) -> [f32; 2] {
    let job = job(pin);
    let Network {
        model, parameters, ..
    } = Network::new(&job.recipe, &job.data, 0).unwrap();
    parameters
        .iter()
        .find(|parameter| Some(parameter.node) == model.graph.find(weights))
        .map(|found| [found.l1, found.l2])
        .unwrap()
}

#[test]
fn lr_removes_a_shape_preserving_layer() {
    assert_eq!(ids("LR", &rich()), "LR-dropout1 LR-dense2");
    assert_eq!(graph("LR:dense2").find("dense2"), None);
}

#[test]
fn faults_in_activations_and_dropout_change_what_follows_a_layer() {
    let cases = [
        ("LAs:conv1:tanh", "conv1.activation", Op::Unary(Unary::Tanh)),
        ("AFRs:conv1", "conv1", Op::Dropout { rate: 0.25 }),
        ("ACH:dense1:sigmoid", "dense1", Op::Unary(Unary::Sigmoid)),
        ("ARM:dense1", "dense1", Op::Dense),
        ("AAL:softsign", "dense2", Op::Unary(Unary::Softsign)),
        ("RCD:0.75", "conv1.activation", Op::Dropout { rate: 0.75 }),
    ];
    for (pin, layer, expected) in cases {
        assert_eq!(after(&graph(pin), layer), expected, "{pin}");
    }
}

#[test]
fn las_adds_a_batch_norm() {
    assert!(matches!(
        after(&graph("LAs:dense2:batch_norm"), "dense2"),
        Op::BatchNorm { .. }
    ));
}

#[test]
fn raw_adds_rcw_changes_and_rrw_removes_a_penalty() {
    assert_eq!(penalty("RAW:conv1:l1+l2", "conv1.weight"), [0.01, 0.01]);
    assert_eq!(ids("RCW", &rich()), "RCW-dense1-l1 RCW-dense1-l1_l2");
    assert_eq!(penalty("RCW:l1", "dense1.weight"), [0.01, 0.0]);
    assert_eq!(penalty("RRW", "dense1.weight"), [0.0, 0.0]);
}

#[test]
fn wci_changes_one_layers_start() {
    const CONV1_WEIGHTS: usize = 81;
    let healthy = weights(&healthy_graph());
    let mutant = weights(&graph("WCI:conv1:ones"));
    assert_eq!(mutant[..CONV1_WEIGHTS], [1.0; CONV1_WEIGHTS]);
    assert_eq!(mutant[CONV1_WEIGHTS..], healthy[CONV1_WEIGHTS..]);
}

#[test]
fn wab_adds_and_wrb_removes_a_bias() {
    assert!(healthy_graph().find("dense2.bias").is_none());
    assert!(graph("WAB").find("dense2.bias").is_some());
    assert!(healthy_graph().find("conv1.bias").is_some());
    assert!(graph("WRB:conv1").find("conv1.bias").is_none());
}

#[test]
fn layer_faults_give_the_same_graph_on_an_imported_architecture() {
    let data = data();
    let imported = rich()
        .with_architecture(&Job::new(rich(), &data, 0).untrained().unwrap())
        .unwrap();
    for configuration in all("LR,LAs,ACH,ARM,AAL,RCD,WCI,WAB,WRB", &rich(), &data) {
        let own = configuration.job(&rich(), &data, 3).untrained().unwrap();
        let other = configuration.job(&imported, &data, 3).untrained().unwrap();
        assert_eq!(own, other, "{}", configuration.id);
    }
}
