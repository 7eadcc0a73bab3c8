//! No command replaces or removes a file that it did not write, and a refused command leaves
//! nothing behind.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::models::Net;
use crate::support::{Output, SCORED, SMALL, TestDir, files_below, scored_on, small_on};

#[test]
fn a_users_files_in_the_run_folder_outlive_every_command() {
    let dir = TestDir::new();
    dir.report(&format!("score {SCORED} --out run"));
    let own = [
        "tests/test_x.py",
        "tests.csv",
        "generated/notes.txt",
        "kscore2.csv",
        ".partial-notes",
        "tests-a-idx",
    ];
    for name in own {
        dir.write(&format!("run/{name}"), "mine");
    }
    dir.report(&format!("score {SCORED} --out run"));
    let report = dir.report(&format!("augment {SMALL} --out run"));
    dir.write("run/generated/list.txt", &report.images[0].file);
    dir.report("review run --reject run/generated/list.txt");
    dir.report("review run --undo");
    dir.report(&format!("score {SCORED} --seed 1 --overwrite --out run"));
    for name in own {
        assert_eq!(dir.text(&format!("run/{name}")), "mine", "{name}");
    }
    let generated = files_below(&dir.path("run/generated"));
    assert_eq!(generated.len(), 3, "the user's two files and the manifest");
    assert!(!dir.path("run/tests.npz").exists());
}

/// With a file of the user's at `name`, the command must be refused with `word` in its message.
#[track_caller]
fn refuses_to_lose(dir: &TestDir, name: &str, line: &str, word: &str) {
    dir.write(name, "mine");
    dir.refuses_untouched(line, &[name, word]);
    dir.remove(name);
}

#[test]
fn a_result_never_takes_the_place_of_a_users_file_or_of_an_edit() {
    let dir = TestDir::new();
    dir.ok("dataset convert weak.npz folders");
    dir.report(&format!("score {SCORED} --out run"));
    let on_array = format!("augment {SMALL} --overwrite --out run");
    let on_folders = format!("augment {} --overwrite --out run", small_on("folders"));
    refuses_to_lose(&dir, "run/tests.npz", &on_array, "did not write");
    refuses_to_lose(&dir, "run/contact-sheet.png", &on_array, "did not write");
    refuses_to_lose(&dir, "run/tests", &on_folders, "did not write");
    refuses_to_lose(&dir, "run/tests/test_x.py", &on_folders, "did not write");
    refuses_to_lose(&dir, "run/kills.csv", &on_array, "has changed");

    let report = dir.report(&on_folders);
    dir.write("list", &report.images[0].file);
    let review = "review run --reject list";
    refuses_to_lose(&dir, "run/tests/3/mine.png", review, "enlarged set");
    let image = format!("run/generated/{}", report.images[0].file);
    refuses_to_lose(&dir, &image, review, "has changed");
    // What a file manager or Git does is neither an edit nor part of the set.
    dir.write("run/tests/3/.DS_Store", "mine");
    dir.write(
        "run/generated/manifest.csv",
        dir.text("run/generated/manifest.csv").replace('\n', "\r\n"),
    );
    dir.report("review run --reject list");
    assert_eq!(dir.text("run/tests/3/.DS_Store"), "mine");
}

#[test]
fn a_study_replaces_only_its_own_files() {
    let dir = TestDir::new();
    let line = "study leave-one-out --model lenet5.onnx --tests weak.npz \
                --operators NEB,WS --max-mutants 6 --out study";
    dir.report(&format!("score {SCORED} --out study"));
    dir.remove("study/report.json");
    dir.write("study/leave-one-out.csv", "mine");
    dir.refuses_untouched(line, &["leave-one-out.csv", "did not write"]);
    dir.remove("study/leave-one-out.csv");
    dir.ok(line);
    // A study that was stored without a list of its files is known by its findings.
    dir.remove("study/.mutaug/leave-one-out.files.json");
    dir.ok(&format!("{line} --seed 1"));
}

#[test]
fn a_run_does_not_replace_its_inputs_however_they_are_reached() {
    let dir = TestDir::new();
    dir.ok("dataset convert weak.npz folders");
    dir.write("folders/classes.txt", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let report = dir.report(&format!("augment {} --out run", small_on("folders")));
    let rows = report
        .images
        .iter()
        .map(|image| format!("run/generated/{},{}\n", image.file, image.label));
    dir.write("list.csv", rows.collect::<String>());
    symlink("run/tests", dir.path("link")).unwrap();
    for inputs in [
        "--tests list.csv",
        "--tests link",
        "--tests weak.npz --classes run/tests/classes.txt",
    ] {
        dir.refuses_untouched(
            &format!("score --model lenet5.onnx {inputs} --overwrite --out run"),
            &["this input"],
        );
    }
    // Inputs that merely lie in the folder are safe there.
    fs::copy(
        dir.path("lenet5.onnx"),
        dir.path("run/generated/model.onnx"),
    )
    .unwrap();
    let inside = SMALL.replace("lenet5.onnx", "run/generated/model.onnx");
    dir.report(&format!("augment {inside} --overwrite --out run"));
    assert!(dir.path("run/generated/model.onnx").exists());
    assert!(!dir.path("run/tests").exists());
}

#[test]
fn no_output_flag_overwrites_an_input_or_a_file_of_a_run() {
    let dir = TestDir::with_training();
    dir.ok("dataset convert weak.npz set.csv");
    dir.ok("dataset convert weak.npz pair-images.npy");
    dir.report(&format!("augment {} --out run", small_on("set.csv")));
    let (model, weights) = Net::lenet().plus(&[0.0; 10]).with_external("weights.bin");
    dir.write("next.onnx", model);
    dir.write("weights.bin", weights);
    dir.write("c.toml", "seed = 0");
    symlink("next.onnx", dir.path("link")).unwrap();
    symlink("run", dir.path("other")).unwrap();
    fs::hard_link(dir.path("next.onnx"), dir.path("twin")).unwrap();
    let listed_image = "set-images/mutaug-000000.png";
    let of_the_run = [
        "run/report.json",
        "other/tests/set.csv",
        "run/.mutaug/lock",
        "run/../run/kills.csv",
    ];
    let others = [
        "next.onnx",
        "link",
        "twin",
        "weights.bin",
        "c.toml",
        "lenet5.onnx",
        "set.csv",
        listed_image,
    ];
    for output in of_the_run.into_iter().chain(others) {
        let line = format!(
            "verify run --model next.onnx --config c.toml --junit fine.xml --markdown {output}"
        );
        dir.refuses_untouched(&line, &[output, "choose another name"]);
    }
    dir.refuses_untouched(
        "verify run --model next.onnx --junit same --markdown ./same",
        &["both name it"],
    );
    dir.refuses_untouched(
        "verify run --model next.onnx --junit fine.xml --markdown run",
        &["folder"],
    );

    for (set, output) in [
        ("pair-images.npy", "pair-labels.npy"),
        ("set.csv", listed_image),
        ("weak.npz", "run/report.json"),
    ] {
        dir.refuses_untouched(
            &format!("check --model lenet5.onnx --tests {set} --save-outputs {output}"),
            &[output],
        );
    }
    for output in [listed_image, "small.toml", "run/report.json"] {
        dir.refuses_untouched(
            &format!("train --recipe small.toml --train set.csv --overwrite --out {output}"),
            &[output],
        );
    }
}

#[test]
fn a_refused_command_leaves_nothing_behind() {
    let dir = TestDir::with_training();
    dir.ok("dataset convert weak.npz folders");
    dir.write_poor_recipe();
    dir.report(&format!("augment {} --out run", small_on("folders")));
    dir.write("exported/placebo-1/0.onnx", "mine");
    symlink("folders", dir.path("link")).unwrap();
    let training = "--train train.npz --instances 2 --recipe";
    let lines = [
        format!("augment {} --out folders/aug", small_on("folders")),
        format!("augment {} --out link/3/deep/aug", small_on("folders")),
        format!("augment {SMALL} --out run/tests/aug"),
        format!("augment {SMALL} --operators NEBB --out new/deep/run"),
        format!("score {SCORED} {training} poor.toml --out new"),
        format!(
            "score {} {training} small.toml --cache folders/cache --out new",
            scored_on("folders")
        ),
        format!(
            "study balance {} --sample-size 5 --out folders/study",
            "--model lenet5.onnx --tests folders"
        ),
        "demo --operators NEBB --out new".into(),
        "export run --to folders/mutants".into(),
        "export run --to exported".into(),
        "dataset convert folders folders/copy".into(),
        "dataset weaken --model lenet5.onnx --tests folders --keep 5 --out folders/weak".into(),
        "verify run --model lenet5.onnx --junit folders/new/verdict.xml".into(),
        "review nowhere --undo".into(),
        "review run --undo".into(),
    ];
    let into_input = "write into this input";
    let causes = [
        into_input,
        into_input,
        "among the files of a run",
        "`NEBB` is no operator",
        "not how the model was made",
        into_input,
        into_input,
        "`NEBB` is no operator",
        into_input,
        "a different file is there",
        "inside the set",
        "inside the set",
        into_input,
        "not a run folder",
        "no review to undo",
    ];
    assert_eq!(lines.len(), causes.len());
    for (line, cause) in lines.iter().zip(causes) {
        dir.refuses_untouched(line, &[cause]);
    }
}

#[test]
fn outputs_can_be_pipes_and_links_are_written_through() {
    let dir = TestDir::with_training();
    fs::create_dir(dir.path("elsewhere")).unwrap();
    symlink("elsewhere/run", dir.path("run")).unwrap();
    let report = dir.report(&format!("augment {SMALL} --out run"));
    let commands = [
        ("verify run --model lenet5.onnx --junit", &b"<?xml"[..]),
        (
            "verify run --model lenet5.onnx --markdown",
            b"## No regression",
        ),
        (
            "check --model lenet5.onnx --tests weak.npz --save-outputs",
            b"\x93NUMPY",
        ),
        (
            "train --recipe small.toml --train train.npz --train-size 50 --out",
            b"\x08",
        ),
        ("dataset convert --format npz weak.npz", b"PK"),
    ];
    for (nth, (line, beginning)) in commands.into_iter().enumerate() {
        symlink(format!("elsewhere/{nth}"), dir.path("link")).unwrap();
        dir.ok(&format!("{line} link"));
        assert!(dir.path("link").is_symlink(), "{line}");
        let written = fs::read(dir.path("link")).unwrap();
        assert!(written.starts_with(beginning), "{line}");
        dir.remove("link");

        let pipe = dir.path("pipe");
        let status = Command::new("mkfifo").arg(&pipe).status().unwrap();
        assert!(status.success());
        let reader = std::thread::spawn(|| fs::read(pipe).unwrap());
        dir.ok(&format!("{line} pipe"));
        assert!(!dir.path("pipe").is_file(), "{line}");
        assert!(reader.join().unwrap().starts_with(beginning), "{line}");
        dir.remove("pipe");
    }

    dir.write("log", "earlier\n");
    let log = fs::File::options()
        .append(true)
        .open(dir.path("log"))
        .unwrap();
    let mut verify = dir.command("verify run -q --model lenet5.onnx --markdown /dev/stdout");
    assert!(verify.stdout(log).status().unwrap().success());
    assert!(dir.text("log").starts_with("earlier\n## No regression"));
    assert!(dir.text("log").contains("\nNo regression"));

    fs::rename(dir.path("run/report.html"), dir.path("published.html")).unwrap();
    symlink(dir.path("published.html"), dir.path("run/report.html")).unwrap();
    let unreviewed = dir.text("published.html");
    dir.write("list", &report.images[0].file);
    dir.report("review run --reject list");
    assert!(dir.path("run/report.html").is_symlink());
    assert!(dir.text("published.html") != unreviewed);
}

/// `name` after a prefix in Latin-1, which is not valid UTF-8.
#[cfg(target_os = "linux")]
fn not_utf8(name: &str) -> PathBuf {
    OsStr::from_bytes(&[b"caf\xe9-", name.as_bytes()].concat()).into()
}

#[cfg(target_os = "linux")]
fn run_with_path(dir: &TestDir, line: &str, last_argument: &Path) -> Output {
    Output::of(dir.command(line).arg(last_argument))
}

#[test]
#[cfg(target_os = "linux")]
fn paths_that_are_not_utf8_work_or_are_refused_before_the_search() {
    let dir = TestDir::new();
    dir.ok("dataset convert weak.npz folders");
    let mut class_names = Vec::new();
    for class in 0..10 {
        let name = not_utf8(&class.to_string());
        let folder = dir.path(&format!("folders/{class}"));
        fs::create_dir_all(&folder).unwrap();
        fs::rename(&folder, dir.path("folders").join(&name)).unwrap();
        class_names.push(name);
    }
    let run = dir.path("").join(not_utf8("run"));
    let augment = format!("augment {} --out", small_on("folders"));
    let augmented = run_with_path(&dir, &augment, &run);
    assert_eq!(augmented.code, Some(0), "{augmented}");
    let report = mutaug::Report::read(&run).unwrap();
    dir.write("list", &report.images[0].file);
    for line in [
        "review --reject list",
        "verify --model lenet5.onnx",
        "export --to exported --mutant placebo-1",
    ] {
        assert_eq!(run_with_path(&dir, line, &run).code, Some(0), "{line}");
    }
    for file in files_below(&run.join("tests")).into_keys() {
        let is_in_a_class = class_names.iter().any(|name| file.starts_with(name));
        assert!(is_in_a_class || file.ends_with("classes.txt"), "{file:?}");
    }

    let model = dir.path("").join(not_utf8("model.onnx"));
    fs::copy(dir.path("lenet5.onnx"), &model).unwrap();
    let line = "augment --tests weak.npz --out refused --model";
    let refused = run_with_path(&dir, line, &model);
    assert_eq!(refused.code, Some(2), "{refused}");
    let cause = "model.onnx: its path is not UTF-8";
    assert!(refused.stderr.contains(cause), "{refused}");
    assert!(!refused.stderr.contains("Scoring"), "{refused}");
    assert!(!dir.path("refused").exists());
}
