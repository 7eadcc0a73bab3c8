//! The names of the files in a run folder. docs/run-folder.md describes their contents.

use std::path::{Path, PathBuf};

/// Marks a folder as ours, and holds its lock, its lists of files and unfinished work.
pub const PRIVATE: &str = ".mutaug";

// What people and their programs read.
pub const REPORT: &str = "report.json";
pub const PAGE: &str = "report.html";
pub const PASS_MARKS: &str = "pass-marks.json";
pub const CONTACT_SHEET: &str = "contact-sheet.png";
pub const KILLS: &str = "kills.csv";
pub const RANKING: &str = "ranking.csv";
pub const KSCORE2: &str = "kscore2.csv";
pub const TRAINING_RECIPE: &str = "recipe.toml";
pub const GENERATED: &str = "generated";
pub const MANIFEST: &str = "generated/manifest.csv";
/// What the names of an enlarged set start with. The rest depends on its format.
pub const SET_STEM: &str = "tests";
/// The same for the set of the pass marks, if the run has a pool.
pub const CHECKS_STEM: &str = "checks";
/// The images from the pool that are no new tests.
pub const POOL_IMAGES: &str = "generated/pool";

// What later commands read.
pub const CONFIG: &str = "config.toml";
pub const MUTANTS: &str = "mutants.json";
pub const RECIPES: &str = "generated/recipes.json";
pub const EXPECTATIONS: &str = "expectations.json";
pub const IDENTITY: &str = "identity.json";
pub const OUTCOMES: &str = "outcomes.json";
pub const REFERENCE: &str = "reference.json";
/// The images that reviews have dropped.
pub const REJECTED: &str = "generated/rejected";

/// The run's own copy of a classes file, whose extension says how to read it.
pub fn classes_copy(original: &Path) -> PathBuf {
    Path::new("model-classes").with_extension(original.extension().unwrap_or_default())
}
