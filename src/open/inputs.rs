//! The model together with its tests.

use std::path::Path;

use mutaug_datasets::Dataset;

use super::generated::with_images_of_its_run;
use super::model::{frozen_features, model_for_set, read_model, task_for};
use super::places;
use super::sets::{self, check_labels};
use super::soundness::require_sound_setup;
use super::work::{Load, work_of};
use crate::config::Options;
use crate::engine::Engine;
use crate::family::{Context, Inputs};
use crate::model::{Model, onnx};
use crate::observer::{Observer, RunLog};
use crate::search::Goal;
use crate::subject::{OriginalPredictions, Subject};
use crate::{Error, Result};

/// More class names than this would bury the rest of the output.
const MAX_CLASSES_SHOWN: usize = 20;

/// Opens the inputs and runs the model on the tests. A wrong set-up is an error.
pub fn context<'a>(
    options: &Options,
    load: Load,
    observer: &'a dyn Observer,
) -> Result<Context<'a>> {
    let context = context_unchecked(options, load, observer)?;
    require_sound_setup(options, &context)?;
    Ok(context)
}

/// The same, however well or badly the model does.
pub fn context_unchecked<'a>(
    options: &Options,
    load: Load,
    observer: &'a dyn Observer,
) -> Result<Context<'a>> {
    let log = RunLog::new(observer);
    let mut inputs = inputs_for(options, load)?;
    log.mention(&device_note(&inputs.subject.engine));
    let classes = class_mapping(&inputs.subject, &inputs.tests);
    log.mention(&format!("Classes: {classes}"));
    for note in inputs.tests.notes() {
        log.note(note);
    }
    if let generated @ 1.. = inputs.tests.generated().len() {
        log.note(&format!(
            "mutaug has generated {generated} of the tests. They can kill mutants, but they are no \
             seeds, and say nothing about real data."
        ));
    }
    if let Some(suggestion) = &options.model.setup.suggestion {
        log.mention(suggestion);
    }
    let subject = &mut inputs.subject;
    subject.features = frozen_features(&options.retraining, &subject.model, &subject.engine)?;
    inputs.train = training_set(options, &inputs)?;

    log.stage("Running the model", inputs.tests.len() as u64);
    let predictions = OriginalPredictions::measure(&inputs.subject, &inputs.tests, &log)?;
    Ok(Context {
        inputs,
        predictions,
        pool: None,
        random_seed: options.running.random_seed,
        log,
    })
}

/// The inputs without their training set.
pub fn inputs(options: &Options) -> Result<Inputs> {
    inputs_for(options, Load::Tests)
}

fn inputs_for(options: &Options, load: Load) -> Result<Inputs> {
    inputs_with(options, load, |outputs| {
        let path = options.tests_path()?;
        let tests = sets::tests(&options.reading, path, outputs)?;
        Ok(with_images_of_its_run(tests, path))
    })
}

/// The same with the tests that `open_tests` gives for the model's number of outputs.
pub fn inputs_with(
    options: &Options,
    load: Load,
    open_tests: impl FnOnce(Option<usize>) -> Result<Dataset>,
) -> Result<Inputs> {
    let path = options.model_path()?;
    let model = model_for_tests(options, path, options.tests_path()?)?;
    let with_parts = places::task_of(options, &model)?;
    let outputs = model.graph.output_size();
    let classes = with_parts.as_ref().and_then(|task| task.classes(outputs));
    let tests = open_tests(classes.or(Some(outputs)))?;
    if options.mutants.goal == Goal::Classes && tests.labels()[0].class().is_none() {
        let rule = "--goal classes is for images that have one class each";
        return Err(Error::Input(rule.into()));
    }
    let view = options.model.view_for(&model, &tests, path)?;
    let work = work_of(options, load, &model.graph, tests.len())?;
    let engine = Engine::open_for(options.running.device, work)?;
    engine
        .check_inference(&model.graph)
        .map_err(|cause| Error::file(path, cause))?;
    let task = with_parts.map_or_else(|| task_for(options, &tests), Ok)?;
    let mut subject = Subject::new(engine, model, view, &*task);
    check_labels(&subject, &tests)?;
    // An image that cannot be brought to the model's size should be refused at once.
    subject.frame(&tests, 0)?;
    subject.fit_task(&tests, options.model.output_kind, path)?;
    places::fit_task(options, &mut subject, &tests)?;
    Ok(Inputs {
        subject,
        tests,
        train: None,
        pool_images: Default::default(),
        seed_source: options.new_images.seed_source,
        output_name: options.model.output.clone(),
    })
}

/// The one that goes with the `inputs`, if one was given.
pub fn training_set(options: &Options, inputs: &Inputs) -> Result<Option<Dataset>> {
    let reading = options.reading.like(&inputs.tests);
    let set = sets::training_set(&reading, inputs.subject.classes())?;
    set.iter()
        .try_for_each(|set| check_labels(&inputs.subject, set))?;
    Ok(set)
}

/// A model with open input axes can only be read once the size of the tests is known.
fn model_for_tests(options: &Options, model: &Path, tests: &Path) -> Result<Model> {
    read_model(options, model, None).or_else(|error| {
        if !onnx::declarations(model).is_ok_and(|declared| declared.has_open_size) {
            return Err(error);
        }
        model_for_set(options, model, &sets::tests(&options.reading, tests, None)?)
    })
}

pub fn device_note(engine: &Engine) -> String {
    let note = format!("Device: {} ({})", engine.backend(), engine.name());
    if !engine.remarks().is_empty() {
        return format!("{note}. {}", engine.remarks().join(" "));
    }
    if engine.is_software_gpu() {
        return format!(
            "{note}. This adapter runs in software, and is far slower than --device cpu. In an \
             NVIDIA container, add `graphics` to NVIDIA_DRIVER_CAPABILITIES to reach the GPU."
        );
    }
    note
}

/// Which name goes with which of the model's outputs.
pub fn class_mapping(subject: &Subject, tests: &Dataset) -> String {
    let Some(classes) = subject.classes() else {
        return "none; labels are regression targets".into();
    };
    let names = tests.class_names();
    if names.is_empty() {
        let last = classes - 1;
        return format!("labels are the model's output indices, 0 to {last}");
    }
    let shown: Vec<String> = names
        .iter()
        .take(MAX_CLASSES_SHOWN)
        .enumerate()
        .map(|(index, name)| format!("{index}={name:?}"))
        .collect();
    let mut mapping = shown.join(", ");
    if names.len() > shown.len() {
        let more = names.len() - shown.len();
        mapping += &format!(" and {more} more, which `mutaug check --json` lists");
    }
    mapping
}
