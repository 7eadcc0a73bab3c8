//! Each operator's fault reaches the data, the graph or the recipe, and from there the weights.

use std::collections::HashSet;

use super::operators::OPERATORS;
use super::{Configuration, Configurations, Selection};
use crate::engine::Engine;
use crate::engine::learner::Optimiser;
use crate::model::{Graph, Op, Unary};
use crate::train::tests::{as_regression, colours, recipe, train, weights};
use crate::train::{Example, Job, Loss, Network, Recipe, Setting, TrainingSet};

/// A recipe that every operator applies to.
fn rich() -> Recipe {
    let layers = "layers = [
        { kind = 'conv', filters = 3, kernel = 3, activation = 'relu' },
        { kind = 'dropout', rate = 0.25 },
        { kind = 'dense', units = 6, activation = 'relu', l2 = 0.001 },
        { kind = 'dense', units = 6, bias = false },
        { kind = 'dense', units = 3 },
    ]";
    recipe(&[
        layers,
        "shuffle = false",
        "epochs = 5",
        "validation_split = 0.1",
        "patience = 3",
        "learning_rate = 0.004",
    ])
}

fn data() -> TrainingSet {
    colours([200, 300, 100])
}

fn configurations(item: &str, recipe: &Recipe, data: &TrainingSet) -> Vec<Configurations> {
    let found = Selection::parse(&item.split(',').collect::<Vec<_>>())
        .unwrap()
        .configurations(recipe, data, &Setting::ALL);
    found
        .unwrap()
        .into_iter()
        .map(|(_, configurations)| configurations)
        .collect()
}

fn all(item: &str, recipe: &Recipe, data: &TrainingSet) -> Vec<Configuration> {
    configurations(item, recipe, data)
        .iter()
        .flat_map(|found| found.all().to_vec())
        .collect()
}

fn ids(item: &str, recipe: &Recipe) -> String {
    all(item, recipe, &data())
        .iter()
        .map(|configuration| &*configuration.id)
        .collect::<Vec<_>>()
        .join(" ")
}

fn for_regression() -> Recipe {
    Recipe {
        layers: recipe(&["layers = [{ kind = 'dense', units = 1 }]"]).layers,
        loss: Loss::Huber,
        ..rich()
    }
}

fn job_on(pin: &str, data: &TrainingSet) -> Job {
    let recipe = if data.classes().is_some() {
        rich()
    } else {
        for_regression()
    };
    let [configuration] = &all(pin, &recipe, data)[..] else {
        panic!("{pin} is not one configuration")
    };
    configuration.job(&recipe, data, 1)
}

fn job(pin: &str) -> Job {
    job_on(pin, &data())
}

fn sizes(pin: &str) -> [usize; 3] {
    let data = job(pin).data;
    [0, 1, 2].map(|wanted| {
        data.examples()
            .iter()
            .filter(|example| example.label.class() == Some(wanted))
            .count()
    })
}

/// The examples that differ from the one that was in their place, each after that one.
fn changed(data: &TrainingSet, pin: &str) -> Vec<(Example, Example)> {
    let mutated = job_on(pin, data).data;
    assert_eq!(mutated.examples().len(), data.examples().len());
    data.examples()
        .iter()
        .copied()
        .zip(mutated.examples().iter().copied())
        .filter(|(old, new)| old != new)
        .collect()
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
fn dr_repeats_examples() {
    assert_eq!(sizes("DR:all").iter().sum::<usize>(), 606);
    assert_eq!(sizes("DR:class2"), [200, 300, 101]);
    assert_eq!(ids("DR", &rich()), "DR-all DR-class1");
}

#[test]
fn le_changes_labels() {
    let changes = changed(&data(), "LE:all");
    assert!(
        changes.len() == 6
            && changes
                .iter()
                .all(|(old, new)| old.image == new.image && old.label != new.label)
    );
}

#[test]
fn dm_drops_examples() {
    assert_eq!(sizes("DM:class1"), [200, 297, 100]);
}

#[test]
fn df_moves_examples_and_loses_none() {
    let changes = changed(&data(), "DF:all");
    let (old, new): (HashSet<u32>, HashSet<u32>) = changes
        .iter()
        .map(|(old, new)| (old.image, new.image))
        .unzip();
    assert!(changes.len() == 6 && old == new);
}

#[test]
fn np_changes_pixels() {
    let (data, changes) = (data(), changed(&data(), "NP:class0"));
    assert!(
        changes.len() == 2
            && changes
                .iter()
                .all(|(old, new)| data.render(old, 1) != data.render(new, 1))
    );
}

#[test]
fn lr_removes_a_shape_preserving_layer() {
    assert_eq!(ids("LR", &rich()), "LR-dropout1 LR-dense2");
    assert_eq!(graph("LR:dense2").find("dense2"), None);
}

#[test]
fn las_adds_a_layer() {
    assert_eq!(
        after(&graph("LAs:conv1:tanh"), "conv1.activation"),
        Op::Unary(Unary::Tanh)
    );
    assert!(matches!(
        after(&graph("LAs:dense2:batch_norm"), "dense2"),
        Op::BatchNorm { .. }
    ));
}

#[test]
fn afrs_removes_an_activation() {
    assert_eq!(
        after(&graph("AFRs:conv1"), "conv1"),
        Op::Dropout { rate: 0.25 }
    );
}

#[test]
fn tcl_mislabels_the_commonest_class() {
    let [first, commonest, last] = sizes("TCL:40");
    assert!(commonest == 180 && first > 200 && last > 100 && first + last == 420);
}

#[test]
fn tcl_adds_noise_to_regression_targets() {
    let changes = changed(&as_regression(&data()), "TCL:50");
    let squares: f32 = changes
        .iter()
        .map(|(old, new)| (old.label.number() - new.label.number()).powi(2))
        .sum();
    let labels_deviation = 0.9 * (17f32 / 36.0).sqrt();
    assert_eq!(changes.len(), 150);
    assert!(((squares / 150.0).sqrt() / labels_deviation - 0.5).abs() < 0.1);
}

#[test]
fn trd_drops_from_every_class_and_more_includes_less() {
    assert_eq!(
        [sizes("TRD:40"), sizes("TRD:99")],
        [[120, 180, 60], [2, 3, 1]]
    );
    let (mild, harsh) = (job("TRD:40").data, job("TRD:45").data);
    assert!(
        harsh
            .examples()
            .iter()
            .all(|example| mild.examples().contains(example))
    );
}

#[test]
fn tud_drops_from_the_smaller_classes() {
    assert_eq!(sizes("TUD:75"), [200, 300, 25]);
}

#[test]
fn tan_adds_noise_in_proportion() {
    let (data, changes) = (data(), changed(&data(), "TAN:20"));
    let pixels =
        |(old, new): &(Example, Example)| data.render(old, 1).into_iter().zip(data.render(new, 1));
    let squares: f32 = changes
        .iter()
        .flat_map(pixels)
        .map(|(old, new)| (f32::from(old) - f32::from(new)).powi(2))
        .sum();
    let images_deviation = (150f32.powi(2) / 12.0 + 100f32.powi(2) * 2.0 / 9.0).sqrt();
    assert_eq!(changes.len(), 120);
    assert!(((squares / (120.0 * 108.0)).sqrt() / images_deviation - 0.2).abs() < 0.015);
}

#[test]
fn tco_copies_the_commonest_class_under_the_second() {
    assert_eq!(sizes("TCO:50"), [350, 300, 100]);
    let (original, mutated) = (data(), job("TCO:50").data);
    assert!(
        mutated.examples()[600..]
            .iter()
            .all(|copy| original.examples()[copy.image as usize].label.class() == Some(1))
    );
}

#[test]
fn hlr_lowers_the_learning_rate() {
    assert!((job("HLR:75").recipe.learning_rate - 0.001).abs() < 1e-9);
}

#[test]
fn hne_cuts_epochs_on_a_bounded_grid() {
    assert_eq!(job("HNE:2").recipe.epochs, 2);
    assert_eq!(ids("HNE", &rich()), "HNE-4 HNE-3 HNE-2 HNE-1");
    let [Configurations::Bisected { values, .. }] =
        &configurations("HNE", &recipe(&["epochs = 100"]), &data())[..]
    else {
        panic!()
    };
    assert!(
        values.len() == 20
            && values[0] < 100.0
            && values[19] == 1.0
            && values.is_sorted_by(|a, b| a > b)
    );
}

#[test]
fn hbs_changes_the_batch_size() {
    assert_eq!(job("HBS:256").recipe.batch_size, 256);
    assert_eq!(
        ids("HBS", &recipe(&["batch_size = 64"])),
        "HBS-32 HBS-256 HBS-512"
    );
}

#[test]
fn hdb_makes_one_batch() {
    assert_eq!(job("HDB").recipe.batch_size, 600);
}

#[test]
fn ach_changes_an_activation() {
    assert_eq!(
        after(&graph("ACH:dense1:sigmoid"), "dense1"),
        Op::Unary(Unary::Sigmoid)
    );
}

#[test]
fn arm_removes_an_activation() {
    assert_eq!(after(&graph("ARM:dense1"), "dense1"), Op::Dense);
}

#[test]
fn aal_adds_an_activation() {
    assert_eq!(
        after(&graph("AAL:softsign"), "dense2"),
        Op::Unary(Unary::Softsign)
    );
}

#[test]
fn raw_adds_a_penalty() {
    assert_eq!(penalty("RAW:conv1:l1+l2", "conv1.weight"), [0.01, 0.01]);
}

#[test]
fn rcw_changes_a_penalty() {
    assert_eq!(ids("RCW", &rich()), "RCW-dense1-l1 RCW-dense1-l1_l2");
    assert_eq!(penalty("RCW:l1", "dense1.weight"), [0.01, 0.0]);
}

#[test]
fn rrw_removes_a_penalty() {
    assert_eq!(penalty("RRW", "dense1.weight"), [0.0, 0.0]);
}

#[test]
fn rcd_changes_a_dropout_rate() {
    assert_eq!(
        after(&graph("RCD:0.75"), "conv1.activation"),
        Op::Dropout { rate: 0.75 }
    );
}

#[test]
fn wci_changes_one_layers_start() {
    let (healthy, mutant) = (weights(&graph("HDB")), weights(&graph("WCI:conv1:ones")));
    assert!(mutant[..81] == [1.0; 81] && mutant[81..] == healthy[81..]);
}

#[test]
fn wab_adds_a_bias() {
    assert!(
        graph("WAB").find("dense2.bias").is_some() && graph("HDB").find("dense2.bias").is_none()
    );
}

#[test]
fn wrb_removes_a_bias() {
    assert!(
        graph("WRB:conv1").find("conv1.bias").is_none()
            && graph("HDB").find("conv1.bias").is_some()
    );
}

#[test]
fn lch_changes_the_loss() {
    assert_eq!(job("LCH:hinge").recipe.loss, Loss::Hinge);
}

#[test]
fn och_changes_the_optimiser_and_takes_its_rate() {
    let recipe = job("OCH:rmsprop").recipe;
    assert_eq!(
        (recipe.optimiser, recipe.learning_rate),
        (Optimiser::Rmsprop, 0.001)
    );
}

#[test]
fn ocg_changes_the_clipping() {
    assert_eq!(
        (
            job("OCG:norm_0.01").recipe.clip_norm,
            job("OCG:value_0.5").recipe.clip_value
        ),
        (Some(0.01), Some(0.5))
    );
}

#[test]
fn vrm_removes_validation_and_early_stopping() {
    let recipe = job("VRM").recipe;
    assert_eq!((recipe.validation_split, recipe.patience), (0.0, None));
}

#[test]
fn rcp_cuts_the_patience() {
    assert_eq!(
        (ids("RCP", &rich()).as_str(), job("RCP:1").recipe.patience),
        ("RCP-2 RCP-1", Some(1))
    );
}

#[test]
fn every_configuration_trains_and_every_operator_changes_the_weights() {
    let data = colours([12, 18, 8]);
    for (recipe, data) in [
        (rich(), data.clone()),
        (for_regression(), as_regression(&data)),
    ] {
        let healthy = train(&Engine::Cpu, &[Job::new(recipe.clone(), &data, 1)]).remove(0);
        let mut names = HashSet::new();
        for operator in &OPERATORS {
            let configurations = all(operator.id, &recipe, &data);
            assert!(
                data.classes().is_none() || !configurations.is_empty(),
                "{}",
                operator.id
            );
            let jobs: Vec<Job> = configurations
                .iter()
                .map(|configuration| configuration.job(&recipe, &data, 1))
                .collect();
            let differs = train(&Engine::Cpu, &jobs)
                .iter()
                .any(|outcome| *outcome != healthy);
            // Less patience changes nothing while every epoch is an improvement.
            assert!(
                differs || jobs.is_empty() || operator.id == "RCP",
                "{}",
                operator.id
            );
            for configuration in configurations {
                assert!(
                    configuration
                        .id
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                );
                assert!(names.insert(configuration.id.to_lowercase()));
                assert_eq!(
                    serde_json::from_str::<Configuration>(
                        &serde_json::to_string(&configuration).unwrap()
                    )
                    .unwrap(),
                    configuration
                );
            }
        }
    }
}

#[test]
fn layer_faults_give_the_same_graph_on_an_imported_architecture() {
    let data = data();
    let imported = rich().with_architecture(&Job::new(rich(), &data, 0).untrained().unwrap());
    for configuration in all("LR,LAs,ACH,ARM,AAL,RCD,WCI,WAB,WRB", &rich(), &data) {
        let [own, other] = [&rich(), &imported]
            .map(|recipe| configuration.job(recipe, &data, 3).untrained().unwrap());
        assert_eq!(own, other, "{}", configuration.id);
    }
}

#[test]
fn presets_suit_any_recipe() {
    let listed = |recipe: &Recipe| {
        ids("deepmetis", recipe)
            .split("HNE-1 ")
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        listed(&recipe(&[])),
        "ACH-dense1-sigmoid ARM-dense1 RAW-conv1-l1_l2 WCI-conv1-ones OCH-rmsprop"
    );
    let layers = "layers = [{ kind = 'dense', units = 4, activation = 'sigmoid' }, { kind = 'dense', units = 3 }]";
    let awkward = recipe(&[layers, "optimiser = 'rmsprop'"]);
    assert_eq!(
        listed(&awkward),
        "ACH-dense1-elu ARM-dense1 RAW-dense1-l1_l2 WCI-dense1-ones OCH-sgd"
    );
    assert_eq!(ids("quick", &rich()), "TCL-40 TRD-80 HLR-90 ARM-dense1");
    assert_eq!(
        ["deepmutation", "deepcrime", "deepmetis"].map(|preset| configurations(
            preset,
            &rich(),
            &data()
        )
        .len()),
        [8, 24, 12]
    );
}

#[test]
fn pins_merge_and_mistakes_get_a_suggestion() {
    assert_eq!(
        ids("ach:sigmoid,TRD:40,ACH:conv1:elu", &rich()),
        "ACH-conv1-elu ACH-conv1-sigmoid ACH-dense1-sigmoid TRD-40"
    );
    assert!(
        Selection::claims("ACH:dense1") && Selection::claims("quick") && !Selection::claims("GF")
    );
    let mistake = |item: &str| {
        Selection::parse(&[item])
            .and_then(|selection| selection.configurations(&rich(), &data(), &Setting::ALL))
            .unwrap_err()
            .to_string()
    };
    assert!(mistake("ACH:dense1:sigmod").contains("did you mean `ACH:dense1:sigmoid`?"));
    assert!(mistake("deepcrim").contains("did you mean `deepcrime`?"));
}

#[test]
fn operators_that_cannot_apply_say_why() {
    let selection = Selection::parse(&["RCD", "HLR", "TRD"]).unwrap();
    let found = selection
        .configurations(&recipe(&[]), &data(), &[Setting::Data, Setting::Dropout])
        .unwrap();
    assert_eq!(
        found[0].1,
        Configurations::NotApplicable("there is no dropout layer".into())
    );
    assert_eq!(
        found[1].1,
        Configurations::NotApplicable(
            "the training command does not honour \"learning_rate\"".into()
        )
    );
    assert_eq!(found[2].1.all().len(), 20);
}
