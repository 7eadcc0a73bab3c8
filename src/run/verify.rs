//! The release gate: a run's tests against the next model.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mutaug_datasets::Dataset;

use super::context::digest;
use super::inputs;
use super::instances::onnx_files;
use super::settings::{Settings, required};
use super::stored::{Expectations, failures};
use crate::model::Graph;
use crate::observer::{Muted, Observer};
use crate::report::{FailedTest, Family, Report, Resemblance, TestGroup, Verification};
use crate::score::intervals::most_failures;
use crate::score::{Subject, Tests, mean};
use crate::{Error, Result, mutate};

/// The chance that a healthy retraining fails the gate, which the groups of tests share.
const RISK: f64 = 0.05;
const FEWEST_HEALTHY: usize = 3;
const RESEMBLANCES: usize = 3;

/// Runs the tests of the finished `run` against `settings.model`. The settings may name `healthy`
/// models; wherever else they say nothing, the run's own apply. The run's model need not be at hand.
pub fn verify(run: &Path, settings: &Settings, observer: &dyn Observer) -> Result<Verification> {
    let (report, mut expected) = (Report::read(run)?, Expectations::read(run)?);
    let (model, healthy) = (required(&settings.model, "model")?, settings.healthy.as_deref());
    let settings = &settings.or(&tests_of(run, &report)?)?;
    settings.on_threads(|| {
        let (subject, tests) = inputs::open(settings)?;
        observer.note(&format!("Device: {} ({})", subject.engine.backend(), subject.engine.name()));
        if tests.len() != report.tests.original + report.images.len() {
            return Err(Error::file(required(&settings.tests, "tests")?, "this set has changed since the run"));
        }
        if let Some(folder) = healthy {
            expected.healthy = healthy_failures(settings, &subject, &tests, folder, &expected.guides, observer)?;
        }
        observer.stage("Running the model", 0);
        let failed: BTreeSet<usize> =
            failures_of(&subject, &subject.model.graph, &tests, observer)?.into_iter().collect();
        let groups = judge(&report, &expected, &failed);
        let passed = groups.iter().all(TestGroup::passed);
        let failure = |&test: &usize| FailedTest {
            test,
            label: crate::report::label_value(tests.labels()[test]),
            file: test.checked_sub(report.tests.original).map(|image| report.images[image].file.clone()),
        };
        Ok(Verification {
            passed,
            model: model.display().to_string(),
            healthy_models: if expected.healthy.len() < FEWEST_HEALTHY { 0 } else { expected.healthy.len() },
            groups,
            failures: failed.iter().filter(|test| expected.failed.binary_search(test).is_err()).map(failure).collect(),
            resembles: if passed { Vec::new() } else { resemblances(&report, &failed) },
        })
    })
}

/// The settings that read the run's final set, and no others: the next model may be tested on another machine.
fn tests_of(run: &Path, report: &Report) -> Result<Settings> {
    let (recipe, train, train_command, healthy, seeds, device, threads) = Default::default();
    let own = Settings::of_run(run)?;
    let labels = own.labels.clone().filter(|_| report.search.is_none());
    let tests = Some(run.join(&report.tests.path));
    Ok(Settings { tests, labels, recipe, train, train_command, healthy, seeds, device, threads, ..own })
}

fn failures_of(subject: &Subject, graph: &Graph, tests: &Dataset, observer: &dyn Observer) -> Result<Vec<usize>> {
    Ok(failures(&subject.answers(std::slice::from_ref(graph), Tests::Set(tests), &Muted(observer))?.concat()))
}

/// The images were made to suit the `guides`, which would therefore understate the spread.
fn healthy_failures(
    settings: &Settings,
    subject: &Subject,
    tests: &Dataset,
    folder: &Path,
    guides: &[String],
    observer: &dyn Observer,
) -> Result<Vec<Vec<usize>>> {
    let (files, mut all) = (onnx_files(folder)?, Vec::new());
    let mut seen: BTreeSet<String> = guides.iter().cloned().chain([digest(&subject.model.graph)]).collect();
    observer.stage("Running healthy models", files.len() as u64);
    for file in &files {
        let graph = inputs::open_instance(settings, subject, file)?.graph;
        if seen.insert(digest(&graph)) {
            all.push(failures_of(subject, &graph, tests, observer)?);
        }
        observer.advance(1);
    }
    let unfit = "those that guided the search, copies, and the new model itself are left out";
    if all.len() < FEWEST_HEALTHY {
        let cause =
            format!("a spread takes at least {FEWEST_HEALTHY} healthy models, and it has {}; {unfit}", all.len());
        return Err(Error::file(folder, cause));
    }
    if all.len() < files.len() {
        observer.note(&format!("Using {} of the {} healthy models: {unfit}.", all.len(), files.len()));
    }
    Ok(all)
}

fn judge(report: &Report, expected: &Expectations, failed: &BTreeSet<usize>) -> Vec<TestGroup> {
    let original = report.tests.original;
    let mut groups = vec![("original".to_owned(), Vec::from_iter(0..original))];
    if !report.images.is_empty() {
        groups.push(("generated".into(), Vec::from_iter(original..original + report.images.len())));
    }
    let has_spread = expected.healthy.len() >= FEWEST_HEALTHY;
    // A fault that shows on one operator's images would be lost in the spread over all of them.
    let mut parts: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (nth, image) in report.images.iter().enumerate().filter(|_| has_spread) {
        let target = report.of(Family::PreTraining).find(|mutant| Some(&mutant.id) == image.target.as_ref());
        target.inspect(|target| parts.entry(&target.operator).or_default().push(original + nth));
    }
    parts.retain(|_, tests| tests.len() < report.images.len());
    // The two whole groups get a share of the risk each, and the parts one between them.
    let (wholes, share) = (groups.len(), RISK / (groups.len() + parts.len().min(1)) as f64);
    let part_share = share / parts.len().max(1) as f64;
    groups.extend(parts.into_iter().map(|(operator, tests)| (format!("generated for {operator}"), tests)));

    let group = |(nth, (name, tests)): (usize, (String, Vec<usize>))| {
        let is_inside = |test: &&usize| tests.binary_search(test).is_ok();
        let healthy: Vec<usize> = expected
            .healthy
            .iter()
            .filter(|_| has_spread)
            .map(|failed| failed.iter().filter(is_inside).count())
            .collect();
        let counts = |test: &&usize| {
            has_spread
                || [&expected.failed, &expected.borderline].iter().all(|tests| tests.binary_search(test).is_err())
        };
        TestGroup {
            name,
            tests: tests.len(),
            failed: failed.iter().filter(is_inside).filter(counts).count(),
            allowed: most_failures(&healthy, if nth < wholes { share } else { part_share }).unwrap_or(0),
            healthy_mean: mean(healthy.iter().map(|&count| count as f64)),
        }
    };
    groups.into_iter().enumerate().map(group).collect()
}

/// For the operators whose mutants fail most like the new model, the closest mutant of each.
fn resemblances(report: &Report, failed: &BTreeSet<usize>) -> Vec<Resemblance> {
    let (mut own, mut shared) = (vec![0usize; report.mutants.len()], vec![0usize; report.mutants.len()]);
    for (nth, image) in report.images.iter().enumerate() {
        for &mutant in image.kills.iter().filter(|&&mutant| mutant < report.mutants.len()) {
            own[mutant] += 1;
            shared[mutant] += usize::from(failed.contains(&(report.tests.original + nth)));
        }
    }
    let failed = failed.range(report.tests.original..).count();
    let resemblance = |at: usize| {
        let mutant = &report.mutants[at];
        let summary = if mutant.family == Family::PostTraining { mutate::post::summary } else { mutate::pre::summary };
        let overlap = shared[at] as f64 / (own[at] + failed - shared[at]) as f64;
        Resemblance {
            operator: mutant.operator.clone(),
            fault: summary(&mutant.operator).into(),
            mutant: mutant.id.clone(),
            overlap,
        }
    };
    let mut all: Vec<Resemblance> = (0..own.len()).filter(|&at| shared[at] > 0).map(resemblance).collect();
    all.sort_by(|a, b| b.overlap.total_cmp(&a.overlap));
    let mut seen = BTreeSet::new();
    all.into_iter().filter(|found| seen.insert(found.operator.clone())).take(RESEMBLANCES).collect()
}
