//! The CPU kernels of mutaug.
//!
//! Eight images sit side by side in the lanes of a vector, so a tensor is a plain array of
//! [`Lanes`] and every kernel is the scalar algorithm on vectors. Narrow layers fill the vectors as
//! well as wide ones do, and an image's result does not depend on its neighbours in the batch.
//!
//! This crate is internal to mutaug, and any release may change it.

mod lanes;
mod linear;
mod matrix;
mod pages;
mod pool;
mod register;
mod simd;
#[cfg(test)]
mod testing;
mod window;

pub use lanes::{LANES, Lanes, flat, flat_mut, gather_lanes, scatter_lanes};
pub use linear::{Activate, Direction, Finish, Linear, Preparation, Weights};
pub use matrix::{ProductShape, add_left_gradient, add_right_gradient, mat_mul};
pub use pages::zeros;
pub use pool::Pool;
pub use register::widely_vectorised;
pub use simd::vectorised;
pub use window::Window;
