//! Completes the user's settings from what the model and its files say, and records what gave what.

use std::path::Path;

use mutaug_datasets::parse_class_names;

use super::{model_config, places};
use crate::Result;
use crate::config::{Extensions, Options, Settings, Setup};
use crate::model::onnx;

/// The keys of a model's metadata that may hold its class names.
const NAME_KEYS: [&str; 5] = ["names", "id2label", "class_names", "classes", "labels"];
const FROM_USER: &str = "a flag or --config";
const FROM_MODEL: &str = "the model";

pub fn options(settings: &Settings) -> Result<Options> {
    options_with(settings, Extensions::default())
}

pub fn options_with(settings: &Settings, extensions: Extensions) -> Result<Options> {
    let (completed, setup) = complete(settings)?;
    Options::new(completed, setup, extensions)
}

/// Does the `work` of a command, on the threads that the `settings` ask for.
pub fn with_options<T: Send>(
    settings: &Settings,
    work: impl FnOnce(&Options) -> Result<T> + Send,
) -> Result<T> {
    let options = options(settings)?;
    options.on_threads(|| work(&options))
}

/// The completed `settings`. They no longer name `model_config`, so a run stores the values.
fn complete(settings: &Settings) -> Result<(Settings, Setup)> {
    let mut setup = Setup::default();
    record(&mut setup, settings, FROM_USER);
    let mut completed = with_model_config(settings, &mut setup)?;
    // Whatever is wrong with the model is reported when it is opened.
    let declared = |model: &Path| onnx::declarations(model).ok();
    let Some((model, declarations)) = settings
        .model
        .as_deref()
        .and_then(|model| Some((model, declared(model)?)))
    else {
        return Ok((completed, setup));
    };

    if setup.sources.keys().all(|flag| flag == "classes") {
        setup.suggestion = model_config::beside(model, &declarations).map(|file| {
            let file = file.display().to_string();
            let quoted = shlex::try_quote(&file).unwrap_or_default();
            format!(
                "To prepare images as this model's own files say, add `--model-config \
                     {quoted}`."
            )
        });
    }
    let texts = NAME_KEYS
        .iter()
        .filter_map(|key| declarations.metadata.get(*key));
    let mut lists = texts.filter_map(|text| parse_class_names(text).ok());
    if let Some(names) = lists.find(|names| !model_config::are_placeholders(names)) {
        setup.class_names = names;
        setup
            .sources
            .entry("classes".into())
            .or_insert(FROM_MODEL.into());
    }
    setup.integer_input = declarations.integer_input;
    if let Some([lowest, _]) = setup.integer_input
        && completed.scale.is_none()
        && completed.mean.is_empty()
    {
        completed.scale = Some(1.0);
        completed.mean = Vec::from_iter((lowest < 0.0).then_some(f64::from(-lowest)));
        record(&mut setup, &completed, FROM_MODEL);
    }
    places::complete(&mut completed, &declarations, model)?;
    record(&mut setup, &completed, FROM_MODEL);
    Ok((completed, setup))
}

/// The `settings`, with those of their `model_config` wherever they say nothing.
pub fn with_model_config(settings: &Settings, setup: &mut Setup) -> Result<Settings> {
    let mut completed = settings.clone();
    let Some(path) = completed.model_config.take() else {
        return Ok(completed);
    };
    for found in model_config::read(&path)? {
        record(setup, &found.settings, &found.file.display().to_string());
        completed = completed.or(&found.settings)?;
    }
    Ok(completed)
}

/// Names `source` for each of these `settings` that has none yet.
fn record(setup: &mut Setup, settings: &Settings, source: &str) {
    let flags = [
        ("resize", settings.resize.is_some()),
        ("crop", settings.crop.is_some()),
        ("crop-rounding", settings.crop_rounding.is_some()),
        ("filter", settings.filter.is_some()),
        ("fit", settings.fit.is_some()),
        ("pad", settings.pad.is_some()),
        ("scale", settings.scale.is_some()),
        ("mean", !settings.mean.is_empty()),
        ("std", !settings.std.is_empty()),
        ("bgr", settings.bgr),
        ("classes", settings.classes.is_some()),
    ];
    for (flag, _) in flags.into_iter().filter(|&(_, is_set)| is_set) {
        setup.sources.entry(flag.into()).or_insert(source.into());
    }
}
