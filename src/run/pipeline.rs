//! The main job: score the tests, search for new images, and have the judges score again.

use std::path::Path;

use super::context::Context;
use super::families::Chosen;
use super::folder::{CONFIG, REPORT, RunFolder};
use super::parts::Parts;
use super::results::{self, Draft};
use super::settings::{Settings, required};
use super::stored::{StoredImage, StoredImages, StoredMutants};
use crate::observer::Observer;
use crate::report::Report;
use crate::search::Find;
use crate::{Error, Result};

/// Finds the mutants that survive the tests, and writes the run folder.
pub fn score(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    settings.on_threads(|| run(settings, Task::Score, observer))
}

/// Scores the tests, generates images that kill the survivors, and writes the run folder with the
/// enlarged set.
pub fn augment(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    settings.on_threads(|| run(settings, Task::Augment, observer))
}

pub(super) enum Task<'a> {
    Score,
    Augment,
    /// Judges the images that a finished run has stored, once they have been edited, without a search.
    Review(&'a (dyn Fn(&mut StoredImages) -> Result<()> + Sync)),
}

pub(super) fn run(settings: &Settings, task: Task, observer: &dyn Observer) -> Result<Report> {
    let (out, chosen) = (required(&settings.out, "out")?, Chosen::from(settings)?);
    let context = &Context::open(settings, observer)?;
    let (folder, identity) = (RunFolder::claim(out)?, context.identity()?);
    [&settings.tests, &settings.train].into_iter().flatten().try_for_each(|input| folder.protect(input))?;
    let mut reviewed = earlier_images(settings, &task, out, &identity)?;
    if let (Task::Review(edit), Some(stored)) = (&task, &mut reviewed) {
        edit(stored)?;
    }
    let stored_mutants = reviewed.as_ref().map(|_| StoredMutants::read(out)).transpose()?;
    let rejected = reviewed.iter().flat_map(|stored| &stored.rejected);
    let barred: Vec<usize> = rejected.map(|rejection| rejection.image.origin.seed).collect();
    let searches = !matches!(task, Task::Score);
    let parts =
        Parts::prepare(context, chosen, searches.then_some(&barred), stored_mutants, context.memo(&folder, &identity))?;

    let mut draft = Draft::new(context, identity, folder.stage()?);
    if let Some(ground) = &parts.ground {
        let mut stored = reviewed.unwrap_or_else(|| StoredImages::new(ground.profile.bounds()));
        let replay = |image: &StoredImage| {
            image.origin.clone().replay(&context.seed(image.origin.seed)?, &stored.bounds, &context.subject)
        };
        let mut images: Vec<Find> = stored.accepted.iter().map(replay).collect::<Result<_>>()?;
        let cut_short = matches!(task, Task::Augment) && parts.search(ground, &mut images, &mut stored.targets)?;
        draft.report.search = Some(ground.report(cut_short, stored.rejected.len()));
        draft.add_images(images, stored)?;
    }
    parts.judge(&mut draft)?;
    draft.expect(parts.noise, &parts.healthy);
    draft.report.trained = parts.instances.as_ref().map_or(0, |instances| instances.trained());

    let report = results::finish(draft, parts.post.as_ref())?;
    crate::files::write_whole(&folder.staging().join(CONFIG), settings.to_config()?.as_bytes())?;
    crate::observer::keep_going(observer)?;
    folder.publish()?;
    Ok(report)
}

/// The images of the finished run in `out` that this one builds on: all of them in a review, and
/// in `augment` if some have been rejected. Refuses to replace a different run unasked.
fn earlier_images(settings: &Settings, task: &Task, out: &Path, identity: &str) -> Result<Option<StoredImages>> {
    let is_review = matches!(task, Task::Review(_));
    if !is_review && (settings.overwrite || !out.join(REPORT).exists()) {
        return Ok(None);
    }
    let earlier = Report::read(out)?;
    match &earlier.search {
        _ if is_review && earlier.identity != identity => {
            Err(Error::file(out, "the model, the tests or the settings have changed since this run"))
        }
        None if is_review => Err(Error::file(out, "this run only scored, so it has no images to review")),
        _ if earlier.identity != identity || (earlier.search.is_some() && matches!(task, Task::Score)) => Err(
            Error::file(out, "it holds the results of a different run; give --out a new folder, or add --overwrite"),
        ),
        Some(search) if is_review || search.rejected > 0 => StoredImages::read(out).map(Some),
        _ => Ok(None),
    }
}
