//! Memory, output paths, text encodings and terminal text, which this crate and mutaug handle
//! alike. It is no part of the promised interface.

pub mod memory;
pub mod output;
pub mod terminal;
pub mod text;
