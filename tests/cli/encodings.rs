//! Text files in a legacy code page, from the first command to the last.

use crate::support::{TestDir, scored_on, small_on};

/// In Windows-1251, the byte of each letter is that of the first plus its place.
const LETTERS: &str = "абвгдежзий";
const FIRST_LETTER: u8 = 0xE0;

/// Holds list.csv and names.txt, which name each digit by one byte above ASCII.
fn with_legacy_files() -> TestDir {
    let dir = TestDir::new();
    let weak = dir.set("weak.npz");
    let mut list = b"path,label\n".to_vec();
    for row in 0..120 {
        dir.write(&format!("{row}.png"), weak.image(row).unwrap().to_png());
        list.extend(format!("{row}.png,").bytes());
        list.extend([FIRST_LETTER + weak.labels()[row].number() as u8, b'\n']);
    }
    dir.write("list.csv", list);
    let names = (0..10).flat_map(|digit| [FIRST_LETTER + digit, b'\n']);
    dir.write("names.txt", Vec::from_iter(names));
    dir
}

fn augment() -> String {
    format!(
        "augment {} --classes names.txt --out run",
        small_on("list.csv")
    )
}

fn verify_and_review(dir: &TestDir) {
    dir.ok("verify run --model lenet5.onnx");
    let report = dir.stored_report("run");
    dir.write("reject", &report.images[0].file);
    let reviewed = dir.report("review run --reject reject");
    assert_eq!(reviewed.images.len(), report.images.len() - 1);
    dir.ok("augment --config run/config.toml");
}

#[test]
fn a_code_page_is_refused_until_it_is_named_and_the_run_keeps_it() {
    let dir = with_legacy_files();
    dir.refuses(&augment(), 2, &["list.csv", "--encoding"]);
    let report = dir.report(&format!("{} --encoding cp1251", augment()));
    let names = report.classes.iter().map(|class| class.name.as_str());
    assert_eq!(String::from_iter(names), LETTERS);
    let written = std::fs::read(dir.path("run/tests/list.csv")).unwrap();
    assert!(written.starts_with(&std::fs::read(dir.path("list.csv")).unwrap()));
    verify_and_review(&dir);
}

#[test]
fn a_run_that_recorded_no_encoding_reads_its_files_as_it_did() {
    let dir = with_legacy_files();
    dir.write("old.toml", "format-version = 4");
    let report = dir.report(&format!("{} --config old.toml", augment()));
    assert_eq!(report.classes[0].name, "à");
    verify_and_review(&dir);
}

#[test]
fn predictions_have_an_encoding_of_their_own() {
    let dir = with_legacy_files();
    let names = Vec::from_iter(LETTERS.chars().map(String::from));
    dir.write("names.txt", names.join("\n"));
    dir.ok(&format!(
        "score {} --classes names.txt --out run",
        scored_on("weak.npz")
    ));
    let mut table = b"index,prediction\n".to_vec();
    for (index, label) in dir.set("weak.npz").labels().iter().enumerate() {
        table.extend(format!("{index},").bytes());
        table.extend([FIRST_LETTER + label.number() as u8, b'\n']);
    }
    dir.write("answers.csv", table);
    let verify = "verify run --predictions answers.csv --strict";
    dir.refuses(verify, 2, &["answers.csv", "--encoding"]);
    let verdict = dir.run(&format!("{verify} --encoding windows-1251 --json"));
    assert!(
        verdict.stdout.contains("\"failures\": []"),
        "{}",
        verdict.stderr
    );
}
