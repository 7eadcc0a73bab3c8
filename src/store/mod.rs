//! The folder of a run or a study: its lock, the list of the files that were written there, and replacing them.

mod file_list;
mod folder;
mod publish;

pub use file_list::{FileList, files_below};
pub use folder::{CACHE, CONFIG, MUTANTS, PRIVATE, REPORT, RunFolder, is_run_folder};
pub use publish::{Author, Receipt, Update, is_unfinished};
