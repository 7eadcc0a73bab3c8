//! Runs that were stored without a list of their files, an identity.json or a digest of their set.
//!
//! Their reports identify a model by its convolutions and dense layers alone. What they do not
//! record is worked out here from what they do.

mod changes;
mod digests;
mod files;
mod final_set;

pub use changes::{change_since, require_unchanged};
pub use digests::weights_digest;
pub use files::{result_files, set_files};
pub use final_set::is_final_set;
