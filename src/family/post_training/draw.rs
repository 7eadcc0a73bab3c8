//! Draws the mutants and the placebos.

use std::ops::RangeInclusive;

use mutaug_datasets::Dataset;

use super::waves::ScoringTime;
use crate::Result;
use crate::family::context::Context;
use crate::family::results::{Family, NotApplicable};
use crate::family::sizing::Sizing;
use crate::model::Graph;
use crate::mutate::post::{
    Catalogue, Mutant, Operators, Selection, Site, liveness, rounded_copies, sites,
};
use crate::mutate::{Role, release};
use crate::observer::Observer;
use crate::search::Goal;
use crate::subject::{Tests, even_sample};

/// Live neurons are found on one test for this many passes of the budget, within these limits.
const PASSES_PER_PROBED_TEST: usize = 256;
const PROBED_TESTS: RangeInclusive<usize> = 16..=256;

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
    pub sizing: Sizing,
    pub placebos: usize,
    /// Present under a time limit.
    pub scoring_time: Option<ScoringTime>,
}

/// Mutants that have not met the tests yet.
pub struct Drawn {
    pub kind: Family,
    /// The faulty ones, and then the placebos once they are added.
    pub mutants: Vec<Mutant>,
    /// Under a time limit, only as many are used as can be scored in this time.
    pub scoring_time: Option<ScoringTime>,
    placebos: usize,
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
                "A sample of {} of the model's {total} mutants is used. --max-mutants changes that.",
                catalogue.mutants.len()
            ));
        }
        Ok(Self {
            scoring_time: options.scoring_time,
            goal: options.goal,
            sites,
            ..Self::new(Family::PostTraining, catalogue, options.placebos)
        })
    }

    pub fn release(context: &Context, options: &ReleaseOptions) -> Result<Self> {
        let sample = probed_tests(context);
        let subject = context.subject();
        let (tests, seed) = (&context.tests().real_part(), context.random_seed);
        let mut catalogue = release::draw(subject, tests, &sample, &options.selected, seed)?;
        let (total, count) = (
            catalogue.mutants.len(),
            options.sizing.max_release_faults(subject),
        );
        if count < total {
            catalogue.thin(count, context.random_seed);
            context.log.note(&format!(
                "A sample of {count} of the model's {total} release faults is used. --sizing full \
                 uses all."
            ));
        }
        Ok(Self {
            scoring_time: options.scoring_time,
            ..Self::new(Family::Release, catalogue, options.placebos)
        })
    }

    fn new(kind: Family, catalogue: Catalogue, placebos: usize) -> Self {
        let not_applicable = catalogue
            .not_applicable
            .into_iter()
            .map(|entry| NotApplicable {
                operator: entry.operator,
                reason: entry.reason,
            });
        Self {
            kind,
            mutants: catalogue.mutants,
            placebos,
            scoring_time: None,
            goal: Goal::Mutants,
            sites: Vec::new(),
            not_applicable: not_applicable.collect(),
        }
    }

    /// Uses the `mutants` of an earlier run instead, however long they take. Of its placebos only the
    /// number is kept, since their precision goes with the kill margin.
    pub fn replace(&mut self, mut mutants: Vec<Mutant>) {
        let placebos = mutants.extract_if(.., |mutant| mutant.role == Role::Placebo);
        self.placebos = placebos.count();
        self.mutants = mutants;
        self.scoring_time = None;
    }

    /// Adds the placebos, with `bits` of mantissa.
    pub fn add_placebos(&mut self, bits: u32, random_seed: u64) {
        let placebos = rounded_copies(bits, self.placebos, random_seed, "placebos");
        self.mutants.extend(placebos);
    }
}

pub(super) fn probed_tests(context: &Context) -> Dataset {
    let count = context
        .subject()
        .budget()
        .one_per(PASSES_PER_PROBED_TEST, PROBED_TESTS);
    even_sample(&context.tests().real_part(), count)
}
