//! What is known of a changed model, beside what is known of the old one.

use super::count::Count;
use super::outputs::Outputs;
use crate::subject::Leads;

/// What a version's leads can be trusted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Their sizes.
    Logits,
    /// The order of the classes, since they come from some rising function of the logits.
    Order,
    /// Only which class is first.
    TopClasses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Test,
    Graded,
    Kill,
}

/// One image, as the old model and the changed one see it.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub kind: ProbeKind,
    pub old: &'a Leads,
    pub new: &'a Leads,
}

pub struct Observation<'a> {
    pub pairs: Vec<Pair<'a>>,
    pub evidence: Evidence,
    pub count: Count,
    /// Present if all outputs of both models are known.
    pub outputs: Option<Outputs>,
}

impl Pair<'_> {
    pub fn is_lost(self) -> bool {
        self.old.margin > 0.0 && self.new.margin <= 0.0
    }

    /// The widest lead of the old model that the new one has lost. It is 0 if the answer is kept.
    pub fn lost_lead(self) -> f32 {
        if !self.is_lost() {
            return 0.0;
        }
        let leads = self.old.over_rivals.iter().zip(&self.new.over_rivals);
        // A class that is none of the rivals was further behind than all of them.
        let is_lost_to_other = leads.clone().all(|(_, &new)| new > self.new.margin);
        let lost = leads.filter(|&(_, &new)| new <= 0.0 || is_lost_to_other);
        lost.map(|(&old, _)| old).fold(self.old.margin, f32::max)
    }
}

impl<'a> Observation<'a> {
    pub fn of_kind(&self, kind: ProbeKind) -> impl Iterator<Item = Pair<'a>> + Clone {
        self.pairs
            .iter()
            .copied()
            .filter(move |pair| pair.kind == kind)
    }
}
