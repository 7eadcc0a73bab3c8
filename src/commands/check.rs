//! Shows what mutaug makes of a model and its tests, before anything long is started.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use serde::Serialize;

use crate::Result;
use crate::config::{Options, Settings, class_mapping};
use crate::family::{Context, LayerReport};
use crate::model::{Head, Layout, Preprocessing, View, onnx};
use crate::mutate::post::sites;
use crate::observer::Observer;
use crate::report::{DeviceReport, ModelReport};
use crate::store::InputPaths;
use crate::subject::{Subject, Tests};

/// What mutaug makes of a model and its tests. It displays as a summary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// Where the model ran.
    pub device: DeviceReport,
    /// The model, with its accuracy.
    pub model: ModelReport,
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
    /// `logits`, `softmax`, `log-softmax`, `sigmoid` or `value`.
    pub output_kind: String,
    /// The number of the model's outputs.
    pub outputs: usize,
    /// The name of each class index, if the set has names.
    pub class_names: Vec<String>,
    /// The layers that can be mutated.
    pub layers: Vec<LayerReport>,
    #[serde(skip)]
    class_mapping: String,
}

/// Runs the model on the tests. With `save_outputs`, writes its own outputs there as a .npy file.
pub fn check(
    settings: &Settings,
    save_outputs: Option<&Path>,
    observer: &dyn Observer,
) -> Result<Check> {
    Options::run(settings, |options| {
        let context = options.open_context_unchecked(observer)?;
        let subject = context.subject();
        let tests = context.tests();
        // The outputs are written for a model near chance too, since they help to find out why it
        // is.
        if let Some(path) = save_outputs {
            InputPaths::of(settings, &context.inputs).check_output_file(path)?;
            write_outputs(&context, path)?;
        }
        context.predictions.require_skill(subject, tests)?;

        let model = &subject.model;
        let digest = onnx::contents(options.model_path()?)?.digest;
        let sites = sites(model);
        let layers = sites.iter().map(|site| LayerReport::of(site, &model.graph));
        Ok(Check {
            device: DeviceReport::of(&subject.engine),
            model: ModelReport::of(options, &context, digest)?,
            tests: tests.len(),
            format: tests.format().to_string(),
            input_size: subject.view.preprocessing.size,
            layout: subject.view.preprocessing.layout,
            preprocessing: formula(&subject.view),
            output_kind: output_kind(subject).into(),
            outputs: model.graph.output_size(),
            class_names: tests.class_names().to_vec(),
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

fn formula(view: &View) -> String {
    let mut steps = Vec::new();
    if let Some(size) = view.framing.resize {
        steps.push(format!("resize to {size}"));
    }
    if let Some(size) = view.framing.crop {
        steps.push(format!("crop to {size}"));
    }
    let Preprocessing {
        scale,
        mean,
        std,
        bgr,
        ..
    } = &view.preprocessing;
    steps.push(format!("(pixel / {scale} - {mean:?}) / {std:?}"));
    if *bgr {
        steps.push("as BGR".into());
    }
    steps.join(", ")
}

fn output_kind(subject: &Subject) -> &'static str {
    match subject.model.head {
        Head::Logits if subject.classes().is_none() => "value",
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
        writeln!(
            f,
            "Accuracy       {percent:.2}% of {tests} tests ({format})"
        )?;
        writeln!(
            f,
            "Input          {height}x{width}, {channels} channel(s), channels {order}"
        )?;
        writeln!(f, "Preprocessing  {}", self.preprocessing)?;
        writeln!(f, "Output         {} x {}", self.outputs, self.output_kind)?;
        writeln!(f, "Classes        {}", self.class_mapping)?;
        writeln!(f, "Device         {} ({})", device.backend, device.name)?;
        write!(f, "Mutable layers")?;
        for LayerReport { id, name, units } in &self.layers {
            write!(f, "\n  {id:<10}{units:>6} units  {}", name.escape_debug())?;
        }
        Ok(())
    }
}
