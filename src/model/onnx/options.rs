//! What a reader must be told about a model that leaves something open.

/// The choices that a model's file does not make itself.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Which of several outputs to use.
    pub output: Option<String>,
    /// The height, width and channels of the preprocessed images, for an input with open axes.
    pub image: Option<[usize; 3]>,
    /// The output's value matters, so any rounding after a final sigmoid stays in the graph.
    pub is_regression: bool,
}
