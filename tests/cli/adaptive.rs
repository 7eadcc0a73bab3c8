//! Adaptive scoring against exact scoring, and the plan of a run.

use std::collections::{BTreeMap, BTreeSet};

use mutaug::Scoring;
use mutaug::report::{ImagePurpose, Report, Role, Verdict};

use crate::support::{SCORED, SMALL, TestDir, assert_same_verdicts, file_names, post_training};

/// The tests that kills.csv lists for each mutant.
fn listed_kills(dir: &TestDir, run: &str) -> BTreeMap<String, BTreeSet<String>> {
    let table = dir.text(&format!("{run}/kills.csv"));
    let rows = table.lines().skip(1).map(|line| {
        let fields: Vec<&str> = line.split(',').collect();
        let tests = fields[2].split_whitespace().map(String::from);
        (fields[0].to_owned(), tests.collect())
    });
    rows.collect()
}

fn verdicts(report: &Report) -> Vec<[Verdict; 2]> {
    let mutants = report.mutants.iter();
    mutants
        .map(|mutant| [mutant.before, mutant.after])
        .collect()
}

fn count(report: &Report, verdict: Verdict) -> usize {
    let mutants = report.mutants.iter();
    mutants.filter(|mutant| mutant.before == verdict).count()
}

#[test]
fn adaptive_scoring_gives_the_exact_verdicts_from_a_part_of_the_pairs() {
    let dir = TestDir::new();
    for (tests, max_share) in [("digits.npz", 0.2), ("weak.npz", 0.5)] {
        let line = format!("score --model lenet5.onnx --tests {tests} --no-release --overwrite");
        let exact = dir.report(&format!("{line} --scoring exact --out exact"));
        assert_eq!(exact.scoring.method, Scoring::Exact);
        assert_eq!(exact.scoring.share_of_pairs, 1.0);
        let adaptive = dir.report(&format!("{line} --scoring adaptive --out adaptive"));
        assert_eq!(adaptive.scoring.method, Scoring::Adaptive);
        assert!(adaptive.scoring.share_of_pairs < max_share);
        assert!(adaptive.scoring.audited > 0);
        assert!(adaptive.to_string().contains("Scoring was adaptive"));

        let pairs = exact.mutants.iter().zip(&adaptive.mutants);
        let differing = pairs.filter(|(a, b)| a.before != b.before).count();
        assert!(100 * differing <= exact.mutants.len(), "{differing}");
        assert!(count(&adaptive, Verdict::Trivial) > 0);
        let all_kills = listed_kills(&dir, "exact");
        for (mutant, kills) in listed_kills(&dir, "adaptive") {
            assert!(kills.is_subset(&all_kills[&mutant]), "{mutant}");
        }
        let [truth, estimate] = [&exact, &adaptive].map(post_training);
        let ratio = estimate.error_rate.unwrap() / truth.error_rate.unwrap();
        assert!((0.5..2.0).contains(&ratio), "{ratio}");
        let error = estimate.class_wise_before.unwrap() - truth.class_wise_before.unwrap();
        // This estimate is rough, and tends to be high.
        assert!((-0.05..0.1).contains(&error), "{error}");
    }
}

#[test]
fn an_adaptive_run_gives_its_images_the_exact_verdicts_with_any_number_of_threads() {
    let dir = TestDir::new();
    let line = format!("augment {SMALL} --operators GF,NEB,NI");
    let exact = dir.report(&format!("{line} --out exact"));
    let adaptive = dir.report(&format!("{line} --scoring adaptive --threads 1 --out one"));
    let other = dir.report(&format!(
        "{line} --scoring adaptive --threads 3 --out three"
    ));
    assert_same_verdicts(&adaptive, &other);
    assert!(dir.results("one") == dir.results("three"));

    assert_eq!(file_names(&adaptive.images), file_names(&exact.images));
    assert_eq!(verdicts(&adaptive), verdicts(&exact));
    assert!(!exact.images.is_empty());
    let [truth, found] = [&exact, &adaptive].map(post_training);
    assert_eq!(found.held_out_after, truth.held_out_after);
    assert_eq!(found.boundary_after, truth.boundary_after);
    assert!(
        adaptive
            .mutants
            .iter()
            .all(|mutant| mutant.estimated_drop.is_some())
    );
}

#[test]
fn a_review_finds_the_killers_that_an_adaptive_run_stopped_before() {
    let dir = TestDir::new();
    let line = "augment --model lenet5.onnx --tests weak.npz --draws 1 --graded 24 --placebos 2";
    let exact = dir.report(&format!("{line} --scoring exact --out exact"));
    let adaptive = dir.report(&format!("{line} --scoring adaptive --out adaptive"));
    let known_kills = |report: &Report| {
        report
            .images
            .iter()
            .map(|image| image.kills.len())
            .sum::<usize>()
    };
    assert!(known_kills(&adaptive) < known_kills(&exact));

    // Only the graded images are sure to be the same in both.
    let [truth, found] = [("exact", &exact), ("adaptive", &adaptive)].map(|(run, report)| {
        let mut aimed = report.images.clone();
        aimed.retain(|image| image.purpose == ImagePurpose::Kill);
        dir.write("list", file_names(&aimed).join("\n"));
        dir.report(&format!("review {run} --reject list"))
    });
    assert_eq!(verdicts(&found), verdicts(&truth));
    assert!(post_training(&found).held_out_after > post_training(&found).held_out_before);
    assert_same_verdicts(&dir.report("review adaptive --undo"), &adaptive);
}

#[test]
fn a_dry_run_prints_the_plan_that_the_run_then_follows() {
    let dir = TestDir::new();
    let line = format!("score {SCORED} --out run");
    let plan = &dir.json(&format!("{line} --dry-run"))["plan"];
    assert!(!dir.path("run").exists());
    assert_eq!(plan["scoring"], "exact");
    assert!(plan["seconds"].as_f64().unwrap() > 0.0);

    let output = dir.ok(&line);
    assert!(output.stderr.contains("Plan: 24 post-training"), "{output}");
    let report = dir.stored_report("run");
    let faulty = report
        .mutants
        .iter()
        .filter(|mutant| mutant.role != Role::Placebo);
    let planned = ["mutants", "release_faults"].map(|key| plan[key].as_u64().unwrap());
    assert_eq!(planned.iter().sum::<u64>(), faulty.count() as u64);
}

#[test]
fn auto_goes_by_the_size_of_the_work() {
    let dir = TestDir::new();
    dir.save("many.npz", &mutaug_datasets::sample::mnist());
    let line = "score --model lenet5.onnx --tests many.npz --draws 100 --out run --dry-run";
    for (flags, scoring) in [("", "adaptive"), ("--goal classes", "exact")] {
        assert_eq!(
            dir.json(&format!("{line} {flags}"))["plan"]["scoring"],
            scoring
        );
    }
}
