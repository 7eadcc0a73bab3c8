//! The verdicts and scores of pre-training mutants with the new images.

use super::{Selection, credit};
use crate::report::{Family, MutantReport, OperatorReport, Report, Role, Verdict};
use crate::run::outcomes::{Grid, Judge, Outcomes};
use crate::score::bisection::{bisected_score, listed_score, mean_score};
use crate::score::{Comparison, KillTest};

/// The statistical kill on the original tests together with some images.
#[derive(Clone, Copy)]
struct KillLookup<'a> {
    outcomes: &'a Outcomes,
    test: KillTest,
    original_tests: usize,
    images: &'a [usize],
}

struct OperatorScore {
    score: Option<f64>,
    mildest_killed: Option<String>,
    /// False if a milder mutant, which was never trained, might be killed too.
    is_exact: bool,
}

/// Returns the notes that hold for these images.
pub(super) fn rescore(report: &mut Report, selection: &Selection, test: KillTest) -> Vec<String> {
    let Selection { outcomes, images } = selection;
    if report.scores.pre_training.is_none() {
        return Vec::new();
    }
    let lookup = KillLookup {
        outcomes,
        test,
        original_tests: report.tests.original,
        images,
    };
    for position in 0..report.mutants.len() {
        let mutant = &mut report.mutants[position];
        let is_faulty = mutant.family == Family::PreTraining && mutant.role != Role::Placebo;
        let Some(judges) = outcomes.mutant_judges.get(&mutant.id).filter(|_| is_faulty) else {
            continue;
        };
        let evidence = lookup.compare(judges);
        mutant.evidence_after = Some(evidence);
        if mutant.before.counts() {
            mutant.after = if evidence.killed() {
                Verdict::Killed
            } else {
                Verdict::Survived
            };
        }
        let most_fail = |&nth: &usize| {
            2 * judges
                .iter()
                .filter(|judge| judge.fails(images[nth]))
                .count()
                >= judges.len()
        };
        credit(
            report,
            position,
            &Vec::from_iter((0..images.len()).filter(most_fail)),
        );
    }

    let mut lower_bounds = Vec::new();
    let scores: Vec<OperatorScore> = report
        .operators
        .iter()
        .map(|operator| lookup.score(report, operator))
        .collect();
    for (operator, found) in report.operators.iter_mut().zip(scores) {
        operator.after = found.score;
        operator.mildest_after = found.mildest_killed;
        if !found.is_exact {
            lower_bounds.push(operator.operator.clone());
        }
    }
    let curve = lookup.curve(report);
    if let Some(search) = &mut report.search {
        search.pre_training_curve = curve;
    }
    if let Some(scores) = &mut report.scores.pre_training {
        scores.after = mean_score(report.operators.iter().map(|operator| operator.after));
    }
    notes(report, &lower_bounds)
}

impl KillLookup<'_> {
    fn compare(self, judges: &[Judge]) -> Comparison {
        self.test.compare(
            &self.accuracies(&self.outcomes.healthy_judges),
            &self.accuracies(judges),
        )
    }

    fn accuracies(self, judges: &[Judge]) -> Vec<f64> {
        let accuracy = |judge: &Judge| {
            let passed_images = self
                .images
                .iter()
                .filter(|&&image| !judge.fails(image))
                .count();
            (judge.passed_tests + passed_images) as f64
                / (self.original_tests + self.images.len()) as f64
        };
        judges.iter().map(accuracy).collect()
    }

    /// Nothing if the run did not train all judges of the mutant.
    fn kills(self, mutant: &str) -> Option<bool> {
        Some(
            self.compare(self.outcomes.mutant_judges.get(mutant)?)
                .killed(),
        )
    }

    fn score(self, report: &Report, operator: &OperatorReport) -> OperatorScore {
        if let Some(grid) = self.outcomes.grids.get(&operator.operator) {
            return self.bisected_score(operator, grid);
        }
        let own = report
            .of(Family::PreTraining)
            .filter(|mutant| mutant.operator == operator.operator);
        let score = listed_score(
            own.map(|mutant| (self.kills(&mutant.id) == Some(true), mutant.before.counts())),
        );
        OperatorScore {
            score,
            mildest_killed: None,
            is_exact: true,
        }
    }

    /// Moves the result of the run's bisection to the nearest mutant that these images kill, among those that were trained.
    fn bisected_score(self, operator: &OperatorReport, grid: &Grid) -> OperatorScore {
        let count = grid.mutants.len();
        let position = |id: &Option<String>| {
            grid.mutants
                .iter()
                .position(|point| Some(&point.id) == id.as_ref())
        };
        let by_training = position(&operator.mildest_by_training);
        let kills = |at: usize| {
            let is_killable = by_training.is_some_and(|mildest| at >= mildest);
            if is_killable {
                self.kills(&grid.mutants[at].id)
            } else {
                Some(false)
            }
        };
        let start = if self.images.is_empty() {
            &operator.mildest_before
        } else {
            &grid.mildest_killed
        };
        let mut mildest = position(start).unwrap_or(count);
        while mildest < count && kills(mildest) != Some(true) {
            mildest += 1;
        }
        while mildest > 0 && kills(mildest - 1) == Some(true) {
            mildest -= 1;
        }
        let parameters: Vec<f64> = grid.mutants.iter().map(|point| point.parameter).collect();
        OperatorScore {
            score: bisected_score(
                &parameters,
                (mildest < count).then_some(mildest),
                by_training,
            ),
            mildest_killed: grid.mutants.get(mildest).map(|point| point.id.clone()),
            is_exact: mildest == 0 || kills(mildest - 1).is_some(),
        }
    }

    /// The score after each image. Up to the first image that a review dropped, it is the run's own.
    fn curve(self, report: &Report) -> Vec<f64> {
        let Outcomes {
            scored,
            pre_training_curve,
            ..
        } = self.outcomes;
        if self.images.iter().copied().eq(0..*scored) {
            return pre_training_curve.clone();
        }
        let unchanged = self
            .images
            .iter()
            .enumerate()
            .take_while(|&(nth, &image)| nth == image)
            .count();
        // The last point is always looked up, so that it agrees with the score.
        let mut curve: Vec<f64> = pre_training_curve
            .iter()
            .copied()
            .take(unchanged.min(self.images.len().saturating_sub(1)))
            .collect();
        for count in curve.len() + 1..=self.images.len() {
            let lookup = Self {
                images: &self.images[..count],
                ..self
            };
            curve.extend(mean_score(
                report
                    .operators
                    .iter()
                    .map(|operator| lookup.score(report, operator).score),
            ));
        }
        curve
    }
}

fn notes(report: &Report, lower_bounds: &[String]) -> Vec<String> {
    let mut notes = Vec::new();
    let is_unstable = |mutant: &&MutantReport| {
        mutant.after == Verdict::Killed
            && mutant
                .evidence_after
                .is_some_and(|evidence| !evidence.is_stable())
    };
    let unstable: Vec<&str> = report
        .of(Family::PreTraining)
        .filter(is_unstable)
        .map(|mutant| &*mutant.id)
        .collect();
    if !unstable.is_empty() {
        let ids = unstable.join(", ");
        notes.push(format!(
            "These kills have a power under 0.8, so other instances may not repeat them: {ids}."
        ));
    }
    for mutant in report.of(Family::PreTraining) {
        if mutant.before == Verdict::Killed && mutant.after == Verdict::Survived {
            notes.push(format!(
                "The original tests kill {}, but the enlarged set does not: the new images add more spread than effect.",
                mutant.id
            ));
        }
    }
    if !lower_bounds.is_empty() {
        notes.push(format!(
            "A review trains nothing, so the scores of these operators are lower bounds until the next `augment`: {}.",
            lower_bounds.join(", ")
        ));
    }
    notes
}
