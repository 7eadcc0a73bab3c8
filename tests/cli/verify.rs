//! The release gate.

use mutaug::report::{Role, Verdict};
use mutaug_datasets::{Label, Predictions, write_npy};
use serde_json::Value;

use crate::models::Net;
use crate::support::{SCORED, SMALL, TRAINED, TestDir, images_of, part_of};

/// The verdict as JSON. The exit code must agree with it.
pub fn verify(dir: &TestDir, flags: &str) -> Value {
    let output = dir.run(&format!("verify {flags} --device cpu --json"));
    let verdict: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let code = match verdict["verdict"].as_str() {
        Some("pass") => 0,
        Some("fail") => 1,
        _ => 4,
    };
    assert_eq!(output.code, Some(code));
    assert_eq!(verdict["passed"], code == 0);
    verdict
}

/// The verdict on predictions with these `rows`.
pub fn verdict_on(dir: &TestDir, flags: &str, rows: &[Vec<f32>]) -> Value {
    write_npy(
        &dir.path("rows.npy"),
        &rows.concat(),
        &[rows.len(), rows[0].len()],
    )
    .unwrap();
    verify(dir, &format!("{flags} --predictions rows.npy"))
}

/// A row for each test. They are left in outputs.npy too.
pub fn outputs(dir: &TestDir, model: &str, tests: &str) -> Vec<Vec<f32>> {
    // They are written for a model near chance too.
    dir.run(&format!(
        "check --model {model} --tests {tests} --save-outputs outputs.npy --device cpu"
    ));
    let read = Predictions::read(
        &dir.path("outputs.npy"),
        Default::default(),
        &dir.set(tests),
    )
    .unwrap();
    read.rows().map(<[f32]>::to_vec).collect()
}

pub fn top_class(row: &[f32]) -> usize {
    (0..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best })
}

pub fn softmax_of(logits: &[f32]) -> Vec<f32> {
    let powers = logits
        .iter()
        .map(|logit| (logit - logits[top_class(logits)]).exp());
    let sum: f32 = powers.clone().sum();
    powers.map(|power| power / sum).collect()
}

pub fn passes(dir: &TestDir, flags: &str) -> bool {
    verify(dir, flags)["passed"] == true
}

#[test]
fn a_derivative_must_keep_the_old_models_answers() {
    let dir = TestDir::new();
    let report = dir.report(&format!("augment {SMALL} --out run"));
    dir.ok("export run --to mutants");
    // The gate needs nothing but the run folder, wherever that is.
    std::fs::rename(dir.path("run"), dir.path("moved")).unwrap();
    dir.remove("lenet5.onnx");
    dir.remove("weak.npz");
    assert!(passes(&dir, "moved --model mutants/placebo-1/0.onnx"));

    let newly_killed = report
        .mutants
        .iter()
        .filter(|mutant| mutant.role == Role::HeldOut)
        .find(|mutant| mutant.before == Verdict::Survived && mutant.after == Verdict::Killed);
    let id = &newly_killed.unwrap().id;
    let flags =
        format!("moved --strict --model mutants/{id}/0.onnx --junit out/j.xml --markdown out/s.md");
    let verdict = verify(&dir, &flags);
    assert_eq!(verdict["passed"], false, "{verdict}");
    assert_eq!(verdict["groups"][0]["failed"], 0, "{verdict}");
    assert_ne!(verdict["groups"][1]["failed"], 0, "{verdict}");
    assert_eq!(verdict["resembles"][0]["overlap"], 1.0);
    assert!(verdict["failures"][0]["file"].is_string());
    let junit = dir.text("out/j.xml");
    assert!(junit.contains(r#"tests="3" failures=""#));
    for line in junit.lines().filter(|line| line.contains("<test")) {
        assert!(line.contains(" time=\""), "{line}");
    }
    assert!(dir.text("out/s.md").contains("The strict rule holds it"));
}

/// How many of the ten models in `healthy` pass.
fn count_healthy_passes(dir: &TestDir, flags: &str) -> usize {
    (0..10)
        .filter(|number| passes(dir, &format!("{flags} --model healthy/{number}.onnx")))
        .count()
}

#[test]
fn a_retraining_is_held_to_the_spread_of_healthy_ones() {
    let dir = TestDir::with_training();
    dir.report(
        "augment --model small.onnx --tests easy.npz --max-mutants 40 --placebos 0 --out post",
    );
    dir.report(&format!(
        "augment {TRAINED} --operators TRD --instances 12 --placebos 0 --out pre"
    ));
    dir.train_healthy(10);
    dir.train("starved.onnx", "--train-size 400");
    // Without healthy models, borderline images suit one model only.
    assert_eq!(
        verify(&dir, "post --model healthy/0.onnx")["verdict"],
        "undecided"
    );
    // These limits could not catch the loss of one point, which is twice the default. Those of
    // nine models, on images that no retraining has screened, vary widely from run to run.
    for (flags, drop) in [("post --healthy healthy", "5%"), ("pre", "1%")] {
        let verdict = verify(&dir, &format!("{flags} --model healthy/0.onnx"));
        assert_eq!(verdict["verdict"], "undecided", "{verdict}");
        assert!(count_healthy_passes(&dir, &format!("{flags} --allowed-drop {drop}")) >= 9);
    }
    dir.report("score --model small.onnx --tests easy.npz --operators pruning --out pruned");
    dir.ok("export pruned --to mutants --mutant pruning-4t");
    let rows = outputs(&dir, "mutants/pruning-4t/0.onnx", "pre/tests.npz");
    let converted = verdict_on(&dir, "pre", &rows);
    assert_eq!(
        (&converted["rule"], &converted["causes"][0]["fault"]),
        (&"harm".into(), &"pruning".into())
    );
    let rows = outputs(&dir, "healthy/0.onnx", "pre/tests.npz");
    let as_file = verify(&dir, "pre --allowed-drop 1% --model healthy/0.onnx");
    assert_eq!(
        verdict_on(&dir, "pre --allowed-drop 1%", &rows)["checks"],
        as_file["checks"]
    );
    let verdict = verify(&dir, "pre --model starved.onnx");
    assert_eq!(verdict["passed"], false, "{verdict}");
    assert_eq!(verdict["healthy_models"], 12, "{verdict}");
    assert_eq!(verdict["resembles"][0]["operator"], "TRD", "{verdict}");
    dir.refuses(
        "verify pre --model small.onnx --healthy .",
        2,
        &["at least 3 healthy models"],
    );
}

fn softmax(factor: f32) -> Net {
    Net::lenet().times(factor).then("Softmax", &[])
}

#[test]
fn models_whose_outputs_tie_or_are_not_finite_fail() {
    let dir = TestDir::new();
    dir.report(&format!("score {SCORED} --out run"));

    let cases = [
        (softmax(1e-5), true),
        (softmax(1e-12), false),
        (softmax(1e-6).in_float16(), false),
        (Net::lenet().times(1e-12).then("LogSoftmax", &[]), false),
        (Net::lenet().times(1e5).in_float16(), false),
        (Net::lenet().nan_above(-1e3), false),
    ];
    for (nth, (net, is_sound)) in cases.into_iter().enumerate() {
        dir.write("next.onnx", net.bytes());
        assert_eq!(
            passes(&dir, "run --model next.onnx"),
            is_sound,
            "case {nth}"
        );
    }
}

/// A model with one output, which is positive if the digit is a two.
fn logit_of_two() -> Net {
    Net::lenet()
        .then("Softmax", &[])
        .selecting(&[2])
        .plus(&[-0.5])
}

#[test]
fn a_softmax_of_one_output_is_judged_as_the_constant_that_it_is() {
    let dir = TestDir::new();
    let digits = dir.set("weak.npz");

    let is_two = digits
        .labels()
        .iter()
        .map(|label| Label::Class(usize::from(label.class() == Some(2))));
    dir.save_images("binary.npz", images_of(&digits), is_two.collect());
    dir.write("binary.onnx", logit_of_two().then("Sigmoid", &[]).bytes());
    dir.write("constant.onnx", logit_of_two().then("Softmax", &[]).bytes());
    dir.report(
        "score --model binary.onnx --tests binary.npz --max-mutants 4 --placebos 0 --out run",
    );
    assert!(passes(&dir, "run --model binary.onnx"));
    assert!(!passes(&dir, "run --model constant.onnx"));
}

fn score_years(set: &str, tolerance: f32) -> String {
    let flags = format!("--tolerance {tolerance} --max-mutants 4 --placebos 0 --graded 0");
    format!("score --model year.onnx --tests {set}.npz {flags} --out {set}")
}

#[test]
fn being_borderline_excuses_only_a_small_move() {
    let dir = TestDir::new();
    // Rounding moves 2001 by a few units, or by a tenth at float16's precision.
    dir.write("year.onnx", Net::lenet().near(2001.0).bytes());
    let exact = Label::Target(2001.0);
    let borderline = Label::Target(2099.0);
    let images = images_of(&part_of(&dir.set("weak.npz"), 0..40));
    dir.save_images(
        "half.npz",
        images.clone(),
        vec![[exact, borderline.clone()]; 20].concat(),
    );
    dir.save_images("all.npz", images, vec![borderline; 40]);

    dir.refuses_untouched(
        &score_years("half", 0.1),
        &["--tolerance 0.1", "rounding noise"],
    );
    dir.report(&score_years("half", 100.0));
    dir.refuses(
        "verify half --model year.onnx --tolerance 1",
        2,
        &["--tolerance 1", "rounding noise"],
    );
    for (answer, is_excused) in [(1998.5, true), (1950.0, false)] {
        dir.write("next.onnx", Net::lenet().near(answer).bytes());
        assert_eq!(
            passes(&dir, "half --model next.onnx"),
            is_excused,
            "{answer}"
        );
    }

    dir.report(&score_years("all", 100.0));
    dir.refuses_untouched(
        "verify all --model year.onnx --junit verdict.xml",
        &["cannot fail"],
    );
    dir.write("nan.onnx", Net::lenet().near(2001.0).nan_above(0.0).bytes());
    assert_eq!(
        verify(&dir, "all --model nan.onnx")["groups"][0]["non_finite"],
        40
    );
}

#[test]
fn healthy_models_cannot_make_the_gate_vacuous() {
    let dir = TestDir::new();
    dir.report(&format!(
        "augment {} --out run",
        SMALL.replace("--max-new 6", "--max-new 3")
    ));
    for class in 0..3 {
        let means = std::array::from_fn(|other| if other % 3 == class { 2.0 } else { 0.0 });
        dir.write(
            &format!("healthy/{class}.onnx"),
            Net::lenet().with_batch_norm(means).bytes(),
        );
    }
    let verdict = verify(
        &dir,
        "run --model lenet5.onnx --healthy healthy --junit verdict.xml",
    );
    let original = &verdict["groups"][0];
    let generated = &verdict["groups"][1];
    assert_eq!(verdict["passed"], true, "{verdict}");
    assert_eq!(original["untested"], false, "{verdict}");
    assert_eq!(generated["untested"], true, "{verdict}");
    assert_eq!(generated["allowed"], 3);
    assert!(dir.text("verdict.xml").contains("<skipped"));

    // One NaN fails, though the limit allows a few wrong answers.
    let logits = outputs(&dir, "lenet5.onnx", "weak.npz").concat();
    let limit = logits.into_iter().fold(0.0, f32::max) - 1e-3;
    dir.write("once.onnx", Net::lenet().nan_above(limit).bytes());
    let verdict = verify(&dir, "run --model once.onnx --healthy healthy");
    let original = &verdict["groups"][0];
    assert_eq!(verdict["passed"], false, "{verdict}");
    assert_eq!(original["non_finite"], 1, "{verdict}");
    assert!(original["allowed"].as_u64() >= Some(1), "{verdict}");

    for broken in [
        Net::lenet().times(0.0),
        Net::lenet().nan_above(-1e3),
        Net::lenet().selecting(&[1, 0, 2, 3, 4, 5, 6, 7, 8, 9]),
    ] {
        dir.write("healthy/broken.onnx", broken.bytes());
        for line in [
            "verify run --model lenet5.onnx",
            &format!("augment {SMALL} --out other"),
        ] {
            dir.refuses_untouched(
                &format!("{line} --healthy healthy"),
                &["broken.onnx", "no healthy model"],
            );
        }
    }

    dir.remove("healthy/broken.onnx");
    dir.save("one.npz", &dir.set("weak.npz").subset(&[0]));
    dir.report("score --model lenet5.onnx --tests one.npz --max-mutants 4 --placebos 0 --out tiny");
    dir.write("copy.onnx", Net::lenet().times(2.0).bytes());
    let verdict = verify(&dir, "tiny --model copy.onnx --healthy healthy");
    assert_eq!(verdict["verdict"], "undecided", "{verdict}");
}
