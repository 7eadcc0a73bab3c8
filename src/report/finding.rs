//! What the summary and the page say of a result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A sentence about a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// As the summary and the page print it.
    pub text: String,
    /// Whether it speaks against trusting the gain.
    pub is_warning: bool,
}
