//! Puts images before the judges of a program. They are trained a few at a time, and asked each thing once.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;

use mutaug_datasets::Label;

use crate::Result;
use crate::run::context::Context;
use crate::run::instances::{Instances, Judges, Program};
use crate::run::outcomes::Judge;
use crate::score::bisection::Reading;
use crate::score::{Comparison, Tests};
use crate::search::Find;

/// For the first fifth and the first half of the judges, the effect sizes that leave the verdict open. Others
/// steer a bisection without the remaining judges.
const OPEN_EFFECTS: [(usize, Range<f64>); 2] = [(5, 0.05..2.0), (2, 0.35..1.0)];
/// With fewer judges, all are heard at once.
const FEWEST_FOR_STAGES: usize = 16;

/// The images that a verdict is given on.
#[derive(Clone, Copy)]
pub enum Evidence<'a> {
    Training,
    /// The original tests and these exhibits.
    Tests(&'a [usize]),
}

/// How many images each of some judges gets right.
struct Record {
    on_tests: Vec<usize>,
    on_training: Option<Vec<usize>>,
    /// For each exhibit that they have seen, whether each judge is right on it.
    on_exhibits: HashMap<usize, Vec<bool>>,
    diverged: usize,
}

pub struct Hearings<'a> {
    pub context: &'a Context<'a>,
    instances: &'a Instances<'a>,
    /// The judges that each stage adds.
    stages: Vec<Range<usize>>,
    /// By program id and stage.
    records: HashMap<(String, usize), Record>,
    /// Every generated image that has been put before the judges, as they see it.
    exhibits: Vec<(Vec<u8>, Label)>,
}

impl<'a> Hearings<'a> {
    pub fn new(context: &'a Context, instances: &'a Instances) -> Self {
        let all = instances.roles.judges.clone();
        let early = OPEN_EFFECTS
            .iter()
            .filter(|_| all.len() >= FEWEST_FOR_STAGES)
            .map(|(part, _)| all.start + all.len() / part);
        let ends: Vec<usize> = [all.start]
            .into_iter()
            .chain(early)
            .chain([all.end])
            .collect();
        let stages = ends.windows(2).map(|pair| pair[0]..pair[1]).collect();
        Self {
            context,
            instances,
            stages,
            records: HashMap::new(),
            exhibits: Vec::new(),
        }
    }

    /// The positions of `images` among the exhibits.
    pub fn admit(&mut self, images: &[Find]) -> Vec<usize> {
        let position = |image: &Find| {
            let known = self
                .exhibits
                .iter()
                .position(|(pixels, label)| *label == image.label && *pixels == image.framed);
            known.unwrap_or_else(|| {
                self.exhibits.push((image.framed.clone(), image.label));
                self.exhibits.len() - 1
            })
        };
        images.iter().map(position).collect()
    }

    /// The comparison by all judges.
    pub fn weigh(&mut self, program: &Program, evidence: Evidence) -> Result<Comparison> {
        self.compare(program, evidence, self.stages.len())
    }

    /// A verdict from as few further judges as will do.
    pub fn sound_out(&mut self, program: &Program, evidence: Evidence) -> Result<Reading> {
        for stages in self.stages_heard(program).max(1)..self.stages.len() {
            let effect = self.compare(program, evidence, stages)?.effect_size;
            let open = &OPEN_EFFECTS[stages - 1].1;
            if !open.contains(&effect) {
                return Ok(Reading::Likely(effect >= open.end));
            }
        }
        Ok(Reading::Sure(self.weigh(program, evidence)?.killed()))
    }

    /// A verdict from the judges that have been trained, if they are all or the effect is clear.
    pub fn recall(&mut self, program: &Program, evidence: Evidence) -> Result<Option<bool>> {
        match self.stages_heard(program) {
            0 => Ok(None),
            stages if stages == self.stages.len() => {
                Ok(Some(self.weigh(program, evidence)?.killed()))
            }
            stages => {
                let (effect, open) = (
                    self.compare(program, evidence, stages)?.effect_size,
                    &OPEN_EFFECTS[stages - 1].1,
                );
                Ok((!open.contains(&effect)).then_some(effect >= open.end))
            }
        }
    }

    pub fn is_fully_heard(&self, program: &Program) -> bool {
        self.stages_heard(program) == self.stages.len()
    }

    pub fn mostly_diverged(&self, program: &Program) -> bool {
        2 * self
            .records_of(program)
            .map(|record| record.diverged)
            .sum::<usize>()
            > self.instances.roles.judges.len()
    }

    /// What each of a program's judges makes of the original tests and the `exhibits`.
    pub fn outcomes(&mut self, program: &Program, exhibits: &[usize]) -> Result<Vec<Judge>> {
        self.accuracies(program, Evidence::Tests(exhibits), self.stages.len())?;
        let mut judges = Vec::new();
        for record in self.records_of(program) {
            for (nth, &passed_tests) in record.on_tests.iter().enumerate() {
                judges.push(Judge::new(
                    passed_tests,
                    exhibits
                        .iter()
                        .map(|exhibit| record.on_exhibits[exhibit][nth]),
                ));
            }
        }
        Ok(judges)
    }

    /// The comparisons of a placebo's `judges`, without and with the `exhibits`.
    pub fn weigh_placebo(
        &mut self,
        judges: &Judges,
        exhibits: &[usize],
    ) -> Result<[Comparison; 2]> {
        let mut record = Record::new(self.context, judges)?;
        record.see(self.context, judges, &self.exhibits, exhibits)?;
        let mut weigh = |exhibits| {
            self.against_healthy(
                Evidence::Tests(exhibits),
                &record.accuracies(self.context, exhibits),
            )
        };
        Ok([weigh(&[])?, weigh(exhibits)?])
    }

    fn records_of(&self, program: &Program) -> impl Iterator<Item = &Record> {
        (0..self.stages.len()).map_while(|stage| self.records.get(&(program.id().into(), stage)))
    }

    fn stages_heard(&self, program: &Program) -> usize {
        self.records_of(program).count()
    }

    fn compare(
        &mut self,
        program: &Program,
        evidence: Evidence,
        stages: usize,
    ) -> Result<Comparison> {
        let accuracies = self.accuracies(program, evidence, stages)?;
        self.against_healthy(evidence, &accuracies)
    }

    fn against_healthy(&mut self, evidence: Evidence, accuracies: &[f64]) -> Result<Comparison> {
        let healthy = self.accuracies(&Program::Healthy, evidence, self.stages.len())?;
        Ok(self
            .context
            .settings
            .kill_test
            .unwrap_or_default()
            .compare(&healthy, accuracies))
    }

    /// Of the judges of the first `stages`.
    fn accuracies(
        &mut self,
        program: &Program,
        evidence: Evidence,
        stages: usize,
    ) -> Result<Vec<f64>> {
        let (context, mut accuracies) = (self.context, Vec::new());
        for (stage, numbers) in self.stages.iter().enumerate().take(stages) {
            let judges = || {
                self.instances
                    .graphs(program, numbers.clone())
                    .map(Judges::new)
            };
            let record = match self.records.entry((program.id().into(), stage)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Record::new(context, &judges()?)?),
            };
            match (evidence, &context.train) {
                (Evidence::Tests(exhibits), _) => {
                    if exhibits
                        .iter()
                        .any(|exhibit| !record.on_exhibits.contains_key(exhibit))
                    {
                        record.see(context, &judges()?, &self.exhibits, exhibits)?;
                    }
                    accuracies.extend(record.accuracies(context, exhibits));
                }
                (Evidence::Training, Some(train)) => {
                    if record.on_training.is_none() {
                        record.on_training = Some(right_counts(
                            &judges()?.answers(context, Tests::Set(train))?,
                        ));
                    }
                    accuracies.extend(
                        record
                            .on_training
                            .iter()
                            .flatten()
                            .map(|&count| count as f64 / train.len() as f64),
                    );
                }
                (Evidence::Training, None) => {}
            }
        }
        Ok(accuracies)
    }
}

impl Record {
    fn new(context: &Context, judges: &Judges) -> Result<Self> {
        let on_tests = right_counts(&judges.answers(context, Tests::Set(&context.tests))?);
        Ok(Self {
            on_tests,
            on_training: None,
            on_exhibits: HashMap::new(),
            diverged: judges.diverged(),
        })
    }

    /// Notes the judges' answers on the `wanted` ones among `all` exhibits.
    fn see(
        &mut self,
        context: &Context,
        judges: &Judges,
        all: &[(Vec<u8>, Label)],
        wanted: &[usize],
    ) -> Result<()> {
        let tests: Vec<(&[u8], Label)> = wanted
            .iter()
            .map(|&at| (&all[at].0[..], all[at].1))
            .collect();
        let answers = judges.answers(context, Tests::Framed(&tests))?;
        let by_judge = |nth: usize| answers.iter().map(|answers| answers[nth]).collect();
        self.on_exhibits.extend(
            wanted
                .iter()
                .enumerate()
                .map(|(nth, &exhibit)| (exhibit, by_judge(nth))),
        );
        Ok(())
    }

    /// Each judge's accuracy on the original tests together with `exhibits` that it has seen.
    fn accuracies(&self, context: &Context, exhibits: &[usize]) -> Vec<f64> {
        let mut counts = self.on_tests.clone();
        for exhibit in exhibits {
            counts
                .iter_mut()
                .zip(&self.on_exhibits[exhibit])
                .for_each(|(count, &right)| *count += usize::from(right));
        }
        counts
            .iter()
            .map(|&count| count as f64 / (context.tests.len() + exhibits.len()) as f64)
            .collect()
    }
}

fn right_counts(answers: &[Vec<bool>]) -> Vec<usize> {
    answers
        .iter()
        .map(|answers| answers.iter().filter(|&&right| right).count())
        .collect()
}
