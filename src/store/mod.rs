//! The folder of a run or a study: what is stored there, how it is identified, and how its files
//! are replaced without harm to anyone else's.

mod expectations;
mod file_list;
mod folder;
mod identity;
mod images;
pub mod names;
mod protection;
mod publish;
mod recipes;
mod results;
pub mod version1;

pub use expectations::Expectations;
pub use file_list::{FileList, files_below};
pub use folder::RunFolder;
pub use identity::{Identity, constants_digest, given_mutants, set_digest};
pub use images::{SavedImage, file_name, write_enlarged_set, write_png};
pub use protection::{InputPaths, check_set_folder, files_of_run, is_same_file};
pub use publish::{Author, Receipt, Update};
pub use recipes::{Rejection, StoredImages};
pub use results::{
    read_mutants, read_outcomes, read_reference, read_report, read_settings, write_config,
    write_mutants, write_outcomes, write_reference, write_reports,
};
