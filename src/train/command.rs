//! Training by the user's own program, run without a shell. docs/training.md has the protocol.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use mutaug_datasets::{Dataset, Image};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use wait_timeout::ChildExt;

use super::job::{Digest, Job};
use super::recipe::{Recipe, Setting, reworded};
use crate::model::{Model, Preprocessing, onnx};
use crate::{Error, Result};

const FORMAT_VERSION: u32 = 1;
/// How often a waiting trainer asks whether to go on.
const POLL: Duration = Duration::from_millis(100);
/// How much of a failed command's log goes into the message.
const LAST_LINES: usize = 5;

pub struct TrainCommand {
    words: Vec<String>,
    time_limit: Duration,
    processes: usize,
    honours: Vec<Setting>,
    digest: Digest,
}

#[derive(Deserialize)]
struct Declaration {
    format_version: u32,
    honours: Vec<Setting>,
}

#[derive(Serialize)]
struct JobFile<'a> {
    format_version: u32,
    /// Folded to 31 bits, which every framework takes.
    seed: u64,
    threads: usize,
    data: &'a Path,
    output: &'a Path,
    classes: Option<usize>,
    preprocessing: &'a Preprocessing,
    recipe: &'a Recipe,
}

impl TrainCommand {
    /// Splits `line` into words as a POSIX shell would, and asks the program what it honours.
    /// `time_limit` applies to each run of it, and at most `processes` runs go on at once.
    pub fn new(line: &str, time_limit: Duration, processes: usize) -> Result<Self> {
        let words = shlex::split(line).ok_or_else(|| failure("a quote is not closed"))?;
        if words.is_empty() {
            return Err(failure("it is empty"));
        }
        let digest = Self::digest_of(line);
        let mut command = Self {
            words,
            time_limit,
            processes: processes.max(1),
            honours: Vec::new(),
            digest,
        };
        command.honours = command.declaration()?;
        Ok(command)
    }

    /// Covers the files that the command names, since an edited script must not be answered from the cache.
    pub fn digest_of(line: &str) -> Digest {
        let words = shlex::split(line).unwrap_or_default();
        let mut hasher = Sha256::new().chain_update(format!("{words:?}"));
        for file in words.iter().filter(|word| Path::new(word).is_file()) {
            hasher.update(std::fs::read(file).unwrap_or_default());
        }
        Digest::of(hasher)
    }

    pub fn honours(&self) -> &[Setting] {
        &self.honours
    }

    pub(super) fn processes(&self) -> usize {
        self.processes
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest
    }

    fn declaration(&self) -> Result<Vec<Setting>> {
        let folder = scratch_folder()?;
        let (answer, log) = (folder.path().join("answer"), folder.path().join("log"));
        let trouble = |cause: String| failure(format!("when run with --describe, {cause}"));
        if let Some(cause) = self.run(
            "--describe".as_ref(),
            create(&answer)?,
            create(&log)?,
            &|| true,
        )? {
            return Err(trouble(cause + &last_lines(&log)));
        }
        // Frameworks often print a greeting of their own.
        let text =
            String::from_utf8_lossy(&std::fs::read(&answer).unwrap_or_default()).into_owned();
        let line = text
            .lines()
            .rfind(|line| line.starts_with('{'))
            .unwrap_or_default();
        let example = r#"{"format_version": 1, "honours": ["data", "epochs"]}"#;
        match serde_json::from_str(line) {
            Ok(Declaration {
                format_version: FORMAT_VERSION,
                honours,
            }) => Ok(honours),
            Ok(other) => Err(trouble(format!(
                "it asks for format {}, but this mutaug writes {FORMAT_VERSION}",
                other.format_version
            ))),
            Err(cause) => Err(trouble(format!(
                "it must print a line like {example}: {}",
                reworded(&cause.to_string())
            ))),
        }
    }

    /// Trains one instance, with the program's output going to `log`, and returns its ONNX file.
    pub(super) fn train(&self, job: &Job, log: &Path, go_on: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        let folder = scratch_folder()?;
        let [job_file, data, output] =
            ["job.json", "train.npz", "model.onnx"].map(|name| folder.path().join(name));
        write_data(job, &data)?;
        let description = JobFile {
            format_version: FORMAT_VERSION,
            seed: (job.seed ^ (job.seed >> 31) ^ (job.seed >> 62)) & 0x7fff_ffff,
            threads: (rayon::current_num_threads() / self.processes).max(1),
            data: &data,
            output: &output,
            classes: job.data.classes(),
            preprocessing: job.data.preprocessing(),
            recipe: &job.recipe,
        };
        serde_json::to_writer_pretty(create(&job_file)?, &description)
            .map_err(|cause| Error::file(&job_file, cause))?;

        let trouble = |cause: String| {
            failure(format!(
                "{cause}; its log is {}{}",
                log.display(),
                last_lines(log)
            ))
        };
        let file = create(log)?;
        let twin = file.try_clone().map_err(|cause| Error::file(log, cause))?;
        if let Some(cause) = self.run(job_file.as_ref(), file, twin, go_on)? {
            return Err(trouble(cause));
        }
        if !output.is_file() {
            return Err(trouble(
                "it wrote no model to the job's `output` path".into(),
            ));
        }
        // Written again, so that weights which the exporter put in a second file are kept too.
        let model = onnx::read(&output, &read_options(job))
            .and_then(|model| job.data.check_fit(&model.graph).map(|()| model));
        onnx::write(&model.map_err(|cause| trouble(format!("its model is unusable: {cause}")))?)
    }

    pub(super) fn model(job: &Job, bytes: &[u8]) -> Result<Model> {
        onnx::read_bytes(
            bytes,
            Path::new("the model of --train-command"),
            &read_options(job),
        )
    }

    /// Says what went wrong, unless the program succeeded.
    fn run(
        &self,
        argument: &OsStr,
        stdout: File,
        stderr: File,
        go_on: &dyn Fn() -> bool,
    ) -> Result<Option<String>> {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .arg(argument)
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr);
        let mut child = command
            .spawn()
            .map_err(|cause| failure(format!("cannot start `{}`: {cause}", self.words[0])))?;
        let started = Instant::now();
        let ending = loop {
            match child.wait_timeout(POLL) {
                Ok(Some(status)) if status.success() => return Ok(None),
                // Ctrl-C reaches the program too, and is then not its failure.
                _ if !go_on() => break Err(Error::Interrupted),
                Ok(Some(status)) => return Ok(Some(format!("it ended with {status}"))),
                Ok(None) if started.elapsed() < self.time_limit => {}
                Ok(None) => {
                    break Ok(Some(format!(
                        "it passed its time limit of {}",
                        humantime::format_duration(self.time_limit)
                    )));
                }
                Err(cause) => {
                    break Err(Error::Internal(format!(
                        "cannot wait for --train-command: {cause}"
                    )));
                }
            }
        };
        // These fail only if it has just ended by itself.
        _ = child.kill().and_then(|()| child.wait());
        ending
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("--train-command: {cause}"))
}

fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("mutaug-job-")
        .tempdir()
        .map_err(|cause| Error::file(&std::env::temp_dir(), cause))
}

fn create(path: &Path) -> Result<File> {
    File::create(path).map_err(|cause| Error::file(path, cause))
}

fn last_lines(log: &Path) -> String {
    let bytes = std::fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(2000)..]);
    let lines: Vec<&str> = text.lines().collect();
    let indented = |line: &&str| format!("\n  {}", line.replace(char::is_control, " "));
    lines[lines.len().saturating_sub(LAST_LINES)..]
        .iter()
        .map(indented)
        .collect()
}

fn write_data(job: &Job, path: &Path) -> Result<()> {
    let [height, width, channels] = job.data.preprocessing().size;
    let examples = job.data.examples();
    let images = examples.iter().map(|example| Image {
        width,
        height,
        channels,
        pixels: job.data.render(example, job.seed),
    });
    let labels = examples.iter().map(|example| example.label).collect();
    let saved = Dataset::from_images(images.collect(), labels).and_then(|set| set.save(path, None));
    saved.map_err(|cause| failure(format!("cannot write its data: {cause}")))
}

fn read_options(job: &Job) -> onnx::ReadOptions {
    onnx::ReadOptions {
        image: Some(job.data.preprocessing().size),
        ..Default::default()
    }
}
