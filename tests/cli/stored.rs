//! What earlier releases stored. A fixture is never edited: a new format gets a new one.

use std::path::Path;

use mutaug::report::{Report, Verdict};

use crate::support::{
    TestDir, assert_same_verdicts, bare_images, file_names, files_below, post_training,
};
use crate::verify::verify;

/// Copies a fixture to `run`. Each has its inputs and its config inside.
fn with_fixture(name: &str) -> TestDir {
    let dir = TestDir::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    for (path, bytes) in files_below(&fixtures.join(name)) {
        dir.write(&format!("run/{}", path.display()), bytes);
    }
    dir
}

/// A run with both families, a recipe, a cache and one rejected image.
fn version_1() -> TestDir {
    with_fixture("run-v1")
}

fn verdicts_by_id(report: &Report) -> Vec<(&str, Verdict)> {
    let mutants = report.mutants.iter();
    mutants
        .map(|mutant| (mutant.id.as_str(), mutant.after))
        .collect()
}

#[test]
fn a_version_1_run_can_be_read_verified_exported_and_reviewed() {
    let dir = version_1();
    let stored = dir.stored_report("run");
    let results = dir.results("run");
    dir.ok("verify run --model run/inputs/model.onnx");
    dir.ok("export run --to mutants");
    assert!(dir.path("mutants/TRD-90/1.onnx").exists());

    let restored = dir.report("review run --undo");
    assert_eq!(restored.images.len(), stored.images.len() + 1);
    assert_eq!(restored.trained, 0, "the cache still serves");
    dir.write("list", &restored.images[0].file);
    let again = dir.report("review run --reject list");
    assert_eq!(verdicts_by_id(&again), verdicts_by_id(&stored));
    assert_eq!(bare_images(&again), bare_images(&stored));
    assert!(dir.results("run")[Path::new("tests.npz")] == results[Path::new("tests.npz")]);
    assert_same_verdicts(&again, &dir.stored_report("run"));
}

#[test]
fn formats_from_the_future_are_refused() {
    let dir = version_1();
    for file in ["expectations.json", "report.json"] {
        dir.write(&format!("run/{file}"), r#"{"format_version": 99}"#);
        dir.refuses(
            "verify run --model run/inputs/model.onnx",
            2,
            &[file, "newer mutaug"],
        );
    }
}

#[test]
fn the_first_review_of_a_version_1_run_keeps_its_settings_controls_and_file_names() {
    let dir = with_fixture("run-v1-folders");
    let before = dir.stored_report("run");
    let set = files_below(&dir.path("run/tests"));
    dir.write("run/generated/notes.txt", "mine");
    dir.write("list", &before.images[0].file);
    let output = dir.ok("review run --reject list");
    assert!(!output.stderr.contains("Search"), "{output}");
    assert!(!output.stderr.contains("baselines"), "{output}");

    let after = dir.stored_report("run");
    assert_eq!(bare_images(&after), bare_images(&before)[1..]);
    let old_search = before.search.as_ref().unwrap();
    let new_search = after.search.as_ref().unwrap();
    assert_eq!(new_search.least_margin, old_search.least_margin);
    assert_eq!(new_search.seeds, old_search.seeds);
    let old_scores = post_training(&before);
    let new_scores = post_training(&after);
    assert_eq!(new_scores.random_after, old_scores.random_after);
    assert_eq!(new_scores.boundary_after, old_scores.boundary_after);
    assert_eq!(new_scores.placebos_killed, old_scores.placebos_killed);

    let left = files_below(&dir.path("run/tests"));
    assert_eq!(left.len(), set.len() - 1);
    for (name, bytes) in &left {
        assert!(set.get(name) == Some(bytes), "{name:?}");
    }
    assert_eq!(dir.text("run/generated/notes.txt"), "mine");
    dir.ok("verify run --model run/inputs/model.onnx");

    assert_eq!(
        dir.ok("review run --undo").stderr,
        "Writing...\n",
        "later reviews are lookups"
    );
    assert_same_verdicts(&dir.stored_report("run"), &before);
    assert!(files_below(&dir.path("run/tests")) == set);
}

#[test]
fn changes_are_noticed_in_a_version_1_run() {
    let dir = with_fixture("run-v1-folders");
    dir.write("list", &dir.stored_report("run").images[0].file);
    let review = "review run --reject list";
    let verify = "verify run --model run/inputs/model.onnx";

    // It differs from the run's model only in a batch norm's statistics, which version 1 left out
    // of its digest.
    dir.swap("run/inputs/model.onnx", "run/inputs/other-statistics.onnx");
    for line in [
        review,
        "export run --to exported",
        "augment --config run/config.toml",
    ] {
        dir.refuses_untouched(line, &["the model has changed"]);
    }
    dir.swap("run/inputs/model.onnx", "run/inputs/other-statistics.onnx");

    let mut originals = files_below(&dir.path("run/inputs/tests"))
        .into_keys()
        .map(|path| format!("run/tests/{}", path.display()));
    let first = originals.next().unwrap();
    let second = originals.next().unwrap();
    dir.swap(&first, &second);
    dir.refuses_untouched(verify, &["has changed"]);
    dir.refuses_untouched(review, &[&first]);
    dir.swap(&first, &second);

    let added = first.replace(".png", "-mine.png");
    dir.write(&added, std::fs::read(dir.path(&first)).unwrap());
    dir.refuses_untouched(review, &[&added]);
    dir.report("score --config run/config.toml --overwrite");
    assert_eq!(
        files_below(&dir.path("run/tests")).len(),
        1,
        "only the user's file is left"
    );
}

#[test]
fn a_version_1_run_is_refilled_and_never_forgets_its_reviews_unasked() {
    let dir = version_1();
    let stored = dir.stored_report("run");
    dir.write("run/.mutaug/lock", "");
    std::fs::rename(dir.path("run/report.json"), dir.path("aside.json")).unwrap();
    dir.refuses_untouched(
        "augment --config run/config.toml",
        &["report.json", "--overwrite"],
    );
    // This is where version 1 leaves the report when it is killed just before its last step.
    dir.write("run/.mutaug/ready/report.json", dir.text("aside.json"));
    let refilled = dir.report("augment --config run/config.toml");
    assert!(bare_images(&refilled).starts_with(&bare_images(&stored)));
    assert_eq!(refilled.trained, 0);
    assert_eq!(refilled.search.unwrap().rejected, 1);
}

#[test]
fn a_run_with_outcomes_and_a_list_of_files_is_reviewed_by_lookup() {
    let dir = with_fixture("run-v1-outcomes");
    let stored = dir.stored_report("run");
    dir.ok("verify run --model run/inputs/model.onnx");
    assert_eq!(
        dir.ok("review run --undo").stderr.lines().next(),
        Some("Writing...")
    );
    dir.write("list", &dir.stored_report("run").images[0].file);
    let mut reviewed = dir.report("review run --reject list");
    // The review also works out the rates of the gate, which that version did not report.
    for mutant in &mut reviewed.mutants {
        mutant.gate_before = None;
        mutant.gate_after = None;
    }
    for operator in &mut reviewed.operators {
        operator.mildest_caught = None;
    }
    assert_same_verdicts(&reviewed, &stored);
    assert!(!dir.path("run/cache").exists());
}

#[test]
fn a_version_2_run_estimates_harm_and_is_reviewed_and_refilled() {
    let dir = with_fixture("run-v2");
    let stored = dir.stored_report("run");
    let same = verify(&dir, "run --model run/inputs/model.onnx");
    assert_eq!(same["rule"], "harm");
    assert_eq!(same["estimated_drop"]["value"], 0.0);

    dir.ok("export run --to mutants");
    let mutants = stored.mutants.iter();
    let pruned = mutants.filter(|mutant| mutant.operator == "pruning");
    let (loss, worst) = pruned
        .map(|mutant| (mutant.estimated_drop.unwrap(), &mutant.id))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .unwrap();
    let verdict = verify(&dir, &format!("run --model mutants/{worst}/0.onnx"));
    assert_eq!(verdict["passed"], false);
    assert_eq!(verdict["causes"][0]["fault"], "pruning");
    let estimate = &verdict["estimated_drop"];
    let interval = estimate["low"].as_f64().unwrap()..estimate["high"].as_f64().unwrap();
    assert!(interval.contains(&loss), "{loss} {estimate}");

    let restored = dir.report("review run --undo");
    assert_eq!(restored.images.len(), stored.images.len() + 1);
    dir.write("list", &restored.images[0].file);
    assert_same_verdicts(&dir.report("review run --reject list"), &stored);
    let refilled = dir.report("augment --config run/config.toml");
    assert!(bare_images(&refilled).starts_with(&bare_images(&stored)));
    assert!(
        dir.text("run/config.toml")
            .starts_with("format-version = 2\n")
    );
}

#[test]
fn a_version_3_run_stays_adaptive_when_it_is_reviewed_and_refilled() {
    let dir = with_fixture("run-v3");
    let stored = dir.stored_report("run");
    assert_eq!(stored.scoring.method, mutaug::Scoring::Adaptive);
    dir.ok("verify run --model run/inputs/model.onnx");

    let restored = dir.report("review run --undo");
    dir.write("list", &restored.images[0].file);
    assert_same_verdicts(&dir.report("review run --reject list"), &stored);
    let refilled = dir.report("augment --config run/config.toml");
    assert!(bare_images(&refilled).starts_with(&bare_images(&stored)));
    assert_eq!(refilled.scoring, stored.scoring);
}

#[test]
fn a_version_4_run_renders_its_images_again_and_is_refilled_within_its_bounds() {
    let dir = with_fixture("run-v4");
    let stored = dir.stored_report("run");
    dir.ok("verify run --model run/inputs/model.onnx");

    // The rejected image has no file, so it comes from its recipe.
    let restored = dir.report("review run --undo");
    assert_eq!(restored.images.len(), stored.images.len() + 1);
    dir.write("list", &restored.images[0].file);
    assert_same_verdicts(&dir.report("review run --reject list"), &stored);
    let refilled = dir.report("augment --config run/config.toml");
    let mut kept = bare_images(&refilled);
    // Which images must pass follows today's estimate.
    for (image, earlier) in kept.iter_mut().zip(&stored.images) {
        image.must_pass = earlier.must_pass;
    }
    assert!(kept.starts_with(&bare_images(&stored)));
    for image in &refilled.images {
        assert!(!image.recipe.contains("rotate"), "{}", image.recipe);
    }
}

#[test]
fn a_run_whose_mutants_stopped_at_their_first_kills_is_reviewed_and_refilled() {
    let dir = with_fixture("run-v4-kill-margin");
    let stored = dir.stored_report("run");
    assert!(stored.kill_margin > 0.0);
    assert_eq!(
        verify(&dir, "run --model run/inputs/model.onnx")["rule"],
        "harm"
    );
    dir.ok("export run --to mutants");

    let restored = dir.report("review run --undo");
    assert_eq!(restored.images.len(), stored.images.len() + 1);
    dir.write("list", &restored.images[0].file);
    assert_same_verdicts(&dir.report("review run --reject list"), &stored);
    let refilled = dir.report("augment --config run/config.toml");
    assert_eq!(
        file_names(&refilled.images)[..stored.images.len()],
        file_names(&stored.images)
    );
}

#[test]
fn a_run_with_every_output_and_local_faults_is_verified_and_exported() {
    let dir = with_fixture("run-v4-outputs");
    let stored = dir.stored_report("run");
    dir.ok("verify run --model run/inputs/model.onnx");
    dir.ok("export run --to mutants");
    for (operator, cause) in [("dead", "dead-class"), ("swap", "swapped-classes")] {
        let mutant = stored
            .mutants
            .iter()
            .find(|mutant| mutant.operator == operator);
        let verdict = verify(
            &dir,
            &format!("run --model mutants/{}/0.onnx", mutant.unwrap().id),
        );
        assert_eq!(verdict["verdict"], "fail");
        assert_eq!(verdict["causes"][0]["fault"], cause);
        assert_eq!(
            verdict["untested_classes"],
            serde_json::json!(stored.untested_classes)
        );
    }
    assert_same_verdicts(&dir.report("augment --config run/config.toml"), &stored);
}

#[test]
fn a_version_5_run_keeps_its_encoding_through_a_review_and_a_refill() {
    let dir = with_fixture("run-v5");
    let stored = dir.stored_report("run");
    dir.ok("verify run --model run/inputs/model.onnx");
    dir.ok("export run --to mutants");
    let restored = dir.report("review run --undo");
    assert_eq!(restored.images.len(), stored.images.len() + 1);
    dir.write("list", &restored.images[0].file);
    assert_same_verdicts(&dir.report("review run --reject list"), &stored);
    let refilled = dir.report("augment --config run/config.toml");
    assert_eq!(refilled.classes[0].name, "цифра а");
    assert!(file_names(&refilled.images).starts_with(&file_names(&stored.images)));
}
