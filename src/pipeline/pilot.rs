//! Forecasts a run's stages. It times a piece of the scoring and a step of the search, and scales
//! those up to the run's own sizes.

use crate::Result;
use crate::config::{FamilyOptions, Options};
use crate::family::post_training::{DEFAULT_MAX_IMAGES, Drawn, Pace};
use crate::family::{Context, Family, SearchSetup};
use crate::memo::Memo;
use crate::mutate::pre::Selection;
use crate::observer::{Muted, StageTime, stage};
use crate::search::{IMAGES_PER_TARGET, STARTS, Search, seconds_per_step};
use crate::subject::TestOrder;

/// A search without a mutant stops at its aim. That takes about as long as this many steps with one.
const STEPS_WITHOUT_A_MUTANT: f64 = 6.0;
/// A survivor stops at its first kill, after about this share of the images. It meets the new ones,
/// and as many of the baselines'.
const SHARE_OF_IMAGES_MET: f64 = 0.12;
/// The same for a detector or segmenter, half of whose survivors are never killed.
const SHARE_OF_PHOTOS_MET: f64 = 0.6;
/// A mutant meets only the pool's images that are within its reach.
const SHARE_OF_POOL_MET: f64 = 0.4;
/// With an ample budget, the targets are usually killed after this share of the attempts.
const SHARE_OF_AMPLE_ATTEMPTS: f32 = 0.4;

pub struct Pilot<'a> {
    pub options: &'a Options,
    pub context: &'a Context<'a>,
    pub drawn: &'a [Drawn],
    /// Present if scoring is adaptive.
    pub order: Option<&'a TestOrder>,
    pub kill_margin: f32,
    pub graded: usize,
    pub probed_per_fault: usize,
}

impl Pilot<'_> {
    pub fn stages(
        &self,
        families: &FamilyOptions,
        setup: Option<&SearchSetup>,
    ) -> Result<Vec<StageTime>> {
        let mut stages = Vec::new();
        // For each new image, and for those that the release faults are probed on.
        let (mut judging_each, mut probing) = (0.0, 0.0);
        for drawn in self.drawn.iter().rev() {
            let pace = drawn.pace(self.context, self.order, self.kill_margin)?;
            let Pace {
                seconds_per_pair,
                surviving,
                mut tests_met,
            } = pace;
            let seconds_per_test = seconds_per_pair * drawn.mutants.len() as f64;
            let mut name = stage::SCORING;
            if drawn.kind == Family::Release {
                name = stage::SCORING_RELEASE;
                tests_met =
                    tests_met.max(self.probed_per_fault.min(self.context.tests().len()) as f64);
                probing = seconds_per_test * self.probed_per_fault.min(self.graded) as f64;
            }
            stages.push((name, seconds_per_test * tests_met));
            if self.order.is_some() {
                let audited = drawn.expected_audits(surviving) * self.context.tests().len();
                stages.push((stage::AUDITING, seconds_per_pair * audited as f64));
            }
            if let Some(pool) = &self.context.pool {
                let images = SHARE_OF_POOL_MET * pool.measured.len() as f64;
                stages.push((stage::MEASURING_ON_POOL, seconds_per_test * images));
            }
            let share_met = match self.context.subject().task.parts() {
                Some(_) => SHARE_OF_PHOTOS_MET,
                None => SHARE_OF_IMAGES_MET,
            };
            judging_each += seconds_per_test * surviving * share_met;
        }
        if let Some(setup) = setup {
            let images = self.add_searches(families, setup, &mut stages)?;
            stages.insert(
                stages.len() - 1,
                (stage::JUDGING, judging_each * images + probing),
            );
            stages.push((stage::JUDGING_BASELINE, judging_each * images));
        }
        let times = stages
            .into_iter()
            .map(|(name, seconds)| StageTime { name, seconds });
        Ok(times.collect())
    }

    /// Adds the stages that search, with that of the baselines last. Returns the number of images.
    fn add_searches(
        &self,
        families: &FamilyOptions,
        setup: &SearchSetup,
        stages: &mut Vec<(&'static str, f64)>,
    ) -> Result<f64> {
        let memo = Memo::default();
        let search = Search {
            observer: &Muted(&self.context.log),
            ..setup.search(&memo, None)
        };
        let model = &search.subject.model.graph;
        let mutants = self.drawn.first().map_or(&[][..], |drawn| &drawn.mutants);
        let typical = mutants
            .get(mutants.len() / 2)
            .map_or(&[][..], |mutant| &mutant.edits);
        // For one image.
        let guides = Vec::from_iter(
            search
                .size
                .is_steered_by_mutants
                .then(|| model.patched(typical))
                .transpose()?,
        );
        let step = seconds_per_step(&search, &guides)? / STARTS as f64;
        let attempt = step * search.size.steps_per_attempt() as f64;
        let without_a_mutant = match search.subject.task.parts() {
            Some(_) => attempt,
            None => step * STEPS_WITHOUT_A_MUTANT,
        };

        let mut images = self.graded;
        stages.push((stage::GRADED, without_a_mutant * images as f64));
        if let Some(family) = &families.pre_training {
            // Each operator has about one target. Half as many instances guide each side as judge,
            // and those that share a backbone cost no more than one.
            let wanted = Selection::parse(&family.selected)?.operator_count() * IMAGES_PER_TARGET;
            let pairs = match search.subject.features {
                Some(_) => 1,
                None => self.options.retraining.judges / 2,
            };
            let starts = wanted * search.size.starts_per_image * pairs;
            stages.push((stage::SEARCHING_RETRAINED, attempt * starts as f64));
            images += wanted;
        }
        if !mutants.is_empty() {
            let starts = STARTS * search.size.attempts.min(mutants.len());
            let share = search
                .subject
                .budget()
                .between(1.0, SHARE_OF_AMPLE_ATTEMPTS);
            stages.push((stage::SEARCHING, attempt * starts as f64 * f64::from(share)));
            images += starts.min(DEFAULT_MAX_IMAGES);
        }
        let images = images.min(self.options.new_images.max.unwrap_or(usize::MAX)) as f64;
        stages.push((stage::BASELINES, without_a_mutant * images));
        Ok(images)
    }
}
