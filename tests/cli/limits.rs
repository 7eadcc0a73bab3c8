//! Work that cannot fit in memory, and names that could steer a terminal.

use crate::models::{Net, Operand};
use crate::support::{Output, SCORED, TestDir};

/// A recipe with these `layers` before the last one.
#[cfg(target_os = "linux")]
fn recipe(layers: &[&str]) -> String {
    let layers = layers.join(", ");
    format!(
        "version = 1
         loss = 'cross_entropy'
         optimiser = 'adam'
         batch_size = 300
         epochs = 1
         layers = [{layers}, {{ kind = 'dense', units = 10 }}]"
    )
}

#[test]
#[cfg(target_os = "linux")]
fn work_that_does_not_fit_in_memory_is_refused() {
    let dir = TestDir::new();
    let expanded = Net::lenet().then("Expand", &[Operand::Ints(&[5000, 4000, 10])]);
    dir.write(
        "large.onnx",
        expanded.then("ReduceMax", &[]).plus(&[0.0; 10]).bytes(),
    );
    let pool = "{ kind = 'global_average_pool' }";
    let huge_conv = "{ kind = 'conv', filters = 300000, kernel = 1 }";
    dir.write("filters.toml", recipe(&[huge_conv, pool]));
    let huge_dense = "{ kind = 'dense', units = 300000 }";
    dir.write("weights.toml", recipe(&[huge_dense]));
    let wide_conv = "{ kind = 'conv', filters = 3000, kernel = 1 }";
    let batch_norm = "{ kind = 'batch_norm' }";
    dir.write("batch.toml", recipe(&[wide_conv, batch_norm, pool]));
    let cases = [
        ("check --model large.onnx --tests weak.npz", "large.onnx"),
        (
            "augment --model large.onnx --tests weak.npz --out run",
            "large.onnx",
        ),
        (
            "train --recipe filters.toml --train weak.npz --out run",
            "filters.toml",
        ),
        (
            "train --recipe weights.toml --train weak.npz --out run",
            "weights.toml",
        ),
        (
            "train --recipe batch.toml --train weak.npz --out run",
            "smaller batches",
        ),
        (
            "train --recipe filters.toml --train weak.npz --resize 4000 --out run",
            "--train-size",
        ),
    ];
    for (line, word) in cases {
        let line = format!("{line} --device cpu --threads 2");
        let output = dir.run_limited("ulimit -v 4000000", &line);
        assert_eq!(output.code, Some(2), "{line}\n{output}");
        assert!(output.stderr.contains("GB of memory"), "{line}\n{output}");
        assert!(output.stderr.contains(word), "{line}\n{output}");
        assert!(!dir.path("run").exists());
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let dir = TestDir::new();
    let name = "a\x1b[2J\r\nforged\u{9b}";
    dir.ok("dataset convert weak.npz folders");
    dir.write(&format!("folders/{name}.txt"), "ignored");
    dir.write(&format!("folders/1/{name}.png"), "damaged");
    dir.write(&format!("{name}.onnx"), mutaug_datasets::sample::LENET5);
    let lines = [
        "dataset info folders".to_owned(),
        "dataset info folders --skip-bad".into(),
        "dataset info folders --skip-bad --json".into(),
        format!("dataset convert weak.npz '{name}.npz'"),
        format!("check --model 'missing {name}' --tests weak.npz"),
        format!("score {SCORED} --out '{name}'"),
        format!("verify '{name}' --model '{name}.onnx'"),
    ];
    for line in lines {
        let Output { stdout, stderr, .. } = dir.run(&line);
        let printed = stdout + &stderr;
        assert!(printed.contains("forged"), "{line}\n{printed}");
        assert!(!printed.contains("\nforged"), "{line}\n{printed}");
        assert!(
            !printed.contains(|character: char| character.is_control() && character != '\n'),
            "{printed:?}"
        );
    }
}
