use std::collections::HashSet;

use super::{data, ids, job, job_on, rich};
use crate::train::tests::as_regression;
use crate::train::{Example, TrainingSet};

/// An example of the training set, and the different one that a fault put in its place.
struct Change {
    old: Example,
    new: Example,
}

/// The number of examples in each class.
fn sizes(pin: &str) -> [usize; 3] {
    let data = job(pin).data;
    [0, 1, 2].map(|wanted| {
        data.examples()
            .iter()
            .filter(|example| example.label.class() == Some(wanted))
            .count()
    })
}

fn changes(data: &TrainingSet, pin: &str) -> Vec<Change> {
    let mutated = job_on(pin, data).data;
    assert_eq!(mutated.examples().len(), data.examples().len());
    data.examples()
        .iter()
        .zip(mutated.examples())
        .filter(|(old, new)| old != new)
        .map(|(&old, &new)| Change { old, new })
        .collect()
}

#[test]
fn dr_repeats_examples() {
    assert_eq!(sizes("DR:all").iter().sum::<usize>(), 606);
    assert_eq!(sizes("DR:class2"), [200, 300, 101]);
    assert_eq!(ids("DR", &rich()), "DR-all DR-class1");
}

#[test]
fn le_changes_labels() {
    let changes = changes(&data(), "LE:all");
    assert_eq!(changes.len(), 6);
    for Change { old, new } in changes {
        assert_eq!(old.image, new.image);
        assert_ne!(old.label, new.label);
    }
}

#[test]
fn dm_tud_and_tfc_drop_from_their_classes() {
    assert_eq!(sizes("DM:class1"), [200, 297, 100]);
    assert_eq!(sizes("TUD:75"), [200, 300, 25]);
    assert_eq!(sizes("TFC:95"), [200, 15, 100]);
}

#[test]
fn df_moves_examples_and_loses_none() {
    let changes = changes(&data(), "DF:all");
    let old: HashSet<u32> = changes.iter().map(|change| change.old.image).collect();
    let new: HashSet<u32> = changes.iter().map(|change| change.new.image).collect();
    assert_eq!(changes.len(), 6);
    assert_eq!(old, new);
}

#[test]
fn np_changes_pixels() {
    let data = data();
    let changes = changes(&data, "NP:class0");
    assert_eq!(changes.len(), 2);
    for Change { old, new } in &changes {
        assert_ne!(data.render(old, 1), data.render(new, 1));
    }
}

#[test]
fn tcl_mislabels_the_commonest_class() {
    let [first, commonest, last] = sizes("TCL:40");
    assert_eq!(commonest, 180);
    assert!(first > 200);
    assert!(last > 100);
    assert_eq!(first + last, 420);
}

#[test]
fn tcl_adds_noise_to_regression_targets() {
    let changes = changes(&as_regression(&data()), "TCL:50");
    assert_eq!(changes.len(), 150);
    let squares: f32 = changes
        .iter()
        .map(|Change { old, new }| (old.label.number() - new.label.number()).powi(2))
        .sum();
    let noise_deviation = (squares / 150.0).sqrt();
    let labels_deviation = 0.9 * (17f32 / 36.0).sqrt();
    assert!((noise_deviation / labels_deviation - 0.5).abs() < 0.1);
}

#[test]
fn trd_drops_from_every_class_and_more_includes_less() {
    assert_eq!(sizes("TRD:40"), [120, 180, 60]);
    assert_eq!(sizes("TRD:99"), [2, 3, 1]);

    let mild = job("TRD:40").data;
    let harsh = job("TRD:45").data;
    for example in harsh.examples() {
        assert!(mild.examples().contains(example));
    }
}

#[test]
fn tan_adds_noise_in_proportion() {
    const VALUES_PER_IMAGE: f32 = 108.0;
    let data = data();
    let changes = changes(&data, "TAN:20");
    assert_eq!(changes.len(), 120);
    let mut squares = 0.0;
    for Change { old, new } in &changes {
        for (old, new) in data.render(old, 1).into_iter().zip(data.render(new, 1)) {
            squares += (f32::from(old) - f32::from(new)).powi(2);
        }
    }
    let noise_deviation = (squares / (120.0 * VALUES_PER_IMAGE)).sqrt();
    let images_deviation = (150f32.powi(2) / 12.0 + 100f32.powi(2) * 2.0 / 9.0).sqrt();
    assert!((noise_deviation / images_deviation - 0.2).abs() < 0.015);
}

#[test]
fn tco_copies_the_commonest_class_under_the_second() {
    assert_eq!(sizes("TCO:50"), [350, 300, 100]);
    let original = data();
    let mutated = job("TCO:50").data;
    for copy in &mutated.examples()[600..] {
        let source = original.examples()[copy.image as usize];
        assert_eq!(source.label.class(), Some(1));
    }
}

#[test]
fn tln_mislabels_all_classes_and_tcc_swaps_two() {
    let pairs = |pin| {
        let classes = |change: &Change| [change.old, change.new].map(|one| one.label.class());
        Vec::from_iter(changes(&data(), pin).iter().map(classes))
    };
    let noisy = pairs("TLN:15");
    assert_eq!(noisy.len(), 90);
    assert_eq!(HashSet::<_>::from_iter(noisy).len(), 6);
    let confused = pairs("TCC:10");
    let count = |from, to| {
        confused
            .iter()
            .filter(|&&pair| pair == [Some(from), Some(to)])
            .count()
    };
    assert_eq!([count(0, 1), count(1, 0), confused.len()], [20, 30, 50]);
}

#[test]
fn tpm_offers_every_preprocessing_but_the_right_one() {
    assert_eq!(
        ids("TPM", &rich()),
        "TPM-symmetric TPM-imagenet TPM-swapped"
    );
    assert!(job("TPM:swapped").data.preprocessing().bgr);
    assert_ne!(job("TPM:swapped").digest(), job("TPM:symmetric").digest());
}
