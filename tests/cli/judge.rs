//! Images from elsewhere, against a finished run.

use mutaug::Scoring;
use mutaug::report::{Report, Role};
use mutaug_datasets::Image;
use serde_json::{Value, json};

use crate::support::{SCORED, SMALL, TRAINED, TestDir, WEAK_TESTS, files_below};

fn assert_own_scores(judged: &Value, report: &Report) {
    let mut own = serde_json::to_value(&report.scores).unwrap();
    // Only the run knows which of its images are graded.
    own["gate"]["graded_after"] = Value::Null;
    if report.scoring.method == Scoring::Adaptive {
        // It is an estimate, from the images that a mutant has met up to its first kill.
        for family in ["post_training", "release"] {
            own[family]["class_wise_after"] = judged["scores"][family]["class_wise_after"].clone();
        }
    }
    assert_eq!(judged["scores"], own);
    assert_eq!(judged["with_unchecked"], Value::Null);
}

fn admissions(judged: &Value) -> Vec<&str> {
    let images = judged["images"].as_array().unwrap().iter();
    images
        .map(|own| own["admission"].as_str().unwrap())
        .collect()
}

#[test]
fn the_runs_own_images_get_its_own_scores_in_any_form() {
    let dir = TestDir::new();
    for scoring in ["exact", "adaptive"] {
        let flags = SMALL.replace("--max-new 6", "--graded 20");
        let report = dir.report(&format!(
            "augment {flags} --scoring {scoring} --out {scoring}"
        ));
        let files = files_below(&dir.path(scoring));
        for set in ["tests.npz", "generated/manifest.csv"] {
            let judged = dir.json(&format!("judge {scoring} --images {scoring}/{set}"));
            assert_eq!(admissions(&judged), vec!["valid"; report.images.len()]);
            assert_own_scores(&judged, &report);
        }
        assert!(files_below(&dir.path(scoring)) == files);
    }
}

#[test]
fn a_run_that_has_never_seen_the_images_gives_them_the_same_held_out_score() {
    let dir = TestDir::new();
    let report = dir.report(&format!("augment {SMALL} --out run"));
    dir.report(&format!("score {SCORED} --out scored"));
    // The files alone: their names give the seeds, and those the labels.
    for image in &report.images {
        let bytes = std::fs::read(dir.path("run/generated").join(&image.file)).unwrap();
        dir.write(&format!("loose/{}", image.file), bytes);
    }
    let judged = dir.json("judge scored --images loose");
    assert_eq!(admissions(&judged), vec!["valid"; report.images.len()]);
    let own = serde_json::to_value(&report.scores).unwrap();
    for family in ["post_training", "release"] {
        assert_eq!(judged["scores"][family], own[family]);
    }
}

#[test]
fn blends_are_refused_if_they_name_their_seeds_and_are_unchecked_if_not() {
    let dir = TestDir::new();
    dir.report(&format!("score {SCORED} --no-release --out run"));
    let tests = dir.set("weak.npz");
    let (mut named, mut unnamed) = (
        String::from("file,label,seed\n"),
        String::from("file,label\n"),
    );
    let pairs = (0..60).map(|seed| (seed, WEAK_TESTS - 1 - seed));
    let pairs = Vec::from_iter(pairs.filter(|&(a, b)| tests.labels()[a] != tests.labels()[b]));
    for &(seed, other) in &pairs {
        let [own, other] = [seed, other].map(|at| tests.image(at).unwrap());
        let pixels = own
            .pixels
            .iter()
            .zip(other.pixels)
            .map(|(a, b)| a.midpoint(b));
        let blend = Image {
            pixels: pixels.collect(),
            ..own
        };
        dir.write(&format!("{seed}.png"), blend.to_png());
        named += &format!("{seed}.png,{},{seed}\n", tests.labels()[seed]);
        unnamed += &format!("{seed}.png,{}\n", tests.labels()[seed]);
    }
    dir.write("named.csv", &named);
    dir.write("unnamed.csv", unnamed);

    let judged = dir.json("judge run --images named.csv");
    let refused = admissions(&judged)
        .iter()
        .filter(|own| **own == "refused")
        .count();
    assert!(10 * refused >= 9 * pairs.len(), "{refused}");
    let judged = dir.json("judge run --images unnamed.csv");
    assert_eq!(admissions(&judged), vec!["unchecked"; pairs.len()]);
    let scores = &judged["scores"]["post_training"];
    assert_eq!(scores["held_out_after"], scores["held_out_before"]);
    let with_unchecked = &judged["with_unchecked"]["post_training"];
    assert!(with_unchecked["held_out_after"].as_f64() > scores["held_out_after"].as_f64());

    let other_label = (tests.labels()[pairs[0].0].class().unwrap() + 1) % 10;
    dir.write(
        "wrong.csv",
        format!("file,label,seed\n{0}.png,{other_label},{0}", pairs[0].0),
    );
    let judged = dir.json("judge run --images wrong.csv");
    assert_eq!(judged["images"][0]["failed_check"], json!("label-of-seed"));
    dir.write(
        "far.csv",
        format!("file,label,seed\n{}.png,1,300", pairs[0].0),
    );
    dir.refuses(
        "judge run --images far.csv",
        2,
        &["far.csv", "\"300\"", "0 to 299"],
    );
}

#[test]
fn pre_training_mutants_are_judged_too_and_only_their_guides_are_given_out() {
    let dir = TestDir::with_training();
    let flags = "--operators TRD --instances 8 --placebos 1 --max-new 12 --graded 4";
    let report = dir.report(&format!("augment {TRAINED} {flags} --out run"));
    let judged = dir.json("judge run --images run/tests.npz");
    let own = serde_json::to_value(&report.scores.pre_training).unwrap();
    for score in [
        "before",
        "after",
        "random_after",
        "boundary_after",
        "placebos_killed",
    ] {
        assert_eq!(
            judged["scores"]["pre_training"][score], own[score],
            "{score}"
        );
    }
    let matrix = dir.json("matrix run");
    let faulty = report
        .mutants
        .iter()
        .filter(|own| own.role != Role::Placebo);
    assert!(matrix["mutants"].as_u64() >= Some(faulty.count() as u64));
    dir.refuses_untouched("matrix run", &["kills.npz", "--overwrite"]);

    dir.ok("export run --to all");
    dir.ok("export run --to targeted --targeted");
    let [all, targeted] = ["all", "targeted"].map(|folder| files_below(&dir.path(folder)));
    assert!(!targeted.is_empty());
    for (path, bytes) in &targeted {
        let mutant = report
            .mutants
            .iter()
            .find(|own| path.starts_with(&own.id))
            .unwrap();
        assert_eq!(mutant.role, Role::Targeted);
        let is_judge = all.values().any(|judge| judge == bytes);
        assert_eq!(
            is_judge,
            mutant.evidence_before.is_none(),
            "{}",
            path.display()
        );
    }
}
