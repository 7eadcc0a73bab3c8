//! Lets a person drop generated images, label those from a pool, and take either back.

mod decisions;
mod list;
mod rejudge;
mod rewrite;

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use mutaug_datasets::system::terminal;
use sha2::{Digest, Sha256};

use self::decisions::Tally;
use crate::observer::Observer;
use crate::report::Report;
use crate::report::markup::count;
use crate::store::{
    Receipt, RunFolder, StoredImages, is_same_file, names, read_report, read_settings,
};
use crate::{Error, Result, files, open};

/// Drops the generated images that `list` names, one a line, from the finished run in `folder`, and
/// rewrites its set, scores and report. A later [`augment`](crate::augment) replaces them.
pub fn review(folder: &Path, list: &Path, observer: &dyn Observer) -> Result<Report> {
    Review::reject(folder, list, observer)?.confirm()
}

/// Brings back the images that the last [`review`] of the run in `folder` dropped.
pub fn undo_review(folder: &Path, observer: &dyn Observer) -> Result<Report> {
    Review::undo(folder, observer)?.confirm()
}

/// A review that has been carried out. It displays as what it did, and how to undo that.
///
/// Until it is [confirmed](Self::confirm), the same request counts as a repeat after an
/// interruption, and changes nothing more. A program can therefore pass on the result first, and be
/// killed at any point without undoing two reviews for one.
#[must_use = "until it is confirmed, the same request does nothing"]
pub struct Review {
    report: Report,
    tally: Tally,
    folder: RunFolder,
}

impl Review {
    /// Does what [`review`] does, but for the confirmation.
    pub fn reject(run: &Path, list: &Path, observer: &dyn Observer) -> Result<Self> {
        let folder = RunFolder::reopen(run)?;
        // The review itself empties the run's manifest, so its contents cannot identify the
        // request.
        if is_same_file(list, &folder.path(names::MANIFEST)) {
            return Self::carry_out(
                folder,
                "reject the manifest".into(),
                observer,
                |stored, report| decisions::reject(stored, report, &list::read(list)?, list),
            );
        }
        let names = list::read(list)?;
        Self::carry_out(
            folder,
            format!("reject {names:?}"),
            observer,
            |stored, report| decisions::reject(stored, report, &names, list),
        )
    }

    /// Confirms or corrects the labels of the run's images from its pool, by a `table` with the
    /// columns `file` and `label`. Those images join the enlarged set.
    pub fn label(run: &Path, table: &Path, observer: &dyn Observer) -> Result<Self> {
        let folder = RunFolder::reopen(run)?;
        let command = format!("label {:x}", Sha256::digest(files::read(table)?));
        Self::carry_out(folder, command, observer, |stored, report| {
            match &report.pool {
                None => {
                    return Err(Error::file(
                        run,
                        "it was made without --pool, so it has no images to label",
                    ));
                }
                Some(pool) if pool.is_training_set => {
                    let cause =
                        "its pool is the model's training set, whose images must not become tests";
                    return Err(Error::file(run, cause));
                }
                Some(_) => {}
            }
            let options = open::options(&read_settings(run)?)?;
            let reading = open::pool_reading(&options, &rewrite::open_on_cpu(&options)?);
            let names = Vec::from_iter(stored.pool.values().map(|own| own.name.clone()));
            let given = open::read_labels(table, &names, &reading, observer)?;
            decisions::label(stored, &given.labels, table)
        })
    }

    /// Does what [`undo_review`] does, but for the confirmation.
    pub fn undo(run: &Path, observer: &dyn Observer) -> Result<Self> {
        let folder = RunFolder::reopen(run)?;
        Self::carry_out(folder, "undo".into(), observer, |stored, _| {
            decisions::undo(stored, run)
        })
    }

    /// The run's report after the review.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Ends the review, so that the same request counts as a new one from now on.
    pub fn confirm(self) -> Result<Report> {
        self.folder.confirm()?;
        Ok(self.report)
    }

    /// `command` identifies the request, in case it is killed and comes again.
    fn carry_out(
        folder: RunFolder,
        command: String,
        observer: &dyn Observer,
        decide: impl FnOnce(&mut StoredImages, &Report) -> Result<Tally>,
    ) -> Result<Self> {
        let report = read_report(folder.root())?;
        if let Some(summary) = folder.unconfirmed(&command)
            && let Ok(tally) = serde_json::from_value(summary)
        {
            observer.note(
                "The same command was interrupted before it could report, so this one only \
                 finishes it.",
            );
            return Ok(Self {
                report,
                tally,
                folder,
            });
        }
        if report.search.is_none() {
            let cause = "this run only scored, so it has no images to review";
            return Err(Error::file(folder.root(), cause));
        }

        let before = StoredImages::read(folder.root())?;
        let mut after = before.clone();
        let tally = decide(&mut after, &report)?;
        let summary =
            serde_json::to_value(tally).map_err(|cause| Error::Internal(cause.to_string()))?;
        let receipt = Receipt { command, summary };
        let report = rewrite::rewrite(&folder, report, &before, &after, receipt, observer)?;
        Ok(Self {
            report,
            tally,
            folder,
        })
    }
}

impl Display for Review {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let tally = self.tally;
        let left = count(self.report.tests.generated, "new image");
        if tally.restored > 0 {
            let images = count(tally.restored, "image");
            return write!(f, "Brought back {images}, so the run has {left}.");
        }
        if tally.unlabelled > 0 {
            let labels = count(tally.unlabelled, "label");
            return write!(f, "Took back {labels}, so the run has {left}.");
        }
        let run = as_shell_argument(self.folder.root());
        let Tally {
            confirmed,
            corrected,
            ..
        } = tally;
        if confirmed + corrected > 0 {
            return write!(
                f,
                "Added {} to the enlarged set. The model is right on {confirmed} of them.\n\
                 To undo this: mutaug review {run} --undo",
                count(confirmed + corrected, "labelled image")
            );
        }
        if tally.dropped + tally.dropped_before == 0 {
            return write!(
                f,
                "These images have those labels already. Nothing was changed."
            );
        }
        if tally.dropped == 0 {
            let images = count(tally.dropped_before, "image");
            return write!(
                f,
                "This list has been applied before: it names {images}, all rejected already. \
                 Nothing was changed."
            );
        }
        let images = count(tally.dropped, "image");
        write!(f, "Dropped {images}, which leaves {left}.")?;
        if tally.dropped_before > 0 {
            let more = tally.dropped_before;
            write!(
                f,
                " An earlier review had rejected {more} more on the list already."
            )?;
        }
        write!(f, "\nTo undo this: mutaug review {run} --undo")
    }
}

fn as_shell_argument(path: &Path) -> String {
    let mut path = path.to_string_lossy().into_owned();
    // A leading dash would make the path a flag.
    if path.starts_with('-') {
        path.insert_str(0, "./");
    }
    terminal::name(shlex::try_quote(&path).unwrap_or_default())
}
