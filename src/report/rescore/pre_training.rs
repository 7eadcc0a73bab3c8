//! The verdicts and scores of pre-training mutants with the new images.

use super::{Selection, credit_killers};
use crate::family::{Family, Grid, Judge, OperatorReport, Outcomes};
use crate::mutate::Role;
use crate::report::Report;
use crate::stats::{
    Comparison, KillTest, KilledBy, Verdict, bisected_score, listed_score, mean_score,
};

/// The statistical kill on the original tests together with some images.
#[derive(Clone, Copy)]
struct KillLookup<'a> {
    outcomes: &'a Outcomes,
    test: KillTest,
    original_tests: usize,
    /// Positions in the outcomes.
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
    if report.scores.pre_training.is_none() {
        return Vec::new();
    }
    let lookup = KillLookup {
        outcomes: selection.outcomes,
        test,
        original_tests: report.tests.original,
        images: &selection.images,
    };
    for position in 0..report.mutants.len() {
        rescore_mutant(report, position, lookup);
    }

    let mut lower_bounds = Vec::new();
    for position in 0..report.operators.len() {
        let found = lookup.score(report, &report.operators[position]);
        let operator = &mut report.operators[position];
        operator.after = found.score;
        operator.mildest_after = found.mildest_killed;
        if !found.is_exact {
            lower_bounds.push(operator.operator.clone());
        }
    }
    rescore_placebos(report, lookup);
    let curve = lookup.curve(report);
    if let Some(search) = &mut report.search {
        search.pre_training_curve = curve;
    }
    if let Some(scores) = &mut report.scores.pre_training {
        scores.after = mean_score(report.operators.iter().map(|operator| operator.after));
    }
    notes(report, &lower_bounds)
}

/// Placebos whose answers are not stored keep their count.
fn rescore_placebos(report: &mut Report, lookup: KillLookup) {
    let placebos = report
        .mutants
        .iter()
        .filter(|mutant| mutant.role == Role::Placebo);
    let kills = Vec::from_iter(placebos.filter_map(|placebo| lookup.kills(&placebo.id)));
    if let Some(scores) = report
        .scores
        .pre_training
        .as_mut()
        .filter(|_| !kills.is_empty())
    {
        let has_images = !lookup.images.is_empty();
        scores.placebos_killed = kills
            .into_iter()
            .filter(|&kills| kills && has_images)
            .count();
    }
}

fn rescore_mutant(report: &mut Report, position: usize, lookup: KillLookup) {
    let mutant = &mut report.mutants[position];
    if mutant.family != Family::PreTraining {
        return;
    }
    let Some(judges) = lookup.outcomes.mutant_judges.get(&mutant.id) else {
        return;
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
    // No single image kills such a mutant. One is credited if at least half of the judges fail it.
    let mut killers = Vec::new();
    for (image, &judged) in lookup.images.iter().enumerate() {
        let failing = judges.iter().filter(|judge| judge.fails(judged)).count();
        if 2 * failing >= judges.len() {
            killers.push(image);
        }
    }
    credit_killers(report, position, &killers);
}

impl KillLookup<'_> {
    fn compare(self, judges: &[Judge]) -> Comparison {
        let healthy = self.accuracies(&self.outcomes.healthy_judges);
        self.test.compare(&healthy, &self.accuracies(judges))
    }

    fn accuracies(self, judges: &[Judge]) -> Vec<f64> {
        let total = self.original_tests + self.images.len();
        let mut accuracies = Vec::new();
        for judge in judges {
            let passed_images = self.images.iter().filter(|&&image| !judge.fails(image));
            let passed = judge.passed_tests + passed_images.count();
            accuracies.push(passed as f64 / total as f64);
        }
        accuracies
    }

    /// Nothing if the run did not train all judges of the mutant.
    fn kills(self, mutant: &str) -> Option<bool> {
        let judges = self.outcomes.mutant_judges.get(mutant)?;
        Some(self.compare(judges).killed())
    }

    fn score(self, report: &Report, operator: &OperatorReport) -> OperatorScore {
        if let Some(grid) = self.outcomes.grids.get(&operator.operator) {
            return self.bisected_score(operator, grid);
        }
        let verdicts = report
            .of(Family::PreTraining)
            .filter(|mutant| mutant.operator == operator.operator)
            .map(|mutant| KilledBy {
                tests: self.kills(&mutant.id) == Some(true),
                training: mutant.before.counts(),
            });
        OperatorScore {
            score: listed_score(verdicts),
            mildest_killed: None,
            is_exact: true,
        }
    }

    /// Moves the result of the run's bisection to the nearest mutant that these images kill, among
    /// those that were trained.
    fn bisected_score(self, operator: &OperatorReport, grid: &Grid) -> OperatorScore {
        let count = grid.mutants.len();
        let by_training = grid.position(operator.mildest_by_training.as_deref());
        let kills = |position: usize| match by_training {
            Some(mildest) if position >= mildest => self.kills(&grid.mutants[position].id),
            _ => Some(false),
        };
        let start = if self.images.is_empty() {
            &operator.mildest_before
        } else {
            &grid.mildest_killed
        };
        let mut mildest = grid.position(start.as_deref()).unwrap_or(count);
        while mildest < count && kills(mildest) != Some(true) {
            mildest += 1;
        }
        while mildest > 0 && kills(mildest - 1) == Some(true) {
            mildest -= 1;
        }
        let by_tests = (mildest < count).then_some(mildest);
        let parameters: Vec<f64> = grid.mutants.iter().map(|point| point.parameter).collect();
        OperatorScore {
            score: bisected_score(&parameters, by_tests, by_training),
            mildest_killed: grid.mutants.get(mildest).map(|point| point.id.clone()),
            is_exact: mildest == 0 || kills(mildest - 1).is_some(),
        }
    }

    /// The score after each image. Up to the first image that a review dropped, it is the run's
    /// own.
    fn curve(self, report: &Report) -> Vec<f64> {
        let of_run = &self.outcomes.pre_training_curve;
        if self.images.iter().copied().eq(0..self.outcomes.scored) {
            return of_run.clone();
        }
        let unchanged = (0..self.images.len())
            .take_while(|&position| self.images[position] == position)
            .count();
        // The last point is always looked up, so that it agrees with the score.
        let reused = unchanged.min(self.images.len().saturating_sub(1));
        let mut curve: Vec<f64> = of_run.iter().copied().take(reused).collect();
        for count in curve.len() + 1..=self.images.len() {
            let lookup = Self {
                images: &self.images[..count],
                ..self
            };
            let operators = report.operators.iter();
            let scores = operators.map(|operator| lookup.score(report, operator).score);
            curve.extend(mean_score(scores));
        }
        curve
    }
}

fn notes(report: &Report, lower_bounds: &[String]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut unstable: Vec<&str> = Vec::new();
    for mutant in report.of(Family::PreTraining) {
        if let Some(evidence) = mutant.evidence_after
            && mutant.after == Verdict::Killed
            && !evidence.is_stable()
        {
            unstable.push(&mutant.id);
        }
    }
    if !unstable.is_empty() {
        notes.push(format!(
            "These kills have a power under 0.8, so other instances may not repeat them: {}.",
            unstable.join(", ")
        ));
    }
    for mutant in report.of(Family::PreTraining) {
        if mutant.before == Verdict::Killed && mutant.after == Verdict::Survived {
            notes.push(format!(
                "The original tests kill {}, but the enlarged set does not: the new images add \
                 more spread than effect.",
                mutant.id
            ));
        }
    }
    if !lower_bounds.is_empty() {
        notes.push(format!(
            "A review trains nothing, so the scores of these operators are lower bounds until the \
             next `augment`: {}.",
            lower_bounds.join(", ")
        ));
    }
    notes
}
