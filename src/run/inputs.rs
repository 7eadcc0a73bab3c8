//! Opens the model and the tests, and makes sure that they fit each other.

use std::path::Path;

use mutaug_datasets::{Dataset, Filter, Label, Normalisation, ReadOptions};

use super::settings::{SeedSource, Settings, required};
use crate::engine::Engine;
use crate::model::{Framing, Layout, Model, Preprocessing, View, onnx};
use crate::score::{Rule, Subject};
use crate::search::Seed;
use crate::{Error, Result};

/// The opened inputs of a run.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub settings: &'a Settings,
    pub subject: &'a Subject,
    pub tests: &'a Dataset,
    pub train: Option<&'a Dataset>,
}

impl<'a> Inputs<'a> {
    /// The set that seeds come from.
    pub fn seed_set(self) -> &'a Dataset {
        self.train
            .filter(|_| self.settings.seeds == Some(SeedSource::Train))
            .unwrap_or(self.tests)
    }

    /// The seed at `position` of that set.
    pub fn seed(self, position: usize) -> Result<Seed> {
        if position >= self.seed_set().len() {
            return Err(Error::Input(format!(
                "a stored image has seed {position}, which the set does not have"
            )));
        }
        let is_test = self.settings.seeds != Some(SeedSource::Train);
        Seed::load(self.subject, self.seed_set(), position, self.tests, is_test)
    }
}

impl Settings {
    /// How to read any set of this run. `model_classes` helps to notice a missing class.
    pub(crate) fn read_options(&self, model_classes: Option<usize>) -> ReadOptions {
        let mut options = ReadOptions::default();
        let Preprocessing {
            scale, mean, std, ..
        } = self.preprocessing([0; 3], Layout::Nchw);
        options.normalisation =
            (self.scale.is_some() || !self.mean.is_empty() || !self.std.is_empty())
                .then_some(Normalisation { scale, mean, std });
        (options.classes, options.model_classes) = (self.classes.clone(), model_classes);
        (options.regression, options.skip_bad, options.ignore_exif) =
            (self.tolerance.is_some(), self.skip_bad, self.ignore_exif);
        options
    }

    /// Opens any set with the flags that concern reading: labels, classes, normalisation and so on.
    pub fn open_set(&self, path: &Path) -> Result<Dataset> {
        self.open_labelled(path, None)
    }

    fn open_labelled(&self, path: &Path, model_classes: Option<usize>) -> Result<Dataset> {
        let mut options = self.read_options(model_classes);
        options.labels.clone_from(&self.labels);
        Ok(Dataset::open(path, &options)?)
    }

    pub(crate) fn framing(&self) -> Result<Framing> {
        let filter = self
            .filter
            .as_deref()
            .map_or(Ok(Filter::Bilinear), str::parse)
            .map_err(|cause| Error::Input(format!("--filter: {cause}")))?;
        Ok(Framing {
            resize: self.resize,
            crop: self.crop,
            filter,
        })
    }

    pub(crate) fn preprocessing(&self, size: [usize; 3], layout: Layout) -> Preprocessing {
        let narrow = |values: &[f64], default: f32| {
            if values.is_empty() {
                vec![default]
            } else {
                values.iter().map(|&value| value as f32).collect()
            }
        };
        Preprocessing {
            size,
            layout,
            scale: self.scale.unwrap_or(255.0) as f32,
            mean: narrow(&self.mean, 0.0),
            std: narrow(&self.std, 1.0),
            bgr: self.bgr,
        }
    }

    /// The height, width and channels of the set's first image once it is resized and cropped.
    pub(crate) fn framed_size(&self, set: &Dataset) -> Result<[usize; 3]> {
        let first = set.image(0)?;
        let [height, width] = self
            .framing()?
            .size([first.height, first.width])
            .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(0))))?;
        Ok([height, width, first.channels])
    }

    pub(crate) fn read_model(&self, path: &Path, image: Option<[usize; 3]>) -> Result<Model> {
        onnx::read(
            path,
            &onnx::ReadOptions {
                output: self.output.clone(),
                image,
            },
        )
    }
}

/// The subject and its tests.
pub fn open(settings: &Settings) -> Result<(Subject, Dataset)> {
    let (model_path, tests_path) = (
        required(&settings.model, "model")?,
        required(&settings.tests, "tests")?,
    );
    let open_tests = |classes| settings.open_labelled(tests_path, classes);
    // A model with loose input axes can only be read once the size of the images is known.
    let model = match settings.read_model(model_path, None) {
        Ok(model) => model,
        Err(error) => {
            let size = model_path
                .is_file()
                .then(|| settings.framed_size(&open_tests(None).ok()?).ok())
                .flatten()
                .ok_or(error)?;
            settings.read_model(model_path, Some(size))?
        }
    };
    let outputs = model.graph.output_size();
    let tests = open_tests(settings.tolerance.is_none().then_some(outputs.max(2)))?;
    let rule = match settings.tolerance {
        Some(_) if outputs > 1 => {
            return Err(Error::file(
                model_path,
                format!("--tolerance needs a model with one output value, and this has {outputs}"),
            ));
        }
        Some(tolerance) => Rule::Within(tolerance as f32, model.head),
        None => Rule::TopClass(model.head),
    };
    let preprocessing = fit(settings, &model, settings.framed_size(&tests)?)
        .map_err(|cause| Error::file(model_path, cause))?;
    let view = View {
        framing: settings.framing()?,
        preprocessing,
    };
    let subject = Subject {
        engine: Engine::open(settings.device.unwrap_or_default())?,
        model,
        view,
        rule,
    };
    subject
        .engine
        .check_inference(&subject.model.graph)
        .map_err(|cause| Error::file(model_path, cause))?;
    check_labels(&subject, &tests)?;
    subject.frame(&tests, 0)?;
    Ok((subject, tests))
}

/// Opens another set for the same subject, such as its training set.
pub fn open_set(settings: &Settings, subject: &Subject, path: &Path) -> Result<Dataset> {
    let set = Dataset::open(path, &settings.read_options(subject.classes()))?;
    check_labels(subject, &set).map(|()| set)
}

/// The training set, if one was given.
pub fn open_train(settings: &Settings, subject: &Subject) -> Result<Option<Dataset>> {
    let set = settings
        .train
        .as_deref()
        .map(|path| open_set(settings, subject, path))
        .transpose()?;
    Ok(set.map(|set| first_images(&set, settings.train_size)))
}

pub fn first_images(set: &Dataset, count: Option<usize>) -> Dataset {
    set.subset(&(0..count.unwrap_or(usize::MAX).min(set.len())).collect::<Vec<_>>())
}

/// Reads another instance of the subject, such as a retraining.
pub fn open_instance(settings: &Settings, subject: &Subject, path: &Path) -> Result<Model> {
    let model = settings.read_model(path, Some(subject.view.preprocessing.size))?;
    let shapes = |model: &Model| (input_shape(model), model.graph.output_size());
    let ((input, outputs), expected) = (shapes(&model), shapes(&subject.model));
    if (&input, outputs) != (&expected.0, expected.1) {
        return Err(Error::file(
            path,
            format!(
                "it maps {input:?} to {outputs} outputs, but the model maps {:?} to {}",
                expected.0, expected.1
            ),
        ));
    }
    subject
        .engine
        .check_inference(&model.graph)
        .map_err(|cause| Error::file(path, cause))?;
    Ok(model)
}

pub fn check_labels(subject: &Subject, set: &Dataset) -> Result<()> {
    let misfit = |(index, label): (usize, &Label)| match (*label, subject.classes()) {
        (Label::Class(class), Some(classes)) if class >= classes => Some((
            index,
            format!(
                "its label {class} is out of range: the model has {classes} classes, numbered from 0"
            ),
        )),
        (Label::Target(_), Some(_)) => Some((
            index,
            format!("its label {label} is no class; for regression, give --tolerance"),
        )),
        _ => None,
    };
    set.labels()
        .iter()
        .enumerate()
        .find_map(misfit)
        .map_or(Ok(()), |(index, cause)| {
            Err(Error::Input(format!("{}: {cause}", set.origin(index))))
        })
}

/// The shape of the image input without axes of length 1, which do not affect the order of values.
fn input_shape(model: &Model) -> Vec<usize> {
    model
        .graph
        .inputs()
        .take(1)
        .flat_map(|input| &model.graph.nodes[input].shape)
        .copied()
        .filter(|&length| length > 1)
        .collect()
}

/// The preprocessing that takes images of `[height, width, channels]` to the model's input.
pub fn fit(
    settings: &Settings,
    model: &Model,
    [height, width, channels]: [usize; 3],
) -> Result<Preprocessing, String> {
    let shape = model
        .graph
        .inputs()
        .next()
        .map_or(&[][..], |input| &model.graph.nodes[input].shape);
    let is_colour = |length: usize| length == 1 || length == 3;
    let (size, layout) = match (shape, settings.layout) {
        (&[1, c, h, w] | &[c @ 3, h, w], None | Some(Layout::Nchw)) if is_colour(c) => {
            ([h, w, c], Layout::Nchw)
        }
        (&[1, h, w, c], None | Some(Layout::Nhwc)) if is_colour(c) => ([h, w, c], Layout::Nhwc),
        (&[h, w, c], None | Some(Layout::Nhwc)) if h > 1 && is_colour(c) => {
            ([h, w, c], Layout::Nhwc)
        }
        (&[1, h, w], _) if h > 1 => ([h, w, 1], Layout::Nchw),
        (&[.., length], _) if length != model.graph.input_size() => {
            return Err(format!(
                "its input {shape:?} is no grey or colour image in that layout"
            ));
        }
        (&[.., length], _) if length == height * width => ([height, width, 1], Layout::Nchw),
        (&[.., length], Some(layout)) if length == 3 * height * width => {
            ([height, width, 3], layout)
        }
        (&[.., length], None) if length == 3 * height * width => {
            return Err(
                "its input is flat, so give the order of its channels with --layout".into(),
            );
        }
        _ => {
            return Err(format!(
                "its input {shape:?} does not fit images of {height}x{width} with {channels} channel(s); --resize may help"
            ));
        }
    };
    if size[2] == 1 && settings.mean.len().max(settings.std.len()) > 1 {
        return Err("it takes grey images, so --mean and --std take one value each".into());
    }
    Ok(settings.preprocessing(size, layout))
}
