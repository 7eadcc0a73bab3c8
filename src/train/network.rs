//! Turns a recipe into a freshly initialised network.

use super::builder::Builder;
use super::data::TrainingSet;
use super::loss::Loss;
use super::recipe::Recipe;
use crate::engine::learner::Parameter;
use crate::model::{Dim, Model, Port};
use crate::{Error, Result};

/// An untrained model without its frozen backbone, and which of its constants training changes.
pub struct Network {
    pub model: Model,
    pub parameters: Vec<Parameter>,
    /// The layers whose output has the shape of their input.
    pub shape_preserving: Vec<String>,
}

impl Network {
    /// Fails if the layers do not fit each other or the data.
    pub fn new(recipe: &Recipe, data: &TrainingSet, seed: u64) -> Result<Self> {
        let mut builder = Builder::new(seed);
        let model = match &recipe.architecture {
            Some(architecture) => {
                architecture
                    .rebuild(&recipe.layers, recipe.start_from, &mut builder)
                    .map_err(Error::Input)?;
                Model {
                    graph: builder.graph,
                    ..architecture.model.clone()
                }
            }
            None => {
                let head = builder
                    .sequential(&recipe.layers, data)
                    .map_err(Error::Input)?;
                Model {
                    head,
                    input: batched_port("input", &data.input_shape()[1..]),
                    output: batched_port("output", &[builder.graph.output_size()]),
                    joined: Vec::new(),
                    recurrent: Vec::new(),
                    graph: builder.graph,
                }
            }
        };
        if builder.parameters.is_empty() {
            return Err(Error::Input(
                "the recipe has no weights to train; add a conv or dense layer".into(),
            ));
        }
        match recipe.backbone() {
            Some(_) => data.check_outputs(&model.graph)?,
            None => data.check_fit(&model.graph)?,
        }
        if data.classes().is_none() && recipe.loss == Loss::CrossEntropy {
            return Err(Error::Input(
                "the labels are numbers, and cross_entropy needs classes; \
                 use a loss such as squared_error"
                    .into(),
            ));
        }
        Ok(Self {
            model,
            parameters: builder.parameters,
            shape_preserving: builder.shape_preserving,
        })
    }
}

fn batched_port(name: &str, lengths: &[usize]) -> Port {
    let mut dims = vec![Dim::Named("batch".into())];
    dims.extend(lengths.iter().map(|&length| Dim::Fixed(length)));
    Port {
        name: name.into(),
        dims,
    }
}
