//! Training instances from recipes, on a device or through the user's own command, with a cache.

mod builder;
mod cache;
mod command;
mod data;
mod digest;
mod fit;
mod frozen;
mod imported;
mod initialiser;
mod job;
mod label;
mod layer;
mod layer_table;
mod loss;
mod matching;
mod network;
mod recipe;
mod spelling;
#[cfg(test)]
pub mod tests;
mod timing;
mod trainer;

pub use command::TrainCommand;
pub use data::{Example, TrainingSet};
pub use initialiser::Initialiser;
pub use job::Job;
pub use label::SingleLabel;
pub use layer::{Activation, Kind, Layer, Weights};
pub use loss::Loss;
pub use matching::candidate_recipes;
pub use network::Network;
pub use recipe::{Recipe, Setting};
pub use spelling::suggestion;
pub use trainer::Trainer;
