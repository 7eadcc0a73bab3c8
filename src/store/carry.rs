//! What a run takes over from an earlier one: its settings, its images and what reviews said of them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use mutaug_datasets::{Dataset, Label};
use mutaug_transforms::Signature;
use sha2::{Digest, Sha256};

use super::expectations::Expectations;
use super::names::RECIPES;
use super::recipes::{CarriedImage, EARLIER_RUN, Rejection, StoredImage, StoredImages};
use super::run::StoredRun;
use crate::config::{Reading, Settings, Setup};
use crate::family::{Context, SeedSource};
use crate::observer::Observer;
use crate::pool::{PoolImage, Standing};
use crate::report::{CarryReport, LabelValue};
use crate::search::{GeneratedTest, ImagePurpose, as_tests};
use crate::subject::{FramedTest, OriginalPredictions, Tests, class_names};
use crate::validity::is_near_duplicate;
use crate::{Error, Result, files, open};

/// The `given` settings, with those of the run that they start from wherever they say nothing.
pub fn with_earlier_settings(given: &Settings) -> Result<Settings> {
    let Some(from) = &given.from else {
        return Ok(given.clone());
    };
    let run = StoredRun::open(from)?;
    let place = |folder: &Path| folder.canonicalize().ok();
    if given.out.as_deref().and_then(place) == place(from) {
        let cause = "the new run would replace it; give --out another folder";
        return Err(Error::file(from, cause));
    }
    let mut earlier = run.settings;
    (earlier.out, earlier.min_score) = (None, None);
    // These describe one set, and not the one that takes its place.
    if given.tests.is_some()
        && given.tests.as_deref().and_then(place) != earlier.tests.as_deref().and_then(place)
    {
        (earlier.labels, earlier.images, earlier.split) = (None, None, None);
    }
    if given.pool.is_some() {
        (earlier.pool_labels, earlier.pool_is_training) = (None, false);
    }
    for (flag, path) in earlier.inputs_besides(given)? {
        if !path.exists() {
            let cause =
                format!("it is gone, and the earlier run had it as --{flag}; give that flag");
            return Err(Error::file(&path, cause));
        }
    }
    let seeds = [earlier.seeds, given.seeds];
    if seeds.contains(&Some(SeedSource::Train)) {
        let cause = "--from cannot follow seeds from a training set; start a new run";
        return Err(Error::file(from, cause));
    }
    // The next model's own files count before the run's settings.
    open::with_model_config(given, &mut Setup::default())?.or(&earlier)
}

/// Of all that would be carried over from the run in `folder`.
pub fn carry_digest(folder: &Path) -> Result<String> {
    if !folder.join(RECIPES).exists() && StoredRun::open(folder)?.report.search.is_none() {
        let cause = "this run only scored, so it has no images; give its config.toml as --config";
        return Err(Error::file(folder, cause));
    }
    let recipes = files::read(&folder.join(RECIPES))?;
    Ok(format!("{:x}", Sha256::digest(recipes)))
}

/// The images of the run in `folder`, with the seeds and the model of the `context`. Their files
/// stay in that folder. Those from a pool are added to the `context`.
pub fn carry(folder: &Path, context: &mut Context) -> Result<StoredImages> {
    context.log.stage("Opening the earlier run", 0);
    let run = StoredRun::open(folder)?;
    let earlier = StoredImages::read(folder)?;
    let tests = original_tests(&run)?;
    let mut carried = StoredImages::new(earlier.bounds);
    let mut seeds = same_tests(&tests, context.tests());
    for (seed, real) in real_images(&earlier, folder, context)? {
        let Some(label) = renamed(&real.record.label(), &tests, context.tests()) else {
            continue;
        };
        let is_labelled = real.record.given_label().is_some();
        let position = add_to_pool(context, real, label.clone())?;
        let record = context.inputs.pool_images[&position].record.clone();
        if !is_labelled || record.label() == label {
            carried.pool.insert(position, record);
            seeds.insert(seed, position);
        }
    }

    let with_new_seed = |image: &StoredImage| {
        let mut image = image.clone();
        let bounds = image.bounds_in(&earlier);
        image.origin.seed = *seeds.get(&image.origin.seed)?;
        // They name the earlier model's mutants.
        (image.origin.target, image.origin.kills) = (None, Vec::new());
        image.approved = image.approved.and(Some(EARLIER_RUN));
        image.carried = Some(CarriedImage {
            bounds,
            wrong_answer: None,
        });
        Some(image)
    };
    carried.accepted = earlier.accepted.iter().filter_map(with_new_seed).collect();
    let rejected = earlier.rejected.iter().filter_map(|rejection| {
        Some(Rejection {
            image: with_new_seed(&rejection.image)?,
            review: EARLIER_RUN,
            ..rejection.clone()
        })
    });
    carried.rejected = rejected.collect();
    let generated = earlier
        .accepted
        .iter()
        .filter(|own| own.origin.purpose != ImagePurpose::Real);
    carried.from = Some(CarryReport {
        from: folder.display().to_string(),
        without_seed: generated
            .filter(|own| !seeds.contains_key(&own.origin.seed))
            .count(),
        left_behind: 0,
    });
    run_model_on(&mut carried, folder, context)?;
    Ok(carried)
}

/// From the run's own set, since the user's may have changed since.
fn original_tests(run: &StoredRun) -> Result<Dataset> {
    let mut reading = Reading::new(&run.settings_for_tests()?);
    let names = &mut reading.common.model_class_names;
    names.clone_from(&run.report.model.class_names);
    let path = run.folder.join(run.report.marked_set());
    let set = open::tests(&reading, &path, None)?;
    if run.is_final_set(&set, &Expectations::read(&run.folder)?)? == Some(false) {
        let cause = "it has changed since the run, and shows which tests were seeds; put it back";
        return Err(Error::file(&path, cause));
    }
    Ok(set.subset(&Vec::from_iter(0..run.report.tests.original)))
}

/// For each of the `earlier` tests that is still there with its label, its `present` position.
fn same_tests(earlier: &Dataset, present: &Dataset) -> HashMap<usize, usize> {
    let real = present.real().into_iter().rev();
    let positions: HashMap<_, _> = real.map(|at| (present.image_digest(at), at)).collect();
    let found = (0..earlier.len()).filter_map(|test| {
        let digest = earlier.image_digest(test);
        // Of two equal tests, each keeps its own place.
        let stays = test < present.len() && present.image_digest(test) == digest;
        let at = *positions
            .get(&digest)
            .map(|at| if stays { &test } else { at })?;
        let label = renamed(&earlier.labels()[test], earlier, present)?;
        (label == present.labels()[at]).then_some((test, at))
    });
    found.collect()
}

/// A `label` of the `earlier` set in the `present` one, whose classes may have another order.
fn renamed(label: &Label, earlier: &Dataset, present: &Dataset) -> Option<Label> {
    let (old, new) = (earlier.class_names(), present.class_names());
    if old.is_empty() || new.is_empty() {
        return Some(label.clone());
    }
    let class = |&class: &usize| new.iter().position(|name| Some(name) == old.get(class));
    match label {
        Label::Class(own) => class(own).map(Label::Class),
        Label::Tags(tags) => Some(Label::tags(
            tags.iter().map(class).collect::<Option<Vec<_>>>()?,
        )),
        Label::Target(_) | Label::Boxes(_) | Label::Mask(_) => Some(label.clone()),
    }
}

/// Those from the pool that are tests, or seeds, or rejected. The new run chooses its own checks.
fn real_images(
    earlier: &StoredImages,
    folder: &Path,
    context: &Context,
) -> Result<BTreeMap<usize, PoolImage>> {
    let is_needed = |image: &&StoredImage| earlier.standing_of(&image.origin) != Standing::Check;
    let needed = earlier
        .accepted
        .iter()
        .filter(is_needed)
        .chain(earlier.rejected_images());
    let mut all = earlier.load_pool(&context.inputs, folder);
    let mut real = BTreeMap::new();
    for image in needed.filter(|own| earlier.pool.contains_key(&own.origin.seed)) {
        let seed = image.origin.seed;
        real.extend(all.remove_entry(&seed));
        if !real.contains_key(&seed) && !earlier.barred_seeds().contains(&seed) {
            return Err(earlier.missing(image, folder));
        }
    }
    Ok(real)
}

/// Returns the number that the `real` image has as a seed from now on.
fn add_to_pool(context: &mut Context, mut real: PoolImage, label: Label) -> Result<usize> {
    let test = FramedTest {
        image: &real.image,
        framed: &real.framed,
        label: &label,
    };
    let model =
        OriginalPredictions::on(context.subject(), Tests::Framed(&[test]), &context.muted())?;
    let first_free = context
        .pool
        .as_ref()
        .map_or(context.tests().len(), |pool| pool.end);
    let size = context.subject().view.preprocessing.size;
    // Other preprocessing saves the same photo in another size.
    let is_twin = |own: &PoolImage| {
        let signatures = || [own, &real].map(|it| Signature::new(&it.framed, size));
        own.image == real.image
            || (own.record.name == real.record.name
                && matches!(signatures(), [a, b] if is_near_duplicate(&a, &b)))
    };
    let images = &mut context.inputs.pool_images;
    let twin = images.iter().find(|(_, own)| is_twin(own));
    let next = images.keys().last().map_or(0, |last| last + 1);
    let position = twin.map_or(next.max(first_free), |(&position, _)| position);

    let earlier = real.record;
    real.record = match twin {
        Some((_, twin)) => twin.record.clone(),
        None => earlier.outside_sample(&model.answers[0], model.margins[0].abs()),
    };
    // A label that this run is given is the later word.
    if real.record.given_label().is_none() {
        real.record
            .set_label(earlier.given_label().and(Some(&label)));
    }
    real.record.joins = earlier.standing() != Standing::Check;
    images.insert(position, real);
    Ok(position)
}

/// Enters the model's margins and wrong answers. An image that is among the tests now is left out.
fn run_model_on(carried: &mut StoredImages, folder: &Path, context: &Context) -> Result<()> {
    let saved = carried.load_accepted(&context.inputs, folder)?;
    let images: Vec<GeneratedTest> = saved.into_iter().map(|image| image.test).collect();
    let framed = as_tests(&images);
    let model =
        OriginalPredictions::on(context.subject(), Tests::Framed(&framed), &context.muted())?;
    let tests = context.tests();
    for (at, stored) in carried.accepted.iter_mut().enumerate() {
        let earlier_margin = stored.origin.margin;
        // JSON can store no other numbers than finite ones.
        stored.origin.margin = model.margins[at].max(f32::MIN);
        if context.subject().task.parts().is_some() {
            // Some part of any photo is near a tie, and the others can still kill.
            let stakes = &model.stakes[at];
            let able = stakes.iter().find(|&&stake| stake >= earlier_margin);
            stored.origin.margin = able.copied().filter(|_| model.right[at]).unwrap_or(0.0);
        }
        if let Some(own) = stored.carried.as_mut().filter(|_| !model.right[at]) {
            let name = |class| class_names(&[class], tests).pop();
            own.wrong_answer = Some(LabelValue::from(&model.answers[at]).in_words(name));
        }
    }
    let known = Vec::from_iter(
        tests
            .generated()
            .iter()
            .flat_map(|&at| tests.image_digest(at)),
    );
    let mut are_new = images
        .iter()
        .map(|own| !known.contains(&own.image.digest()));
    carried.accepted.retain(|_| are_new.next() == Some(true));
    Ok(())
}
