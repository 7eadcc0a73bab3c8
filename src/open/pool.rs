//! Opens the pool, and takes a run's images from it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Labelling, Purpose, ReadOptions};
use sha2::{Digest, Sha256};

use super::sets::{any_set, check_labels};
use crate::config::Options;
use crate::family::{Context, Inputs, PoolBasis};
use crate::harm::safe_margin_for;
use crate::observer::Observer;
use crate::pool::{Accuracy, Pool, Readers, Sample, Sizes, Survey};
use crate::{Error, Result};

/// Opens the pool that the `options` name, if they name one, for the model of the `inputs`.
pub fn pool(options: &Options, inputs: &Inputs, observer: &dyn Observer) -> Result<Option<Pool>> {
    let Some(path) = &options.pool.path else {
        return Ok(None);
    };
    if inputs.subject.classes().is_none() {
        let rule = "--pool needs a model with classes, since a regressor's output does not show \
                    how sure it is; give labelled real images as --tests";
        return Err(Error::Input(rule.into()));
    }
    observer.stage("Opening the pool", 0);
    let reading = pool_reading(options, inputs);
    let whole = any_set(path, &reading)?;
    let set = whole.real_part();
    if set.is_empty() {
        let cause = "mutaug has generated all its images; give real ones";
        return Err(Error::file(path, cause));
    }
    if set.len() < whole.len() {
        let count = whole.len() - set.len();
        observer.note(&format!(
            "Left out {count} of the pool's images, which mutaug has generated."
        ));
    }
    if inputs.subject.task.parts().is_none() {
        check_labels(&inputs.subject, &set)?;
    }
    for note in set.notes() {
        observer.note(&format!("In the pool: {note}"));
    }
    let own = |image: usize| set.labels().get(image).cloned();
    let mut labels = Vec::from_iter((0..set.len()).map(own));
    if let Some(file) = &options.pool.labels {
        let names = Vec::from_iter((0..set.len()).map(|image| set.name(image)));
        let given = read_labels(file, &names, &reading, observer)?;
        for (label, given) in labels.iter_mut().zip(given.labels) {
            *label = given.or(label.take());
        }
    }
    Ok(Some(Pool {
        is_training: options.pool.is_training
            || set.is_named_as_training()
            || (inputs.train.as_ref()).is_some_and(|train| is_part_of(train, &set)),
        path: path.clone(),
        labels,
        set,
    }))
}

/// A pool may lack classes, so its labels go by the names that the tests give them.
pub fn pool_reading(options: &Options, inputs: &Inputs) -> ReadOptions {
    let reading = options.reading.like(&inputs.tests);
    let mut reading = reading.of_any_set(Purpose::Pool, inputs.subject.classes());
    reading.labels_optional = true;
    reading.model_class_names = inputs.tests.class_names().to_vec();
    reading
}

/// Reads the labels of the images with these `names`. At least one must be among them.
pub fn read_labels(
    file: &Path,
    names: &[String],
    reading: &ReadOptions,
    observer: &dyn Observer,
) -> Result<Labelling> {
    let given = Labelling::read(file, names, reading)?;
    if let Some(first) = given.others.first() {
        if given.labels.iter().all(Option::is_none) {
            let known = names.first().map_or("", String::as_str);
            let cause = format!(
                "none of its images, such as {first:?}, is at hand; name them like {known:?}"
            );
            return Err(Error::file(file, cause));
        }
        let count = given.others.len();
        observer.note(&format!(
            "Of the labels, {count} are not used, since their images, such as {first:?}, are not \
             at hand."
        ));
    }
    Ok(given)
}

/// Whether most of the `train` set, or most of the `pool`, is in the other.
fn is_part_of(train: &Dataset, pool: &Dataset) -> bool {
    let digests = |set: &Dataset| -> HashSet<[u8; 32]> {
        (0..set.len()).flat_map(|at| set.image_digest(at)).collect()
    };
    let shared = digests(train).intersection(&digests(pool)).count();
    2 * shared > train.len().min(pool.len())
}

/// Surveys the pool, if the `options` name one, and gives the `context` a sample of it.
pub fn add_pool(options: &Options, context: &mut Context) -> Result<()> {
    if options.pool.path.is_some() && context.subject().task.parts().is_some() {
        let rule = "for a detector, --pool is for `verify` alone, and a segmenter takes none; leave it out here";
        return Err(Error::Input(rule.into()));
    }
    let Some(pool) = pool(options, &context.inputs, &context.log)? else {
        return Ok(());
    };
    let model = context.subject();
    let readers = Readers {
        model,
        version: None,
        tests: context.tests(),
    };
    let accuracy = Accuracy {
        given: options.harm.accuracy,
        tests: &context.test_margins(),
    };
    let survey = Survey::of(&pool, readers, accuracy, &context.log)?;
    let allowed_drop = options.harm.allowed_drop(&*model.task);
    let margins = survey.margins(allowed_drop);
    let real = options.harm.real_margins(accuracy.tests, &*model.task);
    let sizes = Sizes {
        budget: options.search.sizing.budget(model),
        safe_margin: match margins {
            Some(margins) => safe_margin_for(margins.noise),
            None => real.safe_margin(allowed_drop),
        },
        untested_classes: &context.untested_classes(),
    };
    let sample = Sample::of(&pool, &survey, readers, sizes)?;

    // The pool's images follow the seeds that the run has without it.
    let first = context.inputs.seed_set().len();
    let images = sample.images.into_iter();
    context.inputs.pool_images = images.map(|(at, image)| (first + at, image)).collect();
    let measured = sample.measured.into_iter();
    let contents = format!("{:?} {:?}", pool.set.digest()?, pool.labels);
    context.pool = Some(PoolBasis {
        digest: format!("{:x}", Sha256::digest(contents)),
        survey,
        margins,
        measured: measured.map(|(at, stake)| (first + at, stake)).collect(),
        end: first + pool.set.len(),
        wanted: sample.wanted.iter().map(|at| first + at).collect(),
        files: pool.set.files().into_iter().map(PathBuf::from).collect(),
    });
    Ok(())
}
