//! The CPU kernels of mutaug.

mod window;

pub use window::Window;
