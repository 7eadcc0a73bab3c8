//! Opens the sets that a command names.

use std::path::Path;

use mutaug_datasets::{Dataset, Purpose, ReadOptions};

use super::generated::with_images_of_its_run;
use crate::config::{Reading, Settings};
use crate::family::first_images;
use crate::subject::{Subject, sample_of_every_class};
use crate::{Error, Result};

/// The command's main set, as tests. The number of the model's `outputs`, if it is known, helps to
/// notice a missing class.
pub fn tests(reading: &Reading, path: &Path, outputs: Option<usize>) -> Result<Dataset> {
    Ok(Dataset::open(
        path,
        &reading.of_main_set(Purpose::Tests, outputs),
    )?)
}

pub fn any_set(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    Ok(with_images_of_its_run(Dataset::open(path, options)?, path))
}

/// The images that `--train-size` keeps of the training set that goes with the main set.
pub fn training_set(reading: &Reading, outputs: Option<usize>) -> Result<Option<Dataset>> {
    let Some(path) = &reading.train else {
        return Ok(None);
    };
    let set = any_set(path, &reading.of_training_set(outputs))?;
    Ok(Some(training_part(reading, &set)))
}

/// The same for a command whose main set it is.
pub fn main_training_set(reading: &Reading, path: &Path) -> Result<Dataset> {
    let set = Dataset::open(path, &reading.of_main_set(Purpose::Training, None))?;
    Ok(training_part(reading, &set))
}

fn training_part(reading: &Reading, train: &Dataset) -> Dataset {
    match reading.train_size {
        Some(size) if reading.train_from_start => first_images(train, size),
        Some(size) => sample_of_every_class(train, size),
        None => train.clone(),
    }
}

impl Settings {
    /// Opens any set with the flags that concern reading: labels, classes, normalisation and so on.
    pub fn open_set(&self, path: &Path) -> Result<Dataset> {
        let options = Reading::new(self).of_main_set(Purpose::Any, None);
        any_set(path, &options)
    }
}

/// Fails if a label of `set` is none for the model and its task.
pub fn check_labels(subject: &Subject, set: &Dataset) -> Result<()> {
    let (task, classes) = (subject.task.kind(), subject.classes().unwrap_or(0));
    for (index, label) in set.labels().iter().enumerate() {
        let cause = match label.classes().last() {
            _ if label.kind() != task.labels() => {
                format!("its label {label} is none for --task {}", task.name())
            }
            Some(&class) if class >= classes && label.mask().is_some() => format!(
                "its mask has the value {class}, and the model has {classes} classes, numbered \
                 from 0; if such pixels do not count, give --ignore-index {class}"
            ),
            Some(&class) if class >= classes => format!(
                "its label {class} is out of range: the model has {classes} classes, \
                 numbered from 0"
            ),
            _ => continue,
        };
        return Err(Error::Input(format!("{}: {cause}", set.origin(index))));
    }
    Ok(())
}
