//! Times a piece of the scoring, for a run's forecast.

use std::time::Instant;

use super::audit::first_sample;
use super::draw::Drawn;
use crate::Result;
use crate::family::context::Context;
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::parallel::side_by_side;
use crate::stats::share;
use crate::subject::{Groups, Recording, TestOrder, Tests, even_positions};

/// The piece has one mutant in this many, and at least this many for each thread.
const MUTANTS_PER_TIMED_ONE: usize = 25;
const MIN_TIMED_PER_THREAD: usize = 2;
/// A release fault takes a whole pass, and another mutant half of one.
const MUTANTS_PER_PASS: f64 = 1.5;
/// Exact scoring takes the same time on every test, so a piece of it needs few.
const MAX_TIMED_TESTS: usize = 128;

/// What scoring a sample of a family's targeted mutants has shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// For one mutant on one image, with all threads at work.
    pub seconds_per_pair: f64,
    /// The share that survives.
    pub surviving: f64,
    /// The mean number of tests that a mutant meets.
    pub tests_met: f64,
}

impl Drawn {
    /// The mutants that an audit would take, if this share were `surviving`.
    pub fn expected_audits(&self, surviving: f64) -> usize {
        let audits = [Role::Targeted, Role::HeldOut].map(|role| {
            let members = self.mutants.iter().filter(|mutant| mutant.role == role);
            first_sample((surviving * members.count() as f64) as usize)
        });
        audits.iter().sum()
    }

    /// Scoring is adaptive if there is an `order`.
    pub fn pace(
        &self,
        context: &Context,
        order: Option<&TestOrder>,
        kill_margin: f32,
    ) -> Result<Pace> {
        let subject = context.subject();
        let targeted = self
            .mutants
            .iter()
            .filter(|mutant| mutant.role == Role::Targeted);
        let targeted = Vec::from_iter(targeted);
        let threads = rayon::current_num_threads().min(subject.max_side_by_side().max(1));
        let each = (self.mutants.len() / MUTANTS_PER_TIMED_ONE / threads).max(MIN_TIMED_PER_THREAD);
        let sample = even_positions(targeted.len(), each * threads);
        let mut by_thread: Vec<Vec<&Mutant>> = vec![Vec::new(); threads];
        for (nth, at) in sample.into_iter().enumerate() {
            by_thread[nth % threads].push(targeted[at]);
        }

        let all = Tests::Set(context.tests());
        let few = even_positions(all.len(), MAX_TIMED_TESTS);
        let groups = Groups::new(subject, order.map_or(Tests::Chosen(&all, &few), |_| all));
        let recording = Recording {
            kill_margin,
            ..Recording::default()
        };
        let observer = &context.muted();
        let start = Instant::now();
        let parts = side_by_side(&by_thread, threads, |mutants| {
            groups.each(mutants, |range| {
                let group = groups.load(&mutants[range])?;
                match order {
                    Some(order) => group.adaptive_matrix(order, &[], recording, observer),
                    None => group.matrix(recording, observer),
                }
            })
        })?;
        // In the run, far more mutants share the model's own pass.
        let own_part = each as f64 / (each as f64 + MUTANTS_PER_PASS);
        let seconds = own_part * start.elapsed().as_secs_f64();
        let rows = Vec::from_iter(parts.into_iter().flatten().flat_map(|part| part.rows));
        let pairs: usize = rows.iter().map(|row| row.tests_met).sum();
        Ok(Pace {
            seconds_per_pair: seconds / pairs.max(1) as f64,
            surviving: share(rows.iter().map(|row| !row.is_killed())).unwrap_or(0.0),
            tests_met: match order {
                Some(_) => pairs as f64 / rows.len().max(1) as f64,
                None => all.len() as f64,
            },
        })
    }
}
