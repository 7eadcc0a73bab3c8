//! pass-marks.json, and its score.

use mutaug::report::{ImagePurpose, Role};
use serde::Deserialize;

use crate::support::{SMALL, TestDir, WEAK_TESTS, file_names, small_on};

const RUN: &str = "augment --model lenet5.onnx --tests weak.npz --accuracy 99% --max-mutants 100 \
                   --placebos 0";

#[derive(Debug, PartialEq, Deserialize)]
struct Marks {
    set: String,
    groups: Vec<Group>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Group {
    min_right: usize,
    tests: Vec<usize>,
    labels: Vec<usize>,
    files: Option<Vec<String>>,
}

/// The marks of a run, after a check that they fit its set.
fn marks_of(dir: &TestDir, run: &str) -> Marks {
    let marks: Marks = serde_json::from_str(&dir.text(&format!("{run}/pass-marks.json"))).unwrap();
    let set = dir.set(&format!("{run}/{}", marks.set));
    assert!(!marks.groups.is_empty());
    for group in &marks.groups {
        assert!((1..=group.tests.len()).contains(&group.min_right));
        let labels = group.tests.iter().map(|&test| set.labels()[test].class());
        assert!(labels.eq(group.labels.iter().copied().map(Some)));
    }
    marks
}

#[test]
fn the_marks_stop_more_with_new_images_and_follow_a_review() {
    let dir = TestDir::new();
    let output = dir.ok(&format!("{RUN} --out run"));
    let first_table = output.stdout.lines().find(|line| line.ends_with("after"));
    assert!(first_table.unwrap().contains("miss the pass marks"));
    let (report, marks) = (dir.stored_report("run"), marks_of(&dir, "run"));
    let gate = report.scores.gate.clone().unwrap();
    assert!(gate.harmful >= 10 && gate.harmless >= 10, "{gate:?}");
    assert!(
        gate.before < Some(0.6) && gate.after > Some(0.85),
        "{gate:?}"
    );
    assert!(gate.false_alarms < Some(0.1), "{gate:?}");
    let held_out = report
        .mutants
        .iter()
        .filter(|own| own.role == Role::HeldOut);
    let harmful = held_out.filter(|own| own.estimated_drop >= Some(0.01));
    assert!(gate.harmful <= harmful.count());

    let mut graded = report.images.clone();
    graded.retain(|image| image.purpose == ImagePurpose::Graded);
    dir.write("half", file_names(&graded[..50]).join("\n"));
    dir.ok("review run --reject half");
    assert_ne!(marks_of(&dir, "run"), marks);

    let none = dir.report("review run --reject run/generated/manifest.csv");
    assert_eq!(none.scores.gate.unwrap().after, gate.before);
    for group in marks_of(&dir, "run").groups {
        assert!(group.tests.iter().all(|&test| test < WEAK_TESTS));
    }

    dir.ok("review run --undo");
    assert_eq!(dir.report("review run --undo").scores.gate, Some(gate));
    assert_eq!(marks_of(&dir, "run"), marks);
}

#[test]
fn the_marks_of_a_set_of_files_name_them_from_the_run_folder() {
    let dir = TestDir::new();
    dir.save_named_digits("named");
    dir.ok(&format!("augment {} --out run", small_on("named")));
    let marks = marks_of(&dir, "run");
    let set = dir.set(&format!("run/{}", marks.set));
    for group in marks.groups {
        let files = group.files.unwrap();
        assert_eq!(files.len(), group.tests.len());
        for (file, test) in files.iter().zip(group.tests) {
            assert_eq!(set.image_path(test).unwrap(), dir.path("run").join(file));
        }
    }
}

#[test]
fn a_run_without_estimates_has_marks_but_no_score_and_a_score_has_neither() {
    let dir = TestDir::new();
    let report = dir.report(&format!("augment {SMALL} --graded 0 --out run"));
    assert_eq!(report.scores.gate.unwrap().after, None);
    assert!(marks_of(&dir, "run").groups[0].files.is_none());

    let scored =
        dir.report("score --model lenet5.onnx --tests weak.npz --max-mutants 8 --out only");
    assert!(scored.scores.gate.is_none() && !dir.path("only/pass-marks.json").exists());
}
