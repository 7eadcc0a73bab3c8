//! The verdict on harm: release faults, graded images, estimates, causes and other runtimes.

use mutaug::report::{Family, ImagePurpose, Report, Role};
use serde_json::Value;

use crate::models::Net;
use crate::support::{SMALL, TestDir, WEAK_TESTS, file_names};
use crate::verify::{passes, verify};

/// LeNet-5 is right on 99% of MNIST's test images.
const RELEASE: &str =
    "--model lenet5.onnx --tests weak.npz --family release --placebos 0 --accuracy 99%";

/// A run in `run`, whose mutants are exported to `mutants`.
fn with_run() -> (TestDir, Report) {
    let dir = TestDir::new();
    let report = dir.report(&format!("augment {RELEASE} --out run"));
    dir.ok("export run --to mutants");
    (dir, report)
}

fn file_of(report: &Report, operator: &str, strength: &str) -> String {
    let mut mutants = report.mutants.iter();
    let found = mutants.find(|mutant| mutant.operator == operator && mutant.strength == strength);
    format!("mutants/{}/0.onnx", found.unwrap().id)
}

fn estimate(verdict: &Value, key: &str) -> f64 {
    verdict["estimated_drop"][key].as_f64().unwrap()
}

#[test]
fn a_version_fails_for_harm_and_not_for_change() {
    let (dir, report) = with_run();
    let harm = report.harm.as_ref().unwrap();
    assert!(harm.harmful > 0 && harm.before < harm.after, "{harm:?}");
    let release = report.scores.release.as_ref().unwrap();
    assert!(release.held_out_before < release.held_out_after);
    for mutant in &report.mutants {
        assert_eq!(mutant.family, Family::Release);
        assert!(mutant.estimated_drop.is_some() || mutant.role == Role::Placebo);
    }

    // onnxruntime on MNIST's 10,000 test images: the first loses under 0.1 points, the second 3.4.
    let harmless = file_of(&report, "rounding", "5 bits per tensor");
    let harmful = file_of(&report, "rounding", "3 bits per tensor");
    let verdict = verify(&dir, &format!("run --model {harmless}"));
    assert_eq!(verdict["passed"], true, "{verdict}");
    assert_eq!(verdict["rule"], "harm");
    assert!(estimate(&verdict, "high") < 0.01, "{verdict}");
    assert!(!passes(&dir, &format!("run --model {harmless} --strict")));

    let outputs = "--html out/v.html --markdown out/v.md --junit out/v.xml";
    let verdict = verify(&dir, &format!("run --model {harmful} {outputs}"));
    assert_eq!(verdict["passed"], false, "{verdict}");
    assert!(estimate(&verdict, "low") < 0.034 && 0.034 < estimate(&verdict, "high"));
    assert_eq!(verdict["causes"][0]["fault"], "quantisation");
    let first = verdict["failures"][0]["name"].as_str().unwrap();
    let stem = first
        .rsplit(['-', '/'])
        .next()
        .unwrap()
        .trim_end_matches(".png");
    for file in ["out/v.html", "out/v.md", "out/v.xml"] {
        let text = dir.text(file);
        assert!(
            text.contains("loses about") && text.contains(stem),
            "{text}"
        );
    }
    let lenient = format!("run --model {harmful} --allowed-drop 20%");
    assert!(passes(&dir, &lenient));

    let pruned = file_of(&report, "pruning", "65% of the weights");
    let verdict = verify(&dir, &format!("run --model {pruned}"));
    assert_eq!(verdict["causes"][0]["fault"], "pruning");

    for factor in [1e-3, 50.0] {
        dir.write("scaled.onnx", Net::lenet().times(factor).bytes());
        let verdict = verify(&dir, "run --model scaled.onnx");
        assert!(estimate(&verdict, "value").abs() < 1e-5, "{verdict}");
        assert_eq!(verdict["causes"], Value::Array(Vec::new()));
    }
    let mut biases = [0.0; 10];
    biases[3] = 12.0;
    dir.write("biased.onnx", Net::lenet().plus(&biases).bytes());
    let output = dir.run("verify run --model biased.onnx --device cpu");
    assert!(
        output.stdout.contains("a biased logit: class 3"),
        "{output}"
    );
    dir.write("bent.onnx", Net::lenet().then("Abs", &[]).bytes());
    let output = dir.run("verify run --model bent.onnx --device cpu");
    assert!(output.stdout.contains("The cause is unknown"), "{output}");
}

#[test]
fn graded_images_are_spread_and_come_after_the_kills() {
    let (dir, report) = with_run();
    let images = report.images.iter();
    let graded = Vec::from_iter(images.filter(|image| image.purpose == ImagePurpose::Graded));
    assert_eq!(graded.len(), 100);
    let mut counts = Vec::new();
    for class in 0..10 {
        let own = graded
            .iter()
            .filter(|image| crate::support::class_of(image) == class);
        counts.push(own.count());
    }
    // The weak set has next to no seed images of some digits.
    let well_covered = counts.iter().filter(|&count| (5..=20).contains(count));
    assert!(well_covered.count() >= 8, "{counts:?}");
    assert!(graded.iter().any(|image| image.margin < 0.5));
    assert!(graded.iter().any(|image| image.must_pass));
    assert!(
        graded
            .iter()
            .all(|image| !image.must_pass || image.margin > 2.0)
    );
    assert_eq!(
        dir.text("run/generated/manifest.csv")
            .matches(",graded,")
            .count(),
        100
    );

    let few = dir.report(&format!("augment {SMALL} --out few"));
    assert!(
        few.images
            .iter()
            .all(|image| image.purpose == ImagePurpose::Kill)
    );
    let verdict = verify(&dir, "few --model lenet5.onnx");
    assert_eq!(verdict["rule"], "harm", "scores need no graded images");
    dir.write("right.csv", table(&rows_of(&dir, "few", |_| false)));
    let verdict = verify(&dir, "few --predictions right.csv --allowed-drop 0.001%");
    assert_eq!(verdict["verdict"], "undecided", "{verdict}");
}

#[test]
fn the_upgrade_flags_leave_out_all_that_concerns_harm() {
    let dir = TestDir::new();
    let flags = SMALL.replace("--max-new 6", "--graded 0 --no-release --photo-scale 1");
    let report = dir.report(&format!("augment {flags} --out run"));
    assert!(report.scores.release.is_none());
    assert!(
        report
            .images
            .iter()
            .all(|image| image.purpose == ImagePurpose::Kill)
    );
    let verdict = verify(&dir, "run --model lenet5.onnx");
    assert_eq!(verdict["rule"], "strict");
    assert_eq!(verdict["estimated_drop"], Value::Null);
}

#[test]
fn a_retraining_gets_no_estimate() {
    let dir = TestDir::with_training();
    dir.report(
        "augment --model small.onnx --tests easy.npz --family release --placebos 0 --out run",
    );
    dir.train("again.onnx", "--seed 5");
    let verdict = verify(&dir, "run --model again.onnx");
    assert_eq!(verdict["verdict"], "undecided");
    assert_eq!(verdict["estimated_drop"], Value::Null);
    assert_eq!(verdict["causes"], Value::Array(Vec::new()));
    assert_eq!(verdict["resembles"], Value::Array(Vec::new()));
    let output = dir.run("verify run --model again.onnx --device cpu");
    assert!(output.stdout.contains("trained anew"), "{output}");
}

/// A row `index,prediction` for each test of the run. Those that `is_wrong` picks get another class.
fn rows_of(dir: &TestDir, run: &str, is_wrong: impl Fn(usize) -> bool) -> Vec<String> {
    let mut rows = Vec::new();
    for (test, label) in dir
        .set(&format!("{run}/tests.npz"))
        .labels()
        .iter()
        .enumerate()
    {
        let class = (label.class().unwrap() + usize::from(is_wrong(test))) % 10;
        rows.push(format!("{test},{class}"));
    }
    rows
}

fn table(rows: &[String]) -> String {
    format!("index,prediction\n{}\n", rows.join("\n"))
}

#[test]
fn predictions_from_any_runtime_are_judged() {
    let (dir, report) = with_run();
    dir.remove("lenet5.onnx");
    let mut right = rows_of(&dir, "run", |_| false);
    right.reverse();
    dir.write("right.csv", table(&right));
    assert!(passes(&dir, "run --predictions right.csv"));
    let for_excel = table(&right).replace(',', ";").replace('\n', "\r\n");
    dir.write("excel.csv", format!("\u{feff}{for_excel}"));
    assert!(passes(&dir, "run --predictions excel.csv"));

    let is_wrong = |test: usize| match test.checked_sub(WEAK_TESTS) {
        Some(image) => report.images[image].margin < 3.0,
        None => test == 7,
    };
    dir.write("wrong.csv", table(&rows_of(&dir, "run", is_wrong)));
    let verdict = verify(&dir, "run --predictions wrong.csv");
    assert_eq!(verdict["passed"], false, "{verdict}");
    assert_eq!(verdict["estimate_basis"]["has_scores"], false);
    assert_eq!(verdict["failures"][0]["test"], 7);
    assert_eq!(verdict["changes"][0]["broken"], 1);

    let with_row = |row: &str| [&right[1..], &[row.into()]].concat();
    let last = right.len() - 1;
    let cases = [
        (right[1..].to_vec(), "no row for 1 of"),
        (with_row("0,0"), "give each image one row"),
        (with_row("99999,0"), "99999"),
        (with_row(&format!("{last},10")), "is no class"),
        (with_row(&format!("{last},seven")), "seven"),
    ];
    for (rows, words) in cases {
        dir.write("bad.csv", table(&rows));
        dir.refuses("verify run --predictions bad.csv", 2, &["bad.csv", words]);
    }

    #[cfg(unix)]
    {
        let command = |script: &str| format!("run --predict-command \"sh -c '{script}' sh\"");
        assert!(passes(&dir, &command("test -f $1 && cp right.csv $2")));
        let failing = format!("verify {}", command("echo out of memory; exit 3"));
        dir.refuses(&failing, 2, &["--predict-command", "out of memory"]);
        dir.refuses(
            &format!("verify {}", command("true")),
            2,
            &["wrote nothing"],
        );
    }
}

#[test]
fn held_out_release_faults_have_no_say_in_the_killing_or_graded_images() {
    let dir = TestDir::new();
    let augment = format!("augment {RELEASE} --graded 24");
    let first = dir.report(&format!("{augment} --out with"));
    // A refill starts from the stored mutants, so the held-out ones can be taken away there.
    dir.write("list", file_names(&first.images).join("\n"));
    dir.report("review with --reject list");
    dir.copy_folder("with", "without");
    let mut stored: Value = serde_json::from_str(&dir.text("with/mutants.json")).unwrap();
    let mutants = stored["mutants"].as_array_mut().unwrap();
    mutants.retain(|mutant| mutant["role"] != "held_out");
    dir.write("without/mutants.json", stored.to_string());

    let with = dir.report(&format!("{augment} --out with"));
    let without = dir.report(&format!("{augment} --out without"));
    assert!(without.mutants.len() < with.mutants.len());
    for purpose in [ImagePurpose::Kill, ImagePurpose::Graded] {
        assert!(with.images.iter().any(|image| image.purpose == purpose));
    }
    assert_eq!(file_names(&with.images), file_names(&without.images));
}
