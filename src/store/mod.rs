//! The folder of a run or a study: what is stored there, how it is identified, and how its files
//! are replaced without harm to anyone else's.

mod carry;
mod expectations;
mod file_list;
mod folder;
mod identity;
mod images;
mod migrate;
pub mod names;
mod pass_marks;
mod photo_marks;
mod photo_record;
mod protection;
mod publish;
mod recipes;
mod results;
mod run;
mod sets;
mod unchanged;

pub use carry::{carry, carry_digest, with_earlier_settings};
pub use expectations::Expectations;
pub use file_list::{FileList, files_below};
pub use folder::RunFolder;
pub use identity::{Change, Identity, given_mutants, set_digest};
pub use images::{SavedImage, file_name, write_pngs, write_rejected};
pub use pass_marks::write_pass_marks;
pub use photo_record::PhotoRecord;
pub use protection::{InputPaths, check_set_folder, files_of_run, is_same_file};
pub use publish::{Author, Receipt, Update};
pub use recipes::{Rejection, StoredImages};
pub use results::{
    config_of, read_mutants, read_outcomes, write_config, write_mutants, write_outcomes,
    write_reference, write_reports,
};
pub use run::{StoredRun, read_report, read_settings};
pub use sets::{MarkedSet, write_sets};
pub use unchanged::change_since;
