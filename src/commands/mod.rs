//! One file for each thing that a user can ask for. The program's commands only call these.

mod answers;
mod augment;
pub mod benchmark;
mod check;
mod demo;
mod devices;
mod export;
mod finished_run;
mod forecast;
mod judge;
mod preview;
mod review;
mod sample_inputs;
mod shard;
mod train;
mod validate;
mod verify;
mod weaken;

pub use answers::draw_answers;
pub use augment::{Job, augment, score};
pub use check::{Check, check};
pub use demo::demo;
pub use devices::devices;
pub use export::{export, export_targeted};
pub use forecast::forecast;
pub use judge::{judge, kill_matrix};
pub use preview::{Preview, preview};
pub use review::{Marks, Review, review, undo_review};
pub use sample_inputs::sample_inputs;
pub use shard::{Filled, Shard, fill_cache};
pub use train::{Trained, train};
pub use validate::{Validity, validate};
pub use verify::{Verifier, verify};
pub use weaken::weaken;
