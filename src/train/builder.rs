//! Adds layers with fresh weights to a graph.

use std::sync::Arc;

use mutaug_datasets::system::memory;

use super::data::TrainingSet;
use super::layer::{Kind, Layer, Padding, Weights};
use crate::engine::learner::{BYTES_PER_WEIGHT, Parameter};
use crate::model::{Graph, Head, Layout, NodeId, Op, Unary, Window};
use crate::seeding::generator;

/// A larger tensor is far more likely a slip in the recipe than a wish, and would exhaust memory.
const MAX_ELEMENTS: usize = 1 << 28;
/// Added to a batch norm's variance, so that it never divides by zero.
const BATCH_NORM_EPSILON: f32 = 1e-5;

/// A graph under construction. Errors are the text of a message about the recipe.
#[derive(Default)]
pub(super) struct Builder {
    pub graph: Graph,
    /// The constants that training changes.
    pub parameters: Vec<Parameter>,
    /// The layers whose output has the shape of their input.
    pub shape_preserving: Vec<String>,
    seed: u64,
}

impl Builder {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            ..Self::default()
        }
    }

    /// Builds a whole network in which each layer reads the one before, and returns its head.
    pub fn sequential(&mut self, layers: &[Layer], data: &TrainingSet) -> Result<Head, String> {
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
        let name = self.graph.unused_name(name);
        self.graph.push(name, op, inputs, shape)
    }

    /// Adds a new layer after `x`.
    pub fn append(&mut self, layer: &Layer, x: NodeId) -> Result<NodeId, String> {
        let y = self
            .operation(layer, x)
            .map_err(|cause| format!("recipe layer {}: {cause}", layer.name))?;
        self.note_if_shape_preserving(layer, x, y);
        Ok(self.activate(layer, y))
    }

    /// Adds all of a layer but its activation.
    fn operation(&mut self, layer: &Layer, x: NodeId) -> Result<NodeId, String> {
        let shape = self.graph.nodes[x].shape.clone();
        Ok(match layer.kind {
            Kind::Conv {
                filters,
                kernel,
                stride,
                padding,
            } => {
                let (channels, size) = channels_and_size(&shape)?;
                let window = match padding {
                    Padding::Valid => Window::square(kernel, stride, 0),
                    Padding::Same => same_padding_window(kernel, stride, size),
                };
                let weights = [filters, channels, kernel, kernel];
                check_weights(&weights)?;
                let output = window_output(window, filters, size)?;
                self.weighted(layer, Op::Conv { window, groups: 1 }, x, &weights, &output)
            }
            Kind::Dense { units } => {
                let x = self.flatten(&layer.name, x);
                let weights = [units, self.graph.nodes[x].size()];
                check_weights(&weights)?;
                self.weighted(layer, Op::Dense, x, &weights, &[1, units])
            }
            Kind::MaxPool { kernel, stride } | Kind::AveragePool { kernel, stride } => {
                let (channels, size) = channels_and_size(&shape)?;
                let window = Window::square(kernel, stride, 0);
                let output = window_output(window, channels, size)?;
                let op = match layer.kind {
                    Kind::MaxPool { .. } => Op::MaxPool(window),
                    _ => Op::AveragePool(window),
                };
                self.push(&layer.name, op, &[x], &output)
            }
            Kind::GlobalAveragePool => {
                let (channels, size) = channels_and_size(&shape)?;
                let op = Op::AveragePool(Window {
                    kernel: size,
                    ..Window::square(1, 1, 0)
                });
                self.push(&layer.name, op, &[x], &[1, channels, 1, 1])
            }
            Kind::BatchNorm if shape.len() < 2 => {
                return Err("its input has no channel axis".into());
            }
            Kind::BatchNorm => {
                let op = Op::BatchNorm {
                    epsilon: BATCH_NORM_EPSILON,
                };
                self.batch_norm(&layer.name, op, x)
            }
            Kind::Dropout { rate } => self.push(&layer.name, Op::Dropout { rate }, &[x], &shape),
            Kind::Activation => x,
        })
    }

    fn flatten(&mut self, name: &str, x: NodeId) -> NodeId {
        let node = &self.graph.nodes[x];
        if node.shape.len() == 2 {
            return x;
        }
        let shape = [1, node.size()];
        self.push(&format!("{name}.flatten"), Op::Reshape, &[x], &shape)
    }

    pub fn note_if_shape_preserving(&mut self, layer: &Layer, input: NodeId, output: NodeId) {
        if self.graph.nodes[input].shape == self.graph.nodes[output].shape {
            self.shape_preserving.push(layer.name.clone());
        }
    }

    /// Adds the layer's activation after `x`, if it has one.
    pub fn activate(&mut self, layer: &Layer, x: NodeId) -> NodeId {
        let Some(op) = layer.activation.op(self.neuron_axis(x)) else {
            return x;
        };
        let name = match layer.kind {
            Kind::Activation => layer.name.clone(),
            _ => format!("{}.activation", layer.name),
        };
        let shape = self.graph.nodes[x].shape.clone();
        self.push(&name, op, &[x], &shape)
    }

    /// The channels of an image, or else the last axis.
    fn neuron_axis(&self, x: NodeId) -> usize {
        let node = &self.graph.nodes[x];
        if node.shape.len() == 4 && node.op != Op::Dense {
            1
        } else {
            node.shape.len().saturating_sub(1)
        }
    }

    /// A convolution or dense node with new weights.
    pub fn weighted(
        &mut self,
        layer: &Layer,
        op: Op,
        x: NodeId,
        weight_shape: &[usize],
        output_shape: &[usize],
    ) -> NodeId {
        let name = &layer.name;
        let settings = layer.weights.unwrap_or_default();
        let weights = self.random(&format!("{name}.weight"), settings, weight_shape);
        let mut inputs = vec![x, weights];
        if settings.bias {
            inputs.push(self.filled(&format!("{name}.bias"), 0.0, &weight_shape[..1]));
        }
        self.push(name, op, &inputs, output_shape)
    }

    pub fn batch_norm(&mut self, name: &str, op: Op, x: NodeId) -> NodeId {
        let shape = self.graph.nodes[x].shape.clone();
        let channels = shape[1];
        let scale = self.filled(&format!("{name}.scale"), 1.0, &[channels]);
        let shift = self.filled(&format!("{name}.shift"), 0.0, &[channels]);
        let mean = self.statistic(&format!("{name}.mean"), 0.0, channels);
        let variance = self.statistic(&format!("{name}.variance"), 1.0, channels);
        self.push(name, op, &[x, scale, shift, mean, variance], &shape)
    }

    /// A running statistic. It is not a parameter, since no gradient changes it.
    fn statistic(&mut self, name: &str, value: f32, channels: usize) -> NodeId {
        let op = Op::Constant(vec![value; channels].into());
        self.push(name, op, &[], &[channels])
    }

    /// A parameter with random values. Each has its own random stream, so a fault in one layer
    /// leaves the start of the others alone.
    pub fn random(&mut self, name: &str, settings: Weights, shape: &[usize]) -> NodeId {
        let values = settings
            .initialiser
            .draw(shape, &mut generator(self.seed, name));
        let node = self.push(name, Op::Constant(values.into()), &[], shape);
        self.parameters.push(Parameter {
            node,
            l1: settings.l1,
            l2: settings.l2,
        });
        node
    }

    /// A parameter that starts at `value` everywhere, and has no penalty.
    pub fn filled(&mut self, name: &str, value: f32, shape: &[usize]) -> NodeId {
        let values: Arc<[f32]> = vec![value; shape.iter().product()].into();
        let node = self.push(name, Op::Constant(values), &[], shape);
        self.parameters.push(Parameter {
            node,
            l1: 0.0,
            l2: 0.0,
        });
        node
    }
}

/// The channels of an image, and its height and width.
fn channels_and_size(shape: &[usize]) -> Result<(usize, [usize; 2]), String> {
    match *shape {
        [1, channels, height, width] => Ok((channels, [height, width])),
        _ => Err("it needs an image as input, so it cannot follow a dense layer".into()),
    }
}

/// Pads so that the output has `size / stride` positions, rounded up. Of an odd amount of padding,
/// the larger half comes after the image.
fn same_padding_window(kernel: usize, stride: usize, size: [usize; 2]) -> Window {
    let padding = size.map(|length| {
        let covered = (length.div_ceil(stride) - 1) * stride + kernel;
        covered.saturating_sub(length)
    });
    Window {
        pad_before: padding.map(|total| total / 2),
        pad_after: padding.map(|total| total.div_ceil(2)),
        ..Window::square(kernel, stride, 0)
    }
}

/// The shape of the output of `window` on an image of `size`.
fn window_output(window: Window, channels: usize, size: [usize; 2]) -> Result<[usize; 4], String> {
    let Some([rows, columns]) = window.output(size) else {
        let [height, width] = size;
        return Err(format!(
            "its kernel of {} is larger than its {height}x{width} input",
            window.kernel[0]
        ));
    };
    let shape = [1, channels, rows, columns];
    checked_size(&shape)?;
    Ok(shape)
}

/// The number of elements, unless there are too many.
fn checked_size(shape: &[usize]) -> Result<usize, String> {
    let size = shape.iter().copied().fold(1, usize::saturating_mul);
    if size <= MAX_ELEMENTS {
        Ok(size)
    } else {
        Err(format!("a tensor of shape {shape:?} is too large to train"))
    }
}

/// Fails unless there is the memory to train weights of this shape.
fn check_weights(shape: &[usize]) -> Result<(), String> {
    let size = checked_size(shape)?;
    memory::require(size as u64 * BYTES_PER_WEIGHT).map_err(|shortage| {
        format!("training weights of shape {shape:?} {shortage}; make the layer smaller")
    })
}
