//! The judges' side of the family: which mutants a set of images kills, and the operators' scores.
//!
//! An operator's score is the part of what the training set kills that the tests kill too.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::kill_test::{BeforeAndAfter, ImageId, Sample, SequentialKillTest};
use super::plan::{OperatorPlan, Plan};
use crate::Result;
use crate::family::context::Context;
use crate::family::gate::{CaughtFrom, GatedSet};
use crate::family::instances::{Judges, Program};
use crate::family::outcomes::{Grid, GridPoint, Judge, Outcomes};
use crate::family::results::{Family, FamilyScores, MutantReport, OperatorReport};
use crate::family::{Evaluation, Evidence, Survivor};
use crate::mutate::Role;
use crate::search::GeneratedTest;
use crate::stats::{
    Comparison, Confirm, KilledBy, Reading, Verdict, bisected_score, listed_score, mean_score,
    mildest_killed,
};

/// What to do when bisection asks about a mutant that has too few trained judges for a verdict.
#[derive(Clone, Copy, PartialEq)]
pub enum Untrained {
    Train,
    AssumeKilled,
    AssumeSurvived,
}

/// What one set of images kills of one operator's mutants.
enum Killed {
    /// Of a bisected operator, all from this position on, if any.
    From(Option<usize>),
    Each(Vec<bool>),
}

impl Killed {
    fn includes(&self, position: usize) -> bool {
        match self {
            Self::From(mildest) => mildest.is_some_and(|mildest| position >= mildest),
            Self::Each(killed) => killed[position],
        }
    }

    fn mildest(&self) -> Option<usize> {
        match self {
            Self::From(mildest) => *mildest,
            Self::Each(_) => None,
        }
    }

    fn mildest_id(&self, operator: &OperatorPlan) -> Option<String> {
        Some(operator.programs[self.mildest()?].id().into())
    }
}

pub struct Evaluator<'a> {
    kill_test: SequentialKillTest<'a>,
    plan: Rc<Plan>,
    has_training_set: bool,
    /// What the training set kills of each operator. It is filled in on first use.
    killable: Vec<Killed>,
}

impl<'a> Evaluator<'a> {
    pub fn new(context: &Context, kill_test: SequentialKillTest<'a>, plan: Rc<Plan>) -> Self {
        Self {
            kill_test,
            plan,
            has_training_set: context.inputs.train.is_some(),
            killable: Vec::new(),
        }
    }

    /// The verdict of all judges of `program`.
    pub fn kills(&mut self, program: &Program, evidence: Evidence) -> Result<bool> {
        let comparison = match evidence {
            // Without a training set, every mutant counts as killable.
            Evidence::TrainingSet if !self.has_training_set => return Ok(true),
            Evidence::TrainingSet => self.kill_test.compare(program, Sample::TrainingSet)?,
            Evidence::TestsWith(images) => {
                let images = self.kill_test.register(images);
                self.kill_test
                    .compare(program, Sample::TestsWith(&images))?
            }
        };
        Ok(comparison.killed())
    }

    /// Bisects with the training set, the tests and the enlarged set. It reports the mutants whose
    /// judges have all been trained.
    pub fn evaluate(
        &mut self,
        images: &[GeneratedTest],
        targets: &[Survivor],
    ) -> Result<Evaluation> {
        let plan = self.plan.clone();
        let images = self.kill_test.register(images);
        let before = self.killed_with(&[], Untrained::Train)?;
        let after = self.killed_with(&images, Untrained::Train)?;

        let mut operators = Vec::new();
        let mut mutants = Vec::new();
        for (index, operator) in plan.operators.iter().enumerate() {
            operators.push(OperatorReport {
                operator: operator.id.clone(),
                before: self.operator_score(index, &before[index]),
                after: self.operator_score(index, &after[index]),
                mildest_by_training: self.killable[index].mildest_id(operator),
                mildest_before: before[index].mildest_id(operator),
                mildest_after: after[index].mildest_id(operator),
                mildest_caught: None,
            });
            for (position, program) in operator.programs.iter().enumerate() {
                if !self.kill_test.has_all_judges(program) {
                    continue;
                }
                let mut report = self.mutant_report(operator, program, &images)?;
                if targets.iter().any(|target| target.id == program.id()) {
                    report.role = Role::Targeted;
                }
                if let Some(verdict) = self.reason_not_to_count(index, position) {
                    report.before = verdict;
                    report.after = verdict;
                }
                mutants.push(report);
            }
        }
        Ok(Evaluation {
            scores: FamilyScores {
                before: mean_score(operators.iter().map(|operator| operator.before)),
                after: mean_score(operators.iter().map(|operator| operator.after)),
                ..FamilyScores::default()
            },
            mutants,
            layers: Vec::new(),
            operators,
            not_applicable: plan.not_applicable.clone(),
            responses: BTreeMap::new(),
        })
    }

    /// Trains the mutants that show from which strength on `verify` catches each fault, without and
    /// with the `images`.
    pub fn bisect_by_gate(&mut self, context: &Context, images: &[GeneratedTest]) -> Result<()> {
        let plan = self.plan.clone();
        let ids = self.kill_test.register(images);
        // The mutants that these train may move the result, so they come first.
        self.killed_with(&[], Untrained::Train)?;
        self.killed_with(&ids, Untrained::Train)?;

        let targets = images.iter().map(|image| image.origin.target.as_deref());
        let operators = Vec::from_iter(targets.map(|target| plan.operator_of(target?)));
        let original = context.tests().len();
        let set = GatedSet {
            original,
            model_failures: original - context.predictions.right_count(),
            images: &Vec::from_iter(0..images.len()),
            operators: &operators,
        };
        for operator in &plan.operators {
            while operator.grid.is_some()
                && let Some(program) = self.next_for_gate(operator, set, &ids)?
            {
                self.kill_test.compare(program, Sample::TestsWith(&ids))?;
            }
        }
        Ok(())
    }

    /// The untrained mutant that would say the most about where the gate begins to catch them.
    fn next_for_gate<'p>(
        &mut self,
        operator: &'p OperatorPlan,
        set: GatedSet,
        images: &[ImageId],
    ) -> Result<Option<&'p Program>> {
        let healthy = self.kill_test.outcomes(&Program::Healthy, images)?;
        if set.share_failed(&healthy, &healthy).is_none() {
            return Ok(None);
        }
        for set in [set.without_images(), set] {
            let mut shares = Vec::new();
            for program in &operator.programs {
                shares.push(match self.kill_test.has_all_judges(program) {
                    true => set.share_failed(&healthy, &self.kill_test.outcomes(program, images)?),
                    false => None,
                });
            }
            if let CaughtFrom::Needs(position) = CaughtFrom::of(&shares) {
                return Ok(Some(&operator.programs[position]));
            }
        }
        Ok(None)
    }

    /// Enters in `outcomes` the grids of the `operators`, and what the judges of the `mutants` make
    /// of the `images`.
    pub fn record_outcomes(
        &mut self,
        mutants: &[MutantReport],
        operators: &[OperatorReport],
        images: &[GeneratedTest],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let images = self.kill_test.register(images);
        for (operator, reported) in self.plan.operators.iter().zip(operators) {
            for program in &operator.programs {
                if mutants.iter().any(|mutant| mutant.id == program.id()) {
                    let judges = self.kill_test.outcomes(program, &images)?;
                    outcomes.mutant_judges.insert(program.id().into(), judges);
                }
            }
            if let Some(parameters) = &operator.grid {
                let grid = Grid {
                    mutants: grid_points(&operator.programs, parameters),
                    mildest_killed: reported.mildest_after.clone(),
                };
                outcomes.grids.insert(operator.id.clone(), grid);
            }
        }
        Ok(())
    }

    /// The mean score of the operators with `images` added to the tests.
    pub fn score(&mut self, images: &[GeneratedTest], untrained: Untrained) -> Result<Option<f64>> {
        let images = self.kill_test.register(images);
        self.score_with(&images, untrained)
    }

    /// The score after each of the `images` in turn. It trains nothing, so it is a lower bound.
    pub fn curve(&mut self, images: &[GeneratedTest]) -> Result<Vec<f64>> {
        let images = self.kill_test.register(images);
        let mut curve = Vec::new();
        // The longest list goes first, so that each judge is loaded once.
        for count in (1..=images.len()).rev() {
            curve.extend(self.score_with(&images[..count], Untrained::AssumeSurvived)?);
        }
        curve.reverse();
        Ok(curve)
    }

    /// The verdicts on a placebo, without and with the `images` that were found against it.
    pub fn placebo_report(
        &mut self,
        id: &str,
        judges: &Judges,
        images: &[GeneratedTest],
    ) -> Result<(MutantReport, Vec<Judge>)> {
        let images = self.kill_test.register(images);
        let (comparisons, judges) = self.kill_test.compare_placebo(judges, &images)?;
        Ok((report(id, "placebo", Role::Placebo, comparisons), judges))
    }

    fn mutant_report(
        &mut self,
        operator: &OperatorPlan,
        program: &Program,
        images: &[ImageId],
    ) -> Result<MutantReport> {
        let comparisons = BeforeAndAfter {
            before: self.kill_test.compare(program, Sample::TestsWith(&[]))?,
            after: self.kill_test.compare(program, Sample::TestsWith(images))?,
        };
        let mut report = report(program.id(), &operator.id, Role::HeldOut, comparisons);
        if let Program::Mutated(configuration) = program {
            report.layer = configuration.layer().map(str::to_owned);
        }
        Ok(report)
    }

    /// Why the mutant at `position` of an operator is in no score, if it is not.
    fn reason_not_to_count(&self, operator: usize, position: usize) -> Option<Verdict> {
        let program = &self.plan.operators[operator].programs[position];
        if self.kill_test.has_mostly_diverged(program) {
            Some(Verdict::Trivial)
        } else if !self.killable[operator].includes(position) {
            Some(Verdict::Equivalent)
        } else {
            None
        }
    }

    fn score_with(&mut self, images: &[ImageId], untrained: Untrained) -> Result<Option<f64>> {
        let killed = self.killed_with(images, untrained)?;
        let scores = (0..killed.len()).map(|index| self.operator_score(index, &killed[index]));
        Ok(mean_score(scores))
    }

    fn operator_score(&self, index: usize, killed: &Killed) -> Option<f64> {
        let operator = &self.plan.operators[index];
        if let Some(parameters) = &operator.grid {
            return bisected_score(parameters, killed.mildest(), self.killable[index].mildest());
        }
        listed_score((0..operator.programs.len()).map(|position| KilledBy {
            tests: killed.includes(position),
            training: self.reason_not_to_count(index, position).is_none(),
        }))
    }

    /// What the tests and the `images` kill of each operator, among what the training set kills.
    fn killed_with(&mut self, images: &[ImageId], untrained: Untrained) -> Result<Vec<Killed>> {
        self.find_killable()?;
        let sample = Sample::TestsWith(images);
        let mut killed = Vec::new();
        for (operator, killable) in self.plan.operators.iter().zip(&self.killable) {
            let test = &mut self.kill_test;
            killed.push(find_killed(test, operator, killable, sample, untrained)?);
        }
        Ok(killed)
    }

    fn find_killable(&mut self) -> Result<()> {
        for operator in &self.plan.operators[self.killable.len()..] {
            let all = Killed::Each(vec![true; operator.programs.len()]);
            let killable = if self.has_training_set {
                let test = &mut self.kill_test;
                find_killed(test, operator, &all, Sample::TrainingSet, Untrained::Train)?
            } else {
                all
            };
            self.killable.push(killable);
        }
        Ok(())
    }
}

/// What the `sample` kills `among` the mutants of one operator.
fn find_killed(
    test: &mut SequentialKillTest,
    operator: &OperatorPlan,
    among: &Killed,
    sample: Sample,
    untrained: Untrained,
) -> Result<Killed> {
    let count = operator.programs.len();
    let mut read = |position: usize, must_be_sure: bool| {
        if !among.includes(position) {
            return Ok(Reading::Sure(false));
        }
        let program = &operator.programs[position];
        let is_killed = match untrained {
            Untrained::Train if !must_be_sure => return test.compare_early(program, sample),
            Untrained::Train => test.compare(program, sample)?.killed(),
            Untrained::AssumeKilled => test.known_verdict(program, sample)?.unwrap_or(true),
            Untrained::AssumeSurvived => test.known_verdict(program, sample)?.unwrap_or(false),
        };
        Ok(Reading::Sure(is_killed))
    };
    if operator.grid.is_some() {
        return mildest_killed(count, Confirm::Both, read).map(Killed::From);
    }
    let mut killed = Vec::new();
    for position in 0..count {
        killed.push(read(position, true)?.is_killed());
    }
    Ok(Killed::Each(killed))
}

fn grid_points(programs: &[Program], parameters: &[f64]) -> Vec<GridPoint> {
    programs
        .iter()
        .zip(parameters)
        .map(|(program, &parameter)| GridPoint {
            id: program.id().into(),
            parameter,
        })
        .collect()
}

fn report(id: &str, operator: &str, role: Role, comparisons: BeforeAndAfter) -> MutantReport {
    let BeforeAndAfter { before, after } = comparisons;
    MutantReport {
        after: verdict(after),
        evidence_before: Some(before),
        evidence_after: Some(after),
        ..MutantReport::new(id, Family::PreTraining, operator, role, verdict(before))
    }
}

fn verdict(comparison: Comparison) -> Verdict {
    if comparison.killed() {
        Verdict::Killed
    } else {
        Verdict::Survived
    }
}
