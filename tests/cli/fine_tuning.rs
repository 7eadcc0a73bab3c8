//! Runs that freeze most of the model, and train the rest again.

use crate::support::{TestDir, assert_same_verdicts, pre_training};

const FINE_TUNED: &str = "--model small.onnx --tests easy.npz --train train.npz --train-size 300";

#[test]
fn the_reported_gate_rates_are_those_of_verify() {
    let dir = TestDir::with_training();
    let flags = format!("{FINE_TUNED} --operators TLN --instances 8 --placebos 1 --graded 0");
    let report = dir.report(&format!("augment {flags} --retrain head --out run"));
    let scores = pre_training(&report);
    assert!(scores.healthy_pass_rate > Some(0.85), "{scores:?}");
    assert!(report.operators[0].mildest_caught.is_some());
    assert!(report.to_string().contains("Label noise of "), "{report}");
    assert!(dir.text("run/report.html").contains("Label noise of "));

    let mutants = report.mutants.iter();
    let mut rated = Vec::from_iter(mutants.filter(|mutant| mutant.gate_after.is_some()));
    let doubt = |share: Option<f64>| (share.unwrap() - 0.5).abs();
    rated.sort_by(|a, b| doubt(a.gate_after).total_cmp(&doubt(b.gate_after)));
    let id = &rated[0].id;
    dir.ok(&format!("export run --to exported --mutant {id}"));
    let verify = |judge| format!("verify run --model exported/{id}/{judge}.onnx --device cpu");
    let failed = (0..8).filter(|&judge| dir.run(&verify(judge)).code == Some(1));
    assert_eq!(Some(failed.count() as f64 / 8.0), rated[0].gate_after);

    // The saved recipe says all that the flag did.
    let line = format!("augment {flags} --recipe run/recipe.toml --cache run/cache --out again");
    let again = dir.report(&line);
    assert_same_verdicts(&report, &again);
    assert_eq!(again.trained, 0);
}

#[test]
fn train_writes_the_whole_model_with_a_new_head() {
    let dir = TestDir::with_training();
    let line = format!("train {FINE_TUNED} --retrain head --out next.onnx --device cpu");
    assert!(dir.json(&line)["accuracy"].as_f64() > Some(0.95));
    dir.ok("check --model next.onnx --tests easy.npz");
}

#[test]
fn mistakes_name_their_remedy() {
    let dir = TestDir::with_training();
    let score = format!("score {FINE_TUNED} --out run");
    dir.refuses(
        &format!("{score} --retrain layer9"),
        2,
        &["--retrain", "layer9", "dense2"],
    );
    let with_layers = format!("{score} --retrain head --recipe small.toml");
    dir.refuses(&with_layers, 2, &["small.toml", "remove the [[layers]]"]);
    let without_data = "score --model small.onnx --tests easy.npz --retrain head --out run";
    dir.refuses(without_data, 2, &["--retrain needs --train"]);
}
