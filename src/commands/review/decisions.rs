//! What a review changes: which images are rejected or approved, and which of the pool's have labels.

use std::path::Path;

use mutaug_datasets::Label;

use super::list::Mark;
use super::tally::Tally;
use crate::report::Report;
use crate::store::{Rejection, StoredImages};
use crate::train::suggestion;
use crate::{Error, Result};

/// Rejects or approves images, by `marks` that came from the file or the run `source`. A name is that
/// in `generated`, or that in the enlarged set of the run's `report`. A rejection wins.
pub fn mark(
    stored: &mut StoredImages,
    report: &Report,
    marks: &[(String, Mark)],
    source: &Path,
    review: usize,
    tally: &mut Tally,
) -> Result<()> {
    let corrected = report.pool.iter().flat_map(|pool| &pool.corrected);
    let reports = Vec::from_iter(report.marked_images().chain(corrected));
    let report_of = |file: &str| reports.iter().find(|image| image.file == file);
    let name_in_set = |file: &str| report_of(file)?.name_in_set.clone();
    let (rejections, approvals): (Vec<_>, Vec<_>) =
        marks.iter().partition(|(_, mark)| *mark == Mark::Reject);
    for (name, mark) in rejections.into_iter().chain(approvals) {
        let is_meant = |file: &str, in_set: Option<&String>| file == name || in_set == Some(name);
        let mut accepted = stored.accepted.iter();
        let position =
            accepted.position(|image| is_meant(&image.file, name_in_set(&image.file).as_ref()));
        let mut rejected = stored.rejected.iter();
        let rejection = rejected.find(|own| is_meant(&own.image.file, own.name_in_set.as_ref()));
        match (position, rejection.map(|own| own.review), mark) {
            (Some(position), _, Mark::Reject) => {
                let image = stored.accepted.remove(position);
                tally.dropped.push(match report_of(&image.file) {
                    Some(own) => format!(
                        "{} ({}, from {})",
                        own.file,
                        report.label_name(&own.label),
                        own.seed_in_words()
                    ),
                    None => image.file.clone(),
                });
                stored.rejected.push(Rejection {
                    name_in_set: name_in_set(&image.file),
                    image,
                    position,
                    review,
                });
            }
            (Some(position), _, Mark::Accept) => match &mut stored.accepted[position].approved {
                Some(earlier) => tally.marked_before += usize::from(*earlier < review),
                unmarked => (*unmarked, tally.approved) = (Some(review), tally.approved + 1),
            },
            // This review may have named it already.
            (None, Some(earlier), _) if earlier == review => {}
            (None, Some(_), Mark::Reject) => tally.marked_before += 1,
            (None, Some(_), Mark::Accept) => tally.stay_rejected += 1,
            (None, None, _) => {
                let known = stored.accepted.iter().map(|image| image.file.as_str());
                let hint = suggestion(name, known);
                let cause = format!("the run has no generated image {name:?}{hint}");
                return Err(Error::file(source, cause));
            }
        }
    }
    Ok(())
}

/// Gives the pool's images, in their order, the `labels` that were read from the file `table`.
pub fn label(stored: &mut StoredImages, labels: &[Option<Label>], table: &Path) -> Result<Tally> {
    let review = stored.next_review();
    let mut tally = Tally::default();
    for (record, label) in stored.pool.values_mut().zip(labels) {
        match (label, record.given_label()) {
            (Some(label), Some(earlier)) if *label != earlier => {
                let cause = format!(
                    "{:?} has another label already; undo the review that gave it, or correct the \
                     pool",
                    record.name
                );
                return Err(Error::file(table, cause));
            }
            (Some(label), None) => {
                record.set_label(Some(label));
                (record.joins, record.review) = (true, Some(review));
                tally.confirmed += usize::from(record.is_confirmed());
                tally.corrected += usize::from(!record.is_confirmed());
            }
            _ => {}
        }
    }
    Ok(tally)
}

/// Takes back the last review of the `run`, and puts the images that it dropped in their places.
pub fn undo(stored: &mut StoredImages, run: &Path) -> Result<Tally> {
    let Some(last) = stored.last_review() else {
        return Err(Error::file(run, "it has no review to undo"));
    };
    let mut tally = Tally::default();
    while let Some(rejection) = stored.rejected.pop_if(|rejection| rejection.review == last) {
        let position = rejection.position.min(stored.accepted.len());
        stored.accepted.insert(position, rejection.image);
        tally.restored += 1;
    }
    for image in &mut stored.accepted {
        tally.unapproved += usize::from(image.approved.take_if(|review| *review == last).is_some());
    }
    for record in stored
        .pool
        .values_mut()
        .filter(|own| own.review == Some(last))
    {
        record.set_label(None);
        (record.joins, record.review) = (false, None);
        tally.unlabelled += 1;
    }
    stored.fill_in_numbers();
    Ok(tally)
}
