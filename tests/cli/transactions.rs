//! A command that is killed at any step, and then repeated, ends as if it had run once.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use mutaug::{Report, Review, Silent};

use crate::support::{Desk, Output, SMALL, files_below, small_on};

/// The system calls that change a folder. Each processor has only some of them, which the question marks allow for.
const CHANGING_CALLS: [&str; 5] = [
    "?rename,?renameat,?renameat2",
    "?unlink",
    "unlinkat",
    "?rmdir",
    "?mkdir,?mkdirat",
];

/// All that a run folder holds, but for times and what depends on them.
fn state(desk: &Desk, run: &str) -> (BTreeMap<PathBuf, Vec<u8>>, Vec<PathBuf>, Report) {
    let mut report = Report::read(&desk.path(run)).unwrap();
    report.timings.clear();
    report.trained = 0;
    (
        desk.results(run),
        files_below(&desk.path(run)).into_keys().collect(),
        report,
    )
}

/// Runs `line` on copies of the folder `start` as `run`, killing it at each call that `filters` select in turn.
fn kill_at_each_call(desk: &Desk, start: Option<&str>, line: &str, filters: &[String]) {
    let reset = || {
        _ = std::fs::remove_dir_all(desk.path("run"));
        start.inspect(|start| desk.copy_folder(start, "run"));
    };
    reset();
    let expected_output = desk.ok(line).stdout;
    let expected = state(desk, "run");
    let mut kills = 0;
    for filter in filters {
        for nth in 1.. {
            reset();
            let mut strace = Command::new("strace");
            strace
                .args(["-f", "-o", "/dev/null"])
                .args(shlex::split(&format!("{filter}:signal=KILL:when={nth}")).unwrap());
            strace
                .arg(env!("CARGO_BIN_EXE_mutaug"))
                .args(shlex::split(line).unwrap())
                .current_dir(desk.path(""));
            let killed = Output::of(&mut strace);
            if killed.code.is_some() {
                assert_eq!(killed.code, Some(0), "{}", killed.stderr);
                break;
            }
            kills += 1;
            assert_eq!(
                desk.ok(line).stdout,
                expected_output,
                "{line}: {filter} {nth}"
            );
            assert!(state(desk, "run") == expected, "{line}: {filter} {nth}");
        }
    }
    assert!(kills >= 10, "{line}: only {kills} kills");
}

/// strace counts the calls of each thread apart, so the last step, in which the main thread confirms, gets a filter too.
fn every_change() -> Vec<String> {
    let mut filters = CHANGING_CALLS
        .map(|calls| format!("-e inject={calls}"))
        .to_vec();
    filters.push("-P run/.mutaug/receipt.json -e inject=?unlink,unlinkat".into());
    filters
}

/// A run on a few class folders, which is quick to repeat.
fn tiny_run(desk: &Desk) -> String {
    desk.set("weak.npz")
        .subset(&Vec::from_iter(0..24))
        .save(&desk.path("folders"), None)
        .unwrap();
    "augment --model lenet5.onnx --tests folders --operators NEB --max-mutants 6 --placebos 0 --max-new 3 --device cpu"
        .into()
}

#[test]
#[ignore = "needs strace"]
fn reviews_survive_a_kill_at_every_change() {
    let desk = Desk::new();
    let report = desk.report(&format!("{} --out start", tiny_run(&desk)));
    for (nth, image) in report.images[..2].iter().enumerate() {
        desk.write(&format!("list{nth}"), &image.file);
    }
    desk.write(
        "all",
        Vec::from_iter(report.images.iter().map(|image| &*image.file)).join("\n"),
    );
    let mut filters = every_change();
    filters.push("-e inject=fdatasync".into());
    for list in ["list0", "all", "run/generated/manifest.csv"] {
        kill_at_each_call(
            &desk,
            Some("start"),
            &format!("review run --reject {list}"),
            &filters,
        );
    }
    desk.report("review start --reject list0");
    desk.report("review start --reject list1");
    kill_at_each_call(&desk, Some("start"), "review run --undo", &filters);
}

#[test]
#[ignore = "needs strace"]
fn publishing_survives_a_kill_at_every_change() {
    let desk = Desk::new();
    let line = tiny_run(&desk);
    let report = desk.report(&format!("{line} --out start"));
    desk.write("list", &report.images[0].file);
    desk.report("review start --reject list");
    let line = format!("{line} --out run");
    kill_at_each_call(&desk, None, &line, &every_change()[..1]);
    kill_at_each_call(&desk, Some("start"), &line, &every_change());
    let scoring = format!(
        "score {} --overwrite --device cpu --out run",
        small_on("folders")
    );
    kill_at_each_call(&desk, Some("start"), &scoring, &every_change());
}

#[test]
fn an_undo_that_was_never_reported_is_not_done_twice() {
    let desk = Desk::new();
    let report = desk.report(&format!("augment {SMALL} --out run"));
    for image in &report.images[..2] {
        desk.write("list", &image.file);
        desk.report("review run --reject list");
    }
    drop(Review::undo(&desk.path("run"), &Silent).unwrap());
    assert_eq!(
        desk.report("review run --undo").images.len(),
        report.images.len() - 1
    );
    assert_eq!(desk.report("review run --undo").images, report.images);
}
