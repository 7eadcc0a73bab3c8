//! Import and export against onnxruntime and the ONNX project's node tests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;

use super::agreement::Check;
use super::support::{input_gradients, outputs, random};
use crate::engine::{Device, Engine};
use crate::model::onnx::operators::{MICROSOFT, MICROSOFT_RULES, RULES};
use crate::model::onnx::{ReadOptions, read, write};
use crate::model::{CellKind, Model, Node, Op, Unary};

const SHARED: &str = "../shared";

/// A model that the Python script has made. Its inputs and expected outputs are in a folder that
/// has the case's name.
#[derive(Deserialize)]
struct Case {
    name: String,
    model: PathBuf,
    check: Check,
    image: Option<[usize; 3]>,
    operators: Vec<String>,
}

/// A case that we could read.
struct Imported {
    case: Case,
    model: Model,
    folder: PathBuf,
}

impl Imported {
    fn floats(&self, file_name: &str) -> Vec<f32> {
        let bytes = fs::read(self.folder.join(file_name)).unwrap();
        let (values, _) = bytes.as_chunks();
        values.iter().copied().map(f32::from_le_bytes).collect()
    }

    /// Describes how the outputs that `runner` found differ from those expected, if by too much.
    fn mismatch(&self, runner: &str, found: &[f32]) -> Option<String> {
        let title = format!("{} on {runner}", self.case.name);
        let expected = self.floats("expected.f32");
        if found.len() != expected.len() {
            return Some(format!("{title}: the number of outputs differs"));
        }
        let width = self.model.graph.output_size();
        match self.case.check.compare(found, &expected, width) {
            Ok(disagreement) => {
                println!("{title}: {disagreement:?}");
                None
            }
            Err(disagreement) => Some(format!("{title}: {disagreement:?}")),
        }
    }
}

#[derive(Default)]
struct Results {
    matched: Vec<Imported>,
    refused: Vec<String>,
}

impl Results {
    fn model(&self, name: &str) -> &Model {
        let found = self
            .matched
            .iter()
            .find(|imported| imported.case.name == name);
        &found.unwrap().model
    }

    /// Asserts that a matching case uses each supported operator for which `is_wanted` holds.
    fn assert_covers(&self, is_wanted: impl Fn(&str) -> bool) {
        let mut untested: BTreeSet<_> = operator_names().into_iter().collect();
        untested.retain(|name| is_wanted(name));
        for imported in &self.matched {
            for name in &imported.case.operators {
                untested.remove(name.as_str());
            }
        }
        assert!(untested.is_empty(), "{untested:?}");
    }
}

fn operator_names() -> Vec<String> {
    let standard = RULES.iter().map(|(name, _)| name.to_string());
    let own = MICROSOFT_RULES
        .iter()
        .map(|(name, _)| format!("{MICROSOFT}{name}"));
    standard.chain(own).collect()
}

/// The name of any other operator starts with its domain and a dot.
fn is_standard(operator: &str) -> bool {
    !operator.contains('.') && operator != "SimplifiedLayerNormalization"
}

fn is_statically_quantised(operator: &str) -> bool {
    let name = operator.strip_prefix(MICROSOFT).unwrap_or_default();
    name.starts_with("QLinear") || name.ends_with("uantizeLinear") || name == "QGemm"
}

fn python(arguments: &[&str]) {
    let output = Command::new(env::var("MUTAUG_PYTHON").unwrap_or("python3".into()))
        .arg("tests/python/model_cases.py")
        .args(arguments)
        .env("OMP_NUM_THREADS", "1")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// The cases are kept in the target folder, since exporting them is slow.
fn suite_folder(suite: &str) -> PathBuf {
    let program = env::current_exe().unwrap();
    let profile_folder = program.ancestors().nth(2).unwrap();
    profile_folder.join("model-cases").join(suite)
}

/// Asserts that each case is refused or matches, both on our engine and when written back and run
/// on onnxruntime.
fn run_suite(suite: &str, arguments: &[&str]) -> Results {
    let suite_folder = suite_folder(suite);
    let suite_path = suite_folder.to_str().unwrap();
    python(&[&["make", suite, suite_path], arguments].concat());
    let list = fs::read(suite_folder.join("cases.json")).unwrap();
    let cases: Vec<Case> = serde_json::from_slice(&list).unwrap();

    let mut results = Results::default();
    for case in cases {
        let folder = suite_folder.join(&case.name);
        let written = folder.join("written.onnx");
        let options = ReadOptions {
            image: case.image,
            ..ReadOptions::default()
        };
        match read(&case.model, &options) {
            Ok(model) => {
                fs::write(written, write(&model).unwrap()).unwrap();
                results.matched.push(Imported {
                    case,
                    model,
                    folder,
                });
            }
            Err(error) => {
                println!("{} is refused: {error}", case.name);
                if written.exists() {
                    fs::remove_file(written).unwrap();
                }
                results.refused.push(error.to_string());
            }
        }
    }
    python(&["rerun", suite_path]);

    let mut mismatches = Vec::new();
    for imported in &results.matched {
        let ours = outputs(&imported.model, &imported.floats("inputs.f32"));
        mismatches.extend(imported.mismatch("our engine", &ours));
        mismatches.extend(imported.mismatch("onnxruntime", &imported.floats("rerun.f32")));
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}");
    results
}

/// Like [`run_suite`], for a suite of `count` cases of which none may be refused.
fn all_match(suite: &str, arguments: &[&str], count: usize) -> Results {
    let results = run_suite(suite, arguments);
    assert!(results.refused.is_empty(), "{:#?}", results.refused);
    assert_eq!(results.matched.len(), count);
    results
}

/// Compares our kernels' gradient by the image with the one that burn derives.
fn assert_gradients_agree(name: &str, model: &Model) {
    let inputs = random(2 * model.graph.input_size(), 0);
    let by_logits = random(model.graph.output_size(), 1);
    let burn = Engine::open(Device::Flex).unwrap();
    let ours = input_gradients(&Engine::cpu(), model, &inputs, &by_logits);
    let expected = input_gradients(&burn, model, &inputs, &by_logits);
    assert!(ours.iter().any(|&value| value != 0.0), "{name}");
    let agreement = Check::Range.compare(&ours, &expected, ours.len());
    assert!(agreement.is_ok(), "{name}");
}

fn count_nodes(model: &Model, is_wanted: impl Fn(&Op) -> bool) -> usize {
    let nodes = &model.graph.nodes;
    nodes.iter().filter(|node| is_wanted(&node.op)).count()
}

#[test]
#[ignore = "needs ../shared and Python"]
fn shared_models_match_onnxruntime() {
    let results = all_match("shared", &[SHARED], 12);

    let layers = &results.model("mnist_keras2onnx_lstm").recurrent;
    assert_eq!(layers.len(), 2);
    for layer in layers {
        assert_eq!(layer.kind, CellKind::Lstm);
        assert_eq!(layer.steps.len(), 28);
    }

    let resnet = results.model("cifar_resnet8_fp16");
    let binary_nodes = count_nodes(resnet, |op| matches!(op, Op::Binary(_)));
    assert_eq!(binary_nodes, 3, "only the residual sums");

    let custom = Path::new(SHARED).join("models/custom_operator.onnx");
    let error = read(&custom, &ReadOptions::default()).unwrap_err();
    let cause = "unsupported operators: onnx.brevitas.Quant;";
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
#[ignore = "needs Python"]
fn model_families_match_onnxruntime_by_both_exporters() {
    let results = all_match("families", &[], 29);
    for imported in &results.matched {
        assert_gradients_agree(&imported.case.name, &imported.model);
    }
    for exporter in ["torchscript", "dynamo"] {
        let gru = results.model(&format!("gru_{exporter}"));
        assert_eq!(gru.recurrent.len(), 4);
        let lstm = results.model(&format!("lstm_{exporter}"));
        assert_eq!(lstm.recurrent.len(), 4);
        let vit = results.model(&format!("vit_{exporter}"));
        assert_eq!(count_nodes(vit, |op| *op == Op::Unary(Unary::Gelu)), 2);
    }
}

#[test]
#[ignore = "needs ../shared, Python and Hugging Face"]
fn pretrained_resnet18_matches_onnxruntime() {
    all_match("pretrained", &[SHARED], 2);
}

#[test]
#[ignore = "needs Python"]
fn windows_of_any_geometry_match_onnxruntime() {
    all_match("windows", &[], 240);
}

#[test]
#[ignore = "needs Python"]
fn quantised_models_match_onnxruntime() {
    let results = all_match("quantised", &[], 4);
    results.assert_covers(is_statically_quantised);
}

#[test]
#[ignore = "needs Python"]
fn optimised_and_dynamically_quantised_models_match_onnxruntime() {
    let results = all_match("optimised", &[], 12);
    results.assert_covers(|operator| !is_standard(operator) && !is_statically_quantised(operator));
    for name in ["tokens", "functions", "computed_weights", "dynamic"] {
        assert_gradients_agree(name, results.model(name));
    }
    let has_bias = |node: &&Node| node.op == Op::Dense && node.inputs.len() == 3;
    let nodes = &results.model("dynamic").graph.nodes;
    assert_eq!(nodes.iter().filter(has_bias).count(), 1);
}

#[test]
#[ignore = "needs ../shared and Python"]
fn todays_exports_match_onnxruntime() {
    for imported in &all_match("exports", &[SHARED], 10).matched {
        assert_gradients_agree(&imported.case.name, &imported.model);
    }
}

#[test]
#[ignore = "needs Python"]
fn onnx_node_tests_match_or_are_refused() {
    let names = operator_names();
    let results = run_suite(
        "operators",
        &Vec::from_iter(names.iter().map(String::as_str)),
    );
    println!(
        "{} cases match and {} are refused",
        results.matched.len(),
        results.refused.len()
    );
    results.assert_covers(is_standard);
}
