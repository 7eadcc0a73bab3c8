//! The small jobs around the main one.

use std::path::Path;

use mutaug_datasets::{Dataset, sample};
use rayon::prelude::*;
use serde::Serialize;

use super::baseline::Baseline;
use super::context::{Context, first_images};
use super::folder::RunFolder;
use super::settings::required;
use super::{Settings, inputs, instances};
use crate::engine::Engine;
use crate::files::write_whole;
use crate::model::{Layout, View, onnx};
use crate::observer::{Observer, Silent};
use crate::report::{Figures, Report};
use crate::score::{Rule, Subject};
use crate::search::Gate;
use crate::train::{Job, Recipe, Trainer};
use crate::{Error, Result};

/// Runs [`augment`](super::augment) on an embedded LeNet-5 and a weak set of real MNIST digits, which
/// it first writes to `inputs` in the run folder. The settings' own model and tests are ignored.
pub fn demo(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    const WEAK_TESTS: usize = 1000;
    let folder = RunFolder::claim(required(&settings.out, "out")?)?;
    let [model, all, weak] = ["lenet5.onnx", "digits.npz", "weak.npz"].map(|name| folder.path("inputs").join(name));
    write_whole(&model, sample::LENET5)?;
    if !all.exists() {
        sample::mnist().save(&all, None)?;
    }
    if !weak.exists() {
        weaken(
            &Settings { device: Some(crate::Device::Cpu), ..Settings::new(&model, &all, &weak) },
            WEAK_TESTS,
            &Silent,
        )?;
    }
    drop(folder);
    super::augment(&Settings { model: Some(model), tests: Some(weak), ..settings.clone() }, observer)
}

/// Writes the `keep` tests that the model gets right by the widest margin to `out`, in their order.
pub fn weaken(settings: &Settings, keep: usize, observer: &dyn Observer) -> Result<()> {
    let out = required(&settings.out, "out")?;
    settings.on_threads(|| {
        let Context { tests, baseline, .. } = Context::open(settings, observer)?;
        let mut kept: Vec<usize> = (0..tests.len()).filter(|&test| baseline.right[test]).collect();
        if !(1..=kept.len()).contains(&keep) {
            return Err(Error::Input(format!(
                "--keep must be from 1 to {}, the number of tests that the model gets right",
                kept.len()
            )));
        }
        kept.sort_by(|&a, &b| baseline.margins[b].total_cmp(&baseline.margins[a]));
        kept.truncate(keep);
        kept.sort_unstable();
        Ok(tests.subset(&kept).save(out, None)?)
    })
}

/// What the gate makes of one image.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Validity {
    /// Whether it lies among the real images.
    pub in_distribution: bool,
    /// Whether it is near enough to its own class. True where that cannot be checked.
    pub label_plausible: bool,
    /// What was measured.
    pub figures: Figures,
}

/// Applies the gate's seed-free checks, calibrated on the tests, to the set at `images`.
pub fn validate(settings: &Settings, images: &Path, observer: &dyn Observer) -> Result<Vec<Validity>> {
    settings.on_threads(|| {
        let (subject, tests) = inputs::open(settings)?;
        let mut options = settings.read_options(subject.classes());
        options.labels_optional = true;
        let set = Dataset::open(images, &options)?;
        let gate = Gate::calibrate(&subject, &tests)?;
        observer.note(&format!("{:.1}% of the tests pass the gate themselves.", 100.0 * gate.real_pass_rate));
        if gate.skips_class_check() || set.labels().is_empty() {
            observer.note(
                "Labels are not checked where there are none, for regression, or for classes with under five tests.",
            );
        }
        let judge = |index: usize| {
            let figures = gate.measure(&subject.frame(&set, index)?, set.labels().get(index).copied(), None);
            Ok(Validity {
                in_distribution: gate.is_in_distribution(&figures),
                label_plausible: gate.is_label_plausible(&figures),
                figures,
            })
        };
        (0..set.len()).into_par_iter().map(judge).collect()
    })
}

/// How a training ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trained {
    /// Whether its loss or weights became non-finite. No model is written then.
    pub diverged: bool,
    /// On the tests, if there are any and, for regression, a tolerance.
    pub accuracy: Option<f64>,
}

/// Trains one instance from the recipe, or of the model's architecture, and writes it to `out`.
pub fn train(settings: &Settings, observer: &dyn Observer) -> Result<Trained> {
    let (recipe, data, out) =
        (required(&settings.recipe, "recipe")?, required(&settings.train, "train")?, required(&settings.out, "out")?);
    inputs::refuse_as_output(settings, out)?;
    if out.exists() && !settings.overwrite {
        return Err(Error::file(out, "it exists already; give --out another name, or add --overwrite"));
    }
    settings.on_threads(|| {
        let set = first_images(&settings.open_set(data)?, settings.train_size);
        let size = settings.framed_size(&set)?;
        let model = settings.model.as_deref().map(|path| settings.read_model(path, Some(size))).transpose()?;
        let preprocessing = match &model {
            Some(model) => inputs::fit(settings, model, size).map_err(Error::Input)?,
            None => settings.preprocessing(size, settings.layout.unwrap_or(Layout::Nchw)),
        };
        let (view, engine) =
            (View { framing: settings.framing()?, preprocessing }, Engine::open(settings.device.unwrap_or_default())?);
        observer.note(&format!("Device: {} ({})", engine.backend(), engine.name()));
        let recipe = Recipe::read(recipe, model.as_ref())?;
        let recipe = model
            .iter()
            .fold(recipe, |recipe, model| if recipe.is_imported() { recipe } else { recipe.with_architecture(model) });
        let tests =
            settings.tests.as_deref().map(|path| Dataset::open(path, &settings.read_options(None))).transpose()?;
        let job = Job::new(recipe, &instances::training_set(&view, &set)?, settings.random_seed());
        let trainer = Trainer::built_in(&engine, settings.cache.as_deref())?;
        observer.stage("Training", 0);
        let outcomes = trainer.run(&[job], &|_| !observer.should_stop())?;
        let Some(model) = outcomes[0].model().cloned() else { return Ok(Trained { diverged: true, accuracy: None }) };
        write_whole(out, &onnx::write(&model)?)?;

        let rule = settings
            .tolerance
            .map_or(Rule::TopClass(model.head), |tolerance| Rule::Within(tolerance as f32, model.head));
        let subject = Subject { engine, model, view, rule };
        let measure = |tests: Dataset| {
            inputs::check_labels(&subject, &tests).and_then(|()| Baseline::measure(&subject, &tests, &Silent))
        };
        Ok(Trained { diverged: false, accuracy: tests.map(measure).transpose()?.map(|baseline| baseline.accuracy()) })
    })
}
