//! Completes the user's settings from what the model and its files say, and records what gave what.

use std::collections::BTreeMap;
use std::path::Path;

use mutaug_datasets::parse_class_names;

use super::model_config;
use super::settings::Settings;
use crate::Result;
use crate::model::{Preprocessing, onnx};

/// The keys of a model's metadata that may hold its class names.
const NAME_KEYS: [&str; 5] = ["names", "id2label", "class_names", "classes", "labels"];
const FROM_USER: &str = "a flag or --config";
const FROM_MODEL: &str = "the model";

#[derive(Default)]
pub struct Setup {
    /// The names in the model's metadata.
    pub class_names: Vec<String>,
    /// The lowest and the highest value, if the model's input holds integers.
    integer_input: Option<[f32; 2]>,
    /// For each flag about preprocessing or classes that has a value, where that comes from.
    pub sources: BTreeMap<String, String>,
    /// A remark for the user, if the model has files that could set it up.
    pub suggestion: Option<String>,
}

impl Setup {
    /// The completed `settings`. They no longer name `model_config`, so a run stores the values.
    pub fn complete(settings: &Settings) -> Result<(Settings, Self)> {
        let mut setup = Self::default();
        setup.record(settings, FROM_USER);
        let mut completed = setup.with_model_config(settings)?;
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
            setup.record(&completed, FROM_MODEL);
        }
        Ok((completed, setup))
    }

    /// The `settings`, with those of their `model_config` wherever they say nothing.
    pub fn with_model_config(&mut self, settings: &Settings) -> Result<Settings> {
        let mut completed = settings.clone();
        let Some(path) = completed.model_config.take() else {
            return Ok(completed);
        };
        for found in model_config::read(&path)? {
            self.record(&found.settings, &found.file.display().to_string());
            completed = completed.or(&found.settings)?;
        }
        Ok(completed)
    }

    /// Names `source` for each of these `settings` that has none yet.
    fn record(&mut self, settings: &Settings, source: &str) {
        let flags = [
            ("resize", settings.resize.is_some()),
            ("crop", settings.crop.is_some()),
            ("crop-rounding", settings.crop_rounding.is_some()),
            ("filter", settings.filter.is_some()),
            ("scale", settings.scale.is_some()),
            ("mean", !settings.mean.is_empty()),
            ("std", !settings.std.is_empty()),
            ("bgr", settings.bgr),
            ("classes", settings.classes.is_some()),
        ];
        for (flag, _) in flags.into_iter().filter(|&(_, is_set)| is_set) {
            self.sources.entry(flag.into()).or_insert(source.into());
        }
    }

    /// Fails if the model takes integers, and `preprocessing` gives it anything else.
    pub fn check_input(&self, preprocessing: &Preprocessing) -> Result<(), String> {
        let Some([lowest, highest]) = self.integer_input else {
            return Ok(());
        };
        let [_, _, channels] = preprocessing.size;
        let one_pixel = Preprocessing {
            size: [1, 1, channels],
            ..preprocessing.clone()
        };
        let mut input = vec![0.0; channels];
        let fits = (0..=u8::MAX).all(|level| {
            one_pixel.encode(&vec![level; channels], &mut input);
            let is_held = |value: &f32| {
                (value - value.round()).abs() < 1e-3 && (lowest..=highest).contains(&value.round())
            };
            input.iter().all(is_held)
        });
        if fits {
            return Ok(());
        }
        Err(format!(
            "it takes whole numbers from {lowest} to {highest}, which this preprocessing does not \
             give; use --scale 1 --mean {} --std 1",
            0.0 - lowest
        ))
    }
}
