//! What `verify` holds the next model to.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::identity::constants_digest;
use super::migrate::weights_digest;
use super::names::EXPECTATIONS;
use super::photo_record::PhotoRecord;
use crate::family::{Context, Outcomes, failed_tests};
use crate::model::Graph;
use crate::report::Report;
use crate::{Result, files};

const VERSION: u32 = 1;

/// Tests are given by their positions in the enlarged set, in rising order.
#[derive(Default, Serialize, Deserialize)]
pub struct Expectations {
    /// The tests that the model fails.
    pub failed: Vec<usize>,
    /// Those that it passes by less than its rounding noise.
    pub borderline: Vec<usize>,
    /// The tests that each healthy judge fails.
    pub healthy: Vec<Vec<usize>>,
    /// The digests of the healthy guides and screens.
    guides: Vec<String>,
    /// The model's rounding noise. Older runs lack it.
    #[serde(default)]
    pub noise: Option<f32>,
    /// The digest of the set's images and labels. Older runs lack it.
    #[serde(default)]
    pub set: Option<String>,
    /// Present for a detector or segmenter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub photos: Option<PhotoRecord>,
}

impl Expectations {
    /// Those for the `context`'s model, which has this rounding `noise`.
    pub fn of(context: &Context, noise: f32) -> Self {
        let predictions = &context.predictions;
        let passed = (0..predictions.right.len()).filter(|&test| predictions.right[test]);
        Self {
            failed: failed_tests(&predictions.right),
            borderline: passed
                .filter(|&test| predictions.margins[test] < noise)
                .collect(),
            noise: Some(noise),
            photos: PhotoRecord::of(context),
            ..Self::default()
        }
    }

    pub fn add_guide(&mut self, graph: &Graph) {
        self.guides.push(constants_digest(graph));
    }

    pub fn has_guide(&self, graph: &Graph) -> bool {
        self.guides.contains(&constants_digest(graph))
            || self.guides.contains(&weights_digest(graph))
    }

    pub fn read(run: &Path) -> Result<Self> {
        files::read_versioned(&run.join(EXPECTATIONS), VERSION)
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        files::write_versioned(&run.join(EXPECTATIONS), VERSION, self)
    }

    /// The number of the `original` tests that the model fails.
    pub fn errors(&self, original: usize) -> usize {
        self.failed.partition_point(|&test| test < original)
    }

    /// Makes all failures those on the images that the `report` has now.
    pub fn set_failures(&mut self, report: &Report, outcomes: &Outcomes) -> Result<()> {
        let original = report.tests.original;
        self.failed.retain(|&test| test < original);
        self.borderline.retain(|&test| test < original);
        // The model clearly passes every image that was made for it.
        for (test, image) in (original..)
            .zip(&report.images)
            .filter(|(_, own)| own.carried)
        {
            if image.wrong_answer.is_some() {
                self.failed.push(test);
            } else if Some(image.margin) < self.noise {
                self.borderline.push(test);
            }
        }
        let images = report.marked_positions_in(outcomes)?;
        for (failed, judge) in self.healthy.iter_mut().zip(&outcomes.healthy_judges) {
            failed.retain(|&test| test < original);
            for (test, &image) in (original..).zip(&images) {
                if judge.fails(image) {
                    failed.push(test);
                }
            }
        }
        Ok(())
    }
}
