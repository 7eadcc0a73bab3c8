//! A prepared run on which a study can search and evaluate many times, one family at a time.

use std::path::PathBuf;

use super::findings::Findings;
use super::folder::StudyFolder;
use crate::config::Settings;
use crate::family::{Inputs, MutantFamily, Request, Scoring, Searcher, Sizing, Survivor};
use crate::model::Graph;
use crate::observer::Observer;
use crate::open;
use crate::pipeline::{PreparedRun, Purpose};
use crate::search::{Changes, GeneratedTest};
use crate::{Error, Result};

pub struct StudyContext<'a> {
    pub folder: StudyFolder,
    pub run: PreparedRun<'a>,
}

/// Prepares a run with these `settings` as `augment` does, and hands it to the `study`.
pub fn with_prepared_run(
    name: &'static str,
    settings: &Settings,
    observer: &dyn Observer,
    study: impl FnOnce(&StudyContext) -> Result<Findings> + Send,
) -> Result<Findings> {
    if settings.time_limit.is_some() {
        let rule = "--time-limit would bias a study; `study strategies` has --search-times";
        return Err(Error::Input(rule.into()));
    }
    open::with_options(settings, |options| {
        let families = open::families(options, &[])?;
        let context = open::context(options, open::Load::Run, observer)?;
        let folder = StudyFolder::claim(options, name)?;
        let memo = folder.memo(options, &context)?;
        let run = PreparedRun::new(options, families, &context, Purpose::Search, memo)?;
        study(&StudyContext { folder, run })
    })
}

/// Placebos and graded images would only cost time. Release faults take part only where `--family`
/// or `--operators` asks for them.
pub fn for_a_study(settings: &Settings) -> Settings {
    Settings {
        placebos: Some(0),
        graded: Some(0),
        no_release: true,
        // Their figures rest on the whole matrix.
        scoring: Some(Scoring::Exact),
        ..settings.clone()
    }
}

/// The same as the papers have it: all mutants, any lost answer as a kill, and images as the search
/// leaves them.
pub fn as_in_the_papers(settings: &Settings) -> Settings {
    Settings {
        margin: settings.margin.or(Some(0.0)),
        sizing: settings.sizing.or(Some(Sizing::Full)),
        changes: settings.changes.or(Some(Changes::Full)),
        ..for_a_study(settings)
    }
}

/// The graphs of the models in `files`, which must be for the same task as the `inputs`.
pub fn read_graphs(inputs: &Inputs, files: &[PathBuf]) -> Result<Vec<Graph>> {
    files
        .iter()
        .map(|file| Ok(inputs.read_instance(file)?.graph))
        .collect()
}

impl StudyContext<'_> {
    /// The images that a run with this one `family` would generate for the `targets`.
    pub fn generate(
        &self,
        family: &dyn MutantFamily,
        searcher: Searcher,
        targets: &[Survivor],
    ) -> Result<Vec<GeneratedTest>> {
        let max_images = family.image_quota(targets, self.run.options.new_images.max);
        let request = Request {
            targets,
            kept: &[],
            max_images,
            evaluation_seconds: None,
        };
        let mut images = family.generate(searcher, &request)?;
        images.truncate(max_images);
        Ok(images)
    }
}
