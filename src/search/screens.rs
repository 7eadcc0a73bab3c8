//! The models that filter what a search has found, without having steered it.

use super::context::Search;
use super::generated::{GeneratedTest, as_tests};
use crate::Result;
use crate::observer::Muted;
use crate::subject::Tests;

/// An image's margin must be this many times the root mean square of the shifts that the rounded
/// copies cause. A run has a hundred such images, and one that a harmless version fails is a false
/// alarm, so passing on the few copies is not enough.
const MIN_MARGIN_IN_SHIFTS: f32 = 3.0;
/// Rounding does not reach an image whose margin is this many times the noise.
const SAFE_MARGIN_IN_NOISES: f32 = 3.0;

/// No rounded copy may leave a part of a photo less than this share of the least margin.
const MIN_SHARE_LEFT: f32 = 0.5;

impl Search<'_> {
    /// The tests that pass the second opinion, the healthy screens and the rounded copies.
    pub fn screened(&self, mut tests: Vec<GeneratedTest>) -> Result<Vec<GeneratedTest>> {
        for passes in [Self::pass_opinion, Self::pass_healthy, Self::pass_rounded] {
            let mut passed = passes(self, &tests)?.into_iter();
            tests.retain(|_| passed.next() == Some(true));
        }
        Ok(tests)
    }

    fn pass_opinion(&self, tests: &[GeneratedTest]) -> Result<Vec<bool>> {
        let Some(opinion) = self.second_opinion else {
            return Ok(vec![true; tests.len()]);
        };
        let images = Vec::from_iter(tests.iter().map(|test| (&test.image, &test.label)));
        opinion.agrees(&images, &Muted(self.observer))
    }

    fn pass_healthy(&self, tests: &[GeneratedTest]) -> Result<Vec<bool>> {
        let screens = &self.healthy.screens;
        if screens.is_empty() {
            return Ok(vec![true; tests.len()]);
        }
        let task = &*self.subject.task;
        let mut passed = Vec::new();
        self.run_on(screens, tests, |test, outputs, image| {
            passed.push((0..screens.len()).all(|screen| {
                task.is_clearly_right(outputs.row(image, screen), &test.label, self.least_margin)
            }));
        })?;
        Ok(passed)
    }

    fn pass_rounded(&self, tests: &[GeneratedTest]) -> Result<Vec<bool>> {
        if self.subject.task.parts().is_some() {
            return self.keep_their_parts(tests);
        }
        let safe_margin = SAFE_MARGIN_IN_NOISES * self.rounded.noise;
        let mut near = Vec::from_iter(0..tests.len());
        near.retain(|&at| tests[at].origin.margin < safe_margin);
        let framed = as_tests(tests);
        let chosen = Tests::Chosen(&Tests::Framed(&framed), &near);
        let copies = &self.rounded.copies;
        let by_copy = self.subject.shifts_of(copies, chosen, self.observer)?;

        let mut passed = vec![true; tests.len()];
        for (nth, &at) in near.iter().enumerate() {
            let squares: f32 = by_copy.iter().map(|shifts| shifts[nth].powi(2)).sum();
            let typical_shift = (squares / copies.len() as f32).sqrt();
            passed[at] = tests[at].origin.margin >= MIN_MARGIN_IN_SHIFTS * typical_shift;
        }
        Ok(passed)
    }

    /// The same for photos with many parts, each of which has a shift of its own.
    fn keep_their_parts(&self, tests: &[GeneratedTest]) -> Result<Vec<bool>> {
        let framed = as_tests(tests);
        let (copies, least) = (&self.rounded.copies, self.least_margin);
        let by_copy =
            self.subject
                .margins_of(copies, Tests::Framed(&framed), least, self.observer)?;
        let is_kept = |nth: usize| {
            by_copy
                .iter()
                .all(|left| left[nth] >= MIN_SHARE_LEFT * least)
        };
        Ok((0..tests.len()).map(is_kept).collect())
    }
}
