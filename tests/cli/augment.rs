//! The main job with post-training mutants.

use mutaug::report::{Report, Role, Verdict};
use mutaug_datasets::{Image, Label};

use crate::models::Net;
use crate::support::{Desk, SMALL, TRAINED, assert_same_verdicts};

#[test]
fn the_demo_needs_no_files_and_raises_the_held_out_score() {
    let desk = Desk::new();
    let summary = desk.ok("demo --max-mutants 60 --placebos 2").stdout;
    let scores = Report::read(&desk.path("mutaug-demo"))
        .unwrap()
        .scores
        .post_training
        .unwrap();
    assert!(
        scores.held_out_after.unwrap() > scores.random_after.unwrap() + 0.25,
        "{summary}"
    );
    assert!(
        summary.contains("only known to suit this model") && scores.healthy_pass_rate.is_none()
    );
}

#[test]
fn the_enlarged_set_is_the_originals_and_then_the_saved_images_and_scores_as_reported() {
    let desk = Desk::new();
    let report = desk.report(&format!("augment {SMALL} --out run"));
    let (old, new) = (desk.set("weak.npz"), desk.set("run/tests.npz"));
    assert!((1..=6).contains(&report.images.len()) && new.len() == 300 + report.images.len());
    assert_eq!(
        new.subset(&Vec::from_iter(0..300)).digest().unwrap(),
        old.digest().unwrap()
    );
    for (nth, image) in report.images.iter().enumerate() {
        assert_eq!(
            new.image(300 + nth).unwrap(),
            Image::open(&desk.path("run/generated").join(&image.file)).unwrap()
        );
        assert_eq!(
            [new.labels()[300 + nth], old.labels()[image.seed]],
            [Label::Class(image.label as usize); 2]
        );
    }

    let again = desk.report(&format!(
        "score {} --out again",
        SMALL.replace("weak.npz", "run/tests.npz")
    ));
    assert_eq!(again.model.accuracy, 1.0);
    for (first, second) in report
        .mutants
        .iter()
        .zip(&again.mutants)
        .filter(|(first, _)| first.before.counts())
    {
        assert_eq!((&first.id, first.after), (&second.id, second.before));
    }
}

#[test]
fn one_seed_gives_the_same_results_at_any_thread_count_and_from_its_config() {
    let desk = Desk::new();
    let one = desk.report(&format!("augment {SMALL} --seed 5 --threads 1 --out one"));
    assert_same_verdicts(
        &one,
        &desk.report("augment --config one/config.toml --threads 2 --out two"),
    );
    assert!(desk.results("one") == desk.results("two") && !one.images.is_empty());
    assert_ne!(
        one.images,
        desk.report(&format!("augment {SMALL} --seed 6 --out other"))
            .images
    );
}

#[test]
fn held_out_mutants_have_no_say_in_the_images() {
    let desk = Desk::new();
    let report = desk.report(&format!("augment {SMALL} --out run"));
    for image in &report.images {
        let target = report
            .mutants
            .iter()
            .find(|mutant| Some(&mutant.id) == image.target.as_ref())
            .unwrap();
        assert_eq!(
            (target.role, target.before),
            (Role::Targeted, Verdict::Survived)
        );
    }

    // A rejection makes the next search start from the stored mutants, so the judges can be taken away there.
    desk.write("list", &report.images[0].file);
    desk.report("review run --reject list");
    let mut stored: serde_json::Value =
        serde_json::from_str(&desk.text("run/mutants.json")).unwrap();
    stored["mutants"]
        .as_array_mut()
        .unwrap()
        .retain(|mutant| mutant["role"] != "held_out");
    for (nth, limit) in ["", "--time-limit 1h"].into_iter().enumerate() {
        let folders = [format!("seeing{nth}"), format!("blind{nth}")];
        folders
            .iter()
            .for_each(|folder| desk.copy_folder("run", folder));
        desk.write(&format!("blind{nth}/mutants.json"), stored.to_string());
        let [seeing, blind] =
            folders.map(|out| desk.report(&format!("augment {SMALL} {limit} --out {out}")));
        let files = |report: &Report| {
            report
                .images
                .iter()
                .map(|image| image.file.clone())
                .collect::<Vec<_>>()
        };
        assert!(blind.mutants.len() < seeing.mutants.len());
        assert_eq!(files(&seeing), files(&blind));
    }
}

#[test]
fn equivalent_mutants_are_probed_with_the_runs_own_transformations() {
    let desk = Desk::new();
    desk.write("corner.onnx", Net::lenet().with_corner_layer().bytes());
    // A glyph's background stays black, and that of a photo does not.
    for (profile, expected) in [
        ("glyphs", Verdict::Equivalent),
        ("photos", Verdict::Survived),
    ] {
        let flags =
            format!("--operators WI --draws 1 --placebos 0 --profile {profile} --out {profile}");
        let report = desk.report(&format!(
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
        assert!(
            !own.is_empty() && own.iter().all(|mutant| mutant.before == expected),
            "{profile}: {own:?}"
        );
    }
}

#[test]
fn every_strategy_and_goal_kills_survivors() {
    let desk = Desk::new();
    let choices = [
        "--strategy gradient",
        "--strategy random",
        "--strategy boundary",
        "--goal classes",
    ];
    for (nth, choice) in choices.iter().enumerate() {
        let inputs = "--model lenet5.onnx --tests weak.npz --operators NEB,WS --max-mutants 8 --placebos 0 --max-new 6";
        let scores = desk
            .report(&format!("augment {inputs} {choice} --out run{nth}"))
            .scores
            .post_training
            .unwrap();
        assert!(
            scores.after > scores.before && scores.class_wise_after > scores.class_wise_before,
            "{choice}"
        );
    }
}

#[test]
fn metis_kills_a_pre_training_mutant_from_training_seeds() {
    let desk = Desk::with_training();
    let flags =
        "--operators TRD:50 --instances 8 --placebos 0 --strategy metis --seeds train --max-new 20";
    let report = desk.report(&format!("augment {TRAINED} {flags} --out run"));
    let effects = [
        report.mutants[0].evidence_before,
        report.mutants[0].evidence_after,
    ]
    .map(|found| found.unwrap().effect_size);
    assert!(
        effects[1] > effects[0] && report.mutants[0].after == Verdict::Killed,
        "{effects:?}"
    );
    assert!(
        report.images.iter().any(|image| image.seed >= 300),
        "seeds count training images"
    );
}

#[test]
fn every_format_gives_the_same_verdicts_and_comes_back_in_kind() {
    let desk = Desk::new();
    let run = |set: &str| {
        let report = desk.report(&format!(
            "augment {} --out {set}-run",
            SMALL.replace("weak.npz", set)
        ));
        let (old, new) = (
            desk.set(set),
            desk.set(&format!("{set}-run/{}", report.tests.path)),
        );
        assert_eq!(
            (new.format(), new.len()),
            (old.format(), 300 + report.images.len()),
            "{set}"
        );
        report
    };
    // Class folders are read class by class, so every format gets that order.
    desk.ok("dataset convert weak.npz folders");
    let expected = run("folders");
    let sets = [
        "a.npz",
        "b-images.npy",
        "c-images-idx3-ubyte.gz",
        "d.csv",
        "e.tsv",
        "f.jsonl",
        "g.parquet",
    ];
    for (set, flag) in sets.map(|set| (set, "")).into_iter().chain([
        ("h", "--format imagefolder"),
        ("i.csv", "--format pixel-csv"),
    ]) {
        desk.ok(&format!("dataset convert folders {set} {flag}"));
        assert_same_verdicts(&run(set), &expected);
    }
}

#[test]
fn exported_mutants_fail_the_tests_that_kill_them() {
    let desk = Desk::new();
    let weak = desk.report(&format!("score {SMALL} --out weak"));
    desk.ok("export weak --to weak-mutants");
    for mutant in weak.mutants.iter().filter(|mutant| mutant.before.counts()) {
        let check = desk
            .ok(&format!(
                "check --model weak-mutants/{}/0.onnx --tests weak.npz --json",
                mutant.id
            ))
            .stdout;
        let accuracy =
            serde_json::from_str::<serde_json::Value>(&check).unwrap()["model"]["accuracy"]
                .as_f64()
                .unwrap();
        assert!(
            (1.0 - accuracy - mutant.error_rate.unwrap()).abs() < 1e-9,
            "{}",
            mutant.id
        );
    }
}

#[test]
fn a_score_below_the_minimum_exits_with_1_and_no_survivor_suggests_subtler_mutants() {
    let desk = Desk::new();
    let gated = desk.run(&format!("score {SMALL} --min-score 0.9 --out run"));
    assert!(
        gated.code == Some(1)
            && gated.stderr.contains("--min-score")
            && desk.path("run/report.html").exists()
    );
    let strong = desk.ok(
        "augment --model lenet5.onnx --tests digits.npz --operators AFRm --placebos 0 --out strong",
    );
    assert!(
        strong.stdout.contains("No mutant survives") && strong.stdout.contains("--subtle"),
        "{}",
        strong.stdout
    );
}

#[test]
fn validate_accepts_other_digits_and_refuses_inverted_and_mislabelled_ones() {
    let desk = Desk::new();
    let others = mutaug_datasets::sample::mnist().subset(&Vec::from_iter(1000..1100));
    let passing = |name: &str, column: usize, change: &dyn Fn(&mut Image, &mut Label)| {
        let (mut images, mut labels) = (
            Vec::from_iter((0..100).map(|at| others.image(at).unwrap())),
            others.labels().to_vec(),
        );
        images
            .iter_mut()
            .zip(&mut labels)
            .for_each(|(image, label)| change(image, label));
        mutaug_datasets::Dataset::from_images(images, labels)
            .unwrap()
            .save(&desk.path(name), None)
            .unwrap();
        let table = desk
            .ok(&format!(
                "validate --model lenet5.onnx --tests digits.npz --images {name}"
            ))
            .stdout;
        assert!(
            table.starts_with("index,in_distribution,label_plausible,")
                && table.lines().count() == 101
        );
        table
            .lines()
            .filter(|row| row.split(',').nth(column) == Some("true"))
            .count()
    };
    assert!(passing("real.npz", 1, &|_, _| ()) >= 90 && passing("real2.npz", 2, &|_, _| ()) >= 90);
    assert_eq!(
        passing("inverted.npz", 1, &|image, _| image
            .pixels
            .iter_mut()
            .for_each(|pixel| *pixel = !*pixel)),
        0
    );
    assert!(
        passing("wrong.npz", 2, &|_, label| *label =
            Label::Class((label.class().unwrap() + 1) % 10))
            <= 25
    );
}
