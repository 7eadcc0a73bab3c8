//! From what the user says to what a run uses. Nothing here opens a model or a set.
//!
//! [`Settings`] are flags, a config file or a Rust value, in which anything may be left out.
//! [`Options`] are made from them once, checked and with every default filled in.

mod budget;
mod defaults;
mod extensions;
mod families;
mod file;
mod fraction;
pub mod keys;
mod merging;
mod migrate;
mod model;
mod options;
mod paths;
mod reading;
mod settings;
mod training;
mod validation;

pub use budget::Phase;
pub use extensions::{Extension, ExtensionKind, Extensions};
pub use families::FamilyOptions;
pub use file::format_version;
pub use model::{Setup, input_size_of};
pub use options::{Options, required};
pub use paths::{FIRST_DEVICE, ORIGIN, portable_path};
pub use reading::Reading;
pub use settings::{Families, Settings};
pub use training::{CACHE, Retraining};
