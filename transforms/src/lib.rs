//! Bounded, replayable image transformations, and distances between images.
//!
//! A [`Recipe`] says how much of each transformation to apply. It always starts from the seed
//! image, so changes never add up beyond the [`Bounds`]. Rendering uses only IEEE arithmetic, so a
//! recipe replays to the same bytes on any machine. Pixels are in height, width, channel order
//! throughout.
//!
//! This crate is internal to mutaug, and any release may change it.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod bounds;
mod cubic;
mod grid;
mod locate;
mod map;
mod numeric;
mod recipe;
mod renderer;
mod retouch;
mod signature;
mod statistics;
#[cfg(test)]
mod testing;
mod tone;
mod warp;
mod words;

pub use bounds::Bounds;
pub use map::Map;
pub use recipe::Recipe;
pub use renderer::{Renderer, Rendering};
pub use signature::Signature;
pub use statistics::Statistics;
pub use warp::shown_window;
