//! The files that a run wrote, when it left no list of them.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Format};

use super::set::open_enlarged;
use crate::config::Reading;
use crate::files;
use crate::report::Report;
use crate::store::expectations::Expectations;
use crate::store::names;
use crate::store::recipes::StoredImages;
use crate::store::results::{read_mutants, read_outcomes};
use crate::store::run::StoredRun;
use crate::store::run::{read_reference, read_report, read_settings};

/// The only trace in a report of a run that wrote kscore2.csv.
const KSCORE2_STAGE: &str = "Scoring time steps";

/// The files that the run in `folder` wrote, apart from its enlarged set.
pub fn result_files(folder: &Path) -> Vec<PathBuf> {
    let report = read_report(folder).ok();
    if report.is_none() && read_mutants(folder).is_err() {
        return Vec::new();
    }
    let mut files = vec![
        names::CONFIG,
        names::MUTANTS,
        names::EXPECTATIONS,
        names::REPORT,
        names::PAGE,
        names::MANIFEST,
    ];
    let mut images = Vec::new();
    let mut rejected = Vec::new();
    let mut has_post_training = true;
    if let Some(report) = report {
        images.extend(report.images.into_iter().map(|image| image.file));
        has_post_training = report.scores.post_training.is_some();
        let mut stages = report.timings.iter().map(|timing| &timing.stage);
        if stages.any(|stage| stage == KSCORE2_STAGE) {
            files.push(names::KSCORE2);
        }
    }
    if has_post_training {
        files.extend([names::KILLS, names::RANKING]);
    }
    if let Ok(stored) = StoredImages::read(folder) {
        files.push(names::RECIPES);
        rejected.extend(
            stored
                .rejected_images()
                .map(|image| Path::new(names::REJECTED).join(&image.file)),
        );
        images.extend(stored.accepted.into_iter().map(|image| image.file));
    }
    if !images.is_empty() {
        files.push(names::CONTACT_SHEET);
    }
    // A newer run has these too, and lacks its list when it was copied without hidden files.
    if files::version_of(&folder.join(names::IDENTITY)).is_ok() {
        files.push(names::IDENTITY);
    }
    if let Ok(Some(outcomes)) = read_outcomes(folder) {
        files.push(names::OUTCOMES);
        let has_photos = Expectations::read(folder).is_ok_and(|own| own.photos.is_some());
        files.extend((outcomes.marks.is_some() || has_photos).then_some(names::PASS_MARKS));
    }
    if read_reference(folder).is_ok() {
        files.push(names::REFERENCE);
    }

    let mut paths: Vec<PathBuf> = files.into_iter().map(PathBuf::from).collect();
    paths.extend(rejected);
    let classes = read_settings(folder)
        .ok()
        .and_then(|settings| settings.classes);
    paths.extend(classes.and_then(|file| {
        Some(names::classes_copy(&file)).filter(|name| folder.join(name) == file)
    }));
    for image in images {
        paths.push(Path::new(names::GENERATED).join(image));
    }
    paths
}

/// The files of the run's enlarged set, without those that someone has added or changed.
pub fn set_files(folder: &Path) -> Vec<PathBuf> {
    let Ok(run) = StoredRun::open(folder) else {
        return Vec::new();
    };
    let StoredRun {
        settings, report, ..
    } = &run;
    let mut reading = Reading::new(settings);
    reading.common.skip_bad = true;
    let Some(set) = open_enlarged(&reading, &run) else {
        // The classes file may be gone, without which the set does not open.
        let is_one_file = report.search.is_some() && folder.join(&report.tests.path).is_file();
        return Vec::from_iter(is_one_file.then(|| report.tests.path.clone().into()));
    };

    let mut files = set.files();
    files.retain(|&file| Some(file) != settings.classes.as_deref());
    if !is_intact(&set, &run) {
        let originals = match set.format() {
            Format::Folders => settings.tests.as_deref(),
            _ => None,
        };
        files.retain(|file| {
            file.ends_with("classes.txt") || is_copy(file, originals, report, folder)
        });
    }
    files
        .into_iter()
        .filter_map(|file| file.strip_prefix(folder).ok())
        .map(|inside| inside.components().collect::<PathBuf>())
        .filter(|inside| inside.to_string_lossy().starts_with(names::SET_STEM))
        .collect()
}

fn is_intact(set: &Dataset, run: &StoredRun) -> bool {
    let expected = Expectations::read(&run.folder).unwrap_or_default();
    run.is_final_set(set, &expected)
        .is_ok_and(|is_final| is_final != Some(false))
}

/// Whether a `file` of the enlarged set equals a generated image, or the file in its place among
/// the class folders of the `originals`.
fn is_copy(file: &Path, originals: Option<&Path>, report: &Report, folder: &Path) -> bool {
    let Ok(contents) = files::read(file) else {
        return false;
    };
    let mut sources = Vec::new();
    if let Some(originals) = originals
        && let Ok(place) = file.strip_prefix(folder.join(&report.tests.path))
    {
        sources.push(originals.join(place));
    }
    for image in &report.images {
        sources.push(folder.join(names::GENERATED).join(&image.file));
    }
    sources
        .iter()
        .any(|source| files::read(source).is_ok_and(|source| source == contents))
}
