//! Rewrites the files of a run that depend on which images it has.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::rejudge::rejudge;
use crate::observer::{Observer, keep_going};
use crate::report::Report;
use crate::run::identity::Identity;
use crate::run::images::{write_png, write_set};
use crate::run::inputs::{self, Inputs};
use crate::run::outcomes::Outcomes;
use crate::run::protection::{check_set_folder, files_of_run};
use crate::run::rescore::rescore;
use crate::run::results::write_reports;
use crate::run::settings::Settings;
use crate::run::stored::{Expectations, StoredImages};
use crate::store::{Author, CONFIG, MUTANTS, Receipt, RunFolder, Update};
use crate::{Device, Result};

/// The files that no review affects.
const KEPT: [&str; 5] = [CONFIG, MUTANTS, "kills.csv", "ranking.csv", "kscore2.csv"];

/// Changes the run in `folder`, whose `report` is of the images `before`, to have those `after`.
pub fn rewrite(
    folder: &RunFolder,
    mut report: Report,
    before: &StoredImages,
    after: &StoredImages,
    receipt: Receipt,
    observer: &dyn Observer,
) -> Result<Report> {
    let root = folder.root();
    let settings = &Settings::of_run(root)?;
    settings.on_threads(|| {
        let mut expected = Expectations::read(root)?;
        report.trained = 0;
        let files = report
            .images
            .iter()
            .map(|image| &image.file)
            .chain(after.accepted.iter().map(|image| &image.file));
        let stored_outcomes =
            Outcomes::read(root)?.filter(|outcomes| outcomes.positions(files).is_some());
        let (identity, outcomes) = match Identity::read(root)?.zip(stored_outcomes) {
            Some(stored) => stored,
            None => rejudge(settings, root, &mut report, &mut expected, before, observer)?,
        };

        // No model runs from here on, so no GPU is looked for.
        let (subject, tests) = inputs::open(&Settings {
            device: Some(Device::Cpu),
            ..settings.clone()
        })?;
        let train = inputs::open_train(settings, &subject)?;
        let inputs = Inputs {
            settings,
            subject: &subject,
            tests: &tests,
            train: train.as_ref(),
        };
        if let Some(change) = Identity::of(inputs)?.change_from(&identity) {
            return Err(change.refusal(settings, root));
        }
        if before.accepted.len() == after.accepted.len() {
            return Report::read(root);
        }
        let earlier = files_of_run(root)?;
        let is_kept = |path: &Path| KEPT.iter().any(|name| path == Path::new(name));
        let replaced: Vec<PathBuf> = earlier
            .paths()
            .filter(|path| !is_kept(path))
            .map(PathBuf::from)
            .collect();
        check_set_folder(folder, &earlier, &tests)?;
        earlier.check_all_replaceable(root, &replaced)?;

        observer.stage("Writing", 0);
        let test = settings.kill_test.unwrap_or_default();
        let outdated_notes = rescore(&mut report, &mut expected, &outcomes, test)?;
        report.notes.retain(|note| !outdated_notes.contains(note));
        let staging = folder.stage()?;
        let images = after.load_accepted(inputs, root)?;
        images
            .par_iter()
            .try_for_each(|image| write_png(&staging, &image.file, &image.find.image))?;
        expected.set = Some(write_set(inputs, after, &images, &staging, &mut report)?);
        if let Some(search) = &mut report.search {
            search.rejected = after.rejected.len();
        }
        for note in rescore(&mut report, &mut expected, &outcomes, test)? {
            observer.note(&note);
            report.notes.push(note);
        }
        identity.write(&staging)?;
        outcomes.write(&staging)?;
        expected.write(&staging)?;
        write_reports(&staging, &report, &images)?;

        keep_going(observer)?;
        let mut kept = earlier.clone();
        kept.retain(is_kept);
        folder.publish(Update {
            author: Author::Run,
            earlier,
            kept,
            receipt: Some(receipt),
        })?;
        Ok(report)
    })
}
