//! Whole runs on burn's back ends.

use crate::support::{Desk, Output, TRAINED};

fn assert_runs_like_the_cpu(device: &str) {
    let desk = Desk::with_training();
    let post = "--model conv.onnx --tests few.npz --operators NEB --max-mutants 2 --placebos 0 --max-new 1";
    // A software adapter is too slow for a LeNet.
    let narrow = "{ kind = 'conv', filters = 4, kernel = 4, stride = 4, activation = 'relu' }";
    desk.write(
        "conv.toml",
        desk.text("small.toml")
            .replace("{ kind = 'average_pool' }", narrow),
    );
    desk.ok("train --recipe conv.toml --train train.npz --device cpu --out conv.onnx");
    desk.ok(
        "dataset weaken --model conv.onnx --tests weak.npz --keep 64 --out few.npz --device cpu",
    );
    let [cpu, other] = ["cpu", device]
        .map(|name| desk.report(&format!("augment {post} --device {name} --out {name}")));
    let before =
        |report: &mutaug::Report| Vec::from_iter(report.mutants.iter().map(|mutant| mutant.before));
    assert_eq!(
        (
            other.device.backend.as_str(),
            before(&other),
            other.images.len()
        ),
        (device, before(&cpu), 1)
    );

    let pre = format!(
        "{TRAINED} --operators TRD:90 --train-size 500 --instances 4 --placebos 0 --max-new 2 --device {device}"
    );
    let report = desk.report(&format!("augment {pre} --out pre"));
    assert!(report.trained >= 14 && report.scores.pre_training.unwrap().after == Some(1.0));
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

#[test]
#[cfg(target_os = "linux")]
fn without_an_adapter_wgpu_is_refused_and_auto_takes_the_cpu() {
    let desk = Desk::new();
    let check = |device: &str| {
        let hidden = [
            "VK_ICD_FILENAMES",
            "VK_DRIVER_FILES",
            "__EGL_VENDOR_LIBRARY_FILENAMES",
        ]
        .map(|name| (name, "/nothing"));
        Output::of(
            desk.command(&format!(
                "check --model lenet5.onnx --tests weak.npz --device {device}"
            ))
            .envs(hidden),
        )
    };
    let (wgpu, auto) = (check("wgpu"), check("auto"));
    assert!(
        wgpu.code == Some(2) && wgpu.stderr.contains("--device cpu"),
        "{}",
        wgpu.stderr
    );
    assert!(
        auto.code == Some(0) && auto.stderr.contains("Device: cpu"),
        "{}",
        auto.stderr
    );
}
