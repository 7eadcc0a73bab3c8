//! The small jobs around the main one.

use std::path::{Path, PathBuf};

use mutaug_datasets::system::output::{NewFolders, is_stream};
use mutaug_datasets::{Dataset, sample};
use rayon::prelude::*;
use serde::Serialize;

use super::baseline::Baseline;
use super::context::Context;
use super::inputs::first_images;
use super::pipeline::{self, Task};
use super::protection::InputPaths;
use super::settings::required;
use super::{Settings, inputs, instances};
use crate::engine::Engine;
use crate::files::{self, write_whole};
use crate::model::{Layout, Model, View, onnx};
use crate::observer::{Observer, Silent};
use crate::report::{Figures, Report};
use crate::score::{Rule, Subject};
use crate::search::Gate;
use crate::train::{Job, Recipe, Trainer};
use crate::{Error, Result};

/// Runs [`augment`](super::augment) on an embedded LeNet-5 and a weak set of real MNIST digits, which
/// it first writes to `inputs` in the run folder. The settings' own model and tests are ignored.
pub fn demo(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    let inputs = required(&settings.out, "out")?.join("inputs");
    let [model, all, weak] =
        ["lenet5.onnx", "digits.npz", "weak.npz"].map(|name| inputs.join(name));
    let settings = &Settings {
        model: Some(model.clone()),
        tests: Some(weak.clone()),
        ..settings.clone()
    };
    settings.on_threads(|| {
        let folder = pipeline::claim(settings)?;
        let _new_folders =
            NewFolders::create(&inputs).map_err(|cause| files::unwritable(&inputs, cause))?;
        let new_files: Vec<&PathBuf> = [&model, &all, &weak]
            .into_iter()
            .filter(|file| !file.exists())
            .collect();
        let result = write_demo_inputs(&model, &all, &weak)
            .and_then(|()| pipeline::run(&folder, settings, Task::Augment, observer));
        if result.is_err() {
            // They are quickly made again, and a refused command should leave nothing behind.
            new_files
                .into_iter()
                .for_each(|file| _ = std::fs::remove_file(file));
        }
        result
    })
}

fn write_demo_inputs(model: &Path, all: &Path, weak: &Path) -> Result<()> {
    const WEAK_TESTS: usize = 1000;
    if !model.exists() {
        write_whole(model, sample::LENET5)?;
    } else if files::read(model)? != sample::LENET5 {
        return Err(Error::file(
            model,
            "it is not the demo's model, which needs its name; give --out a new folder",
        ));
    }
    if !all.exists() {
        sample::mnist().save(all, None)?;
    }
    if !weak.exists() {
        weaken(
            &Settings {
                device: Some(crate::Device::Cpu),
                ..Settings::new(model, all, weak)
            },
            WEAK_TESTS,
            &Silent,
        )?;
    }
    Ok(())
}

/// Writes the `keep` tests that the model gets right by the widest margin to `out`, in their order.
pub fn weaken(settings: &Settings, keep: usize, observer: &dyn Observer) -> Result<()> {
    let out = required(&settings.out, "out")?;
    settings.on_threads(|| {
        let Context {
            tests, baseline, ..
        } = Context::open(settings, observer)?;
        let mut kept: Vec<usize> = (0..tests.len())
            .filter(|&test| baseline.right[test])
            .collect();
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
pub fn validate(
    settings: &Settings,
    images: &Path,
    observer: &dyn Observer,
) -> Result<Vec<Validity>> {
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
    let (recipe_path, data, out) = (
        required(&settings.recipe, "recipe")?,
        required(&settings.train, "train")?,
        required(&settings.out, "out")?,
    );
    // A config file may name folders of instances, which training does not read, and may be meant to fill.
    let mut read = InputPaths::named_in(&Settings {
        healthy: None,
        mutants: None,
        ..settings.clone()
    });
    read.check_output_file(out)?;
    if let Some(cache) = &settings.cache {
        read.check_output_folder(cache)?;
    }
    if out.exists() && !is_stream(out) && !settings.overwrite {
        return Err(Error::file(
            out,
            "it exists already; give --out another name, or add --overwrite",
        ));
    }
    settings.on_threads(|| {
        let set = first_images(&settings.open_set(data)?, settings.train_size);
        let size = settings.framed_size(&set)?;
        let model = settings
            .model
            .as_deref()
            .map(|path| settings.read_model(path, Some(size)))
            .transpose()?;
        let preprocessing = match &model {
            Some(model) => inputs::fit(settings, model, size).map_err(Error::Input)?,
            None => settings.preprocessing(size, settings.layout.unwrap_or(Layout::Nchw)),
        };
        let (view, engine) = (
            View {
                framing: settings.framing()?,
                preprocessing,
            },
            Engine::open(settings.device.unwrap_or_default())?,
        );
        observer.note(&format!("Device: {} ({})", engine.backend(), engine.name()));
        let recipe = Recipe::read(recipe_path, model.as_ref())?;
        let recipe = model.iter().fold(recipe, |recipe, model| {
            if recipe.is_imported() {
                recipe
            } else {
                recipe.with_architecture(model)
            }
        });
        let tests = settings
            .tests
            .as_deref()
            .map(|path| Dataset::open(path, &settings.read_options(None)))
            .transpose()?;
        [&set]
            .into_iter()
            .chain(&tests)
            .for_each(|set| read.add_set(set));
        read.check_output_file(out)?;
        let job = Job::new(
            recipe,
            &instances::training_set(&view, &set)?,
            settings.random_seed(),
        );
        let untrained = instances::untrained(&job, recipe_path)?;
        engine
            .check_training(&untrained.graph)
            .map_err(|cause| Error::file(recipe_path, cause))?;
        let subject_of = |model: Model| {
            let within = |tolerance: f64| Rule::Within(tolerance as f32, model.head);
            let rule = settings
                .tolerance
                .map_or(Rule::TopClass(model.head), within);
            Subject {
                engine: engine.clone(),
                model,
                view: view.clone(),
                rule,
            }
        };
        // Tests that do not fit should be refused before the training.
        if let Some(tests) = &tests {
            let subject = subject_of(untrained);
            inputs::check_labels(&subject, tests)?;
            subject.frame(tests, 0)?;
        }
        let trainer = Trainer::built_in(&engine, settings.cache.as_deref())?;
        observer.stage("Training", 0);
        let outcomes = trainer.run(&[job], &|_| !observer.should_stop())?;
        let Some(model) = outcomes[0].model().cloned() else {
            return Ok(Trained {
                diverged: true,
                accuracy: None,
            });
        };
        let bytes = onnx::write(&model)?;

        let subject = subject_of(model);
        let measure = |tests: Dataset| Baseline::measure(&subject, &tests, &Silent);
        let accuracy = tests
            .map(measure)
            .transpose()?
            .map(|baseline| baseline.accuracy());
        write_whole(out, &bytes)?;
        Ok(Trained {
            diverged: false,
            accuracy,
        })
    })
}
