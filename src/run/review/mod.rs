//! A person's say over the generated images.

mod list;
mod rejudge;
mod rewrite;

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use mutaug_datasets::system::terminal;
use serde::{Deserialize, Serialize};

use super::protection::is_same_file;
use super::stored::{Rejection, StoredImages};
use crate::observer::Observer;
use crate::report::Report;
use crate::report::markup::count;
use crate::store::{Receipt, RunFolder};
use crate::train::suggestion;
use crate::{Error, Result};

/// Drops the generated images that `list` names, one a line, from the finished run in `folder`, and
/// rewrites its set, scores and report. A later [`augment`](super::augment) replaces them.
pub fn review(folder: &Path, list: &Path, observer: &dyn Observer) -> Result<Report> {
    Review::reject(folder, list, observer)?.confirm()
}

/// Brings back the images that the last [`review`] of the run in `folder` dropped.
pub fn undo_review(folder: &Path, observer: &dyn Observer) -> Result<Report> {
    Review::undo(folder, observer)?.confirm()
}

/// A review that has been carried out. It displays as what it did, and how to undo that.
///
/// Until it is [confirmed](Self::confirm), the same request counts as a repeat after an interruption, and changes nothing
/// more. A program can therefore pass on the result first, and be killed at any point without undoing two reviews for one.
#[must_use = "until it is confirmed, the same request does nothing"]
pub struct Review {
    report: Report,
    tally: Tally,
    folder: RunFolder,
}

/// Numbers of images.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Tally {
    dropped: usize,
    dropped_before: usize,
    restored: usize,
}

impl Review {
    /// Does what [`review`] does, but for the confirmation.
    pub fn reject(folder: &Path, list: &Path, observer: &dyn Observer) -> Result<Self> {
        let folder = RunFolder::reopen(folder)?;
        // The review itself empties the run's manifest, so its contents cannot identify the request.
        if is_same_file(list, &folder.path("generated/manifest.csv")) {
            let reject_all = |stored: &mut StoredImages| stored.reject(&list::read(list)?, list);
            return Self::carry_out(folder, "reject the manifest".into(), reject_all, observer);
        }
        let names = list::read(list)?;
        Self::carry_out(
            folder,
            format!("reject {names:?}"),
            |stored| stored.reject(&names, list),
            observer,
        )
    }

    /// Does what [`undo_review`] does, but for the confirmation.
    pub fn undo(folder: &Path, observer: &dyn Observer) -> Result<Self> {
        let undo = |stored: &mut StoredImages| {
            stored
                .undo()
                .ok_or_else(|| Error::file(folder, "it has no review to undo"))
        };
        Self::carry_out(RunFolder::reopen(folder)?, "undo".into(), undo, observer)
    }

    /// The run's report after the review.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Ends the review, so that the same request counts as a new one from now on.
    pub fn confirm(self) -> Result<Report> {
        self.folder.confirm().map(|()| self.report)
    }

    fn carry_out(
        folder: RunFolder,
        command: String,
        edit: impl FnOnce(&mut StoredImages) -> Result<Tally>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let report = Report::read(folder.root())?;
        if let Some(tally) = folder
            .unconfirmed(&command)
            .and_then(|summary| serde_json::from_value(summary).ok())
        {
            observer.note("The same command was interrupted before it could report, so this one only finishes it.");
            return Ok(Self {
                report,
                tally,
                folder,
            });
        }
        if report.search.is_none() {
            return Err(Error::file(
                folder.root(),
                "this run only scored, so it has no images to review",
            ));
        }
        let before = StoredImages::read(folder.root())?;
        let mut after = before.clone();
        let tally = edit(&mut after)?;
        let summary =
            serde_json::to_value(tally).map_err(|cause| Error::Internal(cause.to_string()))?;
        let report = rewrite::rewrite(
            &folder,
            report,
            &before,
            &after,
            Receipt { command, summary },
            observer,
        )?;
        Ok(Self {
            report,
            tally,
            folder,
        })
    }
}

impl Display for Review {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Tally {
            dropped,
            dropped_before,
            restored,
        } = self.tally;
        let path = self.folder.root().to_string_lossy();
        // A leading dash would make the path a flag.
        let path = if path.starts_with('-') {
            format!("./{path}")
        } else {
            path.into()
        };
        let path = terminal::name(shlex::try_quote(&path).unwrap_or_default());
        let left = count(self.report.tests.generated, "new image");
        if restored > 0 {
            return write!(
                f,
                "Brought back {}, so the run has {left}.",
                count(restored, "image")
            );
        }
        if dropped == 0 {
            let images = count(dropped_before, "image");
            return write!(
                f,
                "This list has been applied before: it names {images}, all rejected already. Nothing was changed."
            );
        }
        write!(
            f,
            "Dropped {}, which leaves {left}.",
            count(dropped, "image")
        )?;
        if dropped_before > 0 {
            write!(
                f,
                " An earlier review had rejected {dropped_before} more on the list already."
            )?;
        }
        write!(f, "\nTo undo this: mutaug review {path} --undo")
    }
}

impl StoredImages {
    /// `list` is where the names came from.
    fn reject(&mut self, names: &[String], list: &Path) -> Result<Tally> {
        let review = self.rejected.last().map_or(1, |last| last.review + 1);
        let mut tally = Tally::default();
        for name in names {
            if let Some(position) = self.accepted.iter().position(|image| image.file == *name) {
                self.rejected.push(Rejection {
                    image: self.accepted.remove(position),
                    position,
                    review,
                });
                tally.dropped += 1;
            } else if self
                .rejected
                .iter()
                .any(|rejection| rejection.image.file == *name)
            {
                tally.dropped_before += 1;
            } else {
                let hint = suggestion(name, self.accepted.iter().map(|image| image.file.as_str()));
                return Err(Error::file(
                    list,
                    format!("the run has no generated image {name:?}{hint}"),
                ));
            }
        }
        Ok(tally)
    }

    fn undo(&mut self) -> Option<Tally> {
        let last = self.rejected.last()?.review;
        let mut tally = Tally::default();
        while let Some(Rejection {
            image, position, ..
        }) = self.rejected.pop_if(|rejection| rejection.review == last)
        {
            self.accepted
                .insert(position.min(self.accepted.len()), image);
            tally.restored += 1;
        }
        self.fill_in_numbers();
        Some(tally)
    }
}
