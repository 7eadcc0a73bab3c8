//! Work that cannot fit in memory, and names that could steer a terminal.

use std::process::Command;

use crate::models::{Net, Operand};
use crate::support::{Desk, Output, SMALL};

#[test]
#[cfg(target_os = "linux")]
fn work_that_does_not_fit_in_memory_is_refused() {
    let desk = Desk::new();
    let expanded = Net::lenet().then("Expand", &[Operand::Ints(&[5000, 4000, 10])]);
    desk.write(
        "large.onnx",
        expanded.then("ReduceMax", &[]).plus(&[0.0; 10]).bytes(),
    );
    let recipe = |layers: &str| {
        format!(
            "version = 1\nloss = 'cross_entropy'\noptimiser = 'adam'\nbatch_size = 300\nepochs = 1\nlayers = [{layers}, {{ kind = 'dense', units = 10 }}]"
        )
    };
    let convolution =
        |filters: usize| format!("{{ kind = 'conv', filters = {filters}, kernel = 1 }}");
    desk.write(
        "filters.toml",
        recipe(&format!(
            "{}, {{ kind = 'global_average_pool' }}",
            convolution(300_000)
        )),
    );
    desk.write("weights.toml", recipe("{ kind = 'dense', units = 300000 }"));
    desk.write(
        "batch.toml",
        recipe(&format!(
            "{}, {{ kind = 'batch_norm' }}, {{ kind = 'global_average_pool' }}",
            convolution(3000)
        )),
    );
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
        let mut limited = Command::new("sh");
        let script = format!("ulimit -v 4000000; exec \"$0\" {line} --device cpu --threads 2");
        limited
            .args(["-c", &script, env!("CARGO_BIN_EXE_mutaug")])
            .current_dir(desk.path(""));
        let Output { code, stderr, .. } = Output::of(&mut limited);
        assert!(
            code == Some(2) && stderr.contains("GB of memory") && stderr.contains(word),
            "{line}\n{stderr}"
        );
        assert!(!desk.path("run").exists());
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let desk = Desk::new();
    let name = "a\x1b[2J\r\nforged\u{9b}";
    desk.ok("dataset convert weak.npz folders");
    desk.write(&format!("folders/{name}.txt"), "ignored");
    desk.write(&format!("folders/1/{name}.png"), "damaged");
    desk.write(&format!("{name}.onnx"), mutaug_datasets::sample::LENET5);
    let lines = [
        "dataset info folders".to_owned(),
        "dataset info folders --skip-bad".into(),
        "dataset info folders --skip-bad --json".into(),
        format!("dataset convert weak.npz '{name}.npz'"),
        format!("check --model 'missing {name}' --tests weak.npz"),
        format!("score {SMALL} --out '{name}'"),
        format!("verify '{name}' --model '{name}.onnx'"),
    ];
    for line in lines {
        let Output { stdout, stderr, .. } = desk.run(&line);
        let printed = stdout + &stderr;
        assert!(
            printed.contains("forged") && !printed.contains("\nforged"),
            "{line}\n{printed}"
        );
        assert!(
            !printed.contains(|character: char| character.is_control() && character != '\n'),
            "{printed:?}"
        );
    }
}
