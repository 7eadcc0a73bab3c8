//! What earlier releases stored. The fixtures are never edited: a new format version gets a new one.

use std::path::Path;

use mutaug::Report;

use crate::support::{Desk, assert_same_verdicts, files_below};

/// Copies a fixture to `run`. Each has its inputs and its config inside.
fn with_fixture(name: &str) -> Desk {
    let desk = Desk::new();
    for (path, bytes) in files_below(
        &Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures")
            .join(name),
    ) {
        desk.write(&format!("run/{}", path.display()), bytes);
    }
    desk
}

/// A run with both families, a recipe, a cache and one rejected image.
fn version_1() -> Desk {
    with_fixture("run-v1")
}

#[test]
fn a_version_1_run_can_be_read_verified_exported_and_reviewed() {
    let desk = version_1();
    let (stored, results) = (
        Report::read(&desk.path("run")).unwrap(),
        desk.results("run"),
    );
    desk.ok("verify run --model run/inputs/model.onnx");
    desk.ok("export run --to mutants");
    assert!(desk.path("mutants/TRD-90/1.onnx").exists());

    let restored = desk.report("review run --undo");
    assert_eq!(
        (restored.images.len(), restored.trained),
        (stored.images.len() + 1, 0),
        "the cache still serves"
    );
    desk.write("list", &restored.images[0].file);
    let again = desk.report("review run --reject list");
    let verdicts = |report: &Report| {
        Vec::from_iter(
            report
                .mutants
                .iter()
                .map(|mutant| (mutant.id.clone(), mutant.after)),
        )
    };
    assert_eq!(
        (verdicts(&again), &again.images),
        (verdicts(&stored), &stored.images)
    );
    assert!(desk.results("run")[Path::new("tests.npz")] == results[Path::new("tests.npz")]);
    assert_same_verdicts(&again, &Report::read(&desk.path("run")).unwrap());
}

#[test]
fn formats_from_the_future_are_refused() {
    let desk = version_1();
    for file in ["expectations.json", "report.json"] {
        desk.write(&format!("run/{file}"), r#"{"format_version": 99}"#);
        desk.refuses(
            "verify run --model run/inputs/model.onnx",
            2,
            &[file, "newer mutaug"],
        );
    }
}

#[test]
fn the_first_review_of_a_version_1_run_keeps_its_settings_controls_and_file_names() {
    let desk = with_fixture("run-v1-folders");
    let before = Report::read(&desk.path("run")).unwrap();
    let set = files_below(&desk.path("run/tests"));
    desk.write("run/generated/notes.txt", "mine");
    desk.write("list", &before.images[0].file);
    let output = desk.ok("review run --reject list");
    assert!(
        !output.stderr.contains("Search") && !output.stderr.contains("baselines"),
        "{}",
        output.stderr
    );

    let after = Report::read(&desk.path("run")).unwrap();
    let kept = |report: &Report| {
        let (search, scores) = (
            report.search.clone().unwrap(),
            report.scores.post_training.clone().unwrap(),
        );
        (
            search.least_margin,
            search.seeds,
            scores.random_after,
            scores.boundary_after,
            scores.placebos_killed,
        )
    };
    assert_eq!(
        (kept(&after), &after.images[..]),
        (kept(&before), &before.images[1..])
    );
    let left = files_below(&desk.path("run/tests"));
    assert!(
        left.len() == set.len() - 1
            && left
                .iter()
                .all(|(name, bytes)| set.get(name) == Some(bytes))
    );
    assert_eq!(desk.text("run/generated/notes.txt"), "mine");
    desk.ok("verify run --model run/inputs/model.onnx");

    assert_eq!(
        desk.ok("review run --undo").stderr,
        "Writing...\n",
        "later reviews are lookups"
    );
    assert_same_verdicts(&Report::read(&desk.path("run")).unwrap(), &before);
    assert!(files_below(&desk.path("run/tests")) == set);
}

#[test]
fn changes_are_noticed_in_a_version_1_run() {
    let desk = with_fixture("run-v1-folders");
    desk.write(
        "list",
        &Report::read(&desk.path("run")).unwrap().images[0].file,
    );
    let review = "review run --reject list";
    let verify = "verify run --model run/inputs/model.onnx";

    // It differs from the run's model only in a batch norm's statistics, which version 1 left out of its digest.
    desk.swap("run/inputs/model.onnx", "run/inputs/other-statistics.onnx");
    for line in [
        review,
        "export run --to exported",
        "augment --config run/config.toml",
    ] {
        desk.refuses_untouched(line, &["the model has changed"]);
    }
    desk.swap("run/inputs/model.onnx", "run/inputs/other-statistics.onnx");

    let mut originals = files_below(&desk.path("run/inputs/tests"))
        .into_keys()
        .map(|path| format!("run/tests/{}", path.display()));
    let [first, second] = [originals.next().unwrap(), originals.next().unwrap()];
    desk.swap(&first, &second);
    desk.refuses_untouched(verify, &["has changed"]);
    desk.refuses_untouched(review, &[&first]);
    desk.swap(&first, &second);

    let added = first.replace(".png", "-mine.png");
    desk.write(&added, std::fs::read(desk.path(&first)).unwrap());
    desk.refuses_untouched(review, &[&added]);
    desk.report("score --config run/config.toml --overwrite");
    assert_eq!(
        files_below(&desk.path("run/tests")).len(),
        1,
        "only the user's file is left"
    );
}

#[test]
fn a_version_1_run_is_refilled_and_never_forgets_its_reviews_unasked() {
    let desk = version_1();
    let stored = Report::read(&desk.path("run")).unwrap();
    desk.write("run/.mutaug/lock", "");
    std::fs::rename(desk.path("run/report.json"), desk.path("aside.json")).unwrap();
    desk.refuses_untouched(
        "augment --config run/config.toml",
        &["report.json", "--overwrite"],
    );
    // This is where version 1 leaves the report when it is killed just before its last step.
    desk.write("run/.mutaug/ready/report.json", desk.text("aside.json"));
    let refilled = desk.report("augment --config run/config.toml");
    assert_eq!(refilled.images[..stored.images.len()], stored.images);
    assert_eq!(
        (refilled.trained, refilled.search.unwrap().rejected),
        (0, 1)
    );
}

#[test]
fn a_run_with_outcomes_and_a_list_of_files_is_reviewed_by_lookup() {
    let desk = with_fixture("run-v1-outcomes");
    let stored = Report::read(&desk.path("run")).unwrap();
    desk.ok("verify run --model run/inputs/model.onnx");
    assert_eq!(
        desk.ok("review run --undo").stderr.lines().next(),
        Some("Writing...")
    );
    desk.write(
        "list",
        &Report::read(&desk.path("run")).unwrap().images[0].file,
    );
    assert_same_verdicts(&desk.report("review run --reject list"), &stored);
    assert!(!desk.path("run/cache").exists());
}
