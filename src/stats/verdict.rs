//! The verdict on a mutant, and the mutation score that follows from the verdicts.

use serde::{Deserialize, Serialize};

use crate::averages::share;
use crate::subject::{MAX_ERROR_RATE, Row};

/// What a test set makes of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The tests tell it from the healthy model.
    Killed,
    /// They do not.
    Survived,
    /// It fails so blatantly that killing it shows nothing.
    Trivial,
    /// Nothing suggests that any test could kill it.
    Equivalent,
}

impl Verdict {
    /// The verdict on a row of the outcome matrix, given that the model passes `right` tests.
    pub(crate) fn of(row: &Row, right: usize) -> Self {
        if row.non_finite || is_trivial(row.error_rate(right)) {
            Self::Trivial
        } else if row.is_killed() {
            Self::Killed
        } else if row.changed {
            Self::Survived
        } else {
            Self::Equivalent
        }
    }

    /// Whether the mutant is in a score's denominator.
    pub fn counts(self) -> bool {
        matches!(self, Self::Killed | Self::Survived)
    }
}

/// Whether a mutant with this `error_rate`, on the tests that the model passes, is trivial.
pub fn is_trivial(error_rate: f64) -> bool {
    error_rate > MAX_ERROR_RATE
}

/// The share of killed mutants among those that count, if any do.
pub fn mutant_score(verdicts: impl IntoIterator<Item = Verdict>) -> Option<f64> {
    let counted = verdicts.into_iter().filter(|verdict| verdict.counts());
    share(counted.map(|verdict| verdict == Verdict::Killed))
}

/// The score of `total` mutants, of which `surviving` are left for some images. `sample` says for
/// some of those whether the images kill them.
pub fn score_from_sample(
    total: usize,
    surviving: usize,
    sample: impl IntoIterator<Item = bool>,
) -> Option<f64> {
    let sample = Vec::from_iter(sample);
    let killed = sample.iter().filter(|&&is_killed| is_killed).count();
    let gained = (killed * surviving) as f64 / sample.len().max(1) as f64;
    let is_known = total > 0 && (surviving == 0 || !sample.is_empty());
    is_known.then(|| ((total - surviving) as f64 + gained) / total as f64)
}

#[cfg(test)]
mod tests {
    use mutaug_datasets::Label;

    use super::Verdict::{Equivalent, Killed, Survived, Trivial};
    use super::*;
    use crate::subject::Basis;
    use crate::task::Classification;

    const TESTS: usize = 100;
    const CLASSES: usize = 4;
    /// The one test that the model fails.
    const FAILED: usize = 7;
    const NEAR_TIE: usize = 29;

    fn labels() -> Vec<Label> {
        (0..TESTS)
            .map(|test| Label::Class(test % CLASSES))
            .collect()
    }

    /// The row of a mutant whose outputs are the model's times `factor` on the `changed` tests.
    fn row(changed: &[usize], factor: f32) -> Row {
        let mut row = Row::default();
        for (test, label) in labels().iter().enumerate() {
            let mut model = [0.0; CLASSES];
            model[test % CLASSES] = match test {
                FAILED => -1.0,
                NEAR_TIE => 0.25,
                _ => 1.0,
            };
            let mutant = if changed.contains(&test) {
                model.map(|value| value * factor)
            } else {
                model
            };
            let basis = Basis::new(&Classification::OF_LOGITS, label, 0.5, &model);
            row.record(test, &basis, mutant[..].into());
        }
        row
    }

    fn verdict(changed: &[usize], factor: f32) -> Verdict {
        Verdict::of(&row(changed, factor), TESTS - 1)
    }

    #[test]
    fn verdicts_follow_the_kill_rule() {
        assert_eq!(verdict(&[], 0.0), Equivalent);
        assert_eq!(verdict(&[3], 0.5), Survived);
        assert_eq!(verdict(&[FAILED], -1.0), Survived);
        assert_eq!(verdict(&[NEAR_TIE], -1.0), Survived);
        assert_eq!(verdict(&[3], 0.0), Killed);
        assert_eq!(verdict(&[FAILED], f32::NAN), Trivial);
        assert_eq!(verdict(&Vec::from_iter(10..29), -1.0), Killed);
        assert_eq!(verdict(&Vec::from_iter(10..30), -1.0), Trivial);
    }

    #[test]
    fn scores_count_classes_and_leave_out_what_was_set_aside() {
        let row = row(&[1, 5, FAILED, 70], -1.0);
        assert_eq!(row.killers().collect::<Vec<_>>(), [1, 5, 70]);
        assert_eq!(row.killed_classes(&labels()), [1, 2]);
        assert_eq!(
            mutant_score([Killed, Survived, Trivial, Equivalent]),
            Some(0.5)
        );
        assert_eq!(mutant_score([Trivial]), None);
        assert_eq!(score_from_sample(10, 4, [true, false]), Some(0.8));
        assert_eq!(score_from_sample(10, 0, []), Some(1.0));
        assert_eq!(score_from_sample(10, 4, []), None);
    }
}
