//! Whole runs on burn's back ends.

use mutaug::report::{Report, Verdict};

use crate::support::{Output, TRAINED, TestDir, pre_training};

fn verdicts_before(report: &Report) -> Vec<Verdict> {
    report.mutants.iter().map(|mutant| mutant.before).collect()
}

fn verdicts_after(report: &Report) -> Vec<Verdict> {
    report.mutants.iter().map(|mutant| mutant.after).collect()
}

fn assert_runs_like_the_cpu(device: &str) {
    let dir = TestDir::with_training();

    // A software adapter is too slow for a LeNet.
    let narrow = "{ kind = 'conv', filters = 4, kernel = 4, stride = 4, activation = 'relu' }";
    dir.write(
        "conv.toml",
        dir.text("small.toml")
            .replace("{ kind = 'average_pool' }", narrow),
    );
    dir.ok("train --recipe conv.toml --train train.npz --device cpu --out conv.onnx");
    dir.ok(
        "dataset weaken --model conv.onnx --tests weak.npz --keep 64 --out few.npz --device cpu",
    );
    let post = "--model conv.onnx --tests few.npz \
                --operators NEB --max-mutants 2 --placebos 0 --max-new 1";
    let cpu = dir.report(&format!("augment {post} --device cpu --out cpu"));
    let other = dir.report(&format!("augment {post} --device {device} --out {device}"));
    assert_eq!(other.device.backend, device);
    assert_eq!(verdicts_before(&other), verdicts_before(&cpu));
    // Each device's search ends in other pixels, so the CPU gives its verdicts on this one's image.
    let again = post
        .replace("few.npz", &format!("{device}/tests.npz"))
        .replace(" --max-new 1", "");
    let on_cpu = dir.report(&format!("score {again} --device cpu --out again"));
    assert_eq!(verdicts_after(&other), verdicts_before(&on_cpu));
    assert_eq!(other.images.len(), 1);
    assert_eq!(other.notes, cpu.notes);

    // Those tests kill nothing, and these do.
    let score = "score --model conv.onnx --tests weak.npz --operators NEB --max-mutants 4";
    let [expected, found] = ["cpu", device].map(|device| {
        let line = format!("{score} --placebos 0 --device {device} --out score-{device}");
        Vec::from_iter(
            dir.report(&line)
                .mutants
                .iter()
                .map(|mutant| mutant.error_rate),
        )
    });
    assert!(expected.iter().any(|&rate| rate > Some(0.0)));
    assert_eq!(found, expected);

    let pre = "--operators TRD:90 --train-size 500 --instances 4 --placebos 0 --max-new 2";
    let report = dir.report(&format!(
        "augment {TRAINED} {pre} --device {device} --out pre"
    ));
    assert!(report.trained >= 14);
    assert_eq!(pre_training(&report).after, Some(1.0));
}

#[test]
fn flex_runs_both_families() {
    assert_runs_like_the_cpu("flex");
}

#[test]
#[ignore = "needs a GPU or a software Vulkan driver"]
#[cfg(feature = "wgpu")]
fn wgpu_runs_both_families() {
    assert_runs_like_the_cpu("wgpu");
}

#[cfg(target_os = "linux")]
fn check_without_drivers(dir: &TestDir, device: &str) -> Output {
    let line = format!("check --model lenet5.onnx --tests weak.npz --device {device}");
    let mut command = dir.command(&line);
    for variable in [
        "VK_ICD_FILENAMES",
        "VK_DRIVER_FILES",
        "__EGL_VENDOR_LIBRARY_FILENAMES",
    ] {
        command.env(variable, "/nothing");
    }
    Output::of(&mut command)
}

#[test]
#[cfg(target_os = "linux")]
fn without_an_adapter_wgpu_is_refused_and_auto_takes_the_cpu() {
    let dir = TestDir::new();
    let wgpu = check_without_drivers(&dir, "wgpu");
    assert_eq!(wgpu.code, Some(2), "{wgpu}");
    assert!(wgpu.stderr.contains("--device cpu"), "{wgpu}");
    let auto = check_without_drivers(&dir, "auto");
    assert_eq!(auto.code, Some(0), "{auto}");
    assert!(auto.stderr.contains("Device: cpu"), "{auto}");
}
