//! What a run checks in its folder before it starts, so that no search is wasted on results that could not be written.

use std::path::PathBuf;

use super::context::Context;
use super::families::Chosen;
use super::identity::{IDENTITY, Identity};
use super::outcomes::OUTCOMES;
use super::pipeline::Task;
use super::protection::{SET_STEM, check_set_folder};
use super::stored::{EXPECTATIONS, RECIPES, SearchBasis, StoredImages};
use super::version1;
use crate::report::Report;
use crate::store::{CONFIG, FileList, MUTANTS, REPORT, RunFolder, files_below};
use crate::{Error, Result};

/// Fails if a result would replace a file that is not among the run's `earlier` ones.
pub fn check_room(
    context: &Context,
    folder: &RunFolder,
    earlier: &FileList,
    task: Task,
    chosen: &Chosen,
) -> Result<()> {
    let mut names = vec![
        REPORT,
        "report.html",
        CONFIG,
        MUTANTS,
        EXPECTATIONS,
        IDENTITY,
        "generated/manifest.csv",
    ];
    if chosen.post.is_some() {
        names.extend(["kills.csv", "ranking.csv"]);
    }
    if chosen.post.is_some() && !context.subject.model.recurrent.is_empty() {
        names.push("kscore2.csv");
    }
    if task == Task::Augment {
        names.extend([RECIPES, OUTCOMES, "contact-sheet.png"]);
    }
    let mut paths: Vec<PathBuf> = names.into_iter().map(PathBuf::from).collect();
    if task == Task::Augment {
        check_set_folder(folder, earlier, &context.tests)?;
        paths.extend(earlier.paths().map(PathBuf::from));
        // Writing one test shows the names that the set will take, and that its format can be written at all.
        let staging = folder.stage()?;
        context
            .tests
            .subset(&[0])
            .write_enlarged(&[], &staging, SET_STEM)?;
        paths.extend(files_below(&staging)?);
    }
    earlier.check_all_replaceable(folder.root(), &paths)
}

/// The images of the run in `folder`, if a review has rejected some of them: the others are then kept. Refuses to replace a
/// different run unasked.
pub fn reviewed_images(
    context: &Context,
    identity: &Identity,
    folder: &RunFolder,
    earlier: &FileList,
    task: Task,
) -> Result<Option<StoredImages>> {
    if context.settings.overwrite {
        return Ok(None);
    }
    let root = folder.root();
    let is_own = |name: &str| earlier.contains(name.as_ref()) && folder.path(name).exists();
    let has_images = is_own(RECIPES);
    let stored = has_images.then(|| StoredImages::read(root)).transpose()?;
    let reviewed = stored.filter(|stored| !stored.rejected.is_empty());
    let report = is_own(REPORT).then(|| Report::read(root)).transpose()?;
    let search = report.as_ref().and_then(|report| report.search.as_ref());
    let starting_afresh = "or add --overwrite to start afresh, which forgets the reviews";
    if !has_images && search.is_some_and(|search| search.rejected > 0) {
        let cause = format!(
            "it is missing, and it says which images were rejected; put it back, {starting_afresh}"
        );
        return Err(Error::file(&folder.path(RECIPES), cause));
    }
    if report.is_none() && !is_own(IDENTITY) {
        if reviewed.is_some() {
            let cause = format!(
                "it is missing, and the run has rejected images; put it back, {starting_afresh}"
            );
            return Err(Error::file(&folder.path(REPORT), cause));
        }
        return Ok(None);
    }

    let change = version1::change_since(context, identity, root)?;
    let would_lose_images = task == Task::Score && (has_images || search.is_some());
    if change.is_some() || would_lose_images {
        let reason = change.map_or("one that generated images", |change| change.describe());
        let cause = format!(
            "it holds the results of a different run ({reason}); give --out a new folder, or add --overwrite"
        );
        return Err(Error::file(root, cause));
    }
    Ok(reviewed.map(|mut stored| {
        stored.search = stored.search.or(search.map(SearchBasis::of));
        stored
    }))
}
