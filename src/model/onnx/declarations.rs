//! What a model's file says about how it is to be used.

use std::collections::BTreeMap;

use super::parse::Parsed;
use super::ports;
use super::proto::Element;
use crate::model::Dim;

#[derive(Debug, Default)]
pub struct Declarations {
    /// Free text by key, in which some exporters put the class names and the image size.
    pub metadata: BTreeMap<String, String>,
    /// The lowest and the highest value of an input of integers.
    pub integer_input: Option<[f32; 2]>,
    /// The input has an open axis besides the batch.
    pub has_open_size: bool,
}

impl Declarations {
    pub(super) fn of(file: Parsed) -> Self {
        let graph = &file.graph;
        let is_weight = |name: &str| graph.initializer.iter().any(|tensor| tensor.name == name);
        let image = graph.input.iter().find(|input| !is_weight(&input.name));
        let element = image.and_then(ports::element);
        let dims = image.map_or(Vec::new(), |image| ports::input_port(image).dims);
        let entries = file.metadata.into_iter();
        Self {
            metadata: entries.map(|entry| (entry.key, entry.value)).collect(),
            integer_input: element.and_then(Element::quantised_range),
            has_open_size: dims.iter().skip(1).any(|dim| matches!(dim, Dim::Named(_))),
        }
    }
}
