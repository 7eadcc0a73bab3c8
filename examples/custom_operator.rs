//! Adds a mutation operator, and scores a test set against its mutants:
//! `cargo run --release --no-default-features --example custom_operator`.

use std::error::Error;

use mutaug::extend::{Draw, Fault, Misfit, MutationOperator, Strength};
use mutaug::report::{MutantReport, Verdict};
use mutaug_datasets::sample;

/// Sets some weights to zero, as careless pruning would.
struct Prune;

impl MutationOperator for Prune {
    fn id(&self) -> &str {
        "PRUNE"
    }

    fn summary(&self) -> &str {
        "Prune weights"
    }

    fn strengths(&self, _subtle: bool) -> Vec<Strength> {
        // Pruning has a share, but no degree.
        vec![Strength::new(0.1, 0.0), Strength::new(0.3, 0.0)]
    }

    fn draw(&self, draw: &mut Draw) -> Result<Fault, Misfit> {
        if draw.is_last_layer() {
            return Err(Misfit::new("it needs a hidden layer"));
        }
        // mutaug chooses the neurons, and passes in the weights of each in turn.
        draw.edit_weights(|weights| {
            for weight in weights {
                if draw.uniform() < draw.strength().share() {
                    *weight = 0.0;
                }
            }
        })
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // The bundled LeNet-5 and some MNIST digits stand in for your model and tests.
    let folder = tempfile::tempdir()?;
    let model = folder.path().join("lenet5.onnx");
    let tests = folder.path().join("digits.npz");
    std::fs::write(&model, sample::LENET5)?;
    let first_digits: Vec<usize> = (0..300).collect();
    sample::mnist().subset(&first_digits).save(&tests, None)?;

    let mut settings = mutaug::Settings::new(model, tests, folder.path().join("run"));
    // Without this line, the built-in operators are used as well.
    settings.operators = vec!["PRUNE".into()];
    let report = mutaug::Job::new(settings)
        .operator(Prune)
        .score(&mutaug::Silent)?;

    let pruned: Vec<&MutantReport> = report
        .mutants
        .iter()
        .filter(|mutant| mutant.operator == "PRUNE")
        .collect();
    for mutant in &pruned {
        println!("{} ({}): {:?}", mutant.id, mutant.strength, mutant.before);
    }
    assert!(pruned.iter().all(|mutant| mutant.error_rate.is_some()));
    assert!(pruned.iter().any(|mutant| mutant.before == Verdict::Killed));
    Ok(())
}
