//! What a review changes: which images are rejected, and which of the pool's have labels.

use std::path::Path;

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use crate::report::Report;
use crate::store::{Rejection, StoredImages};
use crate::train::suggestion;
use crate::{Error, Result};

/// What a review did, in numbers of images.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub dropped: usize,
    /// Those on the list that an earlier review had dropped already.
    pub dropped_before: usize,
    pub restored: usize,
    /// Images from the pool whose label is the model's answer, and those with another.
    #[serde(default)]
    pub confirmed: usize,
    #[serde(default)]
    pub corrected: usize,
    /// Those whose labels were taken back.
    #[serde(default)]
    pub unlabelled: usize,
}

/// Rejects the images with these `names`, which were read from the file `list`. A name is that in
/// `generated`, or that in the enlarged set of the run's `report`.
pub fn reject(
    stored: &mut StoredImages,
    report: &Report,
    names: &[String],
    list: &Path,
) -> Result<Tally> {
    let review = stored.last_review().map_or(1, |last| last + 1);
    let name_in_set = |file: &str| {
        let corrected = report.pool.iter().flat_map(|pool| &pool.corrected);
        let image = report
            .marked_images()
            .chain(corrected)
            .find(|image| image.file == file)?;
        image.name_in_set.clone()
    };
    let mut tally = Tally::default();
    for name in names {
        let is_meant = |file: &str, in_set: Option<&String>| file == name || in_set == Some(name);
        let mut accepted = stored.accepted.iter();
        let mut rejected = stored.rejected.iter();
        if let Some(position) =
            accepted.position(|image| is_meant(&image.file, name_in_set(&image.file).as_ref()))
        {
            let image = stored.accepted.remove(position);
            stored.rejected.push(Rejection {
                name_in_set: name_in_set(&image.file),
                image,
                position,
                review,
            });
            tally.dropped += 1;
        } else if let Some(earlier) =
            rejected.find(|earlier| is_meant(&earlier.image.file, earlier.name_in_set.as_ref()))
        {
            // This list may have named it by its other name already.
            tally.dropped_before += usize::from(earlier.review < review);
        } else {
            let known = stored.accepted.iter().map(|image| image.file.as_str());
            let hint = suggestion(name, known);
            let cause = format!("the run has no generated image {name:?}{hint}");
            return Err(Error::file(list, cause));
        }
    }
    Ok(tally)
}

/// Gives the pool's images, in their order, the `labels` that were read from the file `table`.
pub fn label(stored: &mut StoredImages, labels: &[Option<Label>], table: &Path) -> Result<Tally> {
    let review = stored.last_review().map_or(1, |last| last + 1);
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

/// Takes back the labels of the last review of the `run`, or puts its images back in their places.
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
