//! The generated images of a run as files, on their own and in the enlarged set.

use std::fs;
use std::path::Path;

use mutaug_datasets::{Dataset, Image, Label, Purpose};
use mutaug_transforms::Bounds;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::identity::set_digest;
use super::names::{GENERATED, REJECTED, SET_STEM};
use super::recipes::{StoredImage, StoredImages, Words};
use crate::config::Reading;
use crate::family::{Inputs, SeedSource};
use crate::files::write_staged;
use crate::report::{ImageReport, Pair, Report};
use crate::search::GeneratedTest;
use crate::{Error, Result};

/// Of a SHA-256 in hexadecimal: enough to tell apart the few images of one seed.
const NAME_DIGITS: usize = 8;

/// A generated image as it is read back from its file.
pub struct SavedImage {
    pub file: String,
    pub test: GeneratedTest,
    /// The real image that it was made from.
    pub seed: Image,
    /// What a report says of it before it is scored.
    pub report: ImageReport,
    /// The number of the review that has rejected it, if one has.
    pub review: Option<usize>,
}

/// An image is named by its contents, so that a name in a review always means the same image.
pub fn file_name(test: &GeneratedTest) -> String {
    format!("seed{}{}", test.origin.seed, name_ending(&test.image))
}

pub fn is_named_after(file: &str, image: &Image) -> bool {
    file.ends_with(&name_ending(image))
}

fn name_ending(image: &Image) -> String {
    let digest = format!("{:x}", Sha256::digest(&image.pixels));
    format!("-{}.png", &digest[..NAME_DIGITS])
}

impl SavedImage {
    /// Decodes the image's file in the run `folder`. If that is gone or changed, a whole recipe
    /// makes the image again.
    fn load(inputs: &Inputs, stored: &StoredImage, bounds: &Bounds, folder: &Path) -> Result<Self> {
        let subject = &inputs.subject;
        let origin = stored.origin.clone();
        let seed = inputs.seed(origin.seed)?;
        let path = folder.join(GENERATED).join(&stored.file);
        let decoded =
            Image::open(&path).or_else(|_| Image::open(&folder.join(REJECTED).join(&stored.file)));
        let decoded = decoded.map(|image| image.with_channels(seed.image.channels));
        let test = match decoded {
            Ok(image) if is_named_after(&stored.file, &image) => {
                let framed = subject.view.frame(image.clone());
                GeneratedTest {
                    framed: framed.map_err(|cause| Error::file(&path, cause))?,
                    label: origin.label(&seed, bounds, subject)?,
                    origin,
                    image,
                }
            }
            _ if stored.words.is_some() => {
                let cause = "it is missing or has changed; put it back as it was, or reject it";
                return Err(Error::file(&path, cause));
            }
            _ => origin.replay(&seed, bounds, subject)?,
        };
        if file_name(&test) != stored.file {
            let cause = "it is missing, and its recipe gives other pixels here; use the machine \
                         that made the run";
            return Err(Error::file(&path, cause));
        }
        let origin = &test.origin;
        let words = stored.words.clone();
        let words = words.unwrap_or_else(|| Words::of(&origin.recipe, bounds, &test.image));
        let report = ImageReport {
            file: stored.file.clone(),
            label: (&test.label).into(),
            seed: origin.seed,
            target: origin.target.clone(),
            recipe: words.recipe,
            change: words.change,
            change_size: seed.distance_to(&test.framed),
            seed_name: inputs.seed_set().image_name(origin.seed).map(String::from),
            name_in_set: None,
            margin: origin.margin,
            figures: origin.figures,
            healthy_pass_rate: None,
            kills: Vec::new(),
            purpose: origin.purpose,
            must_pass: false,
        };
        Ok(Self {
            file: stored.file.clone(),
            test,
            seed: seed.image,
            report,
            review: None,
        })
    }

    pub fn pair<'a>(&'a self, report: &'a ImageReport) -> Pair<'a> {
        Pair {
            report,
            seed: &self.seed,
            new: &self.test.image,
        }
    }
}

impl StoredImages {
    /// The accepted images of the run in `folder`.
    pub fn load_accepted(&self, inputs: &Inputs, folder: &Path) -> Result<Vec<SavedImage>> {
        self.accepted
            .par_iter()
            .map(|image| SavedImage::load(inputs, image, &self.bounds, folder))
            .collect()
    }

    /// The rejected images that can be brought back.
    pub fn load_rejected(&self, inputs: &Inputs, folder: &Path) -> Vec<SavedImage> {
        self.rejected
            .par_iter()
            .flat_map(|rejection| {
                let image = SavedImage::load(inputs, &rejection.image, &self.bounds, folder);
                let review = Some(rejection.review);
                image.map(|image| SavedImage { review, ..image })
            })
            .collect()
    }
}

pub fn write_png(staging: &Path, file: &str, image: &Image) -> Result<()> {
    write_staged(&staging.join(GENERATED).join(file), &image.to_png())
}

pub fn write_rejected(staging: &Path, rejected: &[SavedImage]) -> Result<()> {
    rejected.par_iter().try_for_each(|image| {
        write_staged(
            &staging.join(REJECTED).join(&image.file),
            &image.test.image.to_png(),
        )
    })
}

/// Makes each of the `images` and its copy in the `enlarged` set one file with two names, where the
/// file system allows that. Only large ones are worth it.
fn share_files(images: &[SavedImage], enlarged: &Dataset, staging: &Path) {
    let first = enlarged.len().saturating_sub(images.len());
    for (position, image) in (first..enlarged.len()).zip(images) {
        let own = staging.join(GENERATED).join(&image.file);
        let link = own.with_extension("link");
        if let Some(copy) = enlarged.image_path(position)
            && fs::read(copy).ok() == fs::read(&own).ok()
            && fs::hard_link(&own, &link).is_ok()
            && fs::rename(&link, copy).is_err()
        {
            _ = fs::remove_file(link);
        }
    }
}

/// An enlarged set, as it is read back.
pub struct EnlargedSet {
    pub digest: String,
    pub labels: Vec<Label>,
    /// For each image that is a file, its path from the run folder.
    pub files: Vec<Option<String>>,
}

/// Writes the recipes and the enlarged set, and enters the accepted `images` in the `report`.
pub fn write_enlarged_set(
    inputs: &Inputs,
    reading: &Reading,
    stored: &StoredImages,
    images: &[SavedImage],
    staging: &Path,
    report: &mut Report,
) -> Result<EnlargedSet> {
    stored.write(staging)?;
    let labelled: Vec<(Image, Label)> = images
        .iter()
        .map(|image| (image.test.image.clone(), image.test.label.clone()))
        .collect();
    let tests = &inputs.tests;
    let seeds = match inputs.seed_source {
        SeedSource::Tests => images.iter().map(|image| image.test.origin.seed).collect(),
        _ => Vec::new(),
    };
    let numbers = stored.numbers();
    let path = tests.write_enlarged_from_seeds(&labelled, &numbers, &seeds, staging, SET_STEM)?;

    // The names and the digest are those of the set as `verify` will read it.
    let mut options = reading.of_any_set(Purpose::Any, inputs.subject.classes());
    options.kind = Some(inputs.subject.task.kind().labels());
    let enlarged = Dataset::open(&path, &options)?;
    if stored.accepted.iter().any(|image| image.words.is_some()) {
        share_files(images, &enlarged, staging);
    }
    report.images = (tests.len()..enlarged.len())
        .zip(images)
        .map(|(position, image)| ImageReport {
            name_in_set: enlarged.image_name(position).map(String::from),
            ..image.report.clone()
        })
        .collect();
    report.tests.generated = images.len();
    report.tests.path = path_in_run(&path, staging);
    let file_at = |position| Some(path_in_run(enlarged.image_path(position)?, staging));
    Ok(EnlargedSet {
        digest: set_digest(&enlarged)?,
        labels: enlarged.labels().to_vec(),
        files: (0..enlarged.len()).map(file_at).collect(),
    })
}

fn path_in_run(staged: &Path, staging: &Path) -> String {
    let relative = staged.strip_prefix(staging).unwrap_or(staged);
    relative.display().to_string().replace('\\', "/")
}
