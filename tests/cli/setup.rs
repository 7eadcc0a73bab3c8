//! Models as exporters leave them, their own config files, and set-ups that are wrong.

use mutaug_datasets::{Image, Label};
use serde_json::json;

use crate::models::{Net, Operand};
use crate::support::{TestDir, part_of, scored_on, small_on};

/// Holds binary.npz, with four times as many ones as zeros.
fn with_zeros_and_ones() -> TestDir {
    let dir = TestDir::new();
    let weak = dir.set("weak.npz");
    let digits = dir.set("digits.npz");
    let of_class = |set: &mutaug_datasets::Dataset, class, count| {
        let own = (0..set.len()).filter(|&test| set.labels()[test] == Label::Class(class));
        Vec::from_iter(own.take(count).map(|test| set.image(test).unwrap()))
    };
    let images = [of_class(&weak, 0, 6), of_class(&digits, 1, 24)].concat();
    let labels = (0..30).map(|test| Label::Class(usize::from(test >= 6)));
    dir.save_images("binary.npz", images, labels.collect());
    dir
}

/// The logit of a one against a zero.
fn one_or_zero() -> Net {
    let difference = Operand::Floats(&[-0.2, 0.2], &[2, 1]);
    Net::lenet()
        .selecting(&[0, 1])
        .then("MatMul", &[difference])
}

fn number(value: &f32) -> Operand<'_> {
    Operand::Floats(std::slice::from_ref(value), &[])
}

#[test]
fn a_probability_is_cut_at_a_half_however_it_is_made() {
    let dir = with_zeros_and_ones();
    let sigmoid = || one_or_zero().then("Sigmoid", &[]);
    let step = 1.0 / 255.0;
    let quantised = sigmoid().then("QuantizeLinear", &[number(&step)]);
    let by_hand = one_or_zero().then("Neg", &[]).then("Exp", &[]).plus(&[1.0]);
    let models = [
        (
            sigmoid().then("Clip", &[number(&1e-4), number(&0.9999)]),
            "sigmoid",
        ),
        (
            quantised.then("DequantizeLinear", &[number(&step)]),
            "sigmoid",
        ),
        (by_hand.then("Reciprocal", &[]), "probabilities"),
        (one_or_zero().then("HardSigmoid", &[]), "probabilities"),
    ];
    for (net, kind) in models {
        dir.write("m.onnx", net.bytes());
        let check = dir.json("check --model m.onnx --tests binary.npz");
        assert_eq!(check["model"]["accuracy"], 1.0);
        assert_eq!(
            (&check["output_kind"], &check["threshold"]),
            (&json!(kind), &json!(0.5))
        );
    }
}

#[test]
fn the_user_settles_the_kind_and_the_threshold() {
    let dir = with_zeros_and_ones();
    let check = "check --model m.onnx --tests binary.npz";
    dir.write("m.onnx", one_or_zero().plus(&[40.0]).bytes());
    dir.refuses(check, 3, &["every test the same class", "--threshold"]);
    dir.refuses(
        &format!("{check} --output-kind probabilities"),
        2,
        &["m.onnx", "no probability"],
    );
    assert_eq!(
        dir.json(&format!("{check} --threshold 40"))["model"]["accuracy"],
        1.0
    );

    // The logit 3 is the probability 0.9526.
    dir.write(
        "m.onnx",
        one_or_zero().plus(&[3.0]).then("Sigmoid", &[]).bytes(),
    );
    let flags = "--threshold 0.9526 --placebos 0 --max-mutants 12 --max-new 4";
    let report = dir.report(&format!(
        "augment --model m.onnx --tests binary.npz --out run {flags}"
    ));
    assert_eq!(report.model.accuracy, 1.0);
    assert_eq!(dir.json("verify run --model m.onnx")["failures"], json!([]));
}

#[test]
fn one_answer_on_an_unbalanced_set_gets_a_remedy_however_few_its_errors() {
    let dir = with_zeros_and_ones();
    let one_zero = dir.set("binary.npz").subset(&Vec::from_iter(5..30));
    dir.save("unbalanced.npz", &one_zero);
    let model = Net::lenet().selecting(&[0, 1]).plus(&[0.0, 3.0]);
    dir.write("m.onnx", model.bytes());
    let check = "check --model m.onnx --tests unbalanced.npz --scale 65025";
    dir.refuses(
        check,
        3,
        &["every test the same class", "With `--scale 255"],
    );
}

#[test]
fn misnumbered_classes_are_refused_with_a_remedy_that_works() {
    let dir = TestDir::new();
    let with_background = Net::lenet().selecting(&[0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    let mut offsets = [0.0; 11];
    offsets[0] = -99.0;
    dir.write("m.onnx", with_background.plus(&offsets).bytes());
    let check = "check --model m.onnx --tests weak.npz";
    dir.refuses(
        check,
        3,
        &["100% if the labels are shifted up", "-1 on the first line"],
    );
    dir.write("c.txt", "-1\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9");
    assert_eq!(
        dir.json(&format!("{check} --classes c.txt"))["model"]["accuracy"],
        1.0
    );

    let as_text = Net::lenet().selecting(&[0, 1, 0, 2, 3, 4, 5, 6, 7, 8, 9]);
    offsets.swap(0, 2);
    dir.write("m.onnx", as_text.plus(&offsets).bytes());
    dir.refuses(
        "check --model m.onnx --tests digits.npz",
        3,
        &["sorted as text"],
    );
}

#[test]
fn check_speaks_up_only_when_other_preprocessing_does_clearly_better() {
    let dir = TestDir::new();
    let check = "check --model lenet5.onnx --tests digits.npz";
    assert!(dir.json(check)["advice"].is_null());
    let dim = dir.ok(&format!("{check} --std 14")).stdout;
    assert!(
        dim.contains("Warning") && dim.contains("With `--scale"),
        "{dim}"
    );
}

#[test]
fn class_names_in_the_models_metadata_give_the_order() {
    let dir = TestDir::new();
    dir.save_named_digits("named");
    let reversed = || Net::lenet().selecting(&[9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
    let names = "{0: 'j', 1: 'i', 2: 'h', 3: 'g', 4: 'f', 5: 'e', 6: 'd', 7: 'c', 8: 'b', 9: 'a'}";
    dir.write("m.onnx", reversed().with_metadata("names", names).bytes());
    let check = dir.json("check --model m.onnx --tests named");
    assert!(check["model"]["accuracy"].as_f64() > Some(0.95));
    assert_eq!(check["sources"]["classes"], "the model");

    // A converter may drop the names, so a run keeps them.
    dir.write("bare.onnx", reversed().bytes());
    dir.report("score --model m.onnx --tests named --max-mutants 4 --out run");
    dir.ok("verify run --model bare.onnx");

    dir.write(
        "m.onnx",
        reversed()
            .with_metadata("names", &names.replace("'c'", "'x'"))
            .bytes(),
    );
    dir.refuses(
        "check --model m.onnx --tests named",
        2,
        &["\"c\"", "metadata"],
    );
}

#[test]
fn a_models_own_files_set_it_up_and_flags_win() {
    let dir = TestDir::new();
    dir.save_named_digits("named");
    let ultralytics = Net::lenet().with_metadata("task", "classify");
    dir.write(
        "yolo.onnx",
        ultralytics.with_metadata("imgsz", "[28, 28]").bytes(),
    );
    let processor = json!({
        "image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 28},
        "crop_pct": 0.9, "resample": 3, "rescale_factor": 1.0 / 255.0, "image_mean": [0.01], "image_std": 0.9,
    });
    dir.write("hub/preprocessor_config.json", processor.to_string());
    let names = serde_json::Map::from_iter(
        (0..)
            .zip('a'..='j')
            .map(|(at, name)| (at.to_string(), json!(name))),
    );
    dir.write("hub/config.json", json!({"id2label": names}).to_string());
    let timm = json!({"pretrained_cfg": {"input_size": [1, 28, 28], "crop_pct": 0.95, "mean": [0.0], "std": [1.1]}});
    dir.write("timm.json", timm.to_string());

    let cases = [
        (
            "hub",
            "resize to 31 with the bicubic filter, crop to 28x28 rounding down, (pixel / 255 - [0.01]) / [0.9]",
        ),
        (
            "hub/config.json --std 1",
            "resize to 31 with the bicubic filter, crop to 28x28 rounding down, (pixel / 255 - [0.01]) / [1.0]",
        ),
        (
            "timm.json",
            "resize to 29, crop to 28x28, (pixel / 255 - [0.0]) / [1.1]",
        ),
        (
            "yolo.onnx",
            "resize to 28, crop to 28x28, (pixel / 255 - [0.0]) / [1.0]",
        ),
    ];
    for (flags, formula) in cases {
        let check = dir.json(&format!(
            "check --model yolo.onnx --tests named --model-config {flags}"
        ));
        assert_eq!(check["preprocessing"], formula);
    }
    let shown = dir
        .ok("check --model yolo.onnx --tests named --model-config hub --std 1")
        .stdout;
    assert!(shown.contains("std from a flag"), "{shown}");
    assert!(shown.contains("classes from hub"), "{shown}");
    let hint = dir.ok("check --model yolo.onnx --tests named").stderr;
    assert!(hint.contains("`--model-config yolo.onnx`"), "{hint}");

    dir.report(&format!(
        "score {} --model-config hub --out run",
        scored_on("named")
    ));
    let config = dir.text("run/config.toml");
    assert!(
        config.contains("resize = 31") && !config.contains("model-config"),
        "{config}"
    );
}

#[test]
fn a_model_that_takes_bytes_gets_them_without_a_flag() {
    let dir = TestDir::new();
    dir.write("m.onnx", Net::lenet().taking_bytes().bytes());
    let check = "check --model m.onnx --tests weak.npz";
    assert_eq!(dir.json(check)["model"]["accuracy"], 1.0);
    dir.refuses(
        &format!("{check} --scale 255"),
        2,
        &["m.onnx", "whole numbers", "--scale 1"],
    );
}

#[test]
fn an_open_channel_axis_is_decided_by_the_model() {
    let dir = TestDir::new();
    let digits = part_of(&dir.set("weak.npz"), 0..30);
    let in_colour: Vec<Image> = (0..30)
        .map(|at| digits.image(at).unwrap().with_channels(3))
        .collect();
    dir.save_images("colour.npz", in_colour, digits.labels().into());
    dir.write("m.onnx", Net::lenet().with_open_axes().bytes());
    let check = dir.json("check --model m.onnx --tests colour.npz");
    assert_eq!(check["input_size"], json!([28, 28, 1]));
    assert_eq!(check["model"]["accuracy"], 1.0);
}

#[test]
fn a_problem_in_the_tests_is_not_blamed_on_open_axes() {
    let dir = TestDir::new();
    dir.write("m.onnx", Net::lenet().with_open_axes().bytes());
    dir.write("empty.npz", "");
    for (tests, cause) in [("absent.npz", "no such file"), ("empty.npz", "is empty")] {
        let check = format!("check --model m.onnx --tests {tests}");
        dir.refuses(&check, 2, &[tests, cause]);
    }
}

#[test]
fn training_rows_are_neither_tests_nor_seeds() {
    let dir = TestDir::new();
    let weak = dir.set("weak.npz");
    let mut list = String::from("path,label,split\n");
    for row in 0..120 {
        dir.write(
            &format!("images/{row}.png"),
            weak.image(row).unwrap().to_png(),
        );
        let split = if row % 2 == 0 { "train" } else { "test" };
        list += &format!("images/{row}.png,{},{split}\n", weak.labels()[row]);
    }
    dir.write("data.csv", list);
    let report = dir.report(&format!(
        "augment {} --split test --out run",
        small_on("data.csv")
    ));
    assert_eq!(report.tests.original, 60);
    assert!(!report.images.is_empty());
    let written = dir.text("run/tests/data.csv");
    assert_eq!(written.matches(",test\n").count(), 60 + report.images.len());
    dir.ok("verify run --model lenet5.onnx");
}

#[test]
fn a_windows_path_between_double_quotes_is_explained() {
    let dir = TestDir::new();
    for path in [r"data\test", r"C:\Users\data", r"data\photos"] {
        dir.write(
            "c.toml",
            format!("model = \"lenet5.onnx\"\ntests = \"{path}\"\n"),
        );
        dir.refuses("check --config c.toml", 2, &["c.toml", "single quotes"]);
    }
}
