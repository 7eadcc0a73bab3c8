//! Opens the model and the sets that the options name, and makes sure that they fit each other.

use std::path::Path;
use std::sync::Arc;

use mutaug_datasets::{Dataset, Label, Normalisation};

use super::options::Options;
use crate::engine::{Engine, Features, Work};
use crate::family::{Context, Inputs};
use crate::model::{Backbone, Head, Layout, Model, Preprocessing, View, onnx};
use crate::observer::{Observer, RunLog};
use crate::subject::{OriginalPredictions, Rule, Subject};
use crate::{Error, Result};

/// More class names than this would bury the rest of the output.
const MAX_CLASSES_SHOWN: usize = 20;

impl Options {
    /// Opens the inputs and runs the model on the tests. A wrong set-up is an error.
    pub fn open_context<'a>(&self, observer: &'a dyn Observer) -> Result<Context<'a>> {
        let context = self.open_context_unchecked(observer)?;
        self.require_sound_setup(&context)?;
        Ok(context)
    }

    /// The same, however well or badly the model does.
    pub fn open_context_unchecked<'a>(&self, observer: &'a dyn Observer) -> Result<Context<'a>> {
        let log = RunLog::new(observer);
        let mut inputs = self.open_model_and_tests()?;
        log.mention(&device_note(&inputs.subject.engine));
        let classes = class_mapping(&inputs.subject, &inputs.tests);
        log.mention(&format!("Classes: {classes}"));
        for note in inputs.tests.notes() {
            log.note(note);
        }
        if let Some(suggestion) = &self.setup.suggestion {
            log.mention(suggestion);
        }
        let subject = &mut inputs.subject;
        subject.features = self.frozen_features(&subject.model, &subject.engine)?;
        inputs.train = self.open_training_set(subject, &inputs.tests)?;

        log.stage("Running the model", inputs.tests.len() as u64);
        let predictions = OriginalPredictions::measure(&inputs.subject, &inputs.tests, &log)?;
        Ok(Context {
            inputs,
            predictions,
            random_seed: self.random_seed,
            log,
        })
    }

    /// The inputs without their training set.
    pub fn open_model_and_tests(&self) -> Result<Inputs> {
        self.open_model_with(|classes| self.reading.open_main_set(self.tests_path()?, classes))
    }

    /// The same with the tests that `open_tests` gives for the model's number of classes.
    pub fn open_model_with(
        &self,
        open_tests: impl FnOnce(Option<usize>) -> Result<Dataset>,
    ) -> Result<Inputs> {
        let model_path = self.model_path()?;
        let model = self.read_model_for(model_path, self.tests_path()?)?;
        let outputs = model.graph.output_size();
        let is_regression = self.given.tolerance.is_some();
        // One output tells two classes apart.
        let classes = (!is_regression).then_some(outputs.max(2));
        let tests = open_tests(classes)?;
        if is_regression && outputs > 1 {
            let cause =
                format!("--tolerance needs a model with one output value, and this has {outputs}");
            return Err(Error::file(model_path, cause));
        }

        let view = self.view_for(&model, &tests, model_path)?;
        let work = match self.given.recipe {
            // Behind a frozen backbone, the passes of the search are most of the work.
            Some(_) if self.given.train_command.is_none() && self.retrained_layer()?.is_none() => {
                Work::Training
            }
            _ => Work::Passes {
                operations: model.graph.operations(),
            },
        };
        let engine = Engine::open_for(self.device, work)?;
        engine
            .check_inference(&model.graph)
            .map_err(|cause| Error::file(model_path, cause))?;
        let mut subject = Subject {
            rule: self.rule(model.head),
            engine,
            model,
            view,
            photos: Default::default(),
            features: None,
        };
        check_labels(&subject, &tests)?;
        // An image that cannot be brought to the model's size should be refused at once.
        subject.frame(&tests, 0)?;
        let threshold = self.given.threshold.map(|cut| cut as f32);
        subject.settle_cut(&tests, self.given.output_kind, threshold, model_path)?;
        Ok(Inputs {
            subject,
            tests,
            train: None,
            seed_source: self.seed_source,
            output_name: self.given.output.clone(),
        })
    }

    /// The backbone that instances share with `model`, if only its later layers are trained.
    pub fn frozen_features(&self, model: &Model, engine: &Engine) -> Result<Option<Arc<Features>>> {
        let Some(layer) = self.retrained_layer()? else {
            return Ok(None);
        };
        let backbone = Backbone::before(model, &layer).map_err(|cause| {
            match (&self.given.retrain, &self.given.recipe) {
                (None, Some(recipe)) => Error::file(recipe, format!("`retrain`: {cause}")),
                _ => Error::Input(format!("--retrain: {cause}")),
            }
        })?;
        Ok(Some(Arc::new(Features::new(backbone, engine))))
    }

    /// The training set, if one was given.
    pub fn open_training_set(&self, subject: &Subject, tests: &Dataset) -> Result<Option<Dataset>> {
        let Some(path) = &self.given.train else {
            return Ok(None);
        };
        let reading = self.reading.for_white(tests.white());
        let set = reading.open_training_set(path, subject.classes())?;
        check_labels(subject, &set)?;
        Ok(Some(self.reading.training_part(&set)))
    }

    /// `image` is the height, width and channels for any input axes that the file leaves open.
    pub fn read_model(&self, path: &Path, image: Option<[usize; 3]>) -> Result<Model> {
        let output = self.given.output.clone();
        let is_regression = self.given.tolerance.is_some();
        onnx::read(
            path,
            &onnx::ReadOptions {
                output,
                image,
                is_regression,
            },
        )
    }

    /// Fills any open input axes from the images of `set`. An open axis of channels gets the number
    /// that the model's layers take. If they take both, it is grey only for grey images.
    pub fn read_model_for_set(&self, path: &Path, set: &Dataset) -> Result<Model> {
        let [height, width, channels] = self.framed_size(set)?;
        let is_per_channel = self.given.mean.len() > 1 || self.given.std.len() > 1;
        let [likelier, other] = if channels == 3 || is_per_channel {
            [3, 1]
        } else {
            [1, 3]
        };
        self.read_model(path, Some([height, width, likelier]))
            .or_else(|error| {
                let model = self.read_model(path, Some([height, width, other]));
                model.map_err(|_| error)
            })
    }

    /// A model with open input axes can only be read once the size of the tests is known.
    fn read_model_for(&self, model: &Path, tests: &Path) -> Result<Model> {
        self.read_model(model, None).or_else(|error| {
            if !onnx::declarations(model).is_ok_and(|declared| declared.has_open_size) {
                return Err(error);
            }
            self.read_model_for_set(model, &self.reading.open_main_set(tests, None)?)
        })
    }

    /// What counts as a right answer of a model that ends in `head`.
    pub fn rule(&self, head: Head) -> Rule {
        match self.given.tolerance {
            Some(tolerance) => Rule::Within(tolerance as f32, head),
            None => Rule::TopClass(head, 0.0),
        }
    }

    /// The height and width of the set's first image once it is resized and cropped, and the most
    /// channels that any has.
    pub fn framed_size(&self, set: &Dataset) -> Result<[usize; 3]> {
        let [height, width, _] = set.image_size(0);
        let channels = (0..set.len())
            .map(|index| set.image_size(index)[2])
            .max()
            .unwrap_or(1);
        let [height, width] = self
            .framing
            .size([height, width])
            .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(0))))?;
        Ok([height, width, channels])
    }

    /// How the images of `set` become an input of this `size` and `layout`.
    pub fn view(&self, size: [usize; 3], layout: Layout, set: &Dataset) -> View {
        let Normalisation { scale, mean, std } = self.reading.normalisation.clone();
        // The user's scale is for the stored values, which may have more bits than a pixel.
        let scale = scale / (set.white() / f32::from(u8::MAX));
        View {
            framing: self.framing,
            preprocessing: Preprocessing {
                size,
                layout,
                scale,
                mean,
                std,
                bgr: self.given.bgr,
            },
        }
    }

    /// How the images of `set` become the input of `model`, which was read from `path`.
    pub fn view_for(&self, model: &Model, set: &Dataset, path: &Path) -> Result<View> {
        let refuse = |cause| Error::file(path, cause);
        let (size, layout) =
            input_image(model, self.framed_size(set)?, self.given.layout).map_err(refuse)?;
        let [_, _, channels] = size;
        if channels == 1 && (self.given.mean.len() > 1 || self.given.std.len() > 1) {
            return Err(refuse(
                "it takes grey images, so --mean and --std take one value each".into(),
            ));
        }
        let view = self.view(size, layout, set);
        self.setup
            .check_input(&view.preprocessing)
            .map_err(refuse)?;
        Ok(view)
    }
}

/// The height, width and channels of the image that `model` takes, and the order of its axes. A
/// flat input does not tell, so there the size of the images does.
fn input_image(
    model: &Model,
    [height, width, channels]: [usize; 3],
    asked_for: Option<Layout>,
) -> Result<([usize; 3], Layout), String> {
    let graph = &model.graph;
    let shape: &[usize] = match graph.inputs().next() {
        Some(input) => &graph.nodes[input].shape,
        None => &[],
    };
    let pixels = height * width;
    match (shape, asked_for) {
        (&[1, c @ (1 | 3), h, w] | &[c @ 3, h, w], None | Some(Layout::Nchw)) => {
            Ok(([h, w, c], Layout::Nchw))
        }
        (&[1, h, w, c @ (1 | 3)] | &[h @ (2..), w, c @ (1 | 3)], None | Some(Layout::Nhwc)) => {
            Ok(([h, w, c], Layout::Nhwc))
        }
        (&[1, h @ (2..), w], _) => Ok(([h, w, 1], Layout::Nchw)),
        (&[.., length], _) if length != graph.input_size() => Err(format!(
            "its input {shape:?} is no grey or colour image in that layout"
        )),
        (&[.., length], _) if length == pixels => Ok(([height, width, 1], Layout::Nchw)),
        (&[.., length], Some(layout)) if length == 3 * pixels => Ok(([height, width, 3], layout)),
        (&[.., length], None) if length == 3 * pixels => {
            Err("its input is flat, so give the order of its channels with --layout".into())
        }
        _ => Err(format!(
            "its input {shape:?} does not fit images of {height}x{width} with {channels} \
             channel(s); --resize may help"
        )),
    }
}

/// Fails if a label of `set` is no class of a classifier.
pub fn check_labels(subject: &Subject, set: &Dataset) -> Result<()> {
    let Some(classes) = subject.classes() else {
        return Ok(());
    };
    for (index, label) in set.labels().iter().enumerate() {
        let cause = match *label {
            Label::Class(class) if class >= classes => format!(
                "its label {class} is out of range: the model has {classes} classes, \
                 numbered from 0"
            ),
            Label::Target(_) => {
                format!("its label {label} is no class; for regression, give --tolerance")
            }
            _ => continue,
        };
        return Err(Error::Input(format!("{}: {cause}", set.origin(index))));
    }
    Ok(())
}

pub fn device_note(engine: &Engine) -> String {
    let note = format!("Device: {} ({})", engine.backend(), engine.name());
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
