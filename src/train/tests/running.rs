//! The cache, progress and interruption.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::fixtures::{colours, on_threads, recipe, train};
use crate::Error;
use crate::engine::Engine;
use crate::train::{Job, Trainer};

fn job(seed: u64) -> Job {
    Job::new(recipe(&[]), &colours([10; 3]), seed)
}

#[test]
fn resumed_run_matches_uninterrupted_run() {
    let folder = tempfile::tempdir().unwrap();
    let trainer = Trainer::built_in(&Engine::cpu(), Some(folder.path())).unwrap();
    let jobs: Vec<Job> = (0..5).map(job).collect();

    let interrupted = on_threads(1, || trainer.run(&jobs, &|done| done < 2));
    assert!(matches!(interrupted, Err(Error::Interrupted)));
    let cached: Vec<bool> = jobs.iter().map(|job| trainer.is_cached(job)).collect();
    assert_eq!(cached, [true, true, false, false, false]);

    let lowest_progress = AtomicUsize::new(usize::MAX);
    let resumed = trainer
        .run(&jobs, &|done| {
            lowest_progress.fetch_min(done, Ordering::Relaxed);
            true
        })
        .unwrap();
    assert_eq!(lowest_progress.into_inner(), 2);
    assert_eq!(resumed, train(&Engine::cpu(), &jobs));
    assert_eq!(
        trainer.run(&jobs, &|_| false).unwrap(),
        resumed,
        "nothing is left to interrupt"
    );
}

#[test]
fn a_damaged_entry_is_trained_again() {
    let folder = tempfile::tempdir().unwrap();
    let trainer = Trainer::built_in(&Engine::cpu(), Some(folder.path())).unwrap();
    let jobs = [job(0)];
    let expected = trainer.run(&jobs, &|_| true).unwrap();
    let files: Vec<_> = std::fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let [file] = &files[..] else {
        panic!("{files:?}")
    };
    let whole = std::fs::read(file).unwrap();
    std::fs::write(file, &whole[..100]).unwrap();
    assert!(!trainer.is_cached(&jobs[0]));
    assert_eq!(trainer.run(&jobs, &|_| true).unwrap(), expected);
    assert_eq!(std::fs::read(file).unwrap(), whole);
}

#[test]
fn repeated_jobs_each_get_their_outcome() {
    let outcomes = train(&Engine::cpu(), &[job(0), job(1), job(0)]);
    assert_eq!(outcomes[0], outcomes[2]);
    assert_ne!(outcomes[0], outcomes[1]);
}

#[test]
fn a_jobs_digest_follows_its_content() {
    assert_eq!(job(0).digest(), job(0).digest());

    let base = job(0);
    let fewer_examples = base.data.with_examples(base.data.examples()[1..].to_vec());
    let imported = recipe(&[])
        .with_architecture(&base.untrained().unwrap())
        .unwrap();
    let jobs = [
        job(1),
        Job::new(recipe(&["epochs = 3"]), &base.data, 0),
        Job::new(recipe(&[]), &colours([10, 10, 11]), 0),
        Job::new(recipe(&[]), &fewer_examples, 0),
        Job::new(imported, &base.data, 0),
        base,
    ];
    let digests: HashSet<_> = jobs.iter().map(Job::digest).collect();
    assert_eq!(digests.len(), jobs.len());
}

#[test]
fn an_estimate_trains_nothing_into_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    let trainer = Trainer::built_in(&Engine::cpu(), Some(folder.path())).unwrap();
    let seconds = trainer.seconds_per_job(&job(0), &|| true).unwrap();
    assert!(seconds.is_some_and(f64::is_finite));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_file_is_refused_as_a_cache() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Trainer::built_in(&Engine::cpu(), Some(file.path()))
        .err()
        .unwrap();
    assert!(error.to_string().contains("--cache"), "{error}");
    let source = std::error::Error::source(&error).unwrap();
    assert!(source.is::<std::io::Error>(), "{source:?}");
}
