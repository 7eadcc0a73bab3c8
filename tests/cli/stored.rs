//! What earlier releases stored. A fixture is never edited: a new format gets a new one.

use std::path::Path;

use mutaug::report::{ImagePurpose, Report, Verdict};

use crate::support::{
    SCORED, SMALL, TestDir, assert_same_verdicts, bare_images, file_names, files_below,
    post_training, small_on,
};
use crate::verify::verify;

/// Copies a fixture to `run`. Each has its inputs and its config inside.
pub fn with_fixture(name: &str) -> TestDir {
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
fn every_fixture_is_verified_exported_carried_reviewed_undone_and_refilled() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let names = Vec::from_iter(
        fixtures
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name()),
    );
    assert!(names.len() >= 15);
    for name in names.iter().map(|name| name.to_str().unwrap()) {
        eprintln!("{name}");
        let dir = with_fixture(name);
        let (stored, files) = (dir.stored_report("run"), files_below(&dir.path("run")));
        dir.ok("verify run --model run/inputs/model.onnx");
        assert!(files_below(&dir.path("run")) == files);
        assert!(dir.json("export run --to mutants")["mutants"].as_u64() > Some(0));

        // Its images have no stamp, and are known by the run that they lie in.
        let set = format!("run/{}", stored.tests.path);
        let info = dir.ok(&format!("dataset info {set} --json")).stdout;
        let info: serde_json::Value = serde_json::from_str(&info).unwrap();
        let made = stored
            .images
            .iter()
            .filter(|own| own.purpose != ImagePurpose::Real);
        assert_eq!(info["generated"].as_array().unwrap().len(), made.count());
        dir.report("review run --accept run/generated/manifest.csv");
        let carried =
            dir.report("augment --from run --out next --family post --operators GF --max-new 1");
        assert!(file_names(&carried.images).starts_with(&file_names(&stored.images)));
        dir.report("review run --undo");

        if stored.search.as_ref().unwrap().rejected > 0 {
            let restored = dir.report("review run --undo");
            assert_eq!(restored.images.len(), stored.images.len() + 1);
            let mut files = file_names(&restored.images);
            files.retain(|file| !file_names(&stored.images).contains(file));
            dir.write("list", files[0]);
            let again = dir.report("review run --reject list");
            assert_eq!(verdicts_by_id(&again), verdicts_by_id(&stored));
            assert_eq!(bare_images(&again), bare_images(&stored));
        }

        let (last, kept) = stored.images.split_last().unwrap();
        dir.write("list", &last.file);
        dir.report("review run --reject list");
        let refilled = dir.report("augment --config run/config.toml");
        let files = file_names(&refilled.images);
        assert!(files.starts_with(&file_names(kept)) && !files.contains(&&*last.file));
        assert!(files.len() >= stored.images.len() || post_training(&refilled).after == Some(1.0));
        assert!(
            dir.text("run/config.toml")
                .starts_with("format-version = 6\n")
        );
        assert!(dir.text("run/pass-marks.json").contains("\"min_"));
        dir.ok("verify run --model run/inputs/model.onnx");
        assert!(file_names(&dir.report("review run --undo").images).contains(&&*last.file));
    }
}

#[test]
fn a_run_works_in_a_clone_of_its_project_and_when_it_is_moved_alone() {
    let dir = TestDir::new();
    dir.save_named_digits("project/data/named");
    dir.write("project/models/old.onnx", mutaug_datasets::sample::LENET5);
    dir.write("names.txt", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj");
    let inputs = small_on("project/data/named").replace("lenet5", "project/models/old");
    let made = dir.report(&format!(
        "augment {inputs} --classes names.txt --out project/run"
    ));
    dir.remove("names.txt");
    dir.write("list", &made.images[0].file);
    dir.copy_folder("project/run", "elsewhere/deep/run");
    dir.copy_folder("project", "clones/project");
    let works = |run: &str| {
        dir.ok(&format!("verify {run} --model lenet5.onnx"));
        dir.ok(&format!("review {run} --reject list"));
        let refilled = dir.report(&format!("augment --config {run}/config.toml"));
        assert_eq!(refilled.images.len(), made.images.len());
        dir.ok(&format!("review {run} --undo"));
    };
    works("elsewhere/deep/run");
    std::fs::remove_dir_all(dir.path("project")).unwrap();
    // Hidden files are often left out of a repository.
    std::fs::remove_dir_all(dir.path("clones/project/run/.mutaug")).unwrap();
    works("clones/project/run");
}

#[test]
fn a_switch_of_the_run_can_be_turned_off_and_a_search_may_follow_a_score() {
    let dir = TestDir::new();
    dir.report(&format!("score {SCORED} --bgr --out run"));
    dir.write("off.toml", "bgr = false");
    for (flags, is_on) in [
        ("", true),
        ("--bgr=false", false),
        ("--config off.toml", false),
        ("--config off.toml --bgr", true),
    ] {
        let verdict = verify(&dir, &format!("run --model lenet5.onnx {flags}"));
        assert_eq!(
            verdict["new_model"]["preprocessing"]
                .to_string()
                .contains("BGR"),
            is_on,
            "{flags}"
        );
    }
    dir.refuses(
        &format!("augment {SMALL} --out run"),
        2,
        &["different run", "--bgr"],
    );
    dir.report(&format!("augment {SMALL} --bgr --out run"));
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
    assert_eq!(refilled.images.len(), 4);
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
fn a_version_2_run_estimates_harm() {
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
}

#[test]
fn a_refill_keeps_a_runs_scoring_its_bounds_and_its_encoding() {
    let refilled = |name| with_fixture(name).report("augment --config run/config.toml");
    assert_eq!(refilled("run-v3").scoring.method, mutaug::Scoring::Adaptive);
    let images = refilled("run-v4").images;
    assert!(images.len() == 8 && images.iter().all(|image| !image.recipe.contains("rotate")));
    assert_eq!(refilled("run-v5").classes[0].name, "цифра а");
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
    let repeated = dir.report("augment --config run/config.toml");
    assert!(repeated.scores.gate.is_some(), "it gains pass marks");
    assert_eq!(verdicts_by_id(&repeated), verdicts_by_id(&stored));
}
