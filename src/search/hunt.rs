//! One attempt on one mutant: a few seeds, pursued side by side by the chosen strategy.

use std::collections::BTreeMap;

use mutaug_datasets::Image;
use mutaug_transforms::{Recipe, Renderer, Rendering};
use rand::seq::IndexedRandom;

use super::objective::{Objective, Standing};
use super::{Find, Origin, Search, Seed, Strategy, evolution, gradient, metis};
use crate::engine::{Ensemble, Outputs};
use crate::model::Graph;
use crate::observer::keep_going;
use crate::seeding::{Random, generator};
use crate::{Error, Result};

const HYBRID_GENERATIONS: usize = 4;
const RANDOM_GENERATIONS: usize = 60;

/// How much one hunt takes on.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Seeds that are looked at.
    pub scouted: usize,
    /// The most promising of those, which are pursued.
    pub pursued: usize,
    /// The only class to take seeds from.
    pub class: Option<usize>,
}

pub struct Hunt<'a> {
    pub search: &'a Search<'a>,
    /// The model and its healthy guides.
    pub healthy: Ensemble,
    /// Apart from the healthy ones, since their gradients are wanted apart.
    pub mutants: Option<Ensemble>,
    pub objective: Objective,
    pub random: Random,
}

/// One seed on its way to a new image.
pub struct Trail<'a> {
    pub seed: &'a Seed,
    pub renderer: Renderer,
    pub rival: usize,
    pub recipe: Recipe,
    /// The valid candidate with the lowest exposure so far.
    pub best: Option<(f32, Origin)>,
}

/// A recipe, rendered and rounded as it would be saved.
pub struct Candidate {
    pub recipe: Recipe,
    pub rendering: Rendering,
    pub framed: Vec<u8>,
}

impl Search<'_> {
    /// Hunts for images on which `mutants` are wrong; with none, for images near the boundary.
    /// `name` is unique to the attempt: it seeds it, and lets a resumed run skip it.
    pub(super) fn hunt(&self, name: &str, mutants: &[Graph], effort: Effort) -> Result<Vec<Find>> {
        let origins: Vec<Origin> = self.memo.remember(name, || {
            let mut hunt = Hunt::new(self, mutants, name)?;
            let origins = hunt.run(effort)?;
            Ok((origins, !self.is_out_of_time()))
        })?;
        origins
            .into_iter()
            .map(|origin| self.replay(origin))
            .collect()
    }

    /// Makes the image of an origin again.
    pub fn replay(&self, origin: Origin) -> Result<Find> {
        let seed = self.seeds.iter().find(|seed| seed.position == origin.seed);
        origin.replay(
            seed.ok_or_else(|| {
                Error::Internal("a stored image has a seed that this run does not".into())
            })?,
            &self.bounds,
            self.subject,
        )
    }
}

impl Origin {
    pub fn replay(
        self,
        seed: &Seed,
        bounds: &mutaug_transforms::Bounds,
        subject: &crate::score::Subject,
    ) -> Result<Find> {
        let renderer = seed.renderer(bounds);
        if !renderer.accepts(&self.recipe) {
            return Err(Error::Input(format!(
                "the stored recipe for test {} does not fit that image",
                seed.position
            )));
        }
        let image = Image {
            pixels: renderer.render(&self.recipe).pixels(),
            ..seed.image
        };
        Ok(Find {
            framed: subject.view.frame(image.clone()).map_err(Error::Internal)?,
            image,
            label: seed.label,
            origin: self,
        })
    }
}

impl<'a> Hunt<'a> {
    pub fn new(search: &'a Search<'a>, mutants: &[Graph], name: &str) -> Result<Self> {
        let (model, healthy) = (&search.subject.model.graph, &search.healthy.guides);
        let graphs = [std::slice::from_ref(model), healthy].concat();
        let objective = Objective {
            rule: search.subject.rule,
            width: model.output_size(),
            healthy: 1..graphs.len(),
            mutants: graphs.len()..graphs.len() + mutants.len(),
        };
        Ok(Self {
            search,
            healthy: search.subject.engine.load(&graphs)?,
            mutants: (!mutants.is_empty())
                .then(|| search.subject.engine.load(mutants))
                .transpose()?,
            objective,
            random: generator(search.random_seed, name),
        })
    }

    fn run(&mut self, effort: Effort) -> Result<Vec<Origin>> {
        if self.search.strategy == Strategy::Metis {
            return metis::evolve(self);
        }
        let mut trails = self.scout(effort)?;
        match self.search.strategy {
            Strategy::Random => evolution::evolve(self, &mut trails, RANDOM_GENERATIONS)?,
            Strategy::Gradient => gradient::descend(self, &mut trails)?,
            _ => {
                evolution::evolve(self, &mut trails, HYBRID_GENERATIONS)?;
                gradient::descend(self, &mut trails)?;
            }
        }
        Ok(trails
            .into_iter()
            .filter_map(|trail| Some(trail.best?.1))
            .collect())
    }

    /// Starts trails from the seeds on which the mutants already fare worst, class by class.
    fn scout(&mut self, effort: Effort) -> Result<Vec<Trail<'a>>> {
        let allowed: Vec<&Seed> = self
            .search
            .seeds
            .iter()
            .filter(|seed| effort.class.is_none() || effort.class == seed.label.class())
            .collect();
        let seeds: Vec<&Seed> = allowed
            .sample(&mut self.random, effort.scouted)
            .copied()
            .collect();
        let outputs = self.forward(
            &self
                .search
                .subject
                .view
                .encode(&seeds.iter().map(|seed| &seed.framed).collect::<Vec<_>>()),
        )?;
        let rate = |(image, &seed): (usize, &&'a Seed)| {
            (
                seed,
                self.objective
                    .most_promising_rival(outputs.image(image), seed.label),
            )
        };
        let mut rated: Vec<(&Seed, (usize, f32))> = seeds.iter().enumerate().map(rate).collect();
        rated.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
        // A class may fill a quarter of the trails, and one confusion a sixteenth, before the others have had their turn.
        let mut taken = BTreeMap::<_, usize>::new();
        let mut turn = |seed: &Seed, rival: Option<usize>, parts: usize| {
            *taken
                .entry((seed.label.class(), rival))
                .and_modify(|count| *count += 1)
                .or_default()
                / effort.pursued.div_ceil(parts)
        };
        let in_turn = |(seed, (rival, _))| {
            let by_confusion = turn(seed, Some(rival), 16);
            (
                if by_confusion > 0 {
                    by_confusion
                } else {
                    turn(seed, None, 4)
                },
                seed,
                rival,
            )
        };
        let mut order: Vec<_> = rated.into_iter().map(in_turn).collect();
        order.sort_by_key(|&(turn, ..)| turn);
        Ok(order
            .into_iter()
            .take(effort.pursued)
            .map(|(_, seed, rival)| self.trail(seed, rival))
            .collect())
    }

    pub fn trail(&mut self, seed: &'a Seed, rival: usize) -> Trail<'a> {
        let renderer = seed.renderer(&self.search.bounds);
        Trail {
            recipe: renderer
                .identity()
                .maybe_mirrored(&self.search.bounds, &mut self.random),
            seed,
            renderer,
            rival,
            best: None,
        }
    }

    /// Whether to take another step. An interruption is an error; running out of time is not.
    pub fn may_go_on(&self) -> Result<bool> {
        keep_going(self.search.observer).map(|()| !self.search.is_out_of_time())
    }

    pub fn render(&self, trail: &Trail, recipe: Recipe) -> Result<Candidate> {
        let rendering = trail.renderer.render(&recipe);
        let framed = self
            .search
            .subject
            .view
            .frame(Image {
                pixels: rendering.pixels(),
                ..trail.seed.image
            })
            .map_err(Error::Internal)?;
        Ok(Candidate {
            recipe,
            rendering,
            framed,
        })
    }

    pub fn inputs(&self, candidates: &[Candidate]) -> Vec<f32> {
        self.search.subject.view.encode(
            &candidates
                .iter()
                .map(|candidate| &candidate.framed)
                .collect::<Vec<_>>(),
        )
    }

    pub fn evaluate(&self, candidates: &[Candidate]) -> Result<Outputs> {
        self.forward(&self.inputs(candidates))
    }

    fn forward(&self, inputs: &[f32]) -> Result<Outputs> {
        let healthy = self.healthy.forward(inputs)?;
        self.mutants.iter().try_fold(healthy, |healthy, mutants| {
            Ok(healthy.joined(&mutants.forward(inputs)?))
        })
    }

    /// The candidate's origin, if it passes the whole gate but for the screens.
    pub fn admit(
        &self,
        seed: &Seed,
        candidate: &Candidate,
        outputs: &[f32],
        margin: f32,
    ) -> Option<Origin> {
        let is_allowed = candidate.recipe.is_within_bounds()
            && self
                .objective
                .is_clearly_right(outputs, seed.label, self.search.least_margin);
        let figures = is_allowed.then(|| self.search.gate.admit(&candidate.framed, seed))??;
        Some(Origin {
            seed: seed.position,
            recipe: candidate.recipe.clone(),
            figures,
            margin,
            target: None,
        })
    }

    /// Where a candidate stands. The trail keeps it if it is valid and its best yet.
    pub fn observe(&self, trail: &mut Trail, candidate: &Candidate, outputs: &[f32]) -> Standing {
        let standing = self
            .objective
            .standing(outputs, trail.seed.label, trail.rival);
        // A candidate that is far from the boundary kills little, so the gate's work is spared.
        let Search {
            least_margin,
            typical_margin,
            ..
        } = *self.search;
        let near = if self.objective.mutants.is_empty() {
            2.0 * least_margin + 0.02 * typical_margin
        } else {
            0.5 * typical_margin
        };
        let is_near = standing.exposure < 0.0 || standing.safety < near;
        let is_better = trail
            .best
            .as_ref()
            .is_none_or(|(best, _)| standing.exposure < *best);
        if is_near && is_better && standing.safety >= least_margin {
            trail.best = self
                .admit(trail.seed, candidate, outputs, standing.margin)
                .map(|origin| (standing.exposure, origin))
                .or(trail.best.take());
        }
        standing
    }
}
