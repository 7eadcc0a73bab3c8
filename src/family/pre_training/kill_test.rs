//! The statistical kill, with judges that are trained a few at a time and run once on each image.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;
use std::rc::Rc;

use crate::Result;
use crate::family::context::Context;
use crate::family::instances::{Instances, Judges, Program};
use crate::family::outcomes::Judge;
use crate::search::GeneratedTest;
use crate::stats::{Comparison, KillTest, Reading};
use crate::subject::Tests;

/// A point at which a verdict may be clear before all judges are trained.
struct EarlyStage {
    /// The stage ends after the number of judges divided by this.
    divisor: usize,
    /// An effect size in this range could still turn out either way. A kill takes 0.5, and the
    /// range around that narrows as judges are added.
    undecided: Range<f64>,
}

const EARLY_STAGES: [EarlyStage; 2] = [
    EarlyStage {
        divisor: 5,
        undecided: 0.05..2.0,
    },
    EarlyStage {
        divisor: 2,
        undecided: 0.35..1.0,
    },
];
/// With fewer judges, the first stage would have too few for a spread, so there is only one stage.
const MIN_JUDGES_FOR_STAGES: usize = 16;

/// A generated image that has been [registered](SequentialKillTest::register).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ImageId(usize);

/// The images on which accuracies are compared.
#[derive(Clone, Copy)]
pub enum Sample<'a> {
    TrainingSet,
    TestsWith(&'a [ImageId]),
}

/// A mutant's or a placebo's comparisons with the healthy judges.
pub struct BeforeAndAfter {
    /// On the original tests.
    pub before: Comparison,
    /// With the new images added.
    pub after: Comparison,
}

pub struct SequentialKillTest<'a> {
    context: &'a Context<'a>,
    instances: Rc<Instances<'a>>,
    test: KillTest,
    /// The numbers of the judges that each stage adds.
    stages: Vec<Range<usize>>,
    /// By program id and stage.
    answers: HashMap<(String, usize), StageAnswers>,
    /// The image of each [`ImageId`].
    images: Vec<GeneratedTest>,
}

/// What the judges of one stage of one program have answered so far.
struct StageAnswers {
    /// How many original tests each judge gets right.
    right_on_tests: Vec<usize>,
    right_on_training: Option<Vec<usize>>,
    /// Whether each judge is right on an image.
    on_images: HashMap<ImageId, Vec<bool>>,
    diverged: usize,
}

impl<'a> SequentialKillTest<'a> {
    pub fn new(context: &'a Context, instances: Rc<Instances<'a>>, test: KillTest) -> Self {
        let judges = &instances.roles.judges;
        let mut stages = Vec::new();
        let mut start = judges.start;
        if judges.len() >= MIN_JUDGES_FOR_STAGES {
            for stage in &EARLY_STAGES {
                let end = judges.start + judges.len() / stage.divisor;
                stages.push(start..end);
                start = end;
            }
        }
        stages.push(start..judges.end);
        Self {
            context,
            instances,
            test,
            stages,
            answers: HashMap::new(),
            images: Vec::new(),
        }
    }

    /// The id of each of the `images`. One that is registered again gets the same id.
    pub fn register(&mut self, images: &[GeneratedTest]) -> Vec<ImageId> {
        let mut ids = Vec::new();
        for image in images {
            let known = self
                .images
                .iter()
                .position(|known| known.label == image.label && known.framed == image.framed);
            ids.push(ImageId(known.unwrap_or(self.images.len())));
            if known.is_none() {
                self.images.push(image.clone());
            }
        }
        ids
    }

    /// The comparison by all judges, which are trained if need be.
    pub fn compare(&mut self, program: &Program, sample: Sample) -> Result<Comparison> {
        self.compare_stages(program, sample, self.stages.len())
    }

    /// A verdict from as few further judges as will do.
    pub fn compare_early(&mut self, program: &Program, sample: Sample) -> Result<Reading> {
        for stages in self.stages_trained(program).max(1)..self.stages.len() {
            if let Some(is_killed) = self.early_verdict(program, sample, stages)? {
                return Ok(Reading::Likely(is_killed));
            }
        }
        Ok(Reading::Sure(self.compare(program, sample)?.killed()))
    }

    /// Whether the program is killed, if the judges that are trained already can tell.
    pub fn known_verdict(&mut self, program: &Program, sample: Sample) -> Result<Option<bool>> {
        if self.has_all_judges(program) {
            return Ok(Some(self.compare(program, sample)?.killed()));
        }
        match self.stages_trained(program) {
            0 => Ok(None),
            stages => self.early_verdict(program, sample, stages),
        }
    }

    /// The comparisons of a placebo's `judges`, without and with the `images`, and their answers.
    pub fn compare_placebo(
        &mut self,
        judges: &Judges,
        images: &[ImageId],
    ) -> Result<(BeforeAndAfter, Vec<Judge>)> {
        let mut answers = StageAnswers::new(self.context, judges)?;
        answers.add_images(self.context, judges, &self.images, images)?;
        let before = answers.accuracies(self.context, &[]);
        let after = answers.accuracies(self.context, images);
        let comparisons = BeforeAndAfter {
            before: self.against_healthy(Sample::TestsWith(&[]), &before)?,
            after: self.against_healthy(Sample::TestsWith(images), &after)?,
        };
        Ok((comparisons, answers.judges(images)))
    }

    pub fn has_all_judges(&self, program: &Program) -> bool {
        self.stages_trained(program) == self.stages.len()
    }

    pub fn has_mostly_diverged(&self, program: &Program) -> bool {
        let diverged: usize = self.answers_of(program).map(|stage| stage.diverged).sum();
        2 * diverged > self.instances.roles.judges.len()
    }

    /// What each judge of `program` makes of the original tests and the `images`.
    pub fn outcomes(&mut self, program: &Program, images: &[ImageId]) -> Result<Vec<Judge>> {
        // This runs the judges on whatever they have not seen yet.
        self.accuracies(program, Sample::TestsWith(images), self.stages.len())?;
        Ok(self
            .answers_of(program)
            .flat_map(|stage| stage.judges(images))
            .collect())
    }

    fn answers_of(&self, program: &Program) -> impl Iterator<Item = &StageAnswers> {
        (0..self.stages.len()).map_while(|stage| self.answers.get(&(program.id().into(), stage)))
    }

    fn stages_trained(&self, program: &Program) -> usize {
        self.answers_of(program).count()
    }

    /// Whether the program is killed, if its first `stages` make that clear.
    fn early_verdict(
        &mut self,
        program: &Program,
        sample: Sample,
        stages: usize,
    ) -> Result<Option<bool>> {
        let effect = self.compare_stages(program, sample, stages)?.effect_size;
        let undecided = &EARLY_STAGES[stages - 1].undecided;
        if undecided.contains(&effect) {
            return Ok(None);
        }
        Ok(Some(effect >= undecided.end))
    }

    fn compare_stages(
        &mut self,
        program: &Program,
        sample: Sample,
        stages: usize,
    ) -> Result<Comparison> {
        let accuracies = self.accuracies(program, sample, stages)?;
        self.against_healthy(sample, &accuracies)
    }

    fn against_healthy(&mut self, sample: Sample, accuracies: &[f64]) -> Result<Comparison> {
        let healthy = self.accuracies(&Program::Healthy, sample, self.stages.len())?;
        Ok(self.test.compare(&healthy, accuracies))
    }

    /// The accuracy of each judge of the first `stages`.
    fn accuracies(&mut self, program: &Program, sample: Sample, stages: usize) -> Result<Vec<f64>> {
        let mut accuracies = Vec::new();
        for stage in 0..stages {
            accuracies.extend(self.stage_accuracies(program, sample, stage)?);
        }
        Ok(accuracies)
    }

    fn stage_accuracies(
        &mut self,
        program: &Program,
        sample: Sample,
        stage: usize,
    ) -> Result<Vec<f64>> {
        let context = self.context;
        // All judges together would not fit in memory, so they are loaded whenever they are needed.
        let numbers = &self.stages[stage];
        let load_judges = || self.instances.some_judges(program, numbers.clone());
        let answers = match self.answers.entry((program.id().into(), stage)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(StageAnswers::new(context, &load_judges()?)?),
        };
        match (sample, &context.inputs.train) {
            (Sample::TestsWith(images), _) => {
                if !answers.has_seen(images) {
                    answers.add_images(context, &load_judges()?, &self.images, images)?;
                }
                Ok(answers.accuracies(context, images))
            }
            (Sample::TrainingSet, Some(train)) => {
                if answers.right_on_training.is_none() {
                    let on_training = load_judges()?.answers(context, Tests::Set(train))?;
                    answers.right_on_training = Some(right_counts(&on_training));
                }
                let counts = answers.right_on_training.as_deref().unwrap_or_default();
                Ok(as_shares(counts, train.len()))
            }
            (Sample::TrainingSet, None) => Ok(Vec::new()),
        }
    }
}

impl StageAnswers {
    fn new(context: &Context, judges: &Judges) -> Result<Self> {
        let on_tests = judges.answers(context, Tests::Set(context.tests()))?;
        Ok(Self {
            right_on_tests: right_counts(&on_tests),
            right_on_training: None,
            on_images: HashMap::new(),
            diverged: judges.diverged_count(),
        })
    }

    fn judges(&self, images: &[ImageId]) -> Vec<Judge> {
        let judge = |(judge, &passed_tests): (usize, &usize)| {
            let answers = images.iter().map(|image| self.on_images[image][judge]);
            Judge::new(passed_tests, &Vec::from_iter(answers))
        };
        self.right_on_tests.iter().enumerate().map(judge).collect()
    }

    fn has_seen(&self, images: &[ImageId]) -> bool {
        images.iter().all(|id| self.on_images.contains_key(id))
    }

    /// Runs the `judges` on the `wanted` ones among the `registered` images.
    fn add_images(
        &mut self,
        context: &Context,
        judges: &Judges,
        registered: &[GeneratedTest],
        wanted: &[ImageId],
    ) -> Result<()> {
        let mut tests = Vec::new();
        for &ImageId(position) in wanted {
            tests.push(registered[position].as_test());
        }
        let by_judge = judges.answers(context, Tests::Framed(&tests))?;
        for (position, &id) in wanted.iter().enumerate() {
            let on_image = by_judge.iter().map(|answers| answers[position]);
            self.on_images.insert(id, on_image.collect());
        }
        Ok(())
    }

    /// Each judge's accuracy on the original tests together with `images` that it has seen.
    fn accuracies(&self, context: &Context, images: &[ImageId]) -> Vec<f64> {
        let mut counts = self.right_on_tests.clone();
        for image in images {
            for (count, &is_right) in counts.iter_mut().zip(&self.on_images[image]) {
                *count += usize::from(is_right);
            }
        }
        as_shares(&counts, context.tests().len() + images.len())
    }
}

fn right_counts(answers: &[Vec<bool>]) -> Vec<usize> {
    answers
        .iter()
        .map(|answers| answers.iter().filter(|&&right| right).count())
        .collect()
}

fn as_shares(counts: &[usize], total: usize) -> Vec<f64> {
    let shares = counts.iter().map(|&count| count as f64 / total as f64);
    shares.collect()
}
