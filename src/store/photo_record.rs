//! What a detector or segmenter has answered, so that `verify` can do without it.

use std::collections::BTreeMap;

use mutaug_datasets::Dataset;
use serde::{Deserialize, Serialize};

use super::images::SavedImage;
use crate::Result;
use crate::family::Context;
use crate::harm::WeightSample;
use crate::model::Model;
use crate::mutate::post::Mutant;
use crate::parallel::side_by_side;
use crate::report::{Exposure, Report};
use crate::search::as_tests;
use crate::subject::Tests;
use crate::task::{PartError, Sighting, TaskKind};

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
    /// For those that are known to kill a mutant.
    #[serde(default)]
    exposures: BTreeMap<String, Exposure>,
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
            exposures: BTreeMap::new(),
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

    /// Runs each of the `report`'s `images` through the first of the `mutants` that it kills.
    pub fn add_exposures(
        &mut self,
        context: &Context,
        report: &Report,
        images: &[SavedImage],
        mutants: &[Mutant],
    ) -> Result<()> {
        let subject = context.subject();
        let pairs = Vec::from_iter(
            images
                .iter()
                .zip(&report.images)
                .filter_map(|(image, own)| {
                    let mut killed = own.kills.iter().map(|&at| &report.mutants[at].id);
                    let edited = |id: &String| {
                        mutants
                            .iter()
                            .find(|own| own.id == *id && own.is_in_model())
                    };
                    Some((image, killed.find_map(edited)?))
                }),
        );
        let exposures = side_by_side(&pairs, subject.max_side_by_side(), |(image, mutant)| {
            let faulty = subject.with_model(Model {
                graph: subject.model.graph.patched(&mutant.edits)?,
                ..subject.model.clone()
            });
            let answers =
                faulty.answers_on(Tests::Framed(&[image.test.as_test()]), &context.muted())?;
            let (label, confidence) = (&image.test.label, self.confidence.unwrap_or(0.0));
            let sighting = Sighting::of(label, &answers[0].0);
            let exposure = Exposure {
                mutant: mutant.id.clone(),
                errors: sighting.errors_beyond(&self.images[&image.file], label, confidence),
            };
            Ok((!exposure.errors.is_empty()).then(|| (image.file.clone(), exposure)))
        })?;
        self.exposures.extend(exposures.into_iter().flatten());
        Ok(())
    }

    pub fn describe_images(&self, report: &mut Report) {
        for image in &mut report.images {
            image.exposes = self.exposures.get(&image.file).cloned();
        }
    }

    /// The model's own, in the original `tests`.
    pub fn errors(&self, tests: &Dataset) -> Vec<PartError> {
        let confidence = self.confidence.unwrap_or(0.0);
        let pairs = self.tests.iter().zip(tests.labels());
        pairs
            .flat_map(|(sighting, label)| sighting.errors(label, confidence))
            .collect()
    }

    pub fn kind(&self) -> TaskKind {
        self.confidence
            .map_or(TaskKind::Segment, |_| TaskKind::Detect)
    }
}
