//! A search strategy from outside the crate:
//! `cargo run --release --no-default-features --example custom_strategy`.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering};

use mutaug::extend::{Attempt, Candidate, SearchStrategy};
use mutaug_datasets::sample;

const STEPS: usize = 40;
/// Parameters range from -1 to 1, so a step covers at most 4% of that.
const MAX_STEP: f32 = 0.08;

static ATTEMPTS: AtomicUsize = AtomicUsize::new(0);

/// Moves every parameter by a random amount against the sign of its gradient.
struct SignDescent;

impl SearchStrategy for SignDescent {
    fn name(&self) -> &str {
        "sign-descent"
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> mutaug::Result<Vec<Candidate<'a>>> {
        ATTEMPTS.fetch_add(1, Ordering::Relaxed);
        let mut current = attempt.starting_points()?;
        let mut best = current.clone();
        let mut lowest_costs = vec![f32::INFINITY; best.len()];
        for _ in 0..STEPS {
            if !attempt.may_continue()? {
                break;
            }
            let gradients = attempt.gradients(&current)?;
            for (candidate, gradient) in current.iter_mut().zip(gradients) {
                for (parameter, slope) in candidate.parameters_mut().zip(gradient) {
                    let step = MAX_STEP * attempt.uniform() * slope.signum();
                    *parameter = (*parameter - step).clamp(-1.0, 1.0);
                }
            }
            for (nth, evaluation) in attempt.evaluate(&current)?.into_iter().enumerate() {
                if evaluation.is_valid && evaluation.cost < lowest_costs[nth] {
                    lowest_costs[nth] = evaluation.cost;
                    best[nth] = current[nth].clone();
                }
            }
        }
        // The run checks these again, and keeps the valid ones that kill a mutant.
        Ok(best)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // A LeNet-5, and a test set so small that many mutants survive it.
    let folder = tempfile::tempdir()?;
    let model = folder.path().join("lenet5.onnx");
    let tests = folder.path().join("tests.npz");
    std::fs::write(&model, sample::LENET5)?;
    sample::mnist()
        .subset(&Vec::from_iter(0..300))
        .save(&tests, None)?;

    let mut settings = mutaug::Settings::new(model, tests, folder.path().join("run"));
    settings.device = Some(mutaug::Device::Cpu);
    settings.max_mutants = Some(40);
    settings.placebos = Some(2);
    settings.max_new = Some(10);
    let report = mutaug::Job::new(settings)
        .strategy(SignDescent)
        .augment(&mutaug::Silent)?;
    println!("{report}");

    let search = report.search.as_ref().ok_or("there was no search")?;
    assert_eq!(search.strategy, mutaug::Strategy::Custom);
    assert!(ATTEMPTS.load(Ordering::Relaxed) > 0);
    assert!(report.images.iter().any(|image| !image.kills.is_empty()));
    Ok(())
}
