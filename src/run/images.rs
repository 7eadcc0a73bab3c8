//! The generated images of a run as files: their names, the enlarged set, and the pictures of them.

use std::path::Path;

use mutaug_datasets::{Dataset, Image, Label};
use mutaug_transforms::Bounds;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::identity::set_digest;
use super::inputs::Inputs;
use super::protection::SET_STEM;
use super::stored::{StoredImage, StoredImages};
use crate::files::write_staged;
use crate::report::{ImageReport, Report, label_value};
use crate::search::Find;
use crate::{Error, Result};

pub const GENERATED: &str = "generated";
/// Of a SHA-256 in hexadecimal: enough to tell apart the few images of one seed.
const NAME_DIGITS: usize = 8;

/// A generated image with its seed.
pub struct NewImage {
    pub file: String,
    pub find: Find,
    pub seed: Image,
}

/// An image is named by its contents, so that a name in a review always means the same image.
pub fn file_name(find: &Find) -> String {
    format!("seed{}{}", find.origin.seed, name_ending(&find.image))
}

pub fn is_named_after(file: &str, image: &Image) -> bool {
    file.ends_with(&name_ending(image))
}

fn name_ending(image: &Image) -> String {
    format!(
        "-{}.png",
        &format!("{:x}", Sha256::digest(&image.pixels))[..NAME_DIGITS]
    )
}

impl NewImage {
    /// The image as it is decoded from its file in `folder` or, if that is gone, as its recipe makes it again.
    pub fn load(
        inputs: Inputs,
        stored: &StoredImage,
        bounds: &Bounds,
        folder: &Path,
    ) -> Result<Self> {
        let seed = inputs.seed(stored.origin.seed)?;
        let path = folder.join(GENERATED).join(&stored.file);
        let saved = Image::open(&path)
            .ok()
            .map(|image| image.with_channels(seed.image.channels));
        let find = match saved.filter(|image| is_named_after(&stored.file, image)) {
            Some(image) => Find {
                framed: inputs
                    .subject
                    .view
                    .frame(image.clone())
                    .map_err(|cause| Error::file(&path, cause))?,
                origin: stored.origin.clone(),
                label: seed.label,
                image,
            },
            None => stored
                .origin
                .clone()
                .replay(&seed, bounds, inputs.subject)?,
        };
        if file_name(&find) != stored.file {
            let cause = "it is missing, and its recipe gives other pixels here; use the machine that made the run";
            return Err(Error::file(&path, cause));
        }
        Ok(Self {
            file: stored.file.clone(),
            find,
            seed: seed.image,
        })
    }

    /// What the report says of it before it is scored.
    fn report(&self, bounds: &Bounds) -> ImageReport {
        let Find {
            origin,
            label,
            image,
            ..
        } = &self.find;
        ImageReport {
            file: self.file.clone(),
            label: label_value(*label),
            seed: origin.seed,
            target: origin.target.clone(),
            recipe: origin
                .recipe
                .describe(bounds, image.height.min(image.width)),
            margin: origin.margin,
            figures: origin.figures,
            healthy_pass_rate: None,
            kills: Vec::new(),
        }
    }
}

impl StoredImages {
    /// The accepted images of the run in `folder`.
    pub fn load_accepted(&self, inputs: Inputs, folder: &Path) -> Result<Vec<NewImage>> {
        self.accepted
            .par_iter()
            .map(|image| NewImage::load(inputs, image, &self.bounds, folder))
            .collect()
    }

    /// The rejected images that can be made again, and so can be brought back.
    pub fn load_rejected(&self, inputs: Inputs, folder: &Path) -> Vec<NewImage> {
        let images = self.rejected.par_iter().map(|rejection| &rejection.image);
        images
            .filter_map(|image| NewImage::load(inputs, image, &self.bounds, folder).ok())
            .collect()
    }
}

pub fn write_png(staging: &Path, file: &str, image: &Image) -> Result<()> {
    write_staged(&staging.join(GENERATED).join(file), &image.to_png())
}

/// Writes the recipes and the enlarged set, enters the accepted `images` in the report, and returns the set's digest.
pub fn write_set(
    inputs: Inputs,
    stored: &StoredImages,
    images: &[NewImage],
    staging: &Path,
    report: &mut Report,
) -> Result<String> {
    stored.write(staging)?;
    let new: Vec<(Image, Label)> = images
        .iter()
        .map(|image| (image.find.image.clone(), image.find.label))
        .collect();
    let path = inputs
        .tests
        .write_enlarged_numbered(&new, &stored.numbers(), staging, SET_STEM)?;
    report.images = images
        .iter()
        .map(|image| image.report(&stored.bounds))
        .collect();
    report.tests.generated = images.len();
    report.tests.path = path
        .strip_prefix(staging)
        .unwrap_or(&path)
        .display()
        .to_string()
        .replace('\\', "/");
    // The digest is of the set as `verify` will read it.
    set_digest(&Dataset::open(
        &path,
        &inputs.settings.read_options(inputs.subject.classes()),
    )?)
}
