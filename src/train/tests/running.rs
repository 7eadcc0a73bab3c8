//! The cache, progress and interruption.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{colours, recipe, train};
use crate::Error;
use crate::engine::Engine;
use crate::train::{Job, Trainer};

fn jobs() -> Vec<Job> {
    let data = colours([10; 3]);
    (0..5)
        .map(|seed| Job::new(recipe(&[]), &data, seed))
        .collect()
}

#[test]
fn resumed_run_matches_uninterrupted_run() {
    let (folder, jobs) = (tempfile::tempdir().unwrap(), jobs());
    let trainer = Trainer::built_in(&Engine::Cpu, Some(folder.path())).unwrap();
    let one_thread = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .unwrap();
    assert!(matches!(
        one_thread.install(|| trainer.run(&jobs, &|done| done < 2)),
        Err(Error::Interrupted)
    ));
    assert_eq!(
        jobs.iter()
            .map(|job| trainer.is_cached(job))
            .collect::<Vec<_>>(),
        [true, true, false, false, false]
    );

    let first_report = AtomicUsize::new(usize::MAX);
    let resumed = trainer
        .run(&jobs, &|done| {
            first_report.fetch_min(done, Ordering::Relaxed) > 0
        })
        .unwrap();
    assert_eq!(first_report.into_inner(), 2);
    assert_eq!(resumed, train(&Engine::Cpu, &jobs));
    assert_eq!(
        trainer.run(&jobs, &|_| false).unwrap(),
        resumed,
        "nothing is left to interrupt"
    );
}

#[test]
fn a_damaged_entry_is_trained_again() {
    let (folder, jobs) = (tempfile::tempdir().unwrap(), &jobs()[..1]);
    let trainer = Trainer::built_in(&Engine::Cpu, Some(folder.path())).unwrap();
    let expected = trainer.run(jobs, &|_| true).unwrap();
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
    assert_eq!(trainer.run(jobs, &|_| true).unwrap(), expected);
    assert_eq!(std::fs::read(file).unwrap(), whole);
}

#[test]
fn repeated_jobs_each_get_their_outcome() {
    let jobs = jobs();
    let outcomes = train(
        &Engine::Cpu,
        &[jobs[0].clone(), jobs[1].clone(), jobs[0].clone()],
    );
    assert!(outcomes[0] == outcomes[2] && outcomes[0] != outcomes[1]);
}

#[test]
fn a_jobs_digest_follows_its_content() {
    let job = jobs().remove(0);
    assert_eq!(job.digest(), jobs()[0].digest());
    let others = [
        Job {
            seed: 1,
            ..job.clone()
        },
        Job::new(recipe(&["epochs = 3"]), &job.data, 0),
        Job::new(recipe(&[]), &colours([10, 10, 11]), 0),
        Job::new(
            recipe(&[]),
            &job.data.with_examples(job.data.examples()[1..].to_vec()),
            0,
        ),
        Job::new(
            recipe(&[]).with_architecture(&job.untrained().unwrap()),
            &job.data,
            0,
        ),
        job,
    ];
    assert_eq!(
        others.iter().map(Job::digest).collect::<HashSet<_>>().len(),
        others.len()
    );
}

#[test]
fn an_estimate_trains_nothing_into_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    let trainer = Trainer::built_in(&Engine::Cpu, Some(folder.path())).unwrap();
    assert!(
        trainer
            .seconds_per_job(&jobs()[0])
            .unwrap()
            .is_some_and(f64::is_finite)
    );
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_file_is_refused_as_a_cache() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(
        Trainer::built_in(&Engine::Cpu, Some(file.path()))
            .err()
            .unwrap()
            .to_string()
            .contains("--cache")
    );
}
