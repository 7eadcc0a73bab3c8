//! What counts as a kill, what counts as evidence for a score, and rare classes.

use std::collections::BTreeSet;

use mutaug::report::ImagePurpose;
use mutaug_datasets::{Image, Label};

use crate::support::{SMALL, TestDir, class_of, images_of, post_training, small_on};

/// The margins that ranking.csv gives the tests, in their order.
fn margins(dir: &TestDir, run: &str) -> Vec<f32> {
    let table = dir.text(&format!("{run}/ranking.csv"));
    let mut rows = Vec::from_iter(table.lines().skip(1).map(|line| {
        let fields = Vec::from_iter(line.split(','));
        (
            fields[0].parse::<usize>().unwrap(),
            fields[3].parse().unwrap(),
        )
    }));
    rows.sort_by_key(|&(test, _)| test);
    rows.into_iter().map(|(_, margin)| margin).collect()
}

/// Saves the weak set with blends of two digits, on which the model is right by next to nothing.
fn save_with_near_ties(dir: &TestDir, name: &str) {
    let weak = dir.set("weak.npz");
    let (mut images, mut labels) = (images_of(&weak), weak.labels().to_vec());
    let (mut blends, mut blend_labels) = (Vec::new(), Vec::new());
    for (pair, label) in images.chunks(2).zip(labels.iter().step_by(2)).take(40) {
        for step in 0..200 {
            let share = 0.3 + 0.002 * step as f32;
            let mixed = |(&a, &b): (&u8, &u8)| f32::from(a) * (1.0 - share) + f32::from(b) * share;
            let pixels = pair[0].pixels.iter().zip(&pair[1].pixels).map(mixed);
            blends.push(Image {
                pixels: pixels.map(|pixel| pixel.round() as u8).collect(),
                ..pair[0].clone()
            });
            blend_labels.push(label.clone());
        }
    }
    dir.save_images("blends.npz", blends.clone(), blend_labels.clone());
    dir.report("score --model lenet5.onnx --tests blends.npz --no-release --max-mutants 2 --placebos 0 --out blends");
    for (at, margin) in margins(dir, "blends").into_iter().enumerate() {
        if (0.001..0.03).contains(&margin) {
            images.push(blends[at].clone());
            labels.push(blend_labels[at].clone());
        }
    }
    assert!(images.len() > weak.len() + 5);
    dir.save_images(name, images, labels);
}

#[test]
fn near_ties_kill_no_mutant_and_no_placebo_unless_the_margin_is_lowered() {
    let dir = TestDir::new();
    save_with_near_ties(&dir, "ties.npz");
    for scoring in ["exact", "adaptive"] {
        let line = format!(
            "score --model lenet5.onnx --no-release --draws 1 --scoring {scoring} --out run --overwrite"
        );
        let plain = post_training(&dir.report(&format!("{line} --tests weak.npz")));
        let report = dir.report(&format!("{line} --tests ties.npz"));
        assert!((0.03..0.3).contains(&report.kill_margin));
        assert!(report.to_string().contains("rounded to bfloat16"));
        let with_ties = post_training(&report);
        assert!(with_ties.held_out_before.unwrap() < plain.held_out_before.unwrap() + 0.05);
        assert_eq!(with_ties.placebos_killed_before, 0);

        let papers = dir.report(&format!("{line} --tests ties.npz --margin 0"));
        assert_eq!(papers.kill_margin, 0.0);
        assert!(post_training(&papers).held_out_before.unwrap() > 0.8);
        assert!(post_training(&papers).placebos_killed_before > 5);
    }
}

#[test]
fn new_images_keep_the_given_margin_in_either_direction_and_under_a_time_limit() {
    let dir = TestDir::new();
    let inputs = small_on("digits.npz");
    let line = format!("augment {inputs} --graded 0 --no-release --out run --overwrite");
    let noise = dir.report(&line).kill_margin;
    assert_eq!(
        dir.report(&format!("{line} --time-limit 1ms")).kill_margin,
        noise
    );
    for margin in [noise / 2.0, 1.0] {
        let report = dir.report(&format!("{line} --margin {margin}"));
        assert_eq!(report.kill_margin, margin);
        let lowest = report
            .images
            .iter()
            .map(|image| image.margin)
            .fold(f32::MAX, f32::min);
        assert!(
            (margin..1.9 * margin).contains(&lowest),
            "{lowest} for {margin}"
        );
    }
}

#[test]
fn a_minimum_score_needs_enough_mutants() {
    let dir = TestDir::new();
    let line = "score --model lenet5.onnx --tests digits.npz --no-release --operators NAI --margin 0 --min-score 0.6 --out run --overwrite";
    let lucky = dir.run(&format!("{line} --max-mutants 3"));
    assert_eq!(
        post_training(&dir.stored_report("run")).held_out_before,
        Some(1.0)
    );
    assert_eq!(lucky.code, Some(1), "{lucky}");
    assert!(lucky.stderr.contains("interval reaches down to"), "{lucky}");
    dir.ok(&format!("{line} --draws 20"));
}

#[test]
fn a_rare_class_gets_images_of_both_kinds() {
    let dir = TestDir::new();
    let digits = dir.set("digits.npz");
    let of_class = |class, count| {
        let labels = digits.labels();
        (0..labels.len())
            .filter(move |&at| labels[at] == Label::Class(class))
            .take(count)
    };
    // Pixels tell these two apart so badly that each rare image is nearer to the common class.
    dir.save(
        "skewed.npz",
        &digits.subset(&Vec::from_iter(of_class(4, 95).chain(of_class(9, 5)))),
    );
    let report = dir.report("augment --model lenet5.onnx --tests skewed.npz --no-release --draws 1 --graded 30 --placebos 0 --out run");
    for purpose in [ImagePurpose::Kill, ImagePurpose::Graded] {
        let own = report
            .images
            .iter()
            .filter(|image| image.purpose == purpose);
        let labels = BTreeSet::from_iter(own.map(class_of));
        assert_eq!(labels, [4, 9].into(), "{purpose:?}");
    }
}

#[test]
fn a_study_aims_the_search_at_the_placebos_and_a_run_does_not() {
    let dir = TestDir::new();
    let line = "study placebos --model lenet5.onnx --tests weak.npz --placebos 4 --device cpu";
    let [usual, narrow] = [("usual", 1.0), ("narrow", 0.0)].map(|(out, margin)| {
        let findings = dir.json(&format!("{line} --margin {margin} --out {out}"));
        assert_eq!(findings["tables"]["summary"][0]["placebos"], 4);
        findings["tables"]["summary"][0]["killed"].as_u64().unwrap()
    });
    assert!(usual == 0 && narrow > 0, "{usual} {narrow}");

    let stage = "Searching against placebos";
    let study = dir.ok(&format!("{line} --margin 0 --out shown"));
    assert!(study.stderr.contains(stage), "{study}");
    let run = dir.ok(&format!(
        "augment {SMALL} --margin 0 --device cpu --out run"
    ));
    assert!(!run.stderr.contains(stage), "{run}");
    let images = dir.stored_report("run").images;
    assert!(!images.is_empty());
    for image in images {
        assert!(!image.target.unwrap().starts_with("placebo"));
    }
}
