//! A command that is killed at any step, and then repeated, ends as if it had run once.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use mutaug::{Report, Review, Silent};

use crate::support::{Output, SMALL, TestDir, file_names, files_below, part_of, scored_on};

/// The system calls that change a folder. Each kind of processor has only some of them, which the
/// question marks allow for.
const CHANGING_CALLS: [&str; 5] = [
    "?rename,?renameat,?renameat2",
    "?unlink",
    "unlinkat",
    "?rmdir",
    "?mkdir,?mkdirat",
];

/// All that a run folder holds, but for times and what depends on them.
#[derive(PartialEq)]
struct State {
    results: BTreeMap<PathBuf, Vec<u8>>,
    all_files: Vec<PathBuf>,
    report: Report,
}

fn state(dir: &TestDir, run: &str) -> State {
    let mut report = dir.stored_report(run);
    report.timings.clear();
    report.trained = 0;
    State {
        results: dir.results(run),
        all_files: files_below(&dir.path(run)).into_keys().collect(),
        report,
    }
}

/// Makes `run` a copy of the folder `start`, or removes it if there is none.
fn reset(dir: &TestDir, start: Option<&str>) {
    _ = std::fs::remove_dir_all(dir.path("run"));
    if let Some(start) = start {
        dir.copy_folder(start, "run");
    }
}

/// Runs `line` again and again from `start`, killing it at each call that the `filters` select.
fn kill_at_each_call(dir: &TestDir, start: Option<&str>, line: &str, filters: &[String]) {
    reset(dir, start);
    let expected_output = dir.ok(line).stdout;
    let expected = state(dir, "run");
    let mut kills = 0;
    for filter in filters {
        for nth in 1.. {
            reset(dir, start);
            let mut strace = Command::new("strace");
            strace
                .args(["-f", "-o", "/dev/null"])
                .args(shlex::split(&format!("{filter}:signal=KILL:when={nth}")).unwrap());
            strace
                .arg(env!("CARGO_BIN_EXE_mutaug"))
                .args(shlex::split(line).unwrap())
                .current_dir(dir.path(""));
            let killed = Output::of(&mut strace);
            if killed.code.is_some() {
                assert_eq!(killed.code, Some(0), "{}", killed.stderr);
                break;
            }
            kills += 1;
            assert_eq!(
                dir.ok(line).stdout,
                expected_output,
                "{line}: {filter} {nth}"
            );
            assert!(state(dir, "run") == expected, "{line}: {filter} {nth}");
        }
    }
    assert!(kills >= 10, "{line}: only {kills} kills");
}

/// strace counts the calls of each thread apart. So the last step, in which the main thread
/// confirms, gets a filter of its own.
fn every_change() -> Vec<String> {
    let mut filters = CHANGING_CALLS
        .map(|calls| format!("-e inject={calls}"))
        .to_vec();
    filters.push("-P run/.mutaug/receipt.json -e inject=?unlink,unlinkat".into());
    filters
}

/// A run on a few class folders, which is quick to repeat.
fn tiny_run(dir: &TestDir) -> String {
    dir.save("folders", &part_of(&dir.set("weak.npz"), 0..24));
    "augment --model lenet5.onnx --tests folders \
     --operators NEB --max-mutants 6 --placebos 0 --max-new 3 --device cpu"
        .into()
}

#[test]
#[ignore = "needs strace"]
fn reviews_survive_a_kill_at_every_change() {
    let dir = TestDir::new();
    let report = dir.report(&format!("{} --out start", tiny_run(&dir)));
    for (nth, image) in report.images[..2].iter().enumerate() {
        dir.write(&format!("list{nth}"), &image.file);
    }
    dir.write("all", file_names(&report.images).join("\n"));
    let mut filters = every_change();
    filters.push("-e inject=fdatasync".into());
    for list in ["list0", "all", "run/generated/manifest.csv"] {
        kill_at_each_call(
            &dir,
            Some("start"),
            &format!("review run --reject {list}"),
            &filters,
        );
    }
    dir.report("review start --reject list0");
    dir.report("review start --reject list1");
    kill_at_each_call(&dir, Some("start"), "review run --undo", &filters);
}

#[test]
#[ignore = "needs strace"]
fn publishing_survives_a_kill_at_every_change() {
    let dir = TestDir::new();
    let line = tiny_run(&dir);
    let report = dir.report(&format!("{line} --out start"));
    dir.write("list", &report.images[0].file);
    dir.report("review start --reject list");
    let line = format!("{line} --out run");
    kill_at_each_call(&dir, None, &line, &every_change()[..1]);
    kill_at_each_call(&dir, Some("start"), &line, &every_change());
    let scoring = format!(
        "score {} --overwrite --device cpu --out run",
        scored_on("folders")
    );
    kill_at_each_call(&dir, Some("start"), &scoring, &every_change());
}

#[test]
fn an_undo_that_was_never_reported_is_not_done_twice() {
    let dir = TestDir::new();
    let report = dir.report(&format!("augment {SMALL} --out run"));
    for image in &report.images[..2] {
        dir.write("list", &image.file);
        dir.report("review run --reject list");
    }
    drop(Review::undo(&dir.path("run"), &Silent).unwrap());
    assert_eq!(
        dir.report("review run --undo").images.len(),
        report.images.len() - 1
    );
    assert_eq!(dir.report("review run --undo").images, report.images);
}
