//! One of the faults that an operator offers.

use serde::Serialize;

use super::fault::Fault;

/// A grid of percentages rises in steps of this size.
const PERCENT_STEP: u8 = 5;

/// A fault, with the words that name it in an id or a pin.
pub struct Choice {
    pub words: Vec<String>,
    pub fault: Fault,
    /// The parameter, if the operator is bisected.
    pub grid_value: Option<f64>,
    /// Whether it is left out unless a pin names it.
    pub on_request: bool,
}

impl Choice {
    pub fn new(words: impl IntoIterator<Item = String>, fault: Fault) -> Self {
        Self {
            words: words.into_iter().collect(),
            fault,
            grid_value: None,
            on_request: false,
        }
    }

    /// A point on the grid of a bisected operator. Its `value` is also its name.
    pub fn on_grid(value: usize, fault: Fault) -> Self {
        Self {
            grid_value: Some(value as f64),
            ..Self::new([value.to_string()], fault)
        }
    }
}

/// A value's name in a recipe.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_string(&value)
        .unwrap_or_default()
        .replace('"', "")
}

/// 5, 10 and so on to 95, and then `last`.
pub fn percentages(last: u8) -> impl Iterator<Item = u8> {
    (PERCENT_STEP..100)
        .step_by(PERCENT_STEP.into())
        .chain([last])
}
