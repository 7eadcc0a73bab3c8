//! The research commands.

use serde_json::Value;

use crate::support::{Desk, TRAINED};

/// Runs a study twice. The second run must give the same tables, times included, from what the first one kept.
fn study(desk: &Desk, name: &str, flags: &str) -> Value {
    let run = || {
        desk.ok(&format!(
            "study {name} {flags} --out {name} --device cpu --json"
        ))
        .stdout
    };
    let (first, again) = (run(), run());
    assert_eq!(first, again);
    let findings: Value = serde_json::from_str(&first).unwrap();
    assert_eq!(
        findings,
        serde_json::from_str::<Value>(&desk.text(&format!("{name}/{name}.json"))).unwrap()
    );
    let rows = findings["tables"][name].as_array().unwrap().len();
    assert_eq!(
        desk.text(&format!("{name}/{name}.csv")).lines().count(),
        1 + rows
    );
    findings["tables"].clone()
}

fn row<'a>(table: &'a Value, wanted: &[(&str, &str)]) -> &'a Value {
    let mut rows = table.as_array().unwrap().iter();
    rows.find(|row| wanted.iter().all(|(column, value)| row[column] == *value))
        .unwrap_or_else(|| panic!("{wanted:?} in {table}"))
}

fn with_faults() -> Desk {
    let desk = Desk::with_training();
    for seed in 0..8 {
        desk.train(&format!("healthy/{seed}.onnx"), &format!("--seed {seed}"));
        desk.train(
            &format!("faults/starved/{seed}.onnx"),
            &format!("--seed {seed} --train-size 700"),
        );
        desk.train(
            &format!("faults/none/{seed}.onnx"),
            &format!("--seed {seed}"),
        );
    }
    desk
}

#[test]
fn a_fault_is_fully_coupled_to_itself_and_not_at_all_to_no_fault() {
    let desk = with_faults();
    let tables = study(
        &desk,
        "realism",
        "--tests digits.npz --healthy healthy --faults faults --mutants faults --operators NEB",
    );
    let measures = |mutant, fault| {
        ["coupling", "iou"].map(|name| {
            row(&tables["realism"], &[("mutant", mutant), ("fault", fault)])[name]
                .as_f64()
                .unwrap()
        })
    };
    assert_eq!(
        [
            measures("starved", "starved"),
            measures("starved", "none"),
            measures("none", "starved")
        ],
        [[1.0; 2], [0.0; 2], [0.0; 2]]
    );
    let [coupling, iou] = measures("NEB-dense1-1", "starved");
    assert!(0.0 < iou && iou < coupling && coupling < 1.0);
    assert!(
        desk.text("realism/realism.csv")
            .starts_with("mutant,fault,coupling,iou\n")
    );
    assert!(
        desk.text("realism/realism-iou.svg")
            .contains("post_training NEB")
    );
}

#[test]
fn the_enlarged_set_detects_a_fault_and_not_its_absence() {
    let desk = with_faults();
    desk.report(&format!(
        "augment {TRAINED} --operators TRD --instances 8 --placebos 0 --out run"
    ));
    let tables = study(
        &desk,
        "detection",
        "run --healthy healthy --faults faults --reference digits.npz",
    );
    for set in ["enlarged", "reference"] {
        let detected = |fault| {
            row(&tables["detection"], &[("set", set), ("fault", fault)])["detected"] == true
        };
        assert!(detected("starved") && !detected("none"), "{tables}");
    }
}

#[test]
fn a_set_that_one_class_dominates_scores_less_class_by_class() {
    let desk = Desk::with_training();
    let flags = "--model small.onnx --tests digits.npz --train train.npz --recipe small.toml --operators NAI,LE";
    let tables = study(
        &desk,
        "balance",
        &format!("{flags} --instances 2 --sample-size 90"),
    );
    for family in ["post_training", "pre_training", "healthy"] {
        let [uniform, heavy] = ["uniform", "heavy"].map(|sampling| {
            row(
                &tables["summary"],
                &[("family", family), ("sampling", sampling)],
            )["class_wise"]
                .as_f64()
                .unwrap()
        });
        assert!(0.0 < heavy && heavy < uniform, "{tables}");
    }
    desk.refuses(
        &format!("study balance {flags} --out big"),
        2,
        &["--sample-size 1000", "800 tests of class 0"],
    );
}

#[test]
fn images_for_other_operators_kill_those_left_out() {
    let desk = Desk::new();
    let tables = study(
        &desk,
        "leave-one-out",
        "--model lenet5.onnx --tests weak.npz --operators NEB,NI,WS --draws 2",
    );
    assert_eq!(tables["summary"].as_array().unwrap().len(), 4);
    assert!(
        row(&tables["summary"], &[("operator", "all")])["share"].as_f64() > Some(0.5),
        "{tables}"
    );
}

#[test]
fn strategies_are_compared_in_both_families() {
    let desk = Desk::with_training();
    let flags = "--operators NEB,TRD:50 --instances 6 --max-new 8 --strategies hybrid,boundary --search-times 1h --repeats 2";
    let tables = study(&desk, "strategies", &format!("{TRAINED} {flags}"));
    assert_eq!(tables["strategies"].as_array().unwrap().len(), 8);
    let hybrid = row(
        &tables["summary"],
        &[("family", "post_training"), ("strategy", "hybrid")],
    );
    let before = row(&tables["curves"], &[("family", "post_training")])["score"].as_f64();
    assert!(
        hybrid["score"].as_f64() > before && hybrid["healthy_pass_rate"].is_f64(),
        "{tables}"
    );

    // Cohen's d of hybrid over boundary, from the scores of their repeats.
    let scores = |strategy: &str| {
        let rows = tables["strategies"].as_array().unwrap().iter();
        let own =
            rows.filter(|row| row["family"] == "post_training" && row["strategy"] == strategy);
        <[f64; 2]>::try_from(Vec::from_iter(
            own.map(|row| row["score"].as_f64().unwrap()),
        ))
        .unwrap()
    };
    let [[a, b], [c, d]] = ["hybrid", "boundary"].map(scores);
    let deviation = (((a - b).powi(2) + (c - d).powi(2)) / 4.0).sqrt();
    let expected = ((a + b - c - d) / 2.0 / deviation).min(1000.0);
    let boundary = row(
        &tables["summary"],
        &[("family", "post_training"), ("strategy", "boundary")],
    );
    assert!(
        expected > 0.0 && (boundary["effect_size"].as_f64().unwrap() - expected).abs() < 1e-9,
        "{tables}"
    );
    assert!(
        desk.text("strategies/strategies-pre_training-pass-rate.svg")
            .contains("boundary")
    );
}
