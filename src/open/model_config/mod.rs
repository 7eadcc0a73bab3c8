//! Takes the preprocessing and the class names from the files that come with a model.

mod hugging_face;
mod processor_kinds;

use std::path::{Path, PathBuf};

use mutaug_datasets::read_class_names;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::hugging_face::Processor;
use crate::config::Settings;
use crate::model::{Extent, onnx};
use crate::{Error, Result, files};

const PROCESSOR_FILE: &str = "preprocessor_config.json";
const CONFIG_FILE: &str = "config.json";

/// The settings that one file gives.
pub struct FileSettings {
    pub file: PathBuf,
    pub settings: Settings,
}

/// What `path` says: a JSON file with its companion, their folder, or an Ultralytics model.
pub fn read(path: &Path) -> Result<Vec<FileSettings>> {
    if path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("onnx"))
    {
        let Some(settings) = of_ultralytics(&onnx::declarations(path)?) else {
            let cause = "its metadata has no `task` \"classify\" and `imgsz`, as Ultralytics \
                         writes them; give the model's config.json, or the preprocessing flags";
            return Err(Error::file(path, cause));
        };
        let file = path.into();
        return Ok(vec![FileSettings { file, settings }]);
    }
    let files = match path.file_name().and_then(|name| name.to_str()) {
        _ if path.is_dir() => files_in(path),
        Some(PROCESSOR_FILE | CONFIG_FILE) if path.is_file() => files_in(&path.with_file_name("")),
        _ => vec![path.into()],
    };
    let mut found = Vec::new();
    for file in files {
        let settings = of_json(&file)?;
        found.push(FileSettings { file, settings });
    }
    if found.iter().all(|file| file.settings.scale.is_none()) {
        let cause = format!(
            "it does not say how to prepare images; give a Hugging Face {PROCESSOR_FILE}, timm's \
             {CONFIG_FILE}, or their folder. For class names alone, use --classes"
        );
        return Err(Error::file(path, cause));
    }
    Ok(found)
}

/// What to give as `--model-config`, if the `model` or its folder says how to prepare images.
pub fn beside(model: &Path, declarations: &onnx::Declarations) -> Option<PathBuf> {
    if of_ultralytics(declarations).is_some() {
        return Some(model.into());
    }
    // A repository on Hugging Face keeps its exports in a folder called onnx.
    let folder = model.parent()?;
    let repository = folder.parent().filter(|_| folder.ends_with("onnx"));
    let mut files = [folder].into_iter().chain(repository).flat_map(files_in);
    files.find(|file| of_json(file).is_ok_and(|settings| settings.scale.is_some()))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let files = [PROCESSOR_FILE, CONFIG_FILE].map(|name| folder.join(name));
    files.into_iter().filter(|file| file.is_file()).collect()
}

fn model_type_beside(file: &Path) -> Option<String> {
    let text = files::read_text(&file.with_file_name(CONFIG_FILE)).ok()?;
    let config: Value = serde_json::from_str(&text).ok()?;
    Some(config["model_type"].as_str()?.into())
}

fn of_json(file: &Path) -> Result<Settings> {
    let text = files::read_text(file)?;
    let json: Value = serde_json::from_str(&text).map_err(|source| Error::in_file(file, source))?;
    let timm = json.get("pretrained_cfg").unwrap_or(&json);
    let settings = if timm.get("input_size").is_some() && timm.get("mean").is_some() {
        parsed(timm).and_then(Timm::settings)
    } else if Processor::is_described_by(&json) {
        parsed(&json).and_then(|own: Processor| own.settings(model_type_beside(file)))
    } else {
        Ok(Settings::default())
    };
    let settings = settings.map_err(|cause| {
        Error::file(
            file,
            format!(
                "{cause}; in the place of --model-config, give what it does with --resize, --crop, \
                 --filter, --mean, --std and --bgr"
            ),
        )
    })?;
    let has_names = ["id2label", "label_names"]
        .iter()
        .any(|key| json.get(key).is_some());
    let names_classes = has_names && !are_placeholders(&read_class_names(file)?);
    Ok(Settings {
        classes: names_classes.then(|| file.into()),
        ..settings
    })
}

fn parsed<T: DeserializeOwned>(json: &Value) -> Result<T, String> {
    T::deserialize(json).map_err(|error| error.to_string())
}

/// Whether the `names` are like "LABEL_0", which tools write if they were told none.
pub fn are_placeholders(names: &[String]) -> bool {
    names.iter().enumerate().all(|(class, name)| {
        let word = name.strip_suffix(&class.to_string()).unwrap_or(name);
        matches!(
            word.to_lowercase().trim_end_matches('_'),
            "" | "label" | "class"
        )
    })
}

/// The part of timm's config that concerns images.
#[derive(Deserialize)]
struct Timm {
    /// Channels, height and width.
    input_size: [usize; 3],
    mean: Vec<f64>,
    std: Vec<f64>,
    interpolation: Option<String>,
    crop_pct: Option<f64>,
    crop_mode: Option<String>,
}

impl Timm {
    const DEFAULT_CROP_SHARE: f64 = 0.875;

    fn settings(self) -> Result<Settings, String> {
        let [_, height, width] = self.input_size;
        let share = self.crop_pct.unwrap_or(Self::DEFAULT_CROP_SHARE);
        let resized = [height, width].map(|side| (side as f64 / share) as usize);
        let resize = match self.crop_mode.as_deref().unwrap_or("center") {
            "squash" => Extent::Exact(resized),
            "center" if height == width => Extent::Side(resized[0]),
            mode => {
                return Err(format!(
                    "the crop_mode {mode:?} is not supported at this size"
                ));
            }
        };
        Ok(Settings {
            resize: Some(resize),
            crop: Some(Extent::Exact([height, width])),
            filter: self.interpolation,
            scale: Some(u8::MAX.into()),
            mean: self.mean,
            std: self.std,
            ..Settings::default()
        })
    }
}

/// Its classifiers take a square from the centre, with pixels from 0 to 1.
fn of_ultralytics(declarations: &onnx::Declarations) -> Option<Settings> {
    let metadata = &declarations.metadata;
    metadata.get("task").filter(|task| *task == "classify")?;
    let size @ [height, width]: [usize; 2] = serde_json::from_str(metadata.get("imgsz")?).ok()?;
    let resize = match height == width {
        true => Extent::Side(height),
        false => Extent::Exact(size),
    };
    Some(Settings {
        resize: Some(resize),
        crop: Some(Extent::Exact(size)),
        scale: Some(u8::MAX.into()),
        ..Settings::default()
    })
}
