//! The main job with post-training mutants.

use mutaug::report::{Role, Verdict};
use mutaug_datasets::{Image, Label, sample};

use crate::models::Net;
use crate::support::{
    SCORED, SMALL, TRAINED, TestDir, WEAK_TESTS, assert_same_verdicts, class_of, file_names,
    images_of, part_of, post_training, scored_on, small_on,
};

#[test]
fn the_demo_needs_no_files_and_raises_the_held_out_score() {
    let dir = TestDir::new();
    let summary = dir.ok("demo --max-mutants 60 --placebos 2").stdout;
    let scores = post_training(&dir.stored_report("mutaug-demo"));
    assert!(
        scores.held_out_after.unwrap() > scores.random_after.unwrap() + 0.25,
        "{summary}"
    );
    assert!(summary.contains("check the counts in pass-marks.json"));
    assert!(scores.healthy_pass_rate.is_none());
}

#[test]
fn the_enlarged_set_is_the_originals_and_then_the_saved_images_and_scores_as_reported() {
    let dir = TestDir::new();
    let report = dir.report(&format!("augment {SMALL} --out run"));
    let old = dir.set("weak.npz");
    let new = dir.set("run/tests.npz");
    assert!((1..=6).contains(&report.images.len()));
    assert_eq!(new.len(), WEAK_TESTS + report.images.len());
    let originals = part_of(&new, 0..WEAK_TESTS);
    assert_eq!(originals.digest().unwrap(), old.digest().unwrap());
    for (test, image) in (WEAK_TESTS..).zip(&report.images) {
        let saved = Image::open(&dir.path("run/generated").join(&image.file)).unwrap();
        assert_eq!(new.image(test).unwrap(), saved);
        let label = Label::Class(class_of(image));
        assert_eq!(new.labels()[test], label);
        assert_eq!(old.labels()[image.seed], label);
    }

    let again = dir.report(&format!("score {} --out again", scored_on("run/tests.npz")));
    assert_eq!(again.model.accuracy, 1.0);
    for (first, second) in report.mutants.iter().zip(&again.mutants) {
        if first.before.counts() {
            assert_eq!(first.id, second.id);
            assert_eq!(first.after, second.before, "{}", first.id);
        }
    }
}

#[test]
fn one_seed_gives_the_same_results_at_any_thread_count_and_from_its_config() {
    let dir = TestDir::new();
    let one = dir.report(&format!("augment {SMALL} --seed 5 --threads 1 --out one"));
    let two = dir.report("augment --config one/config.toml --threads 2 --out two");
    assert_same_verdicts(&one, &two);
    assert!(dir.results("one") == dir.results("two"));
    assert!(!one.images.is_empty());
    let other = dir.report(&format!("augment {SMALL} --seed 6 --out other"));
    assert_ne!(one.images, other.images);
}

#[test]
fn held_out_mutants_have_no_say_in_the_images() {
    let dir = TestDir::new();
    let report = dir.report(&format!("augment {SMALL} --out run"));
    for image in &report.images {
        let target = report
            .mutants
            .iter()
            .find(|mutant| Some(&mutant.id) == image.target.as_ref())
            .unwrap();
        assert_eq!(target.role, Role::Targeted);
        assert_eq!(target.before, Verdict::Survived);
    }

    // After a rejection, the next search starts from the stored mutants. So the held-out ones can
    // be taken away there.
    dir.write("list", &report.images[0].file);
    dir.report("review run --reject list");
    let mut stored: serde_json::Value =
        serde_json::from_str(&dir.text("run/mutants.json")).unwrap();
    stored["mutants"]
        .as_array_mut()
        .unwrap()
        .retain(|mutant| mutant["role"] != "held_out");
    for (nth, limit) in ["", "--time-limit 1h"].into_iter().enumerate() {
        dir.copy_folder("run", &format!("with{nth}"));
        dir.copy_folder("run", &format!("without{nth}"));
        dir.write(&format!("without{nth}/mutants.json"), stored.to_string());
        let with = dir.report(&format!("augment {SMALL} {limit} --out with{nth}"));
        let without = dir.report(&format!("augment {SMALL} {limit} --out without{nth}"));
        assert!(without.mutants.len() < with.mutants.len());
        assert_eq!(with.images.len(), 6, "the rejected image is replaced");
        assert_eq!(file_names(&with.images), file_names(&without.images));
    }
}

#[test]
fn equivalent_mutants_are_probed_with_the_runs_own_transformations() {
    let dir = TestDir::new();
    dir.write("corner.onnx", Net::lenet().with_corner_layer().bytes());
    // A glyph's background stays black, and that of a photo does not.
    for (profile, expected) in [
        ("glyphs", Verdict::Equivalent),
        ("photos", Verdict::Survived),
    ] {
        let flags =
            format!("--operators WI --draws 1 --placebos 0 --profile {profile} --out {profile}");
        let report = dir.report(&format!(
            "score --model corner.onnx --tests weak.npz {flags}"
        ));
        let layer = &report
            .layers
            .iter()
            .find(|layer| layer.name == "corner")
            .unwrap()
            .id;
        let own = Vec::from_iter(
            report
                .mutants
                .iter()
                .filter(|mutant| mutant.layer.as_ref() == Some(layer)),
        );
        assert!(!own.is_empty());
        for mutant in own {
            assert_eq!(mutant.before, expected, "{profile}: {mutant:?}");
        }
    }
}

#[test]
fn every_strategy_and_goal_kills_survivors() {
    let dir = TestDir::new();
    let choices = [
        "--strategy gradient",
        "--strategy random",
        "--strategy boundary",
        "--goal classes",
    ];
    let inputs = "--model lenet5.onnx --tests weak.npz \
                  --operators NEB,WS --max-mutants 16 --placebos 0 --max-new 6";
    for (nth, choice) in choices.iter().enumerate() {
        let report = dir.report(&format!("augment {inputs} {choice} --out run{nth}"));
        let scores = post_training(&report);
        assert!(scores.after > scores.before, "{choice}");
        assert!(
            scores.class_wise_after > scores.class_wise_before,
            "{choice}"
        );
    }
}

#[test]
fn metis_kills_a_pre_training_mutant_from_training_seeds() {
    let dir = TestDir::with_training();
    let flags =
        "--operators TRD:50 --instances 8 --placebos 0 --strategy metis --seeds train --max-new 20";
    let report = dir.report(&format!("augment {TRAINED} {flags} --out run"));
    let mutant = &report.mutants[0];
    let before = mutant.evidence_before.unwrap();
    let after = mutant.evidence_after.unwrap();
    assert!(after.effect_size > before.effect_size, "{mutant:?}");
    assert_eq!(mutant.after, Verdict::Killed);
    assert!(
        report.images.iter().any(|image| image.seed >= WEAK_TESTS),
        "seeds count training images"
    );
}

/// Also checks that the enlarged set has the format of `set`.
fn augment_in_kind(dir: &TestDir, set: &str) -> mutaug::Report {
    let report = dir.report(&format!("augment {} --out {set}-run", small_on(set)));
    let enlarged = dir.set(&format!("{set}-run/{}", report.tests.path));
    assert_eq!(enlarged.format(), dir.set(set).format(), "{set}");
    assert_eq!(enlarged.len(), WEAK_TESTS + report.images.len(), "{set}");
    report
}

#[test]
fn every_format_gives_the_same_verdicts_and_comes_back_in_kind() {
    let dir = TestDir::new();
    // Class folders are read class by class, so every format gets that order.
    dir.ok("dataset convert weak.npz folders");
    let expected = augment_in_kind(&dir, "folders");
    for (set, flag) in [
        ("a.npz", ""),
        ("b-images.npy", ""),
        ("c-images-idx3-ubyte.gz", ""),
        ("d.csv", ""),
        ("e.tsv", ""),
        ("f.jsonl", ""),
        ("g.parquet", ""),
        ("h", "--format imagefolder"),
        ("i.csv", "--format pixel-csv"),
    ] {
        dir.ok(&format!("dataset convert folders {set} {flag}"));
        assert_same_verdicts(&augment_in_kind(&dir, set), &expected);
    }
}

#[test]
fn exported_mutants_fail_the_tests_that_kill_them() {
    let dir = TestDir::new();
    // The weak set kills only release faults.
    let all = "--model lenet5.onnx --tests digits.npz --device cpu";
    dir.ok(&format!("dataset weaken {all} --keep 990 --out strong.npz"));
    for (set, flags) in [("weak", ""), ("strong", "--no-release")] {
        let inputs = scored_on(&format!("{set}.npz"));
        let report = dir.report(&format!("score {inputs} {flags} --out {set}"));
        dir.ok(&format!("export {set} --to {set}-mutants"));
        let mut failing = 0;
        for mutant in report
            .mutants
            .iter()
            .filter(|mutant| mutant.before.counts())
        {
            let model = format!("{set}-mutants/{}/0.onnx", mutant.id);
            if ["resize", "crop", "jpeg"].contains(&mutant.operator.as_str()) {
                assert!(!dir.path(&model).exists());
                continue;
            }
            let check = dir.json(&format!("check --model {model} --tests {set}.npz"));
            let error_rate = 1.0 - check["model"]["accuracy"].as_f64().unwrap();
            assert!(
                (error_rate - mutant.error_rate.unwrap()).abs() < 1e-9,
                "{model}"
            );
            failing += usize::from(error_rate > 0.0);
        }
        assert!(failing >= 5, "{set}: {failing}");
    }
}

#[test]
fn a_score_below_the_minimum_exits_with_1_and_no_survivor_suggests_subtler_mutants() {
    let dir = TestDir::new();
    let gated = dir.run(&format!("score {SCORED} --min-score 0.9 --out run"));
    assert_eq!(gated.code, Some(1));
    assert!(gated.stderr.contains("--min-score"));
    assert!(dir.path("run/report.html").exists());
    let strong = dir.ok(
        "augment --model lenet5.onnx --tests digits.npz --operators AFRm --placebos 0 --out strong",
    );
    assert!(strong.stdout.contains("No mutant survives"), "{strong}");
    assert!(strong.stdout.contains("--subtle"), "{strong}");
}

/// How many images pass each check of `validate`.
#[derive(Default)]
struct Passes {
    in_distribution: usize,
    label_plausible: usize,
}

fn validate(dir: &TestDir, name: &str, images: &[Image], labels: &[Label]) -> Passes {
    dir.save_images(name, images.to_vec(), labels.to_vec());
    let line = format!("validate --model lenet5.onnx --tests digits.npz --images {name}");
    let table = dir.ok(&line).stdout;
    assert!(table.starts_with("index,in_distribution,label_plausible,"));
    assert_eq!(table.lines().count(), 1 + images.len());
    let mut passes = Passes::default();
    for row in table.lines() {
        let cells: Vec<&str> = row.split(',').collect();
        passes.in_distribution += usize::from(cells[1] == "true");
        passes.label_plausible += usize::from(cells[2] == "true");
    }
    passes
}

#[test]
fn validate_accepts_other_digits_and_refuses_inverted_and_mislabelled_ones() {
    let dir = TestDir::new();
    let others = part_of(&sample::mnist(), 1000..1100);
    let images = images_of(&others);
    let real = validate(&dir, "real.npz", &images, others.labels());
    assert!(real.in_distribution >= 90);
    assert!(real.label_plausible >= 90);

    let mut inverted = images.clone();
    for pixel in inverted.iter_mut().flat_map(|image| &mut image.pixels) {
        *pixel = !*pixel;
    }
    let passes = validate(&dir, "inverted.npz", &inverted, others.labels());
    assert_eq!(passes.in_distribution, 0);

    let wrong_labels: Vec<Label> = others
        .labels()
        .iter()
        .map(|label| Label::Class((label.class().unwrap() + 1) % 10))
        .collect();
    let passes = validate(&dir, "wrong.npz", &images, &wrong_labels);
    assert!(passes.label_plausible <= 25);
}
