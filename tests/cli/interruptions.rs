//! Ctrl-C, kills, full disks and busy folders.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use mutaug::Report;
use rand::{RngExt, SeedableRng};

use crate::support::{Desk, Output, SMALL, TRAINED, assert_same_verdicts, files_below};

/// Starts a command, and returns once it has reached `stage`.
fn start(desk: &Desk, line: &str, stage: &str) -> Child {
    let mut child = desk
        .command(line)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(
        BufReader::new(child.stderr.as_mut().unwrap())
            .lines()
            .any(|line| line.unwrap().starts_with(stage))
    );
    child
}

fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_run_killed_at_20_random_moments_ends_as_an_uninterrupted_one() {
    let desk = Desk::with_training();
    let line = format!(
        "augment {TRAINED} --operators NEB,TRD:60 --instances 4 --placebos 2 --max-new 12 --device cpu"
    );
    let start = Instant::now();
    let expected = desk.report(&format!("{line} --out whole"));
    let (length, results) = (start.elapsed(), desk.results("whole"));
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    for nth in 0..20 {
        // Each folder takes two kills, so that resumed runs are killed as well as fresh ones.
        let out = format!("run{}", nth / 2);
        let mut child = desk
            .command(&format!("{line} --out {out} -q"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(length.mul_f64(random.random_range(0.0..1.0) / f64::from(1 + nth % 2)));
        child.kill().and_then(|()| child.wait()).unwrap();
        if desk.path(&out).join("report.json").exists() {
            assert!(
                desk.results(&out) == results,
                "a report vouches for all other files"
            );
        }
        if nth % 2 == 1 {
            assert_same_verdicts(&desk.report(&format!("{line} --out {out}")), &expected);
            assert!(desk.results(&out) == results);
        }
    }
}

#[test]
fn ctrl_c_exits_with_130_and_a_busy_folder_is_refused() {
    let desk = Desk::new();
    let line = "augment --model lenet5.onnx --tests weak.npz --device cpu --out run";
    let mut child = start(&desk, line, "Scoring");
    signal(&child, "STOP");
    desk.refuses(line, 2, &["run", "another mutaug"]);
    ["INT", "CONT"].iter().for_each(|name| signal(&child, name));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(desk.results("run").is_empty() && !desk.path("run/report.json").exists());
}

#[test]
fn a_full_disk_keeps_the_earlier_results() {
    let desk = Desk::new();
    let earlier = desk.report(&format!("augment {SMALL} --out run"));
    let (results, line) = (
        desk.results("run"),
        format!("augment {SMALL} --seed 1 --overwrite --device cpu --out run"),
    );
    // A limit on the size of files makes writes fail part way, as a full disk does.
    for blocks in [0, 4, 60] {
        let mut limited = Command::new("sh");
        limited.args([
            "-c",
            &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {line}"),
            env!("CARGO_BIN_EXE_mutaug"),
        ]);
        let Output { code, stderr, .. } = Output::of(limited.current_dir(desk.path("")));
        assert!(
            code == Some(2) && stderr.contains("cannot write"),
            "{stderr}"
        );
        assert!(
            Report::read(&desk.path("run")).unwrap() == earlier && desk.results("run") == results
        );
    }
    assert_same_verdicts(
        &desk.report(&line),
        &desk.report(&format!("augment {SMALL} --seed 1 --out whole")),
    );
}

#[test]
fn a_damaged_cache_entry_is_trained_again() {
    let desk = Desk::with_training();
    let line = format!("score {TRAINED} --operators TRD:60 --instances 3 --placebos 0 --out run");
    let first = desk.report(&line);
    for (name, bytes) in files_below(&desk.path("run/cache")).iter().take(2) {
        desk.write(
            &format!("run/cache/{}", name.display()),
            &bytes[..bytes.len() / 2],
        );
    }
    let second = desk.report(&line);
    assert_same_verdicts(&first, &second);
    assert_eq!((first.trained, second.trained), (9, 2));
}
