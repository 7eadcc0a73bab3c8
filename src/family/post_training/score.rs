//! Runs the mutants on the original tests, and finds those that no test could kill.

use std::time::Instant;

use mutaug_datasets::{Dataset, Image, Label};
use mutaug_transforms::Renderer;

use super::draw::{PostTrainingOptions, affordable_mutants};
use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::context::Context;
use crate::family::results::{Family, NotApplicable};
use crate::memo::Memo;
use crate::mutate::Role;
use crate::mutate::post::{Catalogue, Mutant, liveness, sites};
use crate::observer::Observer;
use crate::search::{Goal, Profile};
use crate::seeding::generator;
use crate::stats::Verdict;
use crate::subject::{FramedTest, Matrix, Probe, Tests, even_sample};
use crate::validity::Seed;

/// The number of tests on which live neurons are found, and from which probes are made.
const PROBED_TESTS: usize = 256;
/// A large model would need too much time and memory for that many.
const PROBED_TESTS_IF_HEAVY: usize = 16;

/// Mutants that have not met the tests yet.
pub(super) struct Drawn {
    mutants: Vec<Mutant>,
    not_applicable: Vec<NotApplicable>,
}

impl Drawn {
    /// The `stored` mutants, or else those that `choose` takes from the `catalogue`.
    pub(super) fn new(
        catalogue: Catalogue,
        stored: Option<Vec<Mutant>>,
        memo: &Memo,
        choose: impl FnOnce(Catalogue) -> Result<Vec<Mutant>>,
    ) -> Result<Self> {
        let not_applicable = catalogue
            .not_applicable
            .iter()
            .map(|entry| NotApplicable {
                operator: entry.operator.clone(),
                reason: entry.reason.clone(),
            })
            .collect();
        let mutants = match stored {
            Some(mutants) => mutants,
            // The choice depends on the clock, so a resumed run must not make it again.
            None => memo.get_or("mutants", || choose(catalogue))?,
        };
        Ok(Self {
            mutants,
            not_applicable,
        })
    }

    pub(super) fn score<'a>(
        self,
        context: &'a Context,
        kind: Family,
        goal: Goal,
        probes: &[Probe],
        memo: &Memo,
    ) -> Result<PostTraining<'a>> {
        let pairs = self.mutants.len() * context.tests().len();
        let stage = match kind {
            Family::Release => "Scoring release faults",
            _ => "Scoring mutants",
        };
        context.log.stage(stage, pairs as u64);
        let (matrix, seconds) =
            memo.get_or("matrix", || timed_matrix(context, &self.mutants, probes))?;
        let right_count = context.predictions.right_count();
        let mutants: Vec<ScoredMutant> = self
            .mutants
            .into_iter()
            .zip(matrix.rows)
            .map(|(mutant, row)| ScoredMutant {
                verdict: Verdict::of(&row, right_count),
                mutant,
                row,
            })
            .collect();
        let faulty_count = mutants.iter().filter(|scored| scored.is_faulty()).count();
        let timed_pairs = faulty_count * context.tests().len();
        Ok(PostTraining {
            context,
            kind,
            goal,
            measures_harm: !probes.is_empty(),
            sites: Vec::new(),
            mutants,
            disagreements: matrix.disagreements,
            not_applicable: self.not_applicable,
            seconds_per_pair: seconds / timed_pairs.max(1) as f64,
        })
    }
}

impl<'a> PostTraining<'a> {
    /// Draws the mutants, unless `stored` ones are given, and scores them on the original tests.
    /// Their leads on the `probes` are kept.
    pub fn score(
        context: &'a Context,
        options: &PostTrainingOptions,
        stored: Option<Vec<Mutant>>,
        probes: &[Probe],
        memo: &Memo,
    ) -> Result<Self> {
        let subject = context.subject();
        let graph = &subject.model.graph;
        let sites = sites(&subject.model);
        let sample = probed_tests(context);
        let inputs = subject.inputs(Tests::Set(&sample), 0..sample.len())?;
        let live = liveness(&subject.engine, graph, &sites, &inputs)?;
        let catalogue = options.draw(graph, &sites, &live, context.random_seed)?;
        let drawn = Drawn::new(catalogue, stored, memo, |catalogue| {
            affordable_mutants(context, catalogue, options.placebos, options.scoring_time)
        })?;
        let scored = drawn.score(context, Family::PostTraining, options.goal, probes, memo)?;
        Ok(Self { sites, ..scored })
    }

    /// Takes a second look at the mutants that change nothing on the tests. One that does change
    /// the outputs on a transformed test is no equivalent, but a survivor.
    pub fn probe_equivalents(&mut self, profile: Profile) -> Result<()> {
        let context = self.context;
        let mut candidates: Vec<&mut ScoredMutant> = self
            .mutants
            .iter_mut()
            .filter(|scored| scored.verdict == Verdict::Equivalent)
            // These images are framed already, so they say nothing about a fault in framing.
            .filter(|scored| scored.mutant.input.is_none())
            .collect();
        if candidates.is_empty() {
            return Ok(());
        }
        let probes = transformed_tests(context, profile)?;
        let probes: Vec<FramedTest> = probes
            .iter()
            .map(|(image, label)| FramedTest {
                image,
                framed: &image.pixels,
                label: *label,
            })
            .collect();
        let mutants: Vec<&Mutant> = candidates.iter().map(|scored| &scored.mutant).collect();
        let subject = context.subject();
        let matrix = subject.matrix(&mutants, Tests::Framed(&probes), &context.muted())?;
        for (scored, row) in candidates.iter_mut().zip(matrix.rows) {
            // A placebo always stays in play, since it is there to count false kills.
            if row.changed || !scored.is_faulty() {
                scored.verdict = Verdict::Survived;
            }
        }
        Ok(())
    }
}

/// The matrix of the `mutants`, whose placebos come last, and the seconds that the faulty ones
/// took.
fn timed_matrix(context: &Context, mutants: &[Mutant], probes: &[Probe]) -> Result<(Matrix, f64)> {
    let subject = context.subject();
    let tests = Tests::Set(context.tests());
    let (placebos, faulty): (Vec<&Mutant>, Vec<&Mutant>) = mutants
        .iter()
        .partition(|mutant| mutant.role == Role::Placebo);
    let start = Instant::now();
    let mut matrix = subject.matrix_with_leads(&faulty, tests, probes, &context.log)?;
    let seconds = start.elapsed().as_secs_f64();
    // The placebos run apart, so that they do not count among the disagreements.
    let of_placebos = subject.matrix_with_leads(&placebos, tests, probes, &context.log)?;
    matrix.rows.extend(of_placebos.rows);
    Ok((matrix, seconds))
}

pub(super) fn probed_tests(context: &Context) -> Dataset {
    let count = if context.subject().is_heavy() {
        PROBED_TESTS_IF_HEAVY
    } else {
        PROBED_TESTS
    };
    even_sample(context.tests(), count)
}

/// Each of the probed tests, under one random transformation that the `profile` allows.
fn transformed_tests(context: &Context, profile: Profile) -> Result<Vec<(Image, Label)>> {
    let subject = context.subject();
    let sample = probed_tests(context);
    let seeds: Vec<Seed> = (0..sample.len())
        .map(|position| Seed::load(subject, &sample, position, context.tests(), true))
        .collect::<Result<_>>()?;
    let bounds = profile.resolved(&seeds).bounds();
    let mut random = generator(context.random_seed, "probes");
    let mut probes = Vec::new();
    for seed in &seeds {
        let size = subject.view.preprocessing.size;
        let renderer = Renderer::new(&seed.framed, size, &bounds);
        let recipe = renderer.random(&mut random);
        let [height, width, channels] = size;
        let pixels = renderer.render(&recipe).pixels();
        probes.push((
            Image {
                height,
                width,
                channels,
                pixels,
            },
            seed.label,
        ));
    }
    Ok(probes)
}
