//! Each mistake gets its exit code and a message that names the file and the cause.

use mutaug_datasets::{Image, Label, sample};

use crate::support::{SCORED, SMALL, TestDir};

fn save(dir: &TestDir, name: &str, side: usize, labels: &[usize]) {
    let image = Image {
        width: side,
        height: side,
        channels: 1,
        pixels: (0..side * side).map(|at| at as u8).collect(),
    };
    let images = vec![image; labels.len()];
    let labels = labels.iter().copied().map(Label::Class).collect();
    dir.save_images(name, images, labels);
}

#[test]
fn unusable_models_and_sets_exit_with_2_and_leave_nothing_behind() {
    let dir = TestDir::new();
    dir.write("cut.onnx", &sample::LENET5[..200_000]);
    dir.write("text.onnx", "not a model");
    dir.write(
        "cut.npz",
        &std::fs::read(dir.path("weak.npz")).unwrap()[..5000],
    );
    dir.write("empty.npz", "");
    dir.write("nothing/.DS_Store", "");
    save(&dir, "large.npz", 32, &[0, 1]);
    save(&dir, "labels.npz", 28, &[3, 10]);
    let cases = [
        ("missing.onnx", "weak.npz", &["missing.onnx"][..]),
        ("cut.onnx", "weak.npz", &["cut.onnx", "cut short"]),
        ("text.onnx", "weak.npz", &["text.onnx", "ONNX"]),
        ("lenet5.onnx", "missing.npz", &["missing.npz"]),
        ("lenet5.onnx", "cut.npz", &["cut.npz"]),
        ("lenet5.onnx", "empty.npz", &["empty.npz", "empty"]),
        ("lenet5.onnx", "nothing", &["nothing", "no "]),
        ("lenet5.onnx", "lenet5.onnx", &["lenet5.onnx"]),
        (
            "lenet5.onnx",
            "large.npz",
            &["large.npz", "32x32", "--resize 28x28"],
        ),
        (
            "lenet5.onnx",
            "labels.npz",
            &["labels.npz", "10", "out of range"],
        ),
    ];
    for (model, tests, words) in cases {
        dir.refuses(
            &format!("augment --model {model} --tests {tests} --out run"),
            2,
            words,
        );
        assert!(!dir.path("run").exists());
    }
}

#[test]
fn unusable_settings_exit_with_2() {
    let dir = TestDir::new();
    dir.write("typo.toml", "max-nwe = 3");
    let cases = [
        ("--operators NEBB", "did you mean `NEB`"),
        ("--operators TRD", "need --train"),
        ("--config typo.toml", "did you mean `max-new`"),
        ("--std 0", "positive"),
        ("--min-score 90", "fraction"),
        ("--tolerance 0.1", "one output value"),
        ("--mutants .", "needs --healthy"),
        ("--shard 1/2", "--cache"),
        ("--shard 3/2", "K/N"),
    ];
    for (flags, word) in cases {
        dir.refuses(&format!("score {SCORED} --out run {flags}"), 2, &[word]);
    }
    dir.refuses(
        "score --model lenet5.onnx --tests weak.npz",
        2,
        &["--out is required"],
    );
}

#[test]
fn a_model_near_chance_exits_with_3_and_suggests_preprocessing() {
    TestDir::new().refuses(
        &format!("augment {SMALL} --mean 9 --out run"),
        3,
        &["near chance", "--scale", "--mean 0"],
    );
}

#[test]
fn other_peoples_files_and_other_runs_are_never_replaced() {
    let dir = TestDir::new();
    dir.write("mine/notes.txt", "keep");
    dir.refuses(
        &format!("score {SCORED} --out mine"),
        2,
        &["mine", "not a run folder"],
    );
    dir.report(&format!("augment {SMALL} --out run"));
    dir.write("run/notes.txt", "keep");
    let before = dir.results("run");
    dir.refuses(
        &format!("augment {SMALL} --seed 1 --out run"),
        2,
        &["different run", "--overwrite"],
    );
    dir.refuses(
        "augment --model lenet5.onnx --tests run/tests.npz --out run --overwrite",
        2,
        &["write into this input"],
    );
    dir.refuses(
        "check --model lenet5.onnx --tests weak.npz --save-outputs weak.npz",
        2,
        &["never modified"],
    );
    assert!(dir.results("run") == before);
    dir.report(&format!("score {SCORED} --out run --overwrite"));
    assert!(!dir.path("run/tests.npz").exists());
    assert_eq!(dir.text("run/notes.txt"), "keep");
}

#[test]
fn corrupt_images_are_all_named_or_skipped() {
    let dir = TestDir::new();
    dir.ok("dataset convert weak.npz folders");
    for name in ["folders/1/bad.png", "folders/2/worse.jpg"] {
        dir.write(name, b"\x89PNG\r\n\x1a\ncut");
    }
    dir.refuses(
        "check --model lenet5.onnx --tests folders",
        2,
        &["bad.png", "worse.jpg", "--skip-bad"],
    );
    let skipping = dir.ok("check --model lenet5.onnx --tests folders --skip-bad");
    assert!(skipping.stdout.contains("100.00% of 300 tests"));
}

/// The Parquet library panics on about one in a hundred of these.
#[test]
fn a_damaged_parquet_file_shows_no_panic() {
    let dir = TestDir::new();
    dir.save("two.parquet", &sample::mnist().subset(&[0, 1]));
    let whole = std::fs::read(dir.path("two.parquet")).unwrap();
    for at in whole.len() - 700..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        dir.write("damaged.parquet", damaged);
        let output = dir.run("dataset info damaged.parquet");
        assert!(matches!(output.code, Some(0 | 2)), "{output}");
        assert!(!output.stderr.contains("panicked"), "{output}");
    }
}
