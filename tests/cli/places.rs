//! Detectors and segmenters, on the drawn scenes of two fixtures.

use mutaug::report::ImageReport;
use mutaug_datasets::{Dataset, ReadOptions};
use serde_json::{Value, json};

use crate::stored::with_fixture;
use crate::support::TestDir;
use crate::verify::verify;

const DETECTOR: &str = "--model run/inputs/model.onnx --detector yolov8";
const BOXES: &str = "run/inputs/instances.json";

fn instances(dir: &TestDir, path: &str) -> Value {
    serde_json::from_str(&dir.text(path)).unwrap()
}

/// The labels of the enlarged set as COCO results, after a `change` of each.
fn write_results(dir: &TestDir, change: impl Fn(&mut Value)) {
    let mut results = instances(dir, "run/tests/instances.json")["annotations"].take();
    for result in results.as_array_mut().unwrap() {
        result["score"] = 0.9.into();
        change(result);
    }
    dir.write("results.json", results.to_string());
}

#[test]
fn every_format_of_boxes_gives_the_same_measure_and_is_enlarged_in_kind() {
    let dir = with_fixture("run-v6-boxes");
    let ap50 = |set: &str| {
        dir.json(&format!("check {DETECTOR} --tests {set}"))["ap50"]
            .as_f64()
            .unwrap()
    };
    let original = Dataset::open(&dir.path(BOXES), &ReadOptions::default()).unwrap();
    assert!(ap50(BOXES) > 0.8);
    for format in ["coco", "yolo", "voc"] {
        dir.ok(&format!(
            "dataset convert {BOXES} {format} --format {format}"
        ));
        assert!((ap50(format) - ap50(BOXES)).abs() < 1e-9, "{format}");
        let few = "--operators NEB,GF --placebos 1 --max-new 2";
        let report = dir.report(&format!(
            "augment {DETECTOR} --tests {format} {few} --out {format}-run"
        ));
        let enlarged = Dataset::open(
            &dir.path(&format!("{format}-run/tests")),
            &ReadOptions::default(),
        )
        .unwrap();
        assert_eq!(enlarged.format(), dir.set(format).format());
        assert_eq!(enlarged.generated().len(), report.images.len());
        assert!(
            !report.images.is_empty() && enlarged.len() == original.len() + report.images.len()
        );
        assert_eq!(
            verify(&dir, &format!("{format}-run --model run/inputs/model.onnx"))["failures"],
            json!([])
        );
    }
}

#[test]
fn boxes_in_another_convention_or_outside_their_photo_are_named() {
    let dir = with_fixture("run-v6-boxes");
    let with = |change: &dyn Fn(usize, [f64; 4]) -> [f64; 4]| {
        let mut listed = instances(&dir, BOXES);
        for (nth, annotation) in listed["annotations"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .enumerate()
        {
            let numbers = serde_json::from_value(annotation["bbox"].take()).unwrap();
            annotation["bbox"] = json!(change(nth, numbers));
        }
        dir.write("run/inputs/other.json", listed.to_string());
        format!("check {DETECTOR} --tests run/inputs/other.json")
    };
    let corners = with(&|_, [x, y, width, height]| [x, y, x + width, y + height]);
    dir.refuses(
        &corners,
        2,
        &["other.json", "left, top, right and bottom in pixels"],
    );
    let shares =
        with(&|_, [x, y, width, height]| [x / 64.0, y / 48.0, width / 64.0, height / 48.0]);
    dir.refuses(&shares, 2, &["as shares of the photo"]);
    let stray = with(&|nth, own| {
        if nth == 0 {
            [60.0, 40.0, 50.0, 50.0]
        } else {
            own
        }
    });
    dir.refuses(&stray, 2, &["00.jpg", "--skip-bad"]);
    assert!(
        dir.ok(&format!("{stray} --skip-bad"))
            .stderr
            .contains("were cut")
    );
}

#[test]
fn a_wrong_set_up_fails_with_its_errors_named_and_the_same_model_passes() {
    for (fixture, flags, measure) in [
        (
            "run-v6-boxes",
            "--detector yolov8 --tests run/inputs/instances.json",
            "AP50",
        ),
        ("run-v6-masks", "--tests run/inputs", "mIoU"),
    ] {
        let dir = with_fixture(fixture);
        let model = "--model run/inputs/model.onnx";
        for old in ["run", &format!("--baseline run/inputs/model.onnx {flags}")] {
            let same = verify(&dir, &format!("{old} {model} --allowed-drop 0.001"));
            assert_eq!(
                (&same["verdict"], &same["rule"]),
                (&json!("pass"), &json!("paired"))
            );
        }
        let swapped = verify(&dir, &format!("run {model} --bgr --html page.html"));
        assert_eq!(swapped["verdict"], "fail");
        assert!(swapped["estimated_drop"]["low"].as_f64() > Some(0.1));
        assert!(swapped["failures"][0]["errors"][0]["size"] == "small");
        let page = dir.text("page.html");
        assert!(page.contains(&format!("points of {measure}")) && page.contains(" missed"));
        dir.refuses(&format!("verify run {model} --strict"), 2, &["--strict"]);
    }
}

#[test]
fn results_are_judged_by_their_ranking_and_at_the_threshold() {
    let dir = with_fixture("run-v6-boxes");
    let judged = "run --predictions results.json";
    write_results(&dir, |_| ());
    let perfect = verify(&dir, &format!("{judged} --retrained"));
    assert_eq!(
        (&perfect["verdict"], &perfect["accuracy"]["after"]),
        (&json!("pass"), &json!(1.0))
    );

    // Scores that have all shrunk keep their AP50, and a user would see nothing.
    write_results(&dir, |result| result["score"] = 0.1.into());
    let faint = verify(&dir, &format!("{judged} --retrained"));
    assert_eq!(
        (&faint["verdict"], &faint["accuracy"]["after"]),
        (&json!("fail"), &json!(1.0))
    );
    dir.write("results.json", "[]");
    assert_eq!(verify(&dir, judged)["verdict"], "fail");

    for (key, value, words) in [
        ("image_id", json!(7), "names no single test"),
        ("category_id", json!(0), "no class of the set"),
        ("score", json!(90), "from 0 to 1"),
        ("bbox", json!([0.1, 0.1, 0.5, 0.5]), "fractions"),
    ] {
        write_results(&dir, |result| result[key] = value.clone());
        dir.refuses(&format!("verify {judged}"), 2, &["results.json", words]);
    }
}

#[test]
fn masks_are_judged_from_a_folder_that_must_have_them_all() {
    let dir = with_fixture("run-v6-masks");
    dir.copy_folder("run/tests/masks", "answers");
    let perfect = verify(&dir, "run --predictions answers");
    assert_eq!(
        (&perfect["verdict"], &perfect["accuracy"]["after"]),
        (&json!("pass"), &json!(1.0))
    );
    dir.remove("answers/03.png");
    dir.refuses(
        "verify run --predictions answers",
        2,
        &["answers", "03.jpg"],
    );
}

#[test]
fn a_pool_adds_to_a_detectors_comparison_and_is_refused_elsewhere() {
    let dir = with_fixture("run-v6-boxes");
    let with_pool = "--model run/inputs/model.onnx --pool run/inputs/images";
    assert!(
        dir.ok(&format!("verify run {with_pool}"))
            .stdout
            .contains("detections on 32 photos")
    );
    let run = format!("augment {with_pool} --detector yolov8 --tests {BOXES} --out other");
    dir.refuses(&run, 2, &["`verify` alone"]);
    with_fixture("run-v6-masks").refuses(&format!("verify run {with_pool}"), 2, &["--pool"]);
}

#[test]
fn a_wrong_fit_is_decoded_as_it_is_made() {
    let dir = with_fixture("run-v6-boxes");
    let report = dir.report(&format!(
        "score {DETECTOR} --tests {BOXES} --operators fit,turn --placebos 1 --out new"
    ));
    let rate = |strength: &str| {
        let mut mutants = report.mutants.iter();
        mutants
            .find(|own| own.strength.starts_with(strength))
            .unwrap()
            .error_rate
            .unwrap()
    };
    // The photo moves by a whole row of candidates, so its boxes are the same unless they are misread.
    assert!(rate("corner") < 0.2 && rate("mirrored") > 0.8);
}

#[test]
fn the_report_names_the_errors_of_the_model_and_of_its_mutants_through_a_review() {
    let dir = with_fixture("run-v6-boxes");
    let report = dir.report(&format!(
        "augment {DETECTOR} --tests {BOXES} --no-release --max-new 4 --out new"
    ));
    assert!(!report.tests.errors.is_empty());
    let exposed = Vec::from_iter(report.images.iter().flat_map(|image| &image.exposes));
    assert!(exposed.len() > 1);
    let page = dir.text("new/report.html");
    assert!(page.contains("Errors by size and class"));
    assert!(page.contains(&format!("With the fault {}: small ", exposed[0].mutant)));

    let is_marked = |image: &ImageReport| {
        let name = image.name_in_set.as_ref().unwrap();
        dir.text("new/pass-marks.json").contains(name)
    };
    let mut kept = report.images.clone();
    let rejected = kept.remove(kept.iter().position(is_marked).unwrap());
    dir.write("list", &rejected.file);
    let reviewed = dir.report("review new --reject list");
    assert!(!is_marked(&rejected));
    let exposures =
        |images: &[ImageReport]| Vec::from_iter(images.iter().map(|own| own.exposes.clone()));
    assert_eq!(exposures(&reviewed.images), exposures(&kept));
}
