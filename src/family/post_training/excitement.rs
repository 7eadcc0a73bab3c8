//! Finds the kills that adaptive scoring misses in selective neurons.
//!
//! A neuron that answers to one class is nearly silent on the first tests, so a fault in it shows
//! little reach there. It shows on the tests that excite the neuron far more.

use super::scorer::Scorer;
use crate::Result;
use crate::model::Unary;
use crate::mutate::post::{Mutant, Peaks, Site};
use crate::parallel::side_by_side;
use crate::subject::{Recording, Row, TestOrder, Tests};

/// A reach already allows for tests that excite a neuron up to this many times as much.
const ALLOWED_FOR: f32 = 2.0;
/// The most tests that are tried for a mutant. The CPU runs this many at once.
const MAX_TRIED: usize = 8;

/// A survivor whose fault is in single neurons.
struct Suspect {
    /// Its position among the mutants.
    at: usize,
    neurons: Vec<usize>,
    /// The most that a test of the first round excites them.
    usual: f32,
    /// The tests beyond its reach that excite them most, the strongest first.
    strongest: Vec<(f32, usize)>,
}

/// Runs the survivors on the tests that excite their neurons, and scores those exactly that are
/// killed there.
pub fn follow_excitement(
    scorer: &Scorer,
    order: &TestOrder,
    sites: &[Site],
    mutants: &[Mutant],
    rows: &mut [Row],
) -> Result<()> {
    let context = scorer.context;
    let subject = context.subject();
    let killed: Vec<usize> = scorer.memo.get_or("killed by exciting tests", || {
        let suspects = suspects(scorer, order, sites, mutants, rows)?;
        let verdicts = side_by_side(&suspects, subject.max_side_by_side(), |suspect| {
            let positions = suspect.tests_to_try();
            let tests = Tests::Chosen(&Tests::Set(context.tests()), &positions);
            let recording = Recording {
                probes: &[],
                ..scorer.recording
            };
            let mutant = [&mutants[suspect.at]];
            let matrix = subject.matrix(&mutant, tests, recording, &context.muted())?;
            Ok(matrix.rows[0].is_killed().then_some(suspect.at))
        })?;
        Ok(verdicts.into_iter().flatten().collect())
    })?;
    scorer.exact().score_again(&killed, mutants, rows)
}

fn suspects(
    scorer: &Scorer,
    order: &TestOrder,
    sites: &[Site],
    mutants: &[Mutant],
    rows: &[Row],
) -> Result<Vec<Suspect>> {
    let context = scorer.context;
    let subject = context.subject();
    // Only the positive side counts, since a class's logit is far below zero on the other classes.
    let Some(peaks) = Peaks::of(&subject.model.graph, sites, Unary::Relu) else {
        return Ok(Vec::new());
    };
    let survivors = (0..mutants.len()).filter(|&at| rows[at].may_have_missed_a_kill());
    let mut suspects = Vec::from_iter(survivors.map(|at| Suspect {
        at,
        neurons: peaks.neurons_of(&mutants[at]).into_iter().collect(),
        usual: 0.0,
        strongest: Vec::new(),
    }));
    suspects.retain(|suspect| !suspect.neurons.is_empty());
    if suspects.is_empty() {
        return Ok(suspects);
    }

    let (able, first_round) = (order.able_to_kill(), order.first_round());
    let tests = Tests::Chosen(&Tests::Set(context.tests()), able);
    subject.run(&[peaks.graph], tests, &context.muted(), |first, outputs| {
        for (image, &test) in able[first..][..outputs.images()].iter().enumerate() {
            let (peaks, is_met) = (outputs.image(image), first_round.contains(&test));
            for suspect in &mut suspects {
                let excitement = suspect.neurons.iter().map(|&neuron| peaks[neuron]).sum();
                if is_met {
                    suspect.usual = suspect.usual.max(excitement);
                } else if !order.is_within(test, rows[suspect.at].reach) {
                    suspect.offer(excitement, test);
                }
            }
        }
    })?;
    Ok(suspects)
}

impl Suspect {
    fn offer(&mut self, excitement: f32, test: usize) {
        let place = self
            .strongest
            .partition_point(|&(own, _)| own >= excitement);
        self.strongest.insert(place, (excitement, test));
        self.strongest.truncate(MAX_TRIED);
    }

    fn tests_to_try(&self) -> Vec<usize> {
        let strongest = self.strongest.iter();
        let unusual = strongest.filter(|(excitement, _)| *excitement > ALLOWED_FOR * self.usual);
        unusual.map(|&(_, test)| test).collect()
    }
}
