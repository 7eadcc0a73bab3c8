//! What a reader must be told about a model that leaves something open.

/// The choices that a model's file does not make itself.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Which of several outputs to use.
    pub output: Option<String>,
    /// The height, width and channels of the preprocessed images, for an input with open axes.
    pub image: Option<[usize; 3]>,
    pub answers: Answers,
}

/// What the model's outputs stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Answers {
    #[default]
    Classes,
    /// Any rounding after a final sigmoid stays in the graph, since the value matters.
    Value,
    /// All outputs are read, up to any NMS.
    Boxes,
    /// The output is read up to any ArgMax.
    Pixels,
}
