//! A temporary folder with a small real subject, and a way to run the program in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mutaug::Report;
use mutaug_datasets::{Dataset, ReadOptions, sample};

/// A run of about a second on the desk's LeNet-5 and weak set.
pub const SMALL: &str =
    "--model lenet5.onnx --tests weak.npz --max-mutants 24 --placebos 1 --max-new 6";
/// The inputs of a pre-training run, once [`Desk::with_training`] has made them.
pub const TRAINED: &str =
    "--model small.onnx --tests easy.npz --train train.npz --recipe small.toml";

/// The flags of [`SMALL`] with another test set.
pub fn small_on(set: &str) -> String {
    SMALL.replace("weak.npz", set)
}

pub struct Desk(tempfile::TempDir);

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Desk {
    /// Holds lenet5.onnx, 1,000 digits in digits.npz, and the 300 easiest of them in weak.npz.
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("lenet5.onnx", sample::LENET5);
        sample::mnist()
            .subset(&Vec::from_iter(0..1000))
            .save(&desk.path("digits.npz"), None)
            .unwrap();
        desk.ok("dataset weaken --model lenet5.onnx --tests digits.npz --keep 300 --out weak.npz --device cpu");
        desk
    }

    /// Also holds small.toml, other digits in train.npz, small.onnx trained from those, and its weak set easy.npz.
    pub fn with_training() -> Self {
        let desk = Self::new();
        desk.write(
            "small.toml",
            "version = 1\nloss = 'cross_entropy'\noptimiser = 'adam'\nlearning_rate = 0.01\nschedule = 'cosine'\n\
             batch_size = 100\nepochs = 5\n\
             layers = [{ kind = 'average_pool' }, { kind = 'dense', units = 48, activation = 'relu' }, { kind = 'dense', units = 10 }]",
        );
        sample::mnist()
            .subset(&Vec::from_iter(1000..3000))
            .save(&desk.path("train.npz"), None)
            .unwrap();
        desk.train("small.onnx", "--seed 77777");
        desk.ok("dataset weaken --model small.onnx --tests digits.npz --keep 300 --out easy.npz --device cpu");
        desk
    }

    pub fn train(&self, out: &str, flags: &str) {
        self.ok(&format!(
            "train --recipe small.toml --train train.npz --device cpu --out {out} {flags}"
        ));
    }

    /// Saves 20 tests of each digit, in the class folders `a` to `j`.
    pub fn save_named_digits(&self, name: &str) {
        let digits = self.set("digits.npz");
        for (class, folder) in ('a'..='j').enumerate() {
            let own =
                (0..digits.len()).filter(|&index| digits.labels()[index].class() == Some(class));
            for index in own.take(20) {
                self.write(
                    &format!("{name}/{folder}/{index}.png"),
                    digits.image(index).unwrap().to_png(),
                );
            }
        }
    }

    pub fn copy_folder(&self, from: &str, to: &str) {
        for (name, bytes) in files_below(&self.path(from)) {
            self.write(&format!("{to}/{}", name.display()), bytes);
        }
    }

    pub fn swap(&self, a: &str, b: &str) {
        for (from, to) in [(a, "aside"), (b, a), ("aside", b)] {
            fs::rename(self.path(from), self.path(to)).unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn set(&self, name: &str) -> Dataset {
        Dataset::open(&self.path(name), &ReadOptions::default()).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mutaug"));
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        Output::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Output {
        let output = self.run(line);
        assert_eq!(
            output.code,
            Some(0),
            "{line}\n{}{}",
            output.stdout,
            output.stderr
        );
        output
    }

    /// The report of a command that must succeed. It runs on the CPU, where results repeat, unless it says otherwise.
    #[track_caller]
    pub fn report(&self, line: &str) -> Report {
        let device = if line.contains("--device") || line.starts_with("review") {
            ""
        } else {
            "--device cpu"
        };
        serde_json::from_str(&self.ok(&format!("{line} {device} --json")).stdout).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, code: i32, words: &[&str]) {
        let Output {
            code: found,
            stdout,
            stderr,
        } = self.run(line);
        let is_clear =
            words.iter().all(|word| stderr.contains(word)) && !stderr.contains("panicked");
        assert!(
            found == Some(code) && is_clear && stdout.is_empty(),
            "{line}\nexit {found:?}\n{stdout}{stderr}"
        );
    }

    /// The command must exit with 2, and neither change, add nor remove any file or folder.
    #[track_caller]
    pub fn refuses_untouched(&self, line: &str, words: &[&str]) {
        let everything = || {
            let entries = walkdir::WalkDir::new(self.0.path())
                .into_iter()
                .map(Result::unwrap);
            BTreeMap::from_iter(
                entries.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).ok())),
            )
        };
        let before = everything();
        self.refuses(line, 2, words);
        let after = everything();
        let touched = Vec::from_iter(
            before
                .keys()
                .chain(after.keys())
                .filter(|&path| before.get(path) != after.get(path)),
        );
        assert!(touched.is_empty(), "{line}\ntouched {touched:?}");
    }

    /// The files of a run that hold its results, without those that hold its times or its name.
    pub fn results(&self, run: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = files_below(&self.path(run));
        let varying = [
            ".mutaug",
            "cache",
            "report.json",
            "report.html",
            "config.toml",
        ];
        files.retain(|path, _| !varying.iter().any(|name| path.starts_with(name)));
        files
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }
}

/// Contents by relative path.
pub fn files_below(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(
                files_below(&entry.path())
                    .into_iter()
                    .map(|(path, bytes)| (name.join(path), bytes)),
            );
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

#[track_caller]
pub fn assert_same_verdicts(a: &Report, b: &Report) {
    assert_eq!(
        (&a.scores, &a.mutants, &a.images),
        (&b.scores, &b.mutants, &b.images)
    );
}
