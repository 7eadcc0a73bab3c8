//! Held-out mutants must have no say in the search, and scoring must resume.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use mutaug_datasets::sample;

use super::*;
use crate::memo::Memo;
use crate::open;
use crate::{Device, Observer, Scoring, Settings, Silent};

const EXACT: Method = Method {
    order: None,
    scoring: Scoring::Exact,
    kill_margin: 0.0,
    probes: &[],
    fewest_probed: 0,
};

/// LeNet-5 and a few digits, in `folder`.
fn settings_in(folder: &Path) -> Settings {
    let model = folder.join("model.onnx");
    let tests = folder.join("tests.npz");
    std::fs::write(&model, sample::LENET5).unwrap();
    let digits = sample::mnist().subset(&Vec::from_iter(0..16));
    digits.save(&tests, None).unwrap();
    let mut settings = Settings::new(model, tests, "unused");
    settings.device = Some(Device::Cpu);
    settings
}

/// Asks to stop once a stage has made this many steps.
struct StopsAfter {
    steps: u64,
    done: AtomicU64,
    /// It is asked before each batch.
    asked: AtomicU64,
}

impl Observer for StopsAfter {
    fn advance(&self, steps: u64) {
        self.done.fetch_add(steps, Ordering::Relaxed);
    }

    fn should_stop(&self) -> bool {
        self.asked.fetch_add(1, Ordering::Relaxed);
        self.done.load(Ordering::Relaxed) >= self.steps
    }
}

#[test]
fn interrupted_scoring_runs_only_the_groups_that_it_had_not_finished() {
    let folder = tempfile::tempdir().unwrap();
    let mut settings = settings_in(folder.path());
    settings.draws = Some(16);
    settings.threads = Some(1);
    let options = open::options(&settings).unwrap();
    let score = |memo: &Memo, steps: u64| {
        let observer = StopsAfter {
            steps,
            done: 0.into(),
            asked: 0.into(),
        };
        let rows = options.on_threads(|| {
            let context = open::context(&options, open::Load::Run, &observer)?;
            let drawn = Drawn::post_training(
                &context,
                &open::families(&options, &[])?.post_training.unwrap(),
            )?;
            let family = drawn.score(&context, EXACT, memo)?;
            Ok(Vec::from_iter(
                family.mutants.into_iter().map(|scored| scored.row),
            ))
        });
        (rows.ok(), observer.asked.into_inner())
    };
    let (whole, batches) = score(&Memo::default(), u64::MAX);
    let memo = Memo::new(folder.path().join("memo"), b"");
    assert_eq!(score(&memo, 1000).0, None);
    let (resumed, batches_left) = score(&memo, u64::MAX);
    assert!(whole.is_some());
    assert_eq!(resumed, whole);
    assert_eq!(batches_left, batches - 1);
}

#[test]
fn held_out_mutants_have_no_say_in_the_number_of_images_that_a_time_limit_allows() {
    let folder = tempfile::tempdir().unwrap();
    let mut settings = settings_in(folder.path());
    settings.max_mutants = Some(40);
    let options = open::options(&settings).unwrap();
    let context = open::context(&options, open::Load::Run, &Silent).unwrap();
    let family_options = open::families(&options, &[])
        .unwrap()
        .post_training
        .unwrap();
    let mut family = Drawn::post_training(&context, &family_options)
        .unwrap()
        .score(&context, EXACT, &Memo::default())
        .unwrap();
    family.seconds_per_pair = 1e-4;
    assert!(family.with_role(Role::HeldOut).count() > 0);

    let budget = affordable_images(&family, 60.0);
    assert!(affordable_images(&family, 30.0) < budget, "the limit binds");
    for verdict in [Verdict::Killed, Verdict::Survived, Verdict::Trivial] {
        for scored in &mut family.mutants {
            if scored.mutant.role == Role::HeldOut {
                scored.verdict = verdict;
            }
        }
        assert_eq!(affordable_images(&family, 60.0), budget);
    }
    family
        .mutants
        .retain(|scored| scored.mutant.role != Role::HeldOut);
    assert_eq!(affordable_images(&family, 60.0), budget);
}
