//! What a run has taken over from an earlier one, and what its reviews have left to say.

use mutaug_datasets::system::terminal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::markup::count;
use super::{ImageReport, Report};
use crate::harm::MIN_GRADED_IMAGES;

/// The run of `--from`. The images that came from it are marked `carried`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CarryReport {
    /// Its folder, as it was given.
    pub from: String,
    /// The number of its images that nobody had approved, and that this model has no use for.
    pub left_behind: usize,
    /// The number whose seed is no longer among the tests, or has another label now.
    pub without_seed: usize,
}

impl Report {
    /// The approved images that the model gets wrong.
    pub(crate) fn wrong_images(&self) -> impl Iterator<Item = &ImageReport> {
        self.images.iter().filter(|own| own.wrong_answer.is_some())
    }

    pub(crate) fn to_look_at(&self) -> usize {
        self.images.iter().filter(|image| image.needs_look).count()
    }

    pub(crate) fn carry_in_words(&self) -> Option<String> {
        let carry = self.carried.as_ref()?;
        let carried = self.images.iter().filter(|own| own.carried);
        let all = carried.clone().count();
        let unmarked = carried.filter(|own| own.needs_look).count();
        let mut text = format!(
            "Kept {} from {}",
            count(all, "image"),
            terminal::name(&carry.from)
        );
        text += &match unmarked {
            0 => ".".into(),
            _ => format!(", {unmarked} of them not approved yet."),
        };
        if carry.left_behind > 0 {
            text += &format!(
                " Left out {} that nobody had approved, and that this model has no use for.",
                carry.left_behind
            );
        }
        if carry.without_seed > 0 {
            text += &format!(
                " Left out {} whose seed is gone from the tests, or has another label.",
                carry.without_seed
            );
        }
        Some(text)
    }

    pub(super) fn on_wrong_images(&self) -> Option<String> {
        let wrong = self.wrong_images().count();
        (wrong > 0).then(|| {
            format!(
                "The model is wrong on {} that an earlier one passed. Such images stay in the \
                 enlarged set, but kill nothing and get no pass mark.",
                count(wrong, "approved image")
            )
        })
    }

    /// The fewest graded images that a review should leave. A pool's checks take their place.
    pub(crate) fn fewest_graded(&self) -> usize {
        match self.harm.is_some() && self.pool.is_none() {
            true => MIN_GRADED_IMAGES,
            false => 0,
        }
    }

    /// A warning if reviews have left too few images for a verdict. It comes before all else.
    pub(crate) fn too_few_left(&self) -> Option<String> {
        let search = self.search.as_ref().filter(|own| own.rejected > 0)?;
        let graded = self.graded_count();
        let left = if self.marked_images().next().is_none() {
            "no new image is left".into()
        } else if (graded + 1..=graded + search.rejected_graded).contains(&self.fewest_graded()) {
            let graded = count(graded, "graded image");
            format!("the run has {graded}, and needs {MIN_GRADED_IMAGES}")
        } else {
            return None;
        };
        Some(format!(
            "Too few images are left for a sound verdict: after the reviews, {left}. \
                 `mutaug augment --config` on the run's config.toml searches for others."
        ))
    }
}
