//! Bounded, replayable image transformations, and distances between images.
//!
//! A [`Recipe`] is a point in a box. It always starts from the seed image, so changes never add up
//! beyond the [`Bounds`]. Rendering uses only IEEE arithmetic, so a recipe replays to the same bytes
//! on any machine. Pixels are in height, width, channel order throughout.

mod bounds;
mod distance;
mod grid;
mod recipe;
mod renderer;
mod retouch;
mod tone;
mod warp;

pub use bounds::Bounds;
pub use distance::{Signature, Statistics};
pub use recipe::Recipe;
pub use renderer::{Renderer, Rendering};
