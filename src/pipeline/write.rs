//! The last step of a run: assemble its report and its files in the staging folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mutaug_datasets::Label;

use super::generated::Generated;
use super::prepare::PreparedRun;
use crate::Result;
use crate::config::{Extension, portable_path};
use crate::family::post_training::PostTraining;
use crate::family::{Context, Family, LayerReport, Outcomes, first_images};
use crate::files::write_staged;
use crate::harm::Reference;
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::{Observer, stage};
use crate::report::{
    self, DeviceReport, ModelReport, PoolReport, Report, Scores, TestsReport, WrongTest,
    classes_before, rescore, tables,
};
use crate::store::{
    Expectations, Identity, RunFolder, names, set_digest, write_config, write_mutants,
    write_outcomes, write_pass_marks, write_reference, write_reports,
};
use crate::subject::{Tests, class_names, kscore2};

/// The results of a run, which each step adds to.
pub struct ReportBuilder {
    identity: Identity,
    pub staging: PathBuf,
    pub report: Report,
    pub expected: Expectations,
    /// Present if the run measures harm.
    pub reference: Option<Reference>,
}

impl ReportBuilder {
    pub fn new(
        run: &PreparedRun,
        identity: Identity,
        extensions: Vec<Extension>,
        staging: PathBuf,
    ) -> Result<Self> {
        let context = run.context;
        let tests_path = portable_path(run.options.tests_path()?, run.options.out_path()?)?;
        let expected = expectations(run)?;
        let errors = expected
            .photos
            .as_ref()
            .map(|record| record.errors(context.tests()));
        let report = Report {
            format_version: report::FORMAT_VERSION,
            identity: identity.digest(),
            device: DeviceReport::of(&context.subject().engine),
            model: ModelReport::of(run.options, context, identity.model.clone())?,
            tests: TestsReport {
                original: context.tests().len(),
                generated: 0,
                path: tests_path,
                sufficient: None,
                wrong: WrongTest::all_in(context),
                errors: errors.unwrap_or_default(),
            },
            kill_margin: run.rule.margin,
            placebo_bits: run.rule.rounding.bits,
            scores: Scores::default(),
            findings: Vec::new(),
            scoring: run.scoring_report(),
            harm: None,
            pool: context.pool.as_ref().map(PoolReport::of),
            carried: None,
            search: None,
            mutants: Vec::new(),
            images: Vec::new(),
            classes: Vec::new(),
            untested_classes: context.untested_classes(),
            untested_class_names: class_names(&context.untested_classes(), context.tests()),
            layers: Vec::new(),
            operators: Vec::new(),
            not_applicable: Vec::new(),
            notes: Vec::new(),
            timings: Vec::new(),
            trained: 0,
            extensions,
        };
        Ok(Self {
            identity,
            staging,
            report,
            expected,
            reference: None,
        })
    }

    /// Scores the `images` from their `outcomes`, writes the remaining files, and returns the
    /// report.
    pub fn finish(
        mut self,
        run: &PreparedRun,
        generated: &Generated,
        outcomes: &Outcomes,
        config: &str,
        folder: &RunFolder,
    ) -> Result<Report> {
        let log = &run.context.log;
        self.report.classes = classes_before(run.context, &self.report);
        for note in rescore(&mut self.report, outcomes, run.options.mutants.kill_test)? {
            log.note(&note);
        }
        self.expected.set_failures(&self.report, outcomes)?;

        log.stage(stage::WRITING, 0);
        let mut mutants = Vec::new();
        if let Some(family) = &run.post_training {
            self.write_matrix(run.context, family)?;
            self.write_step_scores(run, family)?;
        }
        for family in run.edited_families() {
            mutants.extend(family.mutants.iter().map(|scored| scored.mutant.clone()));
        }
        self.describe_faults(&mutants);
        if let Some(record) = &mut self.expected.photos {
            record.add_images(run.context, generated.judged())?;
            record.add_exposures(run.context, &self.report, &generated.accepted, &mutants)?;
            record.describe_images(&mut self.report);
        }
        let staging = &self.staging;
        write_mutants(staging, mutants)?;
        if let Some(set) = &generated.set {
            write_outcomes(staging, outcomes)?;
            let inputs = &run.context.inputs;
            write_pass_marks(
                staging,
                &self.report,
                outcomes,
                &self.expected,
                set,
                inputs,
                run.options,
            )?;
        }
        if let Some(reference) = &self.reference {
            write_reference(staging, reference)?;
        }
        write_config(staging, config, &run.options.settings, folder.root())?;
        self.identity.write(staging)?;
        self.expected.write(staging)?;

        if let Some(instances) = &run.instances {
            self.report.trained = instances.trained_count();
            let training = instances.training();
            if let Some(text) = training.and_then(|training| training.found_recipe.as_ref()) {
                write_staged(&staging.join(names::TRAINING_RECIPE), text.as_bytes())?;
                log.note(
                    "The recipe that matches the model is recipe.toml in the run folder. To change \
                     it, edit a copy and give that as --recipe.",
                );
            }
        }
        if let Some(reason) = run.context.subject().engine.reason_for_cpu() {
            log.note(&format!("Some of the work ran on the CPU, since {reason}."));
        }
        self.report.notes = log.notes();
        self.report.timings = log.timings();
        let inputs = &run.context.inputs;
        write_reports(
            staging,
            &self.report,
            inputs,
            &generated.accepted,
            &generated.rejected,
        )?;
        Ok(self.report)
    }

    fn describe_faults(&mut self, mutants: &[Mutant]) {
        let report = &self.report;
        let mut words = BTreeMap::new();
        for mutant in mutants.iter().filter(|mutant| mutant.role != Role::Placebo) {
            let layer = report.layers.iter().find(|layer| layer.id == mutant.layer);
            let layer = layer.map_or("all layers", LayerReport::title);
            let family = match mutant.is_release_fault() {
                true => Family::Release,
                false => Family::PostTraining,
            };
            let summary = report.fault_of(family, &mutant.operator);
            words.insert(&mutant.id, mutant.in_words(layer, summary));
        }
        for mutant in &mut self.report.mutants {
            mutant.fault = words.remove(&mutant.id);
        }
    }

    /// The outcome matrix, and the original tests ranked by the mutants that they kill.
    fn write_matrix(&mut self, context: &Context, family: &PostTraining) -> Result<()> {
        write_staged(&self.staging.join(names::KILLS), &tables::kills(family)?)?;
        let ranking = tables::ranking(context, family)?;
        self.report.tests.sufficient = Some(ranking.sufficient);
        write_staged(&self.staging.join(names::RANKING), &ranking.table)
    }

    /// KScore2 at each time step of the last recurrent layer, if there are recurrent mutants.
    fn write_step_scores(&self, run: &PreparedRun, family: &PostTraining) -> Result<()> {
        let context = run.context;
        let subject = context.subject();
        let mutants: Vec<&Mutant> = family
            .mutants
            .iter()
            .map(|scored| &scored.mutant)
            .filter(|mutant| mutant.is_recurrent())
            .collect();
        let tests = first_images(context.tests(), run.options.mutants.kscore2_tests);
        let has_one_class = tests.labels().first().and_then(Label::class).is_some();
        if mutants.is_empty() || !has_one_class {
            return Ok(());
        }
        let layers = &subject.model.recurrent;
        let Some(layer) = layers.iter().rfind(|layer| !layer.is_reverse()) else {
            return Ok(());
        };
        let log = &context.log;
        log.stage("Scoring time steps", mutants.len() as u64);
        let scores = kscore2(subject, layer, &mutants, Tests::Set(&tests), log)?;
        write_staged(
            &self.staging.join(names::KSCORE2),
            &tables::kscore2(&scores)?,
        )
    }
}

/// What the model does on the original tests. The set's digest is replaced if images are added.
fn expectations(run: &PreparedRun) -> Result<Expectations> {
    let mut expected = Expectations::of(run.context, run.rule.rounding.noise);
    expected.set = Some(set_digest(run.context.tests())?);
    for graph in run.healthy.guides.iter().chain(&run.healthy.screens) {
        expected.add_guide(graph);
    }
    Ok(expected)
}
