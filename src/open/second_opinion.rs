//! Opens the model of `--second-opinion`, with its own preprocessing.

use std::path::Path;

use super::model::{model_for_set, read_model, task_for};
use super::setup;
use crate::config::{Options, Settings};
use crate::family::Context;
use crate::observer::Observer;
use crate::subject::{OriginalPredictions, Subject};
use crate::validity::SecondOpinion;
use crate::{Error, Result};

const ABOUT_ITS_CONFIG: &str = "The second opinion takes such flags from a TOML file, with lines \
                                like `mean = 0.5`; give that as --second-opinion-config.";

/// The options under which the second opinion runs, if there is one. Without a config file of
/// its own, it has the model's preprocessing.
pub fn second_opinion_options(options: &Options) -> Result<Option<Options>> {
    let given = &options.settings;
    let Some(model) = &given.second_opinion else {
        return Ok(None);
    };
    let own = match &given.second_opinion_config {
        Some(path) => Settings::read(path)?,
        None => Settings {
            output: None,
            output_kind: None,
            threshold: None,
            thresholds: Vec::new(),
            layout: None,
            ..given.clone()
        },
    };
    let settings = Settings {
        model: Some(model.clone()),
        task: given.task,
        tolerance: given.tolerance,
        second_opinion: None,
        second_opinion_config: None,
        ..own
    };
    setup::options(&settings).map(Some)
}

/// Runs it on the tests, so that a wrong set-up shows before the search.
pub fn second_opinion(options: &Options, context: &Context) -> Result<Option<SecondOpinion>> {
    let Some(options) = second_opinion_options(options)? else {
        return Ok(None);
    };
    let path = options.model_path()?;
    context.log.stage("Running the second opinion", 0);
    let (subject, accuracy) = judge(&options, path, context).map_err(|error| match error {
        Error::NearChance(cause) => {
            let named = Error::file(path, format!("{cause} {ABOUT_ITS_CONFIG}"));
            Error::NearChance(named.to_string())
        }
        other => other,
    })?;
    Ok(Some(SecondOpinion::new(subject, accuracy)))
}

/// The model at `path` as a judge of the tests of the `context`, and its accuracy on them.
fn judge(options: &Options, path: &Path, context: &Context) -> Result<(Subject, f64)> {
    let (first, tests) = (context.subject(), context.tests());
    let model = read_model(options, path, None).or_else(|_| model_for_set(options, path, tests))?;
    let view = options.model.view_for(&model, tests, path)?;
    let mut subject = Subject::new(
        first.engine.clone(),
        model,
        view,
        &*task_for(options, tests)?,
    );
    let [own, wanted] = [&subject, first].map(|subject| subject.model.graph.output_size());
    if own != wanted && (subject.classes().is_none() || subject.classes() != first.classes()) {
        let cause = format!(
            "it has {own} outputs, and the model has {wanted}; a second opinion must have the \
                 same classes, in the same order"
        );
        return Err(Error::file(path, cause));
    }
    let fits = subject.engine.check_inference(&subject.model.graph);
    fits.map_err(|cause| Error::file(path, cause))?;
    let framed = subject.frame(tests, 0);
    framed.map_err(|cause| Error::file(path, format!("{cause}. {ABOUT_ITS_CONFIG}")))?;
    subject.fit_task(tests, options.model.output_kind, path)?;
    let predictions = OriginalPredictions::measure(&subject, tests, &context.muted())?;
    predictions.require_skill(&subject, tests)?;
    Ok((subject, predictions.accuracy()))
}
