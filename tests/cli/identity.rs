//! Later commands notice any change of a run's model or sets.

use std::fs;

use crate::models::Net;
use crate::support::{Desk, SMALL, assert_same_verdicts, small_on};

#[test]
fn any_change_of_the_model_is_noticed_and_a_new_export_of_it_is_not() {
    let desk = Desk::new();
    let original = || Net::lenet().with_batch_norm([0.0; 10]).plus(&[0.0; 10]);
    let save = |net: Net| {
        let (model, weights) = net.with_external("weights.bin");
        desk.write("lenet5.onnx", model);
        desk.write("weights.bin", weights);
    };
    save(original());
    let augment = format!("augment {SMALL} --out run");
    desk.write("list", &desk.report(&augment).images[0].file);
    let changed = [
        Net::lenet().with_batch_norm([1e-3; 10]).plus(&[0.0; 10]),
        Net::lenet().with_batch_norm([0.0; 10]).plus(&[1e-3; 10]),
        original().then("Softmax", &[]),
    ];
    for net in changed {
        save(net);
        for line in [
            "review run --reject list",
            "export run --to exported",
            &augment,
        ] {
            desk.refuses_untouched(line, &["the model has changed"]);
        }
    }
    desk.write(
        "lenet5.onnx",
        original().made_by("another exporter").bytes(),
    );
    desk.report("review run --reject list");
}

#[test]
fn unfinished_work_on_one_model_is_not_taken_for_another() {
    let desk = Desk::new();
    let line = format!("score {SMALL} --device cpu --out");
    desk.write(
        "lenet5.onnx",
        Net::lenet().with_batch_norm([0.0; 10]).bytes(),
    );
    let first = desk.report(&format!("{line} first"));
    // The observer stops the run once its mutants are scored, which leaves them for the next command.
    struct StopAtWriting(std::sync::atomic::AtomicBool);
    impl mutaug::Observer for StopAtWriting {
        fn stage(&self, name: &str, _: u64) {
            self.0
                .fetch_or(name == "Writing", std::sync::atomic::Ordering::Relaxed);
        }
        fn should_stop(&self) -> bool {
            self.0.load(std::sync::atomic::Ordering::Relaxed)
        }
    }
    let mut settings = mutaug::Settings::new(
        desk.path("lenet5.onnx"),
        desk.path("weak.npz"),
        desk.path("run"),
    );
    settings.max_mutants = Some(24);
    settings.placebos = Some(1);
    settings.max_new = Some(6);
    settings.device = Some(mutaug::Device::Cpu);
    assert!(matches!(
        mutaug::score(&settings, &StopAtWriting(false.into())),
        Err(mutaug::Error::Interrupted)
    ));
    assert!(desk.path("run/.mutaug/memo").exists());

    desk.write(
        "lenet5.onnx",
        Net::lenet()
            .with_batch_norm([12.0, 0.0, 12.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])
            .bytes(),
    );
    let fresh = desk.report(&format!("{line} fresh"));
    assert_ne!(fresh.mutants, first.mutants);
    assert_same_verdicts(&desk.report(&format!("{line} run")), &fresh);
}

#[test]
fn any_change_of_a_sets_images_or_labels_is_noticed() {
    let desk = Desk::new();
    desk.save_named_digits("named");
    let augment = format!("augment {} --out run", small_on("named"));
    desk.write("list", &desk.report(&augment).images[0].file);
    desk.write(
        "swapped.onnx",
        Net::lenet()
            .selecting(&[1, 0, 2, 3, 4, 5, 6, 7, 8, 9])
            .bytes(),
    );

    desk.swap("run/tests/a", "run/tests/b");
    for model in ["swapped.onnx", "lenet5.onnx"] {
        desk.refuses_untouched(
            &format!("verify run --model {model}"),
            &["run/tests", "has changed"],
        );
    }
    desk.refuses_untouched("review run --reject list", &["run/tests/a"]);
    desk.swap("run/tests/a", "run/tests/b");

    // A model with another order of classes is tested by naming that order.
    desk.write("order.txt", "b\na\nc\nd\ne\nf\ng\nh\ni\nj\n");
    desk.ok("verify run --model swapped.onnx --classes order.txt");

    let images = Vec::from_iter(
        fs::read_dir(desk.path("named/a"))
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    fs::copy(&images[0], &images[1]).unwrap();
    for line in [
        "review run --reject list",
        "export run --to exported",
        &augment,
    ] {
        desk.refuses_untouched(line, &["images or labels have changed"]);
    }
}
