//! The instances that give verdicts, and those that stand in for a mutant as placebos.

use std::ops::Range;

use rand::seq::SliceRandom;

use super::Instances;
use super::program::Program;
use super::roles::Roles;
use crate::Result;
use crate::family::context::Context;
use crate::model::{Graph, Model};
use crate::search::Panel;
use crate::seeding::Random;
use crate::subject::Tests;

/// Instances that give verdicts. Their graphs cannot be taken out, so no search can be handed them.
pub struct Judges(Vec<Option<Graph>>);

/// The spare healthy instances. Each placebo draws its guides, screens and judges from them.
pub struct Spares {
    graphs: Vec<Option<Graph>>,
    roles: Roles,
}

impl Instances<'_> {
    /// All judges of `program`.
    pub fn judges(&self, program: &Program) -> Result<Judges> {
        self.some_judges(program, self.roles.judges.clone())
    }

    /// Those with these `numbers`, which must be among the judges' ones.
    pub(in crate::family) fn some_judges(
        &self,
        program: &Program,
        numbers: Range<usize>,
    ) -> Result<Judges> {
        self.graphs(program, numbers).map(Judges)
    }

    /// The judges of `program` as models, for writing to files once the run is over.
    pub fn judges_for_export(&self, program: &Program) -> Result<Vec<Option<Model>>> {
        self.models(program, &Vec::from_iter(self.roles.judges.clone()))
    }

    /// The same for its guides.
    pub fn guides_for_export(&self, program: &Program) -> Result<Vec<Option<Model>>> {
        self.models(program, &Vec::from_iter(self.roles.guides.clone()))
    }

    pub(in crate::family) fn spares(&self) -> Result<Spares> {
        Ok(Spares {
            graphs: self.graphs(&Program::Healthy, self.roles.spare.clone())?,
            roles: self.roles.clone(),
        })
    }
}

impl Judges {
    /// For each judge, whether it is right on each test. One whose training diverged never is.
    pub fn answers(&self, context: &Context, tests: Tests) -> Result<Vec<Vec<bool>>> {
        let converged: Vec<Graph> = self.0.iter().flatten().cloned().collect();
        let mut answers = context.answers(&converged, tests)?;
        for (position, judge) in self.0.iter().enumerate() {
            if judge.is_none() {
                answers.insert(position, vec![false; tests.len()]);
            }
        }
        Ok(answers)
    }

    pub fn diverged_count(&self) -> usize {
        self.0.iter().filter(|judge| judge.is_none()).count()
    }
}

impl Spares {
    /// The panel and the judges of one placebo, which have no instance in common.
    pub fn draw_placebo(&mut self, random: &mut Random) -> (Panel, Judges) {
        self.graphs.shuffle(random);
        let (judges, others) = self.graphs.split_at(self.roles.judges.len());
        let mut converged = others.iter().flatten().cloned();
        let panel = Panel {
            guides: converged.by_ref().take(self.roles.guides.len()).collect(),
            screens: converged.take(self.roles.screens.len()).collect(),
        };
        (panel, Judges(judges.to_vec()))
    }
}
