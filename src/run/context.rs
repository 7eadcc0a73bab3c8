//! What every stage of a run starts from.

use mutaug_datasets::Dataset;

use super::Settings;
use super::baseline::Baseline;
use super::clock::Clock;
use super::identity::Identity;
use super::inputs::{self, Inputs};
use crate::Result;
use crate::memo::Memo;
use crate::observer::Observer;
use crate::report::{DeviceReport, ModelReport};
use crate::score::Subject;
use crate::store::RunFolder;
use crate::train::TrainCommand;

pub struct Context<'a> {
    pub settings: &'a Settings,
    pub subject: Subject,
    pub tests: Dataset,
    /// The training set, if one was given.
    pub train: Option<Dataset>,
    pub baseline: Baseline,
    pub clock: Clock<'a>,
}

impl<'a> Context<'a> {
    /// Opens the inputs and runs the model on the tests. A model near chance is an error.
    pub fn open(settings: &'a Settings, observer: &'a dyn Observer) -> Result<Self> {
        let context = Self::open_unchecked(settings, observer)?;
        context
            .baseline
            .require_skill(settings, &context.subject, &context.tests)?;
        Ok(context)
    }

    pub fn open_unchecked(settings: &'a Settings, observer: &'a dyn Observer) -> Result<Self> {
        let clock = Clock::start(observer, settings.time_limit);
        let (subject, tests) = inputs::open(settings)?;
        observer.note(&format!(
            "Device: {} ({})",
            subject.engine.backend(),
            subject.engine.name()
        ));
        observer.note(&format!("Classes: {}", class_mapping(&subject, &tests)));
        tests.notes().iter().for_each(|note| clock.note(note));
        let train = inputs::open_train(settings, &subject)?;
        clock.stage("Running the model", tests.len() as u64);
        let baseline = Baseline::measure(&subject, &tests, &clock)?;
        Ok(Self {
            settings,
            subject,
            tests,
            train,
            baseline,
            clock,
        })
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs {
            settings: self.settings,
            subject: &self.subject,
            tests: &self.tests,
            train: self.train.as_ref(),
        }
    }

    pub fn device_report(&self) -> DeviceReport {
        DeviceReport {
            backend: self.subject.engine.backend().into(),
            name: self.subject.engine.name(),
        }
    }

    pub fn model_report(&self, digest: String) -> ModelReport {
        let path = self
            .settings
            .model
            .as_ref()
            .map(|path| path.display().to_string())
            .unwrap_or_default();
        ModelReport {
            path,
            digest,
            accuracy: self.baseline.accuracy(),
            tolerance: self.settings.tolerance,
        }
    }

    /// Where finished pieces of work with this `identity` are kept.
    pub fn memo(&self, folder: &RunFolder, identity: &Identity) -> Memo {
        let Settings {
            time_limit,
            train_command,
            ..
        } = self.settings;
        // An edited training script gives other instances, and so other searches.
        let script = train_command.as_deref().map(TrainCommand::digest_of);
        folder.memo(
            format!(
                "{} {} {time_limit:?} {script:?}",
                identity.run,
                self.subject.engine.backend()
            )
            .as_bytes(),
        )
    }
}

/// Which name goes with which of the model's outputs.
pub fn class_mapping(subject: &Subject, tests: &Dataset) -> String {
    const SHOWN: usize = 20;
    let names = tests.class_names();
    match subject.classes() {
        None => "none; labels are regression targets".into(),
        Some(classes) if names.is_empty() => format!(
            "labels are the model's output indices, 0 to {}",
            classes - 1
        ),
        Some(_) => {
            let shown: Vec<String> = names
                .iter()
                .take(SHOWN)
                .enumerate()
                .map(|(index, name)| format!("{index}={name:?}"))
                .collect();
            let rest = if names.len() > SHOWN {
                format!(
                    " and {} more, which `mutaug check --json` lists",
                    names.len() - SHOWN
                )
            } else {
                String::new()
            };
            shown.join(", ") + &rest
        }
    }
}
