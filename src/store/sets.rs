//! The sets of a run: the enlarged one and, with a pool, that of the pass marks.

use std::fs;
use std::path::Path;

use mutaug_datasets::{Dataset, Label, Purpose};

use super::identity::set_digest;
use super::images::SavedImage;
use super::names::{CHECKS_STEM, SET_STEM};
use super::recipes::StoredImages;
use crate::Result;
use crate::config::Reading;
use crate::family::{Inputs, SeedSource};
use crate::pool::Standing;
use crate::report::{ImageReport, Report};

/// It is added to the number of an image that follows the new tests in a set, so that the numbers
/// rise, and a file's name means the same image in both sets.
const NUMBER_BEHIND_TESTS: usize = 100_000;

/// The set of the pass marks, as it is read back. `verify` runs on it too.
pub struct MarkedSet {
    pub digest: String,
    pub labels: Vec<Label>,
    /// For each image that is a file, its path from the run folder.
    pub files: Vec<Option<String>>,
}

struct Writer<'a> {
    inputs: &'a Inputs,
    reading: &'a Reading,
    stored: &'a StoredImages,
    images: &'a [SavedImage],
    staging: &'a Path,
}

struct Written {
    set: Dataset,
    /// From the run folder.
    path: String,
    tests: Vec<ImageReport>,
    behind_tests: Vec<ImageReport>,
}

/// Writes the recipes and the sets, and enters the accepted `images` in the `report`.
pub fn write_sets(
    inputs: &Inputs,
    reading: &Reading,
    stored: &StoredImages,
    images: &[SavedImage],
    staging: &Path,
    report: &mut Report,
) -> Result<MarkedSet> {
    stored.write(staging)?;
    let writer = Writer {
        inputs,
        reading,
        stored,
        images,
        staging,
    };
    let enlarged = writer.write(SET_STEM, Standing::Corrected)?;
    report.tests.generated = enlarged.tests.len();
    report.tests.path = enlarged.path;
    report.images = enlarged.tests;
    report.carried.clone_from(&stored.from);
    let mut set = enlarged.set;
    if let Some(pool) = &mut report.pool {
        let marked = writer.write(CHECKS_STEM, Standing::Check)?;
        pool.corrected = enlarged.behind_tests;
        (set, pool.set, pool.checks) = (marked.set, marked.path, marked.behind_tests);
    }
    let file_at = |position| Some(path_in_run(set.image_path(position)?, staging));
    Ok(MarkedSet {
        digest: set_digest(&set)?,
        labels: set.labels().to_vec(),
        files: (0..set.len()).map(file_at).collect(),
    })
}

impl Writer<'_> {
    /// Writes the original tests, the new ones, and `behind` them the images of that standing.
    fn write(&self, stem: &str, behind: Standing) -> Result<Written> {
        let Self {
            inputs, staging, ..
        } = *self;
        let (mut images, mut numbers) = (Vec::new(), Vec::new());
        for (standing, added) in [(Standing::Test, 0), (behind, NUMBER_BEHIND_TESTS)] {
            for (image, number) in self.images.iter().zip(self.stored.numbers()) {
                if image.standing == standing {
                    images.push(image);
                    numbers.push(number.saturating_add(added));
                }
            }
        }
        let tests = &inputs.tests;
        let new = images.iter().map(|image| &image.test);
        let labelled = Vec::from_iter(new.clone().map(|it| (it.image.clone(), it.label.clone())));
        let mut seeds = Vec::new();
        if inputs.seed_source == SeedSource::Tests {
            // What comes from the pool goes into the split of the first test.
            let among_tests = |seed: usize| if seed < tests.len() { seed } else { 0 };
            seeds.extend(new.map(|test| among_tests(test.origin.seed)));
        }
        let path = tests.write_enlarged_from_seeds(&labelled, &numbers, &seeds, staging, stem)?;

        // The names and the digest are those of the set as `verify` will read it.
        let classes = inputs.subject.classes();
        let mut options = self.reading.of_any_set(Purpose::Any, classes);
        options.kind = Some(inputs.subject.task.kind().labels());
        let set = Dataset::open(&path, &options)?;
        let is_large = self.stored.accepted.iter().any(|own| own.words.is_some());
        let mut written = Written {
            path: path_in_run(&path, staging),
            tests: Vec::new(),
            behind_tests: Vec::new(),
            set: set.clone(),
        };
        for (position, image) in (tests.len()..set.len()).zip(images) {
            if let Some(copy) = set.image_path(position).filter(|_| is_large) {
                share_file(&staging.join(image.path()), copy);
            }
            let report = ImageReport {
                name_in_set: set.image_name(position).map(String::from),
                ..image.report.clone()
            };
            match image.standing {
                Standing::Test => written.tests.push(report),
                _ => written.behind_tests.push(report),
            }
        }
        Ok(written)
    }
}

/// Makes a file and its `copy` one file with two names, where the file system allows that.
fn share_file(own: &Path, copy: &Path) {
    let link = own.with_extension("link");
    if fs::read(copy).ok() == fs::read(own).ok()
        && fs::hard_link(own, &link).is_ok()
        && fs::rename(&link, copy).is_err()
    {
        _ = fs::remove_file(link);
    }
}

fn path_in_run(staged: &Path, staging: &Path) -> String {
    let relative = staged.strip_prefix(staging).unwrap_or(staged);
    relative.display().to_string().replace('\\', "/")
}
