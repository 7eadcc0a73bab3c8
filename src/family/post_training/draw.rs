//! Draws the mutants and the placebos.

use mutaug_datasets::Dataset;

use super::waves::ScoringTime;
use crate::Result;
use crate::family::context::Context;
use crate::family::results::{Family, NotApplicable};
use crate::family::sizing::Sizing;
use crate::model::Graph;
use crate::mutate::post::{
    Catalogue, Mutant, Operators, Selection, Site, liveness, placebos, sites,
};
use crate::mutate::release;
use crate::observer::Observer;
use crate::search::Goal;
use crate::subject::{Tests, even_sample};

/// The number of tests on which live neurons are found, and from which probes are made.
const PROBED_TESTS: usize = 256;
/// A large model would need too much time and memory for that many.
const PROBED_TESTS_IF_HEAVY: usize = 16;

pub struct PostTrainingOptions {
    /// Our own operators and any from outside.
    pub operators: Operators,
    /// The ids of those to use. All are used if it is empty.
    pub selected: Vec<String>,
    pub draws: usize,
    pub subtle: bool,
    pub all_layers: bool,
    pub max_mutants: Option<usize>,
    pub sizing: Sizing,
    pub placebos: usize,
    pub goal: Goal,
    /// Present under a time limit.
    pub scoring_time: Option<ScoringTime>,
}

/// Release faults are run, searched against and judged like post-training mutants.
pub struct ReleaseOptions {
    /// The ids of the operators to use. All are used if it is empty.
    pub selected: Vec<String>,
    pub placebos: usize,
    /// Present under a time limit.
    pub scoring_time: Option<ScoringTime>,
}

/// Mutants that have not met the tests yet.
pub struct Drawn {
    pub kind: Family,
    /// The faulty ones, and then the placebos.
    pub mutants: Vec<Mutant>,
    /// Under a time limit, only as many are used as can be scored in this time.
    pub scoring_time: Option<ScoringTime>,
    pub(super) goal: Goal,
    pub(super) sites: Vec<Site>,
    pub(super) not_applicable: Vec<NotApplicable>,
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

impl Drawn {
    pub fn post_training(context: &Context, options: &PostTrainingOptions) -> Result<Self> {
        let subject = context.subject();
        let graph = &subject.model.graph;
        let sites = sites(&subject.model);
        let sample = probed_tests(context);
        let inputs = subject.inputs(Tests::Set(&sample), 0..sample.len())?;
        let live = liveness(&subject.engine, graph, &sites, &inputs)?;
        let mut catalogue = options.draw(graph, &sites, &live, context.random_seed)?;
        let total = catalogue.mutants.len();
        if options.max_mutants.is_none()
            && let Some(count) = options.sizing.max_mutants(subject, options.draws)
            && count < total
        {
            catalogue.thin(count, context.random_seed);
            context.log.note(&format!(
                "The model is large, so {} of its {total} mutants are used. --max-mutants \
                 changes that.",
                catalogue.mutants.len()
            ));
        }
        Ok(Self {
            scoring_time: options.scoring_time,
            goal: options.goal,
            sites,
            ..Self::new(context, Family::PostTraining, catalogue, options.placebos)
        })
    }

    pub fn release(context: &Context, options: &ReleaseOptions) -> Result<Self> {
        let sample = probed_tests(context);
        let subject = context.subject();
        let catalogue = release::draw(subject, &sample, &options.selected, context.random_seed)?;
        Ok(Self {
            scoring_time: options.scoring_time,
            ..Self::new(context, Family::Release, catalogue, options.placebos)
        })
    }

    fn new(context: &Context, kind: Family, catalogue: Catalogue, placebo_count: usize) -> Self {
        let mut mutants = catalogue.mutants;
        mutants.extend(placebos(placebo_count, context.random_seed, "placebos"));
        let not_applicable = catalogue
            .not_applicable
            .into_iter()
            .map(|entry| NotApplicable {
                operator: entry.operator,
                reason: entry.reason,
            });
        Self {
            kind,
            mutants,
            scoring_time: None,
            goal: Goal::Mutants,
            sites: Vec::new(),
            not_applicable: not_applicable.collect(),
        }
    }

    /// Uses the `mutants` of an earlier run instead, however long they take.
    pub fn replace(&mut self, mutants: Vec<Mutant>) {
        self.mutants = mutants;
        self.scoring_time = None;
    }
}

pub(super) fn probed_tests(context: &Context) -> Dataset {
    let count = if context.subject().is_heavy() {
        PROBED_TESTS_IF_HEAVY
    } else {
        PROBED_TESTS
    };
    even_sample(context.tests(), count)
}
