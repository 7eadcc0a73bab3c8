//! What a detector or segmenter has answered, so that `verify` can do without it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::images::SavedImage;
use crate::Result;
use crate::family::Context;
use crate::harm::WeightSample;
use crate::search::as_tests;
use crate::subject::Tests;
use crate::task::{Sighting, TaskKind};

#[derive(Serialize, Deserialize)]
pub struct PhotoRecord {
    pub classes: usize,
    /// Only a detector has one.
    pub confidence: Option<f32>,
    pub weights: WeightSample,
    /// On the original tests.
    pub tests: Vec<Sighting>,
    /// On the new images, by their files.
    pub images: BTreeMap<String, Sighting>,
}

impl PhotoRecord {
    /// There is none for other tasks.
    pub fn of(context: &Context) -> Option<Self> {
        let subject = context.subject();
        let parts = subject.task.parts()?;
        let answered = context
            .tests()
            .labels()
            .iter()
            .zip(&context.predictions.answers);
        Some(Self {
            classes: parts.class_count(),
            confidence: parts.confidence(),
            weights: WeightSample::of(&subject.model.graph),
            tests: answered
                .map(|(label, answer)| Sighting::of(label, answer))
                .collect(),
            images: BTreeMap::new(),
        })
    }

    pub fn add_images<'a>(
        &mut self,
        context: &Context,
        images: impl Iterator<Item = &'a SavedImage> + Clone,
    ) -> Result<()> {
        let tests = Vec::from_iter(images.clone().map(|image| image.test.clone()));
        let answers = context
            .subject()
            .answers_on(Tests::Framed(&as_tests(&tests)), &context.muted())?;
        for (image, (answer, _)) in images.zip(answers) {
            self.images
                .insert(image.file.clone(), Sighting::of(&image.test.label, &answer));
        }
        Ok(())
    }

    pub fn kind(&self) -> TaskKind {
        self.confidence
            .map_or(TaskKind::Segment, |_| TaskKind::Detect)
    }
}
