//! The release gate.

use mutaug::report::{Role, Verdict};
use mutaug_datasets::{Dataset, Label};
use serde_json::Value;

use crate::models::Net;
use crate::support::{Desk, SMALL, TRAINED};

fn verify(desk: &Desk, flags: &str) -> (bool, Value) {
    let output = desk.run(&format!("verify {flags} --device cpu --json"));
    let verdict: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    assert_eq!(output.code, Some(i32::from(verdict["passed"] == false)));
    (verdict["passed"] == true, verdict)
}

#[test]
fn a_derivative_must_keep_the_old_models_answers() {
    let desk = Desk::new();
    let report = desk.report(&format!("augment {SMALL} --out run"));
    desk.ok("export run --to mutants");
    // The gate needs nothing but the run folder, wherever that is.
    std::fs::rename(desk.path("run"), desk.path("moved")).unwrap();
    ["lenet5.onnx", "weak.npz"]
        .iter()
        .for_each(|name| std::fs::remove_file(desk.path(name)).unwrap());
    assert!(verify(&desk, "moved --model mutants/placebo-1/0.onnx").0);

    let gained = |mutant: &&mutaug::report::MutantReport| {
        (mutant.role, mutant.before, mutant.after)
            == (Role::HeldOut, Verdict::Survived, Verdict::Killed)
    };
    let id = &report.mutants.iter().find(gained).unwrap().id;
    let (passed, verdict) = verify(
        &desk,
        &format!("moved --model mutants/{id}/0.onnx --junit out/j.xml --markdown out/s.md"),
    );
    assert!(
        !passed && verdict["groups"][0]["failed"] == 0 && verdict["groups"][1]["failed"] != 0,
        "{verdict}"
    );
    assert!(
        verdict["resembles"][0]["overlap"] == 1.0 && verdict["failures"][0]["file"].is_string()
    );
    assert!(desk.text("out/j.xml").contains(r#"tests="2" failures="1""#));
    assert!(
        desk.text("out/j.xml")
            .lines()
            .filter(|line| line.contains("<test"))
            .all(|line| line.contains(" time=\""))
    );
    assert!(
        desk.text("out/s.md")
            .contains("A retrained model needs --healthy")
    );
}

#[test]
fn a_retraining_is_held_to_the_spread_of_healthy_ones() {
    let desk = Desk::with_training();
    desk.report(
        "augment --model small.onnx --tests easy.npz --max-mutants 40 --placebos 0 --out post",
    );
    desk.report(&format!(
        "augment {TRAINED} --operators TRD --instances 12 --placebos 0 --out pre"
    ));
    (0..10).for_each(|seed| {
        desk.train(
            &format!("healthy/{seed}.onnx"),
            &format!("--seed {}", 500 + seed),
        )
    });
    desk.train("starved.onnx", "--train-size 400");
    let passes = |flags: &str| {
        (0..10)
            .filter(|seed| verify(&desk, &format!("{flags} --model healthy/{seed}.onnx")).0)
            .count()
    };
    assert!(passes("post") <= 2, "borderline images suit one model only");
    assert!(passes("post --healthy healthy") >= 9 && passes("pre") >= 9);
    let (passed, verdict) = verify(&desk, "pre --model starved.onnx");
    assert!(
        !passed && verdict["healthy_models"] == 12 && verdict["resembles"][0]["operator"] == "TRD",
        "{verdict}"
    );
    desk.refuses(
        "verify pre --model small.onnx --healthy .",
        2,
        &["at least 3 healthy models"],
    );
}

#[test]
fn models_whose_outputs_tie_or_are_not_finite_fail() {
    let desk = Desk::new();
    desk.report(&format!("score {SMALL} --out run"));
    let softmax = |factor: f32| Net::lenet().times(factor).then("Softmax", &[]);
    let cases = [
        (softmax(1e-5), true),
        (softmax(1e-12), false),
        (softmax(1e-6).in_float16(), false),
        (Net::lenet().times(1e-12).then("LogSoftmax", &[]), false),
        (Net::lenet().times(1e5).in_float16(), false),
        (Net::lenet().nan_above(-1e3), false),
    ];
    for (nth, (net, is_sound)) in cases.into_iter().enumerate() {
        desk.write("next.onnx", net.bytes());
        assert_eq!(
            verify(&desk, "run --model next.onnx").0,
            is_sound,
            "case {nth}"
        );
    }
}

#[test]
fn a_softmax_of_one_output_is_judged_as_the_constant_that_it_is() {
    let desk = Desk::new();
    let digits = desk.set("weak.npz");
    let images = Vec::from_iter((0..digits.len()).map(|index| digits.image(index).unwrap()));
    let is_two = digits
        .labels()
        .iter()
        .map(|label| Label::Class(usize::from(label.class() == Some(2))));
    Dataset::from_images(images, is_two.collect())
        .unwrap()
        .save(&desk.path("binary.npz"), None)
        .unwrap();
    let logit = || {
        Net::lenet()
            .then("Softmax", &[])
            .selecting(&[2])
            .plus(&[-0.5])
    };
    desk.write("binary.onnx", logit().then("Sigmoid", &[]).bytes());
    desk.write("constant.onnx", logit().then("Softmax", &[]).bytes());
    desk.report(
        "score --model binary.onnx --tests binary.npz --max-mutants 4 --placebos 0 --out run",
    );
    assert!(
        verify(&desk, "run --model binary.onnx").0 && !verify(&desk, "run --model constant.onnx").0
    );
}

#[test]
fn being_borderline_excuses_only_a_small_move() {
    let desk = Desk::new();
    let digits = desk.set("weak.npz");
    let images = Vec::from_iter((0..40).map(|index| digits.image(index).unwrap()));
    let save = |name: &str, target: &dyn Fn(usize) -> f32| {
        let labels = (0..images.len())
            .map(|index| Label::Target(target(index)))
            .collect();
        Dataset::from_images(images.clone(), labels)
            .unwrap()
            .save(&desk.path(name), None)
            .unwrap();
    };
    // Rounding to 16 bits moves 2001 by 1 or by 7, so the noise is 14.
    desk.write("year.onnx", Net::lenet().near(2001.0).bytes());
    save("half.npz", &|index| {
        if index % 2 == 0 { 2001.0 } else { 2099.0 }
    });
    save("all.npz", &|_| 2099.0);
    let score = |set: &str, tolerance: u32| {
        format!(
            "score --model year.onnx --tests {set}.npz --tolerance {tolerance} --max-mutants 4 --placebos 0 --out {set}"
        )
    };
    desk.refuses_untouched(&score("half", 1), &["--tolerance 1", "rounding noise"]);
    desk.report(&score("half", 100));
    desk.refuses(
        "verify half --model year.onnx --tolerance 1",
        2,
        &["--tolerance 1", "rounding noise"],
    );
    for (answer, is_excused) in [(1998.5, true), (1950.0, false)] {
        desk.write("next.onnx", Net::lenet().near(answer).bytes());
        assert_eq!(
            verify(&desk, "half --model next.onnx").0,
            is_excused,
            "{answer}"
        );
    }

    desk.report(&score("all", 100));
    desk.refuses_untouched(
        "verify all --model year.onnx --junit verdict.xml",
        &["cannot fail"],
    );
    desk.write("nan.onnx", Net::lenet().near(2001.0).nan_above(0.0).bytes());
    assert_eq!(
        verify(&desk, "all --model nan.onnx").1["groups"][0]["non_finite"],
        40
    );
}

#[test]
fn healthy_models_cannot_make_the_gate_vacuous() {
    let desk = Desk::new();
    desk.report(&format!(
        "augment {} --out run",
        SMALL.replace("--max-new 6", "--max-new 3")
    ));
    for class in 0..3 {
        let means = std::array::from_fn(|other| if other % 3 == class { 2.0 } else { 0.0 });
        desk.write(
            &format!("healthy/{class}.onnx"),
            Net::lenet().with_batch_norm(means).bytes(),
        );
    }
    let (passed, verdict) = verify(
        &desk,
        "run --model lenet5.onnx --healthy healthy --junit verdict.xml",
    );
    let [original, generated] = [0, 1].map(|nth| &verdict["groups"][nth]);
    assert!(
        passed && original["untested"] == false && generated["untested"] == true,
        "{verdict}"
    );
    assert!(generated["allowed"] == 3 && desk.text("verdict.xml").contains("<skipped"));

    // One NaN fails, though the limit allows a few wrong answers.
    desk.ok("check --model lenet5.onnx --tests weak.npz --save-outputs outputs.npy");
    let outputs = std::fs::read(desk.path("outputs.npy")).unwrap();
    let values = outputs[outputs.len() - 300 * 10 * 4..]
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes));
    desk.write(
        "once.onnx",
        Net::lenet()
            .nan_above(values.fold(0.0, f32::max) - 1e-3)
            .bytes(),
    );
    let (passed, verdict) = verify(&desk, "run --model once.onnx --healthy healthy");
    let original = &verdict["groups"][0];
    assert!(
        !passed && original["non_finite"] == 1 && original["allowed"].as_u64() >= Some(1),
        "{verdict}"
    );

    for broken in [
        Net::lenet().times(0.0),
        Net::lenet().nan_above(-1e3),
        Net::lenet().selecting(&[1, 0, 2, 3, 4, 5, 6, 7, 8, 9]),
    ] {
        desk.write("healthy/broken.onnx", broken.bytes());
        for line in [
            "verify run --model lenet5.onnx",
            &format!("augment {SMALL} --out other"),
        ] {
            desk.refuses_untouched(
                &format!("{line} --healthy healthy"),
                &["broken.onnx", "no healthy model"],
            );
        }
    }

    std::fs::remove_file(desk.path("healthy/broken.onnx")).unwrap();
    desk.set("weak.npz")
        .subset(&[0])
        .save(&desk.path("one.npz"), None)
        .unwrap();
    desk.report(
        "score --model lenet5.onnx --tests one.npz --max-mutants 4 --placebos 0 --out tiny",
    );
    desk.refuses(
        "verify tiny --model lenet5.onnx --healthy healthy",
        2,
        &["healthy", "cannot fail"],
    );
}
