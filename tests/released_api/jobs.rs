//! The functions that do the work.

use std::fmt::Debug;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mutaug::report::{Family, TestGroup, Verification};
use mutaug::study::{self, Findings, Samples, Trials};
use mutaug::{
    Check, Filled, Forecast, Layout, Observer, Report, Result, Settings, Shard, Silent, Strategy,
    Trained, Validity,
};
use mutaug_datasets::Dataset;

use super::support::{Folder, TESTS};

/// A program may keep any of these in a variable of the written type.
#[test]
#[allow(clippy::type_complexity)]
fn functions_keep_their_signatures() {
    type Watcher<'a> = &'a dyn Observer;
    let _: fn(&Settings, Watcher) -> Result<Report> = mutaug::augment;
    let _: fn(&Settings, Watcher) -> Result<Report> = mutaug::score;
    let _: fn(&Settings, Watcher) -> Result<Report> = mutaug::demo;
    let _: fn(&Settings, Option<&Path>, Watcher) -> Result<Check> = mutaug::check;
    let _: fn(&Path, &Path, Option<&str>, Watcher) -> Result<usize> = mutaug::export;
    let _: fn(&Settings, bool, Shard, Watcher) -> Result<Filled> = mutaug::fill_cache;
    let _: fn(&Settings, bool, Watcher) -> Result<Forecast> = mutaug::forecast;
    let _: fn(&Path, &Path, Watcher) -> Result<Report> = mutaug::review;
    let _: fn(&Path, Watcher) -> Result<Report> = mutaug::undo_review;
    let _: fn(&Settings, Watcher) -> Result<Trained> = mutaug::train;
    let _: fn(&Settings, &Path, Watcher) -> Result<Vec<Validity>> = mutaug::validate;
    let _: fn(&Path, &Settings, Watcher) -> Result<Verification> = mutaug::verify;
    let _: fn(&Settings, usize, Watcher) -> Result<()> = mutaug::weaken;
    let _: fn(&str, usize, &Settings) -> Result<f64> = mutaug::seconds_for;

    let _: fn(&Settings, &Samples, Watcher) -> Result<Findings> = study::balance;
    let _: fn(&Path, &Settings, &Path, Option<&Path>, Watcher) -> Result<Findings> =
        study::detection;
    let _: fn(&Settings, Watcher) -> Result<Findings> = study::leave_one_out;
    let _: fn(&Settings, &Path, Watcher) -> Result<Findings> = study::realism;
    let _: fn(&Settings, &Trials, Watcher) -> Result<Findings> = study::strategies;

    let _: fn(&Path) -> Result<Settings> = Settings::read;
    let _: fn(&Path) -> Result<Settings> = Settings::of_run;
    let _: fn(&Settings, &Settings) -> Result<Settings> = Settings::or;
    let _: fn(&Settings, &Path) -> Result<Dataset> = Settings::open_set;
    let _: fn(&Path) -> Result<Report> = Report::read;
    let _: fn(&Report) -> Option<f64> = Report::judged_score;
    let _: fn(&Verification, Option<&Path>, Option<&Path>) -> Result<()> = Verification::write;
}

#[derive(Default)]
struct Counter {
    stages: AtomicU64,
    steps: AtomicU64,
    notes: AtomicU64,
}

impl Observer for Counter {
    fn stage(&self, _name: &str, _total: u64) {
        self.stages.fetch_add(1, Ordering::Relaxed);
    }

    fn advance(&self, steps: u64) {
        self.steps.fetch_add(steps, Ordering::Relaxed);
    }

    fn note(&self, _message: &str) {
        self.notes.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn an_observer_needs_no_methods_and_hears_of_progress() {
    struct Indifferent;
    impl Observer for Indifferent {}
    assert!(!Indifferent.should_stop());
    implements!([Silent]: Observer + Copy + Debug + Default);

    let counter = Counter::default();
    let report = mutaug::score(&Folder::new().settings("run"), &counter).unwrap();
    assert!(report.search.is_none());
    assert!(counter.stages.into_inner() > 0);
    assert!(counter.steps.into_inner() > 0);
    assert!(counter.notes.into_inner() > 0);
}

#[test]
fn a_run_is_made_reviewed_verified_and_exported() {
    let folder = Folder::new();
    let run = folder.path("run");
    let settings = folder.settings("run");
    let report = mutaug::augment(&settings, &Silent).unwrap();
    assert_eq!(report, Report::read(&run).unwrap());
    assert!(report.judged_score().is_some());
    assert!(report.to_string().contains("held out"));
    assert_eq!(Settings::of_run(&run).unwrap().max_new, Some(2));
    let enlarged = settings.open_set(&run.join(&report.tests.path)).unwrap();
    assert_eq!(enlarged.len(), TESTS + report.images.len());

    let list = folder.write("rejected.txt", &report.images[0].file);
    let reviewed = mutaug::review(&run, &list, &Silent).unwrap();
    assert_eq!(reviewed.images.len(), report.images.len() - 1);
    let restored = mutaug::undo_review(&run, &Silent).unwrap();
    assert_eq!(restored.images.len(), report.images.len());

    let mut next = Settings::default();
    next.model = settings.model.clone();
    next.device = settings.device;
    let verification = mutaug::verify(&run, &next, &Silent).unwrap();
    assert!(verification.passed && verification.groups.iter().all(TestGroup::passed));
    assert!(verification.to_string().starts_with("No regression"));
    let junit = folder.path("junit.xml");
    let markdown = folder.path("summary.md");
    verification.write(Some(&junit), Some(&markdown)).unwrap();
    assert_eq!(text_of(&junit), verification.to_junit());
    assert_eq!(text_of(&markdown), verification.to_markdown());

    let id = &report.mutants[0].id;
    let exported = mutaug::export(&run, &folder.path("mutants"), Some(id), &Silent).unwrap();
    assert_eq!(exported, 1);
    assert!(folder.path("mutants").join(id).join("0.onnx").is_file());
}

fn text_of(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn the_demo_brings_its_own_model_and_tests() {
    let folder = Folder::new();
    let mut settings = folder.settings("demo");
    settings.max_mutants = Some(2);
    settings.max_new = Some(0);
    let report = mutaug::demo(&settings, &Silent).unwrap();
    assert_eq!(report.tests.original, 1000);
}

#[test]
fn the_small_tools_work() {
    let folder = Folder::new();
    let settings = folder.settings("unused");
    let outputs = folder.path("outputs.npy");
    let check = mutaug::check(&settings, Some(&outputs), &Silent).unwrap();
    assert_eq!(check.input_size, [28, 28, 1]);
    assert_eq!(check.layout, Layout::Nchw);
    assert!(check.to_string().contains("100.00% of 100 tests"));
    assert!(outputs.is_file());

    let rows = mutaug::validate(&settings, &folder.path("tests.npz"), &Silent).unwrap();
    assert_eq!(rows.len(), TESTS);
    assert!(rows.iter().any(|row| row.in_distribution));

    let mut training = folder.training("again.onnx");
    training.tests = settings.tests.clone();
    let trained = mutaug::train(&training, &Silent).unwrap();
    assert!(!trained.diverged);
    assert_eq!(trained.accuracy, Some(1.0));

    assert!(mutaug::seconds_for("inference", 1, &settings).unwrap() > 0.0);
    assert!(mutaug::seconds_for("gradients", 1, &settings).unwrap() > 0.0);
    assert!(mutaug::seconds_for("training", 1, &training).unwrap() > 0.0);
}

#[test]
fn a_filled_cache_spares_a_run_its_trainings() {
    let folder = Folder::new();
    let mut settings = folder.settings("run");
    settings.train = Some(folder.path("train.npz"));
    settings.recipe = Some(folder.path("recipe.toml"));
    settings.cache = Some(folder.path("cache"));
    settings.operators = vec!["TRD:50".into()];
    settings.instances = Some(2);

    let forecast = mutaug::forecast(&settings, false, &Silent).unwrap();
    assert!(0 < forecast.trainings && forecast.trainings <= forecast.most_trainings);
    let filled = mutaug::fill_cache(&settings, false, "1/1".parse().unwrap(), &Silent).unwrap();
    assert!(0 < filled.trained && filled.trained <= filled.instances);
    let report = mutaug::score(&settings, &Silent).unwrap();
    assert_eq!(report.trained, 0);
    assert_eq!(report.mutants[0].family, Family::PreTraining);
}

#[test]
fn studies_of_mutants_give_their_tables() {
    let folder = Folder::new();
    let mut samples = Samples::default();
    samples.sample_size = 10;
    samples.repeats = 2;
    let mut settings = folder.settings("balance");
    settings.tests = Some(folder.path("digits.npz"));
    assert_is_of("balance", study::balance(&settings, &samples, &Silent));

    let settings = folder.settings("leave-one-out");
    assert_is_of("leave-one-out", study::leave_one_out(&settings, &Silent));

    let mut trials = Trials::default();
    trials.strategies = vec![Strategy::Gradient];
    trials.search_times = vec![Duration::from_secs(3600)];
    trials.repeats = 1;
    let settings = folder.settings("strategies");
    assert_is_of("strategies", study::strategies(&settings, &trials, &Silent));
}

#[test]
fn studies_of_real_faults_give_their_tables() {
    let folder = Folder::new();
    for seed in 1..=4 {
        let mut healthy = folder.training(&format!("healthy/{seed}.onnx"));
        healthy.seed = Some(seed);
        mutaug::train(&healthy, &Silent).unwrap();
        let mut faulty = folder.training(&format!("faults/little-data/{seed}.onnx"));
        faulty.seed = Some(seed);
        faulty.train_size = Some(100);
        mutaug::train(&faulty, &Silent).unwrap();
    }
    let faults = folder.path("faults");
    let mut settings = folder.settings("realism");
    settings.healthy = Some(folder.path("healthy"));
    assert_is_of("realism", study::realism(&settings, &faults, &Silent));

    mutaug::augment(&folder.settings("run"), &Silent).unwrap();
    let run = folder.path("run");
    let reference = folder.path("digits.npz");
    settings.out = Some(folder.path("detection"));
    let findings = study::detection(&run, &settings, &faults, Some(&reference), &Silent);
    assert_is_of("detection", findings);
}

#[track_caller]
fn assert_is_of(study: &str, findings: Result<Findings>) {
    let findings = findings.unwrap();
    assert_eq!(findings.study, study);
    assert!(findings.tables.contains_key(study));
    assert!(findings.tables.contains_key("summary"));
}
