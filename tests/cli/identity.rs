//! Later commands notice any change of a run's model or sets.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use mutaug::{Device, Error, Observer, Settings};

use crate::models::Net;
use crate::support::{SCORED, SMALL, TestDir, assert_same_verdicts, small_on};

fn original() -> Net {
    Net::lenet().with_batch_norm([0.0; 10]).plus(&[0.0; 10])
}

fn save_with_external_weights(dir: &TestDir, net: Net) {
    let (model, weights) = net.with_external("weights.bin");
    dir.write("lenet5.onnx", model);
    dir.write("weights.bin", weights);
}

/// Stops a run once its mutants are scored, which leaves them for the next command.
#[derive(Default)]
struct StopAtWriting(AtomicBool);

impl Observer for StopAtWriting {
    fn stage(&self, name: &str, _: u64) {
        self.0.fetch_or(name == "Writing", Ordering::Relaxed);
    }

    fn should_stop(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[test]
fn any_change_of_the_model_is_noticed_and_a_new_export_of_it_is_not() {
    let dir = TestDir::new();
    save_with_external_weights(&dir, original());
    let augment = format!("augment {SMALL} --out run");
    dir.write("list", &dir.report(&augment).images[0].file);
    let changed = [
        Net::lenet().with_batch_norm([1e-3; 10]).plus(&[0.0; 10]),
        Net::lenet().with_batch_norm([0.0; 10]).plus(&[1e-3; 10]),
        original().then("Softmax", &[]),
    ];
    for net in changed {
        save_with_external_weights(&dir, net);
        for line in [
            "review run --reject list",
            "export run --to exported",
            &augment,
        ] {
            dir.refuses_untouched(line, &["the model has changed"]);
        }
    }
    dir.write(
        "lenet5.onnx",
        original().made_by("another exporter").bytes(),
    );
    dir.report("review run --reject list");
}

#[test]
fn unfinished_work_on_one_model_is_not_taken_for_another() {
    let dir = TestDir::new();
    let line = format!("score {SCORED} --device cpu --out");
    dir.write(
        "lenet5.onnx",
        Net::lenet().with_batch_norm([0.0; 10]).bytes(),
    );
    let first = dir.report(&format!("{line} first"));
    let mut settings = Settings::new(
        dir.path("lenet5.onnx"),
        dir.path("weak.npz"),
        dir.path("run"),
    );
    settings.max_mutants = Some(24);
    settings.placebos = Some(1);
    settings.device = Some(Device::Cpu);
    let stopped = mutaug::score(&settings, &StopAtWriting::default());
    assert!(matches!(stopped, Err(Error::Interrupted)));
    assert!(dir.path("run/.mutaug/memo").exists());

    dir.write(
        "lenet5.onnx",
        Net::lenet()
            .with_batch_norm([12.0, 0.0, 12.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])
            .bytes(),
    );
    let fresh = dir.report(&format!("{line} fresh"));
    assert_ne!(fresh.mutants, first.mutants);
    assert_same_verdicts(&dir.report(&format!("{line} run")), &fresh);
}

#[test]
fn any_change_of_a_sets_images_or_labels_is_noticed() {
    let dir = TestDir::new();
    dir.save_named_digits("named");
    let augment = format!("augment {} --out run", small_on("named"));
    dir.write("list", &dir.report(&augment).images[0].file);
    dir.write(
        "swapped.onnx",
        Net::lenet()
            .selecting(&[1, 0, 2, 3, 4, 5, 6, 7, 8, 9])
            .bytes(),
    );

    dir.swap("run/tests/a", "run/tests/b");
    for model in ["swapped.onnx", "lenet5.onnx"] {
        dir.refuses_untouched(
            &format!("verify run --model {model}"),
            &["run/tests", "has changed"],
        );
    }
    dir.refuses_untouched("review run --reject list", &["run/tests/a"]);
    dir.swap("run/tests/a", "run/tests/b");

    // A model with another order of classes is tested by naming that order.
    dir.write("order.txt", "b\na\nc\nd\ne\nf\ng\nh\ni\nj\n");
    dir.ok("verify run --model swapped.onnx --classes order.txt");

    let images = Vec::from_iter(
        fs::read_dir(dir.path("named/a"))
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    fs::copy(&images[0], &images[1]).unwrap();
    for line in [
        "review run --reject list",
        "export run --to exported",
        &augment,
    ] {
        dir.refuses_untouched(line, &["images or labels have changed"]);
    }
}
