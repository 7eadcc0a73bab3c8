//! Independently trained instances of the healthy program and of its mutants, each with one role.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use mutaug_datasets::Dataset;
use mutaug_datasets::system::memory;
use rayon::prelude::*;

use super::baseline::{Baseline, sample};
use super::context::Context;
use super::inputs::open_instance;
use super::protection::InputPaths;
use super::settings::required;
use crate::model::{Graph, Model, View};
use crate::mutate::pre::Configuration;
use crate::observer::{Muted, Observer};
use crate::score::health::{Performance, defects};
use crate::score::{Subject, Tests};
use crate::search::Panel;
use crate::store::CACHE;
use crate::train::{Job, Recipe, TrainCommand, Trainer, TrainingSet};
use crate::{Error, Result};

/// Two guides, a screen and four judges.
const FEWEST_FOR_STATISTICS: usize = 7;

/// What instances are instances of.
#[derive(Clone, Debug)]
pub enum Program {
    Healthy,
    Mutated(Configuration),
    /// The user's own instances of a mutant: its id and their files.
    Given(String, Vec<PathBuf>),
}

impl Program {
    pub fn id(&self) -> &str {
        match self {
            Self::Healthy => "healthy",
            Self::Mutated(Configuration { id, .. }) | Self::Given(id, _) => id,
        }
    }

    /// The user's own instances, if it has such.
    pub fn files(&self) -> &[PathBuf] {
        if let Self::Given(_, files) = self {
            files
        } else {
            &[]
        }
    }
}

/// The numbers of the instances in each role. They never overlap.
#[derive(Clone, Debug)]
pub struct Roles {
    pub judges: Range<usize>,
    pub guides: Range<usize>,
    pub screens: Range<usize>,
    /// Further healthy instances, from which placebos are drawn.
    pub spare: Range<usize>,
}

impl Roles {
    pub fn total(&self) -> usize {
        self.judges.len() + self.guides.len() + self.screens.len()
    }

    /// Far apart, so that an instance keeps its role, and its place in the cache, when `judges` changes.
    fn for_training(judges: usize, with_placebos: bool) -> Self {
        let (guides, screens) = (judges.div_ceil(2), judges.div_ceil(4));
        let spare = if with_placebos {
            judges + guides + 2 * screens
        } else {
            0
        };
        Self {
            judges: 0..judges,
            guides: 1000..1000 + guides,
            screens: 2000..2000 + screens,
            spare: 3000..3000 + spare,
        }
    }

    /// `each` instances of every program, and `healthy` in all of the healthy one.
    fn for_files(each: usize, healthy: usize) -> Self {
        let (guides, screens) = ((2 * each / 7).max(1), (each / 7).max(1));
        let judges = each - guides - screens;
        let spare = each..if healthy >= 2 * each { healthy } else { each };
        Self {
            judges: 0..judges,
            guides: judges..judges + guides,
            screens: judges + guides..each,
            spare,
        }
    }
}

pub struct Training {
    pub trainer: Trainer,
    pub recipe: Recipe,
    pub data: TrainingSet,
}

enum Source {
    Training(Box<Training>),
    Files(Vec<PathBuf>),
}

pub struct Instances<'a> {
    context: &'a Context<'a>,
    source: Source,
    pub roles: Roles,
    /// The mutants in `--mutants`.
    pub given: Vec<Program>,
    used: Mutex<HashSet<(String, usize)>>,
}

/// Instances that give verdicts. Their graphs cannot be taken out, so no search can be handed them.
pub struct Judges(Vec<Option<Graph>>);

impl Judges {
    pub fn new(instances: Vec<Option<Graph>>) -> Self {
        Self(instances)
    }

    /// For each judge, whether it is right on each test. One whose training diverged never is.
    pub fn answers(&self, context: &Context, tests: Tests) -> Result<Vec<Vec<bool>>> {
        let graphs: Vec<Graph> = self.0.iter().flatten().cloned().collect();
        let mut answers = context
            .subject
            .answers(&graphs, tests, &Muted(&context.clock))?
            .into_iter();
        Ok(self
            .0
            .iter()
            .map(|judge| {
                judge
                    .as_ref()
                    .and_then(|_| answers.next())
                    .unwrap_or_else(|| vec![false; tests.len()])
            })
            .collect())
    }

    pub fn diverged(&self) -> usize {
        self.0.iter().filter(|judge| judge.is_none()).count()
    }
}

impl<'a> Instances<'a> {
    /// `None` if the settings give no way to get healthy instances.
    pub fn open(context: &'a Context, with_mutants: bool) -> Result<Option<Self>> {
        let settings = context.settings;
        let mut given = Vec::new();
        let (source, roles) = match (&settings.healthy, &settings.recipe, &context.train) {
            (Some(folder), ..) => {
                let healthy = onnx_files(folder)?;
                given = settings
                    .mutants
                    .as_deref()
                    .filter(|_| with_mutants)
                    .map_or(Ok(Vec::new()), given_programs)?;
                let fewest = if given.is_empty() {
                    3
                } else {
                    FEWEST_FOR_STATISTICS
                };
                let shortest = given
                    .iter()
                    .map(Program::files)
                    .chain([&healthy[..]])
                    .min_by_key(|files| files.len())
                    .unwrap_or(&healthy);
                if shortest.len() < fewest {
                    let cause = format!(
                        "it has {} instance(s), but guides, screens and judges must be different ones, which takes at least {fewest}",
                        shortest.len()
                    );
                    return Err(Error::file(shortest[0].parent().unwrap_or(folder), cause));
                }
                let roles = Roles::for_files(shortest.len(), healthy.len());
                (Source::Files(healthy), roles)
            }
            (_, Some(recipe), Some(train)) => {
                let cache = settings.cache.clone().map_or_else(
                    || required(&settings.out, "out").map(|out| out.join(CACHE)),
                    Ok,
                )?;
                InputPaths::folders_in(settings).check_output_folder(&cache)?;
                let trainer = match &settings.train_command {
                    Some(line) => {
                        let limit = settings
                            .train_time_limit
                            .unwrap_or(std::time::Duration::from_secs(3600));
                        Trainer::command(
                            TrainCommand::new(line, limit, rayon::current_num_threads())?,
                            &cache,
                        )?
                    }
                    None => Trainer::built_in(&context.subject.engine, Some(&cache))?,
                };
                let training = Training {
                    trainer,
                    recipe: Recipe::read(recipe, Some(&context.subject.model))?,
                    data: training_set(&context.subject.view, train)?,
                };
                let untrained = untrained(
                    &Job::new(training.recipe.clone(), &training.data, 0),
                    recipe,
                )?;
                if settings.train_command.is_none() {
                    context
                        .subject
                        .engine
                        .check_training(&untrained.graph)
                        .map_err(|cause| Error::file(recipe, cause))?;
                }
                let outputs =
                    [&untrained, &context.subject.model].map(|model| model.graph.output_size());
                if outputs[0] != outputs[1] && settings.train_command.is_none() {
                    return Err(Error::file(
                        recipe,
                        format!(
                            "its network has {} outputs, but the model has {}",
                            outputs[0], outputs[1]
                        ),
                    ));
                }
                (
                    Source::Training(Box::new(training)),
                    Roles::for_training(
                        settings.judge_count(),
                        with_mutants && settings.placebo_count() > 0,
                    ),
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(Self {
            context,
            source,
            roles,
            given,
            used: Mutex::default(),
        }))
    }

    pub fn training(&self) -> Option<&Training> {
        if let Source::Training(training) = &self.source {
            Some(training)
        } else {
            None
        }
    }

    /// The training job of each of the numbered instances; none if they are files.
    pub fn jobs(&self, program: &Program, numbers: &[usize]) -> Vec<Job> {
        let Some(Training { recipe, data, .. }) = self.training() else {
            return Vec::new();
        };
        let job = |seed: u64| match program {
            Program::Mutated(configuration) => configuration.job(recipe, data, seed),
            _ => Job::new(recipe.clone(), data, seed),
        };
        // Far from the seeds that people give to `train`, or the user's model could be one of its own judges.
        let first = (self.context.settings.random_seed() + 1) * 1_000_000;
        numbers
            .par_iter()
            .map(|&number| job(first + number as u64))
            .collect()
    }

    /// The numbered instances, trained now if need be. One whose training diverged is `None`.
    pub fn models(
        &self,
        program: &Program,
        numbers: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<Option<Model>>> {
        let numbers = Vec::from_iter(numbers);
        let Context {
            settings,
            subject,
            clock,
            ..
        } = self.context;
        let training = match (&self.source, program) {
            (_, Program::Given(_, files)) | (Source::Files(files), _) => {
                return numbers
                    .par_iter()
                    .map(|&number| open_instance(settings, subject, &files[number]).map(Some))
                    .collect();
            }
            (Source::Training(training), _) => training,
        };
        let is_new = self.used.lock().is_ok_and(|mut used| {
            numbers
                .iter()
                .filter(|&&number| used.insert((program.id().into(), number)))
                .count()
                > 0
        });
        let (jobs, shown) = (self.jobs(program, &numbers), AtomicUsize::new(0));
        let progress = |done: usize| {
            if is_new {
                clock.advance(done.saturating_sub(shown.fetch_max(done, Ordering::Relaxed)) as u64);
            }
            !clock.should_stop()
        };
        let models: Vec<Option<Model>> = training
            .trainer
            .run(&jobs, &progress)?
            .iter()
            .map(|outcome| outcome.model().cloned())
            .collect();
        let sizes = |model: &Model| (model.graph.input_size(), model.graph.output_size());
        if models
            .iter()
            .flatten()
            .any(|model| sizes(model) != sizes(&subject.model))
        {
            return Err(Error::Input(format!(
                "an instance of {} does not have the model's input and output sizes",
                program.id()
            )));
        }
        Ok(models)
    }

    pub fn graphs(&self, program: &Program, numbers: Range<usize>) -> Result<Vec<Option<Graph>>> {
        Ok(self
            .models(program, numbers)?
            .into_iter()
            .map(|model| Some(model?.graph))
            .collect())
    }

    pub fn judges(&self, program: &Program) -> Result<Judges> {
        self.graphs(program, self.roles.judges.clone()).map(Judges)
    }

    pub fn panel(&self, program: &Program) -> Result<Panel> {
        let trained = |numbers: &Range<usize>| {
            self.graphs(program, numbers.clone())
                .map(|graphs| graphs.into_iter().flatten().collect())
        };
        Ok(Panel {
            guides: trained(&self.roles.guides)?,
            screens: trained(&self.roles.screens)?,
        })
    }

    /// The number of instances that were trained or taken from the cache so far.
    pub fn trainings(&self) -> Option<usize> {
        self.training()
            .and(self.used.lock().ok())
            .map(|used| used.len())
    }

    /// The number of those that the cache lacked.
    pub fn trained(&self) -> usize {
        self.training()
            .map_or(0, |training| training.trainer.trained())
    }

    /// The healthy guides and screens. Fails if a file is broken, or if they are much worse than the user's model, on the
    /// tests and on the training set alike: the tests alone may be those that suit the model best.
    pub fn healthy_panel(&self) -> Result<Panel> {
        const MOST_LOSS: f64 = 0.1;
        let Context {
            settings,
            subject,
            tests,
            train,
            clock,
            ..
        } = self.context;
        if let Source::Files(healthy) = &self.source {
            check_healthy(self.context, healthy)?;
        }
        // A file that does not fit should be refused now, and not when its turn comes after the search.
        for file in self.given.iter().flat_map(Program::files) {
            open_instance(settings, subject, file)?;
        }
        clock.stage(
            "Training",
            (self.roles.guides.len() + self.roles.screens.len()) as u64,
        );
        let panel = self.panel(&Program::Healthy)?;
        let graphs = [std::slice::from_ref(&subject.model.graph), &panel.guides].concat();
        let mut accuracies = Vec::new();
        for set in [tests].into_iter().chain(train) {
            let answers =
                subject.answers(&graphs, Tests::Set(&sample(set, 1000)), &Muted(clock))?;
            accuracies.push([&answers[..1], &answers[1..]].map(|answers| {
                crate::score::share(answers.iter().flatten().copied()).unwrap_or(0.0)
            }));
        }
        if accuracies
            .iter()
            .all(|[model, healthy]| model - healthy > MOST_LOSS)
        {
            // A cache of the user's choice may serve other runs, but a refused run's own would only be left behind.
            if let Some(training) = self.training().filter(|_| settings.cache.is_none()) {
                training.trainer.discard_trained();
            }
            let [model, healthy] = accuracies[0].map(|accuracy| 100.0 * accuracy);
            let cause = format!(
                "healthy instances are right on {healthy:.1}% of the tests and the model on {model:.1}%, so this is not how the model was made. \
                 Check the recipe, the training set and the preprocessing with `mutaug train` and `mutaug check`"
            );
            return Err(Error::file(
                required(
                    &settings.recipe.clone().or(settings.healthy.clone()),
                    "recipe",
                )?,
                cause,
            ));
        }
        Ok(panel)
    }
}

/// Fails if one of the models that are said to be healthy is broken.
pub fn check_healthy(context: &Context, files: &[PathBuf]) -> Result<()> {
    /// Enough to tell a loss of a few points from chance.
    const MAX_TESTS: usize = 2000;
    let Context {
        settings,
        subject,
        tests,
        clock,
        ..
    } = context;
    let tests = sample(tests, MAX_TESTS);
    let perform = |subject: &Subject| {
        let baseline = Baseline::measure(subject, &tests, &Muted(clock))?;
        let is_finite = baseline.margins.iter().all(|margin| !margin.is_nan());
        Ok(Performance {
            failures: tests.len() - baseline.right_count(),
            is_finite,
        })
    };
    let models: Vec<Performance> = files
        .iter()
        .map(|file| perform(&subject.with_model(open_instance(settings, subject, file)?)))
        .collect::<Result<_>>()?;
    let defects = defects(&models, tests.len(), perform(subject)?.failures);
    files
        .iter()
        .zip(defects)
        .find_map(|(file, defect)| Some(not_healthy(file, &defect?)))
        .map_or(Ok(()), Err)
}

pub fn not_healthy(file: &Path, defect: &str) -> Error {
    Error::file(
        file,
        format!(
            "this is no healthy model: {defect}. It would widen every limit, so take it out of --healthy"
        ),
    )
}

/// The initial model of a job, or an error that names its `recipe`.
pub fn untrained(job: &Job, recipe: &Path) -> Result<Model> {
    job.untrained().map_err(|cause| Error::file(recipe, cause))
}

/// All images of `set` as the model sees them.
pub fn training_set(view: &View, set: &Dataset) -> Result<TrainingSet> {
    // The images are held twice while they are joined.
    memory::require(2 * set.len() as u64 * view.preprocessing.input_size() as u64).map_err(
        |shortage| {
            Error::Input(format!(
                "--train: holding {} images {shortage}; use --train-size, or more memory",
                set.len()
            ))
        },
    )?;
    let frame = |index: usize| {
        view.frame(set.image(index)?)
            .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(index))))
    };
    let images: Vec<Vec<u8>> = (0..set.len())
        .into_par_iter()
        .map(frame)
        .collect::<Result<_>>()?;
    TrainingSet::new(images.concat(), set.labels(), view.preprocessing.clone())
}

/// The entries of a folder that are not hidden, with numbers in their names in numeric order.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = std::fs::read_dir(folder)
        .map_err(|cause| Error::file(folder, format!("cannot read it: {cause}")))?;
    let mut paths: Vec<PathBuf> = listing
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}

pub fn onnx_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let files: Vec<PathBuf> = entries(folder)?
        .into_iter()
        .filter(|path| {
            path.extension()
                .is_some_and(|kind| kind.eq_ignore_ascii_case("onnx"))
        })
        .collect();
    if files.is_empty() {
        Err(Error::file(folder, "it holds no .onnx files"))
    } else {
        Ok(files)
    }
}

/// The mutants in a folder with the layout that `export` writes.
pub fn given_programs(folder: &Path) -> Result<Vec<Program>> {
    let program = |path: PathBuf| {
        Ok(Program::Given(
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            onnx_files(&path)?,
        ))
    };
    let programs: Vec<Program> = entries(folder)?
        .into_iter()
        .filter(|path| path.is_dir())
        .map(program)
        .collect::<Result<_>>()?;
    if programs.is_empty() {
        Err(Error::file(
            folder,
            "it should hold a folder of .onnx files for each mutant",
        ))
    } else {
        Ok(programs)
    }
}
