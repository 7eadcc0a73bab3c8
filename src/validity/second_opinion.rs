//! An unrelated model that must agree with the label of each new image.

use mutaug_datasets::{Image, Label};
use rayon::prelude::*;

use crate::observer::Observer;
use crate::subject::{FramedTest, Subject, Tests};
use crate::{Error, Result};

/// It only gives verdicts, so no search can take a gradient from it.
pub struct SecondOpinion {
    subject: Subject,
    /// On the original tests.
    pub accuracy: f64,
}

impl SecondOpinion {
    pub fn new(subject: Subject, accuracy: f64) -> Self {
        Self { subject, accuracy }
    }

    /// Whether it is right on each of the `images`, after its own preprocessing.
    pub fn agrees(
        &self,
        images: &[(&Image, &Label)],
        observer: &dyn Observer,
    ) -> Result<Vec<bool>> {
        let subject = &self.subject;
        let framed: Vec<Vec<u8>> = images
            .par_iter()
            .map(|&(image, _)| subject.view.frame(image.clone()))
            .collect::<Result<_, String>>()
            .map_err(|cause| {
                Error::Input(format!(
                    "--second-opinion cannot take a new image: {cause}, in --second-opinion-config"
                ))
            })?;
        let pairs = images.iter().zip(&framed);
        let tests = Vec::from_iter(pairs.map(|(&(image, label), framed)| FramedTest {
            image,
            framed,
            label,
        }));
        let graphs = std::slice::from_ref(&subject.model.graph);
        let answers = subject.answers(graphs, Tests::Framed(&tests), observer)?;
        Ok(answers.concat())
    }
}
