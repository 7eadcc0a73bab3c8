//! The judges' side of the pre-training family: statistical kills, and the scores of operators.

use std::collections::hash_map::{Entry, HashMap};

use mutaug_datasets::Label;

use super::{OperatorPlan, Plan};
use crate::Result;
use crate::report::{Family, FamilyScores, MutantReport, OperatorReport, Role};
use crate::run::context::Context;
use crate::run::instances::{Instances, Judges, Program};
use crate::score::bisection::{bisected_score, listed_score, mean_score};
use crate::score::{Comparison, Tests, Verdict, share};
use crate::search::Find;

/// The images that a verdict is given on.
#[derive(Clone, Copy)]
enum Evidence<'a> {
    Training,
    /// The original tests and these exhibits.
    Tests(&'a [usize]),
}

/// What to make of a mutant whose judges have not been trained, when bisection asks about it.
#[derive(Clone, Copy, PartialEq)]
enum Untrained {
    Train,
    Killed,
    Survived,
}

/// How many images each judge of a program gets right.
struct Record {
    on_tests: Vec<usize>,
    on_training: Option<Vec<usize>>,
    /// For each exhibit that they have seen, whether each judge is right on it.
    on_exhibits: HashMap<usize, Vec<bool>>,
    diverged: bool,
}

pub struct Court<'a> {
    context: &'a Context<'a>,
    instances: &'a Instances<'a>,
    plan: &'a Plan,
    /// By program id, for those whose judges have been trained.
    records: HashMap<String, Record>,
    /// Every generated image that has been put before the judges, as they see it.
    exhibits: Vec<(Vec<u8>, Label)>,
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
        Self { context, instances, plan, records: HashMap::new(), exhibits: Vec::new() }
    }

    /// Bisects with the training set, the tests and the enlarged set.
    pub fn judge(&mut self, images: &[Find], targets: &[String]) -> Result<Ruling> {
        let exhibits = self.admit(images);
        let sets = [Evidence::Tests(&[]), Evidence::Tests(&exhibits)];
        let killable = self.kills(Evidence::Training, Untrained::Train)?;
        let (before, after) = (self.kills(sets[0], Untrained::Train)?, self.kills(sets[1], Untrained::Train)?);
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

        let mut mutants = Vec::new();
        for (operator, program, is_killable) in heard {
            let evidence = [self.weigh(program, sets[0])?, self.weigh(program, sets[1])?];
            let record = &self.records[program.id()];
            let role = if targets.iter().any(|target| target == program.id()) { Role::Targeted } else { Role::HeldOut };
            let mut report = report(program.id(), &operator.id, role, evidence);
            if record.diverged || !is_killable {
                [report.before, report.after] =
                    [if record.diverged { Verdict::Trivial } else { Verdict::Equivalent }; 2];
            }
            if let Program::Mutated(configuration) = program {
                report.layer = configuration.layer().map(str::to_owned);
            }
            let exposing = (0..images.len()).filter(|&image| {
                share(record.on_exhibits[&exhibits[image]].iter().copied()).is_some_and(|right| right <= 0.5)
            });
            mutants.push((report, exposing.collect()));
        }
        let [before, after] = [|report: &OperatorReport| report.before, |report: &OperatorReport| report.after]
            .map(|score| mean_score(operators.iter().map(score)));
        Ok(Ruling { operators, mutants, scores: FamilyScores { before, after, ..FamilyScores::default() } })
    }

    /// The score if `images` were added instead. It trains nothing: where bisection asks about an
    /// untrained mutant, the answer is taken to be a kill, which can only favour the baseline.
    pub fn baseline_score(&mut self, images: &[Find]) -> Result<Option<f64>> {
        let exhibits = self.admit(images);
        self.score(&exhibits, Untrained::Killed)
    }

    /// The score with `images` added, training whatever bisection asks about.
    pub fn score_with(&mut self, images: &[Find]) -> Result<Option<f64>> {
        let exhibits = self.admit(images);
        self.score(&exhibits, Untrained::Train)
    }

    /// Whether the training set kills `program`, or none was given, and whether the tests do with `images` added.
    pub fn verdicts_on(&mut self, program: &Program, images: &[Find]) -> Result<[bool; 2]> {
        let exhibits = self.admit(images);
        let is_killable = self.context.train.is_none() || self.weigh(program, Evidence::Training)?.killed();
        Ok([is_killable, self.weigh(program, Evidence::Tests(&exhibits))?.killed()])
    }

    /// The score after each of the `images` in turn. It trains nothing, and takes untrained mutants to survive.
    pub fn curve(&mut self, images: &[Find]) -> Result<Vec<f64>> {
        let exhibits = self.admit(images);
        // From the longest on, so that each judge is loaded once.
        let scores = (1..=images.len())
            .rev()
            .filter_map(|count| self.score(&exhibits[..count], Untrained::Survived).transpose());
        Ok(scores.collect::<Result<Vec<f64>>>()?.into_iter().rev().collect())
    }

    /// The verdicts on a placebo, without and with the images that were found against it.
    pub fn judge_placebo(&mut self, nth: usize, judges: &Judges, images: &[Find]) -> Result<MutantReport> {
        let (id, exhibits) = (format!("retrained-placebo-{}", nth + 1), self.admit(images));
        let mut record = Record::new(self.context, judges)?;
        record.see(self.context, judges, &self.exhibits, &exhibits)?;
        let mut weigh = |exhibits| -> Result<Comparison> {
            let healthy = self.accuracies(&Program::Healthy, Evidence::Tests(exhibits))?;
            Ok(self.compare(&healthy, &record.accuracies(self.context, exhibits)))
        };
        Ok(report(&id, "placebo", Role::Placebo, [weigh(&[])?, weigh(&exhibits)?]))
    }

    /// The positions of `images` among the exhibits.
    fn admit(&mut self, images: &[Find]) -> Vec<usize> {
        let position = |image: &Find| {
            let known =
                self.exhibits.iter().position(|(pixels, label)| *label == image.label && *pixels == image.framed);
            known.unwrap_or_else(|| {
                self.exhibits.push((image.framed.clone(), image.label));
                self.exhibits.len() - 1
            })
        };
        images.iter().map(position).collect()
    }

    fn score(&mut self, exhibits: &[usize], untrained: Untrained) -> Result<Option<f64>> {
        let killable = self.kills(Evidence::Training, Untrained::Train)?;
        let killed = self.kills(Evidence::Tests(exhibits), untrained)?;
        let operators = self.plan.operators.iter().enumerate();
        Ok(mean_score(operators.map(|(nth, operator)| self.operator_score(operator, &killed[nth], &killable[nth]))))
    }

    fn kills(&mut self, evidence: Evidence, untrained: Untrained) -> Result<Vec<Killed>> {
        let plan = self.plan;
        let mut is_killed = |program: &Program| match evidence {
            // Without a training set, every mutant counts as killable.
            Evidence::Training if self.context.train.is_none() => Ok(true),
            _ if untrained != Untrained::Train && !self.records.contains_key(program.id()) => {
                Ok(untrained == Untrained::Killed)
            }
            _ => self.weigh(program, evidence).map(|comparison| comparison.killed()),
        };
        let kills = |operator: &OperatorPlan| match operator.grid {
            Some(_) => operator.mildest_killed(&mut is_killed).map(Killed::From),
            None => operator.programs.iter().map(&mut is_killed).collect::<Result<_>>().map(Killed::Each),
        };
        plan.operators.iter().map(kills).collect()
    }

    fn weigh(&mut self, program: &Program, evidence: Evidence) -> Result<Comparison> {
        let (healthy, mutant) = (self.accuracies(&Program::Healthy, evidence)?, self.accuracies(program, evidence)?);
        Ok(self.compare(&healthy, &mutant))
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

    fn accuracies(&mut self, program: &Program, evidence: Evidence) -> Result<Vec<f64>> {
        let (context, judges) = (self.context, || self.instances.judges(program));
        let record = match self.records.entry(program.id().into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Record::new(context, &judges()?)?),
        };
        match (evidence, &context.train) {
            (Evidence::Tests(exhibits), _) => {
                if exhibits.iter().any(|exhibit| !record.on_exhibits.contains_key(exhibit)) {
                    record.see(context, &judges()?, &self.exhibits, exhibits)?;
                }
                Ok(record.accuracies(context, exhibits))
            }
            (Evidence::Training, None) => Ok(Vec::new()),
            (Evidence::Training, Some(train)) => {
                if record.on_training.is_none() {
                    record.on_training = Some(right_counts(&judges()?.answers(context, Tests::Set(train))?));
                }
                Ok(record.on_training.iter().flatten().map(|&count| count as f64 / train.len() as f64).collect())
            }
        }
    }

    fn compare(&self, healthy: &[f64], mutant: &[f64]) -> Comparison {
        self.context.settings.kill_test.unwrap_or_default().compare(healthy, mutant)
    }
}

impl Record {
    fn new(context: &Context, judges: &Judges) -> Result<Self> {
        let on_tests = right_counts(&judges.answers(context, Tests::Set(&context.tests))?);
        Ok(Self { on_tests, on_training: None, on_exhibits: HashMap::new(), diverged: judges.mostly_diverged() })
    }

    /// Notes the judges' answers on the `wanted` ones among `all` exhibits.
    fn see(&mut self, context: &Context, judges: &Judges, all: &[(Vec<u8>, Label)], wanted: &[usize]) -> Result<()> {
        let tests: Vec<(&[u8], Label)> = wanted.iter().map(|&at| (&all[at].0[..], all[at].1)).collect();
        let answers = judges.answers(context, Tests::Framed(&tests))?;
        let by_judge = |nth: usize| answers.iter().map(|answers| answers[nth]).collect();
        self.on_exhibits.extend(wanted.iter().enumerate().map(|(nth, &exhibit)| (exhibit, by_judge(nth))));
        Ok(())
    }

    /// Each judge's accuracy on the original tests together with `exhibits` that it has seen.
    fn accuracies(&self, context: &Context, exhibits: &[usize]) -> Vec<f64> {
        let mut counts = self.on_tests.clone();
        for exhibit in exhibits {
            counts.iter_mut().zip(&self.on_exhibits[exhibit]).for_each(|(count, &right)| *count += usize::from(right));
        }
        counts.iter().map(|&count| count as f64 / (context.tests.len() + exhibits.len()) as f64).collect()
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
