//! Moves images between the accepted and the rejected ones.

use std::path::Path;

use serde::{Deserialize, Serialize};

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
}

/// Rejects the images with these `names`, which were read from the file `list`.
pub fn reject(stored: &mut StoredImages, names: &[String], list: &Path) -> Result<Tally> {
    let review = stored.rejected.last().map_or(1, |last| last.review + 1);
    let mut tally = Tally::default();
    for name in names {
        if let Some(position) = stored.accepted.iter().position(|image| image.file == *name) {
            stored.rejected.push(Rejection {
                image: stored.accepted.remove(position),
                position,
                review,
            });
            tally.dropped += 1;
        } else if stored.rejected_images().any(|image| image.file == *name) {
            tally.dropped_before += 1;
        } else {
            let known = stored.accepted.iter().map(|image| image.file.as_str());
            let hint = suggestion(name, known);
            let cause = format!("the run has no generated image {name:?}{hint}");
            return Err(Error::file(list, cause));
        }
    }
    Ok(tally)
}

/// Puts the images of the last review of the `run` back in their places.
pub fn undo(stored: &mut StoredImages, run: &Path) -> Result<Tally> {
    let Some(last) = stored.rejected.last().map(|last| last.review) else {
        return Err(Error::file(run, "it has no review to undo"));
    };
    let mut tally = Tally::default();
    while let Some(rejection) = stored.rejected.pop_if(|rejection| rejection.review == last) {
        let position = rejection.position.min(stored.accepted.len());
        stored.accepted.insert(position, rejection.image);
        tally.restored += 1;
    }
    stored.fill_in_numbers();
    Ok(tally)
}
