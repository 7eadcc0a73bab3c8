//! A run that starts from an earlier one, on the next model.

use std::collections::BTreeSet;

use mutaug::report::{ImagePurpose, ImageReport, Report};
use mutaug_datasets::{Label, sample};

use crate::support::{
    SMALL, TestDir, WEAK_TESTS, class_of, file_names, images_of, part_of, post_training,
};

const FIRST: &str = "augment --model lenet5.onnx --tests weak.npz --max-mutants 40 --placebos 1 \
                     --no-release --graded 24 --max-new 40 --out first";

/// Rejects the first image of `run`, leaves the last unmarked, and approves the others.
fn review(dir: &TestDir, run: &str, made: &Report) -> Report {
    let names = file_names(&made.images);
    dir.write("no", names[0]);
    dir.write("yes", names[1..names.len() - 1].join("\n"));
    dir.report(&format!("review {run} --reject no --accept yes"))
}

fn approved(report: &Report) -> Vec<&ImageReport> {
    report.images.iter().filter(|own| own.approved).collect()
}

fn names<'a>(images: impl IntoIterator<Item = &'a ImageReport>) -> BTreeSet<&'a str> {
    images.into_iter().map(|own| &own.file[..]).collect()
}

#[test]
fn approvals_and_rejections_outlive_two_models_and_the_runs_before() {
    let dir = TestDir::with_training();
    dir.train("third.onnx", "--seed 5");
    let made = dir.report(FIRST);
    let rejected = &made.images[0];
    let reviewed = review(&dir, "first", &made);
    assert_eq!(approved(&reviewed).len(), made.images.len() - 2);
    let first_files = dir.results("first");

    let second = dir.report("augment --from first --model small.onnx --out second");
    assert!(dir.results("first") == first_files);
    assert_eq!(names(approved(&second)), names(approved(&reviewed)));
    let scores = post_training(&second);
    assert!(scores.held_out_after > scores.held_out_before);

    // The model's errors are found by another command, on the saved set.
    let wrong = Vec::from_iter(
        second
            .images
            .iter()
            .filter(|own| own.wrong_answer.is_some()),
    );
    assert!(!wrong.is_empty() && wrong.iter().all(|own| own.approved && own.kills.is_empty()));
    let new = part_of(
        &dir.set("second/tests.npz"),
        WEAK_TESTS..WEAK_TESTS + second.images.len(),
    );
    dir.save("new.npz", &new);
    let accuracy = &dir.json("check --model small.onnx --tests new.npz")["model"]["accuracy"];
    assert_eq!(
        accuracy.as_f64(),
        Some((new.len() - wrong.len()) as f64 / new.len() as f64)
    );
    let finding = format!("wrong on {} approved image", wrong.len());
    assert!(
        second
            .findings
            .iter()
            .any(|own| own.text.contains(&finding))
    );
    assert!(
        dir.text("second/report.html")
            .contains("Approved images that the model gets wrong")
    );
    let marks: serde_json::Value =
        serde_json::from_str(&dir.text("second/pass-marks.json")).unwrap();
    for test in marks["groups"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|own| own["tests"].as_array().unwrap())
    {
        let image = (test.as_u64().unwrap() as usize).checked_sub(WEAK_TESTS);
        assert!(image.is_none_or(|at| second.images[at].margin >= second.kill_margin));
    }
    dir.ok("verify second --model small.onnx --strict");
    dir.refuses("review second --undo", 2, &["no review to undo"]);

    // The same command gives the same run, and that stands alone.
    let results = dir.results("second");
    dir.report("augment --from first --model small.onnx --out second");
    assert!(dir.results("second") == results);
    std::fs::remove_dir_all(dir.path("first")).unwrap();
    let refilled = dir.report("augment --config second/config.toml");
    assert!(file_names(&refilled.images).starts_with(&file_names(&second.images)));

    let new = refilled.images.iter().filter(|own| own.needs_look);
    dir.write("yes", Vec::from_iter(names(new)).join("\n"));
    let reviewed = dir.report("review second --accept yes");
    assert!(reviewed.images.iter().all(|own| !own.needs_look));
    let third = dir.report("augment --from second --model third.onnx --out third");
    assert_eq!(names(approved(&third)), names(approved(&reviewed)));
    for image in second.images.iter().chain(&third.images) {
        assert!(image.file != rejected.file && (image.seed != rejected.seed || image.approved));
        assert!(image.carried || image.purpose != ImagePurpose::Kept);
    }
}

#[test]
fn images_follow_their_seeds_when_the_tests_change() {
    let dir = TestDir::new();
    let made = dir.report(&format!("augment {SMALL} --out first"));
    dir.report("review first --accept first/generated/manifest.csv");
    let tests = dir.set("weak.npz");
    let (mut images, mut labels) = (images_of(&tests), tests.labels().to_vec());
    let relabelled = &made.images[0];
    labels[relabelled.seed] = Label::Class((class_of(relabelled) + 1) % 10);
    images.reverse();
    labels.reverse();
    dir.remove("weak.npz");
    let line = "augment --from first --out second";
    dir.refuses_untouched(line, &["weak.npz", "is gone", "--tests"]);
    dir.save_images("weak.npz", images, labels);

    let second = dir.report(line);
    let (gone, kept): (Vec<_>, Vec<_>) = made
        .images
        .iter()
        .partition(|own| own.seed == relabelled.seed);
    assert_eq!(second.carried.as_ref().unwrap().without_seed, gone.len());
    assert_eq!(approved(&second).len(), kept.len());
    for (now, before) in approved(&second).into_iter().zip(kept) {
        assert_eq!((&now.file, &now.label), (&before.file, &before.label));
        assert_eq!(now.seed, WEAK_TESTS - 1 - before.seed);
        assert_eq!(now.change_size, before.change_size);
    }

    // Images that the tests have already are not added again.
    let again = dir.report("augment --from first --tests first/tests.npz --out third");
    assert!(again.images.iter().all(|own| !own.carried));
}

#[test]
fn labels_and_rejections_of_the_pool_are_kept_with_the_same_pool_and_with_another() {
    let dir = TestDir::with_training();
    let digits = sample::mnist();
    dir.save("pool.npz", &part_of(&digits, 1000..1500));
    for at in 1500..2000 {
        dir.write(
            &format!("unlabelled/{at}.png"),
            digits.image(at).unwrap().to_png(),
        );
    }
    let made = dir.report(&format!("{FIRST} --pool unlabelled --allowed-drop 2%"));
    let checks = &made.pool.as_ref().unwrap().checks;
    let row = |check: &ImageReport| {
        let name = check.seed_name.as_ref().unwrap();
        let at: usize = name.trim_end_matches(".png").parse().unwrap();
        format!("{name},{}\n", digits.labels()[at])
    };
    dir.write(
        "labels.csv",
        String::from_iter(checks[..30].iter().map(row)),
    );
    dir.report("review first --pool-labels labels.csv");
    dir.write("no", &checks[30].file);
    dir.report("review first --reject no");

    for (flags, out) in [("", "same"), ("--pool pool.npz", "other")] {
        let next = dir.report(&format!(
            "augment --from first --model small.onnx {flags} --out {out}"
        ));
        let pool = next.pool.as_ref().unwrap();
        let in_set = Vec::from_iter(next.images.iter().chain(&pool.corrected));
        assert!(!pool.corrected.is_empty());
        for check in &checks[..30] {
            let own = Vec::from_iter(in_set.iter().filter(|own| {
                own.seed_name == check.seed_name && own.purpose == ImagePurpose::Real
            }));
            assert_eq!(own.len(), 1);
            assert!(row(check).ends_with(&format!(",{}\n", own[0].label)));
        }
        let labelled = Vec::from_iter(checks[..=30].iter().map(|own| &own.seed_name));
        assert!(
            pool.checks
                .iter()
                .all(|own| !labelled.contains(&&own.seed_name))
        );
        dir.ok(&format!("verify {out} --model small.onnx"));
        dir.write("one", &next.images.last().unwrap().file);
        dir.report(&format!("review {out} --reject one"));
    }
}

#[test]
fn a_start_that_would_lose_something_is_refused() {
    let dir = TestDir::new();
    let made = dir.report(&format!("augment {SMALL} --out first"));
    dir.refuses_untouched("augment --from first --out ./first", &["would replace it"]);
    dir.refuses_untouched("augment --from first", &["--out is required"]);
    dir.refuses_untouched("augment --from nowhere --out second", &["nowhere"]);
    dir.report("augment --from first --out second");
    review(&dir, "first", &made);
    dir.refuses_untouched(
        "augment --from first --out second",
        &["different run", "--from"],
    );
}
