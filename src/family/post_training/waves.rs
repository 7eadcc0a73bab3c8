//! Scores as many mutants as a time limit allows.
//!
//! They are scored in growing waves, each a random sample of the rest. So the time that all would
//! take is known from real work, and whenever scoring stops, what is done is a fair sample.

use std::time::Instant;

use rand::seq::SliceRandom;

use super::scorer::Scorer;
use crate::Result;
use crate::mutate::Role;
use crate::mutate::post::{HELD_OUT_PER_TARGETED, Mutant};
use crate::observer::Observer;
use crate::seeding::generator;
use crate::subject::Matrix;

// However short the time, a run should have a score and a control to show.
const MIN_MUTANTS: usize = 4;
const MIN_PLACEBOS: usize = 2;
/// A wave is at most this many times as large as all before it, since they only hint at its time.
const MAX_GROWTH: usize = 3;

/// How long scoring the mutants on the original tests may take.
#[derive(Clone, Copy, Debug)]
pub struct ScoringTime {
    /// If all mutants would take longer than this, a sample of them is used.
    pub max_seconds: f64,
    /// That sample is chosen to take about this long.
    pub sample_seconds: f64,
}

impl ScoringTime {
    pub fn scaled(self, factor: f64) -> Self {
        Self {
            max_seconds: factor * self.max_seconds,
            sample_seconds: factor * self.sample_seconds,
        }
    }

    /// The size of the next wave, after `done` of `total` mutants have taken `spent` seconds and
    /// the last wave took `seconds_each`.
    fn next_wave(self, done: usize, total: usize, spent: f64, seconds_each: f64) -> usize {
        let rest = total - done;
        let all_fit = spent + rest as f64 * seconds_each <= self.max_seconds;
        let affordable = match all_fit {
            true => rest,
            false => ((self.sample_seconds - spent) / seconds_each) as usize,
        };
        affordable.min(MAX_GROWTH * done).min(rest)
    }
}

/// The `mutants` that could be scored in `time`, in their order, and their matrix.
pub fn score_in_time(
    scorer: &Scorer,
    mut mutants: Vec<Mutant>,
    time: ScoringTime,
) -> Result<(Vec<Mutant>, Matrix)> {
    let context = scorer.context;
    let total = mutants.len();
    let (mut queue, mut size) = queue(&mutants, context.random_seed);
    if has_photos_too_large(scorer, &mutants, time)? {
        queue.retain(|&at| mutants[at].input.is_none());
    }
    let memo = scorer.memo.within("waves");
    let mut parts = Vec::new();
    let mut scored: Vec<usize> = Vec::new();
    let mut spent = 0.0;
    while size > 0 {
        let mut wave = Vec::from_iter(queue[scored.len()..].iter().copied().take(size));
        wave.sort_unstable();
        let start = Instant::now();
        parts.push(scorer.matrix(&Vec::from_iter(wave.iter().map(|&at| &mutants[at])))?);
        // A resumed run finds this wave done, so it must not go by its own clock.
        let name = format!("{} {size}", scored.len());
        let seconds: f64 = memo.get_or(&name, || Ok(start.elapsed().as_secs_f64()))?;
        spent += seconds;
        scored.extend(&wave);
        // Each wave has a rate of its own, since the first also pays for compiling shaders.
        let seconds_each = seconds / wave.len().max(1) as f64;
        size = time.next_wave(scored.len(), queue.len(), spent, seconds_each);
    }

    let mut matrix = Matrix::of_parts(parts, context.tests().len());
    let mut rows = Vec::from_iter(scored.iter().copied().zip(matrix.rows));
    rows.sort_by_key(|&(at, _)| at);
    matrix.rows = rows.into_iter().map(|(_, row)| row).collect();
    let mut positions = 0..;
    mutants.retain(|_| positions.next().is_some_and(|at| scored.contains(&at)));
    if scored.len() < total {
        let placebos = mutants
            .iter()
            .filter(|mutant| mutant.role == Role::Placebo)
            .count();
        context.log.note(&format!(
            "Scoring all {total} mutants and placebos would take too much of the time limit, so {} \
             were drawn, with {placebos} placebos.",
            scored.len() - placebos
        ));
    }
    Ok((mutants, matrix))
}

/// The positions of the `mutants` in a random order, in which every beginning is a fair sample of
/// each role, and the size of the first wave.
fn queue(mutants: &[Mutant], random_seed: u64) -> (Vec<usize>, usize) {
    let mut random = generator(random_seed, "order of scoring");
    let mut places: Vec<(f64, usize)> = Vec::new();
    let mut first_wave = 0;
    let count = |role| mutants.iter().filter(|mutant| mutant.role == role).count() as f64;
    for (role, fewest, spacing) in [
        (
            Role::Targeted,
            MIN_MUTANTS / 2,
            HELD_OUT_PER_TARGETED as f64,
        ),
        (Role::HeldOut, MIN_MUTANTS / 2, 1.0),
        (
            Role::Placebo,
            MIN_PLACEBOS,
            count(Role::HeldOut) / count(Role::Placebo),
        ),
    ] {
        let mut members = Vec::from_iter((0..mutants.len()).filter(|&at| mutants[at].role == role));
        members.shuffle(&mut random);
        first_wave += fewest.min(members.len());
        for (nth, &at) in members.iter().enumerate() {
            let place = if nth < fewest {
                0.0
            } else {
                spacing * nth as f64
            };
            places.push((place, at));
        }
    }
    places.sort_by(|a, b| a.0.total_cmp(&b.0));
    (places.into_iter().map(|(_, at)| at).collect(), first_wave)
}

/// Whether the first wave alone could use up the time by decoding and resizing the tests again.
fn has_photos_too_large(scorer: &Scorer, mutants: &[Mutant], time: ScoringTime) -> Result<bool> {
    // A fault in the input takes up to about this long for each pixel, if it compresses the image.
    const SECONDS_PER_PIXEL: f64 = 3e-8;
    let context = scorer.context;
    let tests = context.tests();
    if tests.fixed_size().is_some() || mutants.iter().all(|mutant| mutant.input.is_none()) {
        return Ok(false);
    }
    let is_too_slow = scorer.memo.get_or("photos are too large", || {
        let sizes = (0..tests.len()).map(|test| tests.image_size(test));
        let pixels: f64 = sizes
            .map(|[height, width, _]| (height * width) as f64)
            .sum();
        let met = scorer.fewest_tests_met() as f64 / tests.len() as f64;
        let seconds_each = SECONDS_PER_PIXEL * pixels * met / rayon::current_num_threads() as f64;
        Ok(MIN_MUTANTS as f64 * seconds_each > time.max_seconds)
    })?;
    if is_too_slow {
        context.log.note(
            "Faults in resizing, cropping and compression are left out, since the photos are too \
             large to apply them within the time limit.",
        );
    }
    Ok(is_too_slow)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::post::rounded_copies;

    const TIME: ScoringTime = ScoringTime {
        max_seconds: 60.0,
        sample_seconds: 30.0,
    };

    /// The number of mutants that are scored, if the first wave takes `start_up` seconds more.
    fn scored(total: usize, start_up: f64, seconds_each: f64) -> usize {
        let mut done = 6;
        let mut spent = start_up + 6.0 * seconds_each;
        let mut size = TIME.next_wave(done, total, spent, spent / 6.0);
        while size > 0 {
            done += size;
            spent += size as f64 * seconds_each;
            size = TIME.next_wave(done, total, spent, seconds_each);
        }
        done
    }

    #[test]
    fn a_sample_has_three_held_out_mutants_for_each_targeted_one() {
        let mut mutants = rounded_copies(7, 820, 0, "any");
        for (at, mutant) in mutants[..800].iter_mut().enumerate() {
            mutant.role = [Role::Targeted, Role::HeldOut][at % 2];
        }
        let (queue, first_wave) = queue(&mutants, 0);
        let roles_in = |size: usize| {
            [Role::Targeted, Role::HeldOut, Role::Placebo].map(|role| {
                queue[..size]
                    .iter()
                    .filter(|&&at| mutants[at].role == role)
                    .count()
            })
        };
        assert_eq!(roles_in(first_wave), [2, 2, 2]);
        assert_eq!(roles_in(83), [20, 60, 3]);
        assert_eq!(roles_in(820), [400, 400, 20]);
    }

    #[test]
    fn a_slow_start_drops_no_mutant_that_the_time_allows() {
        assert_eq!(scored(400, 10.0, 0.125), 400);
    }

    #[test]
    fn too_many_mutants_are_cut_to_the_time_of_a_sample() {
        assert_eq!(scored(4000, 0.0, 0.125), 240);
        assert_eq!(scored(4000, 0.0, 100.0), 6);
    }
}
