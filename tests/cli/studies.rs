//! The research commands.

use serde_json::Value;

use crate::support::{TRAINED, TestDir};

/// The tables of a study. It runs twice: the second run must give the same tables, times included,
/// from what the first one kept.
fn study(dir: &TestDir, name: &str, flags: &str) -> Value {
    let line = format!("study {name} {flags} --out {name} --device cpu --json");
    let first = dir.ok(&line).stdout;
    assert_eq!(dir.ok(&line).stdout, first);
    let findings: Value = serde_json::from_str(&first).unwrap();
    assert_eq!(
        findings,
        serde_json::from_str::<Value>(&dir.text(&format!("{name}/{name}.json"))).unwrap()
    );
    let rows = findings["tables"][name].as_array().unwrap().len();
    assert_eq!(
        dir.text(&format!("{name}/{name}.csv")).lines().count(),
        1 + rows
    );
    findings["tables"].clone()
}

fn row<'a>(table: &'a Value, wanted: &[(&str, &str)]) -> &'a Value {
    let mut rows = table.as_array().unwrap().iter();
    rows.find(|row| wanted.iter().all(|(column, value)| row[column] == *value))
        .unwrap_or_else(|| panic!("{wanted:?} in {table}"))
}

/// The value in `column` of the first row that has the `wanted` values.
fn number(table: &Value, wanted: &[(&str, &str)], column: &str) -> f64 {
    row(table, wanted)[column].as_f64().unwrap()
}

fn with_faults() -> TestDir {
    let dir = TestDir::with_training();
    for seed in 0..8 {
        dir.train(&format!("healthy/{seed}.onnx"), &format!("--seed {seed}"));
        dir.train(
            &format!("faults/starved/{seed}.onnx"),
            &format!("--seed {seed} --train-size 700"),
        );
        dir.train(
            &format!("faults/none/{seed}.onnx"),
            &format!("--seed {seed}"),
        );
    }
    dir
}

#[test]
fn a_fault_is_fully_coupled_to_itself_and_not_at_all_to_no_fault() {
    let dir = with_faults();
    let tables = study(
        &dir,
        "realism",
        "--tests digits.npz --healthy healthy --faults faults --mutants faults --operators NEB",
    );
    let table = &tables["realism"];
    for (mutant, fault, expected) in [
        ("starved", "starved", 1.0),
        ("starved", "none", 0.0),
        ("none", "starved", 0.0),
    ] {
        let pair = [("mutant", mutant), ("fault", fault)];
        assert_eq!(number(table, &pair, "coupling"), expected, "{pair:?}");
        assert_eq!(number(table, &pair, "iou"), expected, "{pair:?}");
    }
    let pair = [("mutant", "NEB-dense1-1"), ("fault", "starved")];
    let coupling = number(table, &pair, "coupling");
    let iou = number(table, &pair, "iou");
    assert!(0.0 < iou && iou < coupling && coupling < 1.0);
    assert!(
        dir.text("realism/realism.csv")
            .starts_with("mutant,fault,coupling,iou\n")
    );
    assert!(
        dir.text("realism/realism-iou.svg")
            .contains("post_training NEB")
    );
}

#[test]
fn the_enlarged_set_detects_a_fault_and_not_its_absence() {
    let dir = with_faults();
    dir.report(&format!(
        "augment {TRAINED} --operators TRD --instances 8 --placebos 0 --out run"
    ));
    let tables = study(
        &dir,
        "detection",
        "run --healthy healthy --faults faults --reference digits.npz",
    );
    for set in ["enlarged", "reference"] {
        for (fault, is_detected) in [("starved", true), ("none", false)] {
            let found = row(&tables["detection"], &[("set", set), ("fault", fault)]);
            assert_eq!(found["detected"], is_detected, "{tables}");
        }
    }
}

#[test]
fn a_set_that_one_class_dominates_scores_less_class_by_class() {
    let dir = TestDir::with_training();
    let flags = "--model small.onnx --tests digits.npz --train train.npz --recipe small.toml \
                 --operators NAI,LE";
    let tables = study(
        &dir,
        "balance",
        &format!("{flags} --instances 2 --sample-size 90"),
    );
    for family in ["post_training", "pre_training", "healthy"] {
        let [uniform, heavy] = ["uniform", "heavy"].map(|sampling| {
            let wanted = [("family", family), ("sampling", sampling)];
            number(&tables["summary"], &wanted, "class_wise")
        });
        assert!(0.0 < heavy && heavy < uniform, "{tables}");
    }
    dir.refuses(
        &format!("study balance {flags} --out big"),
        2,
        &["--sample-size 1000", "800 tests of class 0"],
    );
}

#[test]
fn images_for_other_operators_kill_those_left_out() {
    let dir = TestDir::new();
    let tables = study(
        &dir,
        "leave-one-out",
        "--model lenet5.onnx --tests weak.npz --operators NEB,NI,WS --draws 2",
    );
    assert_eq!(tables["summary"].as_array().unwrap().len(), 4);
    assert!(
        row(&tables["summary"], &[("operator", "all")])["share"].as_f64() > Some(0.5),
        "{tables}"
    );
}

/// The post-training scores of a strategy's two repeats.
fn repeats_of(tables: &Value, strategy: &str) -> [f64; 2] {
    let rows = tables["strategies"].as_array().unwrap().iter();
    let scores: Vec<f64> = rows
        .filter(|row| row["family"] == "post_training" && row["strategy"] == strategy)
        .map(|row| row["score"].as_f64().unwrap())
        .collect();
    scores.try_into().unwrap()
}

fn cohens_d([a, b]: [f64; 2], [c, d]: [f64; 2]) -> f64 {
    let pooled_deviation = (((a - b).powi(2) + (c - d).powi(2)) / 4.0).sqrt();
    (a + b - c - d) / 2.0 / pooled_deviation
}

#[test]
fn strategies_are_compared_in_both_families() {
    let dir = TestDir::with_training();
    let flags = "--operators NEB,TRD:50 --instances 6 --max-new 8 \
                 --strategies hybrid,boundary --search-times 1h --repeats 2";
    let tables = study(&dir, "strategies", &format!("{TRAINED} {flags}"));
    assert_eq!(tables["strategies"].as_array().unwrap().len(), 8);
    let hybrid = row(
        &tables["summary"],
        &[("family", "post_training"), ("strategy", "hybrid")],
    );
    let before = row(&tables["curves"], &[("family", "post_training")])["score"].as_f64();
    assert!(hybrid["score"].as_f64() > before, "{tables}");
    assert!(hybrid["healthy_pass_rate"].is_f64(), "{tables}");

    // The program reports at most this, as it must when the repeats do not differ.
    const MAX_EFFECT_SIZE: f64 = 1000.0;
    let effect = cohens_d(
        repeats_of(&tables, "hybrid"),
        repeats_of(&tables, "boundary"),
    );
    let expected = effect.min(MAX_EFFECT_SIZE);
    assert!(expected > 0.0, "{tables}");
    let boundary = [("family", "post_training"), ("strategy", "boundary")];
    let reported = number(&tables["summary"], &boundary, "effect_size");
    assert!((reported - expected).abs() < 1e-9, "{tables}");
    assert!(
        dir.text("strategies/strategies-pre_training-pass-rate.svg")
            .contains("boundary")
    );
}
