//! What a search produces.

use mutaug_datasets::{Image, Label};
use mutaug_transforms::{Bounds, Recipe};
use serde::{Deserialize, Serialize};

use crate::subject::{FramedTest, Subject};
use crate::validity::{Figures, Seed};
use crate::{Error, Result};

/// Why an image was made.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ImagePurpose {
    /// To kill a mutant that the tests miss. Harmless changes to the model can fail it too.
    #[default]
    Kill,
    /// To measure how much accuracy the next version loses.
    Graded,
    /// It was not made, but taken from the pool.
    Real,
    /// It was made for an earlier model, and measures nothing for this one.
    Kept,
}

impl ImagePurpose {
    /// As in JSON.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Kill => "kill",
            Self::Graded => "graded",
            Self::Real => "real",
            Self::Kept => "kept",
        }
    }
}

/// Where a new image comes from and how it passed the gate: all that is needed to make it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The seed's position in its set.
    pub seed: usize,
    pub recipe: Recipe,
    pub figures: Figures,
    /// The least margin among the model and the healthy guides.
    pub margin: f32,
    /// The id of the mutant that it was sought for.
    pub target: Option<String>,
    /// The ids of the targets that the search saw it kill.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kills: Vec<String>,
    #[serde(default)]
    pub purpose: ImagePurpose,
}

impl Origin {
    /// Makes the image again.
    pub fn replay(self, seed: &Seed, bounds: &Bounds, subject: &Subject) -> Result<GeneratedTest> {
        let image = self.unstamped(seed, bounds)?.stamped();
        Ok(GeneratedTest {
            framed: subject.view.frame(image.clone()).map_err(Error::Internal)?,
            image,
            label: self.label(seed, bounds, subject)?,
            origin: self,
        })
    }

    pub fn unstamped(&self, seed: &Seed, bounds: &Bounds) -> Result<Image> {
        let renderer = seed.renderer(bounds);
        match renderer.accepts(&self.recipe) {
            true => Ok(seed.image_of(&renderer.render(&self.recipe))),
            false => Err(self.misfit()),
        }
    }

    pub fn label(&self, seed: &Seed, bounds: &Bounds, subject: &Subject) -> Result<Label> {
        let label = seed.label_after(&self.recipe, bounds, subject);
        label.ok_or_else(|| self.misfit())
    }

    fn misfit(&self) -> Error {
        let seed = self.seed;
        Error::Input(format!(
            "the stored recipe for test {seed} does not fit that image"
        ))
    }
}

/// An image that has passed the gate.
#[derive(Clone, Debug)]
pub struct GeneratedTest {
    pub origin: Origin,
    pub label: Label,
    /// As it is saved.
    pub image: Image,
    /// As the model sees the saved file.
    pub framed: Vec<u8>,
}

impl GeneratedTest {
    pub fn as_test(&self) -> FramedTest<'_> {
        FramedTest {
            image: &self.image,
            framed: &self.framed,
            label: &self.label,
        }
    }

    pub fn is_graded(&self) -> bool {
        self.origin.purpose == ImagePurpose::Graded
    }

    pub fn is_real(&self) -> bool {
        self.origin.purpose == ImagePurpose::Real
    }

    pub fn is_kept(&self) -> bool {
        self.origin.purpose == ImagePurpose::Kept
    }

    pub(super) fn aimed_at(mut self, target: &str) -> Self {
        self.origin.target = Some(target.into());
        self
    }
}

/// Generated tests in the form in which they are run.
pub fn as_tests(tests: &[GeneratedTest]) -> Vec<FramedTest<'_>> {
    tests.iter().map(GeneratedTest::as_test).collect()
}
