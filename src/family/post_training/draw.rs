//! Draws the mutants and the placebos, as many as the user's limits allow.

use std::time::Instant;

use crate::Result;
use crate::family::context::Context;
use crate::model::Graph;
use crate::mutate::post::{Catalogue, Mutant, Operators, Selection, Site, placebos};
use crate::observer::Observer;
use crate::search::Goal;
use crate::subject::{Tests, even_sample};

// A trial of this size is over in a moment, and is enough to extrapolate the time of the rest.
const TRIAL_MUTANTS: usize = 12;
const TRIAL_TESTS: usize = 16;
/// The trial also loads and runs the model itself, which costs about as much as this many mutants.
const TRIAL_OVERHEAD: usize = 2;
/// A placebo changes every layer, so it costs about as much as this many mutants.
const PLACEBO_COST: usize = 2;
// However short the time, a run should have a score and a control to show.
const MIN_MUTANTS: usize = 4;
const MIN_PLACEBOS: usize = 2;

pub struct PostTrainingOptions {
    /// Our own operators and any from outside.
    pub operators: Operators,
    /// The ids of those to use. All are used if it is empty.
    pub selected: Vec<String>,
    pub draws: usize,
    pub subtle: bool,
    pub all_layers: bool,
    pub max_mutants: Option<usize>,
    pub placebos: usize,
    pub goal: Goal,
    /// Present under a time limit.
    pub scoring_time: Option<ScoringTime>,
}

/// How long scoring the mutants on the original tests may take.
#[derive(Clone, Copy)]
pub struct ScoringTime {
    /// If all mutants would take longer than this, a sample of them is used.
    pub max_seconds: f64,
    /// That sample is chosen to take about this long.
    pub sample_seconds: f64,
}

impl PostTrainingOptions {
    /// The mutants of `graph`, or `--max-mutants` of them. `live` says which neurons of each site
    /// ever fire.
    pub fn draw(
        &self,
        graph: &Graph,
        sites: &[Site],
        live: &[Vec<bool>],
        random_seed: u64,
    ) -> Result<Catalogue> {
        let selection = Selection {
            operators: &self.selected,
            draws: self.draws,
            subtle: self.subtle,
            all_layers: self.all_layers,
            seed: random_seed,
        };
        let mut catalogue = Catalogue::draw(&self.operators, graph, sites, live, &selection)?;
        if let Some(max_mutants) = self.max_mutants {
            catalogue.thin(max_mutants, random_seed);
        }
        Ok(catalogue)
    }
}

/// The catalogue's mutants followed by the placebos, or a sample of both if time is short.
pub fn affordable_mutants(
    context: &Context,
    mut catalogue: Catalogue,
    mut placebo_count: usize,
    scoring_time: Option<ScoringTime>,
) -> Result<Vec<Mutant>> {
    let total = catalogue.mutants.len();
    if let Some(time) = scoring_time
        && total > 0
    {
        let cost = total + PLACEBO_COST * placebo_count;
        let needed = seconds_per_mutant(context, &catalogue.mutants)? * cost as f64;
        if needed > time.max_seconds {
            let share = time.sample_seconds / needed;
            let affordable_placebos = (placebo_count as f64 * share).ceil() as usize;
            placebo_count = affordable_placebos.max(MIN_PLACEBOS).min(placebo_count);
            let affordable = (total as f64 * share) as usize;
            catalogue.thin(affordable.max(MIN_MUTANTS), context.random_seed);
            context.log.note(&format!(
                "Scoring all {total} mutants would take about {needed:.0} s, too much of the \
                 time limit, so {} were drawn, with {placebo_count} placebos.",
                catalogue.mutants.len()
            ));
        }
    }
    let mut mutants = catalogue.mutants;
    mutants.extend(placebos(placebo_count, context.random_seed, "placebos"));
    Ok(mutants)
}

/// The time that one mutant will take on all tests, from a small trial.
fn seconds_per_mutant(context: &Context, mutants: &[Mutant]) -> Result<f64> {
    let tests = even_sample(context.tests(), TRIAL_TESTS);
    let step = mutants.len().div_ceil(TRIAL_MUTANTS);
    let trial: Vec<&Mutant> = mutants.iter().step_by(step).collect();
    let subject = context.subject();
    let start = Instant::now();
    subject.matrix(&trial, Tests::Set(&tests), &context.muted())?;
    let pairs = (trial.len() + TRIAL_OVERHEAD) * tests.len();
    Ok(start.elapsed().as_secs_f64() / pairs as f64 * context.tests().len() as f64)
}
