use super::{configurations, data, ids, job, rich};
use crate::engine::learner::Optimiser;
use crate::mutate::pre::Configurations;
use crate::train::Loss;
use crate::train::tests::recipe;

#[test]
fn hlr_lowers_the_learning_rate() {
    assert!((job("HLR:75").recipe.learning_rate - 0.001).abs() < 1e-9);
}

#[test]
fn hne_cuts_epochs_on_a_bounded_grid() {
    assert_eq!(job("HNE:2").recipe.epochs, 2);
    assert_eq!(ids("HNE", &rich()), "HNE-4 HNE-3 HNE-2 HNE-1");

    let found = configurations("HNE", &recipe(&["epochs = 100"]), &data());
    let [Configurations::Bisected { values, .. }] = &found[..] else {
        panic!("HNE is not bisected")
    };
    assert_eq!(values.len(), 20);
    assert!(values[0] < 100.0);
    assert_eq!(values[19], 1.0);
    assert!(values.is_sorted_by(|a, b| a > b));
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
fn lch_changes_the_loss() {
    assert_eq!(job("LCH:hinge").recipe.loss, Loss::Hinge);
}

#[test]
fn och_changes_the_optimiser_and_takes_its_rate() {
    let recipe = job("OCH:rmsprop").recipe;
    assert_eq!(recipe.optimiser, Optimiser::Rmsprop);
    assert_eq!(recipe.learning_rate, 0.001);
}

#[test]
fn ocg_changes_the_clipping() {
    assert_eq!(job("OCG:norm_0.01").recipe.clip_norm, Some(0.01));
    assert_eq!(job("OCG:value_0.5").recipe.clip_value, Some(0.5));
}

#[test]
fn vrm_removes_validation_and_early_stopping() {
    let recipe = job("VRM").recipe;
    assert_eq!(recipe.validation_split, 0.0);
    assert_eq!(recipe.patience, None);
}

#[test]
fn rcp_cuts_the_patience() {
    assert_eq!(ids("RCP", &rich()), "RCP-2 RCP-1");
    assert_eq!(job("RCP:1").recipe.patience, Some(1));
}
