//! The judges' side of the pre-training family: statistical kills, and the scores of operators.

use std::collections::HashMap;

use super::{OperatorPlan, Plan};
use crate::Result;
use crate::report::{Family, FamilyScores, MutantReport, OperatorReport, Role};
use crate::run::context::Context;
use crate::run::instances::{Instances, Judges, Program};
use crate::score::bisection::{bisected_score, listed_score, mean_score};
use crate::score::{Comparison, Tests, Verdict};
use crate::search::{Find, as_tests};

/// The images that a verdict is given on.
#[derive(Clone, Copy)]
enum Evidence<'a> {
    Training,
    /// The original tests and these.
    Tests(&'a [Find]),
}

/// How many images each judge of a program gets right.
#[derive(Clone)]
struct Record {
    on_tests: Vec<usize>,
    on_training: Option<Vec<usize>>,
    diverged: bool,
}

pub struct Court<'a> {
    context: &'a Context<'a>,
    instances: &'a Instances<'a>,
    plan: &'a Plan,
    /// By program id, for those whose judges have been trained.
    records: HashMap<String, Record>,
    /// The healthy judges' accuracies on the set that is being judged.
    healthy: Vec<f64>,
}

pub struct Ruling {
    pub operators: Vec<OperatorReport>,
    /// Each mutant whose judges were trained, with the new images on which at least half of them fail.
    pub mutants: Vec<(MutantReport, Vec<usize>)>,
    pub scores: FamilyScores,
}

/// What one set of images kills of one operator's mutants.
#[derive(Clone)]
enum Killed {
    From(Option<usize>),
    Each(Vec<bool>),
}

impl Killed {
    fn includes(&self, at: usize) -> bool {
        match self {
            Self::From(mildest) => mildest.is_some_and(|mildest| at >= mildest),
            Self::Each(killed) => killed[at],
        }
    }

    fn mildest(&self) -> Option<usize> {
        if let Self::From(mildest) = self { *mildest } else { None }
    }
}

impl<'a> Court<'a> {
    pub fn new(context: &'a Context, instances: &'a Instances, plan: &'a Plan) -> Self {
        Self { context, instances, plan, records: HashMap::new(), healthy: Vec::new() }
    }

    /// Bisects with the training set, the tests and the enlarged set.
    pub fn judge(&mut self, images: &[Find], targets: &[String]) -> Result<Ruling> {
        let killable = self.kills(Evidence::Training, true)?;
        let (before, after) = (self.kills(Evidence::Tests(&[]), true)?, self.kills(Evidence::Tests(images), true)?);
        let mut operators = Vec::new();
        let mut heard = Vec::new();
        for (nth, operator) in self.plan.operators.iter().enumerate() {
            let mildest = |killed: &Killed| killed.mildest().map(|at| operator.programs[at].id().to_owned());
            operators.push(OperatorReport {
                operator: operator.id.clone(),
                before: self.operator_score(operator, &before[nth], &killable[nth]),
                after: self.operator_score(operator, &after[nth], &killable[nth]),
                mildest_by_training: mildest(&killable[nth]),
                mildest_before: mildest(&before[nth]),
                mildest_after: mildest(&after[nth]),
            });
            let is_heard = |program: &Program| {
                self.records.contains_key(program.id()) || targets.iter().any(|target| target == program.id())
            };
            heard.extend(
                operator
                    .programs
                    .iter()
                    .enumerate()
                    .filter(|(_, program)| is_heard(program))
                    .map(|(at, program)| (operator, program, killable[nth].includes(at))),
            );
        }

        let healthy_before = self.accuracies(&Program::Healthy, Evidence::Tests(&[]))?;
        let healthy_after = self.accuracies(&Program::Healthy, Evidence::Tests(images))?;
        let mut mutants = Vec::new();
        for (operator, program, is_killable) in heard {
            let record = self.record(program)?;
            let answers = self.instances.judges(program)?.answers(self.context, Tests::Framed(&as_tests(images)))?;
            let evidence = [
                self.compare(&healthy_before, &self.enlarged(&record.on_tests, &[])),
                self.compare(&healthy_after, &self.enlarged(&record.on_tests, &answers)),
            ];
            let role = if targets.iter().any(|target| target == program.id()) { Role::Targeted } else { Role::HeldOut };
            let mut report = report(program.id(), &operator.id, role, evidence);
            if record.diverged || !is_killable {
                [report.before, report.after] =
                    [if record.diverged { Verdict::Trivial } else { Verdict::Equivalent }; 2];
            }
            if let Program::Mutated(configuration) = program {
                report.layer = configuration.layer().map(str::to_owned);
            }
            let exposing = (0..images.len())
                .filter(|&image| 2 * answers.iter().filter(|answers| !answers[image]).count() >= answers.len());
            mutants.push((report, exposing.collect()));
        }
        let [before, after] = [|report: &OperatorReport| report.before, |report: &OperatorReport| report.after]
            .map(|score| mean_score(operators.iter().map(score)));
        Ok(Ruling { operators, mutants, scores: FamilyScores { before, after, ..FamilyScores::default() } })
    }

    /// The score if `images` were added instead. It trains nothing: where bisection asks about an
    /// untrained mutant, the answer is taken to be a kill, which can only favour the baseline.
    pub fn baseline_score(&mut self, images: &[Find]) -> Result<Option<f64>> {
        let (killable, killed) = (self.kills(Evidence::Training, true)?, self.kills(Evidence::Tests(images), false)?);
        Ok(mean_score(
            self.plan
                .operators
                .iter()
                .enumerate()
                .map(|(nth, operator)| self.operator_score(operator, &killed[nth], &killable[nth])),
        ))
    }

    /// The verdicts on a placebo, without and with the images that were found against it.
    pub fn judge_placebo(&mut self, nth: usize, judges: &Judges, images: &[Find]) -> Result<MutantReport> {
        let on_tests = right_counts(&judges.answers(self.context, Tests::Set(&self.context.tests))?);
        let mut evidence = Vec::new();
        for images in [&[], images] {
            let (healthy, answers) = (
                self.accuracies(&Program::Healthy, Evidence::Tests(images))?,
                judges.answers(self.context, Tests::Framed(&as_tests(images)))?,
            );
            evidence.push(self.compare(&healthy, &self.enlarged(&on_tests, &answers)));
        }
        Ok(report(&format!("retrained-placebo-{}", nth + 1), "placebo", Role::Placebo, [evidence[0], evidence[1]]))
    }

    fn kills(&mut self, evidence: Evidence, may_train: bool) -> Result<Vec<Killed>> {
        // Without a training set, every mutant counts as killable.
        let is_assumed = matches!(evidence, Evidence::Training) && self.context.train.is_none();
        if !is_assumed {
            self.healthy = self.accuracies(&Program::Healthy, evidence)?;
        }
        let plan = self.plan;
        let mut is_killed = |program: &Program| {
            if is_assumed || !(may_train || self.records.contains_key(program.id())) {
                return Ok(true);
            }
            let accuracies = self.accuracies(program, evidence)?;
            Ok(self.compare(&self.healthy, &accuracies).killed())
        };
        let kills = |operator: &OperatorPlan| match operator.grid {
            Some(_) => operator.mildest_killed(&mut is_killed).map(Killed::From),
            None => operator.programs.iter().map(&mut is_killed).collect::<Result<_>>().map(Killed::Each),
        };
        plan.operators.iter().map(kills).collect()
    }

    fn operator_score(&self, operator: &OperatorPlan, killed: &Killed, killable: &Killed) -> Option<f64> {
        let counts = |at: usize| {
            killable.includes(at) && self.records.get(operator.programs[at].id()).is_some_and(|record| !record.diverged)
        };
        match &operator.grid {
            Some(values) => bisected_score(values, killed.mildest(), killable.mildest()),
            None => listed_score((0..operator.programs.len()).map(|at| (killed.includes(at), counts(at)))),
        }
    }

    fn record(&mut self, program: &Program) -> Result<Record> {
        if let Some(record) = self.records.get(program.id()) {
            return Ok(record.clone());
        }
        let judges = self.instances.judges(program)?;
        let on_tests = right_counts(&judges.answers(self.context, Tests::Set(&self.context.tests))?);
        let record = Record { on_tests, on_training: None, diverged: judges.mostly_diverged() };
        self.records.insert(program.id().into(), record.clone());
        Ok(record)
    }

    fn accuracies(&mut self, program: &Program, evidence: Evidence) -> Result<Vec<f64>> {
        let mut record = self.record(program)?;
        let answers = |tests| self.instances.judges(program)?.answers(self.context, tests);
        match (evidence, &self.context.train) {
            (Evidence::Training, Some(train)) => {
                let counts = record
                    .on_training
                    .take()
                    .map_or_else(|| answers(Tests::Set(train)).map(|answers| right_counts(&answers)), Ok)?;
                self.records.insert(program.id().into(), Record { on_training: Some(counts.clone()), ..record });
                Ok(counts.iter().map(|&count| count as f64 / train.len() as f64).collect())
            }
            (Evidence::Tests(images), _) if !images.is_empty() => {
                Ok(self.enlarged(&record.on_tests, &answers(Tests::Framed(&as_tests(images)))?))
            }
            _ => Ok(self.enlarged(&record.on_tests, &[])),
        }
    }

    /// Each judge's accuracy on the original tests together with the images that it has `answers` for.
    fn enlarged(&self, on_tests: &[usize], answers: &[Vec<bool>]) -> Vec<f64> {
        let (extra, total) = (right_counts(answers), self.context.tests.len() + answers.first().map_or(0, Vec::len));
        on_tests
            .iter()
            .enumerate()
            .map(|(judge, count)| (count + extra.get(judge).unwrap_or(&0)) as f64 / total as f64)
            .collect()
    }

    fn compare(&self, healthy: &[f64], mutant: &[f64]) -> Comparison {
        self.context.settings.kill_test.unwrap_or_default().compare(healthy, mutant)
    }
}

fn right_counts(answers: &[Vec<bool>]) -> Vec<usize> {
    answers.iter().map(|answers| answers.iter().filter(|&&right| right).count()).collect()
}

fn report(id: &str, operator: &str, role: Role, evidence: [Comparison; 2]) -> MutantReport {
    let [before, after] = evidence.map(|evidence| if evidence.killed() { Verdict::Killed } else { Verdict::Survived });
    MutantReport {
        after,
        evidence_before: Some(evidence[0]),
        evidence_after: Some(evidence[1]),
        ..MutantReport::new(id, Family::PreTraining, operator, role, before)
    }
}
