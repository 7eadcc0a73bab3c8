//! Opens the model and the sets that the options name, and makes sure that they fit each other.

mod generated;
mod inputs;
mod model;
mod model_config;
mod places;
mod pool;
mod second_opinion;
mod sets;
mod setup;
mod soundness;
mod work;

pub use inputs::{
    class_mapping, context, context_unchecked, device_note, inputs, inputs_with, training_set,
};
pub use model::{families, frozen_features, model_for_set, retrained_layer, task_for};
pub use pool::{add_pool, pool, pool_reading, read_labels};
pub use second_opinion::{second_opinion, second_opinion_options};
pub use sets::{check_labels, main_training_set, tests, training_set as training_images};
pub use setup::{options, options_with, with_model_config, with_options};
pub use soundness::{require_real_tests, require_sound_setup};
pub use work::Load;
