//! Shows what mutaug makes of a model and its tests, before anything long is started.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use mutaug_datasets::system::terminal;
use serde::Serialize;

use crate::Result;
use crate::config::{Options, Settings};
use crate::family::{Context, LayerReport};
use crate::model::{Head, Layout, onnx};
use crate::mutate::post::sites;
use crate::observer::Observer;
use crate::open;
use crate::open::class_mapping;
use crate::report::{DeviceReport, ModelReport, without_tests};
use crate::store::InputPaths;
use crate::subject::{Subject, Suspicion, Tests, class_names};
use crate::task::{Detector, OutputKind, TaskKind};

/// What mutaug makes of a model and its tests. It displays as a summary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// Where the model ran.
    pub device: DeviceReport,
    /// The model, with its accuracy.
    pub model: ModelReport,
    /// A detector's average precision at an overlap of a half, as in COCO's evaluation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ap50: Option<f64>,
    /// A segmenter's mean intersection over union.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub miou: Option<f64>,
    /// The layout of a detector's outputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detector: Option<Detector>,
    /// The number of tests.
    pub tests: usize,
    /// The format of the test set.
    pub format: String,
    /// The height, width and channels that the model takes.
    pub input_size: [usize; 3],
    /// The order of the input's axes.
    pub layout: Layout,
    /// The preprocessing, as a formula.
    pub preprocessing: String,
    /// For each flag about preprocessing or classes that is not at its default, where its value
    /// comes from.
    pub sources: BTreeMap<String, String>,
    /// `logits`, `softmax`, `log-softmax`, `sigmoid`, `probabilities` or `value`.
    pub output_kind: String,
    /// What the model says of an image.
    pub task: TaskKind,
    /// For a binary or multi-label model, the value above which each output means yes.
    pub thresholds: Vec<f32>,
    /// The same, if it is one for all outputs.
    pub threshold: Option<f32>,
    /// Other preprocessing under which the model does clearly better, as a sentence.
    pub advice: Option<String>,
    /// The number of the model's outputs.
    pub outputs: usize,
    /// The name of each class index, if the set has names.
    pub class_names: Vec<String>,
    /// The model's classes that have no test.
    pub untested_classes: Vec<usize>,
    /// The layers that can be mutated.
    pub layers: Vec<LayerReport>,
    #[serde(skip)]
    class_mapping: String,
    #[serde(skip)]
    untested_in_words: Option<String>,
}

/// Runs the model on the tests. With `save_outputs`, writes its own outputs there as a .npy file.
pub fn check(
    settings: &Settings,
    save_outputs: Option<&Path>,
    observer: &dyn Observer,
) -> Result<Check> {
    open::with_options(settings, |options| {
        let context = open::context_unchecked(options, open::Load::Tests, observer)?;
        let subject = context.subject();
        let tests = context.tests();
        // The outputs are written for a model near chance too, since they help to find out why it
        // is.
        if let Some(path) = save_outputs {
            InputPaths::of(settings, &context.inputs).check_output_file(path)?;
            write_outputs(&context, path)?;
        }
        context.predictions.require_skill(subject, tests)?;

        observer.stage("Trying other preprocessing", 0);
        let remedy =
            context
                .predictions
                .better_preprocessing(subject, tests, Suspicion::MayBeRight)?;

        let model = &subject.model;
        let thresholds = subject.task.thresholds(model.graph.output_size());
        let digest = onnx::contents(options.model_path()?)?.digest;
        let sites = sites(model);
        let layers = sites.iter().map(|site| LayerReport::of(site, &model.graph));
        let measure_for =
            |task| (subject.task.kind() == task).then(|| context.predictions.accuracy());
        Ok(Check {
            ap50: measure_for(TaskKind::Detect),
            miou: measure_for(TaskKind::Segment),
            detector: options.task.detector.detector,
            device: DeviceReport::of(&subject.engine),
            model: ModelReport::of(options, &context, digest)?,
            tests: tests.len(),
            format: tests.format().to_string(),
            input_size: subject.view.preprocessing.size,
            layout: subject.view.preprocessing.layout,
            preprocessing: options.model.preprocessing_in_words(),
            sources: options.model.setup.sources.clone(),
            output_kind: output_kind(subject, options).into(),
            task: subject.task.kind(),
            threshold: thresholds
                .first()
                .copied()
                .filter(|&first| thresholds.iter().all(|&own| own == first)),
            thresholds,
            advice: remedy.map(|remedy| remedy.advice),
            outputs: model.graph.output_size(),
            class_names: tests.class_names().to_vec(),
            untested_classes: context.untested_classes(),
            untested_in_words: without_tests(&class_names(&context.untested_classes(), tests)),
            layers: layers.collect(),
            class_mapping: class_mapping(subject, tests),
        })
    })
}

/// Writes what the model's file would output on each test, with its final function applied.
fn write_outputs(context: &Context, path: &Path) -> Result<()> {
    let subject = context.subject();
    let graphs = std::slice::from_ref(&subject.model.graph);
    let tests = Tests::Set(context.tests());
    let mut values = Vec::new();
    subject.run(graphs, tests, &context.muted(), |_, batch| {
        values.extend(&batch.values);
    })?;
    let outputs = subject.model.graph.output_size();
    for row in values.chunks_exact_mut(outputs) {
        subject.model.head.apply(row);
    }
    Ok(mutaug_datasets::write_npy(
        path,
        &values,
        &[tests.len(), outputs],
    )?)
}

fn output_kind(subject: &Subject, options: &Options) -> &'static str {
    let is_cut_by_values = options.task.thresholds.is_empty()
        && subject.task.thresholds(1).iter().any(|&cut| cut != 0.0);
    let has_probabilities =
        options.model.output_kind == Some(OutputKind::Probabilities) || is_cut_by_values;
    match subject.model.head {
        Head::Logits if subject.classes().is_none() => "value",
        Head::Logits if has_probabilities => "probabilities",
        Head::Logits => "logits",
        Head::Softmax => "softmax",
        Head::LogSoftmax => "log-softmax",
        Head::Sigmoid => "sigmoid",
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self {
            device,
            tests,
            format,
            ..
        } = self;
        let percent = 100.0 * self.model.accuracy;
        let [height, width, channels] = self.input_size;
        let order = match self.layout {
            Layout::Nchw => "first",
            Layout::Nhwc => "last",
        };
        let measure = self.task.measure().unwrap_or("Accuracy");
        writeln!(f, "{measure:<15}{percent:.2}% of {tests} tests ({format})")?;
        if let Some(advice) = &self.advice {
            writeln!(
                f,
                "Warning        The preprocessing is probably wrong. {advice}"
            )?;
        }
        writeln!(
            f,
            "Input          {height}x{width}, {channels} channel(s), channels {order}"
        )?;
        write!(f, "Task           {}", self.task.name())?;
        match &self.model.right_answer {
            Some(words) if self.task.has_parts() => {
                writeln!(f, ": a photo kills a mutant that {words}")?
            }
            Some(words) => writeln!(f, ": tests pass if the model is right {words}")?,
            None => writeln!(f)?,
        }
        writeln!(f, "Preprocessing  {}", self.preprocessing)?;
        let mut by_source: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (flag, source) in &self.sources {
            by_source.entry(source).or_default().push(flag);
        }
        for (source, flags) in by_source {
            let source = terminal::name(source);
            writeln!(f, "               {} from {source}", flags.join(", "))?;
        }
        match self.detector {
            Some(detector) => write!(f, "Output         as of {}", detector.name())?,
            None => write!(f, "Output         {} x {}", self.outputs, self.output_kind)?,
        }
        match (self.threshold, self.outputs) {
            (Some(threshold), 1) => writeln!(f, ", class 1 above {threshold}")?,
            (Some(threshold), _) => writeln!(f, ", each class above {threshold}")?,
            _ if self.thresholds.is_empty() => writeln!(f)?,
            _ => writeln!(f, ", each class above its own of {:?}", self.thresholds)?,
        }
        writeln!(f, "Classes        {}", self.class_mapping)?;
        if let Some(sentence) = &self.untested_in_words {
            writeln!(f, "Warning        {sentence}")?;
        }
        writeln!(f, "Device         {} ({})", device.backend, device.name)?;
        write!(f, "Mutable layers")?;
        for layer @ LayerReport { id, units, .. } in &self.layers {
            let name = layer.title().escape_debug();
            write!(f, "\n  {id:<10}{units:>6} units  {name}")?;
        }
        Ok(())
    }
}
