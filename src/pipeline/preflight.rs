//! What a run checks in its folder before it starts, so that no search is wasted on results that
//! could not be written.

use std::path::PathBuf;

use super::Task;
use crate::config::{Extension, ExtensionKind, FamilyOptions, Options};
use crate::family::Context;
use crate::observer::Observer;
use crate::report::Report;
use crate::store::{
    Change, FileList, Identity, InputPaths, Receipt, RunFolder, StoredImages, carry_digest,
    change_since, check_set_folder, files_below, files_of_run, names, read_report,
};
use crate::{Error, Result};

const START_AFRESH: &str = "or add --overwrite to start afresh, which forgets the reviews";

/// A run that is about to start.
pub struct Preflight<'a> {
    options: &'a Options,
    context: &'a Context<'a>,
    folder: &'a RunFolder,
    task: Task,
    uses_post_training: bool,
    pub identity: Identity,
    /// Those from outside that take part in this run.
    pub extensions: Vec<Extension>,
}

/// What an earlier run has left in the folder.
pub struct EarlierRun {
    /// The only files that may be replaced.
    pub files: FileList,
    /// Its images, if they have been reviewed or carried over. The accepted ones are then kept, and
    /// the run adds to them.
    pub reviewed: Option<StoredImages>,
}

impl<'a> Preflight<'a> {
    pub fn new(
        options: &'a Options,
        families: &FamilyOptions,
        context: &'a Context,
        folder: &'a RunFolder,
        task: Task,
    ) -> Result<Self> {
        if task == Task::Augment {
            options.strategy()?;
        }
        let mut extensions = Vec::new();
        for extension in options.extensions.describe() {
            if takes_part(&extension, families, task) {
                extensions.push(extension);
            } else {
                let name = extension.in_words();
                context
                    .log
                    .note(&format!("This run has no use for {name}."));
            }
        }
        let mut identity = Identity::of(options, &context.inputs)?;
        identity.pool = context.pool.as_ref().map(|pool| pool.digest.clone());
        identity.from = match &options.new_images.from {
            Some(from) if task == Task::Augment => Some(carry_digest(from)?),
            _ if options.running.overwrite => None,
            _ => Identity::of_run(folder.root())?.and_then(|own| own.from),
        };
        Ok(Self {
            options,
            context,
            folder,
            task,
            uses_post_training: families.post_training.is_some(),
            identity,
            extensions,
        })
    }

    /// By this, the same command is recognised if it comes again after a kill.
    pub fn receipt(&self, config: &str) -> Receipt {
        let mut command = format!(
            "{:?} {} overwrite={}\n{config}",
            self.task,
            self.identity.digest(),
            self.options.running.overwrite
        );
        for extension in &self.extensions {
            command += &extension.in_words();
        }
        Receipt {
            command,
            summary: serde_json::Value::Null,
        }
    }

    /// Fails if the run would replace an input, a user's file, or a different run.
    pub fn check_folder(&self) -> Result<EarlierRun> {
        let files = files_of_run(self.folder.root())?;
        let mut inputs = InputPaths::of(&self.options.settings, &self.context.inputs);
        let of_pool = self.context.pool.iter().flat_map(|pool| &pool.files);
        inputs.files.extend(of_pool.cloned());
        inputs.check_not_among(self.folder, &files)?;
        let reviewed = if self.options.running.overwrite {
            None
        } else {
            self.check_same_run(&files)?
        };
        self.check_room(&files)?;
        Ok(EarlierRun { files, reviewed })
    }

    /// Fails if the folder holds a different run. Returns its images if they have been reviewed.
    fn check_same_run(&self, earlier: &FileList) -> Result<Option<StoredImages>> {
        let folder = self.folder;
        let has = |name: &str| earlier.contains(name.as_ref()) && folder.path(name).exists();
        let has_images = has(names::RECIPES);
        let stored = has_images.then(|| StoredImages::read(folder.root()));
        // With `--from`, the images are carried over again, unless that would lose a review.
        let is_carried_anew = self.options.new_images.from.is_some();
        let reviewed = stored.transpose()?.filter(|stored| {
            stored.last_review().is_some() || (stored.from.is_some() && !is_carried_anew)
        });
        let report = has(names::REPORT).then(|| read_report(folder.root()));
        let report = report.transpose()?;
        let search = report.as_ref().and_then(|report| report.search.as_ref());

        if !has_images && search.is_some_and(|search| search.rejected > 0) {
            let cause = format!(
                "it is missing, and it says which images were rejected; put it back, {START_AFRESH}"
            );
            return Err(Error::file(&folder.path(names::RECIPES), cause));
        }
        if report.is_none() && !has(names::IDENTITY) {
            if reviewed.is_none() {
                return Ok(None);
            }
            let cause = format!(
                "it is missing, and the run has rejected images; put it back, {START_AFRESH}"
            );
            return Err(Error::file(&folder.path(names::REPORT), cause));
        }
        let generated_images = has_images || search.is_some();
        if let Some(reason) = self.difference(report.as_ref(), generated_images)? {
            let cause = format!(
                "it holds the results of a different run ({reason}); give --out a new folder, add \
                 --overwrite or, to go on with that run, give its config.toml as --config"
            );
            return Err(Error::file(folder.root(), cause));
        }
        Ok(reviewed)
    }

    /// How the earlier run in the folder differs from this one, if it does.
    fn difference(
        &self,
        report: Option<&Report>,
        generated_images: bool,
    ) -> Result<Option<String>> {
        let change = change_since(self.folder.root(), &self.identity, &self.context.inputs)?;
        let matters = |change: &Change| generated_images || !change.concerns_only_the_search();
        if let Some(change) = change.filter(matters) {
            return Ok(Some(change.describe()));
        }
        if self.task == Task::Score && generated_images {
            return Ok(Some("one that generated images".into()));
        }
        // A run that only scored used no strategy and no check, so it may be given those now.
        let compared = self
            .extensions
            .iter()
            .filter(|extension| generated_images || extension.kind == ExtensionKind::Operator);
        if report.is_some_and(|report| !compared.eq(&report.extensions)) {
            return Ok(Some("one with other extensions".into()));
        }
        Ok(None)
    }

    /// Fails if a result would replace a file that is not among the run's `earlier` ones.
    fn check_room(&self, earlier: &FileList) -> Result<()> {
        let mut results = vec![
            names::REPORT,
            names::PAGE,
            names::CONFIG,
            names::MUTANTS,
            names::EXPECTATIONS,
            names::IDENTITY,
            names::MANIFEST,
        ];
        if self.uses_post_training {
            results.extend([names::KILLS, names::RANKING]);
            if !self.context.subject().model.recurrent.is_empty() {
                results.push(names::KSCORE2);
            }
        }
        let retraining = &self.options.retraining;
        if retraining.layer.is_some() && retraining.recipe.is_none() {
            results.push(names::TRAINING_RECIPE);
        }
        if self.task == Task::Augment {
            results.extend([
                names::RECIPES,
                names::OUTCOMES,
                names::CONTACT_SHEET,
                names::PASS_MARKS,
            ]);
        }
        if self.options.harm.graded > 0 {
            results.push(names::REFERENCE);
        }
        let mut paths: Vec<PathBuf> = results.into_iter().map(PathBuf::from).collect();
        paths.extend(
            self.options
                .reading
                .common
                .classes
                .as_deref()
                .map(names::classes_copy),
        );
        if self.task == Task::Augment {
            check_set_folder(self.folder, earlier, self.context.tests())?;
            paths.extend(earlier.paths().map(PathBuf::from));
            paths.extend(self.trial_set_files()?);
        }
        earlier.check_all_replaceable(self.folder.root(), &paths)
    }

    /// Writing one test shows the names that the set will take, and that its format can be written.
    fn trial_set_files(&self) -> Result<Vec<PathBuf>> {
        let staging = self.folder.stage()?;
        let one_test = self.context.tests().subset(&[0]);
        one_test.write_enlarged(&[], &staging, names::SET_STEM)?;
        if self.context.pool.is_some() {
            one_test.write_enlarged(&[], &staging, names::CHECKS_STEM)?;
        }
        files_below(&staging)
    }
}

fn takes_part(extension: &Extension, families: &FamilyOptions, task: Task) -> bool {
    match extension.kind {
        ExtensionKind::Operator => families.post_training.as_ref().is_some_and(|options| {
            options.selected.is_empty() || options.selected.contains(&extension.name)
        }),
        ExtensionKind::Strategy | ExtensionKind::Check => task == Task::Augment,
    }
}
