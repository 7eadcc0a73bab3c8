//! The preflight: what mutaug makes of a model and its tests.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::Settings;
use super::context::{Context, class_mapping};
use super::protection::InputPaths;
use super::settings::required;
use crate::Result;
use crate::model::{Head, Layout, onnx};
use crate::mutate::post::sites;
use crate::observer::{Muted, Observer};
use crate::report::{DeviceReport, LayerReport, ModelReport};
use crate::score::Tests;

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
    settings.on_threads(|| {
        let context = Context::open_unchecked(settings, observer)?;
        let Context {
            subject,
            tests,
            baseline,
            ..
        } = &context;
        let (model, pre, outputs) = (
            &subject.model,
            &subject.view.preprocessing,
            subject.model.graph.output_size(),
        );
        if let Some(path) = save_outputs {
            InputPaths::of(context.inputs()).check_output_file(path)?;
            let mut values = Vec::new();
            subject.run(
                std::slice::from_ref(&model.graph),
                Tests::Set(tests),
                &Muted(observer),
                |_, batch| values.extend(&batch.values),
            )?;
            values
                .chunks_exact_mut(outputs)
                .for_each(|row| model.head.apply(row));
            // They are written for a model near chance too, since they help to find out why it is.
            mutaug_datasets::write_npy(path, &values, &[tests.len(), outputs])?;
        }
        baseline.require_skill(settings, subject, tests)?;
        let steps = [
            settings.resize.map(|size| format!("resize to {size}, ")),
            settings.crop.map(|size| format!("crop to {size}, ")),
        ];
        let formula = format!(
            "(pixel / {} - {:?}) / {:?}{}",
            pre.scale,
            pre.mean,
            pre.std,
            if pre.bgr { ", as BGR" } else { "" }
        );
        let output_kind = match model.head {
            Head::Logits if subject.classes().is_none() => "value",
            Head::Logits => "logits",
            Head::Softmax => "softmax",
            Head::LogSoftmax => "log-softmax",
            Head::Sigmoid => "sigmoid",
        };
        Ok(Check {
            device: context.device_report(),
            model: context
                .model_report(onnx::contents(required(&settings.model, "model")?)?.digest),
            tests: tests.len(),
            format: tests.format().to_string(),
            input_size: pre.size,
            layout: pre.layout,
            preprocessing: steps.into_iter().flatten().chain([formula]).collect(),
            output_kind: output_kind.into(),
            outputs,
            class_names: tests.class_names().to_vec(),
            layers: sites(model)
                .iter()
                .map(|site| LayerReport::of(site, &model.graph))
                .collect(),
            class_mapping: class_mapping(subject, tests),
        })
    })
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([height, width, channels], order) = (
            self.input_size,
            if self.layout == Layout::Nchw {
                "first"
            } else {
                "last"
            },
        );
        writeln!(
            f,
            "Accuracy       {:.2}% of {} tests ({})",
            100.0 * self.model.accuracy,
            self.tests,
            self.format
        )?;
        writeln!(
            f,
            "Input          {height}x{width}, {channels} channel(s), channels {order}"
        )?;
        writeln!(f, "Preprocessing  {}", self.preprocessing)?;
        writeln!(f, "Output         {} x {}", self.outputs, self.output_kind)?;
        writeln!(f, "Classes        {}", self.class_mapping)?;
        write!(
            f,
            "Device         {} ({})\nMutable layers",
            self.device.backend, self.device.name
        )?;
        self.layers.iter().try_for_each(|layer| {
            write!(
                f,
                "\n  {:<10}{:>6} units  {}",
                layer.id,
                layer.units,
                layer.name.escape_debug()
            )
        })
    }
}
