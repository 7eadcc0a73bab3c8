//! The release faults' patterns on a few tests, where no run has scored them.

use super::context::Context;
use super::post_training::{Drawn, ReleaseOptions};
use super::sizing::Sizing;
use crate::Result;
use crate::harm::{KnownFault, Reference, Response};
use crate::observer::Observer;
use crate::subject::{Probe, Recording, Tests, even_positions};

/// Enough to tell the faults apart, and few enough to take seconds.
pub const PROBES_FOR_CAUSES: usize = 20;

impl Context<'_> {
    /// Adds the mutants of the release operators that the `reference` has none of.
    pub fn add_known_faults(&self, reference: &mut Reference, sizing: Sizing) -> Result<()> {
        let all = ReleaseOptions {
            selected: Vec::new(),
            sizing,
            placebos: 0,
            scoring_time: None,
        };
        let mut mutants = Drawn::release(self, &all)?.mutants;
        mutants.retain(|mutant| {
            reference
                .faults
                .iter()
                .all(|known| known.operator != mutant.operator)
        });
        let chosen = even_positions(reference.tests.len(), PROBES_FOR_CAUSES);
        let tests = Vec::from_iter(chosen.iter().map(|&at| reference.tests[at].test));
        let tests = self.tests().subset(&tests);
        let probes = Vec::from_iter((0..).zip(&chosen).map(|(test, &at)| Probe {
            test,
            ..reference.tests[at].clone()
        }));
        let recording = Recording {
            probes: &probes,
            ..Recording::default()
        };
        self.log.stage(
            "Running release faults",
            (mutants.len() * tests.len()) as u64,
        );
        let matrix = self
            .subject()
            .matrix(&mutants, Tests::Set(&tests), recording, &self.log)?;
        for (mutant, row) in mutants.into_iter().zip(matrix.rows) {
            let mut response = Response {
                on_tests: vec![None; reference.tests.len()],
                on_images: vec![None; reference.images.len()],
            };
            for (&at, leads) in chosen.iter().zip(row.leads) {
                response.on_tests[at] = leads;
            }
            reference.faults.push(KnownFault {
                id: mutant.id,
                operator: mutant.operator,
                strength: mutant.strength,
                response,
            });
        }
        Ok(())
    }
}
