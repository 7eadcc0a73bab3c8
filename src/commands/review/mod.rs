//! Lets a person drop or approve generated images, label those from a pool, and take that back.

mod code;
mod decisions;
mod list;
mod rejudge;
mod rewrite;
mod tally;

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use self::code::Code;
use self::list::Mark;
use self::tally::Tally;
use crate::observer::Observer;
use crate::report::Report;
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

/// What a person has made of a run's images. A list has a name from `generated/` or from the enlarged
/// set on each line.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Marks {
    /// The word from the command in report.html, or the file that its page saves
    #[arg(long, value_name = "MARKS")]
    pub marks: Option<PathBuf>,
    /// The images to drop, one a line, by their names in generated/ or in the enlarged set
    #[arg(long, value_name = "FILE")]
    pub reject: Option<PathBuf>,
    /// The images whose labels you confirm, in the same way; generated/manifest.csv names all
    #[arg(long, value_name = "FILE")]
    pub accept: Option<PathBuf>,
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
        let marks = Marks {
            reject: Some(list.into()),
            ..Marks::default()
        };
        Self::mark(run, &marks, observer)
    }

    /// Drops and approves images in one review. An approved image outlives its model: see
    /// [`Settings::from`](crate::Settings::from).
    pub fn mark(run: &Path, marks: &Marks, observer: &dyn Observer) -> Result<Self> {
        let folder = RunFolder::reopen(run)?;
        let word = marks.marks.as_deref().filter(|word| !word.is_file());
        let code = word.and_then(|word| Code::parse(word.to_str()?));
        let lists = [
            (&marks.reject, Some(Mark::Reject)),
            (&marks.marks.clone().filter(|_| code.is_none()), None),
            (&marks.accept, Some(Mark::Accept)),
        ];
        let lists = Vec::from_iter(
            lists
                .iter()
                .filter_map(|(path, usual)| Some((path.as_deref()?, *usual))),
        );
        let manifest = folder.path(names::MANIFEST);
        let mut command = format!("mark {word:?}");
        for &(path, usual) in &lists {
            // The review itself changes the run's manifest, so its contents cannot identify the request.
            command += &match is_same_file(path, &manifest) {
                true => format!("{usual:?} the manifest"),
                false => format!("{:?}", list::read(path, usual)?),
            };
        }
        Self::carry_out(folder, command, observer, |stored, report| {
            let (review, mut tally) = (stored.next_review(), Tally::default());
            if let Some(code) = code {
                let marks = code.marks(stored, run)?;
                decisions::mark(stored, report, &marks, run, review, &mut tally)?;
            }
            for (path, usual) in lists {
                decisions::mark(
                    stored,
                    report,
                    &list::read(path, usual)?,
                    path,
                    review,
                    &mut tally,
                )?;
            }
            Ok(tally)
        })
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
            serde_json::to_value(&tally).map_err(|cause| Error::Internal(cause.to_string()))?;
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
        f.write_str(&self.tally.in_words(&self.report, self.folder.root()))
    }
}
