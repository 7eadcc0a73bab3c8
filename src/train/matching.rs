//! The recipes that are tried for a fine-tuned model whose own recipe is not known.

use super::loss::Loss;
use super::recipe::RESAMPLED_SIZES;
use crate::model::Backbone;

/// A head is quick to train, so the range is wide.
const HEAD_RATES: [f32; 4] = [1e-3, 3e-3, 1e-2, 3e-2];
const HEAD_EPOCHS: [usize; 3] = [3, 10, 30];
/// Layers that start from trained weights need smaller steps, and each epoch costs much more.
const DEEP_RATES: [f32; 3] = [1e-4, 3e-4, 1e-3];
const DEEP_EPOCHS: [usize; 1] = [5];
/// The usual one in fine-tuning.
const BATCH_SIZE: usize = 32;

/// The texts of recipes that retrain from `layer` on, where the model is cut as `backbone`.
pub fn candidate_recipes(layer: &str, backbone: &Backbone, has_classes: bool) -> Vec<String> {
    let nodes = backbone.rest.graph.nodes.iter();
    let layers = nodes.filter(|node| node.op.is_linear());
    let (rates, epochs): (&[f32], &[usize]) = match layers.count() {
        1 => (&HEAD_RATES, &HEAD_EPOCHS),
        _ => (&DEEP_RATES, &DEEP_EPOCHS),
    };
    let loss = match has_classes {
        true => Loss::CrossEntropy,
        false => Loss::SquaredError,
    };
    let loss = serde_json::to_string(&loss).unwrap_or_default();
    let layer = toml::Value::from(layer);
    let mut texts = Vec::new();
    for epochs in epochs {
        for rate in rates {
            texts.push(format!(
                "version = 1\n\
                 retrain = {layer}\n\
                 start_from = \"backbone\"\n\
                 resample = {RESAMPLED_SIZES:?}\n\
                 loss = {loss}\n\
                 optimiser = \"adam\"\n\
                 learning_rate = {rate}\n\
                 batch_size = {BATCH_SIZE}\n\
                 epochs = {epochs}\n"
            ));
        }
    }
    texts
}
