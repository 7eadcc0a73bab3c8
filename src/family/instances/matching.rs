//! Finds a recipe that gives instances like the user's fine-tuned model.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use mutaug_datasets::Dataset;

use crate::model::Graph;
use crate::observer::{Muted, Observer};
use crate::subject::{Subject, Tests, even_sample};
use crate::train::{Job, Recipe, Trainer, TrainingSet, candidate_recipes};
use crate::{Error, Result};

/// Enough images to rank a dozen recipes.
const MAX_COMPARED_IMAGES: usize = 1000;
/// No instance of a run has this seed, so the choice favours none of them.
const TRIAL_SEED: u64 = 0;

pub struct MatchedRecipe {
    pub recipe: Recipe,
    /// As a file would have it.
    pub text: String,
    /// Its instance on the whole training set.
    pub instance: Graph,
}

impl Display for MatchedRecipe {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let recipe = &self.recipe;
        write!(
            f,
            "Adam at a learning rate of {}, for {} epochs in batches of {}",
            recipe.learning_rate, recipe.epochs, recipe.batch_size
        )
    }
}

/// Of the usual recipes for retraining from `layer` on, the one whose outputs on the `images` are
/// nearest to the model's. Accuracy alone would not tell them apart on a small set.
pub fn matching_recipe(
    subject: &Subject,
    layer: &str,
    data: &TrainingSet,
    images: &Dataset,
    cache: Option<&Path>,
    observer: &dyn Observer,
) -> Result<MatchedRecipe> {
    let Some(features) = &subject.features else {
        return Err(Error::Internal("the model has not been cut".into()));
    };
    let texts = candidate_recipes(layer, &features.backbone, data.classes().is_some());
    let mut jobs = Vec::new();
    for text in &texts {
        let job = Job::new(Recipe::parse(text, Some(&subject.model))?, data, TRIAL_SEED);
        let untrained = job.untrained()?;
        subject.engine.check_training(&untrained.graph)?;
        jobs.push(job);
    }
    observer.stage("Trying recipes", 0);
    let trainer = Trainer::built_in(&subject.engine, cache)?;
    let outcomes = trainer.run(&jobs, &|_| !observer.should_stop())?;

    let images = even_sample(images, MAX_COMPARED_IMAGES);
    let wanted = centred_outputs(subject, &subject.model.graph, &images, observer)?;
    let mut candidates = Vec::new();
    for ((job, text), outcome) in jobs.iter().zip(texts).zip(&outcomes) {
        let Some(model) = outcome.model() else {
            continue;
        };
        let found = centred_outputs(subject, &model.graph, &images, observer)?;
        let squares = found.iter().zip(&wanted).map(|(a, b)| (a - b).powi(2));
        let matched = MatchedRecipe {
            recipe: (*job.recipe).clone(),
            text,
            instance: model.graph.clone(),
        };
        candidates.push((squares.sum::<f32>(), matched));
    }
    candidates.retain(|(distance, _)| distance.is_finite());
    let nearest = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map(|(_, matched)| matched).ok_or_else(|| {
        Error::Input("--retrain: every usual recipe diverges; give your own with --recipe".into())
    })
}

/// The outputs on all `images`. Logits lose their mean, which has no bearing on any answer.
fn centred_outputs(
    subject: &Subject,
    graph: &Graph,
    images: &Dataset,
    observer: &dyn Observer,
) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    let graphs = std::slice::from_ref(graph);
    let tests = Tests::Set(images);
    subject.run(graphs, tests, &Muted(observer), |_, outputs| {
        for image in 0..outputs.images() {
            let row = outputs.row(image, 0);
            let mean = match row.len() {
                1 => 0.0,
                len => row.iter().sum::<f32>() / len as f32,
            };
            values.extend(row.iter().map(|value| value - mean));
        }
    })?;
    Ok(values)
}
