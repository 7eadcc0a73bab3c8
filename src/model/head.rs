//! The softmax or sigmoid that a model may end with.

use serde::{Deserialize, Serialize};

use super::elementwise::Unary;

/// A final function that is kept out of the graph, because its saturated outputs have no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    /// The model has no final function.
    Logits,
    Softmax,
    LogSoftmax,
    Sigmoid,
}

impl Head {
    /// The model's own outputs for one image's logits.
    pub fn applied(self, row: &[f32]) -> Vec<f32> {
        let mut outputs = row.to_vec();
        self.apply(&mut outputs);
        outputs
    }

    /// Turns one image's logits into the model's own output.
    pub fn apply(self, row: &mut [f32]) {
        match self {
            Self::Logits => {}
            Self::LogSoftmax => log_softmax(row),
            Self::Softmax => {
                log_softmax(row);
                for x in row {
                    *x = x.exp();
                }
            }
            Self::Sigmoid => {
                for x in row {
                    *x = Unary::Sigmoid.apply(*x);
                }
            }
        }
    }
}

fn log_softmax(row: &mut [f32]) {
    // Subtracting the largest value keeps the exponentials from overflowing.
    let max = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let log_sum = row.iter().map(|x| (x - max).exp()).sum::<f32>().ln();
    for x in row {
        *x = *x - max - log_sum;
    }
}
