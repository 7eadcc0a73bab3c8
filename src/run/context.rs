//! What every stage of a run starts from.

use mutaug_datasets::Dataset;
use sha2::{Digest, Sha256};

use super::baseline::Baseline;
use super::clock::Clock;
use super::folder::RunFolder;
use super::instances::{given_programs, onnx_files};
use super::{Settings, inputs};
use crate::Result;
use crate::memo::Memo;
use crate::model::Graph;
use crate::observer::Observer;
use crate::report::{DeviceReport, ModelReport};
use crate::score::Subject;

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
        context.baseline.require_skill(settings, &context.subject, &context.tests)?;
        Ok(context)
    }

    pub fn open_unchecked(settings: &'a Settings, observer: &'a dyn Observer) -> Result<Self> {
        let clock = Clock::start(observer, settings.time_limit);
        let (subject, tests) = inputs::open(settings)?;
        observer.note(&format!("Device: {} ({})", subject.engine.backend(), subject.engine.name()));
        observer.note(&format!("Classes: {}", class_mapping(&subject, &tests)));
        tests.notes().iter().for_each(|note| clock.note(note));
        let train = settings.train.as_deref().map(|path| inputs::open_set(settings, &subject, path)).transpose()?;
        let train = train.map(|set| first_images(&set, settings.train_size));
        clock.stage("Running the model", tests.len() as u64);
        let baseline = Baseline::measure(&subject, &tests, &clock)?;
        Ok(Self { settings, subject, tests, train, baseline, clock })
    }

    pub fn device_report(&self) -> DeviceReport {
        DeviceReport { backend: self.subject.engine.backend().into(), name: self.subject.engine.name() }
    }

    pub fn model_report(&self) -> ModelReport {
        let path = self.settings.model.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
        ModelReport {
            path,
            digest: digest(&self.subject.model.graph),
            accuracy: self.baseline.accuracy(),
            tolerance: self.settings.tolerance,
        }
    }

    /// Where finished pieces of work with this `identity` are kept.
    pub fn memo(&self, folder: &RunFolder, identity: &str) -> Memo {
        folder.memo(format!("{identity} {} {:?}", self.subject.engine.backend(), self.settings.time_limit).as_bytes())
    }

    /// Stands for the contents of the inputs and all settings that decide the results.
    pub fn identity(&self) -> Result<String> {
        let mut hash =
            Sha256::new().chain_update(self.settings.essence()?).chain_update(digest(&self.subject.model.graph));
        for set in [&self.tests].into_iter().chain(&self.train) {
            hash.update(set.digest()?);
        }
        let mut files = Vec::from_iter(self.settings.recipe.clone());
        files.extend(self.settings.healthy.as_deref().map_or(Ok(Vec::new()), onnx_files)?);
        for program in self.settings.mutants.as_deref().map_or(Ok(Vec::new()), given_programs)? {
            hash.update(program.id());
            files.extend_from_slice(program.files());
        }
        files.iter().try_for_each(|file| crate::files::read(file).map(|bytes| hash.update(bytes)))?;
        Ok(format!("{:x}", hash.finalize()))
    }
}

pub fn first_images(set: &Dataset, count: Option<usize>) -> Dataset {
    set.subset(&(0..count.unwrap_or(usize::MAX).min(set.len())).collect::<Vec<_>>())
}

/// The SHA-256 of the weights of a graph's convolutions and dense layers.
pub fn digest(graph: &Graph) -> String {
    let layers =
        graph.nodes.iter().filter(|node| matches!(node.op, crate::model::Op::Conv { .. } | crate::model::Op::Dense));
    let mut hash = Sha256::new();
    for weights in layers.flat_map(|layer| &layer.inputs[1..]).filter_map(|&id| graph.nodes[id].constant()) {
        hash.update(bytemuck::cast_slice::<f32, u8>(weights));
    }
    format!("{:x}", hash.finalize())
}

/// Which name goes with which of the model's outputs.
pub fn class_mapping(subject: &Subject, tests: &Dataset) -> String {
    const SHOWN: usize = 20;
    let names = tests.class_names();
    match subject.classes() {
        None => "none; labels are regression targets".into(),
        Some(classes) if names.is_empty() => format!("labels are the model's output indices, 0 to {}", classes - 1),
        Some(_) => {
            let shown: Vec<String> =
                names.iter().take(SHOWN).enumerate().map(|(index, name)| format!("{index}={name:?}")).collect();
            let rest = if names.len() > SHOWN {
                format!(" and {} more, which `mutaug check --json` lists", names.len() - SHOWN)
            } else {
                String::new()
            };
            shown.join(", ") + &rest
        }
    }
}
