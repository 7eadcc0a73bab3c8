//! DeepMetis's search: NSGA-II over the mutant's confidence and the distance from earlier results.

use std::collections::BTreeMap;

use rand::RngExt;
use rayon::prelude::*;

use super::pareto::{self, Costs};
use crate::Result;
use crate::search::attempt::Attempt;
use crate::search::candidate::Candidate;
use crate::search::strategy::SearchStrategy;
use crate::seeding::Random;
use crate::validity::Seed;

/// These four follow DeepMetis, so that the strategy can be compared with it.
const POPULATION: usize = 100;
const GENERATIONS: usize = 1000;
const MUTANT_INSTANCES: usize = 5;
const MAX_RESEEDED: usize = 10;
/// The deviation of a child from its parent, as a share of the bounds.
const DEVIATION: f32 = 0.1;
/// The confidence of an image beyond the gate's limits. DeepMetis has no gate, and without this
/// the population would settle where nothing can be archived.
const ATYPICAL: f32 = f32::MAX;
/// Squared differences of this many bytes cannot overflow a `u32`, which is faster than a `u64`.
const BLOCK: usize = 4096;

pub struct Metis;

/// A candidate, and the position of the starting point that it descends from.
struct Offspring<'a> {
    start: usize,
    candidate: Candidate<'a>,
}

struct Individual<'a> {
    start: usize,
    candidate: Candidate<'a>,
    framed: Vec<u8>,
    /// The sum over the mutant's instances.
    confidence: f32,
    /// The distance to the nearest image in the archive.
    novelty: f32,
    all_healthy_are_wrong: bool,
}

impl Individual<'_> {
    fn costs(&self) -> Costs {
        [self.confidence, -self.novelty]
    }
}

/// For each starting point, the best valid image that an instance of the mutant gets wrong.
type Archive<'a> = BTreeMap<usize, Archived<'a>>;

struct Archived<'a> {
    candidate: Candidate<'a>,
    framed: Vec<u8>,
    confidence: f32,
}

impl SearchStrategy for Metis {
    fn name(&self) -> &str {
        "metis"
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> Result<Vec<Candidate<'a>>> {
        let starts: Vec<Candidate> = distant_seeds(attempt.search.seeds, &mut attempt.random)
            .into_iter()
            .map(|seed| attempt.start_without_rival(seed))
            .collect();
        let mut archive = Archive::new();
        let founders = (0..starts.len())
            .map(|start| unchanged(&starts, start))
            .collect();
        let mut population = assess(attempt, founders, &mut archive)?;
        for _ in 0..GENERATIONS {
            if population.is_empty() || !attempt.may_continue()? {
                break;
            }
            population
                .par_iter_mut()
                .for_each(|individual| individual.novelty = novelty(individual, &archive));
            population = pareto::sorted(population, Individual::costs);
            population.truncate(starts.len());

            let mut offspring = breed(&population, starts.len(), &mut attempt.random);
            if !archive.is_empty() {
                offspring.extend(reseed(&mut population, &starts, &mut attempt.random));
            }
            population.extend(assess(attempt, offspring, &mut archive)?);
        }
        Ok(archive
            .into_values()
            .map(|archived| archived.candidate)
            .collect())
    }
}

fn unchanged<'a>(starts: &[Candidate<'a>], start: usize) -> Offspring<'a> {
    Offspring {
        start,
        candidate: starts[start].clone(),
    }
}

/// Random changes of `count` parents from the sorted `population`.
fn breed<'a>(
    population: &[Individual<'a>],
    count: usize,
    random: &mut Random,
) -> Vec<Offspring<'a>> {
    let mut offspring = Vec::new();
    for _ in 0..count {
        // In a sorted population, the earlier of two wins their tournament.
        let first = random.random_range(0..population.len());
        let second = random.random_range(0..population.len());
        let parent = &population[first.min(second)];
        let recipe = parent.candidate.recipe().perturbed(DEVIATION, random);
        offspring.push(Offspring {
            start: parent.start,
            candidate: parent.candidate.with_recipe(recipe),
        });
    }
    offspring
}

/// Drops the worst few of the sorted `population`, and those on which every healthy model is wrong.
/// Returns random starting points to take their places.
fn reseed<'a>(
    population: &mut Vec<Individual<'a>>,
    starts: &[Candidate<'a>],
    random: &mut Random,
) -> Vec<Offspring<'a>> {
    let dropped = random.random_range(1..=MAX_RESEEDED);
    population.truncate(population.len().saturating_sub(dropped));
    population.retain(|individual| !individual.all_healthy_are_wrong);
    (population.len()..starts.len())
        .map(|_| unchanged(starts, random.random_range(0..starts.len())))
        .collect()
}

/// Evaluates the offspring, and archives the valid ones that a mutant instance gets wrong.
fn assess<'a>(
    attempt: &Attempt<'a>,
    offspring: Vec<Offspring<'a>>,
    archive: &mut Archive<'a>,
) -> Result<Vec<Individual<'a>>> {
    let search = attempt.search;
    let objective = &attempt.objective;
    let images: Vec<_> = offspring
        .par_iter()
        .map(|offspring| offspring.candidate.render(search))
        .collect::<Result<_>>()?;
    let outputs = attempt.guides.outputs(&images)?;
    let is_typical: Vec<bool> = images
        .par_iter()
        .map(|image| search.gate.is_typical(image.seed, &image.framed))
        .collect();

    let mut individuals = Vec::new();
    for (nth, (Offspring { start, candidate }, image)) in
        offspring.into_iter().zip(images).enumerate()
    {
        let outputs = outputs.image(nth);
        let label = &image.seed.label;
        let instances = objective.mutants.clone().take(MUTANT_INSTANCES);
        let confidences: Vec<f32> = instances
            .map(|member| {
                objective
                    .task
                    .confidence(objective.row(outputs, member), label)
            })
            .collect();
        let confidence: f32 = confidences.iter().sum();
        if confidences.iter().any(|&confidence| confidence <= 0.0)
            && archive
                .get(&start)
                .is_none_or(|best| confidence < best.confidence)
            && let Some(origin) = attempt.admit(&image, outputs)
        {
            let archived = Archived {
                candidate: candidate.admitted_as(origin),
                framed: image.framed.clone(),
                confidence,
            };
            archive.insert(start, archived);
        }
        let healthy_margins = objective.healthy_margins(outputs, label);
        individuals.push(Individual {
            start,
            candidate,
            framed: image.framed,
            confidence: if is_typical[nth] {
                confidence
            } else {
                ATYPICAL
            },
            novelty: 0.0,
            all_healthy_are_wrong: !healthy_margins.iter().any(|&margin| margin > 0.0),
        });
    }
    Ok(individuals)
}

fn novelty(individual: &Individual, archive: &Archive) -> f32 {
    let nearest = archive
        .values()
        .map(|archived| squared_distance(&archived.framed, &individual.framed))
        .min();
    match nearest {
        Some(square) if individual.confidence < ATYPICAL => (square as f32).sqrt(),
        _ => 0.0,
    }
}

/// A random seed, and then each time the one that is furthest from those before it.
fn distant_seeds<'a>(seeds: &'a [Seed], random: &mut Random) -> Vec<&'a Seed> {
    if seeds.is_empty() {
        return Vec::new();
    }
    let mut chosen = Vec::new();
    let mut gaps = vec![u64::MAX; seeds.len()];
    let mut next = random.random_range(0..seeds.len());
    for _ in 0..POPULATION.min(seeds.len()) {
        chosen.push(&seeds[next]);
        for (gap, seed) in gaps.iter_mut().zip(seeds) {
            *gap = squared_distance(&seed.framed, &seeds[next].framed).min(*gap);
        }
        next = (0..seeds.len()).max_by_key(|&at| gaps[at]).unwrap_or(next);
    }
    chosen
}

fn squared_distance(a: &[u8], b: &[u8]) -> u64 {
    let mut total = 0;
    for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
        let squares = a
            .iter()
            .zip(b)
            .map(|(a, b)| u32::from(a.abs_diff(*b)).pow(2));
        total += u64::from(squares.sum::<u32>());
    }
    total
}
