//! Draws the mutants of a model.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::layers::Site;
use super::{Draw, Mutant, OPERATORS, Operator, Scope, Strength};
use crate::model::{Edit, Graph};
use crate::mutate::Role;
use crate::seeding::{Random, generator};

/// The share of a layer's neurons that one mutant changes.
const NEURON_SHARE: f32 = 0.01;
/// Tries per wanted mutant before a layer counts as having no more distinct ones.
const TRIES: usize = 8;
const ROLES: [Role; 2] = [Role::Targeted, Role::HeldOut];

/// Which mutants to draw.
pub struct Selection<'a> {
    /// Operator ids; all of them if empty.
    pub operators: &'a [String],
    /// Per operator, layer, strength and role.
    pub draws: usize,
    pub subtle: bool,
    /// Whether weight and neuron faults spread over all layers at once.
    pub all_layers: bool,
    pub seed: u64,
}

pub struct Catalogue {
    pub mutants: Vec<Mutant>,
    /// The operators that fit nowhere, each with the reason.
    pub not_applicable: Vec<(&'static str, &'static str)>,
}

/// A site with its units split between the two roles, since two faults on one neuron are near-twins.
struct Split<'a> {
    site: &'a Site,
    units: [Vec<usize>; 2],
}

struct Drawer<'a> {
    graph: &'a Graph,
    selection: &'a Selection<'a>,
    operator: &'a Operator,
    reason: &'static str,
    /// Counts structural faults, which go to the roles in turn.
    turn: usize,
}

impl Catalogue {
    /// `live` tells for each unit of each site whether it is ever active; those are preferred.
    pub fn draw(graph: &Graph, sites: &[Site], live: &[Vec<bool>], selection: &Selection) -> Self {
        let splits: Vec<Split> = sites
            .iter()
            .zip(live)
            .map(|(site, live)| split(site, live, selection.seed))
            .collect();
        let mut catalogue = Self {
            mutants: Vec::new(),
            not_applicable: Vec::new(),
        };
        for operator in OPERATORS.iter().filter(|operator| {
            selection.operators.is_empty() || selection.operators.iter().any(|id| id == operator.id)
        }) {
            let mut drawer = Drawer {
                graph,
                selection,
                operator,
                reason: "the model has no layer with weights",
                turn: 0,
            };
            let mutants: Vec<Mutant> = if selection.all_layers
                && matches!(operator.scope, Scope::Weights | Scope::Neurons)
            {
                drawer.mutants("all", &splits)
            } else {
                splits
                    .chunks(1)
                    .flat_map(|split| drawer.mutants(split[0].site.id(), split))
                    .collect()
            };
            if mutants.is_empty() {
                catalogue.not_applicable.push((operator.id, drawer.reason));
            }
            catalogue.mutants.extend(mutants);
        }
        // Neighbours then share their prefix, and on a GPU their launches.
        catalogue
            .mutants
            .sort_by_key(|mutant| sites.iter().position(|site| site.id() == mutant.layer));
        catalogue
    }

    /// Keeps a uniform sample of `count` mutants, half of each role.
    pub fn thin(&mut self, count: usize, seed: u64) {
        let mut kept = vec![false; self.mutants.len()];
        for role in ROLES {
            let members: Vec<usize> = (0..self.mutants.len())
                .filter(|&at| self.mutants[at].role == role)
                .collect();
            members
                .sample(
                    &mut generator(seed, &format!("thinning {role:?}")),
                    count.div_ceil(2),
                )
                .for_each(|&at| kept[at] = true);
        }
        let mut kept = kept.into_iter();
        self.mutants.retain(|_| kept.next() == Some(true));
    }
}

fn split<'a>(site: &'a Site, live: &[bool], seed: u64) -> Split<'a> {
    let enough_live = live.iter().filter(|&&live| live).count() >= 4;
    let mut units: Vec<usize> = (0..live.len())
        .filter(|&unit| live[unit] || !enough_live)
        .collect();
    units.shuffle(&mut generator(seed, &format!("roles of {}", site.id())));
    let held_out = units.split_off(units.len().div_ceil(2));
    let sorted = |mut units: Vec<usize>| {
        units.sort_unstable();
        units
    };
    Split {
        site,
        units: [units, held_out].map(sorted),
    }
}

impl Drawer<'_> {
    fn mutants(&mut self, layer: &str, splits: &[Split]) -> Vec<Mutant> {
        let Operator {
            id,
            scope,
            shares,
            degrees,
            ..
        } = *self.operator;
        let lists = 1 + usize::from(self.selection.subtle);
        let strengths = shares[..lists].concat().into_iter().flat_map(|share| {
            degrees[..lists]
                .concat()
                .into_iter()
                .map(move |degree| Strength { share, degree })
        });
        let mut mutants: Vec<Mutant> = Vec::new();
        for strength in strengths {
            for side in 0..2 {
                let mut random = generator(
                    self.selection.seed,
                    &format!("{id} {layer} {strength:?} {side}"),
                );
                let wanted = mutants.len() + self.selection.draws;
                for _ in 0..TRIES * self.selection.draws {
                    let edits = self.edits(splits, side, strength, &mut random);
                    if edits.is_empty() || mutants.iter().any(|mutant| mutant.edits == edits) {
                        continue;
                    }
                    self.turn += 1;
                    let role = ROLES[if scope == Scope::Structure {
                        self.turn % 2
                    } else {
                        side
                    }];
                    let (operator, strength) = (id.to_owned(), describe(strength));
                    mutants.push(Mutant {
                        id: format!("{id}-{layer}-{}", mutants.len() + 1),
                        operator,
                        layer: layer.to_owned(),
                        strength,
                        role,
                        edits,
                    });
                    if mutants.len() == wanted {
                        break;
                    }
                }
            }
        }
        mutants
    }

    /// One fault, spread over `splits` in proportion to their neurons.
    fn edits(
        &mut self,
        splits: &[Split],
        side: usize,
        strength: Strength,
        random: &mut Random,
    ) -> Vec<Edit> {
        let total: usize = splits.iter().map(|split| split.site.units()).sum();
        let mut counts = vec![0; splits.len()];
        for _ in 0..((total as f32 * NEURON_SHARE).round() as usize).clamp(1, total.max(1)) {
            let mut unit = random.random_range(0..total.max(1));
            let holds = |split: &Split| {
                unit.checked_sub(split.site.units())
                    .map(|rest| unit = rest)
                    .is_none()
            };
            splits.iter().position(holds).inspect(|&at| counts[at] += 1);
        }
        let mut edits = Vec::new();
        for (Split { site, units }, neuron_count) in splits.iter().zip(counts) {
            if units[side].is_empty()
                || (neuron_count == 0 && self.operator.scope == Scope::Neurons)
            {
                continue;
            }
            let mut draw = Draw {
                graph: self.graph,
                site,
                role: ROLES[side],
                units: &units[side],
                neuron_count,
                strength,
                random,
            };
            match (self.operator.draw)(&mut draw) {
                Ok(edit) => edits.push(edit),
                // The last layer fits little, and its reason says the least about the model.
                Err(_)
                    if matches!(site, Site::Layer(layer) if layer.is_last)
                        && self.reason.contains("hidden") => {}
                Err(reason) => self.reason = reason,
            }
        }
        edits
    }
}

fn describe(Strength { share, degree }: Strength) -> String {
    let parts = [
        (share > 0.0).then(|| format!("{:.0}% of weights", 100.0 * share)),
        (degree > 0.0).then(|| format!("degree {degree}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Copies of the model without a fault, only rounded. `purpose` keeps sets of them independent.
pub fn placebos(count: usize, seed: u64, purpose: &str) -> Vec<Mutant> {
    let mut random = generator(seed, purpose);
    let placebo = |nth| Mutant {
        id: format!("placebo-{nth}"),
        operator: "placebo".into(),
        layer: "all".into(),
        strength: "bfloat16".into(),
        role: Role::Placebo,
        edits: vec![Edit::RoundToBfloat16 {
            seed: random.random(),
        }],
    };
    (1..=count).map(placebo).collect()
}
