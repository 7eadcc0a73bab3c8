//! The new images of a run as files of their own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mutaug_datasets::Image;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::names::{GENERATED, POOL_IMAGES, REJECTED};
use super::recipes::{StoredImage, StoredImages, Words};
use crate::family::Inputs;
use crate::files::write_staged;
use crate::pool::{PoolImage, Standing};
use crate::report::{ImageReport, Pair};
use crate::search::{GeneratedTest, ImagePurpose};
use crate::subject::Subject;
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
    pub standing: Standing,
}

/// An image is named by its contents, so that a name in a review always means the same image.
pub fn file_name(test: &GeneratedTest) -> String {
    let start = if test.is_real() { "real" } else { "seed" };
    format!("{start}{}{}", test.origin.seed, name_ending(&test.image))
}

pub fn is_named_after(file: &str, image: &Image) -> bool {
    file.ends_with(&name_ending(image))
}

fn name_ending(image: &Image) -> String {
    let digest = format!("{:x}", Sha256::digest(&image.pixels));
    format!("-{}.png", &digest[..NAME_DIGITS])
}

/// The image with this `file` name, wherever it lies in the run `folder`, unless it has changed.
fn decode(folder: &Path, file: &str, channels: usize) -> Option<Image> {
    let places = [GENERATED, POOL_IMAGES, REJECTED].map(|place| folder.join(place).join(file));
    let image = places.iter().find_map(|path| Image::open(path).ok())?;
    Some(image.with_channels(channels)).filter(|image| is_named_after(file, image))
}

fn missing(path: &Path) -> Error {
    let cause = "it is missing or has changed; put it back as it was, or reject it";
    Error::file(path, cause)
}

fn place_of(standing: Standing, file: &str) -> PathBuf {
    match standing {
        Standing::Test => Path::new(GENERATED).join(file),
        _ => Path::new(POOL_IMAGES).join(file),
    }
}

impl SavedImage {
    /// Decodes the image's file in the run `folder`. If that is gone or changed, a whole recipe
    /// makes the image again.
    fn load(
        inputs: &Inputs,
        stored: &StoredImage,
        all: &StoredImages,
        folder: &Path,
    ) -> Result<Self> {
        let (subject, bounds) = (&inputs.subject, &all.bounds);
        let origin = stored.origin.clone();
        let record = all.record_of(&origin);
        let standing = all.standing_of(&origin);
        let path = folder.join(place_of(standing, &stored.file));
        if record.is_some() && !inputs.pool_images.contains_key(&origin.seed) {
            return Err(missing(&path));
        }
        let seed = inputs.seed(origin.seed)?;
        let test = match decode(folder, &stored.file, seed.image.channels) {
            Some(image) => {
                let framed = subject.view.frame(image.clone());
                GeneratedTest {
                    framed: framed.map_err(|cause| Error::file(&path, cause))?,
                    label: match record {
                        Some(record) => record.label(),
                        None => origin.label(&seed, bounds, subject)?,
                    },
                    origin,
                    image,
                }
            }
            None if stored.words.is_some() => return Err(missing(&path)),
            None => origin.replay(&seed, bounds, subject)?,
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
            seed_name: inputs.seed_name(origin.seed).map(String::from),
            name_in_set: None,
            margin: origin.margin,
            figures: origin.figures,
            healthy_pass_rate: None,
            kills: Vec::new(),
            purpose: origin.purpose,
            must_pass: false,
            label_is_guessed: record.is_some_and(|record| record.given_label().is_none()),
            loss: record.map(|record| record.cost_of(record.stake)),
        };
        Ok(Self {
            file: stored.file.clone(),
            test,
            seed: seed.image,
            report,
            review: None,
            standing,
        })
    }

    /// From the run folder.
    pub fn path(&self) -> PathBuf {
        place_of(self.standing, &self.file)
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
    /// The images that the run in `folder` has taken from its pool, as far as their files are whole.
    /// The pool itself is not needed.
    pub fn load_pool(&self, inputs: &Inputs, folder: &Path) -> BTreeMap<usize, PoolImage> {
        let Subject { view, .. } = &inputs.subject;
        let [_, _, channels] = inputs.tests.fixed_size().unwrap_or(view.preprocessing.size);
        let all = Vec::from_iter(self.accepted.iter().chain(self.rejected_images()));
        let real = all
            .into_par_iter()
            .filter(|own| own.origin.purpose == ImagePurpose::Real);
        let loaded = real.filter_map(|stored| {
            let image = decode(folder, &stored.file, channels)?;
            let real = PoolImage {
                record: self.record_of(&stored.origin)?.clone(),
                framed: view.frame(image.clone()).ok()?,
                image,
            };
            Some((stored.origin.seed, real))
        });
        loaded.collect()
    }

    /// The accepted images of the run in `folder`.
    pub fn load_accepted(&self, inputs: &Inputs, folder: &Path) -> Result<Vec<SavedImage>> {
        self.accepted
            .par_iter()
            .map(|image| SavedImage::load(inputs, image, self, folder))
            .collect()
    }

    /// The rejected images that can be brought back.
    pub fn load_rejected(&self, inputs: &Inputs, folder: &Path) -> Vec<SavedImage> {
        self.rejected
            .par_iter()
            .flat_map(|rejection| {
                let image = SavedImage::load(inputs, &rejection.image, self, folder);
                let review = Some(rejection.review);
                image.map(|image| SavedImage { review, ..image })
            })
            .collect()
    }
}

pub fn write_png(staging: &Path, stored: &StoredImages, test: &GeneratedTest) -> Result<()> {
    let path = place_of(stored.standing_of(&test.origin), &file_name(test));
    write_staged(&staging.join(path), &test.image.to_png())
}

pub fn write_rejected(staging: &Path, rejected: &[SavedImage]) -> Result<()> {
    rejected.par_iter().try_for_each(|image| {
        write_staged(
            &staging.join(REJECTED).join(&image.file),
            &image.test.image.to_png(),
        )
    })
}
