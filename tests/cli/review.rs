//! Rejecting images, undoing that, and replacing them.

use mutaug::Report;
use mutaug::report::{Family, Role};

use crate::support::{Desk, SMALL, TRAINED, assert_same_verdicts, files_below, small_on};

#[test]
fn a_review_rewrites_the_run_and_can_be_undone_step_by_step() {
    let desk = Desk::new();
    let first = desk.report(&format!("augment {SMALL} --out run"));
    let (results, count) = (desk.results("run"), first.images.len());
    desk.write("one.txt", &first.images[1].file);
    let second = desk.report("review run --reject one.txt");
    assert_eq!(
        (second.images.len(), desk.set("run/tests.npz").len()),
        (count - 1, 300 + count - 1)
    );
    assert!(
        !desk
            .path("run/generated")
            .join(&first.images[1].file)
            .exists()
    );
    assert!(!desk.text("run/report.html").contains(&first.images[1].file));

    desk.write(
        "all.txt",
        Vec::from_iter(first.images.iter().map(|image| &*image.file)).join("\r\n"),
    );
    let scores = desk
        .report("review run --reject all.txt")
        .scores
        .post_training
        .unwrap();
    assert_eq!(
        (scores.after, scores.held_out_after),
        (scores.before, scores.held_out_before)
    );

    assert_same_verdicts(&desk.report("review run --undo"), &second);
    assert_same_verdicts(&desk.report("review run --undo"), &first);
    desk.refuses("review run --undo", 2, &["no review to undo"]);
    desk.write(
        "typo.txt",
        format!("{}\nseed1-00000000.png", first.images[0].file),
    );
    desk.refuses(
        "review run --reject typo.txt",
        2,
        &["typo.txt", "seed1-00000000.png"],
    );
    assert!(desk.results("run") == results);
}

#[test]
fn a_later_augment_replaces_rejected_images_from_other_seeds() {
    let desk = Desk::new();
    let line = format!("augment {SMALL} --out run");
    let first = desk.report(&line);
    let (kept, rejected) = first.images.split_last().unwrap();
    desk.write(
        "list.txt",
        Vec::from_iter(rejected.iter().map(|image| &*image.file)).join("\n"),
    );
    let reviewed = desk.report("review run --reject list.txt");
    let again = desk.report(&line);
    assert!(again.images[0].file == kept.file && again.images.len() > 1);
    assert!(
        again.images[1..]
            .iter()
            .all(|new| rejected.iter().all(|old| old.seed != new.seed))
    );
    assert!(
        again.scores.post_training.unwrap().after > reviewed.scores.post_training.unwrap().after
    );
}

#[test]
fn a_review_changes_only_what_the_rejected_images_affect() {
    let desk = Desk::new();
    desk.ok("dataset convert weak.npz folders");
    desk.report(&format!("augment {} --out run", small_on("folders")));
    // No time limit cuts a search at the same point on every machine, so the report is made to say that one did.
    desk.write(
        "run/report.json",
        desk.text("run/report.json")
            .replace(r#""cut_short": false"#, r#""cut_short": true"#),
    );
    let before = Report::read(&desk.path("run")).unwrap();
    let set = files_below(&desk.path("run/tests"));
    let config = desk.text("run/config.toml");
    desk.write("list", &before.images[0].file);
    let output = desk.ok("review run --reject list");
    assert!(
        output.stdout.contains("Dropped 1 image")
            && output.stdout.contains("mutaug review run --undo")
    );
    assert_eq!(output.stderr, "Writing...\n", "no model runs");

    let after = Report::read(&desk.path("run")).unwrap();
    let mut search = before.search.clone().unwrap();
    search.rejected = 1;
    search.curve = after.search.clone().unwrap().curve;
    assert_eq!(after.search, Some(search));
    let controls = |report: &Report| {
        report
            .scores
            .post_training
            .as_ref()
            .map(|own| (own.random_after, own.boundary_after))
    };
    assert_eq!(
        (controls(&after), &after.images[..], &after.notes),
        (controls(&before), &before.images[1..], &before.notes)
    );
    assert!(output.stdout.contains(&format!(
        "with {} random transformations",
        before.images.len()
    )));
    let mut left = files_below(&desk.path("run/tests"));
    assert_eq!(
        (left.len(), desk.text("run/config.toml")),
        (set.len() - 1, config)
    );
    left.retain(|name, bytes| set.get(name) != Some(bytes));
    assert!(left.is_empty(), "renamed: {:?}", left.keys());

    // The verdicts are those of scoring the set that is left.
    let scored = desk.report(&format!("score {} --out again", small_on("run/tests")));
    for (reviewed, scored) in after
        .mutants
        .iter()
        .zip(&scored.mutants)
        .filter(|(mutant, _)| mutant.before.counts())
    {
        assert_eq!(
            (reviewed.after, &reviewed.classes_after),
            (scored.before, &scored.classes_before),
            "{}",
            scored.id
        );
    }

    assert!(
        desk.ok("review run --reject list")
            .stdout
            .contains("has been applied before")
    );
    assert_eq!(desk.report("review run --undo"), before);
    assert!(files_below(&desk.path("run/tests")) == set);
}

#[test]
fn a_review_of_pre_training_images_needs_no_instance() {
    let desk = Desk::with_training();
    let flags = "--operators TRD,ACH:dense1:sigmoid --instances 8 --placebos 1 --cache cache";
    let first = desk.report(&format!("augment {TRAINED} {flags} --max-new 30 --out run"));
    let results = desk.results("run");
    std::fs::rename(desk.path("cache"), desk.path("aside")).unwrap();
    let names = Vec::from_iter(first.images.iter().map(|image| &*image.file));
    desk.write("some", names[2..names.len() - 2].join("\n"));
    desk.write("all", names.join("\n"));

    let reviewed = desk.report("review run --reject some");
    let scored = desk.report(
        &format!(
            "score {} {flags} --out again",
            TRAINED.replace("easy.npz", "run/tests.npz")
        )
        .replace("cache cache", "cache aside"),
    );
    let faulty = reviewed
        .mutants
        .iter()
        .filter(|mutant| mutant.family == Family::PreTraining && mutant.role != Role::Placebo);
    let pairs =
        Vec::from_iter(faulty.filter_map(|own| {
            Some((own, scored.mutants.iter().find(|other| other.id == own.id)?))
        }));
    assert!(
        pairs.len() >= 3
            && pairs
                .iter()
                .all(|(own, other)| own.evidence_after == other.evidence_before)
    );
    let [after, exact] = [
        reviewed.scores.pre_training.unwrap().after,
        scored.scores.pre_training.unwrap().before,
    ];
    assert!(
        after == exact
            || reviewed
                .notes
                .iter()
                .any(|note| note.contains("lower bounds")),
        "{after:?} {exact:?}"
    );
    assert_eq!(
        reviewed.search.unwrap().pre_training_curve.last().copied(),
        after
    );

    let scores = desk
        .report("review run --reject all")
        .scores
        .pre_training
        .unwrap();
    assert_eq!(
        (scores.after, scores.healthy_pass_rate),
        (scores.before, None)
    );
    desk.report("review run --undo");
    let restored = desk.report("review run --undo");
    assert_same_verdicts(&restored, &first);
    assert_eq!(
        (restored.search, restored.notes, restored.operators),
        (first.search, first.notes, first.operators)
    );
    assert!(desk.results("run") == results && !desk.path("cache").exists());
}

#[test]
fn rejected_images_stay_rejected_without_the_report_and_can_return_after_a_refill() {
    let desk = Desk::new();
    let line = format!("augment {SMALL} --out run");
    let first = desk.report(&line);
    let rejected = &first.images[0];
    desk.write("list", &rejected.file);
    desk.report("review run --reject list");
    std::fs::remove_file(desk.path("run/report.json")).unwrap();
    desk.refuses_untouched("review run --undo", &["report.json", "missing"]);
    let refilled = desk.report(&line);
    assert!(
        refilled
            .images
            .iter()
            .all(|image| image.file != rejected.file)
    );
    assert_eq!(
        refilled.search.unwrap().least_margin,
        first.search.unwrap().least_margin
    );
    assert_eq!(&desk.report("review run --undo").images[0], rejected);
}
