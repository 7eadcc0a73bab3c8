//! Draws the mutants of a model.

use std::cell::RefCell;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::draw::Draw;
use super::fault::{Fault, Misfit, Scope, Strength};
use super::layers::Site;
use super::mutant::Mutant;
use super::operator::MutationOperator;
use super::registry::Operators;
use crate::model::{Edit, Graph};
use crate::mutate::Role;
use crate::seeding::{Random, generator};
use crate::{Error, Result};

/// The share of a layer's neurons that one mutant changes.
const NEURON_SHARE: f32 = 0.01;
/// Tries for each wanted mutant before a layer counts as having no more distinct ones.
const TRIES_PER_MUTANT: usize = 8;
/// Each role needs two neurons to switch, so a layer with fewer live ones uses its dead ones too.
const MIN_LIVE_UNITS: usize = 4;
/// A sample has this many held-out mutants for each targeted one. The held-out ones decide how
/// surely a score is known, and fewer targets are enough to guide a search.
pub const HELD_OUT_PER_TARGETED: usize = 3;
const ROLES: [Role; 2] = [Role::Targeted, Role::HeldOut];

/// Which mutants to draw.
pub struct Selection<'a> {
    /// Operator ids; all of them if empty.
    pub operators: &'a [String],
    /// The number of mutants for each operator, layer, strength and role.
    pub draws: usize,
    pub subtle: bool,
    /// Whether weight and neuron faults spread over all layers at once.
    pub all_layers: bool,
    pub seed: u64,
}

pub struct Catalogue {
    pub mutants: Vec<Mutant>,
    pub not_applicable: Vec<Inapplicable>,
}

/// An operator that fits no layer of the model.
#[derive(Debug, PartialEq)]
pub struct Inapplicable {
    pub operator: String,
    pub reason: String,
}

impl Selection<'_> {
    fn includes(&self, id: &str) -> bool {
        self.operators.is_empty() || self.operators.iter().any(|wanted| wanted == id)
    }
}

impl Catalogue {
    /// `live` tells for each unit of each site whether it is ever active; those are preferred.
    ///
    /// Each operator has random generators of its own, so its mutants do not depend on which other
    /// operators there are. Fails if an operator gives a strength or a fault that cannot be used.
    pub fn draw(
        operators: &Operators,
        graph: &Graph,
        sites: &[Site],
        live: &[Vec<bool>],
        selection: &Selection,
    ) -> Result<Self> {
        let splits: Vec<SplitSite> = sites
            .iter()
            .zip(live)
            .map(|(site, live)| SplitSite::new(site, live, selection.seed))
            .collect();
        let mut mutants = Vec::new();
        let mut not_applicable = Vec::new();
        for operator in operators.iter() {
            if !selection.includes(operator.id()) {
                continue;
            }
            let mut sampler = Sampler::new(operator, graph, selection)?;
            let drawn = sampler.mutants(&splits)?;
            if drawn.is_empty() {
                not_applicable.push(Inapplicable {
                    operator: operator.id().to_owned(),
                    reason: sampler.misfit.to_string(),
                });
            }
            mutants.extend(drawn);
        }
        // Mutants of one layer then run together, and share the work before that layer.
        mutants.sort_by_key(|mutant| sites.iter().position(|site| site.id() == mutant.layer));
        Ok(Self {
            mutants,
            not_applicable,
        })
    }

    /// Keeps a uniform sample of each role, with `count` mutants in all.
    pub fn thin(&mut self, count: usize, seed: u64) {
        let members = ROLES.map(|role| {
            Vec::from_iter((0..self.mutants.len()).filter(|&at| self.mutants[at].role == role))
        });
        let [targeted, held_out] = &members;
        let share = count.div_ceil(1 + HELD_OUT_PER_TARGETED);
        let targets = share.max(count.saturating_sub(held_out.len()));
        let judges = count - targets.min(targeted.len());
        let mut is_kept = vec![false; self.mutants.len()];
        for (members, count, purpose) in [
            (targeted, targets, "thinning Targeted"),
            (held_out, judges, "thinning HeldOut"),
        ] {
            for &at in members.sample(&mut generator(seed, purpose), count) {
                is_kept[at] = true;
            }
        }
        let mut is_kept = is_kept.into_iter();
        self.mutants.retain(|_| is_kept.next() == Some(true));
    }
}

/// A site with its units split between the two roles. Two faults in one neuron behave almost alike,
/// so a search aimed at one would also kill the other.
struct SplitSite<'a> {
    site: &'a Site,
    targeted: Vec<usize>,
    held_out: Vec<usize>,
}

impl<'a> SplitSite<'a> {
    fn new(site: &'a Site, live: &[bool], seed: u64) -> Self {
        let mut units: Vec<usize> = (0..live.len()).filter(|&unit| live[unit]).collect();
        if units.len() < MIN_LIVE_UNITS {
            units = (0..live.len()).collect();
        }
        units.shuffle(&mut generator(seed, &format!("roles of {}", site.id())));
        let mut held_out = units.split_off(units.len().div_ceil(2));
        let mut targeted = units;
        targeted.sort_unstable();
        held_out.sort_unstable();
        Self {
            site,
            targeted,
            held_out,
        }
    }

    fn units_of(&self, role: Role) -> &[usize] {
        if role == Role::HeldOut {
            &self.held_out
        } else {
            &self.targeted
        }
    }
}

/// Draws the mutants of one operator.
struct Sampler<'a> {
    operator: &'a dyn MutationOperator,
    scope: Scope,
    strengths: Vec<Strength>,
    graph: &'a Graph,
    selection: &'a Selection<'a>,
    /// What to report if the operator fits nowhere.
    misfit: Misfit,
    /// The number of mutants so far, over all layers.
    drawn: usize,
}

impl<'a> Sampler<'a> {
    fn new(
        operator: &'a dyn MutationOperator,
        graph: &'a Graph,
        selection: &'a Selection,
    ) -> Result<Self> {
        let strengths = operator.strengths(selection.subtle);
        if strengths.is_empty() || !strengths.iter().all(|strength| strength.is_valid()) {
            return Err(Error::Input(format!(
                "the operator {} must have at least one strength, each with a share from 0 to 1 \
                 and a finite degree",
                operator.id()
            )));
        }
        Ok(Self {
            operator,
            scope: operator.scope(),
            strengths,
            graph,
            selection,
            misfit: Misfit::new("the model has no layer with weights"),
            drawn: 0,
        })
    }

    fn mutants(&mut self, splits: &[SplitSite]) -> Result<Vec<Mutant>> {
        if self.selection.all_layers && matches!(self.scope, Scope::Weights | Scope::Neurons) {
            return self.mutants_in("all", splits);
        }
        let mut mutants = Vec::new();
        for split in splits {
            mutants.extend(self.mutants_in(split.site.id(), std::slice::from_ref(split))?);
        }
        Ok(mutants)
    }

    /// Distinct mutants, each with a fault that is spread over `splits`. `layer` is their name.
    fn mutants_in(&mut self, layer: &str, splits: &[SplitSite]) -> Result<Vec<Mutant>> {
        let id = self.operator.id();
        let Selection { draws, seed, .. } = *self.selection;
        let mut mutants: Vec<Mutant> = Vec::new();
        for strength in self.strengths.clone() {
            for (nth_role, role) in ROLES.into_iter().enumerate() {
                let purpose = format!("{id} {layer} {} {nth_role}", strength.seed_text());
                let mut random = generator(seed, &purpose);
                let wanted = mutants.len() + draws;
                for _ in 0..TRIES_PER_MUTANT * draws {
                    let edits = self.edits(splits, role, strength, &mut random)?;
                    if edits.is_empty() || mutants.iter().any(|mutant| mutant.edits == edits) {
                        continue;
                    }
                    mutants.push(Mutant {
                        input: None,
                        decoding: None,
                        id: format!("{id}-{layer}-{}", mutants.len() + 1),
                        operator: id.to_owned(),
                        layer: layer.to_owned(),
                        strength: strength.describe(),
                        role: self.next_role(role),
                        edits,
                    });
                    if mutants.len() == wanted {
                        break;
                    }
                }
            }
        }
        Ok(mutants)
    }

    /// The role of a new mutant. A fault in a whole layer is the same whichever role it was
    /// `drawn_for`, so such faults go to the roles in turn.
    fn next_role(&mut self, drawn_for: Role) -> Role {
        self.drawn += 1;
        if self.scope == Scope::Layer {
            ROLES[self.drawn % ROLES.len()]
        } else {
            drawn_for
        }
    }

    /// One mutant's edits: one in each of the `splits` that the operator fits.
    fn edits(
        &mut self,
        splits: &[SplitSite],
        role: Role,
        strength: Strength,
        random: &mut Random,
    ) -> Result<Vec<Edit>> {
        let counts = spread_neurons(splits, random);
        let mut edits = Vec::new();
        for (split, neurons_to_change) in splits.iter().zip(counts) {
            let units = split.units_of(role);
            if units.is_empty() || (self.scope == Scope::Neurons && neurons_to_change == 0) {
                continue;
            }
            let mut draw = Draw {
                graph: self.graph,
                site: split.site,
                scope: self.scope,
                role,
                units,
                neurons_to_change,
                strength,
                random: RefCell::new(&mut *random),
            };
            let drawn = draw
                .check_site()
                .and_then(|()| self.operator.draw(&mut draw));
            match drawn {
                Ok(fault) => edits.push(self.checked(fault, split.site)?),
                Err(misfit) => self.note(misfit, draw.is_last_layer()),
            }
        }
        Ok(edits)
    }

    /// Operators can come from anywhere, so a fault is checked before it is run or stored.
    fn checked(&self, Fault(edit): Fault, site: &Site) -> Result<Edit> {
        if edit.is_finite() {
            return Ok(edit);
        }
        Err(Error::Input(format!(
            "the operator {} gave {} a weight or a factor that is not finite",
            self.operator.id(),
            site.id()
        )))
    }

    /// Keeps the latest reason, except that the last layer does not replace one about the hidden
    /// layers: it fits few operators, and its reason says the least about the model.
    fn note(&mut self, misfit: Misfit, is_last_layer: bool) {
        if !(is_last_layer && self.misfit.is_about_hidden_layers) {
            self.misfit = misfit;
        }
    }
}

/// For each site, how many of one mutant's neurons are in it. Larger sites get more.
fn spread_neurons(splits: &[SplitSite], random: &mut Random) -> Vec<usize> {
    let units: usize = splits.iter().map(|split| split.site.units()).sum();
    let total = units.max(1);
    let wanted = (units as f32 * NEURON_SHARE).round() as usize;
    let mut counts = vec![0; splits.len()];
    for _ in 0..wanted.clamp(1, total) {
        let mut unit = random.random_range(0..total);
        for (split, count) in splits.iter().zip(&mut counts) {
            if unit < split.site.units() {
                *count += 1;
                break;
            }
            unit -= split.site.units();
        }
    }
    counts
}
