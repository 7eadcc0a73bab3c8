//! The mutants that set a run's pass marks and those that judge them, and what each loses.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::index;

use super::context::Context;
use super::post_training::ScoredMutant;
use super::sizing::Scoring;
use crate::Result;
use crate::harm::{Lost, MarkTrial, lowest_marked_margin};
use crate::mutate::Role;
use crate::observer::{Muted, Observer};
use crate::search::{GeneratedTest, as_tests};
use crate::seeding::generator;
use crate::subject::{Budget, OriginalPredictions, Recording, Tests, even_positions};

/// A fault is harmless up to the first multiple of the allowed drop, and harmful from the second.
/// In between, no test set of this size could be asked to be right.
pub const HARMLESS: f64 = 0.4;
pub const HARMFUL: f64 = 2.0;
/// Milder ones would not raise a limit.
const MAX_SETTERS: usize = 16;
/// Each kind of judge is a sample of one for this many passes of the budget, and at least this many.
const PASSES_PER_JUDGE: usize = 800;
const MIN_JUDGES: usize = 24;
/// Of a larger set, half this many of the hardest tests get marks, and as many of the others.
const MAX_MARKED_TESTS: usize = 500;

/// What the marks of a run are for.
#[derive(Clone, Copy)]
pub struct MarkBasis {
    pub allowed_drop: f64,
    pub safe_margin: f32,
    /// Another runtime may lose a narrower answer, so it gets no mark.
    pub kill_margin: f32,
    pub scoring: Scoring,
    pub budget: Budget,
}

pub struct MarkPanel<'a> {
    context: &'a Context<'a>,
    scoring: Scoring,
    kill_margin: f32,
    setters: Vec<&'a ScoredMutant>,
    harmless: Vec<&'a ScoredMutant>,
    /// With its position among the harmful ones, each that meets the original tests' marks.
    getting_through: Vec<(usize, &'a ScoredMutant)>,
    on_originals: MarkTrial,
}

impl<'a> MarkPanel<'a> {
    /// The `mutants` come with their estimated losses. Those with the role of `judges` try the marks.
    pub fn new(
        context: &'a Context,
        mutants: &[(&'a ScoredMutant, f64)],
        basis: MarkBasis,
        judges: Role,
    ) -> Result<Self> {
        let costing = |role: Role, fits: &dyn Fn(f64) -> bool| -> (Vec<_>, Vec<f64>) {
            let chosen = mutants.iter().filter(|&&(scored, drop)| {
                scored.mutant.role == role && scored.verdict.counts() && fits(drop)
            });
            chosen.copied().unzip()
        };
        let allowed = basis.allowed_drop;
        let (within, drops) = costing(Role::Targeted, &|drop| drop <= allowed);
        let mut costliest = Vec::from_iter(0..within.len());
        costliest.sort_by(|&a, &b| drops[b].total_cmp(&drops[a]));
        costliest.truncate(MAX_SETTERS);

        let most = basis
            .budget
            .one_per(PASSES_PER_JUDGE, MIN_JUDGES..=usize::MAX);
        let mut random = generator(context.random_seed, "judges of the pass marks");
        let mut sample = |(fitting, _): (Vec<&'a ScoredMutant>, _)| {
            let drawn = index::sample(&mut random, fitting.len(), fitting.len().min(most));
            in_order(&fitting, drawn.into_vec())
        };
        let is_scored = judges == Role::HeldOut;
        let is_measured = context.test_margins().pool.is_some();
        // A loss that is only estimated may be twice as large, so a search aims at those too.
        let harmful = sample(costing(judges, &|drop| match is_scored || is_measured {
            true => drop >= HARMFUL * allowed,
            false => drop > allowed,
        }));
        let mut panel = Self {
            context,
            scoring: basis.scoring,
            kill_margin: basis.kill_margin,
            setters: in_order(&within, costliest),
            harmless: sample(costing(judges, &|drop| {
                is_scored && drop <= HARMLESS * allowed
            })),
            getting_through: Vec::new(),
            on_originals: MarkTrial {
                allowed_drop: allowed,
                safe_margin: basis.safe_margin,
                is_measured,
                original: context.tests().len(),
                tests: marked_tests(context, basis.kill_margin),
                ..MarkTrial::default()
            },
        };
        panel.meet_originals(&harmful)?;
        Ok(panel)
    }

    /// The trial of the original tests with the `images`.
    pub fn with(&self, images: &[GeneratedTest]) -> Result<MarkTrial> {
        self.trial(images, &self.harmless)
    }

    /// The share of the harmful mutants that miss the marks which these `images` would get.
    pub fn caught_with(&self, images: &[GeneratedTest]) -> Result<Option<f64>> {
        if self.getting_through.is_empty() {
            return Ok(self.on_originals.caught());
        }
        Ok(self.trial(images, &[])?.caught())
    }

    /// The trial of the original tests alone.
    pub fn without_images(&self) -> MarkTrial {
        self.on_originals.clone()
    }

    /// Adds the `images` to a `trial` that has this many `earlier` ones, and returns the harmful
    /// mutants that still meet its marks.
    pub fn getting_through(
        &self,
        trial: &mut MarkTrial,
        earlier: usize,
        images: &[GeneratedTest],
    ) -> Result<Vec<&'a ScoredMutant>> {
        if self.getting_through.is_empty() {
            return Ok(Vec::new());
        }
        self.add(trial, earlier, images, &[])?;
        let marks = trial.marks();
        let open = self.getting_through.iter();
        let open = open.filter(|&&(at, _)| !marks.are_missed_by(&trial.harmful[at]));
        Ok(open.map(|&(_, scored)| scored).collect())
    }

    /// Those of the `images` that no mutant within the allowed drop is known to lose.
    pub fn passed_by_setters(&self, mut images: Vec<GeneratedTest>) -> Result<Vec<GeneratedTest>> {
        let mutants = Vec::from_iter(self.setters.iter().map(|scored| &scored.mutant));
        let (framed, log) = (as_tests(&images), &self.context.muted());
        let margins =
            self.context
                .subject()
                .margins_of(&mutants, Tests::Framed(&framed), 0.0, log)?;
        let mut are_passed = (0..images.len()).map(|at| margins.iter().all(|own| own[at] > 0.0));
        images.retain(|_| are_passed.next() == Some(true));
        Ok(images)
    }

    fn trial(&self, images: &[GeneratedTest], harmless: &[&ScoredMutant]) -> Result<MarkTrial> {
        let mut trial = self.without_images();
        self.add(&mut trial, 0, images, harmless)?;
        Ok(trial)
    }

    fn add(
        &self,
        trial: &mut MarkTrial,
        earlier: usize,
        images: &[GeneratedTest],
        harmless: &[&ScoredMutant],
    ) -> Result<()> {
        let first = trial.original + earlier;
        let framed = as_tests(images);
        let tests = Tests::Framed(&framed);
        let model = OriginalPredictions::on(self.context.subject(), tests, &self.context.muted())?;
        let mut marked = Vec::from_iter(model.margins.into_iter().enumerate());
        marked.retain(|&(_, margin)| {
            margin > lowest_marked_margin(trial.safe_margin) && margin >= self.kill_margin
        });
        let in_set = |&(image, margin): &(usize, f32)| (first + image, margin);
        trial.tests.extend(marked.iter().map(in_set));

        // They run together, since each group of mutants runs the model too.
        let (positions, harmful): (Vec<usize>, Vec<_>) =
            self.getting_through.iter().copied().unzip();
        let mutants = [&self.setters, harmless, &harmful].concat();
        let mut losses = lost_by(self.context, self.scoring, &mutants, tests, &marked)?.into_iter();
        let mut add_next = |lost: &mut Lost| {
            lost.extend(losses.next().into_iter().flatten().map(|at| first + at));
        };
        trial.setters.iter_mut().for_each(&mut add_next);
        trial.harmless[..harmless.len()]
            .iter_mut()
            .for_each(&mut add_next);
        for at in positions {
            add_next(&mut trial.harmful[at]);
        }
        Ok(())
    }

    fn meet_originals(&mut self, harmful: &[&'a ScoredMutant]) -> Result<()> {
        self.on_originals.setters = self.lost_originals(&self.setters, |_| false)?;
        self.on_originals.harmless = self.lost_originals(&self.harmless, |_| false)?;
        let marks = self.on_originals.marks();
        let lost = self.lost_originals(harmful, |known| marks.are_missed_by(known))?;
        self.getting_through = harmful.iter().copied().enumerate().collect();
        self.getting_through
            .retain(|&(at, _)| !marks.are_missed_by(&lost[at]));
        self.on_originals.harmful = lost;
        Ok(())
    }

    /// Adaptive scoring has stopped at a mutant's first kill. Such a mutant goes on here, unless
    /// what it is known to lose `is_enough`.
    fn lost_originals(
        &self,
        mutants: &[&ScoredMutant],
        is_enough: impl Fn(&[usize]) -> bool,
    ) -> Result<Vec<Lost>> {
        let marked = &self.on_originals.tests;
        let is_marked = |test: &usize| marked.binary_search_by_key(test, |&(at, _)| at).is_ok();
        let known = |scored: &&ScoredMutant| scored.row.killers().filter(is_marked).collect();
        let mut losses: Vec<Lost> = mutants.iter().map(known).collect();
        let mut open = Vec::from_iter(0..mutants.len());
        open.retain(|&at| {
            let row = &mutants[at].row;
            row.is_killed() && row.estimate.is_some() && !is_enough(&losses[at])
        });
        let stopped = in_order(mutants, open.clone());
        let found = lost_by(
            self.context,
            self.scoring,
            &stopped,
            Tests::Set(self.context.tests()),
            marked,
        )?;
        for (at, lost) in open.into_iter().zip(found) {
            losses[at] = Vec::from_iter(BTreeSet::from_iter([&losses[at][..], &lost].concat()));
        }
        Ok(losses)
    }
}

/// Those of the `marked` ones among the `tests` that each of the `mutants` loses.
pub fn lost_by(
    context: &Context,
    scoring: Scoring,
    mutants: &[&ScoredMutant],
    tests: Tests,
    marked: &[(usize, f32)],
) -> Result<Vec<Lost>> {
    let subject = context.subject();
    let log: &dyn Observer = &Muted(&context.log);
    let (positions, margins): (Vec<usize>, Vec<f32>) = marked.iter().copied().unzip();
    let chosen = Tests::Chosen(&tests, &positions);
    let faults = Vec::from_iter(mutants.iter().map(|scored| &scored.mutant));
    let rows = match scoring.resolved(subject, mutants.len(), marked.len()) {
        Scoring::Adaptive => {
            let known = Vec::from_iter(mutants.iter().map(|scored| &scored.row));
            subject.within_reach(&faults, &known, chosen, &margins, log)?
        }
        _ => {
            subject
                .matrix(&faults, chosen, Recording::default(), log)?
                .rows
        }
    };
    let lost = rows
        .iter()
        .map(|row| row.killers().map(|nth| positions[nth]));
    Ok(lost.map(Vec::from_iter).collect())
}

/// Mutants run fastest in the order of their layers.
fn in_order<'a>(mutants: &[&'a ScoredMutant], mut chosen: Vec<usize>) -> Vec<&'a ScoredMutant> {
    chosen.sort_unstable();
    chosen.into_iter().map(|at| mutants[at]).collect()
}

/// The original tests that may get marks, with their margins. Each class keeps its hardest one.
fn marked_tests(context: &Context, kill_margin: f32) -> Vec<(usize, f32)> {
    let predictions = &context.predictions;
    let mut hardest_first = Vec::from_iter(predictions.margins.iter().copied().enumerate());
    hardest_first.retain(|&(test, margin)| predictions.right[test] && margin >= kill_margin);
    hardest_first.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (hardest, rest) = hardest_first.split_at(hardest_first.len().min(MAX_MARKED_TESTS / 2));

    let mut marked = BTreeMap::from_iter(hardest.iter().copied());
    let spread = even_positions(rest.len(), MAX_MARKED_TESTS / 2);
    marked.extend(spread.into_iter().map(|at| rest[at]));
    let labels = context.tests().labels();
    let mut covered = BTreeSet::<usize>::new();
    for &(test, margin) in &hardest_first {
        let before = covered.len();
        covered.extend(labels[test].classes());
        if covered.len() > before {
            marked.insert(test, margin);
        }
    }
    marked.into_iter().collect()
}
