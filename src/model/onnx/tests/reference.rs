//! Import and export against onnxruntime and the ONNX project's node tests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;

use super::{outputs, random};
use crate::engine::{Device, Engine};
use crate::model::onnx::operators::RULES;
use crate::model::onnx::{ReadOptions, read, write};
use crate::model::{CellKind, Model, Op, Unary};

const SHARED: &str = "../shared";

#[derive(Deserialize)]
struct Case {
    name: String,
    model: PathBuf,
    check: Check,
    image: Option<[usize; 3]>,
    operators: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Check {
    /// Every output is within 1e-3 of the range of its row.
    Range,
    /// The same for 98% of the outputs, since a value on a rounding boundary may go either way.
    Rounded,
    /// The class is the same for 99% of the images.
    Class,
    /// Every output is within this tolerance, relative if the output is above 1.
    Elements(f32),
}

impl Check {
    /// The figure that is judged, as an error if it fails.
    fn judge(self, found: &[f32], expected: &[f32], width: usize) -> Result<f32, f32> {
        assert_eq!(found.len(), expected.len());
        let rows = found.chunks(width).zip(expected.chunks(width));
        let class = |row: &[f32]| (0..width).max_by(|&a, &b| row[a].total_cmp(&row[b]));
        let errors = rows.clone().flat_map(|(found, expected)| {
            let top = expected.iter().copied().fold(f32::MIN, f32::max);
            let range = top - expected.iter().copied().fold(f32::MAX, f32::min);
            found
                .iter()
                .zip(expected)
                .map(move |(&found, &expected)| match self {
                    _ if found == expected || (found.is_nan() && expected.is_nan()) => 0.0,
                    Self::Elements(_) => ((found - expected) / expected.abs().max(1.0)).abs(),
                    _ => ((found - expected) / range).abs(),
                })
        });
        let worst = errors.clone().max_by(f32::total_cmp).unwrap();
        let (figure, limit) = match self {
            Self::Range => (worst, 1e-3),
            Self::Elements(tolerance) => (worst, tolerance),
            Self::Rounded => (
                1.0 - errors.filter(|&error| error <= 1e-3).count() as f32 / found.len() as f32,
                0.02,
            ),
            Self::Class => (
                rows.clone().filter(|(a, b)| class(a) != class(b)).count() as f32
                    / rows.len() as f32,
                0.01,
            ),
        };
        if figure <= limit {
            Ok(figure)
        } else {
            Err(figure)
        }
    }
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

fn floats(path: &Path) -> Vec<f32> {
    fs::read(path)
        .unwrap()
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes))
        .collect()
}

#[derive(Default)]
struct Results {
    matched: Vec<(Case, Model)>,
    refused: Vec<String>,
}

/// Asserts that each case is refused or matches, both on our engine and when written back and run
/// on onnxruntime. The cases are kept in the target folder, since exporting them is slow.
fn run_suite(suite: &str, arguments: &[&str]) -> Results {
    let folder = env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .join("model-cases")
        .join(suite);
    python(&[&["make", suite, folder.to_str().unwrap()], arguments].concat());
    let cases: Vec<Case> =
        serde_json::from_slice(&fs::read(folder.join("cases.json")).unwrap()).unwrap();

    let (mut results, mut wrong) = (Results::default(), Vec::new());
    let mut judge = |case: &Case, model: &Model, runner: &str, found: &[f32]| {
        let expected = floats(&folder.join(&case.name).join("expected.f32"));
        let verdict = (found.len() == expected.len()).then(|| {
            case.check
                .judge(found, &expected, model.graph.output_size())
        });
        let line = format!("{} on {runner}: {verdict:?}", case.name);
        if matches!(verdict, Some(Ok(_))) {
            println!("{line}")
        } else {
            wrong.push(line)
        }
    };
    for case in cases {
        let written = folder.join(&case.name).join("written.onnx");
        match read(
            &case.model,
            &ReadOptions {
                output: None,
                image: case.image,
            },
        ) {
            Ok(model) => {
                let inputs = floats(&written.with_file_name("inputs.f32"));
                judge(
                    &case,
                    &model,
                    "our engine",
                    &outputs(&Engine::Cpu, &model, &inputs),
                );
                fs::write(written, write(&model).unwrap()).unwrap();
                results.matched.push((case, model));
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
    python(&["rerun", folder.to_str().unwrap()]);
    for (case, model) in &results.matched {
        judge(
            case,
            model,
            "onnxruntime",
            &floats(&folder.join(&case.name).join("rerun.f32")),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    results
}

fn all_match(suite: &str, arguments: &[&str], count: usize) -> Results {
    let results = run_suite(suite, arguments);
    assert!(results.refused.is_empty(), "{:#?}", results.refused);
    assert_eq!(results.matched.len(), count);
    results
}

/// Our kernels' gradient by the image against the one that burn derives.
fn assert_gradients_agree(name: &str, model: &Model) {
    let (inputs, upstream) = (
        random(2 * model.graph.input_size(), 0),
        random(model.graph.output_size(), 1),
    );
    let [ours, burns] = [Engine::Cpu, Engine::open(Device::Flex).unwrap()].map(|engine| {
        let ensemble = engine.load(std::slice::from_ref(&model.graph)).unwrap();
        ensemble
            .input_gradients(&inputs, &|_, _, gradient| {
                gradient.copy_from_slice(&upstream)
            })
            .unwrap()
            .1
    });
    assert!(ours.iter().any(|&value| value != 0.0), "{name}");
    assert!(
        Check::Range.judge(&ours, &burns, ours.len()).is_ok(),
        "{name}"
    );
}

impl Results {
    fn model(&self, name: &str) -> &Model {
        &self
            .matched
            .iter()
            .find(|(case, _)| case.name == name)
            .unwrap()
            .1
    }

    /// The supported operators, standard or not, that no matching case uses.
    fn untested(&self, standard: bool) -> Vec<&'static str> {
        let tested: BTreeSet<_> = self
            .matched
            .iter()
            .flat_map(|(case, _)| &case.operators)
            .map(String::as_str)
            .collect();
        RULES
            .iter()
            .map(|(name, _)| *name)
            .filter(|name| name.contains('.') != standard && !tested.contains(name))
            .collect()
    }
}

#[test]
#[ignore = "needs ../shared and Python"]
fn shared_models_match_onnxruntime() {
    let results = all_match("shared", &[SHARED], 11);
    let layers = &results.model("mnist_keras2onnx_lstm").recurrent;
    assert_eq!(
        Vec::from_iter(layers.iter().map(|layer| (layer.kind, layer.steps.len()))),
        [(CellKind::Lstm, 28); 2]
    );
    let resnet = &results.model("cifar_resnet8_fp16").graph;
    assert_eq!(
        resnet
            .nodes
            .iter()
            .filter(|node| matches!(node.op, Op::Binary(_)))
            .count(),
        3,
        "only the residual sums"
    );

    let error = read(
        &Path::new(SHARED).join("models/custom_operator.onnx"),
        &ReadOptions::default(),
    )
    .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("unsupported operators: onnx.brevitas.Quant;"),
        "{error}"
    );
}

#[test]
#[ignore = "needs Python"]
fn model_families_match_onnxruntime_by_both_exporters() {
    let results = all_match("families", &[], 29);
    results
        .matched
        .iter()
        .for_each(|(case, model)| assert_gradients_agree(&case.name, model));
    for exporter in ["torchscript", "dynamo"] {
        let model = |family: &str| results.model(&format!("{family}_{exporter}"));
        assert_eq!(model("gru").recurrent.len(), 4);
        assert_eq!(model("lstm").recurrent.len(), 4);
        assert_eq!(
            model("vit")
                .graph
                .nodes
                .iter()
                .filter(|node| node.op == Op::Unary(Unary::Gelu))
                .count(),
            2
        );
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
    assert_eq!(all_match("quantised", &[], 4).untested(false), [""; 0]);
}

#[test]
#[ignore = "needs Python"]
fn onnx_node_tests_match_or_are_refused() {
    let results = run_suite(
        "operators",
        &Vec::from_iter(RULES.iter().map(|(name, _)| *name)),
    );
    println!(
        "{} cases match and {} are refused",
        results.matched.len(),
        results.refused.len()
    );
    assert_eq!(results.untested(true), [""; 0]);
}
