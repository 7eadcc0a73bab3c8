//! Notices rows that are in the order of the sorted files, and not in that of the set.

use super::Predictions;
use crate::Dataset;
use crate::error::{Fallible, bail};

/// Another order is taken to be meant if it halves the errors, and removes at least this many.
const MIN_ERRORS_REMOVED: usize = 4;

pub(super) fn check(predictions: &Predictions, set: &Dataset) -> Fallible {
    if !predictions.is_by_position || set.fixed_size().is_some() {
        return Ok(());
    }
    let answers = Vec::from_iter(predictions.rows().map(top_class));
    let errors_in = |order: &[usize]| {
        let pairs = order.iter().zip(&answers);
        let wrong =
            pairs.filter(|&(&image, answer)| !set.labels()[image].classes().contains(answer));
        wrong.count()
    };
    let own = Vec::from_iter(0..set.len().min(set.labels().len()));
    let [mut by_path, mut by_name] = [own.clone(), own.clone()];
    by_path.sort_by_key(|&image| set.file_name(image));
    by_name.sort_by_key(|&image| set.image_name(image));
    let errors = errors_in(&own);
    let other_errors = errors_in(&by_path).min(errors_in(&by_name));
    if 2 * other_errors < errors && other_errors + MIN_ERRORS_REMOVED <= errors {
        bail!(
            "its rows fit the sorted file names, with {other_errors} errors, far better than the \
             set's order, with {errors}; write a table with a column `file`, so that the order \
             does not matter"
        );
    }
    Ok(())
}

/// A single number is a class, or the probability of class 1.
fn top_class(row: &[f32]) -> usize {
    match row {
        [class] => class.round() as usize,
        _ => (0..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }),
    }
}
