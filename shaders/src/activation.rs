//! The common activations, which keep a NaN, alone or at the end of a linear layer.

use crate::gradient::recorded;
use crate::launch::{Buffer, Shader, THREADS, Value, buffer, declare_values, dims, empty, launch};

pub const WGSL: &str = include_str!("wgsl/activation.wgsl");

/// A sigmoid, or a line between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activation {
    slope: f32,
    offset: f32,
    low: f32,
    high: f32,
    is_sigmoid: bool,
    is_gated: bool,
    has_slope_at_bounds: bool,
}

impl Activation {
    pub const NONE: Self = Self::clip(f32::NEG_INFINITY, f32::INFINITY);
    pub const RELU: Self = Self {
        has_slope_at_bounds: false,
        ..Self::clip(0.0, f32::INFINITY)
    };
    pub const SIGMOID: Self = Self {
        is_sigmoid: true,
        ..Self::NONE
    };

    pub const fn clip(low: f32, high: f32) -> Self {
        Self {
            slope: 1.0,
            offset: 0.0,
            low,
            high,
            is_sigmoid: false,
            is_gated: false,
            has_slope_at_bounds: true,
        }
    }

    pub const fn hard_sigmoid(slope: f32, offset: f32) -> Self {
        Self {
            slope,
            offset,
            high: 1.0,
            ..Self::RELU
        }
    }

    /// Times its input, as in SiLU and hard swish.
    pub const fn gated(self) -> Self {
        Self {
            is_gated: true,
            ..self
        }
    }

    /// Padded to whole vectors.
    pub(crate) fn words(self) -> [u32; 8] {
        [
            self.slope.to_bits(),
            self.offset.to_bits(),
            self.low.to_bits(),
            self.high.to_bits(),
            self.is_sigmoid.into(),
            self.is_gated.into(),
            self.has_slope_at_bounds.into(),
            0,
        ]
    }
}

pub fn activate(x: Value, activation: Activation) -> Value {
    let input = buffer(x.clone());
    let y = run(activation, &input, None);
    recorded([x], y, move |_, by_y| run(activation, &input, Some(by_y)))
}

fn run(activation: Activation, x: &Buffer, by_y: Option<&Buffer>) -> Buffer {
    let size: usize = dims(x).iter().product();
    let shader = Activate {
        values: if size.is_multiple_of(4) { 4 } else { 1 },
        is_backward: by_y.is_some(),
    };
    let count = size / shader.values;
    let out = empty(x, dims(x));
    let parameters = [&activation.words()[..], &[count as u32]].concat();
    let buffers = [x, by_y.unwrap_or(x), &out];
    launch(shader, count.div_ceil(THREADS), &buffers, &parameters);
    out
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Activate {
    /// For each thread.
    values: usize,
    is_backward: bool,
}

impl Shader for Activate {
    fn text(&self) -> String {
        let main = include_str!("wgsl/activate.wgsl");
        let values = declare_values(self.values);
        format!(
            "const BACKWARD = {};\n{values}{WGSL}{main}",
            self.is_backward
        )
    }
}
