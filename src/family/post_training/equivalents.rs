//! Finds the mutants that no test could kill.

use mutaug_datasets::{Image, Label};
use mutaug_transforms::Renderer;

use super::draw::probed_tests;
use super::{PostTraining, ScoredMutant};
use crate::Result;
use crate::family::context::Context;
use crate::mutate::post::Mutant;
use crate::search::{Profile, Transforms};
use crate::seeding::generator;
use crate::stats::Verdict;
use crate::subject::{FramedTest, Recording, Tests};
use crate::validity::Seed;

impl PostTraining<'_> {
    /// Takes a second look at the mutants that change nothing on the tests. One that does change
    /// the outputs on a transformed test is no equivalent, but a survivor.
    pub fn probe_equivalents(&mut self, transforms: &Transforms, profile: Profile) -> Result<()> {
        let context = self.context;
        let mut candidates: Vec<&mut ScoredMutant> = self
            .mutants
            .iter_mut()
            .filter(|scored| scored.verdict == Verdict::Equivalent)
            // These images are framed already, so they say nothing about a fault in framing.
            .filter(|scored| scored.mutant.input.is_none())
            .collect();
        if candidates.is_empty() {
            return Ok(());
        }
        let probes = transformed_tests(context, transforms, profile)?;
        let probes: Vec<FramedTest> = probes
            .iter()
            .map(|(image, label)| FramedTest {
                image,
                framed: &image.pixels,
                label,
            })
            .collect();
        let mutants: Vec<&Mutant> = candidates.iter().map(|scored| &scored.mutant).collect();
        let subject = context.subject();
        let matrix = subject.matrix(
            &mutants,
            Tests::Framed(&probes),
            Recording::default(),
            &context.muted(),
        )?;
        for (scored, row) in candidates.iter_mut().zip(matrix.rows) {
            // A placebo always stays in play, since it is there to count false kills.
            if row.changed || !scored.is_faulty() {
                scored.verdict = Verdict::Survived;
            }
        }
        Ok(())
    }
}

/// Each of the probed tests, under one random transformation that the `profile` allows.
fn transformed_tests(
    context: &Context,
    transforms: &Transforms,
    profile: Profile,
) -> Result<Vec<(Image, Label)>> {
    let subject = context.subject();
    let sample = probed_tests(context);
    let seeds: Vec<Seed> = (0..sample.len())
        .map(|position| Seed::load(subject, &sample, position, context.tests(), true))
        .collect::<Result<_>>()?;
    let bounds = transforms.bounds(profile.resolved(&seeds, &*subject.task));
    let mut random = generator(context.random_seed, "probes");
    let mut probes = Vec::new();
    for seed in &seeds {
        let size = subject.view.preprocessing.size;
        let renderer = Renderer::new(&seed.framed, size, &bounds);
        let recipe = renderer.random(&mut random);
        let [height, width, channels] = size;
        let pixels = renderer.render(&recipe).pixels();
        probes.push((
            Image {
                height,
                width,
                channels,
                pixels,
            },
            seed.label.clone(),
        ));
    }
    Ok(probes)
}
