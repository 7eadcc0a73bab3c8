//! Rejecting images, undoing that, and replacing them.

use mutaug::report::{Family, ImagePurpose, OtherImage, Report, Role};

use crate::support::{
    SMALL, TRAINED, TestDir, WEAK_TESTS, assert_same_verdicts, file_names, files_below,
    post_training, pre_training, scored_on, small_on,
};

#[test]
fn a_review_rewrites_the_run_and_can_be_undone_step_by_step() {
    let dir = TestDir::new();
    let first = dir.report(&format!("augment {SMALL} --out run"));
    let results = dir.results("run");
    let count = first.images.len();
    dir.write("one.txt", &first.images[1].file);
    let second = dir.report("review run --reject one.txt");
    assert_eq!(second.images.len(), count - 1);
    assert_eq!(dir.set("run/tests.npz").len(), WEAK_TESTS + count - 1);
    let rejected = &first.images[1].file;
    assert!(!dir.path("run/generated").join(rejected).exists());
    let page = dir.text("run/report.html");
    assert!(!page.contains(&format!("value=\"{rejected}\"")));
    assert!(page.contains(&format!("<figure data-file=\"{rejected}\"")));

    dir.write("all.txt", file_names(&first.images).join("\r\n"));
    let scores = post_training(&dir.report("review run --reject all.txt"));
    assert_eq!(scores.after, scores.before);
    assert_eq!(scores.held_out_after, scores.held_out_before);

    assert_same_verdicts(&dir.report("review run --undo"), &second);
    assert_same_verdicts(&dir.report("review run --undo"), &first);
    dir.refuses("review run --undo", 2, &["no review to undo"]);
    dir.write(
        "typo.txt",
        format!("{}\nseed1-00000000.png", first.images[0].file),
    );
    dir.refuses(
        "review run --reject typo.txt",
        2,
        &["typo.txt", "seed1-00000000.png"],
    );
    assert!(dir.results("run") == results);
}

#[test]
fn a_later_augment_replaces_rejected_images_from_other_seeds() {
    let dir = TestDir::new();
    let line = format!("augment {SMALL} --out run");
    let first = dir.report(&line);
    let (kept, rejected) = first.images.split_last().unwrap();
    dir.write("list.txt", file_names(rejected).join("\n"));
    let reviewed = dir.report("review run --reject list.txt");
    let again = dir.report(&line);
    assert_eq!(again.images[0].file, kept.file);
    assert!(again.images.len() > 1);
    for new in &again.images[1..] {
        assert!(rejected.iter().all(|old| old.seed != new.seed));
    }
    assert!(post_training(&again).after > post_training(&reviewed).after);
}

#[test]
fn a_review_changes_only_what_the_rejected_images_affect() {
    let dir = TestDir::new();
    dir.ok("dataset convert weak.npz folders");
    dir.report(&format!("augment {} --out run", small_on("folders")));
    // No time limit cuts a search at the same point on every machine, so the report is edited to
    // say that one did.
    dir.write(
        "run/report.json",
        dir.text("run/report.json")
            .replace(r#""cut_short": false"#, r#""cut_short": true"#),
    );
    let before = dir.stored_report("run");
    let set = files_below(&dir.path("run/tests"));
    let config = dir.text("run/config.toml");
    dir.write("list", &before.images[0].file);
    let output = dir.ok("review run --reject list");
    assert!(output.stdout.contains("Dropped 1 image"));
    assert!(output.stdout.contains("mutaug review run --undo"));
    assert_eq!(output.stderr, "Writing...\n", "no model runs");

    let after = dir.stored_report("run");
    let mut search = before.search.clone().unwrap();
    search.rejected = 1;
    search.curve = after.search.clone().unwrap().curve;
    search.release_curve = after.search.clone().unwrap().release_curve;
    assert_eq!(after.search, Some(search));
    let scores_before = post_training(&before);
    let scores_after = post_training(&after);
    assert_eq!(scores_after.random_after, scores_before.random_after);
    assert_eq!(scores_after.boundary_after, scores_before.boundary_after);
    assert_eq!(after.images, before.images[1..]);
    assert_eq!(after.notes, before.notes);
    let control = format!("with {} random transformations", before.images.len());
    assert!(output.stdout.contains(&control));
    assert_eq!(dir.text("run/config.toml"), config);
    let mut left = files_below(&dir.path("run/tests"));
    assert_eq!(left.len(), set.len() - 1);
    left.retain(|name, bytes| set.get(name) != Some(bytes));
    assert!(left.is_empty(), "renamed: {:?}", left.keys());

    // The verdicts are those of scoring the set that is left.
    let scored = dir.report(&format!("score {} --out again", scored_on("run/tests")));
    for (reviewed, scored) in after.mutants.iter().zip(&scored.mutants) {
        // These faults take their activations' ranges from the tests, so they differ between sets.
        let is_calibrated = ["quantisation", "calibration"].contains(&scored.operator.as_str());
        if reviewed.before.counts() && !is_calibrated {
            let id = &scored.id;
            assert_eq!(reviewed.after, scored.before, "{id}");
            assert_eq!(reviewed.classes_after, scored.classes_before, "{id}");
        }
    }

    let repeated = dir.ok("review run --reject list");
    assert!(repeated.stdout.contains("has been applied before"));
    assert_eq!(dir.report("review run --undo"), before);
    assert!(files_below(&dir.path("run/tests")) == set);
}

#[test]
fn a_review_of_pre_training_images_needs_no_instance() {
    let dir = TestDir::with_training();
    let flags = "--operators TRD,ACH:dense1:sigmoid --instances 8 --placebos 1";
    let line = format!("augment {TRAINED} {flags} --cache cache --max-new 30 --out run");
    let first = dir.report(&line);
    let results = dir.results("run");
    std::fs::rename(dir.path("cache"), dir.path("aside")).unwrap();
    let names = file_names(&first.images);
    dir.write("some", names[2..names.len() - 2].join("\n"));
    dir.write("all", names.join("\n"));

    let reviewed = dir.report("review run --reject some");
    let inputs = TRAINED.replace("easy.npz", "run/tests.npz");
    let scored = dir.report(&format!("score {inputs} {flags} --cache aside --out again"));
    let faulty = reviewed
        .mutants
        .iter()
        .filter(|mutant| mutant.family == Family::PreTraining && mutant.role != Role::Placebo);
    let mut compared = 0;
    for own in faulty {
        if let Some(other) = scored.mutants.iter().find(|other| other.id == own.id) {
            assert_eq!(own.evidence_after, other.evidence_before, "{}", own.id);
            compared += 1;
        }
    }
    assert!(compared >= 3);
    let after = pre_training(&reviewed).after;
    let exact = pre_training(&scored).before;
    let is_a_bound = reviewed.notes.join("\n").contains("lower bounds");
    assert!(
        after == exact || (is_a_bound && after < exact),
        "{after:?} {exact:?}"
    );
    assert_eq!(
        reviewed.search.unwrap().pre_training_curve.last().copied(),
        after
    );

    let scores = pre_training(&dir.report("review run --reject all"));
    assert_eq!(scores.after, scores.before);
    assert_eq!(scores.healthy_pass_rate, None);
    dir.report("review run --undo");
    let restored = dir.report("review run --undo");
    assert_same_verdicts(&restored, &first);
    assert_eq!(restored.search, first.search);
    assert_eq!(restored.notes, first.notes);
    assert_eq!(restored.operators, first.operators);
    assert!(dir.results("run") == results);
    assert!(!dir.path("cache").exists());
}

#[test]
fn rejected_images_stay_rejected_without_the_report_and_can_return_after_a_refill() {
    let dir = TestDir::new();
    let line = format!("augment {SMALL} --out run");
    let first = dir.report(&line);
    let rejected = &first.images[0];
    dir.write("list", &rejected.file);
    dir.report("review run --reject list");
    dir.remove("run/report.json");
    dir.refuses_untouched("review run --undo", &["report.json", "missing"]);
    let refilled = dir.report(&line);
    assert!(!file_names(&refilled.images).contains(&rejected.file.as_str()));
    assert_eq!(
        refilled.search.unwrap().least_margin,
        first.search.unwrap().least_margin
    );
    assert_eq!(&dir.report("review run --undo").images[0], rejected);
}

#[test]
fn approvals_are_stored_and_undone_and_never_bring_back_a_rejected_image() {
    let dir = TestDir::new();
    let first = dir.report(&format!("augment {SMALL} --out run"));
    let (results, names) = (dir.results("run"), file_names(&first.images));
    dir.write(
        "marks",
        format!("accept {0}\nreject {0}\naccept {1}", names[0], names[1]),
    );
    let output = dir.ok("review run --marks marks").stdout;
    let dropped = format!(
        "  {} ({}, from image {})",
        names[0], first.images[0].label, first.images[0].seed
    );
    assert!(
        output.contains(&dropped) && output.contains("Approved 1 image."),
        "{output}"
    );
    let approved = |report: &Report| Vec::from_iter(report.images.iter().map(|own| own.approved));
    assert_eq!(approved(&dir.stored_report("run"))[..2], [true, false]);

    dir.write("all", names.join("\n"));
    dir.refuses_untouched("review run --marks all", &["--reject or as --accept"]);
    dir.refuses_untouched("review run --marks m0.0.a", &["cut short", "reload"]);
    assert!(
        dir.ok("review run --accept all")
            .stdout
            .contains("Did not approve 1 image")
    );
    assert_eq!(
        approved(&dir.stored_report("run")),
        vec![true; names.len() - 1]
    );
    assert_eq!(
        approved(&dir.report("review run --undo"))[..2],
        [true, false]
    );
    assert_eq!(dir.report("review run --undo"), first);
    assert!(dir.results("run") == results);
}

#[test]
fn a_review_that_leaves_too_few_images_says_so_first_and_why_mutants_survive() {
    let dir = TestDir::new();
    let flags = SMALL.replace("--max-new 6", "--graded 22");
    let first = dir.report(&format!("augment {flags} --out run"));
    let (graded, killing): (Vec<_>, Vec<_>) = first
        .images
        .iter()
        .cloned()
        .partition(|own| own.purpose == ImagePurpose::Graded);
    dir.write("killing", file_names(&killing).join("\n"));
    assert!(
        dir.ok("review run --reject killing")
            .stdout
            .starts_with("The model is right")
    );
    for (before, now) in first.mutants.iter().zip(&dir.stored_report("run").mutants) {
        assert_eq!(
            now.exposed_by == Some(OtherImage::Rejected),
            now.after != before.after
        );
    }
    assert!(
        dir.text("run/report.html")
            .contains("Only images that a review has dropped")
    );

    dir.write("graded", file_names(&graded[19..]).join("\n"));
    let output = dir.ok("review run --reject graded").stdout;
    assert!(output.starts_with("Too few images are left") && output.contains("19 graded images"));
}
