//! The release gate.

use mutaug::report::{Role, Verdict};
use serde_json::Value;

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
    ["lenet5.onnx", "weak.npz"].iter().for_each(|name| std::fs::remove_file(desk.path(name)).unwrap());
    assert!(verify(&desk, "moved --model mutants/placebo-1/0.onnx").0);

    let gained = |mutant: &&mutaug::report::MutantReport| {
        (mutant.role, mutant.before, mutant.after) == (Role::HeldOut, Verdict::Survived, Verdict::Killed)
    };
    let id = &report.mutants.iter().find(gained).unwrap().id;
    let (passed, verdict) =
        verify(&desk, &format!("moved --model mutants/{id}/0.onnx --junit out/j.xml --markdown out/s.md"));
    assert!(!passed && verdict["groups"][0]["failed"] == 0 && verdict["groups"][1]["failed"] != 0, "{verdict}");
    assert!(verdict["resembles"][0]["overlap"] == 1.0 && verdict["failures"][0]["file"].is_string());
    assert!(desk.text("out/j.xml").contains(r#"tests="2" failures="1""#));
    assert!(desk.text("out/s.md").contains("A retrained model needs --healthy"));
}

#[test]
fn a_retraining_is_held_to_the_spread_of_healthy_ones() {
    let desk = Desk::with_training();
    desk.report("augment --model small.onnx --tests easy.npz --max-mutants 40 --placebos 0 --out post");
    desk.report(&format!("augment {TRAINED} --operators TRD --instances 12 --placebos 0 --out pre"));
    (0..10).for_each(|seed| desk.train(&format!("healthy/{seed}.onnx"), &format!("--seed {}", 500 + seed)));
    desk.train("starved.onnx", "--train-size 400");
    let passes =
        |flags: &str| (0..10).filter(|seed| verify(&desk, &format!("{flags} --model healthy/{seed}.onnx")).0).count();
    assert!(passes("post") <= 2, "borderline images suit one model only");
    assert!(passes("post --healthy healthy") >= 9 && passes("pre") >= 9);
    let (passed, verdict) = verify(&desk, "pre --model starved.onnx");
    assert!(!passed && verdict["healthy_models"] == 12 && verdict["resembles"][0]["operator"] == "TRD", "{verdict}");
    desk.refuses("verify pre --model small.onnx --healthy .", 2, &["at least 3 healthy models"]);
}
