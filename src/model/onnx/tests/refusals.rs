//! Models that must be refused, with their cause and without a panic.

use std::fs;
use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{
    AttributeProto, Sketch, TensorProto, assert_refused, convnet, outputs, port, random,
    recurrent_net, shuffler,
};
use crate::engine::Engine;
use crate::model::onnx::proto::{EntryProto, NodeProto};
use crate::model::onnx::{ReadOptions, limits, ports, read, read_bytes, write};

#[test]
fn all_unsupported_operators_are_listed_at_once() {
    let sketch = Sketch::new(&[1, 3])
        .node("a = TopK x")
        .node("b = Einsum a")
        .node("y = TopK b");
    sketch.is_refused("unsupported operators: Einsum, TopK;");
}

#[test]
fn unknown_attributes_and_inputs_are_refused() {
    let relu = Sketch::new(&[1, 3]).node("y = Relu x");
    relu.with(AttributeProto::int("leak", 1))
        .is_refused("node \"y\" (Relu): the attribute \"leak\" is not supported");
    Sketch::new(&[1, 3])
        .node("y = Elu x")
        .with(AttributeProto::int("alpha", 1))
        .is_refused("must be of type Float");
    Sketch::new(&[1, 3])
        .node("y = Relu x x")
        .is_refused("its input \"x\" is not supported");
}

#[test]
fn one_of_several_outputs_must_be_chosen() {
    let mut sketch = Sketch::new(&[1, 3])
        .node("y = Relu x")
        .node("label = ArgMax y");
    sketch
        .graph
        .output
        .push(ports::declare(&port("label", &[1])));
    let choose = |name: &str| {
        sketch.read_with(&ReadOptions {
            output: Some(name.into()),
            image: None,
        })
    };
    sketch.is_refused("[\"y\", \"label\"]; choose one with --output");
    assert_refused(choose("z"), "no output \"z\"");
    assert_eq!(choose("y").unwrap().output.name, "y");
}

#[test]
fn malformed_graphs_are_refused() {
    let start = || Sketch::new(&[1, 3]).weights("w", &[4, 2]);
    start()
        .node("y = MatMul x w")
        .is_refused("[1, 3] and [4, 2] cannot be multiplied");
    start()
        .node("y = Add x z")
        .node("z = Relu y")
        .is_refused("cycle");
    start()
        .node("y = Add x z")
        .is_refused("\"z\" is not defined");
    start()
        .node("y = Relu x")
        .node("y = Abs x")
        .is_refused("defined twice");
    start()
        .node("y = Shape x")
        .is_refused("does not depend on the image");
    Sketch::new(&[1, 3, 0, 0])
        .node("y = Relu x")
        .is_refused("axis 2 of the input \"x\" has no fixed length");
    Sketch {
        opset: 6,
        ..convnet(1)
    }
    .is_refused("opset 6");
}

#[test]
fn a_fixed_batch_whose_images_interact_is_refused() {
    let start = || Sketch::new(&[4, 1, 2, 2]).weights("each", &[4, 1, 1, 1]);
    start()
        .node("y = Softmax x")
        .with(AttributeProto::int("axis", 0))
        .is_refused("the batch is fixed at 4");
    start()
        .node("y = Add x each")
        .is_refused("the batch is fixed at 4");
}

#[test]
fn weights_that_are_not_finite_are_refused() {
    for value in [f32::NAN, f32::INFINITY] {
        let weights = TensorProto::floats("w", &[1.0, value], &[2, 1]);
        Sketch::new(&[1, 2])
            .tensor(weights)
            .node("y = MatMul x w")
            .is_refused("tensor \"w\": value 1 is");
        Sketch::new(&[1, 2])
            .number("w", value)
            .node("y = Mul x w")
            .is_refused("must be finite");
    }
}

#[test]
fn sizes_over_the_limits_are_refused() {
    let claimed = |dims| TensorProto {
        dims,
        ..TensorProto::floats("w", &[1.0], &[1])
    };
    Sketch::new(&[1, 1])
        .tensor(claimed(vec![1 << 40, 1 << 40]))
        .node("y = Add x w")
        .is_refused("over the limit");
    Sketch::new(&[1, 1])
        .tensor(claimed(vec![1 << 27]))
        .node("y = Add x w")
        .is_refused("4 bytes do not fill");
    Sketch::new(&[1, 3, 1 << 20, 1 << 20])
        .node("y = Relu x")
        .is_refused("over the limit");
    Sketch::new(&[1; 8]).node("y = Relu x").is_refused("8 axes");
    let filled = Sketch::new(&[1, 1])
        .ints("shape", &[1 << 14, 1 << 13])
        .node("zeros = ConstantOfShape shape");
    filled
        .node("y = Add x zeros")
        .is_refused("constants computed from this file");
    let mut crowded = convnet(1);
    crowded
        .graph
        .node
        .resize(limits::NODES + 1, NodeProto::default());
    crowded.is_refused("200000 nodes");
}

#[test]
fn external_weights_stay_in_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    fs::create_dir(&folder).unwrap();
    let values = [0.0f32, 2.0, 3.0].map(f32::to_le_bytes).concat();
    fs::write(folder.join("inside.bin"), &values).unwrap();
    fs::write(root.path().join("outside.bin"), &values).unwrap();
    let sketch = |location: &str, offset: &str| {
        let entries = [("location", location), ("offset", offset)];
        let external_data = entries
            .map(|(key, value)| EntryProto {
                key: key.into(),
                value: value.into(),
            })
            .into();
        let weights = TensorProto {
            external_data,
            data_location: 1,
            ..TensorProto::floats("w", &[], &[2])
        };
        Sketch::new(&[1, 2]).tensor(weights).node("y = Mul x w")
    };
    let load = |location: &str, offset: &str| {
        fs::write(folder.join("m.onnx"), sketch(location, offset).bytes()).unwrap();
        read(&folder.join("m.onnx"), &ReadOptions::default())
    };
    assert_eq!(
        outputs(&Engine::Cpu, &load("inside.bin", "4").unwrap(), &[1.0, 1.0]),
        [2.0, 3.0]
    );
    assert_refused(load("inside.bin", "8"), "too short");
    assert_refused(load("absent.bin", "0"), "must be beside the model");
    assert_refused(load("../outside.bin", "0"), "outside the model's folder");
    assert_refused(
        load(root.path().join("outside.bin").to_str().unwrap(), "0"),
        "outside the model's folder",
    );
    sketch("inside.bin", "0").is_refused("in memory");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../outside.bin", folder.join("link.bin")).unwrap();
        assert_refused(load("link.bin", "0"), "outside the model's folder");
    }
}

#[test]
fn a_file_that_is_missing_or_cut_short_is_refused() {
    let (bytes, name, options) = (
        convnet(1).bytes(),
        Path::new("absent.onnx"),
        ReadOptions::default(),
    );
    assert_refused(read(name, &options), "cannot read");
    assert_refused(
        read_bytes(
            b"version https://git-lfs.github.com/spec/v1",
            name,
            &options,
        ),
        "git lfs pull",
    );
    (0..bytes.len()).for_each(|length| {
        assert_refused(read_bytes(&bytes[..length], name, &options), "cut short")
    });
}

#[test]
fn a_damaged_file_is_refused_or_runs() {
    let files = [
        convnet(0),
        convnet(2),
        shuffler(),
        recurrent_net("LSTM"),
        recurrent_net("GRU"),
    ]
    .map(|sketch| sketch.bytes());
    let (mut rng, mut accepted) = (Pcg64Mcg::seed_from_u64(0), 0);
    for _ in 0..10_000 {
        let mut bytes = files.choose(&mut rng).unwrap().clone();
        for _ in 0..rng.random_range(1..=2) {
            let at = rng.random_range(0..bytes.len());
            bytes[at] = if rng.random() {
                rng.random_range(0..6)
            } else {
                rng.random()
            };
        }
        if let Ok(model) = read_bytes(&bytes, Path::new("damaged.onnx"), &ReadOptions::default()) {
            let ensemble = Engine::Cpu
                .load(std::slice::from_ref(&model.graph))
                .unwrap();
            ensemble
                .input_gradients(&random(model.graph.input_size(), 0), &|_, _, gradient| {
                    gradient.fill(1.0)
                })
                .unwrap();
            write(&model).unwrap();
            accepted += 1;
        }
    }
    assert!((1000..9000).contains(&accepted), "{accepted}");
}
