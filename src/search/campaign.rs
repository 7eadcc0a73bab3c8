//! Whole searches: many hunts, and the choice among what they found.

use rand::seq::IndexedRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cover::{Offer, cover};
use super::hunt::{Effort, Hunt};
use super::{Find, Search, Strategy, as_tests};
use crate::Result;
use crate::mutate::post::{Mutant, Target};
use crate::score::Tests;

/// Hunts per mutant before it is given up.
const ROUNDS: usize = 3;
/// Killing each target several times over is what makes the images catch its unseen relatives.
const KILLS_EACH: usize = 3;
/// A kill must not depend on the last bits, which differ between runtimes.
const KILL_SLACK: f32 = 0.05;

/// What the search for post-training mutants tries to raise.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Goal {
    /// The share of mutants that are killed.
    #[default]
    Mutants,
    /// DeepMutation's class-wise score: each mutant is to be killed in every class.
    Classes,
}

impl Search<'_> {
    /// Hunts that run side by side. It does not depend on the threads, so results do not either.
    fn wave(&self) -> usize {
        if self.subject.is_heavy() { 1 } else { 4 }
    }

    fn effort(&self) -> Effort {
        // A GPU runs many candidates in the time of a few.
        let scale = if self.subject.engine.is_hardware_gpu() {
            8
        } else {
            1
        };
        let scouted = ((1 << 20) / self.subject.view.preprocessing.input_size()).clamp(16, 128);
        Effort {
            scouted: scouted * scale,
            pursued: 8 * scale,
            class: None,
        }
    }

    /// The finds on which every healthy screen is right by the margin.
    pub(super) fn screened(&self, finds: Vec<Find>) -> Result<Vec<Find>> {
        let mut passes = vec![true; finds.len()];
        if !self.healthy.screens.is_empty() {
            self.subject.run(
                &self.healthy.screens,
                Tests::Framed(&as_tests(&finds)),
                self.observer,
                |first, outputs| {
                    for (image, find) in finds[first..][..outputs.images()].iter().enumerate() {
                        let is_right = |screen| {
                            self.subject.rule.is_clearly_right(
                                outputs.row(image, screen),
                                find.label,
                                self.least_margin,
                            )
                        };
                        passes[first + image] = (0..self.healthy.screens.len()).all(is_right);
                    }
                },
            )?;
        }
        Ok(finds
            .into_iter()
            .zip(passes)
            .filter_map(|(find, passes)| passes.then_some(find))
            .collect())
    }

    pub(super) fn clash(&self, a: &Find, b: &Find) -> bool {
        a.origin.seed == b.origin.seed && self.gate.are_duplicates(&a.framed, &b.framed)
    }

    /// Appends the finds that are no near-duplicate of an earlier one, up to `most` in all.
    pub fn extend_distinct(
        &self,
        kept: &mut Vec<Find>,
        finds: impl IntoIterator<Item = Find>,
        most: usize,
    ) {
        for find in finds {
            if kept.len() < most && !kept.iter().any(|other| self.clash(&find, other)) {
                kept.push(find);
            }
        }
    }

    /// For each find, the mutants that it clearly kills.
    fn kills(&self, finds: &[Find], mutants: &[&Mutant]) -> Result<Vec<Vec<usize>>> {
        let mut kills = vec![Vec::new(); finds.len()];
        self.subject.run_mutants(
            mutants,
            Tests::Framed(&as_tests(finds)),
            self.observer,
            |members, first, outputs| {
                for image in 0..outputs.images() {
                    let margin = |member: usize| {
                        self.subject
                            .rule
                            .margin(outputs.row(image, member + 1), finds[first + image].label)
                    };
                    kills[first + image].extend(
                        members.clone().filter(|at| {
                            margin(at - members.start) < -KILL_SLACK * self.least_margin
                        }),
                    );
                }
            },
        )?;
        Ok(kills)
    }
}

/// At most `most` images that kill the post-training `targets`, the most useful first. With
/// [`Goal::Classes`], `killed_in` holds the classes in which each target is killed already.
pub fn against_targets(
    search: &Search,
    targets: &[Target],
    killed_in: Option<&[Vec<usize>]>,
    most: usize,
) -> Result<Vec<Find>> {
    if search.strategy == Strategy::Boundary && !targets.is_empty() {
        return near_the_boundary(search, most);
    }
    let mutants: Vec<&Mutant> = targets.iter().map(|target| target.mutant()).collect();
    let mut classes: Vec<Option<usize>> = search
        .seeds
        .iter()
        .map(|seed| killed_in.and(seed.label.class()))
        .collect();
    classes.sort_unstable();
    classes.dedup();
    let times = if killed_in.is_some() || targets.len() == 1 {
        1
    } else {
        KILLS_EACH
    };
    let is_open = |&(target, class): &(usize, Option<usize>)| {
        killed_in
            .zip(class)
            .is_none_or(|(killed_in, class)| !killed_in[target].contains(&class))
    };
    let goals: Vec<(usize, Option<usize>)> = (0..targets.len())
        .flat_map(|target| classes.iter().map(move |&class| (target, class)))
        .filter(is_open)
        .collect();

    let (mut finds, mut offers, mut met, mut tries) = (
        Vec::new(),
        Vec::new(),
        vec![0; goals.len()],
        vec![0; goals.len()],
    );
    let mut shown = 0;
    while !search.is_out_of_time() {
        let mut open: Vec<usize> = (0..goals.len())
            .filter(|&goal| met[goal] < times && tries[goal] < ROUNDS)
            .collect();
        let settled = targets.len() * (goals.len() - open.len()) / goals.len().max(1);
        search
            .observer
            .advance((settled - std::mem::replace(&mut shown, settled)) as u64);
        if open.is_empty() {
            break;
        }
        // A stride through the list spreads each wave over the layers.
        open.sort_by_key(|&goal| (tries[goal], met[goal], goal * 7919 % 101));
        let hunt = |&goal: &usize| {
            let (mutant, class) = (mutants[goals[goal].0], goals[goal].1);
            let name = format!("{} {class:?} {}", mutant.id, tries[goal]);
            let graph = search.subject.model.graph.patched(&mutant.edits)?;
            let finds = search.hunt(
                &name,
                &[graph],
                Effort {
                    class,
                    ..search.effort()
                },
            )?;
            Ok(finds
                .into_iter()
                .map(|find| find.aimed_at(&mutant.id))
                .collect::<Vec<_>>())
        };
        let wave = &open[..open.len().min(search.wave())];
        let found = search.screened(
            wave.par_iter()
                .map(hunt)
                .collect::<Result<Vec<_>>>()?
                .concat(),
        )?;
        wave.iter().for_each(|&goal| tries[goal] += 1);
        for (kills, find) in search.kills(&found, &mutants)?.into_iter().zip(found) {
            let class = find.label.class();
            let meets: Vec<usize> = kills
                .into_iter()
                .filter_map(|target| goals.binary_search(&(target, killed_in.and(class))).ok())
                .collect();
            meets.iter().for_each(|&goal| met[goal] += 1);
            if !meets.is_empty() {
                offers.push(Offer {
                    meets,
                    class,
                    margin: find.origin.margin,
                });
                finds.push(find);
            }
        }
    }
    Ok(cover(&offers, times, most, |a, b| {
        search.clash(&finds[a], &finds[b])
    })
    .into_iter()
    .map(|at| finds[at].clone())
    .collect())
}

/// The margin that hunts against faultless `roundings` call for, if they kill any with the present one. A search can
/// find far larger shifts than the tests show, above all on natural images.
pub fn margin_against(search: &Search, roundings: &[Mutant]) -> Result<Option<f32>> {
    const HEADROOM: f32 = 1.4;
    let search = Search {
        strategy: Strategy::Hybrid,
        ..*search
    };
    let shifts = |(nth, rounding): (usize, &Mutant)| {
        let graphs = [
            search.subject.model.graph.clone(),
            search.subject.model.graph.patched(&rounding.edits)?,
        ];
        let (finds, mut shifts) = (
            search.hunt(&format!("rounding {nth}"), &graphs[1..], search.effort())?,
            Vec::new(),
        );
        search.subject.run(
            &graphs,
            Tests::Framed(&as_tests(&finds)),
            search.observer,
            |first, outputs| {
                for (image, find) in finds[first..][..outputs.images()].iter().enumerate() {
                    let [model, rounded] = [0, 1].map(|member| {
                        search
                            .subject
                            .rule
                            .margin(outputs.row(image, member), find.label)
                    });
                    shifts.extend((rounded <= 0.0).then_some(model - rounded));
                }
            },
        )?;
        Ok(shifts)
    };
    let shifts: Vec<Vec<f32>> = roundings[..search.wave().min(roundings.len())]
        .par_iter()
        .enumerate()
        .map(shifts)
        .collect::<Result<_>>()?;
    Ok(shifts
        .concat()
        .into_iter()
        .reduce(f32::max)
        .map(|shift| HEADROOM * shift))
}

/// `count` images from the same search, margin and gate, without any mutant.
pub fn near_the_boundary(search: &Search, count: usize) -> Result<Vec<Find>> {
    let search = Search {
        strategy: Strategy::Boundary,
        ..*search
    };
    let mut kept = Vec::new();
    for first in (0..ROUNDS * count).step_by(search.wave()) {
        if kept.len() == count || search.is_out_of_time() {
            break;
        }
        let hunt = |nth| search.hunt(&format!("boundary {nth}"), &[], search.effort());
        let (found, before) = (
            (first..first + search.wave())
                .into_par_iter()
                .map(hunt)
                .collect::<Result<Vec<_>>>()?
                .concat(),
            kept.len(),
        );
        search.extend_distinct(&mut kept, search.screened(found)?, count);
        search.observer.advance((kept.len() - before) as u64);
    }
    Ok(kept)
}

/// `count` random transformations that pass the gate, or as many as a bounded number of tries gives.
pub fn at_random(search: &Search, name: &str, count: usize) -> Result<Vec<Find>> {
    let mut hunt = Hunt::new(search, &[], name)?;
    let mut kept = Vec::new();
    for _ in 0..40 {
        if kept.len() == count || search.seeds.is_empty() {
            break;
        }
        let (mut seeds, mut candidates) = (Vec::new(), Vec::new());
        for _ in 0..(count - kept.len()).next_multiple_of(8) {
            let Some(seed) = search.seeds.choose(&mut hunt.random) else {
                break;
            };
            let trail = hunt.trail(seed, 0);
            let recipe = trail.renderer.random(&mut hunt.random);
            candidates.push(hunt.render(&trail, recipe)?);
            seeds.push(seed);
        }
        let outputs = hunt.evaluate(&candidates)?;
        let admit = |at: usize| {
            let margin = hunt
                .objective
                .standing(outputs.image(at), seeds[at].label, 0)
                .margin;
            hunt.admit(seeds[at], &candidates[at], outputs.image(at), margin)
                .map(|origin| search.replay(origin))
        };
        let found = (0..seeds.len())
            .into_par_iter()
            .filter_map(admit)
            .collect::<Result<_>>()?;
        search.extend_distinct(&mut kept, search.screened(found)?, count);
    }
    Ok(kept)
}
