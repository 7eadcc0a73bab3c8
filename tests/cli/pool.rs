//! Real images besides the tests, in runs and in `verify`.

use std::ops::Range;

use mutaug::Report;
use mutaug::report::{ErrorRateSource, ImagePurpose, ImageReport, PoolReport};
use mutaug_datasets::{Label, sample};
use serde_json::Value;

use crate::support::{TestDir, WEAK_TESTS, class_of, images_of, part_of};

const RUN: &str = "augment --model lenet5.onnx --accuracy 98.5% --allowed-drop 1% --max-mutants 40 \
                   --no-release --placebos 0 --max-new 12";
/// The digits that are in no test set of these tests.
const OTHERS: Range<usize> = 1000..3000;

/// Saves these digits in the flat folder `pool`, under their positions.
fn save_pool(dir: &TestDir, digits: Range<usize>) {
    let all = sample::mnist();
    for at in digits {
        dir.write(&format!("pool/{at}.png"), all.image(at).unwrap().to_png());
    }
}

/// The true labels of the digits in these files of the pool.
fn labels_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let all = sample::mnist();
    let rows = names.into_iter().map(|name| {
        let name = name.as_ref();
        let at: usize = name.trim_end_matches(".png").parse().unwrap();
        format!("{name},{}\n", all.labels()[at])
    });
    format!("file,label\n{}", rows.collect::<String>())
}

fn pool_of(report: &Report) -> &PoolReport {
    report.pool.as_ref().unwrap()
}

fn name_of(image: &ImageReport) -> &str {
    image.seed_name.as_deref().unwrap()
}

fn verdict(dir: &TestDir, line: &str) -> Value {
    let output = dir.run(&format!("verify {line} --json"));
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"))
}

fn accuracy_of(dir: &TestDir, model: &str, set: &str) -> f64 {
    let output = dir.run(&format!("check --model {model} --tests {set} --json"));
    let check: Value = serde_json::from_str(&output.stdout).unwrap();
    check["model"]["accuracy"].as_f64().unwrap()
}

#[test]
fn an_image_without_a_label_is_only_a_check_until_a_review_labels_it() {
    let dir = TestDir::new();
    save_pool(&dir, 1000..1800);
    let mut near_copy = dir.set("weak.npz").image(7).unwrap();
    near_copy.pixels[400] ^= 3;
    dir.write("pool/2025/test.png", near_copy.to_png());
    dir.write(
        "pool/2025/twice.png",
        sample::mnist().image(1000).unwrap().to_png(),
    );
    let made = dir.report(&format!("{RUN} --tests weak.npz --pool pool --out run"));
    let pool = pool_of(&made);
    assert_eq!(
        (pool.images, pool.duplicates, pool.copies_of_tests),
        (800, 1, 1)
    );
    assert!(pool.measures_losses && pool.checks.len() > 250);
    assert!(pool.checks.iter().all(|check| check.label_is_guessed));
    assert!(made.images.iter().all(|image| image.seed < WEAK_TESTS));
    let sizes = |dir: &TestDir| ["run/tests.npz", "run/checks.npz"].map(|set| dir.set(set).len());
    let tests = WEAK_TESTS + made.images.len();
    assert_eq!(sizes(&dir), [tests, tests + pool.checks.len()]);
    assert!(dir.text("run/pass-marks.json").contains("\"checks.npz\""));
    let results = dir.results("run");

    // The run has its own copies.
    std::fs::rename(dir.path("pool"), dir.path("gone")).unwrap();
    let [first, second] = [&pool.checks[0], &pool.checks[1]];
    let other = (class_of(second) + 1) % 10;
    let (first_name, second_name) = (name_of(first), name_of(second));
    let table = format!(
        "file,label\n{first_name},{}\n{second_name},{other}",
        first.label
    );
    dir.write("labels.csv", table);
    let labelled = dir.report("review run --pool-labels labels.csv");
    assert_eq!(sizes(&dir), [tests + 2, tests + pool.checks.len() - 1]);
    let confirmed = labelled
        .images
        .iter()
        .find(|own| own.file == first.file)
        .unwrap();
    assert!(!confirmed.kills.is_empty() && confirmed.loss > first.loss.map(|own| own - 1e-12));
    assert_eq!(pool_of(&labelled).corrected[0].file, second.file);
    assert_eq!(
        dir.set("run/tests.npz").labels()[tests + 1],
        Label::Class(other)
    );
    assert_eq!(verdict(&dir, "run --model lenet5.onnx")["verdict"], "pass");
    let again = dir.ok("review run --pool-labels labels.csv");
    assert!(again.stdout.contains("Nothing was changed"));
    dir.write("other.csv", format!("{second_name},{}", second.label));
    dir.refuses(
        "review run --pool-labels other.csv",
        2,
        &["another label already"],
    );

    std::fs::rename(dir.path("gone"), dir.path("pool")).unwrap();
    dir.copy_folder("run", "refilled");
    let refilled = dir.report("augment --config refilled/config.toml");
    assert_eq!(pool_of(&refilled).corrected, pool_of(&labelled).corrected);
    assert!(refilled.images.iter().any(|own| own.file == first.file));

    dir.write("list", &pool.checks[2].file);
    dir.ok("review run --reject list");
    assert_eq!(sizes(&dir), [tests + 2, tests + pool.checks.len() - 2]);
    dir.ok("review run --undo");
    assert_eq!(dir.report("review run --undo").scores, made.scores);
    assert!(dir.results("run") == results);

    dir.remove("pool/1001.png");
    dir.refuses(
        "augment --config run/config.toml",
        2,
        &["the pool's images or labels have changed"],
    );
}

#[test]
fn labelled_images_join_the_tests_and_cover_a_class_unless_the_model_was_trained_on_them() {
    let dir = TestDir::new();
    let weak = dir.set("weak.npz");
    let without_3 = (0..weak.len()).filter(|&at| weak.labels()[at] != Label::Class(3));
    let tests = weak.subset(&Vec::from_iter(without_3));
    dir.save("tests.npz", &tests);
    let others = part_of(&sample::mnist(), OTHERS);
    dir.save("real.npz", &others);
    let run = format!("{RUN} --tests tests.npz --confirm-setup").replace("--accuracy 98.5%", "");
    let run = run.replace("--max-new 12", "--graded 20");

    let made = dir.report(&format!("{run} --pool real.npz --out run"));
    assert_eq!(
        made.harm.as_ref().unwrap().error_rate_source,
        ErrorRateSource::Pool
    );
    let enlarged = dir.set("run/tests.npz");
    let (real, generated): (Vec<_>, Vec<_>) = (tests.len()..)
        .zip(&made.images)
        .partition(|(_, image)| image.purpose == ImagePurpose::Real);
    for &(test, image) in &real {
        let row: usize = name_of(image).parse().unwrap();
        assert_eq!(enlarged.image(test).unwrap(), others.image(row).unwrap());
        assert_eq!(enlarged.labels()[test], others.labels()[row]);
    }
    assert!(real.iter().any(|(_, image)| class_of(image) == 3));
    assert!(real.iter().any(|(_, image)| !image.kills.is_empty()));
    assert!(generated.iter().any(|(_, image)| image.seed >= tests.len()));

    // Top classes now show a fault in the class that the tests lack.
    let answers = |dead: &str| {
        let set = dir.set("run/checks.npz");
        let rows = set.labels().iter().enumerate();
        let rows =
            rows.map(|(at, label)| format!("{at},{}\n", label.to_string().replace(dead, "8")));
        dir.write(
            "answers.csv",
            format!("index,prediction\n{}", rows.collect::<String>()),
        );
        verdict(
            &dir,
            "run --config run/config.toml --tests run/checks.npz --predictions answers.csv",
        )
    };
    assert_eq!(answers("none")["verdict"], "pass");
    assert_eq!(answers("3")["verdict"], "fail");

    dir.save("train.npz", &others);
    let short = format!("{run} --max-new 6 --overwrite --out other");
    for told in ["--pool train.npz", "--pool real.npz --pool-is-training"] {
        let made = dir.report(&format!("{short} {told}"));
        assert!(pool_of(&made).is_training_set && !pool_of(&made).measures_losses);
        assert!(made.images.iter().all(|image| image.seed < tests.len()));
    }
}

#[test]
fn a_pool_that_the_model_is_too_sure_of_measures_no_loss() {
    let dir = TestDir::new();
    dir.save("others.npz", &part_of(&sample::mnist(), OTHERS));
    dir.ok("dataset weaken --model lenet5.onnx --tests others.npz --keep 1500 --out sure.npz");
    let flags = "--baseline lenet5.onnx --model lenet5.onnx --tests weak.npz --accuracy 98% --pool";
    let is_training =
        |pool| verdict(&dir, &format!("{flags} {pool}"))["pool"]["is_training_set"] == true;
    assert!(is_training("sure.npz") && !is_training("others.npz"));
}

#[test]
fn losses_on_a_pool_without_labels_are_those_that_its_labels_give() {
    let dir = TestDir::new();
    save_pool(&dir, OTHERS);
    dir.save("truth.npz", &part_of(&sample::mnist(), OTHERS));
    let run = RUN.replace("--no-release", "--operators rounding,bias,resize");
    let made = dir.report(&format!("{run} --tests weak.npz --pool pool --out run"));
    dir.ok("export run --to mutants");
    let before = accuracy_of(&dir, "lenet5.onnx", "truth.npz");
    let mut harmful = 0;
    for mutant in made.mutants.iter().filter(|own| own.operator != "resize") {
        let model = format!("mutants/{}/0.onnx", mutant.id);
        let drop = mutant.estimated_drop.unwrap();
        if !(0.02..0.1).contains(&drop) || harmful == 3 {
            continue;
        }
        harmful += 1;
        let loss = before - accuracy_of(&dir, &model, "truth.npz");
        let measured = verdict(&dir, &format!("run --model {model} --pool pool"));
        assert_eq!(measured["verdict"], "fail");
        assert_eq!(measured["estimate_basis"]["real_images"], 2000);
        for estimate in [drop, measured["estimated_drop"]["value"].as_f64().unwrap()] {
            assert!(
                (0.67..1.5).contains(&(estimate / loss)),
                "{model}: {estimate} for {loss}"
            );
        }
    }
    assert!(harmful > 0 && !dir.path("disagreements.html").exists());

    dir.write(
        "lenet5.onnx",
        std::fs::read(dir.path("mutants/bias-1t/0.onnx")).unwrap(),
    );
    dir.refuses(
        "verify run --model lenet5.onnx --pool pool",
        2,
        &["it has changed", "--baseline"],
    );
    dir.refuses(
        "verify run --predictions x.csv --pool pool",
        2,
        &["--pool needs --model"],
    );
}

#[test]
fn a_fault_in_a_class_that_the_pool_lacks_still_fails() {
    let dir = TestDir::new();
    let flags = "--model lenet5.onnx --tests weak.npz";
    let scored = dir.report(&format!(
        "score {flags} --operators dead --placebos 0 --out run"
    ));
    let dead = &scored.mutants[0];
    dir.ok("export run --to mutants");
    let others = part_of(&sample::mnist(), OTHERS);
    dir.save("others.npz", &others);
    dir.ok("dataset weaken --model lenet5.onnx --tests others.npz --keep 1900 --out sure.npz");
    let sure = dir.set("sure.npz");
    let is_kept = |&at: &usize| sure.labels()[at].classes() != dead.classes_before;
    dir.save(
        "real.npz",
        &sure.subset(&Vec::from_iter((0..sure.len()).filter(is_kept))),
    );
    let old = "--baseline lenet5.onnx --tests weak.npz --pool real.npz";
    let result = verdict(&dir, &format!("{old} --model mutants/{}/0.onnx", dead.id));
    assert_eq!(result["pool"]["disagreements"], 0);
    assert_eq!(result["verdict"], "fail");
}

#[test]
fn labelled_disagreements_decide_a_retraining() {
    let dir = TestDir::with_training();
    dir.save("few.npz", &part_of(&dir.set("easy.npz"), 0..30));
    save_pool(&dir, 0..1000);
    dir.write("disagreements.html", "a user's own page");
    let decide = |old: &str, new: &str| {
        let flags =
            format!("--baseline {old} --model {new} --tests few.npz --pool pool --allowed-drop 3%");
        let first = verdict(&dir, &flags);
        assert_eq!(first["verdict"], "undecided", "{first}");
        assert_eq!(first["pool"]["page"], "disagreements-2.html");
        let asked = first["pool"]["to_label"].as_array().unwrap();
        assert!(asked.len() <= 100);
        dir.write(
            "labels.csv",
            labels_of(asked.iter().flat_map(Value::as_str)),
        );
        let second = verdict(&dir, &format!("{flags} --pool-labels labels.csv"));
        assert_eq!(second["rule"], "labels");
        let loss = accuracy_of(&dir, old, "digits.npz") - accuracy_of(&dir, new, "digits.npz");
        let measured = second["estimated_drop"]["value"].as_f64().unwrap();
        assert!((measured - loss).abs() < 0.02, "{measured} for {loss}");
        second["verdict"].clone()
    };
    assert_eq!(decide("small.onnx", "lenet5.onnx"), "pass");
    assert_eq!(decide("lenet5.onnx", "small.onnx"), "fail");
    assert_eq!(dir.text("disagreements.html"), "a user's own page");

    let flags = "--pool pool --pool-labels labels.csv --max-new 200 --graded 1 --max-mutants 4";
    let inputs = "--model lenet5.onnx --tests few.npz --no-release --placebos 0";
    let made = dir.report(&format!("augment {inputs} {flags} --out run"));
    let joined = made.images.iter().chain(&pool_of(&made).corrected);
    let real = joined
        .filter(|image| image.purpose == ImagePurpose::Real)
        .count();
    assert!(real > 90 && real < dir.text("labels.csv").lines().count());
}

#[test]
fn a_pool_that_cannot_serve_is_refused_with_its_cause() {
    let dir = TestDir::new();
    let run = format!("{RUN} --tests weak.npz --out run");
    dir.refuses(
        &format!("{run} --pool weak.npz"),
        2,
        &["weak.npz", "not among the tests"],
    );
    dir.refuses(&format!("{run} --pool-labels x.csv"), 2, &["need --pool"]);
    save_pool(&dir, 1000..1010);
    dir.write("labels.csv", "file,label\nphoto.jpg,3\n");
    let labelled = format!("{run} --pool pool --pool-labels labels.csv");
    dir.refuses(&labelled, 2, &["labels.csv", "photo.jpg", "1000.png"]);
    dir.refuses(
        &format!("{RUN} --tests weak.npz --pool pool --out pool/run"),
        2,
        &["pool"],
    );

    // Folders by month are no classes, even where their names could be.
    let images = images_of(&part_of(&sample::mnist(), 1000..1100));
    for (nth, image) in images.iter().enumerate() {
        dir.write(
            &format!("months/0{}/{nth}.png", 1 + nth % 2),
            image.to_png(),
        );
    }
    let made = dir.report(&format!("{run} --pool months"));
    assert!(
        pool_of(&made)
            .checks
            .iter()
            .all(|check| check.label_is_guessed)
    );
}
