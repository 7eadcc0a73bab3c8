//! What earlier releases stored. The fixtures are never edited: a new format version gets a new one.

use std::path::Path;

use mutaug::Report;

use crate::support::{Desk, assert_same_verdicts, files_below};

/// A run with both families and one rejected image, with its inputs, recipe, config and cache inside.
fn version_1() -> Desk {
    let desk = Desk::new();
    for (name, bytes) in files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/run-v1")) {
        desk.write(&format!("run/{}", name.display()), bytes);
    }
    desk
}

#[test]
fn a_version_1_run_can_be_read_verified_exported_and_reviewed() {
    let desk = version_1();
    let (stored, results) = (Report::read(&desk.path("run")).unwrap(), desk.results("run"));
    desk.ok("verify run --model run/inputs/model.onnx");
    desk.ok("export run --to mutants");
    assert!(desk.path("mutants/TRD-90/1.onnx").exists());

    let restored = desk.report("review run --undo");
    assert_eq!((restored.images.len(), restored.trained), (stored.images.len() + 1, 0), "the cache still serves");
    desk.write("list", &restored.images[0].file);
    let again = desk.report("review run --reject list");
    let verdicts =
        |report: &Report| Vec::from_iter(report.mutants.iter().map(|mutant| (mutant.id.clone(), mutant.after)));
    assert_eq!((verdicts(&again), &again.images), (verdicts(&stored), &stored.images));
    assert!(desk.results("run")[Path::new("tests.npz")] == results[Path::new("tests.npz")]);
    assert_same_verdicts(&again, &Report::read(&desk.path("run")).unwrap());
}

#[test]
fn formats_from_the_future_are_refused() {
    let desk = version_1();
    for file in ["expectations.json", "report.json"] {
        desk.write(&format!("run/{file}"), r#"{"format_version": 99}"#);
        desk.refuses("verify run --model run/inputs/model.onnx", 2, &[file, "newer mutaug"]);
    }
}
