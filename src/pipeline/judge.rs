//! Scores images from elsewhere as a finished run has scored its own.

use std::collections::HashMap;

use super::evaluate::{judge, mark_panel, score_baselines};
use super::generate::search_report;
use super::plan::Purpose;
use super::prepare::PreparedRun;
use crate::config::Options;
use crate::family::{Context, KillRule, MutantReport, Outcomes, SearchSetup, targets_of};
use crate::memo::Memo;
use crate::report::{GateScores, ImageReport, Report, Scores, rescore};
use crate::search::GeneratedTest;
use crate::store::{StoredImages, StoredRun, read_mutants};
use crate::{Error, Result, open};

/// A finished run with its mutants, their verdicts and its kill margin as they were.
pub struct FrozenRun<'a> {
    run: PreparedRun<'a>,
    report: &'a Report,
    mutants: HashMap<&'a str, &'a MutantReport>,
}

impl<'a> FrozenRun<'a> {
    pub fn new(
        stored: &'a StoredRun,
        images: Option<&StoredImages>,
        options: &'a Options,
        context: &'a Context,
    ) -> Result<Self> {
        let report = &stored.report;
        let purpose = Purpose::Judge {
            images,
            mutants: read_mutants(&stored.folder)?,
            rule: KillRule::frozen(context, report.placebo_bits, report.kill_margin)?,
        };
        let families = open::families(options, &report.extensions)?;
        let mut run = PreparedRun::new(options, families, context, purpose, Memo::default())?;
        let mutants = HashMap::from_iter(report.mutants.iter().map(|own| (&own.id[..], own)));
        let edited = run.post_training.iter_mut().chain(&mut run.release);
        for scored in edited.flat_map(|family| &mut family.mutants) {
            let own = mutants.get(&scored.mutant.id[..]);
            scored.verdict = own.map_or(scored.verdict, |own| own.before);
        }
        Ok(Self {
            run,
            report,
            mutants,
        })
    }

    /// It has the gate.
    pub fn setup(&self) -> Result<&SearchSetup<'a>> {
        let setup = self.run.search_setup.as_ref();
        setup.ok_or_else(|| Error::Internal("this run has no gate".into()))
    }

    /// The run's report with the `images` in the place of its own, and controls of their number.
    pub fn score(&self, images: &[GeneratedTest]) -> Result<Report> {
        let run = &self.run;
        let names = Vec::from_iter((0..images.len()).map(|nth| nth.to_string()));
        let reports = names.iter().zip(images);
        let mut report = Report {
            images: reports
                .map(|(name, test)| ImageReport::new(name.clone(), test))
                .collect(),
            search: Some(search_report(
                self.setup()?,
                Default::default(),
                images.len(),
            )),
            scores: Scores::default(),
            mutants: Vec::new(),
            layers: Vec::new(),
            operators: Vec::new(),
            pool: None,
            ..self.report.clone()
        };
        report.tests.generated = images.len();

        let mut targets = Vec::new();
        for family in run.families() {
            targets.extend(targets_of(family)?);
        }
        let mut outcomes = Outcomes::new(names, images.len());
        let mut evaluations = judge(run, images, &targets, &mut outcomes, &mut Vec::new())?;
        // The marks of a run with a pool rest on the pool's images, so others have no score there.
        let has_marks = self.report.pool.is_none() && self.report.harm.is_some();
        let panel = mark_panel(run, |id| {
            self.mutants.get(id)?.estimated_drop.filter(|_| has_marks)
        })?;
        outcomes.marks = Some(panel.with(images)?);
        let mut gate = GateScores::default();
        score_baselines(
            run,
            images.len(),
            &mut evaluations,
            Some((panel, &mut gate)),
        )?;
        report.scores.gate = has_marks.then_some(gate);
        for (family, evaluation) in evaluations {
            report.add_family(family.kind(), evaluation);
        }
        rescore(&mut report, &outcomes, run.options.mutants.kill_test)?;
        if let Some(gate) = &mut report.scores.gate {
            gate.graded_after = None;
        }
        Ok(report)
    }
}
