//! The checks that a new image must pass, calibrated on the user's own images.
//!
//! The [`Gate`] applies them all: ours, and then any [`ValidityCheck`] that the user has added.
//! They look at pixels alone. The only model that takes part is a [`SecondOpinion`].

mod built_in;
mod check;
mod constraints;
mod figures;
mod gate;
mod limits;
mod references;
mod second_opinion;
mod seed;

pub use built_in::is_near_duplicate;
pub use check::{NewImage, ValidityCheck};
pub use constraints::Constraint;
pub use figures::Figures;
pub use gate::Gate;
pub use second_opinion::SecondOpinion;
pub use seed::Seed;
