//! The new images of a run as files of their own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mutaug_datasets::{Image, Label};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::names::{GENERATED, POOL_IMAGES, REJECTED};
use super::recipes::{EARLIER_RUN, StoredImage, StoredImages, Words};
use crate::family::Inputs;
use crate::files::write_staged;
use crate::pool::{PoolImage, Standing};
use crate::report::{ImageReport, Pair};
use crate::search::{FAINT_CHANGE, GeneratedTest, ImagePurpose};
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
    seed_label: Label,
    /// What a report says of it before it is scored.
    pub report: ImageReport,
    /// The number of the review that has rejected it, if one of this run has.
    pub review: Option<usize>,
    pub standing: Standing,
    /// As in its [`StoredImage`].
    pub number: usize,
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
        let (subject, bounds) = (&inputs.subject, &stored.bounds_in(all));
        let origin = stored.origin.clone();
        let record = all.record_of(&origin);
        let standing = all.standing_of(&origin);
        let path = folder.join(place_of(standing, &stored.file));
        if all.pool.contains_key(&origin.seed) && !inputs.pool_images.contains_key(&origin.seed) {
            return Err(all.missing(stored, folder));
        }
        let seed = inputs.seed(origin.seed)?;
        let image = match decode(folder, &stored.file, seed.image.channels) {
            Some(image) => image,
            None if stored.words.is_some() => return Err(all.missing(stored, folder)),
            None => {
                // Earlier releases stamped no image.
                let plain = origin.unstamped(&seed, bounds)?;
                let mut both = [plain.clone().stamped(), plain].into_iter();
                both.find(|own| is_named_after(&stored.file, own)).ok_or_else(|| {
                    let cause = "it is missing, and its recipe gives other pixels here; use the \
                                 machine that made the run";
                    Error::file(&path, cause)
                })?
            }
        };
        let framed = subject.view.frame(image.clone());
        let test = GeneratedTest {
            framed: framed.map_err(|cause| Error::file(&path, cause))?,
            label: match record {
                Some(record) => record.label(),
                None => origin.label(&seed, bounds, subject)?,
            },
            origin,
            image,
        };
        let change_size = seed.distance_to(&test.framed);
        let is_settled = stored.approved.is_some()
            || test.is_real()
            || (change_size <= FAINT_CHANGE && all.is_approved_seed(test.origin.seed));
        let origin = &test.origin;
        let words = stored.words.clone();
        let words = words.unwrap_or_else(|| Words::of(&origin.recipe, bounds, &test.image));
        let carried = stored.carried.as_ref();
        let report = ImageReport {
            recipe: words.recipe,
            change: words.change,
            change_size,
            seed_name: inputs.seed_name(origin.seed).map(String::from),
            label_is_guessed: record.is_some_and(|record| record.given_label().is_none()),
            loss: record.map(|record| record.cost_of(record.stake)),
            approved: stored.approved.is_some(),
            needs_look: !is_settled,
            carried: carried.is_some(),
            wrong_answer: carried.and_then(|own| own.wrong_answer.clone()),
            ..ImageReport::new(stored.file.clone(), &test)
        };
        Ok(Self {
            file: stored.file.clone(),
            seed_label: seed.label,
            // An earlier model may have had its images saved in another size.
            seed: subject
                .view
                .framing
                .filling(seed.image, [test.image.height, test.image.width]),
            test,
            number: stored.number.unwrap_or(0),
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
            number: self.number,
            seed: &self.seed,
            new: &self.test.image,
            labels: [&self.seed_label, &self.test.label],
        }
    }
}

impl StoredImages {
    /// The error for an `image` whose file in the run `folder` is needed.
    pub(super) fn missing(&self, image: &StoredImage, folder: &Path) -> Error {
        let place = place_of(self.standing_of(&image.origin), &image.file);
        let cause = "it is missing or has changed; put it back as it was, or reject it";
        Error::file(&folder.join(place), cause)
    }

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
                let review = Some(rejection.review).filter(|&own| own != EARLIER_RUN);
                image.map(|image| SavedImage { review, ..image })
            })
            .collect()
    }
}

/// Writes the accepted `images`, which are in the order of the `stored` ones.
pub fn write_pngs(staging: &Path, stored: &StoredImages, images: &[&Image]) -> Result<()> {
    let pairs = stored.accepted.par_iter().zip(images);
    pairs.try_for_each(|(own, image)| {
        let path = place_of(stored.standing_of(&own.origin), &own.file);
        write_staged(&staging.join(path), &image.to_png())
    })
}

pub fn write_rejected(staging: &Path, rejected: &[SavedImage]) -> Result<()> {
    rejected.par_iter().try_for_each(|image| {
        write_staged(
            &staging.join(REJECTED).join(&image.file),
            &image.test.image.to_png(),
        )
    })
}
