//! The operations that a GPU does with mutaug's own shaders. burn does the others.

use std::sync::Arc;

use mutaug_shaders::{
    Activation, Finish, Linear, Order, Queue, Tuning, activate, max_pool, rewire, tuning_for,
};

use super::fusion::Fusion;
use super::value::{TANH_SATURATION, Value, spread};
use super::windows::ImageAxes;
use crate::model::{Graph, Node, Op, Unary};

#[derive(Clone)]
pub struct Shaders(Arc<Queue>);

impl Shaders {
    /// `on_progress` is called whenever the device has finished a long submission.
    pub fn tuned_for(
        device: &burn_tensor::Device,
        on_progress: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Queue::new(
            tuning_for(device),
            Arc::new(on_progress),
        )))
    }

    /// The multiply-adds that the device did in a second, on a layer that suits it.
    pub fn rate(&self) -> f64 {
        self.0.tuning().rate
    }

    /// With every product direct, in small tiles and in large tiles, whatever its shape.
    pub fn in_each_form(&self) -> Vec<Self> {
        let forms = [(usize::MAX, 0), (0, usize::MAX), (0, 0)];
        let tunings = forms.map(|(min_tiled_columns, min_large_tiles)| Tuning {
            min_tiled_columns,
            min_large_tiles,
            ..self.0.tuning()
        });
        Vec::from_iter(tunings.map(|tuning| Self(Arc::new(self.0.retuned(tuning)))))
    }

    /// Whether [`Self::apply`] can compute a fusion that starts at this node.
    pub fn can_fuse(&self, graph: &Graph, node: &Node) -> bool {
        !node.op.is_linear() || layer(graph, node, ImageAxes::ChannelsLast).is_some()
    }

    /// The value of the last node of the `fusion`, if there is a shader for its first. The `inputs`
    /// are those of the first, and then the residual.
    pub fn apply(
        &self,
        graph: &Graph,
        fusion: &Fusion,
        inputs: &[Value],
        axes: ImageAxes,
    ) -> Option<Value> {
        let node = &graph.nodes[fusion.nodes[0]];
        let shape_of = |nth: usize| &graph.nodes[node.inputs[nth]].shape;
        let x = inputs[0].clone();
        match &node.op {
            Op::Conv { .. } | Op::Dense => {
                let (own, residual) = inputs.split_at(node.inputs.len());
                let finish = Finish {
                    bias: own.get(2).cloned(),
                    residual: residual.first().cloned(),
                    activation: activation_of(fusion).unwrap_or(Activation::NONE),
                };
                Some(layer(graph, node, axes)?.apply(&self.0, x, own[1].clone(), finish))
            }
            Op::MatMul => Some(self.products(graph, node, inputs)),
            Op::MaxPool(window) => {
                let planes = match (axes, &shape_of(0)[..]) {
                    (ImageAxes::ChannelsFirst, &[.., height, width]) => [height, width, 1],
                    (_, shape) => *shape.last_chunk()?,
                };
                Some(max_pool(x, planes, window))
            }
            &Op::Rewire { axis } if !x.is_autodiff() => {
                let [_, _, inner] = node.around(axis);
                Some(rewire(x, inputs[1].clone(), inputs[2].clone(), inner))
            }
            Op::Unary(Unary::Tanh) => {
                Some(activate(x, Activation::clip(-TANH_SATURATION, TANH_SATURATION)).tanh())
            }
            _ => Some(activate(x, activation_of(fusion)?)),
        }
    }

    /// Each pair of matrices counts as a member with filters of its own.
    fn products(&self, graph: &Graph, node: &Node, inputs: &[Value]) -> Value {
        let [members, images] =
            [0, 1].map(|axis| inputs[0].dims()[axis].max(inputs[1].dims()[axis]));
        let right = &graph.nodes[node.inputs[1]];
        let [per_image, rows, columns] = right.around(right.shape.len() - 2);
        let count = (members * images * per_image) as isize;
        let [left, right] =
            [0, 1].map(|nth| spread(inputs[nth].clone(), members, images).reshape([count, 1, -1]));
        Linear::matrix(rows, columns)
            .apply(&self.0, left, right, Finish::NONE)
            .reshape([members, images, node.size()])
    }
}

fn layer(graph: &Graph, node: &Node, axes: ImageAxes) -> Option<Linear> {
    let [input, filters] = [0, 1].map(|nth| &graph.nodes[node.inputs[nth]].shape);
    let Op::Conv { window, groups } = node.op else {
        return Some(Linear::dense(filters[1], filters[0]));
    };
    let (order, size) = match axes {
        ImageAxes::ChannelsFirst => (Order::ChannelsFirst, [input[2], input[3]]),
        ImageAxes::ChannelsLast => (Order::ChannelsLast, [input[1], input[2]]),
    };
    let channels = input[axes.channel_axis(input.len())];
    Linear::convolution(window, groups, order, size, [channels, filters[0]])
}

fn activation_of(fusion: &Fusion) -> Option<Activation> {
    let plain = match fusion.activation? {
        Unary::Relu => Activation::RELU,
        Unary::Sigmoid => Activation::SIGMOID,
        Unary::Clip { min, max } => Activation::clip(min, max),
        Unary::HardSigmoid { slope, offset } => Activation::hard_sigmoid(slope, offset),
        _ => return None,
    };
    Some(if fusion.is_gated {
        plain.gated()
    } else {
        plain
    })
}
