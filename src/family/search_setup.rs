//! What all searches of a run share: the gate, the seeds, the bounds and the least margin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use super::context::{Context, SeedSource};
use super::sizing::Sizing;
use crate::memo::Memo;
use crate::mutate::post::placebos;
use crate::observer::{Observer, stage};
use crate::search::{
    Changes, Panel, Profile, Search, SearchSize, TransformKind, Transforms, UsableImage,
    choose_seeds, margin_against_rounding,
};
use crate::subject::{OriginalPredictions, Subject, Tests};
use crate::validity::{Gate, SecondOpinion, Seed, ValidityCheck};
use crate::{Error, Result};

/// The typical margin sets the scale of the search's objective. It is kept at least this many times
/// the least margin, so that there is room between the two.
const MIN_TYPICAL_TO_LEAST_MARGIN: f32 = 4.0;
/// The least margin on photos, as a multiple of the rounding noise, if the time limit cuts the
/// calibration short. Complete calibrations have ended at about 3 to 6 times the noise.
const UNCALIBRATED_TO_NOISE: f32 = 3.0;
/// With less than this share of the time that it needs, a calibration on photos is not started. Its
/// attempts would leave out most of the steps that raise a shift.
const MIN_CALIBRATION_SHARE: f64 = 0.5;

pub struct SearchOptions {
    pub transforms: Transforms,
    /// The least margin that the user asks for.
    pub margin: Option<f32>,
    pub sizing: Sizing,
    /// Checks from outside, which new images must pass besides ours.
    pub checks: Vec<Arc<dyn ValidityCheck>>,
}

impl SearchOptions {
    pub fn size(&self, subject: &Subject) -> SearchSize {
        let size = self.sizing.search_size(subject);
        match self.transforms.changes {
            Changes::Least => size,
            Changes::Full => size.with_full_changes(),
        }
    }
}

/// What a search worked out for itself, and a later one that adds to its images must keep.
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
    transforms: Transforms,
    pub seeds: Vec<Seed>,
    pub basis: SearchBasis,
    typical_margin: f32,
    noise: f32,
    size: SearchSize,
}

impl<'a> SearchSetup<'a> {
    /// The `barred_seeds` have had an image rejected, and are not used again. `noise` is the least
    /// margin that rounding cannot undo.
    pub fn prepare(
        context: &'a Context,
        options: &SearchOptions,
        healthy: Panel,
        second_opinion: Option<SecondOpinion>,
        barred_seeds: &[usize],
        noise: f32,
    ) -> Result<Self> {
        let log = &context.log;
        let inputs = &context.inputs;
        log.stage(stage::CALIBRATING_GATE, 0);
        let gate = Gate::calibrate(&inputs.subject, &inputs.tests)?.with_checks(&options.checks);
        if gate.skips_class_check() {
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
        let usable = usable_images(context, predictions, &healthy, barred_seeds)?;
        let labels = inputs.seed_set().labels();
        let changes = options.transforms.changes;
        let mut seeds = choose_seeds(
            &inputs.subject,
            &gate,
            changes,
            usable,
            labels,
            |position| inputs.seed(position),
        )?;
        if let Some(opinion) = &second_opinion {
            let images = Vec::from_iter(seeds.iter().map(|seed| (&seed.image, seed.label)));
            let mut agrees = opinion.agrees(&images, &context.muted())?.into_iter();
            seeds.retain(|_| agrees.next() == Some(true));
        }

        if options.margin.is_some_and(|margin| margin < noise) {
            log.note(&format!(
                "--margin is below the model's rounding noise, so {noise:.3} is used."
            ));
        }
        let basis = SearchBasis {
            profile: options.transforms.profile.resolved(&seeds),
            least_margin: noise.max(options.margin.unwrap_or(0.0)),
        };
        let mut setup = Self {
            second_opinion,
            transforms: options.transforms.clone(),
            context,
            healthy,
            gate,
            typical_margin: median_margin(&seeds, predictions),
            noise,
            seeds,
            basis,
            size: options.size(&inputs.subject),
        };
        let bounds = setup.bounds();
        if TransformKind::ALL
            .iter()
            .all(|kind| kind.bound_in(&bounds) == 0.0)
        {
            return Err(Error::Input(
                "--transforms and --bounds leave no transformation; allow at least one".into(),
            ));
        }
        setup.adopt(basis);
        Ok(setup)
    }

    /// Raises the least margin if a search can kill a rounded copy of the model. Without a
    /// `deadline`, that is expected to take `needed_seconds`.
    pub fn calibrate_margin(
        &mut self,
        memo: &Memo,
        deadline: Option<Instant>,
        needed_seconds: f64,
    ) -> Result<()> {
        let steps = self.roundings() as u64;
        self.context.log.stage(stage::CALIBRATING_MARGIN, steps);
        // Under a time limit the margin depends on the clock, and a resumed run must keep it.
        let least_margin: f32 = memo.get_or("calibrated margin", || {
            self.calibrated_margin(&self.search(memo, deadline), needed_seconds)
        })?;
        if least_margin > self.basis.least_margin {
            self.context.log.note(&format!(
                "A search might kill a merely rounded copy of the model at a margin of {:.3}, so \
                 {least_margin:.3} is used.",
                self.basis.least_margin
            ));
            self.adopt(SearchBasis {
                least_margin,
                ..self.basis
            });
        }
        Ok(())
    }

    fn has_photos(&self) -> bool {
        matches!(
            self.basis.profile,
            Profile::Photos | Profile::MirroredPhotos
        )
    }

    fn roundings(&self) -> usize {
        if self.has_photos() {
            self.size.photo_roundings
        } else {
            self.size.roundings
        }
    }

    fn calibrated_margin(&self, search: &Search, needed_seconds: f64) -> Result<f32> {
        // On photos, one attempt can find far more than another.
        let has_photos = self.has_photos();
        let uncalibrated = UNCALIBRATED_TO_NOISE * self.noise;
        let is_too_short =
            |time: Duration| time.as_secs_f64() < MIN_CALIBRATION_SHARE * needed_seconds;
        if has_photos && search.time_left().is_some_and(is_too_short) {
            return Ok(uncalibrated);
        }
        // These copies are not the placebos, which must stay an independent check.
        let roundings = placebos(self.roundings(), search.random_seed, "margin calibration");
        let calibration = margin_against_rounding(search, &roundings, has_photos)?;
        if has_photos && !calibration.is_complete {
            return Ok(calibration.margin.max(uncalibrated));
        }
        Ok(calibration.margin)
    }

    /// Searches on this `basis` from now on.
    pub fn adopt(&mut self, basis: SearchBasis) {
        self.basis = basis;
        let lowest = MIN_TYPICAL_TO_LEAST_MARGIN * basis.least_margin;
        self.typical_margin = self.typical_margin.max(lowest);
    }

    pub fn bounds(&self) -> Bounds {
        self.transforms.bounds(self.basis.profile)
    }

    pub fn search(&'a self, memo: &'a Memo, deadline: Option<Instant>) -> Search<'a> {
        Search {
            subject: self.context.subject(),
            healthy: &self.healthy,
            gate: &self.gate,
            seeds: &self.seeds,
            second_opinion: self.second_opinion.as_ref(),
            bounds: self.bounds(),
            changes: self.transforms.changes,
            size: self.size,
            least_margin: self.basis.least_margin,
            typical_margin: self.typical_margin,
            random_seed: self.context.random_seed,
            deadline,
            memo,
            observer: &self.context.log,
        }
    }
}

/// The images of the seed set that the model and all healthy guides get right.
fn usable_images(
    context: &Context,
    predictions: &OriginalPredictions,
    healthy: &Panel,
    barred_seeds: &[usize],
) -> Result<Vec<UsableImage>> {
    let set = context.inputs.seed_set();
    let guides = context.answers(&healthy.guides, Tests::Set(set))?;
    let mut usable = Vec::new();
    for position in 0..set.len() {
        let all_right = predictions.right[position] && guides.iter().all(|guide| guide[position]);
        if all_right && !barred_seeds.contains(&position) {
            let margin = predictions.margins[position];
            usable.push(UsableImage { position, margin });
        }
    }
    Ok(usable)
}

fn median_margin(seeds: &[Seed], predictions: &OriginalPredictions) -> f32 {
    let margins = seeds.iter().map(|seed| predictions.margins[seed.position]);
    let mut margins: Vec<f32> = margins.collect();
    margins.sort_by(f32::total_cmp);
    margins.get(margins.len() / 2).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use mutaug_datasets::sample;

    use super::*;
    use crate::config::Options;
    use crate::{Device, Settings, Silent};

    const NOISE: f32 = 0.01;
    const TIME_LEFT: Duration = Duration::from_secs(3600);

    #[test]
    fn a_calibration_with_too_little_time_is_left_out_and_a_resumed_run_keeps_its_margin() {
        let folder = tempfile::tempdir().unwrap();
        let model = folder.path().join("model.onnx");
        let tests = folder.path().join("tests.npz");
        std::fs::write(&model, sample::LENET5).unwrap();
        let digits = sample::mnist().subset(&Vec::from_iter(0..16));
        digits.save(&tests, None).unwrap();
        let mut settings = Settings::new(model, tests, "unused");
        settings.device = Some(Device::Cpu);
        settings.profile = Some(Profile::Photos);
        let options = Options::resolve(&settings).unwrap();
        let context = options.open_context(&Silent).unwrap();

        // `share` is that of the needed time which is left.
        let margin = |memo: &Memo, share: f64| {
            let healthy = Panel::default();
            let mut setup =
                SearchSetup::prepare(&context, &options.search, healthy, None, &[], NOISE).unwrap();
            let deadline = Some(Instant::now() + TIME_LEFT);
            let needed = TIME_LEFT.as_secs_f64() / share;
            setup.calibrate_margin(memo, deadline, needed).unwrap();
            setup.basis.least_margin
        };
        let memo = Memo::new(folder.path().join("memo"), b"");
        assert_eq!(margin(&memo, 0.4), 3.0 * NOISE);
        assert_ne!(margin(&Memo::default(), 0.6), 3.0 * NOISE);
        assert_eq!(margin(&memo, 0.6), 3.0 * NOISE);
    }
}
