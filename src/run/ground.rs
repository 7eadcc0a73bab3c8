//! What a search stands on: its gate, its seeds, its bounds and its least margin.

use super::baseline::Baseline;
use super::context::Context;
use super::settings::SeedSource;
use super::stored::SearchBasis;
use crate::Result;
use crate::memo::Memo;
use crate::mutate::post::placebos;
use crate::observer::{Muted, Observer};
use crate::report::SearchReport;
use crate::score::Tests;
use crate::search::{Gate, Panel, Profile, Search, Seed, choose_seeds, margin_against};

pub struct Ground<'a> {
    context: &'a Context<'a>,
    healthy: Panel,
    gate: Gate,
    seeds: Vec<Seed>,
    pub profile: Profile,
    least_margin: f32,
    typical_margin: f32,
}

impl<'a> Ground<'a> {
    /// The `barred` seeds have had a child rejected, and are not used again. `noise` is the least margin
    /// that rounding cannot undo.
    pub fn prepare(
        context: &'a Context,
        healthy: Panel,
        barred: &[usize],
        noise: f32,
    ) -> Result<Self> {
        let Context {
            settings,
            subject,
            tests,
            clock,
            ..
        } = context;
        clock.stage("Calibrating the gate", 0);
        let gate = Gate::calibrate(subject, tests)?;
        if gate.skips_class_check() {
            clock.note("The gate's class check is skipped for regression, and for classes with under five tests. Look at the new images' labels with care.");
        }
        let set = context.inputs().seed_set();
        let on_training = (settings.seeds == Some(SeedSource::Train))
            .then(|| Baseline::measure(subject, set, &Muted(clock)))
            .transpose()?;
        let Baseline { right, margins, .. } = on_training.as_ref().unwrap_or(&context.baseline);
        let guides = subject.answers(&healthy.guides, Tests::Set(set), &Muted(clock))?;
        let is_usable = |&at: &usize| {
            right[at] && guides.iter().all(|answers| answers[at]) && !barred.contains(&at)
        };
        let usable = (0..set.len())
            .filter(is_usable)
            .map(|at| (at, margins[at]))
            .collect();
        let seeds = choose_seeds(subject, &gate, usable, set.labels(), |position| {
            context.inputs().seed(position)
        })?;

        if settings
            .margin
            .is_some_and(|margin| (margin as f32) < noise)
        {
            clock.note(&format!(
                "--margin is below the model's rounding noise, so {noise:.3} is used."
            ));
        }
        let least_margin = noise.max(settings.margin.unwrap_or(0.0) as f32);
        let mut margins: Vec<f32> = seeds.iter().map(|seed| margins[seed.position]).collect();
        margins.sort_by(f32::total_cmp);
        let typical_margin = margins
            .get(margins.len() / 2)
            .copied()
            .unwrap_or(0.0)
            .max(4.0 * least_margin);
        let profile = settings.profile.unwrap_or_default().resolved(&seeds);
        Ok(Self {
            context,
            healthy,
            gate,
            seeds,
            profile,
            least_margin,
            typical_margin,
        })
    }

    /// Raises the least margin if a search can kill a rounded copy of the model. These are not the placebos, which
    /// must stay an independent check.
    pub fn harden(&mut self, memo: &Memo) -> Result<()> {
        let Context {
            settings, clock, ..
        } = self.context;
        let roundings = placebos(4, settings.random_seed(), "margin calibration");
        if let Some(margin) = margin_against(&self.search(memo, 0.1), &roundings)? {
            clock.note(&format!(
                "A search could kill a merely rounded copy of the model at a margin of {:.3}, so {margin:.3} is used.",
                self.least_margin
            ));
            (self.least_margin, self.typical_margin) =
                (margin, self.typical_margin.max(4.0 * margin));
        }
        Ok(())
    }

    pub fn basis(&self) -> SearchBasis {
        SearchBasis {
            profile: self.profile,
            least_margin: self.least_margin,
        }
    }

    /// Goes on as an earlier search did, so that what the report says of the new images holds for all of them.
    pub fn adopt(&mut self, basis: SearchBasis) {
        self.profile = basis.profile;
        self.least_margin = basis.least_margin;
        self.typical_margin = self.typical_margin.max(4.0 * basis.least_margin);
    }

    /// A search that may take `time_share` of the time that is left.
    pub fn search(&'a self, memo: &'a Memo, time_share: f64) -> Search<'a> {
        let Context {
            settings,
            subject,
            clock,
            ..
        } = self.context;
        Search {
            subject,
            healthy: &self.healthy,
            gate: &self.gate,
            seeds: &self.seeds,
            bounds: self.profile.bounds(),
            least_margin: self.least_margin,
            typical_margin: self.typical_margin,
            strategy: settings.strategy.unwrap_or_default(),
            random_seed: settings.random_seed(),
            deadline: clock.deadline(time_share),
            memo,
            observer: clock,
        }
    }

    pub fn report(&self, cut_short: bool, rejected: usize, images: usize) -> SearchReport {
        let ([distance_limit, class_ratio_limit], strategy) = (
            self.gate.limits(),
            self.context.settings.strategy.unwrap_or_default(),
        );
        let (profile, least_margin, seeds, real_pass_rate) = (
            self.profile,
            self.least_margin,
            self.seeds.len(),
            self.gate.real_pass_rate,
        );
        SearchReport {
            strategy,
            profile,
            least_margin,
            seeds,
            real_pass_rate,
            distance_limit,
            class_ratio_limit,
            cut_short,
            curve: Vec::new(),
            pre_training_curve: Vec::new(),
            rejected,
            control_images: Some(images),
        }
    }
}
