//! Training by the user's own program, run without a shell. docs/training.md has the protocol.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mutaug_datasets::{Dataset, Image, write_npy};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::digest::Digest;
use super::job::Job;
use super::recipe::{Recipe, Setting};
use super::spelling::reworded;
use crate::model::{Model, Preprocessing, onnx};
use crate::process::{
    Exit, UserProgram, create, failure, failure_caused, last_lines, scratch_folder,
};
use crate::{Error, Result};

const FLAG: &str = "--train-command";
const FORMAT_VERSION: u32 = 1;

pub struct TrainCommand {
    program: UserProgram,
    processes: usize,
    honours: Vec<Setting>,
    input: Input,
    digest: Digest,
}

/// What the program prints when it is run with `--describe`.
#[derive(Deserialize)]
struct Declaration {
    format_version: u32,
    honours: Vec<Setting>,
    #[serde(default)]
    input: Input,
}

/// What a program trains on.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Input {
    #[default]
    Images,
    /// What the frozen backbone makes of them.
    Features,
}

/// The files that hold a job's examples.
#[derive(Serialize)]
#[serde(untagged)]
enum DataFiles {
    Images { data: PathBuf },
    Features { features: PathBuf, labels: PathBuf },
}

/// The JSON file that tells the program what to train.
#[derive(Serialize)]
struct JobFile<'a> {
    format_version: u32,
    seed: u64,
    threads: usize,
    #[serde(flatten)]
    data: DataFiles,
    output: &'a Path,
    classes: Option<usize>,
    preprocessing: &'a Preprocessing,
    recipe: &'a Recipe,
}

impl TrainCommand {
    /// Splits `line` into words as a POSIX shell would, and asks the program what it honours.
    /// `time_limit` applies to each run of it, and at most `processes` runs go on at once.
    pub fn new(line: &str, time_limit: Duration, processes: usize) -> Result<Self> {
        let mut command = Self {
            program: UserProgram::new(FLAG, line, time_limit)?,
            processes: processes.max(1),
            honours: Vec::new(),
            input: Input::Images,
            digest: Self::digest_of(line),
        };
        let declaration = command.ask_what_it_honours()?;
        command.honours = declaration.honours;
        command.input = declaration.input;
        if command.takes_features() && command.honours.contains(&Setting::Data) {
            // A fault in the preprocessing reaches it through the features.
            command.honours.push(Setting::Preprocessing);
        }
        Ok(command)
    }

    /// Covers the files that the command names, since an edited script must not be answered from
    /// the cache.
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

    fn takes_features(&self) -> bool {
        self.input == Input::Features
    }

    pub(super) fn processes(&self) -> usize {
        self.processes
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest
    }

    fn ask_what_it_honours(&self) -> Result<Declaration> {
        let folder = scratch_folder()?;
        let answer = folder.path().join("answer");
        let log = folder.path().join("log");
        let stdout = create(&answer)?;
        let stderr = create(&log)?;
        let honours = match self
            .program
            .run(&["--describe".as_ref()], stdout, stderr, &|| true)?
        {
            Exit::Succeeded => parse_declaration(&std::fs::read(&answer).unwrap_or_default()),
            Exit::Failed(cause) => Err(cause + &last_lines(&log)),
        };
        honours.map_err(|cause| failure(FLAG, format!("when run with --describe, {cause}")))
    }

    /// Trains one instance, with the program's output going to `log`, and returns its ONNX file.
    pub(super) fn train(&self, job: &Job, log: &Path, go_on: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        let folder = scratch_folder()?;
        let job_file = folder.path().join("job.json");
        let output = folder.path().join("model.onnx");
        let data = match self.input {
            Input::Images => write_images(job, folder.path())?,
            Input::Features => write_features(job, folder.path(), go_on)?,
        };
        let description = JobFile {
            format_version: FORMAT_VERSION,
            seed: fold_to_31_bits(job.seed),
            threads: (rayon::current_num_threads() / self.processes).max(1),
            data,
            output: &output,
            classes: job.data.classes(),
            preprocessing: job.data.preprocessing(),
            recipe: &job.recipe,
        };
        serde_json::to_writer_pretty(create(&job_file)?, &description)
            .map_err(|cause| Error::in_file(&job_file, cause))?;

        if let Exit::Failed(cause) = self.program.run_logged(&[job_file.as_ref()], log, go_on)? {
            return Err(failure(FLAG, with_log(&cause, log)));
        }
        if !output.is_file() {
            let cause = "it wrote no model to the job's `output` path";
            return Err(failure(FLAG, with_log(cause, log)));
        }
        let model = read_model(job, &output).map_err(|cause| {
            let problem = with_log(&format!("its model is unusable: {cause}"), log);
            failure_caused(FLAG, problem, cause)
        })?;
        // Written again, so that weights which the exporter put in a second file are kept too.
        onnx::write(&model)
    }

    /// The model in the `bytes` that [`Self::train`] returned for `job`.
    pub(super) fn model(job: &Job, bytes: &[u8]) -> Result<Model> {
        onnx::read_bytes(
            bytes,
            Path::new("the model of --train-command"),
            &read_options(job),
        )
    }
}

fn parse_declaration(printed: &[u8]) -> Result<Declaration, String> {
    const EXAMPLE: &str = r#"{"format_version": 1, "honours": ["data", "epochs"]}"#;
    let text = String::from_utf8_lossy(printed);
    // Frameworks often print a greeting of their own.
    let line = text.lines().rfind(|line| line.starts_with('{'));
    let declaration: Declaration =
        serde_json::from_str(line.unwrap_or_default()).map_err(|cause| {
            let cause = reworded(&cause.to_string());
            format!("it must print a line like {EXAMPLE}: {cause}")
        })?;
    if declaration.format_version != FORMAT_VERSION {
        return Err(format!(
            "it asks for format {}, but this mutaug writes {FORMAT_VERSION}",
            declaration.format_version
        ));
    }
    Ok(declaration)
}

/// Every framework takes a seed of 31 bits.
fn fold_to_31_bits(seed: u64) -> u64 {
    (seed ^ (seed >> 31) ^ (seed >> 62)) & 0x7fff_ffff
}

fn with_log(cause: &str, log: &Path) -> String {
    format!("{cause}; its log is {}{}", log.display(), last_lines(log))
}

fn write_images(job: &Job, folder: &Path) -> Result<DataFiles> {
    let data = folder.join("train.npz");
    let [height, width, channels] = job.data.preprocessing().size;
    let examples = job.data.examples();
    let images = examples.iter().map(|example| Image {
        width,
        height,
        channels,
        pixels: job.data.render(example, job.seed),
    });
    let labels = examples
        .iter()
        .map(|example| example.label.into())
        .collect();
    Dataset::from_images(images.collect(), labels)
        .and_then(|set| set.save(&data, None))
        .map_err(unwritable)?;
    Ok(DataFiles::Images { data })
}

fn write_features(job: &Job, folder: &Path, go_on: &dyn Fn() -> bool) -> Result<DataFiles> {
    let (Some(backbone), Some(rows)) = (job.recipe.backbone(), job.data.features(go_on)?) else {
        let cause = "it asks for features, and only a frozen backbone has those; add --retrain";
        return Err(failure(FLAG, cause.to_owned()));
    };
    let features = folder.join("features.npy");
    write_npy(&features, &rows.concat(), &[rows.len(), backbone.size()]).map_err(unwritable)?;
    let labels = folder.join("labels.npy");
    let examples = job.data.examples().iter();
    let numbers = Vec::from_iter(examples.map(|example| example.label.number()));
    write_npy(&labels, &numbers, &[numbers.len()]).map_err(unwritable)?;
    Ok(DataFiles::Features { features, labels })
}

fn unwritable(cause: mutaug_datasets::Error) -> Error {
    failure_caused(FLAG, format!("cannot write its data: {cause}"), cause)
}

fn read_model(job: &Job, path: &Path) -> Result<Model> {
    let model = onnx::read(path, &read_options(job))?;
    let inputs = model.graph.input_size();
    match job.recipe.backbone() {
        Some(backbone) if inputs == backbone.size() => job.data.check_outputs(&model.graph)?,
        Some(backbone) if inputs != job.data.preprocessing().input_size() => {
            return Err(Error::Input(format!(
                "it takes {inputs} values, which is neither an image nor the backbone's {} \
                 features",
                backbone.size()
            )));
        }
        _ => job.data.check_fit(&model.graph)?,
    }
    Ok(model)
}

fn read_options(job: &Job) -> onnx::ReadOptions {
    onnx::ReadOptions {
        image: Some(job.data.preprocessing().size),
        answers: match job.data.classes() {
            Some(_) => onnx::Answers::Classes,
            None => onnx::Answers::Value,
        },
        ..Default::default()
    }
}
