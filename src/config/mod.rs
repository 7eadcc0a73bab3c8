//! From what the user says to what a run uses.
//!
//! [`Settings`] are flags, a config file or a Rust value, in which anything may be left out.
//! [`Options`] are made from them once, checked and with every default filled in. The rest of the
//! program reads only the options.

mod budget;
mod defaults;
mod extensions;
mod families;
mod file;
mod fraction;
mod inputs;
mod model_config;
mod options;
mod reading;
mod second_opinion;
mod settings;
mod setup;
mod soundness;
mod validation;

pub use budget::Phase;
pub use extensions::{Extension, ExtensionKind, Extensions};
pub use families::{CACHE, FamilyOptions};
pub use inputs::{check_labels, class_mapping, device_note};
pub use options::{Options, required};
pub use reading::Reading;
pub use settings::{Families, Settings};
pub use setup::Setup;
