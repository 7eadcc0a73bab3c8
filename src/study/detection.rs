//! Which test sets catch faults that no operator made.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Purpose as SetPurpose};
use rand::seq::SliceRandom;
use serde_json::json;

use super::chart::{Bar, Bars};
use super::context::read_graphs;
use super::findings::{Findings, SUMMARY, Table};
use super::folder::{StudyFolder, check_outside};
use crate::config::{ExtensionKind, FamilyOptions, Options, Settings, required};
use crate::family::instances::{Program, check_healthy, given_programs, onnx_files};
use crate::family::{Baselines, Context};
use crate::observer::Observer;
use crate::open;
use crate::open::check_labels;
use crate::pipeline::{PreparedRun, Purpose};
use crate::report::Report;
use crate::search::{GeneratedTest, as_tests};
use crate::seeding::generator;
use crate::stats::{KillTest, share, wilson};
use crate::store::StoredRun;
use crate::subject::Tests;
use crate::{Error, Result};

const NAME: &str = "detection";
/// The set that the study is about. The others are its controls.
const ENLARGED: &str = "enlarged";
/// False alarms are counted by splitting the healthy instances in two, and each half needs a
/// spread.
const MIN_HEALTHY: usize = 4;
/// That many random splits give a false-alarm rate to about two points.
const SPLITS: usize = 200;

/// A name, and the images that it stands for.
type TestSet = (&'static str, Images);

enum Images {
    OriginalsWith(Vec<GeneratedTest>),
    Whole(Dataset),
}

/// For each test set, the accuracy of each instance of one program.
type Accuracies = Vec<Vec<f64>>;

/// Applies the statistical kill to each folder of faulty instances in `faults`, against the fixed
/// program's instances in `settings.healthy`. It does so on the original tests of the finished
/// `run`, on those with as many random or boundary images, on the enlarged set, and on the
/// `reference` set if there is one.
pub fn detection(
    run: &Path,
    settings: &Settings,
    faults: &Path,
    reference: Option<&Path>,
    observer: &dyn Observer,
) -> Result<Findings> {
    let healthy_folder = required(&settings.healthy, "healthy")?;
    let out = required(&settings.out, "out")?;
    for input in [faults].into_iter().chain(reference) {
        check_outside(input, out)?;
    }
    let stored = StoredRun::open(run)?;
    let report = &stored.report;
    let faults = given_programs(faults)?;
    let healthy = onnx_files(healthy_folder)?;
    if report.search.is_none() {
        return Err(Error::file(
            run,
            "this run only scored, so it has no enlarged set",
        ));
    }
    if healthy.len() < MIN_HEALTHY {
        let cause = format!("counting false alarms takes at least {MIN_HEALTHY} healthy instances");
        return Err(Error::file(healthy_folder, cause));
    }

    let of_run = open::options(&Settings {
        device: settings.device,
        threads: settings.threads,
        time_limit: None,
        ..stored.settings.clone()
    })?;
    let of_study = open::options(&Settings {
        out: Some(out.into()),
        kill_test: settings.kill_test,
        ..of_run.settings.clone()
    })?;
    of_run.on_threads(|| {
        let context = open::context_unchecked(&of_run, open::Load::Run, observer)?;
        stored.require_unchanged(&of_run, &context.inputs)?;
        check_healthy(&context, &healthy)?;
        let folder = StudyFolder::claim(&of_study, NAME)?;

        let baselines = baselines_of_run(&of_run, &context, &folder, report)?;
        let first_draw = baselines.random.into_iter().next().unwrap_or_default();
        let classes = context.subject().classes();
        let reading = of_run.reading.like(context.tests());
        let enlarged = Dataset::open(
            &run.join(&report.tests.path),
            &reading.of_any_set(SetPurpose::Any, classes),
        )?;
        check_labels(context.subject(), &enlarged)?;
        let mut sets = vec![
            ("original", Images::OriginalsWith(Vec::new())),
            ("random", Images::OriginalsWith(first_draw)),
            ("boundary", Images::OriginalsWith(baselines.boundary)),
            (ENLARGED, Images::Whole(enlarged)),
        ];
        if let Some(path) = reference {
            let set = Dataset::open(path, &reading.of_any_set(SetPurpose::Tests, classes))?;
            check_labels(context.subject(), &set)?;
            sets.push(("reference", Images::Whole(set)));
        }

        observer.stage("Running instances", 1 + faults.len() as u64);
        let healthy = accuracies(&context, &sets, &healthy)?;
        let mut faulty = Vec::new();
        for fault in &faults {
            faulty.push((fault, accuracies(&context, &sets, fault.files())?));
        }
        write_findings(
            &folder,
            of_study.mutants.kill_test,
            &sets,
            &healthy,
            &faulty,
        )
    })
}

/// The baselines as the run made them. The faults have no part in that.
fn baselines_of_run(
    options: &Options,
    context: &Context,
    folder: &StudyFolder,
    report: &Report,
) -> Result<Baselines> {
    for extension in &report.extensions {
        if extension.kind == ExtensionKind::Check {
            let name = extension.in_words();
            context.log.note(&format!(
                "The baselines are made without {name}, which the run used."
            ));
        }
    }
    let memo = folder.memo(options, context)?;
    let no_mutants = FamilyOptions::default();
    let mut run = PreparedRun::new(options, no_mutants, context, Purpose::Search, memo)?;
    if let (Some(setup), Some(search)) = (&mut run.search_setup, &report.search) {
        setup.basis = search.basis();
        setup.bounds = options.search.transforms.bounds(search.profile);
    }
    run.baselines(report.images.len())
}

fn accuracies(context: &Context, sets: &[TestSet], files: &[PathBuf]) -> Result<Accuracies> {
    let graphs = read_graphs(&context.inputs, files)?;
    let on_originals = context.answers(&graphs, Tests::Set(context.tests()))?;
    let mut accuracies = Vec::new();
    for (_, images) in sets {
        let answers = match images {
            Images::Whole(set) => context.answers(&graphs, Tests::Set(set))?,
            Images::OriginalsWith(images) => {
                let on_images = context.answers(&graphs, Tests::Framed(&as_tests(images)))?;
                let mut answers = on_originals.clone();
                for (answers, on_images) in answers.iter_mut().zip(on_images) {
                    answers.extend(on_images);
                }
                answers
            }
        };
        accuracies.push(answers.into_iter().filter_map(share).collect());
    }
    context.log.advance(1);
    Ok(accuracies)
}

fn write_findings(
    folder: &StudyFolder,
    test: KillTest,
    sets: &[TestSet],
    healthy: &Accuracies,
    faults: &[(&Program, Accuracies)],
) -> Result<Findings> {
    let mut verdicts = Table::new(NAME, ["set", "fault", "detected", "p_value", "effect_size"]);
    let mut summary = Table::new(SUMMARY, ["set", "faults", "detected", "false_alarm_rate"]);
    let mut bars = Vec::new();
    let instances_per_fault = faults.first().map_or(0, |(fault, _)| fault.files().len());
    for (position, &(name, _)) in sets.iter().enumerate() {
        let healthy = &healthy[position];
        let mut detected = 0;
        for (fault, accuracies) in faults {
            let comparison = test.compare(healthy, &accuracies[position]);
            detected += usize::from(comparison.killed());
            verdicts.push(json!([
                name,
                fault.id(),
                comparison.killed(),
                comparison.p_value,
                comparison.effect_size
            ]));
        }
        let false_alarms = false_alarm_rate(test, healthy, instances_per_fault);
        summary.push(json!([name, faults.len(), detected, false_alarms]));
        let value = detected as f64 / faults.len() as f64;
        bars.push(Bar {
            name: name.into(),
            value,
            interval: Some(wilson(value, faults.len())),
            group: usize::from(name != ENLARGED),
        });
    }
    let title = "Faults detected";
    folder.write_plot("detected", Bars { title, bars })?;
    folder.finish(vec![verdicts, summary])
}

/// How often as many `healthy` instances as a fault has are killed against the other healthy ones.
fn false_alarm_rate(test: KillTest, healthy: &[f64], instances_per_fault: usize) -> Option<f64> {
    let mut accuracies = healthy.to_vec();
    let mut random = generator(0, "false alarms");
    let mut alarms = Vec::new();
    for _ in 0..SPLITS {
        accuracies.shuffle(&mut random);
        let (as_fault, rest) = accuracies.split_at(instances_per_fault.min(healthy.len() / 2));
        alarms.push(test.compare(rest, as_fault).killed());
    }
    share(alarms)
}
