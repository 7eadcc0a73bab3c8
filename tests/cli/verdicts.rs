//! The three verdicts: local faults, classes without tests, retrainings, and a check with no run.

use mutaug::report::Role;
use mutaug_datasets::Label;
use serde_json::{Value, json};

use crate::models::{Net, Operand};
use crate::support::{TestDir, images_of, part_of};
use crate::verify::{outputs, passes, top_class, verdict_on, verify};

const RELEASE: &str = "--family release --placebos 0 --accuracy 99%";

/// A run in `run`, and the model's logits on its set.
fn run_on(dir: &TestDir, model: &str, tests: &str) -> Vec<Vec<f32>> {
    dir.report(&format!(
        "augment --model {model} --tests {tests} {RELEASE} --out run"
    ));
    outputs(dir, model, "run/tests.npz")
}

fn changed(rows: &[Vec<f32>], change: impl Fn(&mut Vec<f32>)) -> Vec<Vec<f32>> {
    let mut rows = rows.to_vec();
    rows.iter_mut().for_each(change);
    rows
}

fn top_classes(rows: &[Vec<f32>]) -> Vec<Vec<f32>> {
    changed(rows, |row| *row = vec![top_class(row) as f32])
}

fn loss(verdict: &Value) -> f64 {
    verdict["estimated_drop"]["value"].as_f64().unwrap()
}

/// Writes eight.onnx, whose one logit says whether a digit is an 8, and tests for it in eights.npz.
pub fn save_rare_eights(dir: &TestDir, tests: usize) {
    let others = Net::lenet().then("Softmax", &[]).then(
        "MatMul",
        &[Operand::Floats(
            &Vec::from_iter((0..20).map(|at| f32::from(at % 2 == usize::from(at / 2 == 8)))),
            &[10, 2],
        )],
    );
    let logit = others
        .then("Log", &[])
        .then("MatMul", &[Operand::Floats(&[-1.0, 1.0], &[2, 1])]);
    dir.write("eight.onnx", logit.bytes());
    let digits = part_of(&dir.set("digits.npz"), 0..tests);
    let labels = digits
        .labels()
        .iter()
        .map(|label| Label::Class(usize::from(label.class() == Some(8))));
    dir.save_images("eights.npz", images_of(&digits), labels.collect());
}

#[test]
fn local_faults_fail_with_their_loss_and_their_cause() {
    let dir = TestDir::new();
    dir.save("some.npz", &part_of(&dir.set("digits.npz"), 0..250));
    let rows = run_on(&dir, "lenet5.onnx", "some.npz");
    let all = outputs(&dir, "lenet5.onnx", "digits.npz");
    let labels = dir.set("digits.npz").labels().to_vec();
    let accuracy = |rows: &[Vec<f32>]| {
        let right = rows
            .iter()
            .zip(&labels)
            .filter(|(row, label)| label.class() == Some(top_class(row)));
        right.count() as f64 / labels.len() as f64
    };
    let mut highest = Vec::from_iter(all.iter().map(|row| row[top_class(row)]));
    highest.sort_by(f32::total_cmp);
    let limit = highest[960];
    let wrap = |row: &mut Vec<f32>| {
        row.iter_mut()
            .filter(|z| **z > limit)
            .for_each(|z| *z -= 2.0 * limit)
    };
    type Fault<'a> = (&'a str, Value, &'a dyn Fn(&mut Vec<f32>));
    let faults: [Fault; 5] = [
        ("dead-class", json!([2]), &|row| row[2] = -1e9),
        ("biased-logit", json!([7]), &|row| row[7] -= 9.0),
        ("swapped-classes", json!([3, 5]), &|row| row.swap(3, 5)),
        ("class-order", json!([4, 5, 6]), &|row| {
            row[4..7].rotate_left(1)
        }),
        ("wrapped-logits", json!([]), &wrap),
    ];
    for (cause, classes, fault) in faults {
        let verdict = verdict_on(&dir, "run", &changed(&rows, fault));
        assert_eq!(verdict["verdict"], "fail", "{cause}: {verdict}");
        assert_eq!(verdict["causes"][0]["fault"], cause, "{verdict}");
        assert_eq!(verdict["causes"][0]["classes"], classes, "{verdict}");
        let truth = accuracy(&all) - accuracy(&changed(&all, fault));
        assert!(
            (0.4..2.0).contains(&(loss(&verdict) / truth)),
            "{truth} {verdict}"
        );
        let by_classes = verdict_on(&dir, "run", &top_classes(&changed(&rows, fault)));
        assert_eq!(by_classes["verdict"], "fail", "{cause}: {by_classes}");
    }

    let mut unanswered = rows.clone();
    unanswered[rows.len() - 10..]
        .iter_mut()
        .for_each(|row| row.fill(0.0));
    for rows in [top_classes(&unanswered), unanswered] {
        assert_eq!(verdict_on(&dir, "run", &rows)["verdict"], "fail");
    }

    let report = dir.stored_report("run");
    for operator in ["dead", "bias", "swap", "order", "wrap", "turn"] {
        for role in [Role::Targeted, Role::HeldOut] {
            assert!(
                report
                    .mutants
                    .iter()
                    .any(|mutant| mutant.operator == operator && mutant.role == role),
                "{operator}"
            );
        }
    }
}

#[test]
fn a_rare_class_that_is_lost_fails() {
    let dir = TestDir::new();
    save_rare_eights(&dir, 150);
    let rows = run_on(&dir, "eight.onnx", "eights.npz");
    for bias in [6.0, 16.0] {
        let verdict = verdict_on(&dir, "run", &changed(&rows, |row| row[0] -= bias));
        assert_eq!(verdict["verdict"], "fail", "{verdict}");
        assert_eq!(verdict["causes"][0]["classes"], json!([1]), "{verdict}");
    }
}

#[test]
fn classes_without_tests_are_named_and_never_pass_unchecked() {
    let dir = TestDir::new();
    let digits = part_of(&dir.set("digits.npz"), 0..250);
    let kept =
        (0..digits.len()).filter(|&test| !matches!(digits.labels()[test].class(), Some(6 | 9)));
    dir.save("some.npz", &digits.subset(&Vec::from_iter(kept)));
    let rows = run_on(&dir, "lenet5.onnx", "some.npz");
    let report = dir.stored_report("run");
    assert_eq!(report.untested_classes, [6, 9]);
    let check = dir.ok("check --model lenet5.onnx --tests some.npz").stdout;
    let passed = dir.ok("verify run --model lenet5.onnx").stdout;
    for text in [
        check,
        report.to_string(),
        dir.text("run/report.html"),
        passed,
    ] {
        assert!(text.contains("classes 6 and 9 have no tests"), "{text}");
    }

    let faults: [fn(&mut Vec<f32>); 2] = [|row| row[6] = -30.0, |row| row.swap(6, 9)];
    for fault in faults {
        let verdict = verdict_on(&dir, "run", &changed(&rows, fault));
        assert_eq!(verdict["verdict"], "fail", "{verdict}");
        assert_eq!(verdict["untested_classes"], json!([6, 9]));
        let retrained = verdict_on(&dir, "run --retrained", &changed(&rows, fault));
        assert_eq!(retrained["verdict"], "fail", "{retrained}");
    }
    let verdict = verdict_on(&dir, "run", &top_classes(&rows));
    assert_eq!(verdict["verdict"], "undecided", "{verdict}");
    assert!(
        verdict["summary"]
            .as_str()
            .unwrap()
            .contains("--tested-classes-only")
    );
    assert_eq!(
        verdict_on(&dir, "run --tested-classes-only", &top_classes(&rows))["verdict"],
        "pass"
    );

    dir.write(
        "nine.onnx",
        Net::lenet().selecting(&[0, 1, 2, 3, 4, 5, 6, 7, 8]).bytes(),
    );
    assert_eq!(
        verify(&dir, "run --model nine.onnx --tested-classes-only")["verdict"],
        "fail"
    );
}

#[test]
fn every_format_prints_the_one_verdict_and_no_run_is_needed() {
    let dir = TestDir::new();
    let mut biases = [0.0; 10];
    biases[3] = -9.0;
    dir.write("biased.onnx", Net::lenet().plus(&biases).bytes());
    let old = "--baseline lenet5.onnx --tests digits.npz";
    let loss = loss(&verify(&dir, &format!("{old} --model biased.onnx")));
    for (allowed, name, headline) in [
        (0.9, "fail", "Regression in"),
        (1.1, "undecided", "Undecided on"),
        (3.0, "pass", "No regression in"),
    ] {
        let flags = format!("{old} --allowed-drop {}", allowed * loss);
        let verdict = verify(
            &dir,
            &format!("{flags} --model biased.onnx --html v.html --markdown v.md --junit v.xml"),
        );
        assert_eq!(verdict["verdict"], name, "{verdict}");
        let page = dir.text("v.html");
        for text in [
            verdict["summary"].as_str().unwrap(),
            &page,
            &dir.text("v.md"),
        ] {
            assert!(text.contains(&format!("{headline} biased.onnx")), "{text}");
            assert_eq!(text.contains("would measure the loss"), name == "undecided");
        }
        assert_eq!(
            dir.text("v.xml")
                .contains(&format!("<failure type=\"{name}\"")),
            name != "pass"
        );
        for model in ["old_model", "new_model"] {
            assert!(page.contains(verdict[model]["digest"].as_str().unwrap()));
        }
        let as_predictions = verdict_on(&dir, &flags, &outputs(&dir, "biased.onnx", "digits.npz"));
        assert_eq!(as_predictions["checks"], verdict["checks"]);
        assert_eq!(
            verify(&dir, &format!("{flags} --model biased.onnx --strict"))["verdict"],
            "fail"
        );
    }

    let mended = verify(
        &dir,
        "--baseline biased.onnx --tests digits.npz --model lenet5.onnx",
    );
    assert_eq!(mended["verdict"], "pass");
    assert!(
        mended["summary"].as_str().unwrap().contains("gains about"),
        "{mended}"
    );

    dir.write("mirror.onnx", Net::lenet().bytes());
    let output = dir.run(&format!(
        "verify {old} --model mirror.onnx --html lenet5.onnx"
    ));
    assert_eq!(output.code, Some(2), "the old model is an input");
    dir.refuses(
        "verify --baseline lenet5.onnx --model biased.onnx",
        2,
        &["--tests"],
    );
}

#[test]
fn the_page_says_how_the_preprocessing_differs() {
    let dir = TestDir::new();
    dir.report(
        "score --model lenet5.onnx --tests weak.npz --family release --placebos 0 --out run",
    );
    let verdict = verify(
        &dir,
        "run --model lenet5.onnx --mean 0.5 --std 0.5 --html v.html",
    );
    assert_eq!(verdict["causes"][0]["fault"], "normalisation", "{verdict}");
    let page = dir.text("v.html");
    for words in [
        "another preprocessing",
        "[0.5]) / [0.5]",
        "[0.0]) / [1.0]",
        "does not cover",
    ] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_retraining_is_recognised_and_one_that_has_seen_the_tests_never_passes() {
    let dir = TestDir::with_training();
    dir.train("again.onnx", "--seed 5");
    dir.train("starved.onnx", "--train-size 200");
    for tests in ["easy.npz", "digits.npz"] {
        let verdict = verify(
            &dir,
            &format!("--baseline small.onnx --tests {tests} --model again.onnx"),
        );
        assert_eq!(verdict["retrained"], true, "{verdict}");
        assert_ne!(verdict["verdict"], "fail", "{verdict}");
    }
    let verdict = verify(
        &dir,
        "--baseline small.onnx --tests digits.npz --model starved.onnx",
    );
    assert_eq!(verdict["verdict"], "fail", "{verdict}");

    dir.save("some.npz", &part_of(&dir.set("digits.npz"), 0..200));
    dir.report(
        "augment --model small.onnx --tests some.npz --family release --placebos 0 --out run",
    );
    dir.write(
        "long.toml",
        dir.text("small.toml").replace("epochs = 5", "epochs = 100"),
    );
    dir.ok("train --recipe long.toml --train run/tests.npz --device cpu --out cheat.onnx");
    dir.train_healthy(5);
    let rows = outputs(&dir, "cheat.onnx", "run/tests.npz");
    for flags in ["run", "run --healthy healthy"] {
        assert!(!passes(&dir, &format!("{flags} --model cheat.onnx")));
        for rows in [&rows, &top_classes(&rows)] {
            let verdict = verdict_on(&dir, flags, rows);
            assert_eq!(verdict["verdict"], "undecided", "{verdict}");
            assert!(
                verdict["summary"]
                    .as_str()
                    .unwrap()
                    .contains("trained on it"),
                "{verdict}"
            );
        }
    }
}
