//! Makes sure that the instances which are said to be healthy really are.

use std::path::{Path, PathBuf};

use mutaug_datasets::Dataset;

use super::program::Program;
use super::{Instances, Source};
use crate::family::context::Context;
use crate::observer::Observer;
use crate::search::Panel;
use crate::stats::{Performance, defects, share};
use crate::subject::{OriginalPredictions, Subject, Tests, even_sample};
use crate::{Error, Result};

/// Retrainings differ by a few points of accuracy. A loss beyond this one means a wrong set-up.
const MAX_ACCURACY_LOSS: f64 = 0.1;
/// Enough tests to tell that loss from chance.
const ACCURACY_SAMPLE: usize = 1000;
/// Enough tests to tell a loss of a few points in one file from chance.
const FILE_SAMPLE: usize = 2000;
const CHECK_THE_RECIPE: &str = "Check the recipe, the training set and the preprocessing with \
                                `mutaug train` and `mutaug check`";
const GIVE_A_RECIPE: &str = "Give the set that it was trained on, name an earlier layer, or give \
                             your own --recipe";

struct Accuracies {
    model: f64,
    /// The mean over the healthy guides.
    healthy: f64,
}

impl Instances<'_> {
    /// The healthy guides and screens. It fails if a file is broken, or if the instances are much
    /// worse than the user's model.
    pub fn healthy_panel(&self) -> Result<Panel> {
        let context = self.context;
        if let Source::Files { files, .. } = &self.source {
            check_healthy(context, files)?;
        }
        // A file that does not fit should be refused now, and not after the search.
        for file in self.given.iter().flat_map(Program::files) {
            context.inputs.read_instance(file)?;
        }
        context
            .log
            .stage("Training", self.roles.panel_size() as u64);
        let panel = self.panels().panel(&Program::Healthy)?;

        let accuracies = Accuracies::measure(context, &panel)?;
        if accuracies.model - accuracies.healthy > MAX_ACCURACY_LOSS {
            return Err(self.refuse(&accuracies));
        }
        Ok(panel)
    }

    fn refuse(&self, accuracies: &Accuracies) -> Error {
        let (culprit, remedy) = match &self.source {
            Source::Files { folder, .. } => (Some(folder), CHECK_THE_RECIPE),
            Source::Training(training) => {
                // A shared cache may serve other runs, but this run's own would only be left
                // behind.
                if !training.is_cache_shared {
                    training.trainer.discard_trained();
                }
                match &training.recipe_path {
                    Some(path) => (Some(path), CHECK_THE_RECIPE),
                    None => (None, GIVE_A_RECIPE),
                }
            }
        };
        let cause = format!(
            "healthy instances are right on {:.1}% of the tests and the model on {:.1}%, so this \
             is not how the model was made. {remedy}",
            100.0 * accuracies.healthy,
            100.0 * accuracies.model
        );
        match culprit {
            Some(path) => Error::file(path, cause),
            None => Error::Input(format!("--retrain: {cause}")),
        }
    }
}

impl Accuracies {
    fn measure(context: &Context, healthy: &Panel) -> Result<Self> {
        let mut graphs = vec![context.subject().model.graph.clone()];
        graphs.extend_from_slice(&healthy.guides);
        let tests = even_sample(context.tests(), ACCURACY_SAMPLE);
        let answers = context.answers(&graphs, Tests::Set(&tests))?;
        let (model, guides) = answers.split_at(1);
        Ok(Self {
            model: share(model.concat()).unwrap_or(0.0),
            healthy: share(guides.concat()).unwrap_or(0.0),
        })
    }
}

/// Fails if one of the `files`, which are said to be healthy models, is broken.
pub fn check_healthy(context: &Context, files: &[PathBuf]) -> Result<()> {
    let tests = even_sample(context.tests(), FILE_SAMPLE);
    let mut performances = Vec::new();
    for file in files {
        let model = context.inputs.read_instance(file)?;
        let instance = context.subject().with_model(model);
        performances.push(performance(context, &instance, &tests)?);
    }
    let own_failures = performance(context, context.subject(), &tests)?.failures;
    let defects = defects(&performances, tests.len(), own_failures);
    for (file, defect) in files.iter().zip(defects) {
        if let Some(defect) = defect {
            return Err(not_healthy(file, &defect));
        }
    }
    Ok(())
}

fn performance(context: &Context, subject: &Subject, tests: &Dataset) -> Result<Performance> {
    let predictions = OriginalPredictions::measure(subject, tests, &context.muted())?;
    Ok(Performance {
        failures: tests.len() - predictions.right_count(),
        is_finite: predictions.margins.iter().all(|margin| !margin.is_nan()),
    })
}

/// The error for a `file` in `--healthy` that has a `defect`.
pub fn not_healthy(file: &Path, defect: &str) -> Error {
    let cause = format!(
        "this is no healthy model: {defect}. It would widen every limit, \
         so take it out of --healthy"
    );
    Error::file(file, cause)
}
