//! The control for every family: how healthy retrainings do on the new images.

use super::context::Context;
use super::instances::{Instances, Program};
use super::outcomes::Judge;
use crate::Result;
use crate::observer::Observer;
use crate::search::{GeneratedTest, as_tests};
use crate::subject::Tests;

/// The answers of the healthy instances that the search never saw.
#[derive(Default)]
pub struct HealthyJudges {
    /// The original tests that each one fails.
    pub failed_tests: Vec<Vec<usize>>,
    pub on_images: Vec<Judge>,
}

impl HealthyJudges {
    pub fn run(context: &Context, instances: &Instances, images: &[GeneratedTest]) -> Result<Self> {
        let count = instances.roles.judges.len();
        context.log.stage("Training", count as u64);
        let judges = instances.judges(&Program::Healthy)?;
        let on_tests = judges.answers(context, Tests::Set(context.tests()))?;
        let on_images = judges.answers(context, Tests::Framed(&as_tests(images)))?;

        let mut healthy = Self::default();
        for (on_tests, on_images) in on_tests.iter().zip(&on_images) {
            let failed = failed_tests(on_tests);
            let passed = on_tests.len() - failed.len();
            healthy.on_images.push(Judge::new(passed, on_images));
            healthy.failed_tests.push(failed);
        }
        Ok(healthy)
    }
}

/// The positions of the wrong ones among `answers`.
pub fn failed_tests(answers: &[bool]) -> Vec<usize> {
    (0..answers.len()).filter(|&test| !answers[test]).collect()
}
