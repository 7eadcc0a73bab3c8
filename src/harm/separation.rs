//! Tells another training from noise by how well the outputs separate the classes.
//!
//! Noise adds its whole size to the scatter of the outputs within each class. A model that was
//! trained anew differs as much from the old one, and scatters no more than it.

use std::collections::BTreeMap;

use crate::stats::mean;

/// A retraining's outputs differ by more than this share of the old scatter. On six models, that
/// held for all but heads on the same features.
const MIN_DIFFERENCE: f64 = 0.3;
/// And under this share of the difference adds to the scatter. That was so for 1 in 70 harmful
/// conversions.
const MAX_SHARE_ADDED: f64 = 0.5;
/// Each class's first test only gives its centre, and this many further ones are needed.
const MIN_FURTHER_TESTS: usize = 20;

/// The `old` and the `new` logits have a row for each of the `labels`.
pub fn is_other_training(old: &[Vec<f32>], new: &[Vec<f32>], labels: &[usize]) -> bool {
    let mut by_class: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (row, &label) in labels.iter().enumerate() {
        by_class.entry(label).or_default().push(row);
    }
    let [Some(old), Some(new)] = [old, new].map(|rows| deviations(rows, &by_class)) else {
        return false;
    };
    let [old_scatter, new_scatter] =
        [&old, &new].map(|values| values.iter().map(|value| value * value).sum::<f64>());
    let difference: f64 = old
        .iter()
        .zip(&new)
        .map(|(old, new)| (new - old).powi(2))
        .sum();
    labels.len() >= by_class.len() + MIN_FURTHER_TESTS
        && difference > MIN_DIFFERENCE * old_scatter
        && new_scatter - old_scatter < MAX_SHARE_ADDED * difference
}

/// Of each output from its mean in the row's class, in units of the label's usual height. There are
/// none if that is not positive.
fn deviations(rows: &[Vec<f32>], by_class: &BTreeMap<usize, Vec<usize>>) -> Option<Vec<f64>> {
    let middles = Vec::from_iter(
        rows.iter()
            .map(|row| mean(row.iter().map(|&logit| logit.into()))),
    );
    let height =
        |row: usize, output: usize| f64::from(rows[row][output]) - middles[row].unwrap_or(0.0);
    let own = by_class
        .iter()
        .flat_map(|(&label, members)| members.iter().map(move |&row| height(row, label)));
    let unit = mean(own).filter(|&unit| unit > 0.0)?;
    let mut deviations = Vec::new();
    for members in by_class.values() {
        for output in 0..rows[0].len() {
            let heights = members.iter().map(|&row| height(row, output));
            let centre = mean(heights.clone())?;
            deviations.extend(heights.map(|height| (height - centre) / unit));
        }
    }
    Some(deviations)
}
