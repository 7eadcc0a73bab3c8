//! Models that must be refused, with their cause and without a panic.

use std::cell::Cell;
use std::error::Error as StdError;
use std::path::Path;
use std::{fs, io};

use proptest::prelude::{Strategy, any, prop_oneof};
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use prost::DecodeError;

use super::models::{OPEN, TestModel, all_kinds, convnet, port};
use super::support::{assert_refused, input_gradients, outputs, random};
use crate::engine::Engine;
use crate::error::Result;
use crate::model::Model;
use crate::model::onnx::proto::{AttributeProto, EntryProto, NodeProto, TensorProto};
use crate::model::onnx::{ReadOptions, limits, ports, read, read_bytes, write};

fn read_in_memory(bytes: &[u8]) -> Result<Model> {
    read_bytes(bytes, Path::new("test.onnx"), &ReadOptions::default())
}

#[test]
fn all_unsupported_operators_are_listed_at_once() {
    TestModel::new(&[1, 3])
        .node("a = TopK x")
        .node("b = GridSample a")
        .node("y = TopK b")
        .assert_refused("unsupported operators: GridSample, TopK;");
}

#[test]
fn unknown_attributes_and_inputs_are_refused() {
    TestModel::new(&[1, 3])
        .node("y = Relu x")
        .with(AttributeProto::int("leak", 1))
        .assert_refused("node \"y\" (Relu): the attribute \"leak\" is not supported");
    TestModel::new(&[1, 3])
        .node("y = Elu x")
        .with(AttributeProto::int("alpha", 1))
        .assert_refused("must be of type Float");
    TestModel::new(&[1, 3])
        .node("y = Relu x x")
        .assert_refused("its input \"x\" is not supported");
}

fn choosing(output: &str) -> ReadOptions {
    ReadOptions {
        output: Some(output.into()),
        ..ReadOptions::default()
    }
}

#[test]
fn one_of_several_outputs_must_be_chosen() {
    let mut file = TestModel::new(&[1, 3])
        .node("y = Relu x")
        .node("label = ArgMax y");
    file.graph.output.push(ports::declare(&port("label", &[1])));
    file.assert_refused("[\"y\", \"label\"]; choose one with --output");
    assert_refused(file.read_with(&choosing("z")), "no output \"z\"");
    assert_eq!(file.read_with(&choosing("y")).unwrap().output.name, "y");
}

#[test]
fn malformed_graphs_are_refused() {
    let cases: [(&[&str], &str); 5] = [
        (
            &["y = MatMul x w"],
            "[1, 3] and [4, 2] cannot be multiplied",
        ),
        (&["y = Add x z", "z = Relu y"], "cycle"),
        (&["y = Add x z"], "\"z\" is not defined"),
        (&["y = Relu x", "y = Abs x"], "defined twice"),
        (&["y = Shape x"], "does not depend on the image"),
    ];
    for (lines, cause) in cases {
        let mut file = TestModel::new(&[1, 3]).weights("w", &[4, 2]);
        for line in lines {
            file = file.node(line);
        }
        file.assert_refused(cause);
    }
    TestModel::new(&[1, 3, OPEN, OPEN])
        .node("y = Relu x")
        .assert_refused("axis 2 of the input \"x\" has no fixed length");

    let mut too_old = convnet(1);
    too_old.opset = 6;
    too_old.assert_refused("opset 6");
}

#[test]
fn a_fixed_batch_whose_images_interact_is_refused() {
    TestModel::new(&[4, 1, 2, 2])
        .node("y = Softmax x")
        .with(AttributeProto::int("axis", 0))
        .assert_refused("the batch is fixed at 4");
    TestModel::new(&[4, 1, 2, 2])
        .weights("each", &[4, 1, 1, 1])
        .node("y = Add x each")
        .assert_refused("the batch is fixed at 4");
}

#[test]
fn weights_that_are_not_finite_are_refused() {
    for value in [f32::NAN, f32::INFINITY] {
        TestModel::new(&[1, 2])
            .tensor(TensorProto::floats("w", &[1.0, value], &[2, 1]))
            .node("y = MatMul x w")
            .assert_refused("tensor \"w\": value 1 is");
        TestModel::new(&[1, 2])
            .number("w", value)
            .node("y = Mul x w")
            .assert_refused("must be finite");
    }
}

/// A model with a tensor that holds one value but claims to have these lengths.
fn claiming_shape(dims: &[i64]) -> TestModel {
    let mut weights = TensorProto::floats("w", &[1.0], &[1]);
    weights.dims = dims.to_vec();
    TestModel::new(&[1, 1]).tensor(weights).node("y = Add x w")
}

#[test]
fn sizes_over_the_limits_are_refused() {
    claiming_shape(&[1 << 40, 1 << 40]).assert_refused("over the limit");
    claiming_shape(&[1 << 27]).assert_refused("4 bytes do not fill");
    TestModel::new(&[1, 3, 1 << 20, 1 << 20])
        .node("y = Relu x")
        .assert_refused("over the limit");
    TestModel::new(&[1; 8])
        .node("y = Relu x")
        .assert_refused("8 axes");
    TestModel::new(&[1, 1])
        .ints("shape", &[1 << 14, 1 << 13])
        .node("zeros = ConstantOfShape shape")
        .node("y = Add x zeros")
        .assert_refused("constants computed from this file");

    let mut too_many_nodes = convnet(1);
    let nodes = &mut too_many_nodes.graph.node;
    nodes.resize(limits::MAX_NODES + 1, NodeProto::default());
    too_many_nodes.assert_refused("200000 nodes");
}

/// A model that multiplies by two weights, which lie `offset` bytes into the file at `location`.
fn with_external_weights(location: &str, offset: usize) -> TestModel {
    let mut weights = TensorProto::floats("w", &[], &[2]);
    weights.data_location = TensorProto::EXTERNAL;
    weights.external_data = vec![
        EntryProto {
            key: "location".into(),
            value: location.into(),
        },
        EntryProto {
            key: "offset".into(),
            value: offset.to_string(),
        },
    ];
    TestModel::new(&[1, 2]).tensor(weights).node("y = Mul x w")
}

/// Saves such a model in `folder`, and reads it from there.
fn read_external(folder: &Path, location: &str, offset: usize) -> Result<Model> {
    let path = folder.join("m.onnx");
    fs::write(&path, with_external_weights(location, offset).bytes()).unwrap();
    read(&path, &ReadOptions::default())
}

#[test]
fn external_weights_stay_in_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    let outside = root.path().join("outside.bin");
    fs::create_dir(&folder).unwrap();
    let values = [0.0f32, 2.0, 3.0].map(f32::to_le_bytes).concat();
    fs::write(folder.join("inside.bin"), &values).unwrap();
    fs::write(&outside, &values).unwrap();

    let model = read_external(&folder, "inside.bin", 4).unwrap();
    assert_eq!(outputs(&model, &[1.0, 1.0]), [2.0, 3.0]);
    assert_refused(read_external(&folder, "inside.bin", 8), "too short");
    assert_refused(
        read_external(&folder, "absent.bin", 0),
        "must be beside the model",
    );
    with_external_weights("inside.bin", 0).assert_refused("in memory");

    let cause = "outside the model's folder";
    assert_refused(read_external(&folder, "../outside.bin", 0), cause);
    assert_refused(read_external(&folder, outside.to_str().unwrap(), 0), cause);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../outside.bin", folder.join("link.bin")).unwrap();
        assert_refused(read_external(&folder, "link.bin", 0), cause);
    }
}

#[test]
fn a_file_that_is_missing_or_cut_short_is_refused() {
    let missing = read(Path::new("absent.onnx"), &ReadOptions::default());
    assert_refused(missing, "cannot read");
    let pointer = b"version https://git-lfs.github.com/spec/v1";
    assert_refused(read_in_memory(pointer), "git lfs pull");
    let bytes = convnet(1).bytes();
    for length in 0..bytes.len() {
        assert_refused(read_in_memory(&bytes[..length]), "cut short");
    }
}

/// Whether the chain of sources behind a refusal ends in an error of type `T`.
fn is_caused_by<T: StdError + 'static>(result: Result<Model>) -> bool {
    let refusal = result.unwrap_err();
    let mut cause: &dyn StdError = &refusal;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.is::<T>()
}

#[test]
fn a_refusal_keeps_the_error_that_caused_it() {
    let folder = tempfile::tempdir().unwrap();
    let missing_model = read(&folder.path().join("absent.onnx"), &ReadOptions::default());
    assert!(is_caused_by::<io::Error>(missing_model));
    let missing_weights = read_external(folder.path(), "absent.bin", 0);
    assert!(is_caused_by::<io::Error>(missing_weights));
    let bytes = convnet(1).bytes();
    let cut_short = read_in_memory(&bytes[..bytes.len() / 2]);
    assert!(is_caused_by::<DecodeError>(cut_short));
}

/// A valid file with one or two of its bytes replaced.
fn damaged_files() -> impl Strategy<Value = Vec<u8>> {
    let files: Vec<_> = all_kinds().iter().map(TestModel::bytes).collect();
    // A small byte is often a valid length, axis or type, so the damage gets past the decoder.
    let byte = prop_oneof![0..6u8, any::<u8>()];
    let changes = proptest::collection::vec((any::<Index>(), byte), 1..=2);
    (select(files), changes).prop_map(|(mut bytes, changes)| {
        for (position, byte) in changes {
            *position.get_mut(&mut bytes) = byte;
        }
        bytes
    })
}

#[test]
fn a_damaged_file_is_refused_or_runs() {
    // The files are tiny, and most of their bytes should be hit.
    let mut runner = TestRunner::new(Config {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    });
    let accepted = Cell::new(0);
    let result = runner.run(&damaged_files(), |bytes| {
        if let Ok(model) = read_in_memory(&bytes) {
            let image = random(model.graph.input_size(), 0);
            let by_logits = vec![1.0; model.graph.output_size()];
            input_gradients(&Engine::cpu(), &model, &image, &by_logits);
            write(&model).unwrap();
            accepted.set(accepted.get() + 1);
        }
        Ok(())
    });
    result.unwrap();
    // Unless both outcomes are common, the test shows little.
    let accepted = accepted.get();
    assert!((1000..9000).contains(&accepted), "{accepted}");
}
