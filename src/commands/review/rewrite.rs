//! Rewrites the files of a run that depend on which images it has.

use std::path::{Path, PathBuf};

use super::rejudge::rejudge;
use crate::Result;
use crate::config::{Options, Settings};
use crate::engine::Device;
use crate::family::post_training::complete_killers;
use crate::family::{Inputs, Outcomes};
use crate::observer::{Observer, keep_going};
use crate::open;
use crate::pool::Standing;
use crate::report::{Report, rescore};
use crate::store::{
    Author, Expectations, FileList, Receipt, RunFolder, SavedImage, StoredImages, StoredRun,
    Update, check_set_folder, files_of_run, names, read_mutants, read_outcomes, read_report,
    write_outcomes, write_pass_marks, write_pngs, write_rejected, write_reports, write_sets,
};

/// The files that no review affects.
const UNAFFECTED: [&str; 7] = [
    names::CONFIG,
    names::MUTANTS,
    names::REFERENCE,
    names::KILLS,
    names::RANKING,
    names::KSCORE2,
    names::TRAINING_RECIPE,
];

/// Changes the run in `folder`, whose `report` is of the images `before`, to have those `after`.
pub fn rewrite(
    folder: &RunFolder,
    mut report: Report,
    before: &StoredImages,
    after: &StoredImages,
    receipt: Receipt,
    observer: &dyn Observer,
) -> Result<Report> {
    let run = folder.root();
    let stored = StoredRun::open(run)?;
    let options = &open::options(&stored.settings)?;
    options.on_threads(|| {
        let mut inputs = open_on_cpu(options)?;
        inputs.pool_images = after.load_pool(&inputs, run);
        let identity = stored.require_unchanged(options, &inputs)?;
        let mut expected = Expectations::read(run)?;
        report.trained = 0;
        let outcomes = match stored_outcomes(run, &report, after)? {
            Some(stored) => stored,
            None => rejudge(options, run, &mut report, &mut expected, before, observer)?,
        };
        if before.last_review() == after.last_review() {
            return read_report(run);
        }
        let earlier = replaceable_files(folder, &inputs)?;

        observer.stage("Writing", 0);
        // Scoring the old images again tells which of the notes were about them.
        let outdated_notes = rescore(&mut report, &outcomes, options.mutants.kill_test)?;
        report.notes.retain(|note| !outdated_notes.contains(note));

        let staging = folder.stage()?;
        let images = after.load_accepted(&inputs, run)?;
        write_pngs(
            &staging,
            after,
            &Vec::from_iter(images.iter().map(|own| &own.test.image)),
        )?;
        let reading = &options.reading;
        let set = write_sets(&inputs, reading, after, &images, &staging, &mut report)?;
        expected.set = Some(set.digest.clone());
        if let Some(search) = &mut report.search {
            search.rejected = after.rejected.len();
            search.rejected_graded = after.rejected_graded();
        }
        // What this finds is not stored, so that an undo gives the earlier report exactly.
        let completed = completed(&outcomes, &report, &inputs, &images, run, observer)?;
        for note in rescore(&mut report, &completed, options.mutants.kill_test)? {
            observer.note(&note);
            report.notes.push(note);
        }
        expected.set_failures(&report, &outcomes)?;
        if let Some(record) = &expected.photos {
            record.describe_images(&mut report);
        }
        identity.write(&staging)?;
        write_outcomes(&staging, &outcomes)?;
        write_pass_marks(
            &staging, &report, &outcomes, &expected, &set, &inputs, options,
        )?;
        expected.write(&staging)?;
        let rejected = after.load_rejected(&inputs, run);
        write_rejected(&staging, &rejected)?;
        write_reports(&staging, &report, &inputs, &images, &rejected)?;

        keep_going(observer)?;
        let mut kept = earlier.clone();
        kept.retain(is_unaffected);
        folder.publish(Update {
            author: Author::Run,
            earlier,
            kept,
            receipt: Some(receipt),
        })?;
        Ok(report)
    })
}

/// The `outcomes`, after running the mutants whose known killers are all rejected on the `images`.
fn completed(
    outcomes: &Outcomes,
    report: &Report,
    inputs: &Inputs,
    images: &[SavedImage],
    run: &Path,
    observer: &dyn Observer,
) -> Result<Outcomes> {
    let mut completed = outcomes.clone();
    if !outcomes.stopped_early.is_empty() {
        let tests = images.iter().filter(|own| own.standing == Standing::Test);
        let tests = Vec::from_iter(tests.map(|image| image.test.clone()));
        let positions = report.positions_in(outcomes)?;
        let mutants = read_mutants(run)?;
        complete_killers(
            &inputs.subject,
            &mutants,
            &tests,
            &positions,
            report.kill_margin,
            &mut completed,
            observer,
        )?;
    }
    Ok(completed)
}

/// The run's outcomes, if it has kept them and they cover every image that is needed.
fn stored_outcomes(run: &Path, report: &Report, after: &StoredImages) -> Result<Option<Outcomes>> {
    let files_before = report.images.iter().map(|image| &image.file);
    let files_after = after.accepted.iter().map(|image| &image.file);
    let files = files_before.chain(files_after);
    Ok(read_outcomes(run)?.filter(|outcomes| outcomes.positions(files).is_some()))
}

/// Few mutants run on them, so no GPU is looked for.
pub fn open_on_cpu(options: &Options) -> Result<Inputs> {
    let mut inputs = open::inputs(&open::options(&Settings {
        device: Some(Device::Cpu),
        ..options.settings.clone()
    })?)?;
    inputs.train = open::training_set(options, &inputs)?;
    Ok(inputs)
}

/// The run's files. It fails if rewriting them would lose an edit or a file of the user's.
fn replaceable_files(folder: &RunFolder, inputs: &Inputs) -> Result<FileList> {
    let files = files_of_run(folder.root())?;
    let replaced: Vec<PathBuf> = files
        .paths()
        .filter(|path| !is_unaffected(path))
        .map(PathBuf::from)
        .collect();
    check_set_folder(folder, &files, &inputs.tests)?;
    files.check_all_replaceable(folder.root(), &replaced)?;
    Ok(files)
}

fn is_unaffected(path: &Path) -> bool {
    path == names::classes_copy(path) || UNAFFECTED.iter().any(|name| path == Path::new(name))
}
