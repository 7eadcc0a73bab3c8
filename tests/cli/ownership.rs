//! No command replaces or removes a file that it did not write, and a refused one leaves nothing behind.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::models::Net;
use crate::support::{Desk, Output, SMALL, files_below, small_on};

#[test]
fn a_users_files_in_the_run_folder_outlive_every_command() {
    let desk = Desk::new();
    desk.report(&format!("score {SMALL} --out run"));
    let own = [
        "tests/test_x.py",
        "tests.csv",
        "generated/notes.txt",
        "kscore2.csv",
        ".partial-notes",
        "tests-a-idx",
    ];
    own.iter()
        .for_each(|name| desk.write(&format!("run/{name}"), "mine"));
    desk.report(&format!("score {SMALL} --out run"));
    let report = desk.report(&format!("augment {SMALL} --out run"));
    desk.write("run/generated/list.txt", &report.images[0].file);
    desk.report("review run --reject run/generated/list.txt");
    desk.report("review run --undo");
    desk.report(&format!("score {SMALL} --seed 1 --overwrite --out run"));
    assert!(
        own.iter()
            .all(|name| desk.text(&format!("run/{name}")) == "mine")
    );
    assert_eq!(
        Vec::from_iter(files_below(&desk.path("run/generated")).into_keys()).len(),
        3,
        "with the manifest"
    );
    assert!(!desk.path("run/tests.npz").exists());
}

#[test]
fn a_result_never_takes_the_place_of_a_users_file_or_of_an_edit() {
    let desk = Desk::new();
    desk.ok("dataset convert weak.npz folders");
    desk.report(&format!("score {SMALL} --out run"));
    let refuses_to_lose = |name: &str, line: &str, word: &str| {
        desk.write(name, "mine");
        desk.refuses_untouched(line, &[name, word]);
        fs::remove_file(desk.path(name)).unwrap();
    };
    let augment = |set: &str| format!("augment {} --overwrite --out run", small_on(set));
    refuses_to_lose("run/tests.npz", &augment("weak.npz"), "did not write");
    refuses_to_lose(
        "run/contact-sheet.png",
        &augment("weak.npz"),
        "did not write",
    );
    refuses_to_lose("run/tests", &augment("folders"), "did not write");
    refuses_to_lose("run/tests/test_x.py", &augment("folders"), "did not write");
    refuses_to_lose("run/kills.csv", &augment("weak.npz"), "has changed");

    let report = desk.report(&augment("folders"));
    desk.write("list", &report.images[0].file);
    refuses_to_lose(
        "run/tests/3/mine.png",
        "review run --reject list",
        "enlarged set",
    );
    refuses_to_lose(
        &format!("run/generated/{}", report.images[0].file),
        "review run --reject list",
        "has changed",
    );
    // What a file manager or Git does is neither an edit nor part of the set.
    desk.write("run/tests/3/.DS_Store", "mine");
    desk.write(
        "run/generated/manifest.csv",
        desk.text("run/generated/manifest.csv")
            .replace('\n', "\r\n"),
    );
    desk.report("review run --reject list");
    assert_eq!(desk.text("run/tests/3/.DS_Store"), "mine");
}

#[test]
fn a_study_replaces_only_its_own_files() {
    let desk = Desk::new();
    let line = "study leave-one-out --model lenet5.onnx --tests weak.npz --operators NEB,WS --max-mutants 6 --out study";
    desk.report(&format!("score {SMALL} --out study"));
    fs::remove_file(desk.path("study/report.json")).unwrap();
    desk.write("study/leave-one-out.csv", "mine");
    desk.refuses_untouched(line, &["leave-one-out.csv", "did not write"]);
    fs::remove_file(desk.path("study/leave-one-out.csv")).unwrap();
    desk.ok(line);
    // A study that was stored without a list of its files is known by its findings.
    fs::remove_file(desk.path("study/.mutaug/leave-one-out.files.json")).unwrap();
    desk.ok(&format!("{line} --seed 1"));
}

#[test]
fn a_run_does_not_replace_its_inputs_however_they_are_reached() {
    let desk = Desk::new();
    desk.ok("dataset convert weak.npz folders");
    desk.write("folders/classes.txt", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let report = desk.report(&format!("augment {} --out run", small_on("folders")));
    let rows = report
        .images
        .iter()
        .map(|image| format!("run/generated/{},{}\n", image.file, image.label));
    desk.write("list.csv", rows.collect::<String>());
    symlink("run/tests", desk.path("link")).unwrap();
    for inputs in [
        "--tests list.csv",
        "--tests link",
        "--tests weak.npz --classes run/tests/classes.txt",
    ] {
        desk.refuses_untouched(
            &format!("score --model lenet5.onnx {inputs} --overwrite --out run"),
            &["this input"],
        );
    }
    // Inputs that merely lie in the folder are safe there.
    fs::copy(
        desk.path("lenet5.onnx"),
        desk.path("run/generated/model.onnx"),
    )
    .unwrap();
    let inside = SMALL.replace("lenet5.onnx", "run/generated/model.onnx");
    desk.report(&format!("augment {inside} --overwrite --out run"));
    assert!(desk.path("run/generated/model.onnx").exists() && !desk.path("run/tests").exists());
}

#[test]
fn no_output_flag_overwrites_an_input_or_a_file_of_a_run() {
    let desk = Desk::with_training();
    desk.ok("dataset convert weak.npz set.csv");
    desk.ok("dataset convert weak.npz pair-images.npy");
    desk.report(&format!("augment {} --out run", small_on("set.csv")));
    let (model, weights) = Net::lenet().plus(&[0.0; 10]).with_external("weights.bin");
    desk.write("next.onnx", model);
    desk.write("weights.bin", weights);
    desk.write("c.toml", "seed = 0");
    symlink("next.onnx", desk.path("link")).unwrap();
    symlink("run", desk.path("other")).unwrap();
    fs::hard_link(desk.path("next.onnx"), desk.path("twin")).unwrap();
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
        desk.refuses_untouched(&line, &[output, "choose another name"]);
    }
    desk.refuses_untouched(
        "verify run --model next.onnx --junit same --markdown ./same",
        &["both name it"],
    );
    desk.refuses_untouched(
        "verify run --model next.onnx --junit fine.xml --markdown run",
        &["folder"],
    );

    for (set, output) in [
        ("pair-images.npy", "pair-labels.npy"),
        ("set.csv", listed_image),
        ("weak.npz", of_the_run[0]),
    ] {
        desk.refuses_untouched(
            &format!("check --model lenet5.onnx --tests {set} --save-outputs {output}"),
            &[output],
        );
    }
    for output in [listed_image, "small.toml", of_the_run[0]] {
        desk.refuses_untouched(
            &format!("train --recipe small.toml --train set.csv --overwrite --out {output}"),
            &[output],
        );
    }
}

#[test]
fn a_refused_command_leaves_nothing_behind() {
    let desk = Desk::with_training();
    desk.ok("dataset convert weak.npz folders");
    desk.write(
        "poor.toml",
        desk.text("small.toml").replace("0.01", "0.00001"),
    );
    desk.report(&format!("augment {} --out run", small_on("folders")));
    desk.write("exported/placebo-1/0.onnx", "mine");
    symlink("folders", desk.path("link")).unwrap();
    let training = "--train train.npz --instances 2 --recipe";
    let lines = [
        format!("augment {} --out folders/aug", small_on("folders")),
        format!("augment {} --out link/3/deep/aug", small_on("folders")),
        format!("augment {SMALL} --out run/tests/aug"),
        format!("augment {SMALL} --operators NEBB --out new/deep/run"),
        format!("score {SMALL} {training} poor.toml --out new"),
        format!(
            "score {} {training} small.toml --cache folders/cache --out new",
            small_on("folders")
        ),
        format!(
            "study balance {} --sample-size 5 --out folders/study",
            small_on("folders")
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
    lines
        .iter()
        .for_each(|line| desk.refuses_untouched(line, &[]));
}

#[test]
fn outputs_can_be_pipes_and_links_are_written_through() {
    let desk = Desk::with_training();
    fs::create_dir(desk.path("elsewhere")).unwrap();
    symlink("elsewhere/run", desk.path("run")).unwrap();
    let report = desk.report(&format!("augment {SMALL} --out run"));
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
        symlink(format!("elsewhere/{nth}"), desk.path("link")).unwrap();
        desk.ok(&format!("{line} link"));
        assert!(
            desk.path("link").is_symlink()
                && fs::read(desk.path("link")).unwrap().starts_with(beginning),
            "{line}"
        );
        fs::remove_file(desk.path("link")).unwrap();

        assert!(
            Command::new("mkfifo")
                .arg(desk.path("pipe"))
                .status()
                .unwrap()
                .success()
        );
        let pipe = desk.path("pipe");
        let reader = std::thread::spawn(|| fs::read(pipe).unwrap());
        desk.ok(&format!("{line} pipe"));
        assert!(
            !desk.path("pipe").is_file() && reader.join().unwrap().starts_with(beginning),
            "{line}"
        );
        fs::remove_file(desk.path("pipe")).unwrap();
    }

    desk.write("log", "earlier\n");
    let log = fs::File::options()
        .append(true)
        .open(desk.path("log"))
        .unwrap();
    assert!(
        desk.command("verify run -q --model lenet5.onnx --markdown /dev/stdout")
            .stdout(log)
            .status()
            .unwrap()
            .success()
    );
    assert!(
        desk.text("log").starts_with("earlier\n## No regression")
            && desk.text("log").contains("\nNo regression")
    );

    fs::rename(desk.path("run/report.html"), desk.path("published.html")).unwrap();
    symlink(desk.path("published.html"), desk.path("run/report.html")).unwrap();
    desk.write("list", &report.images[0].file);
    desk.report("review run --reject list");
    assert!(
        desk.path("run/report.html").is_symlink()
            && !desk.text("published.html").contains(&report.images[0].file)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn paths_that_are_not_utf8_work_or_are_refused_before_the_search() {
    let desk = Desk::new();
    let odd = |name: &str| {
        desk.path("").join(std::ffi::OsStr::from_bytes(
            &[b"caf\xe9-", name.as_bytes()].concat(),
        ))
    };
    let run = |line: &str, path: &std::path::Path| Output::of(desk.command(line).arg(path));
    desk.ok("dataset convert weak.npz folders");
    let mut names = Vec::new();
    for class in 0..10 {
        let name = odd(&class.to_string()).file_name().unwrap().to_owned();
        fs::create_dir_all(desk.path(&format!("folders/{class}"))).unwrap();
        fs::rename(
            desk.path(&format!("folders/{class}")),
            desk.path("folders").join(&name),
        )
        .unwrap();
        names.push(name);
    }
    let augmented = run(
        &format!("augment {} --out", small_on("folders")),
        &odd("run"),
    );
    assert_eq!(augmented.code, Some(0), "{}", augmented.stderr);
    let report = mutaug::Report::read(&odd("run")).unwrap();
    desk.write("list", &report.images[0].file);
    for line in [
        "review --reject list",
        "verify --model lenet5.onnx",
        "export --to exported --mutant placebo-1",
    ] {
        assert_eq!(run(line, &odd("run")).code, Some(0), "{line}");
    }
    let mut written = files_below(&odd("run").join("tests")).into_keys();
    assert!(written.all(
        |file| file.ends_with("classes.txt") || names.iter().any(|name| file.starts_with(name))
    ));

    fs::copy(desk.path("lenet5.onnx"), odd("model.onnx")).unwrap();
    let refused = run(
        "augment --tests weak.npz --out refused --model",
        &odd("model.onnx"),
    );
    assert!(
        refused.code == Some(2) && refused.stderr.contains("model.onnx: its path is not UTF-8"),
        "{}",
        refused.stderr
    );
    assert!(!refused.stderr.contains("Scoring") && !desk.path("refused").exists());
}
