//! The judges' side of the pre-training family: statistical kills, and the scores of operators.

use super::hearings::{Evidence, Hearings};
use super::{OperatorPlan, Plan};
use crate::Result;
use crate::report::{Family, FamilyScores, MutantReport, OperatorReport, Report, Role};
use crate::run::context::Context;
use crate::run::instances::{Instances, Judges, Program};
use crate::run::outcomes::{Grid, GridPoint, Outcomes};
use crate::score::bisection::{Reading, bisected_score, listed_score, mean_score, mildest_killed};
use crate::score::{Comparison, Verdict};
use crate::search::Find;

/// What to make of a mutant that has too few trained judges for a verdict, when bisection asks about it.
#[derive(Clone, Copy, PartialEq)]
enum Untrained {
    Train,
    Killed,
    Survived,
}

pub struct Court<'a> {
    hearings: Hearings<'a>,
    plan: &'a Plan,
    /// What the training set kills of each operator, once that is known.
    killable: Vec<Killed>,
}

pub struct Ruling {
    pub operators: Vec<OperatorReport>,
    /// Those whose judges were all trained.
    pub mutants: Vec<MutantReport>,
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
        if let Self::From(mildest) = self {
            *mildest
        } else {
            None
        }
    }
}

impl<'a> Court<'a> {
    pub fn new(context: &'a Context, instances: &'a Instances, plan: &'a Plan) -> Self {
        Self {
            hearings: Hearings::new(context, instances),
            plan,
            killable: Vec::new(),
        }
    }

    /// Bisects with the training set, the tests and the enlarged set.
    pub fn judge(&mut self, images: &[Find], targets: &[String]) -> Result<Ruling> {
        let exhibits = self.hearings.admit(images);
        let is_target = |program: &Program| targets.iter().any(|target| target == program.id());
        for target in self
            .plan
            .operators
            .iter()
            .flat_map(|operator| &operator.programs)
            .filter(|program| is_target(program))
        {
            self.hearings.weigh(target, Evidence::Tests(&[]))?;
        }
        let (before, after) = (
            self.kills(&[], Untrained::Train)?,
            self.kills(&exhibits, Untrained::Train)?,
        );
        let (mut operators, mut mutants) = (Vec::new(), Vec::new());
        for (nth, operator) in self.plan.operators.iter().enumerate() {
            let mildest = |killed: &Killed| {
                killed
                    .mildest()
                    .map(|at| operator.programs[at].id().to_owned())
            };
            operators.push(OperatorReport {
                operator: operator.id.clone(),
                before: self.operator_score(nth, &before[nth]),
                after: self.operator_score(nth, &after[nth]),
                mildest_by_training: mildest(&self.killable[nth]),
                mildest_before: mildest(&before[nth]),
                mildest_after: mildest(&after[nth]),
            });
            for (at, program) in operator.programs.iter().enumerate() {
                if self.hearings.is_fully_heard(program) {
                    let role = if is_target(program) {
                        Role::Targeted
                    } else {
                        Role::HeldOut
                    };
                    mutants.push(self.verdicts(nth, at, role, &exhibits)?);
                }
            }
        }
        let [before, after] = [
            |report: &OperatorReport| report.before,
            |report: &OperatorReport| report.after,
        ]
        .map(|score| mean_score(operators.iter().map(score)));
        Ok(Ruling {
            operators,
            mutants,
            scores: FamilyScores {
                before,
                after,
                ..FamilyScores::default()
            },
        })
    }

    /// Enters the `report`'s operators in the `outcomes`, and what the judges of its mutants make of the `images`.
    pub fn record(
        &mut self,
        report: &Report,
        images: &[Find],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let exhibits = self.hearings.admit(images);
        for (operator, reported) in self.plan.operators.iter().zip(&report.operators) {
            for program in &operator.programs {
                if report
                    .of(Family::PreTraining)
                    .any(|mutant| mutant.id == program.id())
                {
                    outcomes.mutant_judges.insert(
                        program.id().into(),
                        self.hearings.outcomes(program, &exhibits)?,
                    );
                }
            }
            if let Some(parameters) = &operator.grid {
                let points = operator.programs.iter().zip(parameters);
                let mutants = points
                    .map(|(program, &parameter)| GridPoint {
                        id: program.id().into(),
                        parameter,
                    })
                    .collect();
                outcomes.grids.insert(
                    operator.id.clone(),
                    Grid {
                        mutants,
                        mildest_killed: reported.mildest_after.clone(),
                    },
                );
            }
        }
        Ok(())
    }

    /// The score if `images` were added instead. It trains nothing: where bisection asks about an
    /// untrained mutant, the answer is taken to be a kill, which can only favour the baseline.
    pub fn baseline_score(&mut self, images: &[Find]) -> Result<Option<f64>> {
        let exhibits = self.hearings.admit(images);
        self.score(&exhibits, Untrained::Killed)
    }

    /// The score with `images` added, training whatever bisection asks about.
    pub fn score_with(&mut self, images: &[Find]) -> Result<Option<f64>> {
        let exhibits = self.hearings.admit(images);
        self.score(&exhibits, Untrained::Train)
    }

    /// The score after each of the `images` in turn. It trains nothing, and takes untrained mutants to survive.
    pub fn curve(&mut self, images: &[Find]) -> Result<Vec<f64>> {
        let exhibits = self.hearings.admit(images);
        // From the longest on, so that each judge is loaded once.
        let scores = (1..=images.len()).rev().filter_map(|count| {
            self.score(&exhibits[..count], Untrained::Survived)
                .transpose()
        });
        Ok(scores
            .collect::<Result<Vec<f64>>>()?
            .into_iter()
            .rev()
            .collect())
    }

    /// Whether the training set kills `program`, or none was given, and whether the tests do with `images` added.
    pub fn verdicts_on(&mut self, program: &Program, images: &[Find]) -> Result<[bool; 2]> {
        let exhibits = self.hearings.admit(images);
        let is_killable = self.hearings.context.train.is_none()
            || self.hearings.weigh(program, Evidence::Training)?.killed();
        Ok([
            is_killable,
            self.hearings
                .weigh(program, Evidence::Tests(&exhibits))?
                .killed(),
        ])
    }

    /// The verdicts on a placebo, without and with the images that were found against it.
    pub fn judge_placebo(
        &mut self,
        nth: usize,
        judges: &Judges,
        images: &[Find],
    ) -> Result<MutantReport> {
        let exhibits = self.hearings.admit(images);
        let evidence = self.hearings.weigh_placebo(judges, &exhibits)?;
        Ok(report(
            &format!("retrained-placebo-{}", nth + 1),
            "placebo",
            Role::Placebo,
            evidence,
        ))
    }

    /// The report on mutant `at` of the `nth` operator.
    fn verdicts(
        &mut self,
        nth: usize,
        at: usize,
        role: Role,
        exhibits: &[usize],
    ) -> Result<MutantReport> {
        let (operator, hearings) = (&self.plan.operators[nth], &mut self.hearings);
        let program = &operator.programs[at];
        let evidence = [
            hearings.weigh(program, Evidence::Tests(&[]))?,
            hearings.weigh(program, Evidence::Tests(exhibits))?,
        ];
        let mut report = report(program.id(), &operator.id, role, evidence);
        if hearings.mostly_diverged(program) {
            [report.before, report.after] = [Verdict::Trivial; 2];
        } else if !self.killable[nth].includes(at) {
            [report.before, report.after] = [Verdict::Equivalent; 2];
        }
        if let Program::Mutated(configuration) = program {
            report.layer = configuration.layer().map(str::to_owned);
        }
        Ok(report)
    }

    fn score(&mut self, exhibits: &[usize], untrained: Untrained) -> Result<Option<f64>> {
        let killed = self.kills(exhibits, untrained)?;
        Ok(mean_score(
            killed
                .iter()
                .enumerate()
                .map(|(nth, killed)| self.operator_score(nth, killed)),
        ))
    }

    /// What the tests and the `exhibits` kill of each operator, among what the training set kills.
    fn kills(&mut self, exhibits: &[usize], untrained: Untrained) -> Result<Vec<Killed>> {
        let Self {
            hearings,
            plan,
            killable,
        } = self;
        for operator in &plan.operators[killable.len()..] {
            let all = Killed::Each(vec![true; operator.programs.len()]);
            // Without a training set, every mutant counts as killable.
            let has_training_set = hearings.context.train.is_some();
            killable.push(if has_training_set {
                kills(
                    hearings,
                    operator,
                    &all,
                    Evidence::Training,
                    Untrained::Train,
                )?
            } else {
                all
            });
        }
        let operators = plan.operators.iter().zip(killable);
        operators
            .map(|(operator, killable)| {
                kills(
                    hearings,
                    operator,
                    killable,
                    Evidence::Tests(exhibits),
                    untrained,
                )
            })
            .collect()
    }

    fn operator_score(&self, nth: usize, killed: &Killed) -> Option<f64> {
        let (operator, killable) = (&self.plan.operators[nth], &self.killable[nth]);
        let counts = |at: usize| {
            killable.includes(at) && !self.hearings.mostly_diverged(&operator.programs[at])
        };
        match &operator.grid {
            Some(values) => bisected_score(values, killed.mildest(), killable.mildest()),
            None => listed_score(
                (0..operator.programs.len()).map(|at| (killed.includes(at), counts(at))),
            ),
        }
    }
}

/// What the `evidence` kills `among` an operator's mutants.
fn kills(
    hearings: &mut Hearings,
    operator: &OperatorPlan,
    among: &Killed,
    evidence: Evidence,
    untrained: Untrained,
) -> Result<Killed> {
    let mut read = |at: usize, must_be_sure: bool| {
        let program = &operator.programs[at];
        match untrained {
            _ if !among.includes(at) => Ok(Reading::Sure(false)),
            Untrained::Train if must_be_sure => {
                Ok(Reading::Sure(hearings.weigh(program, evidence)?.killed()))
            }
            Untrained::Train => hearings.sound_out(program, evidence),
            _ => Ok(Reading::Sure(
                hearings
                    .recall(program, evidence)?
                    .unwrap_or(untrained == Untrained::Killed),
            )),
        }
    };
    match operator.grid {
        Some(_) => mildest_killed(operator.programs.len(), [true; 2], read).map(Killed::From),
        None => (0..operator.programs.len())
            .map(|at| Ok(read(at, true)?.is_killed()))
            .collect::<Result<_>>()
            .map(Killed::Each),
    }
}

fn report(id: &str, operator: &str, role: Role, evidence: [Comparison; 2]) -> MutantReport {
    let [before, after] = evidence.map(|evidence| {
        if evidence.killed() {
            Verdict::Killed
        } else {
            Verdict::Survived
        }
    });
    MutantReport {
        after,
        evidence_before: Some(evidence[0]),
        evidence_after: Some(evidence[1]),
        ..MutantReport::new(id, Family::PreTraining, operator, role, before)
    }
}
