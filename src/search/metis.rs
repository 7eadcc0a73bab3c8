//! DeepMetis's search: NSGA-II over closeness to a misbehaviour and distance from the archive.

use std::collections::BTreeMap;

use rand::RngExt;
use rayon::prelude::*;

use super::Origin;
use super::hunt::{Candidate, Hunt, Trail};
use crate::Result;
use crate::model::Head;
use crate::score::Rule;

const POPULATION: usize = 100;
const GENERATIONS: usize = 1000;
const MUTANT_INSTANCES: usize = 5;
const MOST_RESEEDED: usize = 10;
/// The deviation of one mutation, as a share of the bounds.
const DEVIATION: f32 = 0.1;

#[derive(Clone)]
struct Individual {
    trail: usize,
    recipe: mutaug_transforms::Recipe,
    framed: Vec<u8>,
    /// Closeness to misbehaviour, and the negated distance to the archive; both are minimised.
    costs: [f32; 2],
    originals_are_wrong: bool,
    /// Its front, then its negated crowding distance.
    rank: (usize, f32),
}

/// The best image of each seed, with its first cost and its pixels.
type Archive = BTreeMap<usize, (f32, Origin, Vec<u8>)>;

pub fn evolve(hunt: &mut Hunt) -> Result<Vec<Origin>> {
    let trails: Vec<Trail> = distant_seeds(hunt)
        .into_iter()
        .map(|at| hunt.trail(&hunt.search.seeds[at], 0))
        .collect();
    let mut archive = Archive::new();
    let fresh = |trail: usize| (trail, trails[trail].recipe.clone());
    let mut population = assess(
        hunt,
        &trails,
        (0..trails.len()).map(fresh).collect(),
        &mut archive,
    )?;
    for _ in 0..GENERATIONS {
        if population.is_empty() || !hunt.may_go_on()? {
            break;
        }
        population.par_iter_mut().for_each(|individual| {
            let nearest = archive
                .values()
                .map(|(.., archived)| distance(archived, &individual.framed))
                .min();
            individual.costs[1] = -(nearest
                .filter(|_| individual.costs[0] < f32::MAX)
                .unwrap_or(0) as f32)
                .sqrt();
        });
        rank(&mut population);
        population.truncate(trails.len());

        let mut newcomers = Vec::new();
        for _ in 0..trails.len() {
            // The population is sorted, so the earlier of two wins their tournament.
            let [a, b] = [0; 2].map(|_| hunt.random.random_range(0..population.len()));
            let parent = &population[a.min(b)];
            newcomers.push((
                parent.trail,
                parent.recipe.perturbed(DEVIATION, &mut hunt.random),
            ));
        }
        if !archive.is_empty() {
            population.truncate(
                population
                    .len()
                    .saturating_sub(hunt.random.random_range(1..=MOST_RESEEDED)),
            );
            population.retain(|individual| !individual.originals_are_wrong);
            newcomers.extend(
                (population.len()..trails.len())
                    .map(|_| fresh(hunt.random.random_range(0..trails.len()))),
            );
        }
        population.extend(assess(hunt, &trails, newcomers, &mut archive)?);
    }
    Ok(archive.into_values().map(|(_, origin, _)| origin).collect())
}

/// Evaluates recipes, and archives the valid ones that a mutant instance gets wrong.
fn assess(
    hunt: &Hunt,
    trails: &[Trail],
    recipes: Vec<(usize, mutaug_transforms::Recipe)>,
    archive: &mut Archive,
) -> Result<Vec<Individual>> {
    let owners: Vec<usize> = recipes.iter().map(|(trail, _)| *trail).collect();
    let candidates: Vec<Candidate> = recipes
        .into_par_iter()
        .map(|(trail, recipe)| hunt.render(&trails[trail], recipe))
        .collect::<Result<_>>()?;
    let (outputs, objective) = (hunt.evaluate(&candidates)?, &hunt.objective);
    let is_real = |(candidate, &trail): (&Candidate, &usize)| {
        let (gate, seed) = (hunt.search.gate, trails[trail].seed);
        gate.is_typical(&gate.measure(&candidate.framed, Some(seed.label), seed.reference))
    };
    let is_real: Vec<bool> = candidates.par_iter().zip(&owners).map(is_real).collect();
    let mut individuals = Vec::new();
    for (image, (candidate, trail)) in candidates.into_iter().zip(owners).enumerate() {
        let (seed, outputs) = (trails[trail].seed, outputs.image(image));
        let confidence = |member: usize| {
            let mut row = outputs[member * objective.width..][..objective.width].to_vec();
            match objective.rule {
                Rule::Within(..) => return objective.rule.margin(&row, seed.label),
                Rule::TopClass(_) if row.len() > 1 => Head::Softmax.apply(&mut row),
                Rule::TopClass(_) => row[0] = (row[0] / 2.0).tanh(),
            }
            Some(objective.rule.margin(&row, seed.label))
                .filter(|&lead| lead > 0.0)
                .unwrap_or(-1.0)
        };
        let confidences: Vec<f32> = objective
            .mutants
            .clone()
            .take(MUTANT_INSTANCES)
            .map(confidence)
            .collect();
        let (cost, healthy) = (
            confidences.iter().sum::<f32>(),
            objective.margins(outputs, seed.label, 0..objective.healthy.end),
        );
        if confidences.iter().any(|&lead| lead <= 0.0)
            && archive.get(&trail).is_none_or(|(best, ..)| cost < *best)
        {
            let margin = healthy.iter().copied().fold(f32::INFINITY, f32::min);
            archive.extend(
                hunt.admit(seed, &candidate, outputs, margin)
                    .map(|origin| (trail, (cost, origin, candidate.framed.clone()))),
            );
        }
        let originals_are_wrong = !healthy.iter().any(|&margin| margin > 0.0);
        individuals.push(Individual {
            trail,
            recipe: candidate.recipe,
            framed: candidate.framed,
            // DeepMetis has no gate. Without this, the population would settle where nothing can be archived.
            costs: [if is_real[image] { cost } else { f32::MAX }, 0.0],
            originals_are_wrong,
            rank: (0, 0.0),
        });
    }
    Ok(individuals)
}

/// Greedily, the seeds that are furthest from each other.
fn distant_seeds(hunt: &mut Hunt) -> Vec<usize> {
    let seeds = hunt.search.seeds;
    let (mut chosen, mut gaps) = (Vec::new(), vec![u64::MAX; seeds.len()]);
    let mut next = (!seeds.is_empty()).then(|| hunt.random.random_range(0..seeds.len()));
    while let Some(at) = next.filter(|_| chosen.len() < POPULATION.min(seeds.len())) {
        chosen.push(at);
        gaps.iter_mut()
            .zip(seeds)
            .for_each(|(gap, seed)| *gap = distance(&seed.framed, &seeds[at].framed).min(*gap));
        next = (0..seeds.len()).max_by_key(|&at| gaps[at]);
    }
    chosen
}

/// The squared Euclidean distance.
fn distance(a: &[u8], b: &[u8]) -> u64 {
    let block = |(a, b): (&[u8], &[u8])| {
        a.iter()
            .zip(b)
            .map(|(a, b)| u32::from(a.abs_diff(*b)).pow(2))
            .sum::<u32>()
    };
    a.chunks(4096)
        .zip(b.chunks(4096))
        .map(block)
        .map(u64::from)
        .sum()
}

/// Sorts by non-dominated front, and within a front by crowding distance.
fn rank(population: &mut [Individual]) {
    population.sort_by(|a, b| {
        a.costs[0]
            .total_cmp(&b.costs[0])
            .then(a.costs[1].total_cmp(&b.costs[1]))
    });
    // With two objectives, in this order, only the last member of a front can dominate a newcomer.
    let mut fronts: Vec<Vec<usize>> = Vec::new();
    for at in 0..population.len() {
        let own = population[at].costs;
        let dominates = |other: [f32; 2]| other[1] <= own[1] && other != own;
        match fronts
            .iter_mut()
            .find(|front| !dominates(population[front[front.len() - 1]].costs))
        {
            Some(front) => front.push(at),
            None => fronts.push(vec![at]),
        }
    }
    for (level, front) in fronts.iter().enumerate() {
        let costs: Vec<[f32; 2]> = front.iter().map(|&at| population[at].costs).collect();
        let gap =
            |from: usize, to: usize, which: usize| (costs[to][which] - costs[from][which]).abs();
        for (nth, &at) in front.iter().enumerate() {
            let share = |which| {
                gap(nth - 1, nth + 1, which) / gap(0, front.len() - 1, which).max(f32::MIN_POSITIVE)
            };
            population[at].rank = (
                level,
                if nth == 0 || nth + 1 == front.len() {
                    f32::NEG_INFINITY
                } else {
                    -share(0) - share(1)
                },
            );
        }
    }
    population.sort_by(|a, b| a.rank.0.cmp(&b.rank.0).then(a.rank.1.total_cmp(&b.rank.1)));
}

#[cfg(test)]
mod tests {
    use mutaug_transforms::{Bounds, Renderer};

    use super::*;

    #[test]
    fn ranking_orders_by_front_and_then_by_crowding() {
        let recipe = Renderer::new(&[0], [1, 1, 1], &Bounds::GLYPHS).identity();
        let costs = [
            [5.0, 5.0],
            [1.0, 9.0],
            [2.0, 4.0],
            [3.0, 3.9],
            [9.0, 0.0],
            [6.0, 6.0],
        ];
        let individual = |(trail, costs)| Individual {
            trail,
            recipe: recipe.clone(),
            framed: Vec::new(),
            costs,
            originals_are_wrong: false,
            rank: (0, 0.0),
        };
        let mut population: Vec<Individual> =
            costs.into_iter().enumerate().map(individual).collect();
        rank(&mut population);
        assert_eq!(
            population
                .iter()
                .map(|individual| (individual.trail, individual.rank.0))
                .collect::<Vec<_>>(),
            [(1, 0), (4, 0), (3, 0), (2, 0), (0, 1), (5, 2)]
        );
    }
}
