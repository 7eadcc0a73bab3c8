//! The release gate: the next version of a model against the old one.

mod answers;
mod assessment;
mod baseline;
mod classes;
mod counts;
mod decision;
mod healthy;
mod judgement;
mod limits;
mod model_inputs;
mod next_version;
mod outputs;
mod photo_answers;
mod photos;
mod pool;
mod predictions;
mod reach;
mod resemblance;
mod set;

use std::path::{Path, PathBuf};
use std::time::Instant;

use mutaug_datasets::Dataset;

use self::baseline::Baseline;
use self::judgement::Judge;
use self::next_version::{NextVersion, Source};
use self::photo_answers::NextAnswers;
use self::photos::PhotoJudge;
use self::pool::OnPool;
use crate::config::{Options, Settings, Setup};
use crate::observer::Observer;
use crate::open;
use crate::report::Verification;
use crate::{Error, Result};

/// Runs the tests of the finished `run` against `settings.model`. The settings may name `healthy`
/// models; wherever else they say nothing, the run's own apply. The run's model need not be at
/// hand. [`Verifier`] has more choices.
pub fn verify(run: &Path, settings: &Settings, observer: &dyn Observer) -> Result<Verification> {
    Verifier::new(run, settings.clone()).verify(observer)
}

/// Does what [`verify`] does, without a run, by the strict rule, or for a model that runs somewhere
/// else.
#[derive(Clone, Debug)]
#[must_use = "a verifier does nothing until `verify` is called"]
pub struct Verifier {
    old: Old,
    settings: Settings,
    source: Source,
    choices: Choices,
    name: Option<String>,
}

#[derive(Clone, Debug)]
enum Old {
    Run(PathBuf),
    Model(PathBuf),
}

#[derive(Clone, Copy, Debug, Default)]
struct Choices {
    is_strict: bool,
    is_retrained: bool,
    tested_classes_only: bool,
}

impl Verifier {
    /// A check of `settings.model` against the finished `run`.
    pub fn new(run: impl Into<PathBuf>, settings: Settings) -> Self {
        Self::against(Old::Run(run.into()), settings)
    }

    /// A check of `settings.model` against the `baseline` model, on `settings.tests`.
    pub fn with_baseline(baseline: impl Into<PathBuf>, settings: Settings) -> Self {
        Self::against(Old::Model(baseline.into()), settings)
    }

    fn against(old: Old, settings: Settings) -> Self {
        Self {
            old,
            settings,
            source: Source::Model,
            choices: Choices::default(),
            name: None,
        }
    }

    /// Also fails on any wrong answer beyond rounding noise, however little accuracy is lost. A
    /// retraining is held to the spread of healthy models instead, if there are some.
    pub fn strict(mut self) -> Self {
        self.choices.is_strict = true;
        self
    }

    /// Says that the version was trained anew, which its answers alone seldom show.
    pub fn retrained(mut self) -> Self {
        self.choices.is_retrained = true;
        self
    }

    /// Limits the verdict to the classes that have tests.
    pub fn tested_classes_only(mut self) -> Self {
        self.choices.tested_classes_only = true;
        self
    }

    /// Sets what the verdict calls the version, in place of its path.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Takes the answers from this .npy file, table or JSON file, and runs no new model.
    pub fn predictions(mut self, file: impl Into<PathBuf>) -> Self {
        self.source = Source::Predictions(file.into());
        self
    }

    /// Takes them from a program, which is given the set's path and the path of a file to write.
    /// The `command` is split into words, and runs without a shell.
    pub fn predict_command(mut self, command: impl Into<String>) -> Self {
        self.source = Source::Command(command.into());
        self
    }

    /// Gives the verdict.
    pub fn verify(&self, observer: &dyn Observer) -> Result<Verification> {
        let start = Instant::now();
        match (&self.source, &self.settings.model) {
            (Source::Model, Some(_)) | (Source::Predictions(_) | Source::Command(_), None) => {}
            (Source::Model, None) => {
                return Err(Error::Input(
                    "--model is required, or else --predictions or --predict-command".into(),
                ));
            }
            _ => {
                return Err(Error::Input(
                    "give either --model, or --predictions or --predict-command".into(),
                ));
            }
        }
        if self.settings.pool.is_some() && self.settings.model.is_none() {
            return Err(Error::Input(
                "--pool needs --model; for predictions, make the run with --pool, so that its set \
                 has the pool's images, and leave --pool out here"
                    .into(),
            ));
        }
        let (source, choices) = (&self.source, self.choices);
        let encoding = self.settings.encoding.unwrap_or_default();
        let mut verification = self.with_baseline_open(observer, |baseline, tests, options| {
            if let Some(old) = &baseline.expected.photos {
                let judge = PhotoJudge {
                    baseline,
                    old,
                    options,
                    choices,
                    start,
                    observer,
                };
                judge.check_choices()?;
                return judge.verdict(NextAnswers::get(
                    source,
                    encoding,
                    baseline,
                    old.classes,
                    options,
                    observer,
                )?);
            }
            let next = &NextVersion::run(source, encoding, baseline, tests, options, observer)?;
            if let Some(noise) = baseline.expected.noise {
                next.scores.task.check_noise(noise)?;
            }
            Judge {
                on_pool: OnPool::measure(baseline, next, options, observer)?.as_ref(),
                next,
                options,
                choices,
                start,
                observer,
            }
            .verdict(baseline)
        })?;
        if let Some(name) = &self.name {
            verification.model.clone_from(name);
            verification.new_model.name.clone_from(name);
        }
        if let Old::Model(path) = &self.old {
            verification.provenance.inputs.push(path.clone());
        }
        Ok(verification)
    }

    /// Writes the tests as the old model takes them into the new `folder`, in batches. It serves the
    /// Python module, and is no part of the promised interface.
    #[doc(hidden)]
    pub fn save_inputs(
        &self,
        folder: &Path,
        batch_size: usize,
        observer: &dyn Observer,
    ) -> Result<()> {
        self.with_baseline_open(observer, |baseline, _, options| {
            model_inputs::save(baseline, options, folder, batch_size)
        })
    }

    /// Tells the Python module where the tests' images are. Unless they are one array or files of
    /// their own, it copies them into the `scratch` folder.
    #[doc(hidden)]
    pub fn locate_images(
        &self,
        scratch: &Path,
        observer: &dyn Observer,
    ) -> Result<serde_json::Value> {
        self.with_baseline_open(observer, |baseline, _, options| {
            model_inputs::locate(baseline, options, scratch)
        })
    }

    /// `work` gets the tests if they are open already, and the options for the new version.
    fn with_baseline_open<T: Send>(
        &self,
        observer: &dyn Observer,
        work: impl FnOnce(&mut Baseline, Option<&Dataset>, &Options) -> Result<T> + Send,
    ) -> Result<T> {
        match &self.old {
            Old::Run(folder) => {
                let mut baseline = Baseline::of_run(folder)?;
                // The next model's own files count before the run's settings.
                let mut settings = open::with_model_config(&self.settings, &mut Setup::default())?;
                if let Some(run) = baseline.run() {
                    // The run knows the encoding of its own files.
                    if self.settings.classes.is_none() {
                        settings.encoding = None;
                    }
                    settings = settings.or(&run.settings_for_tests()?)?;
                }
                let mut options = open::options(&settings)?;
                let names = &mut options.reading.common.model_class_names;
                if let Some(report) = baseline.report().filter(|_| names.is_empty()) {
                    names.clone_from(&report.model.class_names);
                }
                options.on_threads(|| work(&mut baseline, None, &options))
            }
            Old::Model(path) => {
                let options = open::options(&self.settings)?;
                // A config file may also say how to train, which takes no part here.
                let own = open::options(&Settings {
                    model: Some(path.clone()),
                    train: None,
                    recipe: None,
                    retrain: None,
                    train_command: None,
                    ..self.settings.clone()
                })?;
                options.on_threads(|| {
                    let mut baseline = Baseline::of_model(&own, self.choices.is_strict, observer)?;
                    let tests = baseline.open_tests(&own, &options).cloned();
                    work(&mut baseline, tests.as_ref(), &options)
                })
            }
        }
    }
}
