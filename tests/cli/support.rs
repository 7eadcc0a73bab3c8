//! A temporary folder with a small real subject, and a way to run the program in it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use mutaug::Report;
use mutaug::report::{FamilyScores, ImageReport};
use mutaug_datasets::{Dataset, Image, Label, ReadOptions, sample};
use serde_json::Value;

/// The number of tests in weak.npz and in easy.npz.
pub const WEAK_TESTS: usize = 300;

/// A run of about a second on LeNet-5 and the weak set.
pub const SMALL: &str =
    "--model lenet5.onnx --tests weak.npz --max-mutants 24 --placebos 1 --max-new 6";
/// The same for `score`.
pub const SCORED: &str = "--model lenet5.onnx --tests weak.npz --max-mutants 24 --placebos 1";
/// The inputs of a pre-training run, once [`TestDir::with_training`] has made them.
pub const TRAINED: &str =
    "--model small.onnx --tests easy.npz --train train.npz --recipe small.toml";

const SMALL_RECIPE: &str = "
version = 1
loss = 'cross_entropy'
optimiser = 'adam'
learning_rate = 0.01
schedule = 'cosine'
batch_size = 100
epochs = 5
layers = [
    { kind = 'average_pool' },
    { kind = 'dense', units = 48, activation = 'relu' },
    { kind = 'dense', units = 10 },
]";

/// What a run folder holds that has times in it, or the folder's own name.
const VARYING_FILES: [&str; 5] = [
    ".mutaug",
    "cache",
    "report.json",
    "report.html",
    "config.toml",
];

/// The flags of [`SMALL`] with another test set.
pub fn small_on(set: &str) -> String {
    SMALL.replace("weak.npz", set)
}

/// The same for [`SCORED`].
pub fn scored_on(set: &str) -> String {
    SCORED.replace("weak.npz", set)
}

pub struct TestDir(tempfile::TempDir);

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TestDir {
    /// Holds lenet5.onnx, 1,000 digits in digits.npz, and the 300 easiest of them in weak.npz.
    pub fn new() -> Self {
        let dir = Self(tempfile::tempdir().unwrap());
        dir.write("lenet5.onnx", sample::LENET5);
        dir.save("digits.npz", &part_of(&sample::mnist(), 0..1000));
        dir.weaken("lenet5.onnx", "weak.npz");
        dir
    }

    /// Also holds small.toml, other digits in train.npz, small.onnx trained from those, and its
    /// weak set easy.npz.
    pub fn with_training() -> Self {
        let dir = Self::new();
        dir.write("small.toml", SMALL_RECIPE);
        dir.save("train.npz", &part_of(&sample::mnist(), 1000..3000));
        dir.train("small.onnx", "--seed 77777");
        dir.weaken("small.onnx", "easy.npz");
        dir
    }

    fn weaken(&self, model: &str, out: &str) {
        let inputs = format!("--model {model} --tests digits.npz");
        self.ok(&format!(
            "dataset weaken {inputs} --keep {WEAK_TESTS} --out {out} --device cpu"
        ));
    }

    /// Writes poor.toml, whose learning rate is too low to have made any model here.
    pub fn write_poor_recipe(&self) {
        self.write("poor.toml", SMALL_RECIPE.replace("0.01", "0.00001"));
    }

    /// Fills the folder `healthy` with retrainings, from seeds that no run uses.
    pub fn train_healthy(&self, count: usize) {
        for number in 0..count {
            let seed = 500 + number;
            self.train(&format!("healthy/{number}.onnx"), &format!("--seed {seed}"));
        }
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

    pub fn save(&self, name: &str, set: &Dataset) {
        set.save(&self.path(name), None).unwrap();
    }

    pub fn save_images(&self, name: &str, images: Vec<Image>, labels: Vec<Label>) {
        self.save(name, &Dataset::from_images(images, labels).unwrap());
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn stored_report(&self, run: &str) -> Report {
        Report::read(&self.path(run)).unwrap()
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

    /// Runs the program from a shell, after the commands in `limits`.
    #[cfg(unix)]
    pub fn run_limited(&self, limits: &str, line: &str) -> Output {
        let script = format!("{limits}; exec \"$0\" {line}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_mutaug")]);
        Output::of(shell.current_dir(self.0.path()))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Output {
        let output = self.run(line);
        assert_eq!(output.code, Some(0), "{line}\n{output}");
        output
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).stdout).unwrap()
    }

    /// The report of a command that must succeed. Unless it names a device, it runs on the CPU,
    /// where results repeat.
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
        let output = self.run(line);
        assert_eq!(output.code, Some(code), "{line}\n{output}");
        for word in words {
            assert!(
                output.stderr.contains(word),
                "{line}\nno {word:?} in\n{output}"
            );
        }
        assert!(!output.stderr.contains("panicked"), "{line}\n{output}");
        assert!(output.stdout.is_empty(), "{line}\n{output}");
    }

    /// The command must exit with 2, and neither change, add nor remove any file or folder.
    #[track_caller]
    pub fn refuses_untouched(&self, line: &str, words: &[&str]) {
        let before = self.snapshot();
        self.refuses(line, 2, words);
        let after = self.snapshot();
        let touched = Vec::from_iter(
            before
                .keys()
                .chain(after.keys())
                .filter(|&path| before.get(path) != after.get(path)),
        );
        assert!(touched.is_empty(), "{line}\ntouched {touched:?}");
    }

    /// Every file with its contents, and every folder.
    fn snapshot(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let mut entries = BTreeMap::new();
        for entry in walkdir::WalkDir::new(self.0.path()) {
            let path = entry.unwrap().into_path();
            let contents = fs::read(&path).ok();
            entries.insert(path, contents);
        }
        entries
    }

    /// The files of a run that hold its results and nothing else.
    pub fn results(&self, run: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = files_below(&self.path(run));
        files.retain(|path, _| !VARYING_FILES.iter().any(|name| path.starts_with(name)));
        files
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "exit {:?}\n{}{}", self.code, self.stdout, self.stderr)
    }
}

pub fn part_of(set: &Dataset, range: Range<usize>) -> Dataset {
    set.subset(&Vec::from_iter(range))
}

pub fn images_of(set: &Dataset) -> Vec<Image> {
    (0..set.len())
        .map(|index| set.image(index).unwrap())
        .collect()
}

pub fn file_names(images: &[ImageReport]) -> Vec<&str> {
    images.iter().map(|image| image.file.as_str()).collect()
}

pub fn post_training(report: &Report) -> FamilyScores {
    report.scores.post_training.clone().unwrap()
}

pub fn pre_training(report: &Report) -> FamilyScores {
    report.scores.pre_training.clone().unwrap()
}

/// Contents by relative path.
pub fn files_below(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            for (path, bytes) in files_below(&entry.path()) {
                files.insert(name.join(path), bytes);
            }
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

#[track_caller]
pub fn assert_same_verdicts(a: &Report, b: &Report) {
    assert_eq!(a.scores, b.scores);
    assert_eq!(a.mutants, b.mutants);
    assert_eq!(bare_images(a), bare_images(b));
}

/// Without the descriptions, which older runs lack and which depend on the format of the set.
pub fn bare_images(report: &Report) -> Vec<mutaug::report::ImageReport> {
    let mut images = report.images.clone();
    for image in &mut images {
        image.change.clear();
        image.change_size = 0.0;
        image.seed_name = None;
        image.name_in_set = None;
    }
    images
}

pub fn class_of(image: &ImageReport) -> usize {
    image.label.to_string().parse().unwrap()
}
