//! What all searches of a run share: the gate, the seeds, the bounds and the least margin.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use mutaug_datasets::Dataset;
use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use super::context::{Context, SeedSource};
use super::kill_rule::KillRule;
use super::sizing::Sizing;
use crate::memo::Memo;
use crate::mutate::post::rounded_copies;
use crate::observer::{Observer, stage};
use crate::pool::PoolImage;
use crate::search::{
    Changes, Panel, Profile, RoundedScreens, Search, SearchSize, TransformKind, Transforms,
    UsableImage, choose_seeds,
};
use crate::subject::{FramedTest, OriginalPredictions, Subject, Tests};
use crate::task::TaskKind;
use crate::validity::{Gate, SecondOpinion, Seed, ValidityCheck};
use crate::{Error, Result};

/// The typical margin sets the scale of the search's objective. It is kept at least this many times
/// the least margin, so that there is room between the two.
const MIN_TYPICAL_TO_LEAST_MARGIN: f32 = 4.0;
/// Each shows once how far rounding moves a new image.
const ROUNDED_SCREENS: usize = 4;

pub struct SearchOptions {
    pub transforms: Transforms,
    pub sizing: Sizing,
    /// Checks from outside, which new images must pass besides ours.
    pub checks: Vec<Arc<dyn ValidityCheck>>,
}

impl SearchOptions {
    pub fn size(&self, subject: &Subject) -> SearchSize {
        let mut size = SearchSize::new(self.sizing.budget(subject));
        if subject.task.kind() == TaskKind::Detect {
            size = size.unsteered();
        }
        match self.transforms.changes {
            // Shrinking holds on to one margin.
            Changes::Least if subject.task.parts().is_some() => size.without_shrinking(),
            Changes::Least => size,
            Changes::Full => size.bold(),
        }
    }
}

/// What a search worked out for itself.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SearchBasis {
    /// Never `auto`.
    pub profile: Profile,
    /// Every healthy model that the search sees must be right on a new image by this margin.
    pub least_margin: f32,
}

pub struct SearchSetup<'a> {
    context: &'a Context<'a>,
    healthy: Panel,
    pub gate: Gate,
    pub second_opinion: Option<SecondOpinion>,
    changes: Changes,
    pub bounds: Bounds,
    pub seeds: Vec<Seed>,
    pub basis: SearchBasis,
    median_margin: f32,
    rounded: RoundedScreens,
    size: SearchSize,
}

impl<'a> SearchSetup<'a> {
    /// The `barred_seeds` have had an image rejected, and are not used again.
    pub fn prepare(
        context: &'a Context,
        options: &SearchOptions,
        second_opinion: Option<SecondOpinion>,
        barred_seeds: &[usize],
        rule: KillRule,
    ) -> Result<Self> {
        let log = &context.log;
        let inputs = &context.inputs;
        log.stage(stage::CALIBRATING_GATE, 0);
        let gate = Gate::calibrate(&inputs.subject, &inputs.tests)?.with_checks(&options.checks);
        if gate.skips_class_check() && inputs.subject.task.parts().is_none() {
            log.note(
                "The gate's class check is skipped for regression, and for classes with under five \
                 tests. Look at the new images' labels with care.",
            );
        }

        let on_training;
        let predictions = match inputs.seed_source {
            SeedSource::Tests => &context.predictions,
            SeedSource::Train => {
                let set = inputs.seed_set();
                on_training = OriginalPredictions::measure(&inputs.subject, set, &context.muted())?;
                &on_training
            }
        };
        let mut usable = usable_images(inputs.seed_set(), predictions);
        usable.extend(usable_in_pool(context, rule));
        usable.retain(|image| !barred_seeds.contains(&image.position));
        let changes = options.transforms.changes;
        let load = |position| inputs.seed(position);
        let mut seeds = choose_seeds(&inputs.subject, &gate, changes, usable.clone(), load)?;
        if let Some(opinion) = &second_opinion {
            let images = Vec::from_iter(seeds.iter().map(|seed| (&seed.image, &seed.label)));
            let mut agrees = opinion.agrees(&images, &context.muted())?.into_iter();
            seeds.retain(|_| agrees.next() == Some(true));
        }

        let basis = SearchBasis {
            profile: options
                .transforms
                .profile
                .resolved(&seeds, &*context.subject().task),
            least_margin: rule.least_margin(),
        };
        let bounds = options.transforms.bounds(basis.profile);
        if TransformKind::ALL
            .iter()
            .all(|kind| kind.bound_in(&bounds) == 0.0)
        {
            return Err(Error::Input(
                "--transforms and --bounds leave no transformation; allow at least one".into(),
            ));
        }
        Ok(Self {
            second_opinion,
            changes,
            bounds,
            context,
            healthy: Panel::default(),
            gate,
            median_margin: median_margin(&seeds, &usable),
            rounded: rounded_screens(rule, context.random_seed),
            seeds,
            basis,
            size: options.size(&inputs.subject),
        })
    }

    /// From now on, these guides and screens must be right on every new image, and the guides on
    /// its seed too.
    pub fn require(&mut self, healthy: Panel) -> Result<()> {
        let seeds = Vec::from_iter(self.seeds.iter().map(|seed| FramedTest {
            image: &seed.image,
            framed: &seed.framed,
            label: &seed.label,
        }));
        let guides = self
            .context
            .answers(&healthy.guides, Tests::Framed(&seeds))?;
        let mut are_right = (0..self.seeds.len()).map(|nth| guides.iter().all(|guide| guide[nth]));
        self.seeds.retain(|_| are_right.next() == Some(true));
        self.healthy = healthy;
        Ok(())
    }

    pub fn search(&'a self, memo: &'a Memo, deadline: Option<Instant>) -> Search<'a> {
        let lowest_typical = MIN_TYPICAL_TO_LEAST_MARGIN * self.basis.least_margin;
        Search {
            subject: self.context.subject(),
            healthy: &self.healthy,
            rounded: &self.rounded,
            gate: &self.gate,
            seeds: &self.seeds,
            second_opinion: self.second_opinion.as_ref(),
            bounds: self.bounds,
            changes: self.changes,
            size: self.size,
            least_margin: self.basis.least_margin,
            typical_margin: self.median_margin.max(lowest_typical),
            random_seed: self.context.random_seed,
            deadline,
            memo,
            observer: &self.context.log,
        }
    }
}

fn rounded_screens(rule: KillRule, seed: u64) -> RoundedScreens {
    if !rule.allows_for_rounding() {
        return RoundedScreens::default();
    }
    RoundedScreens {
        copies: rounded_copies(rule.rounding.bits, ROUNDED_SCREENS, seed, "rounded screens"),
        noise: rule.rounding.noise,
    }
}

/// The real images of the seed set that the model gets right.
fn usable_images(set: &Dataset, predictions: &OriginalPredictions) -> Vec<UsableImage> {
    let right = set
        .real()
        .into_iter()
        .filter(|&position| predictions.right[position]);
    let usable = right.map(|position| UsableImage {
        position,
        class: set.labels()[position].class(),
        margin: predictions.margins[position],
    });
    usable.collect()
}

/// Those with a label, among the images that the run is sure to keep.
fn usable_in_pool(context: &Context, rule: KillRule) -> Vec<UsableImage> {
    let Some(pool) = context.pool.as_ref().filter(|own| !own.survey.is_training) else {
        return Vec::new();
    };
    let mut usable = Vec::new();
    for (&position, PoolImage { record, .. }) in &context.inputs.pool_images {
        let is_kept = record.stake > 0.0 || pool.wanted.contains(&position);
        // A review's label can be taken back, and its images would then have a guessed one.
        let has_label = record.is_confirmed() && record.review.is_none();
        if is_kept && has_label && record.margin >= rule.least_margin() {
            usable.push(UsableImage {
                position,
                class: record.label().class(),
                margin: record.margin,
            });
        }
    }
    usable
}

fn median_margin(seeds: &[Seed], usable: &[UsableImage]) -> f32 {
    let chosen = BTreeSet::from_iter(seeds.iter().map(|seed| seed.position));
    let chosen = usable.iter().filter(|own| chosen.contains(&own.position));
    let margins = chosen.map(|image| image.margin);
    let mut margins: Vec<f32> = margins.collect();
    margins.sort_by(f32::total_cmp);
    margins.get(margins.len() / 2).copied().unwrap_or(0.0)
}
