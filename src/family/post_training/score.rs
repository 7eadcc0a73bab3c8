//! Runs the mutants on the original tests, and finds those that no test could kill.

use std::time::Instant;

use mutaug_datasets::{Dataset, Label};
use mutaug_transforms::Renderer;

use super::draw::{PostTrainingOptions, affordable_mutants};
use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::context::Context;
use crate::family::results::NotApplicable;
use crate::memo::Memo;
use crate::mutate::Role;
use crate::mutate::post::{Mutant, liveness, sites};
use crate::observer::Observer;
use crate::search::Profile;
use crate::seeding::generator;
use crate::stats::Verdict;
use crate::subject::{Matrix, Tests, even_sample};
use crate::validity::Seed;

/// The number of tests on which live neurons are found, and from which probes are made.
const PROBED_TESTS: usize = 256;
/// A large model would need too much time and memory for that many.
const PROBED_TESTS_IF_HEAVY: usize = 16;

impl<'a> PostTraining<'a> {
    /// Draws the mutants, unless `stored` ones are given, and scores them on the original tests.
    pub fn score(
        context: &'a Context,
        options: &PostTrainingOptions,
        stored: Option<Vec<Mutant>>,
        memo: &Memo,
    ) -> Result<Self> {
        let subject = context.subject();
        let graph = &subject.model.graph;
        let sites = sites(&subject.model);
        let sample = probed_tests(context);
        let inputs = subject.inputs(Tests::Set(&sample), 0..sample.len())?;
        let live = liveness(&subject.engine, graph, &sites, &inputs)?;
        let catalogue = options.draw(graph, &sites, &live, context.random_seed)?;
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
            // The sample depends on the clock, so a resumed run must not draw it again.
            None => memo.get_or("mutants", || {
                affordable_mutants(context, options, catalogue)
            })?,
        };

        let pairs = mutants.len() * context.tests().len();
        context.log.stage("Scoring mutants", pairs as u64);
        let (matrix, seconds) = memo.get_or("matrix", || timed_matrix(context, &mutants))?;
        let right_count = context.predictions.right_count();
        let mutants: Vec<ScoredMutant> = mutants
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
        Ok(Self {
            context,
            goal: options.goal,
            sites,
            mutants,
            disagreements: matrix.disagreements,
            not_applicable,
            seconds_per_pair: seconds / timed_pairs.max(1) as f64,
        })
    }

    /// Takes a second look at the mutants that change nothing on the tests. One that does change
    /// the outputs on a transformed test is no equivalent, but a survivor.
    pub fn probe_equivalents(&mut self, profile: Profile) -> Result<()> {
        let context = self.context;
        let mut candidates: Vec<&mut ScoredMutant> = self
            .mutants
            .iter_mut()
            .filter(|scored| scored.verdict == Verdict::Equivalent)
            .collect();
        if candidates.is_empty() {
            return Ok(());
        }
        let probes = transformed_tests(context, profile)?;
        let probes: Vec<(&[u8], Label)> = probes
            .iter()
            .map(|(pixels, label)| (&pixels[..], *label))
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
fn timed_matrix(context: &Context, mutants: &[Mutant]) -> Result<(Matrix, f64)> {
    let subject = context.subject();
    let tests = Tests::Set(context.tests());
    let (placebos, faulty): (Vec<&Mutant>, Vec<&Mutant>) = mutants
        .iter()
        .partition(|mutant| mutant.role == Role::Placebo);
    let start = Instant::now();
    let mut matrix = subject.matrix(&faulty, tests, &context.log)?;
    let seconds = start.elapsed().as_secs_f64();
    // The placebos run apart, so that they do not count among the disagreements.
    let of_placebos = subject.matrix(&placebos, tests, &context.log)?;
    matrix.rows.extend(of_placebos.rows);
    Ok((matrix, seconds))
}

fn probed_tests(context: &Context) -> Dataset {
    let count = if context.subject().is_heavy() {
        PROBED_TESTS_IF_HEAVY
    } else {
        PROBED_TESTS
    };
    even_sample(context.tests(), count)
}

/// Each of the probed tests, under one random transformation that the `profile` allows.
fn transformed_tests(context: &Context, profile: Profile) -> Result<Vec<(Vec<u8>, Label)>> {
    let subject = context.subject();
    let sample = probed_tests(context);
    let seeds: Vec<Seed> = (0..sample.len())
        .map(|position| Seed::load(subject, &sample, position, context.tests(), true))
        .collect::<Result<_>>()?;
    let bounds = profile.resolved(&seeds).bounds();
    let mut random = generator(context.random_seed, "probes");
    let mut probes = Vec::new();
    for seed in &seeds {
        let renderer = Renderer::new(&seed.framed, subject.view.preprocessing.size, &bounds);
        let recipe = renderer.random(&mut random);
        probes.push((renderer.render(&recipe).pixels(), seed.label));
    }
    Ok(probes)
}
