//! The parts of a run, and the search that they allow.

use super::baseline::{check_tolerance, rounding_margin};
use super::context::Context;
use super::families::Chosen;
use super::forecast::Forecast;
use super::ground::Ground;
use super::instances::{Instances, Program};
use super::post::PostTraining;
use super::pre::{self, Plan};
use super::stored::StoredImages;
use crate::Result;
use crate::memo::Memo;
use crate::mutate::post::Mutant;
use crate::observer::Observer;
use crate::search::{Find, Panel};

/// For post-training mutants, unless the settings say otherwise.
pub const MOST_IMAGES: usize = 100;

/// What the parts are prepared for.
pub enum Purpose<'a> {
    Score,
    Search,
    /// A search that adds to the reviewed `images` of an earlier run, against its `mutants`.
    Refill {
        images: &'a StoredImages,
        mutants: Vec<Mutant>,
    },
}

/// Those that the settings do not call for are absent.
pub struct Parts<'a> {
    pub context: &'a Context<'a>,
    /// Scored on the original tests.
    pub post: Option<PostTraining<'a>>,
    pub instances: Option<Instances<'a>>,
    plan: Option<Plan>,
    pub healthy: Panel,
    /// The least margin that rounding cannot undo.
    pub noise: f32,
    pub ground: Option<Ground<'a>>,
    pub memo: Memo,
}

impl<'a> Parts<'a> {
    pub fn prepare(
        context: &'a Context,
        chosen: Chosen,
        purpose: Purpose,
        memo: Memo,
    ) -> Result<Self> {
        let Context {
            settings,
            subject,
            tests,
            clock,
            ..
        } = context;
        let noise = rounding_margin(subject, tests, settings.random_seed(), clock)?;
        check_tolerance(settings, noise)?;
        let searches = !matches!(purpose, Purpose::Score);
        let (reviewed, stored_mutants) = match purpose {
            Purpose::Refill { images, mutants } => (Some(images), Some(mutants)),
            Purpose::Score | Purpose::Search => (None, None),
        };
        let instances = Instances::open(context, chosen.pre.is_some())?;
        let plan = instances
            .as_ref()
            .zip(chosen.pre)
            .map(|(instances, selected)| Plan::new(instances, &selected))
            .transpose()?;
        let instances = instances
            .filter(|instances| searches || plan.is_some() || instances.training().is_none());
        if let Some(instances) = instances
            .as_ref()
            .filter(|instances| instances.training().is_some())
        {
            let forecast = Forecast::new(
                instances,
                plan.as_ref().unwrap_or(&Plan::default()),
                searches,
            )?;
            clock.mention(&forecast.to_string());
            if forecast
                .seconds
                .zip(clock.remaining())
                .is_some_and(|(needed, left)| needed > left)
            {
                clock.note("Trainings are never cut short, so this run may take longer than its time limit.");
            }
        }
        let healthy = instances
            .as_ref()
            .map_or(Ok(Panel::default()), Instances::healthy_panel)?;
        let mut post = chosen
            .post
            .map(|operators| PostTraining::score(context, &operators, stored_mutants, &memo))
            .transpose()?;

        let rejected = reviewed.iter().flat_map(|images| &images.rejected);
        let barred: Vec<usize> = rejected
            .map(|rejection| rejection.image.origin.seed)
            .collect();
        let memo = memo.within(&format!("{barred:?}"));
        let mut ground = searches
            .then(|| Ground::prepare(context, healthy.clone(), &barred, noise))
            .transpose()?;
        if let Some(ground) = &mut ground {
            match reviewed.and_then(|images| images.search) {
                Some(basis) => ground.adopt(basis),
                None if post.is_some() => ground.harden(&memo)?,
                None => {}
            }
        }
        if let Some(post) = &mut post {
            let profile = ground
                .as_ref()
                .map_or(settings.profile.unwrap_or_default(), |ground| {
                    ground.profile
                });
            post.probe_equivalents(profile)?;
        }
        Ok(Self {
            context,
            post,
            instances,
            plan,
            healthy,
            noise,
            ground,
            memo,
        })
    }

    /// What the pre-training family needs, if it is in use.
    pub fn pre(&self) -> Option<(&Instances<'a>, &Plan)> {
        self.instances.as_ref().zip(self.plan.as_ref())
    }

    /// The pre-training mutants that survive on guides and screens.
    pub fn targets(&self) -> Result<Vec<Program>> {
        let Some((instances, plan)) = self.pre() else {
            return Ok(Vec::new());
        };
        let each = instances.roles.screens.len() + instances.roles.guides.len();
        self.context
            .clock
            .stage("Training", (plan.mutants_to_train(1) * each) as u64);
        pre::choose_targets(self.context, instances, plan, &self.healthy)
    }

    /// Adds new images, and names the pre-training targets. Returns whether time ran out.
    pub(super) fn search(
        &self,
        ground: &Ground,
        images: &mut Vec<Find>,
        target_ids: &mut Vec<String>,
    ) -> Result<bool> {
        let Context {
            settings, clock, ..
        } = self.context;
        let (mut cut_short, mut allowed) = (false, 0);
        if let Some((instances, _)) = self.pre() {
            let targets = self.targets()?;
            *target_ids = targets
                .iter()
                .map(|target| target.id().to_owned())
                .collect();
            let own_share = |most: usize| if self.post.is_some() { most / 2 } else { most };
            allowed = settings
                .max_new
                .map_or(usize::MAX, own_share)
                .min(pre::IMAGES_PER_TARGET * targets.len());
            let search = ground.search(&self.memo, 0.3);
            let found = pre::search(&search, instances, &targets, images, allowed)?;
            search.extend_distinct(images, found, allowed);
            cut_short |= search.is_out_of_time();
        }
        if let Some(post) = &self.post {
            let most = settings.max_new.unwrap_or(allowed + MOST_IMAGES);
            let affordable = clock
                .remaining()
                .map_or(usize::MAX, |left| post.affordable_images(0.2 * left));
            let search = ground.search(&self.memo, 0.45);
            let found = post.search(
                &search,
                images,
                most.saturating_sub(images.len()).min(affordable),
                None,
            )?;
            search.extend_distinct(images, found, most);
            cut_short |= search.is_out_of_time();
        }
        if cut_short {
            clock.note("The time limit ended the search.");
        }
        Ok(cut_short)
    }
}
