//! The pool's part in a run: what each mutant loses on it, and which of its images the run keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::prepare::PreparedRun;
use crate::Result;
use crate::config::Phase;
use crate::family::post_training::ScoredMutant;
use crate::family::{PoolBasis, lost_by};
use crate::mutate::Role;
use crate::observer::{Observer, stage};
use crate::pool::PoolRecord;
use crate::search::{GeneratedTest, Offer, cover};
use crate::stats::Verdict;
use crate::store::StoredImages;
use crate::subject::{FramedTest, Tests};

/// A survivor gets this many images, since one would seldom expose the like mutants that are held out.
const IMAGES_PER_SURVIVOR: usize = 3;
/// A person is asked for each one's label.
const MAX_EXPOSING: usize = 100;
/// A loss can do without the rare flips for which a verdict must look, at the far end of a reach.
const SHARE_OF_REACH: f32 = 0.5;
/// Each part runs the model too, which smaller ones would repeat too often.
const MUTANTS_PER_TIMED_PART: usize = 24;

/// For the id of each mutant that counts, the measured images whose answers it changes.
#[derive(Default, Serialize, Deserialize)]
pub struct PoolLosses(BTreeMap<String, Vec<usize>>);

impl PoolLosses {
    pub fn measure(run: &PreparedRun) -> Result<Self> {
        let context = run.context;
        let Some(pool) = &context.pool else {
            return Ok(Self::default());
        };
        let seeds = Vec::from_iter(pool.measured.keys().copied());
        let images = Vec::from_iter(seeds.iter().map(|seed| &context.inputs.pool_images[seed]));
        let answers = Vec::from_iter(images.iter().map(|image| image.record.answer()));
        let tests = images.iter().zip(&answers).map(|(own, label)| FramedTest {
            image: &own.image,
            framed: &own.framed,
            label,
        });
        let tests = Vec::from_iter(tests);
        let margins = images.iter().map(|own| own.record.margin / SHARE_OF_REACH);
        let margins = Vec::from_iter(margins.enumerate());
        // Where the pool measures no loss, it matters only to the search.
        let is_needed = |scored: &&ScoredMutant| match pool.margins {
            Some(_) => scored.is_faulty() && scored.verdict.counts(),
            None => is_target(scored),
        };
        let all = run.edited_families().flat_map(|family| &family.mutants);
        let mutants = Vec::from_iter(all.clone().filter(is_needed));
        // How many held-out mutants count must not decide what is known of the targeted ones.
        let scoring = run.options.mutants.scoring;
        let scoring = scoring.resolved(context.subject(), all.count(), tests.len());
        context.log.stage(stage::MEASURING_ON_POOL, 0);
        run.memo.remember("losses on the pool", || {
            let deadline = run.options.running.budget.deadline(Phase::Pool);
            let mut losses = Self::default();
            for part in parts(&mutants, deadline.is_some()) {
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    let note = "The time limit leaves some mutants' losses estimated, and not \
                                measured on the pool.";
                    context.log.note(note);
                    return Ok((losses, false));
                }
                let lost = lost_by(context, scoring, &part, Tests::Framed(&tests), &margins)?;
                for (scored, lost) in part.iter().zip(lost) {
                    let lost = lost.into_iter().map(|at| seeds[at]).collect();
                    losses.0.insert(scored.mutant.id.clone(), lost);
                }
            }
            Ok((losses, true))
        })
    }

    /// The accuracy that the mutant with this `id` loses, if the pool has measured that.
    pub fn drop_of(&self, run: &PreparedRun, id: &str) -> Option<f64> {
        let pool = run.context.pool.as_ref()?;
        pool.margins?;
        let images = &run.context.inputs.pool_images;
        let cost = |seed: &usize| images[seed].record.cost_of(pool.measured[seed]);
        Some(self.0.get(id)?.iter().fold(0.0, |sum, at| sum + cost(at)))
    }

    /// Whether one of the `taken` images exposes the mutant with this `id`.
    pub fn is_exposed(&self, id: &str, taken: &[GeneratedTest]) -> bool {
        let lost = self.0.get(id).map_or(&[][..], Vec::as_slice);
        let mut real = taken.iter().filter(|image| image.is_real());
        real.any(|image| lost.contains(&image.origin.seed))
    }

    /// Adds the pool's images that the `stored` ones lack, the most useful first, and returns them.
    /// At most `room` join the enlarged set.
    pub fn take_images(
        &self,
        run: &PreparedRun,
        stored: &mut StoredImages,
        mut room: usize,
    ) -> Result<Vec<GeneratedTest>> {
        let Some(pool) = &run.context.pool else {
            return Ok(Vec::new());
        };
        let search = run.search(Phase::GradedImages)?;
        let inputs = &run.context.inputs;
        let record = |seed: usize| &inputs.pool_images[&seed].record;
        // Another runtime may give another answer on a narrower one.
        let is_usable = |&seed: &usize| {
            let record: &PoolRecord = record(seed);
            record.margin >= search.least_margin || record.label() != record.answer()
        };
        let mut useful = pool.wanted.clone();
        useful.extend(self.exposing(run, pool, is_usable));
        let mut sampled = Vec::from_iter(inputs.pool_images.keys().copied());
        sampled.retain(|&seed| record(seed).stake > 0.0);
        sampled.sort_by(|&a, &b| record(a).margin.total_cmp(&record(b).margin));

        let mut taken = Vec::new();
        for seed in useful.iter().copied().chain(sampled).filter(is_usable) {
            if stored.pool.contains_key(&seed) {
                continue;
            }
            let mut record = record(seed).clone();
            // A test that the model was trained on would flatter it.
            let may_join = record.is_confirmed() && !pool.survey.is_training;
            record.joins = may_join && useful.contains(&seed) && room > 0;
            room -= usize::from(record.joins);
            taken.push(search.real_image(&inputs.seed(seed)?, record.margin));
            stored.pool.insert(seed, record);
        }
        Ok(taken)
    }

    /// Few images that expose the targeted survivors. No held-out mutant has a say.
    fn exposing(
        &self,
        run: &PreparedRun,
        pool: &PoolBasis,
        is_usable: impl Fn(&usize) -> bool,
    ) -> Vec<usize> {
        let all = run.edited_families().flat_map(|family| &family.mutants);
        let targets = all.filter(|scored| is_target(scored));
        let lost = targets.filter_map(|scored| self.0.get(&scored.mutant.id));
        let lost = Vec::from_iter(lost.map(BTreeSet::from_iter));
        let (mut seeds, mut offers) = (Vec::new(), Vec::new());
        for seed in pool.measured.keys().copied().filter(is_usable) {
            let record = &run.context.inputs.pool_images[&seed].record;
            let meets = Vec::from_iter((0..lost.len()).filter(|&at| lost[at].contains(&seed)));
            if !meets.is_empty() {
                seeds.push(seed);
                offers.push(Offer {
                    meets,
                    class: record.answer().class(),
                    cost: 1.0,
                    margin: record.margin,
                });
            }
        }
        let all_admissible = |_| vec![true; offers.len()];
        let chosen = cover(
            &offers,
            IMAGES_PER_SURVIVOR,
            0..=MAX_EXPOSING,
            all_admissible,
        );
        chosen.into_iter().map(|at| seeds[at]).collect()
    }
}

/// Under a time limit, the `mutants` run in parts, and those that the search may see go first.
fn parts<'a>(mutants: &[&'a ScoredMutant], is_timed: bool) -> Vec<Vec<&'a ScoredMutant>> {
    let mut mutants = mutants.to_vec();
    if !is_timed {
        return vec![mutants];
    }
    mutants.sort_by_key(|scored| scored.mutant.role != Role::Targeted);
    mutants
        .chunks(MUTANTS_PER_TIMED_PART)
        .map(<[_]>::to_vec)
        .collect()
}

fn is_target(scored: &ScoredMutant) -> bool {
    scored.mutant.role == Role::Targeted && scored.verdict == Verdict::Survived
}
