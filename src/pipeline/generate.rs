//! The second step of a run: search for new images, and save them with the enlarged set.

use std::path::Path;

use super::aim::against_what_gets_through;
use super::generated::Generated;
use super::pool::PoolLosses;
use super::prepare::PreparedRun;
use super::write::ReportBuilder;
use crate::Result;
use crate::config::Phase;
use crate::family::post_training::affordable_images;
use crate::family::{Family, MutantFamily, Request, SearchSetup, Searcher, Survivor, targets_of};
use crate::harm::MIN_GRADED_IMAGES;
use crate::observer::{Observer, stage};
use crate::pool::Standing;
use crate::report::SearchReport;
use crate::search::{GeneratedTest, Strategy, add_graded};
use crate::store::{StoredImages, file_name, write_pngs, write_rejected, write_sets};

/// A run that has carried images over asks for fewer looks. It makes do with these shares of the
/// usual graded images and of those that kill, and has this many times the attempts to choose from.
const GRADED_AFTER_CARRYING: f64 = 0.5;
const KILLING_AFTER_CARRYING: f64 = 0.8;
const ATTEMPTS_AFTER_CARRYING: usize = 2;

struct Found<'a> {
    /// The enlarged set's: the kept ones, followed by the new ones.
    images: Vec<GeneratedTest>,
    /// The pool's images that are only in the set of the pass marks.
    checks: Vec<GeneratedTest>,
    on_pool: &'a PoolLosses,
    /// The most that the enlarged set may gain. The `carried` ones are on top of `--max-new`.
    max_new: Option<usize>,
    carried: usize,
    targets: Vec<Survivor>,
    /// Whether the time limit ended a search.
    cut_short: bool,
}

/// Adds to the `earlier` images, if there are any, whose files are in the run `folder`. A run that
/// only scores generates nothing.
pub fn generate(
    run: &PreparedRun,
    earlier: Option<StoredImages>,
    folder: &Path,
    results: &mut ReportBuilder,
) -> Result<Generated> {
    let Some(setup) = &run.search_setup else {
        return Ok(Generated::default());
    };
    let inputs = &run.context.inputs;
    let mut stored = earlier.unwrap_or_else(|| StoredImages::new(setup.bounds));
    let kept = stored.load_accepted(inputs, folder)?;
    let mut images = Vec::from_iter(kept.into_iter().map(|image| image.test));
    let with = |standing, images: &[GeneratedTest], stored: &StoredImages| {
        let own = images
            .iter()
            .filter(|own| stored.standing_of(&own.origin) == standing);
        Vec::from_iter(own.cloned())
    };
    let on_pool = PoolLosses::measure(run)?;
    let tests = stored
        .accepted
        .iter()
        .filter(|own| stored.standing_of(&own.origin) == Standing::Test);
    let carried = tests.filter(|own| own.carried.is_some()).count();
    let max_new = run
        .options
        .new_images
        .max
        .map(|max| max.saturating_add(carried));
    let room = room(max_new, &with(Standing::Test, &images, &stored));
    images.extend(on_pool.take_images(run, &mut stored, room)?);
    let mut found = Found {
        images: with(Standing::Test, &images, &stored),
        checks: with(Standing::Check, &images, &stored),
        on_pool: &on_pool,
        max_new,
        carried,
        targets: Vec::new(),
        cut_short: false,
    };
    let earlier = found.images.len();
    found.search_for_each_family(run)?;
    images.extend_from_slice(&found.images[earlier..]);

    run.context.log.stage(stage::SAVING, 0);
    stored.search = Some(setup.basis);
    stored.targets = pre_training_ids(&found.targets);
    for image in &images[stored.accepted.len()..] {
        stored.accept(file_name(image), image);
    }
    let staging = &results.staging;
    write_pngs(
        staging,
        &stored,
        &Vec::from_iter(images.iter().map(|own| &own.image)),
    )?;
    drop(images);
    // A kill must hold for the saved file, so everything from here on uses what is read back.
    let accepted = stored.load_accepted(inputs, staging)?;
    let report = &mut results.report;
    let reading = &run.options.reading;
    let set = write_sets(inputs, reading, &stored, &accepted, staging, report)?;
    results.expected.set = Some(set.digest.clone());
    let strategy = run.options.strategy()?.kind();
    report.search = Some(SearchReport {
        cut_short: found.cut_short,
        rejected: stored.rejected.len(),
        rejected_graded: stored.rejected_graded(),
        ..search_report(setup, strategy, found.images.len())
    });
    let rejected = stored.load_rejected(inputs, folder);
    write_rejected(staging, &rejected)?;
    Ok(Generated {
        accepted,
        rejected,
        targets: found.targets,
        set: Some(set),
        on_pool,
    })
}

/// The number of images that `max_new` allows besides these.
fn room(max_new: Option<usize>, images: &[GeneratedTest]) -> usize {
    max_new.map_or(usize::MAX, |max_new| max_new.saturating_sub(images.len()))
}

fn is_for_release(run: &PreparedRun, image: &GeneratedTest) -> bool {
    let mut mutants = run.release.iter().flat_map(|family| &family.mutants);
    mutants.any(|scored| Some(&scored.mutant.id) == image.origin.target.as_ref())
}

impl Found<'_> {
    fn search_for_each_family(&mut self, run: &PreparedRun) -> Result<()> {
        let max_new = self.max_new;
        let kept = self.images.iter();
        let kept_unaimed = kept
            .clone()
            .filter(|own| own.is_graded() || own.is_real() || own.is_kept())
            .count();
        let kept_for_release = kept.filter(|image| is_for_release(run, image)).count();
        let graded = self.graded(run)?;

        // The pre-training family goes first, since its images kill many post-training mutants too.
        let mut families = run.families();
        families.retain(|family| family.kind() != Family::Release);
        families.sort_by_key(|family| family.kind() != Family::PreTraining);

        // Without `--max-new`, the images of the later searches are on top of these families' quotas.
        let mut max_images = max_new.map_or(kept_unaimed + kept_for_release, |_| self.carried);
        for (position, &family) in families.iter().enumerate() {
            let targets = targets_of(family)?;
            // Each family may take an equal part of what those before it have left of `--max-new`.
            let families_left = families.len() - position;
            let share = max_new.map(|max_new| (max_new - max_images) / families_left);
            let quota = family.image_quota(&targets, share);
            max_images += share.map_or(self.reduced(quota, KILLING_AFTER_CARRYING), |_| quota);
            self.add_kills(run, family, targets, max_images)?;
        }
        if let Some(family) = &run.release {
            let targets = targets_of(family)?;
            let quota = family
                .image_quota(&targets, None)
                .saturating_sub(kept_for_release);
            let max_images = max_new.unwrap_or(self.images.len() + quota);
            self.add_kills(run, family, targets, max_images)?;
        }
        let search = run.search(Phase::GradedImages)?;
        search.extend_distinct(&mut self.images, graded, max_new.unwrap_or(usize::MAX));
        let marked = [&self.images[..], &self.checks].concat();
        let aimed = against_what_gets_through(
            run,
            self.on_pool,
            &marked,
            room(self.max_new, &self.images),
        )?;
        self.images.extend(aimed);

        if self.cut_short {
            run.context.log.note("The time limit ended the search.");
        }
        Ok(())
    }

    /// The `usual` number of images, or this `share` of it beside carried ones.
    fn reduced(&self, usual: usize, share: f64) -> usize {
        match self.carried {
            0 => usual,
            _ => (share * usual as f64) as usize,
        }
    }

    /// Adds images that kill the `targets`, until there are `max_images` in all.
    fn add_kills(
        &mut self,
        run: &PreparedRun,
        family: &dyn MutantFamily,
        mut targets: Vec<Survivor>,
        max_images: usize,
    ) -> Result<()> {
        targets.retain(|target| !self.on_pool.is_exposed(&target.id, &self.checks));
        let request = Request {
            targets: &targets,
            kept: &self.images,
            max_images,
            evaluation_seconds: run.options.running.budget.seconds_for(Phase::Evaluation),
        };
        let mut search = run.search(Phase::Search(family.kind()))?;
        if self.carried > 0 {
            search.size.attempts *= ATTEMPTS_AFTER_CARRYING;
        }
        let strategy = &run.options.strategy()?;
        let new = family.generate(Searcher { search, strategy }, &request)?;
        search.extend_distinct(&mut self.images, new, max_images);
        self.cut_short |= search.is_out_of_time();
        self.targets.extend(targets);
        Ok(())
    }

    /// The graded images that the run lacks. Real images near the boundary take their place.
    fn graded(&mut self, run: &PreparedRun) -> Result<Vec<GeneratedTest>> {
        let Some(harm) = &run.harm else {
            return Ok(Vec::new());
        };
        let search = run.search(Phase::GradedImages)?;
        let grades = harm.real_margins.grades(search.least_margin);
        let is_measured = run
            .context
            .pool
            .as_ref()
            .is_some_and(|own| own.margins.is_some());
        let serves = |image: &&GeneratedTest| {
            image.is_graded()
                || (is_measured && image.is_real() && grades.contains(&image.origin.margin))
        };
        let serving = self
            .images
            .iter()
            .chain(&self.checks)
            .filter(serves)
            .count();
        let wanted = self
            .reduced(run.graded, GRADED_AFTER_CARRYING)
            .max(run.graded.min(MIN_GRADED_IMAGES));
        let mut count = wanted
            .saturating_sub(serving)
            .min(room(self.max_new, &self.images));
        if let Some(seconds) = run.options.running.budget.seconds_for(Phase::Evaluation) {
            let affordable = run
                .edited_families()
                .map(|family| affordable_images(family, seconds));
            count = affordable
                .fold(count, usize::min)
                .max(count.min(MIN_GRADED_IMAGES));
        }
        run.context.log.stage(stage::GRADED, count as u64);
        let mut images = self.images.clone();
        add_graded(&search, &grades, count, &mut images)?;
        self.cut_short |= search.is_out_of_time();
        Ok(images.split_off(self.images.len()))
    }
}

fn pre_training_ids(targets: &[Survivor]) -> Vec<String> {
    targets
        .iter()
        .filter(|target| target.family == Family::PreTraining)
        .map(|target| target.id.clone())
        .collect()
}

/// The curves are filled in later, from the outcomes of the images.
pub(super) fn search_report(
    setup: &SearchSetup,
    strategy: Strategy,
    control_images: usize,
) -> SearchReport {
    SearchReport {
        strategy,
        profile: setup.basis.profile,
        least_margin: setup.basis.least_margin,
        seeds: setup.seeds.len(),
        real_pass_rate: setup.gate.real_pass_rate(),
        distance_limit: setup.gate.distance_limit(),
        class_ratio_limit: setup.gate.class_ratio_limit(),
        class_separation: setup.gate.class_separation(),
        second_opinion_accuracy: setup
            .second_opinion
            .as_ref()
            .map(|opinion| opinion.accuracy),
        cut_short: false,
        curve: Vec::new(),
        pre_training_curve: Vec::new(),
        release_curve: Vec::new(),
        rejected: 0,
        rejected_graded: 0,
        control_images,
    }
}
