//! Refuses a set-up on which a run would work, and give a wrong result.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use mutaug_datasets::{Dataset, Label};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::config::Options;
use crate::family::Context;
use crate::observer::Observer;
use crate::subject::{Subject, Suspicion, class_names, classes_in_words};
use crate::{Error, Result};

/// Public sets have a few images twice. More than this share of the tests is no accident.
const MAX_SHARED_TESTS: f64 = 0.01;

/// Fails if the labels, the preprocessing or the training set are probably wrong.
pub fn require_sound_setup(options: &Options, context: &Context) -> Result<()> {
    let (subject, tests) = (context.subject(), context.tests());
    let predictions = &context.predictions;
    require_real_tests(options, tests)?;
    predictions.require_skill(subject, tests)?;
    if !options.model.is_confirmed
        && let Some(remedy) =
            predictions.better_preprocessing(subject, tests, Suspicion::MayBeRight)?
    {
        return Err(Error::NearChance(format!(
            "the model {}, and its preprocessing is probably wrong. {} Give those flags or, if \
             your own are right, --confirm-setup.",
            predictions.in_words(subject, ""),
            remedy.advice
        )));
    }
    if let (Some(train), Some(path)) = (&context.inputs.train, &options.reading.train)
        && options.retraining.trains()
    {
        require_every_class(options, context, train, path)?;
        require_unseen_tests(context, train, path)?;
    }
    Ok(())
}

pub fn require_real_tests(options: &Options, tests: &Dataset) -> Result<()> {
    if tests.generated().len() < tests.len() {
        return Ok(());
    }
    let cause = "mutaug has generated all its images; add real tests, or score these against a run \
                 with `mutaug judge`";
    Err(Error::file(options.tests_path()?, cause))
}

/// Instances that never saw a class would pass any version that has lost it.
fn require_every_class(
    options: &Options,
    context: &Context,
    train: &Dataset,
    path: &Path,
) -> Result<()> {
    let classes_of = |set: &Dataset| -> BTreeSet<usize> {
        set.labels()
            .iter()
            .flat_map(Label::classes)
            .copied()
            .collect()
    };
    let (trained, tested) = (classes_of(train), classes_of(context.tests()));
    let classes = context.subject().classes().unwrap_or(0);
    let mut missing = Vec::from_iter((0..classes).filter(|class| !trained.contains(class)));
    if options.model.is_confirmed {
        missing.retain(|class| tested.contains(class));
    }
    if missing.is_empty() {
        return Ok(());
    }
    let mut remedy = "give the set that the model was trained on".to_owned();
    if options.reading.train_size == Some(train.len()) {
        remedy += ", or a larger --train-size";
    }
    if !missing.iter().any(|class| tested.contains(class)) {
        remedy += ". If the model has no use for those outputs, give --confirm-setup";
    }
    let missing = classes_in_words(&class_names(&missing, context.tests()));
    let cause = format!(
        "it has no image of {missing}, so the retrained models would be no measure of this \
             one; {remedy}"
    );
    Err(Error::file(path, cause))
}

/// Instances that have learnt the tests are surer of them than any honest retraining.
fn require_unseen_tests(context: &Context, train: &Dataset, path: &Path) -> Result<()> {
    let (subject, tests) = (context.subject(), context.tests());
    let seen: HashSet<[u8; 32]> = digests(subject, train)?.into_iter().collect();
    let own = digests(subject, tests)?;
    let shared = Vec::from_iter((0..tests.len()).filter(|&test| seen.contains(&own[test])));
    let Some(&first) = shared.first() else {
        return Ok(());
    };
    let finding = format!(
        "holds {} of the {} tests, such as {}",
        shared.len(),
        tests.len(),
        tests.origin(first)
    );
    if shared.len() as f64 <= MAX_SHARED_TESTS * tests.len() as f64 {
        context.log.note(&format!("The training set {finding}."));
        return Ok(());
    }
    let cause = format!(
        "it {finding}, so the retrained models would know them by heart; take them out of it, or \
         give other --tests"
    );
    Err(Error::file(path, cause))
}

/// Of each image as the model takes it, whatever file it is stored in.
fn digests(subject: &Subject, set: &Dataset) -> Result<Vec<[u8; 32]>> {
    let digest = |index| Ok(Sha256::digest(subject.frame(set, index)?).into());
    (0..set.len()).into_par_iter().map(digest).collect()
}
