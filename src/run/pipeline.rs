//! The main job: score the tests, search for new images, and have the judges score again.

use super::context::Context;
use super::families::Chosen;
use super::identity::Identity;
use super::images::{NewImage, file_name, write_png, write_set};
use super::parts::{Parts, Purpose};
use super::preflight;
use super::protection::{InputPaths, files_of_run};
use super::rescore::rescore;
use super::results::Draft;
use super::settings::{Settings, required};
use super::stored::{StoredImages, StoredMutants};
use crate::Result;
use crate::observer::{Observer, keep_going};
use crate::report::Report;
use crate::search::Find;
use crate::store::{Author, FileList, Receipt, RunFolder, Update};

/// Finds the mutants that survive the tests, and writes the run folder.
pub fn score(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    settings.on_threads(|| run(&claim(settings)?, settings, Task::Score, observer))
}

/// Scores the tests, generates images that kill the survivors, and writes the run folder with the
/// enlarged set.
pub fn augment(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    settings.on_threads(|| run(&claim(settings)?, settings, Task::Augment, observer))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    Score,
    Augment,
}

/// Takes the folder `settings.out`, unless it would lie inside an input.
pub(crate) fn claim(settings: &Settings) -> Result<RunFolder> {
    let out = required(&settings.out, "out")?;
    InputPaths::folders_in(settings).check_output_folder(out)?;
    RunFolder::claim(out)
}

pub(super) fn run(
    folder: &RunFolder,
    settings: &Settings,
    task: Task,
    observer: &dyn Observer,
) -> Result<Report> {
    let chosen = Chosen::from(settings)?;
    let config = settings.to_config()?;
    if settings.min_score == Some(0.0) {
        observer.note("No score is below --min-score 0, so that check cannot fail.");
    }
    let context = &Context::open(settings, observer)?;
    let identity = Identity::of(context.inputs())?;
    let command = format!(
        "{task:?} {} overwrite={}\n{config}",
        identity.run, settings.overwrite
    );
    if folder.unconfirmed(&command).is_some() {
        return Report::read(folder.root()).and_then(|report| folder.confirm().map(|()| report));
    }
    let earlier_files = files_of_run(folder.root())?;
    InputPaths::of(context.inputs()).check_not_among(folder, &earlier_files)?;
    let reviewed = preflight::reviewed_images(context, &identity, folder, &earlier_files, task)?;
    preflight::check_room(context, folder, &earlier_files, task, &chosen)?;

    let purpose = match (&reviewed, task) {
        (Some(images), _) => Purpose::Refill {
            images,
            mutants: StoredMutants::read(folder.root())?,
        },
        (None, Task::Augment) => Purpose::Search,
        (None, Task::Score) => Purpose::Score,
    };
    let parts = Parts::prepare(context, chosen, purpose, context.memo(folder, &identity))?;
    let mut draft = Draft::new(context, &identity, folder.stage()?, &parts)?;
    let rejected = generate(&parts, reviewed, folder, &mut draft)?;
    let outcomes = parts.judge(&mut draft, &rejected)?;
    draft.report.classes = draft.classes();
    for note in rescore(
        &mut draft.report,
        &mut draft.expected,
        &outcomes,
        settings.kill_test.unwrap_or_default(),
    )? {
        context.clock.note(&note);
    }

    if task == Task::Augment {
        outcomes.write(&draft.staging)?;
    }
    identity.write(&draft.staging)?;
    draft.write_config(&config, folder)?;
    let report = draft.finish(&parts)?;
    keep_going(observer)?;
    let receipt = Receipt {
        command,
        summary: serde_json::Value::Null,
    };
    folder.publish(Update {
        author: Author::Run,
        earlier: earlier_files,
        kept: FileList::default(),
        receipt: Some(receipt),
    })?;
    folder.confirm()?;
    Ok(report)
}

/// Searches for new images, after those that the user has `reviewed`, and saves all of them with the enlarged set. Returns
/// the rejected ones, which are judged too so that a review can bring them back.
fn generate(
    parts: &Parts,
    reviewed: Option<StoredImages>,
    folder: &RunFolder,
    draft: &mut Draft,
) -> Result<Vec<NewImage>> {
    let Some(ground) = &parts.ground else {
        return Ok(Vec::new());
    };
    let inputs = parts.context.inputs();
    let mut stored = reviewed.unwrap_or_else(|| StoredImages::new(ground.profile.bounds()));
    stored.search = Some(ground.basis());
    let mut finds: Vec<Find> = stored
        .load_accepted(inputs, folder.root())?
        .into_iter()
        .map(|image| image.find)
        .collect();
    let cut_short = parts.search(ground, &mut finds, &mut stored.targets)?;
    draft.report.search = Some(ground.report(cut_short, stored.rejected.len(), finds.len()));

    parts.context.clock.stage("Writing", 0);
    for find in &finds[stored.accepted.len()..] {
        stored.accept(file_name(find), find.origin.clone());
    }
    for (image, find) in stored.accepted.iter().zip(&finds) {
        write_png(&draft.staging, &image.file, &find.image)?;
    }
    // What is judged from here on is read back from the files.
    draft.images = stored.load_accepted(inputs, &draft.staging)?;
    draft.expected.set = Some(write_set(
        inputs,
        &stored,
        &draft.images,
        &draft.staging,
        &mut draft.report,
    )?);
    let rejected = stored.load_rejected(inputs, folder.root());
    draft.targets = stored.targets;
    Ok(rejected)
}
