//! Ctrl-C, kills, full disks and busy folders.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rand::{RngExt, SeedableRng};

use crate::support::{SMALL, TRAINED, TestDir, assert_same_verdicts, files_below};

/// Starts a command, and returns once it has reached `stage`.
fn start(dir: &TestDir, line: &str, stage: &str) -> Child {
    let mut child = dir
        .command(line)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with(stage)));
    child
}

fn signal(child: &Child, name: &str) {
    let script = format!("kill -{name} {}", child.id());
    let status = Command::new("sh").args(["-c", &script]).status().unwrap();
    assert!(status.success());
}

#[test]
fn a_run_killed_at_20_random_moments_ends_as_an_uninterrupted_one() {
    let dir = TestDir::with_training();
    let flags = "--operators NEB,TRD:60 --instances 4 --placebos 2 --max-new 12 --device cpu";
    let line = format!("augment {TRAINED} {flags}");
    let start = Instant::now();
    let expected = dir.report(&format!("{line} --out whole"));
    let length = start.elapsed();
    let results = dir.results("whole");
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    for nth in 0..20 {
        // Each folder takes two kills, so that resumed runs are killed as well as fresh ones.
        let out = format!("run{}", nth / 2);
        let mut child = dir
            .command(&format!("{line} --out {out} -q"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let is_resumed = nth % 2 == 1;
        // A resumed run has less left to do.
        let max_wait = if is_resumed { length / 2 } else { length };
        std::thread::sleep(max_wait.mul_f64(random.random_range(0.0..1.0)));
        child.kill().unwrap();
        child.wait().unwrap();
        if dir.path(&out).join("report.json").exists() {
            assert!(
                dir.results(&out) == results,
                "once there is a report, all other files are complete"
            );
        }
        if is_resumed {
            assert_same_verdicts(&dir.report(&format!("{line} --out {out}")), &expected);
            assert!(dir.results(&out) == results);
        }
    }
}

#[test]
fn ctrl_c_exits_with_130_and_a_busy_folder_is_refused() {
    let dir = TestDir::new();
    let line = "augment --model lenet5.onnx --tests weak.npz --device cpu --out run";
    let mut child = start(&dir, line, "Scoring");
    signal(&child, "STOP");
    dir.refuses(line, 2, &["run", "another mutaug"]);
    signal(&child, "INT");
    signal(&child, "CONT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    // Unless it has work to resume from, it leaves no folder at all.
    assert!(!dir.path("run").exists() || dir.results("run").is_empty());
    assert!(!dir.path("run/report.json").exists());
}

#[test]
fn a_full_disk_keeps_the_earlier_results() {
    let dir = TestDir::new();
    let earlier = dir.report(&format!("augment {SMALL} --out run"));
    let results = dir.results("run");
    let line = format!("augment {SMALL} --seed 1 --overwrite --device cpu --out run");
    // A limit on the size of files makes writes fail part way, as a full disk does.
    for blocks in [0, 4, 60] {
        let output = dir.run_limited(&format!("trap '' XFSZ; ulimit -f {blocks}"), &line);
        assert_eq!(output.code, Some(2), "{output}");
        assert!(output.stderr.contains("cannot write"), "{output}");
        assert!(dir.stored_report("run") == earlier);
        assert!(dir.results("run") == results);
    }
    assert_same_verdicts(
        &dir.report(&line),
        &dir.report(&format!("augment {SMALL} --seed 1 --out whole")),
    );
}

#[test]
fn a_damaged_cache_entry_is_trained_again() {
    let dir = TestDir::with_training();
    let line = format!("score {TRAINED} --operators TRD:60 --instances 3 --placebos 0 --out run");
    let first = dir.report(&line);
    for (name, bytes) in files_below(&dir.path("run/cache")).iter().take(2) {
        dir.write(
            &format!("run/cache/{}", name.display()),
            &bytes[..bytes.len() / 2],
        );
    }
    let second = dir.report(&line);
    assert_same_verdicts(&first, &second);
    assert_eq!(first.trained, 9);
    assert_eq!(second.trained, 2);
}
