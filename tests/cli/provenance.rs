//! A generated image is known as one, however it arrives.

use mutaug::report::Report;
use mutaug_datasets::sample;

use crate::support::{SMALL, TestDir, WEAK_TESTS, images_of, part_of, scored_on, small_on};

const FORMATS: [(&str, &str); 11] = [
    ("npz", "set.npz"),
    ("npy", "set.npy"),
    ("idx", "set-images-idx3-ubyte"),
    ("folders", "set"),
    ("csv", "set.csv"),
    ("tsv", "set.tsv"),
    ("jsonl", "set.jsonl"),
    ("imagefolder", "metadata.csv"),
    ("parquet", "set.parquet"),
    ("pixel-csv", "set.csv"),
    ("webdataset", "set.tar"),
];

fn enlarged(dir: &TestDir) -> Report {
    dir.report(&format!(
        "augment {} --out run",
        SMALL.replace("--max-new 6", "--graded 40")
    ))
}

#[test]
fn every_format_keeps_it() {
    let dir = TestDir::new();
    let made = dir.report(&format!("augment {SMALL} --out run"));
    for (format, name) in FORMATS {
        dir.ok(&format!(
            "dataset convert run/tests.npz {format}/{name} --format {format}"
        ));
        let info = dir
            .ok(&format!("dataset info {format}/{name} --json"))
            .stdout;
        let info: serde_json::Value = serde_json::from_str(&info).unwrap();
        assert_eq!(
            info["generated"].as_array().unwrap().len(),
            made.images.len(),
            "{format}"
        );
    }
}

#[test]
fn among_the_tests_it_kills_but_is_no_seed_no_reference_and_no_real_data() {
    let dir = TestDir::new();
    let first = enlarged(&dir);
    // Bare pixels in another place, with the generated images first.
    let set = dir.set("run/tests.npz");
    let (mut images, mut labels) = (images_of(&set), set.labels().to_vec());
    let generated = first.images.len();
    images.rotate_right(generated);
    labels.rotate_right(generated);
    dir.save_images("mixed.npz", images, labels);

    let second = dir.report(&format!("augment {} --out second", small_on("mixed.npz")));
    assert!(!second.images.is_empty() && second.images.iter().all(|own| own.seed >= generated));
    let [before, now] = [&first, &second].map(|report| report.search.clone().unwrap());
    assert_eq!(
        (now.seeds, now.distance_limit, now.class_ratio_limit),
        (
            before.seeds,
            before.distance_limit,
            before.class_ratio_limit
        )
    );
    assert_eq!(second.kill_margin, first.kill_margin);
    let [before, now] = [&first, &second].map(|report| report.harm.clone().unwrap());
    assert_eq!(now.safe_margin, before.safe_margin);
    assert_eq!(
        second.classes.iter().map(|own| own.tests).sum::<usize>(),
        WEAK_TESTS
    );
    for (before, now) in first.mutants.iter().zip(&second.mutants) {
        assert_eq!(before.id, now.id);
        assert!(
            !now.before.counts() || !before.after.counts() || now.before == before.after,
            "{}",
            now.id
        );
    }

    // A faulty version loses many hard images, and no more accuracy for that.
    dir.ok("export run --to mutants");
    let most_kills = first
        .mutants
        .iter()
        .filter(|own| own.layer.is_some() && own.first_killer == Some(0));
    let version = most_kills
        .map(|own| format!("mutants/{}/0.onnx", own.id))
        .next()
        .unwrap();
    let [real, mixed] = ["weak.npz", "mixed.npz"].map(|tests| {
        let line =
            format!("verify --baseline lenet5.onnx --tests {tests} --model {version} --json");
        serde_json::from_str::<serde_json::Value>(&dir.run(&line).stdout).unwrap()
    });
    assert_ne!(real["failures"], mixed["failures"]);
    assert_eq!(real["accuracy"], mixed["accuracy"]);
    assert_eq!(real["estimated_drop"], mixed["estimated_drop"]);
}

#[test]
fn it_is_left_out_of_a_pool_and_is_not_enough_for_a_run() {
    let dir = TestDir::new();
    let made = enlarged(&dir);
    let set = dir.set("run/tests.npz");
    let new = part_of(&set, WEAK_TESTS..set.len());
    dir.save("new.npz", &new);
    let real = part_of(&sample::mnist(), 1000..1100);
    let images = [images_of(&new), images_of(&real)].concat();
    dir.save_images("pool.npz", images, [new.labels(), real.labels()].concat());

    let report = dir.report(&format!("augment {SMALL} --pool pool.npz --out second"));
    assert_eq!(report.pool.unwrap().images, real.len());
    let note = format!("Left out {} of the pool's images", made.images.len());
    assert!(report.notes.iter().any(|own| own.starts_with(&note)));
    for flags in [
        format!("augment {SMALL} --pool new.npz"),
        format!("score {}", scored_on("new.npz")),
    ] {
        dir.refuses_untouched(
            &format!("{flags} --out third"),
            &["new.npz", "generated all"],
        );
    }
}
