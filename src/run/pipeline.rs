//! The main job: score the tests, search for new images, and have the judges score again.

use std::path::Path;

use super::baseline::rounding_margin;
use super::context::Context;
use super::families::Chosen;
use super::folder::{CONFIG, REPORT, RunFolder};
use super::forecast::Forecast;
use super::ground::Ground;
use super::instances::{Instances, Program};
use super::post::PostTraining;
use super::pre::{self, Court, Plan, Ruling};
use super::results::{self, Draft};
use super::settings::{Settings, required};
use super::stored::{StoredImages, StoredMutants, failures};
use crate::memo::Memo;
use crate::observer::Observer;
use crate::report::{Report, Verdict};
use crate::score::{Tests, mean, share};
use crate::search::{Find, Panel, as_tests, at_random, near_the_boundary};
use crate::{Error, Result};

pub const RANDOM_DRAWS: usize = 10;
const MOST_IMAGES: usize = 100;

/// Finds the mutants that survive the tests, and writes the run folder.
pub fn score(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    settings.on_threads(|| run(settings, Task::Score, observer))
}

/// Scores the tests, generates images that kill the survivors, and writes the run folder with the
/// enlarged set.
pub fn augment(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    settings.on_threads(|| run(settings, Task::Augment, observer))
}

pub(super) enum Task<'a> {
    Score,
    Augment,
    /// Judges the images that a finished run has stored, once they have been edited, without a search.
    Review(&'a (dyn Fn(&mut StoredImages) -> Result<()> + Sync)),
}

pub(super) fn run(settings: &Settings, task: Task, observer: &dyn Observer) -> Result<Report> {
    let (out, chosen) = (required(&settings.out, "out")?, Chosen::from(settings)?);
    let context = &Context::open(settings, observer)?;
    let (folder, identity) = (RunFolder::claim(out)?, context.identity()?);
    [&settings.tests, &settings.train].into_iter().flatten().try_for_each(|input| folder.protect(input))?;
    let mut reviewed = earlier_images(settings, &task, out, &identity)?;
    if let (Task::Review(edit), Some(stored)) = (&task, &mut reviewed) {
        edit(stored)?;
    }
    let memo =
        folder.memo(format!("{identity} {} {:?}", context.subject.engine.backend(), settings.time_limit).as_bytes());

    let instances = Instances::open(context, chosen.pre.is_some())?;
    let plan =
        instances.as_ref().zip(chosen.pre).map(|(instances, selected)| Plan::new(instances, &selected)).transpose()?;
    let searches = !matches!(task, Task::Score);
    let instances = instances.filter(|_| searches || plan.is_some());
    if let Some(instances) = instances.as_ref().filter(|instances| instances.training().is_some()) {
        let forecast = Forecast::new(instances, plan.as_ref().unwrap_or(&Plan::default()), searches)?;
        observer.note(&forecast.to_string());
        if forecast.seconds.zip(context.clock.remaining()).is_some_and(|(needed, left)| needed > left) {
            context.clock.note("Trainings are never cut short, so this run may take longer than its time limit.");
        }
    }
    let healthy = instances.as_ref().map_or(Ok(Panel::default()), Instances::healthy_panel)?;
    let stored_mutants = reviewed.as_ref().map(|_| StoredMutants::read(out)).transpose()?;
    let post =
        chosen.post.map(|operators| PostTraining::score(context, &operators, stored_mutants, &memo)).transpose()?;

    let barred: Vec<usize> =
        reviewed.iter().flat_map(|stored| &stored.rejected).map(|rejection| rejection.image.origin.seed).collect();
    let noise = rounding_margin(&context.subject, &context.tests, settings.random_seed(), &context.clock)?;
    let ground = searches.then(|| Ground::prepare(context, &healthy, &barred, noise)).transpose()?;
    let memo = memo.within(&format!("{barred:?}"));
    let run = Run {
        context,
        post: post.as_ref(),
        instances: instances.as_ref(),
        plan: plan.as_ref(),
        ground: ground.as_ref(),
        memo,
    };
    let mut draft = Draft::new(context, identity, folder.stage()?);
    if let Some(ground) = &ground {
        let mut stored = reviewed.unwrap_or_else(|| StoredImages::new(ground.profile.bounds()));
        let replay = |image: &super::stored::StoredImage| {
            image.origin.clone().replay(&context.seed(image.origin.seed)?, &stored.bounds, &context.subject)
        };
        let mut images: Vec<Find> = stored.accepted.iter().map(replay).collect::<Result<_>>()?;
        let cut_short = matches!(task, Task::Augment) && run.search(ground, &mut images, &mut stored.targets)?;
        draft.report.search = Some(ground.report(cut_short, stored.rejected.len()));
        draft.add_images(images, stored)?;
    }
    run.judge(&mut draft)?;
    draft.expect(noise, &healthy);
    draft.report.trained = instances.as_ref().map_or(0, Instances::trained);

    let report = results::finish(draft, post.as_ref())?;
    crate::files::write_whole(&folder.staging().join(CONFIG), settings.to_config()?.as_bytes())?;
    crate::observer::keep_going(observer)?;
    folder.publish()?;
    Ok(report)
}

/// The images of the finished run in `out` that this one builds on: all of them in a review, and
/// in `augment` if some have been rejected. Refuses to replace a different run unasked.
fn earlier_images(settings: &Settings, task: &Task, out: &Path, identity: &str) -> Result<Option<StoredImages>> {
    let is_review = matches!(task, Task::Review(_));
    if !is_review && (settings.overwrite || !out.join(REPORT).exists()) {
        return Ok(None);
    }
    let earlier = Report::read(out)?;
    match &earlier.search {
        _ if is_review && earlier.identity != identity => {
            Err(Error::file(out, "the model, the tests or the settings have changed since this run"))
        }
        None if is_review => Err(Error::file(out, "this run only scored, so it has no images to review")),
        _ if earlier.identity != identity || (earlier.search.is_some() && matches!(task, Task::Score)) => Err(
            Error::file(out, "it holds the results of a different run; give --out a new folder, or add --overwrite"),
        ),
        Some(search) if is_review || search.rejected > 0 => StoredImages::read(out).map(Some),
        _ => Ok(None),
    }
}

/// The parts of a run. Those that its settings do not call for are absent.
struct Run<'a> {
    context: &'a Context<'a>,
    post: Option<&'a PostTraining<'a>>,
    instances: Option<&'a Instances<'a>>,
    plan: Option<&'a Plan>,
    ground: Option<&'a Ground<'a>>,
    memo: Memo,
}

impl Run<'_> {
    /// Adds new images, and names the pre-training targets. Returns whether time ran out.
    fn search(&self, ground: &Ground, images: &mut Vec<Find>, target_ids: &mut Vec<String>) -> Result<bool> {
        let Context { settings, clock, .. } = self.context;
        let (mut cut_short, mut allowed) = (false, 0);
        if let Some((instances, plan)) = self.instances.zip(self.plan) {
            let [scouted, _] = plan.mutants_to_train(1);
            clock.stage("Training", (scouted * (instances.roles.screens.len() + instances.roles.guides.len())) as u64);
            let targets = pre::choose_targets(self.context, instances, plan, ground.search(&self.memo, 1.0).healthy)?;
            *target_ids = targets.iter().map(|target| target.id().to_owned()).collect();
            allowed = settings.max_new.map_or(pre::IMAGES_PER_TARGET * targets.len(), |most| {
                if self.post.is_some() { most / 2 } else { most }
            });
            let each = allowed.div_ceil(targets.len().max(1)).min(pre::IMAGES_PER_TARGET);
            let search = ground.search(&self.memo, 0.3);
            let found = pre::search(&search, instances, &targets, images, each)?;
            search.extend_distinct(images, found, allowed);
            cut_short |= search.is_out_of_time();
        }
        if let Some(post) = self.post {
            let most = settings.max_new.unwrap_or(allowed + MOST_IMAGES);
            let affordable = clock.remaining().map_or(usize::MAX, |left| post.affordable_images(0.2 * left));
            let search = ground.search(&self.memo, 0.45);
            let found = post.search(&search, images, most.saturating_sub(images.len()).min(affordable))?;
            search.extend_distinct(images, found, most);
            cut_short |= search.is_out_of_time();
        }
        if cut_short {
            clock.note("The time limit ended the search.");
        }
        Ok(cut_short)
    }

    /// Everything from here on may see the judges, so nothing here changes the images.
    fn judge(&self, draft: &mut Draft) -> Result<()> {
        let pass_rate = self.healthy_pass_rate(draft)?;
        let baselines = self.baseline_images(draft.images.len())?;
        if let Some(post) = self.post {
            self.context.clock.stage("Judging", 0);
            let scores: Vec<Option<f64>> =
                baselines.iter().map(|images| post.held_out_score_with(images)).collect::<Result<_>>()?;
            let rows = post.rows_on_new(&draft.images)?;
            let attacked =
                self.ground.map_or(Ok(Vec::new()), |ground| post.attack_placebos(&ground.search(&self.memo, 0.8)))?;
            draft.add_post_training(post, &rows, &attacked);
            results::add_controls(&mut draft.report.scores.post_training, pass_rate, &scores);
        }
        if let Some((instances, plan)) = self.instances.zip(self.plan) {
            let scores = self.judge_pre_training(instances, plan, draft, &baselines)?;
            results::add_controls(&mut draft.report.scores.pre_training, pass_rate, &scores);
        }
        Ok(())
    }

    /// Returns the score of each of the `baselines`.
    fn judge_pre_training(
        &self,
        instances: &Instances,
        plan: &Plan,
        draft: &mut Draft,
        baselines: &[Vec<Find>],
    ) -> Result<Vec<Option<f64>>> {
        let clock = &self.context.clock;
        clock.stage(
            "Training and judging",
            (plan.mutants_to_train(2 + usize::from(self.ground.is_some()))[0] * instances.roles.judges.len()) as u64,
        );
        let mut court = Court::new(self.context, instances, plan);
        let Ruling { operators, mutants, mut scores } = court.judge(&draft.images, &draft.targets)?;
        let curve = court.curve(&draft.images)?;
        draft.report.search.iter_mut().for_each(|search| search.pre_training_curve.clone_from(&curve));
        for (mutant, exposing) in mutants {
            if (mutant.before, mutant.after) == (Verdict::Killed, Verdict::Survived) {
                clock.note(&format!("The original tests kill {}, but the enlarged set does not: the new images add more spread than effect.", mutant.id));
            }
            draft.add_mutant(mutant, exposing);
        }
        clock.stage("Judging", 0);
        let baselines = baselines.iter().map(|images| court.baseline_score(images)).collect::<Result<_>>()?;

        let search = self.ground.map(|ground| ground.search(&self.memo, 0.8));
        for (nth, (judges, images)) in
            pre::attack_placebos(self.context, instances, search.as_ref(), pre::IMAGES_PER_TARGET)?.iter().enumerate()
        {
            let placebo = court.judge_placebo(nth, judges, images)?;
            scores.placebos += 1;
            scores.placebos_killed_before += usize::from(placebo.before == Verdict::Killed);
            scores.placebos_killed += usize::from(placebo.after == Verdict::Killed && !images.is_empty());
            draft.add_mutant(placebo, []);
        }
        if scores.placebos == 0 && self.context.settings.placebo_count() > 0 {
            clock.note(&format!(
                "There are no pre-training placebos, which would need {} healthy instances.",
                2 * instances.roles.total()
            ));
        }
        scores.trainings = instances.trainings();
        (draft.report.operators, draft.report.scores.pre_training) = (operators, Some(scores));
        draft.report.not_applicable.extend(plan.not_applicable.iter().cloned());
        Ok(baselines)
    }

    /// Notes what the healthy judges fail, and returns their pass rate on the new images.
    fn healthy_pass_rate(&self, draft: &mut Draft) -> Result<Option<f64>> {
        let Some(instances) = self.instances else { return Ok(None) };
        self.context.clock.stage("Training", instances.roles.judges.len() as u64);
        let judges = instances.judges(&Program::Healthy)?;
        let old = judges.answers(self.context, Tests::Set(&self.context.tests))?;
        let new = judges.answers(self.context, Tests::Framed(&as_tests(&draft.images)))?;
        draft.expected.healthy = old.iter().zip(&new).map(|(old, new)| failures(&[&old[..], new].concat())).collect();
        for (at, image) in draft.report.images.iter_mut().enumerate() {
            image.healthy_pass_rate = share(new.iter().map(|answers| answers[at]));
        }
        Ok(mean(draft.report.images.iter().filter_map(|image| image.healthy_pass_rate)))
    }

    /// `count` images near the boundary, and then each draw of as many random ones. None without a search.
    fn baseline_images(&self, count: usize) -> Result<Vec<Vec<Find>>> {
        let Some(ground) = self.ground else { return Ok(Vec::new()) };
        let (clock, search) = (&self.context.clock, ground.search(&self.memo, 0.4));
        clock.stage("Making baselines", (count * (1 + RANDOM_DRAWS)) as u64);
        let mut sets = vec![near_the_boundary(&search, count)?];
        for draw in 0..RANDOM_DRAWS {
            sets.push(at_random(&search, &format!("random baseline {draw}"), count)?);
            clock.advance(count as u64);
        }
        for (name, sets) in [("boundary", &sets[..1]), ("random", &sets[1..])] {
            if let Some(fewest) = sets.iter().map(Vec::len).min().filter(|&fewest| fewest < count) {
                clock.note(&format!(
                    "The {name} baseline found only {fewest} valid images, not {count}, so it may be too low."
                ));
            }
        }
        Ok(sets)
    }
}
