//! Turns a recipe into a freshly initialised network.

use std::sync::Arc;

use mutaug_datasets::system::memory;

use super::data::TrainingSet;
use super::layer::{Kind, Layer, Padding, Weights};
use super::loss::Loss;
use super::recipe::Recipe;
use crate::engine::learner::{BYTES_PER_WEIGHT, Parameter};
use crate::model::{Dim, Graph, Head, Layout, Model, NodeId, Op, Port, Unary, Window};
use crate::seeding::generator;
use crate::{Error, Result};

/// A larger tensor is far more likely a slip in the recipe than a wish, and would exhaust memory.
const MOST_ELEMENTS: usize = 1 << 28;

/// An untrained model, and which of its constants training changes.
pub struct Network {
    pub model: Model,
    pub parameters: Vec<Parameter>,
    /// The layers whose output has the shape of their input.
    pub shape_preserving: Vec<String>,
}

impl Network {
    /// Fails if the layers do not fit each other or the data.
    pub fn new(recipe: &Recipe, data: &TrainingSet, seed: u64) -> Result<Self> {
        let mut builder = Builder {
            graph: Graph::default(),
            parameters: Vec::new(),
            shape_preserving: Vec::new(),
            seed,
        };
        let (head, input, output, recurrent) = match &recipe.architecture {
            Some(architecture) => {
                architecture
                    .rebuild(&recipe.layers, &mut builder)
                    .map_err(Error::Input)?;
                let model = &architecture.model;
                (
                    model.head,
                    model.input.clone(),
                    model.output.clone(),
                    model.recurrent.clone(),
                )
            }
            None => {
                let head = builder.stack(&recipe.layers, data).map_err(Error::Input)?;
                let input = batched_port("input", &data.input_shape()[1..]);
                (
                    head,
                    input,
                    batched_port("output", &[builder.graph.output_size()]),
                    Vec::new(),
                )
            }
        };
        let Builder {
            graph,
            parameters,
            shape_preserving,
            ..
        } = builder;
        if parameters.is_empty() {
            return Err(Error::Input(
                "the recipe has no weights to train; add a conv or dense layer".into(),
            ));
        }
        data.check_fit(&graph)?;
        if data.classes().is_none() && recipe.loss == Loss::CrossEntropy {
            let cause = "the labels are numbers, and cross_entropy needs classes; use a loss such as squared_error";
            return Err(Error::Input(cause.into()));
        }
        Ok(Self {
            model: Model {
                graph,
                head,
                input,
                output,
                recurrent,
            },
            parameters,
            shape_preserving,
        })
    }
}

fn batched_port(name: &str, dims: &[usize]) -> Port {
    let dims = std::iter::once(Dim::Named("batch".into()))
        .chain(dims.iter().map(|&length| Dim::Fixed(length)));
    Port {
        name: name.into(),
        dims: dims.collect(),
    }
}

pub(super) struct Builder {
    pub graph: Graph,
    pub parameters: Vec<Parameter>,
    pub shape_preserving: Vec<String>,
    seed: u64,
}

impl Builder {
    fn stack(&mut self, layers: &[Layer], data: &TrainingSet) -> Result<Head, String> {
        let mut x = self.push("input", Op::Input, &[], &data.input_shape());
        if data.preprocessing().layout == Layout::Nhwc {
            let [height, width, channels] = data.preprocessing().size;
            let order = vec![0, 3, 1, 2];
            x = self.push(
                "input.channels_first",
                Op::Transpose { order },
                &[x],
                &[1, channels, height, width],
            );
        }
        for layer in layers {
            x = self.append(layer, x)?;
        }
        // The loss applies a final softmax or sigmoid itself, and would otherwise do so twice.
        let head = match self.graph.nodes[x].op {
            // A softmax of one value is always 1, so it stays in the graph, where that shows.
            Op::Softmax { .. } if self.graph.nodes[x].size() > 1 => Head::Softmax,
            Op::Unary(Unary::Sigmoid) => Head::Sigmoid,
            _ => Head::Logits,
        };
        if head != Head::Logits {
            x = self.graph.nodes.remove(x).inputs[0];
        }
        self.graph.output = self.flatten("output", x);
        Ok(head)
    }

    /// Adds a node, under a longer name if `name` is taken.
    pub fn push(&mut self, name: &str, op: Op, inputs: &[NodeId], shape: &[usize]) -> NodeId {
        let mut name = name.to_owned();
        while self.graph.find(&name).is_some() {
            name.push('_');
        }
        self.graph.push(name, op, inputs, shape)
    }

    /// Adds a new layer after `x`.
    pub fn append(&mut self, layer: &Layer, x: NodeId) -> Result<NodeId, String> {
        let y = self
            .operation(layer, x)
            .map_err(|cause| format!("recipe layer {}: {cause}", layer.name))?;
        self.note_shapes(layer, x, y);
        Ok(self.activate(layer, y, self.neuron_axis(y)))
    }

    fn operation(&mut self, layer: &Layer, x: NodeId) -> Result<NodeId, String> {
        let shape = self.graph.nodes[x].shape.clone();
        let image = || match shape[..] {
            [1, channels, height, width] => Ok((channels, [height, width])),
            _ => Err("it needs an image as input, so it cannot follow a dense layer".to_owned()),
        };
        let slide = |window: Window, channels: usize| -> Result<[usize; 4], String> {
            let (_, [height, width]) = image()?;
            let [rows, columns] = window.output([height, width]).ok_or_else(|| {
                format!(
                    "its kernel of {} is larger than its {height}x{width} input",
                    window.kernel[0]
                )
            })?;
            bounded([1, channels, rows, columns])
        };
        Ok(match layer.kind {
            Kind::Conv {
                filters,
                kernel,
                stride,
                padding,
            } => {
                let (channels, size) = image()?;
                let mut window = Window::square(kernel, stride, 0);
                if padding == Padding::Same {
                    let total = size.map(|length| {
                        ((length.div_ceil(stride) - 1) * stride + kernel).saturating_sub(length)
                    });
                    (window.pad_before, window.pad_after) =
                        (total.map(|pad| pad / 2), total.map(|pad| pad.div_ceil(2)));
                }
                let (weights, output) = (
                    affordable([filters, channels, kernel, kernel])?,
                    slide(window, filters)?,
                );
                self.weighted(layer, Op::Conv { window, groups: 1 }, x, &weights, &output)
            }
            Kind::Dense { units } => {
                let x = self.flatten(&layer.name, x);
                self.weighted(
                    layer,
                    Op::Dense,
                    x,
                    &affordable([units, self.graph.nodes[x].size()])?,
                    &[1, units],
                )
            }
            Kind::MaxPool { kernel, stride } | Kind::AveragePool { kernel, stride } => {
                let window = Window::square(kernel, stride, 0);
                let op = if matches!(layer.kind, Kind::MaxPool { .. }) {
                    Op::MaxPool
                } else {
                    Op::AveragePool
                };
                self.push(&layer.name, op(window), &[x], &slide(window, image()?.0)?)
            }
            Kind::GlobalAveragePool => {
                let (channels, kernel) = image()?;
                let window = Window {
                    kernel,
                    ..Window::square(1, 1, 0)
                };
                self.push(
                    &layer.name,
                    Op::AveragePool(window),
                    &[x],
                    &[1, channels, 1, 1],
                )
            }
            Kind::BatchNorm if shape.len() < 2 => {
                return Err("its input has no channel axis".into());
            }
            Kind::BatchNorm => self.batch_norm(&layer.name, Op::BatchNorm { epsilon: 1e-5 }, x),
            Kind::Dropout { rate } => self.push(&layer.name, Op::Dropout { rate }, &[x], &shape),
            Kind::Activation => x,
        })
    }

    fn flatten(&mut self, name: &str, x: NodeId) -> NodeId {
        let node = &self.graph.nodes[x];
        if node.shape.len() == 2 {
            x
        } else {
            self.push(
                &format!("{name}.flatten"),
                Op::Reshape,
                &[x],
                &[1, node.size()],
            )
        }
    }

    pub fn note_shapes(&mut self, layer: &Layer, x: NodeId, y: NodeId) {
        if self.graph.nodes[x].shape == self.graph.nodes[y].shape {
            self.shape_preserving.push(layer.name.clone());
        }
    }

    pub fn neuron_axis(&self, x: NodeId) -> usize {
        let node = &self.graph.nodes[x];
        if node.shape.len() == 4 && node.op != Op::Dense {
            1
        } else {
            node.shape.len().saturating_sub(1)
        }
    }

    pub fn activate(&mut self, layer: &Layer, x: NodeId, axis: usize) -> NodeId {
        let Some(op) = layer.activation.op(axis) else {
            return x;
        };
        let suffix = if layer.kind == Kind::Activation {
            ""
        } else {
            ".activation"
        };
        self.push(
            &format!("{}{suffix}", layer.name),
            op,
            &[x],
            &self.graph.nodes[x].shape.clone(),
        )
    }

    /// A convolution or dense node with new weights.
    pub fn weighted(
        &mut self,
        layer: &Layer,
        op: Op,
        x: NodeId,
        weights: &[usize],
        output: &[usize],
    ) -> NodeId {
        let settings = layer.weights.unwrap_or_default();
        let mut inputs = vec![
            x,
            self.random(&format!("{}.weight", layer.name), settings, weights),
        ];
        if settings.bias {
            inputs.push(self.filled(&format!("{}.bias", layer.name), 0.0, &weights[..1]));
        }
        self.push(&layer.name, op, &inputs, output)
    }

    pub fn batch_norm(&mut self, name: &str, op: Op, x: NodeId) -> NodeId {
        let shape = self.graph.nodes[x].shape.clone();
        let channels = &shape[1..2];
        let scale = self.filled(&format!("{name}.scale"), 1.0, channels);
        let shift = self.filled(&format!("{name}.shift"), 0.0, channels);
        let [mean, variance] = [("mean", 0.0), ("variance", 1.0)].map(|(part, start)| {
            self.push(
                &format!("{name}.{part}"),
                Op::Constant(vec![start; channels[0]].into()),
                &[],
                channels,
            )
        });
        self.push(name, op, &[x, scale, shift, mean, variance], &shape)
    }

    /// Each tensor has its own random stream, so a fault in one layer leaves the others' start alone.
    pub fn random(&mut self, name: &str, settings: Weights, shape: &[usize]) -> NodeId {
        let values = settings
            .initialiser
            .draw(shape, &mut generator(self.seed, name));
        self.parameter(name, values.into(), shape, [settings.l1, settings.l2])
    }

    pub fn filled(&mut self, name: &str, value: f32, shape: &[usize]) -> NodeId {
        self.parameter(
            name,
            vec![value; shape.iter().product()].into(),
            shape,
            [0.0; 2],
        )
    }

    fn parameter(
        &mut self,
        name: &str,
        values: Arc<[f32]>,
        shape: &[usize],
        [l1, l2]: [f32; 2],
    ) -> NodeId {
        let node = self.push(name, Op::Constant(values), &[], shape);
        self.parameters.push(Parameter { node, l1, l2 });
        node
    }
}

fn bounded<const RANK: usize>(shape: [usize; RANK]) -> Result<[usize; RANK], String> {
    let size = shape
        .iter()
        .fold(1usize, |size, &length| size.saturating_mul(length));
    if size <= MOST_ELEMENTS {
        Ok(shape)
    } else {
        Err(format!("a tensor of shape {shape:?} is too large to train"))
    }
}

/// The shape of weights, if there is the memory to train them.
fn affordable<const RANK: usize>(shape: [usize; RANK]) -> Result<[usize; RANK], String> {
    let size: usize = bounded(shape)?.iter().product();
    memory::require(size as u64 * BYTES_PER_WEIGHT).map_err(|shortage| {
        format!("training weights of shape {shape:?} {shortage}; make the layer smaller")
    })?;
    Ok(shape)
}
