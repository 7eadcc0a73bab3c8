//! Refuses settings that no input could make right.

use mutaug_datasets::LabelKind;

use super::settings::Settings;
use crate::family::SeedSource;
use crate::search::{Profile, Strategy};
use crate::{Error, Result};

/// No model takes larger images, and a larger size is more likely a slip than a wish.
const MAX_SIDE: usize = 16384;
/// Counts above this are slips too. The numbers of instances in different roles also rely on it.
const MAX_COUNT: usize = 1000;
/// A spread takes two.
const MIN_JUDGES: usize = 2;
/// A larger value is more likely meant as a percentage, and would let a ruined model pass.
const MAX_ALLOWED_DROP: f64 = 0.25;
/// The search's time and memory grow with the square of this.
const MAX_PHOTO_SCALE: usize = 8;
/// At this strength, most bounds are as large as they can be.
const MAX_STRENGTH: f64 = 5.0;
/// A smaller value is more likely meant as gigabytes.
const MIN_GPU_MEGABYTES: u32 = 100;

pub fn validate(settings: &Settings) -> Result<()> {
    validate_preprocessing(settings)?;
    validate_numbers(settings)?;
    validate_harm(settings)?;
    validate_parts(settings)?;
    validate_combinations(settings)
}

fn validate_preprocessing(settings: &Settings) -> Result<()> {
    // These are used as f32, so they must not overflow or vanish in it.
    let mut divisors = settings.scale.iter().chain(&settings.std);
    require(
        divisors.all(is_positive) && settings.tolerance.iter().all(is_positive),
        "--scale, --std and --tolerance must be positive numbers",
    )?;
    require(
        settings.mean.iter().all(|&mean| (mean as f32).is_finite()),
        "--mean must be finite",
    )?;
    let thresholds = settings.task_options().thresholds;
    require(
        thresholds.iter().all(|cut| cut.is_finite()),
        "--threshold must be finite",
    )?;
    require(
        settings.threshold.is_none() || settings.thresholds.is_empty(),
        "give either --threshold or --thresholds",
    )?;
    require(
        settings.tolerance.is_none() || (thresholds.is_empty() && settings.output_kind.is_none()),
        "--threshold and --output-kind are for classifiers, and --tolerance for regression",
    )?;
    for values in [&settings.mean, &settings.std] {
        require(
            matches!(values.len(), 0 | 1 | 3),
            "--mean and --std take one value, or three as R,G,B",
        )?;
    }
    for extent in settings.resize.iter().chain(&settings.crop) {
        require(
            extent
                .sides()
                .iter()
                .all(|side| (1..=MAX_SIDE).contains(side)),
            &format!("--resize and --crop must be from 1 to {MAX_SIDE} pixels"),
        )?;
    }
    Ok(())
}

fn validate_numbers(settings: &Settings) -> Result<()> {
    let Settings {
        margin,
        min_score,
        draws,
        threads,
        max_mutants,
        train_size,
        placebos,
        instances,
        ..
    } = *settings;
    require(
        margin.is_none_or(|margin| margin.is_finite() && margin >= 0.0),
        "--margin must not be negative",
    )?;
    require(
        settings
            .strength
            .is_none_or(|strength| strength > 0.0 && strength <= MAX_STRENGTH),
        &format!("--strength is a factor above 0 and at most {MAX_STRENGTH}, like 0.5"),
    )?;
    require(
        min_score.is_none_or(|score| (0.0..=1.0).contains(&score)),
        "--min-score is a fraction from 0 to 1, like 0.9",
    )?;
    require(
        ![draws, threads, max_mutants, train_size].contains(&Some(0)),
        "--draws, --threads, --max-mutants and --train-size must be at least 1",
    )?;
    for count in [draws, placebos, threads].into_iter().flatten() {
        require(
            count <= MAX_COUNT,
            &format!("--draws, --placebos and --threads must be at most {MAX_COUNT}"),
        )?;
    }
    require(
        settings
            .gpu_memory
            .is_none_or(|megabytes| megabytes >= MIN_GPU_MEGABYTES),
        &format!("--gpu-memory is in megabytes, and must be at least {MIN_GPU_MEGABYTES}"),
    )?;
    require(
        instances.is_none_or(|count| (MIN_JUDGES..=MAX_COUNT).contains(&count)),
        &format!("--instances must be from {MIN_JUDGES} to {MAX_COUNT}"),
    )
}

fn validate_harm(settings: &Settings) -> Result<()> {
    let Settings {
        accuracy,
        allowed_drop,
        graded,
        photo_scale,
        ..
    } = *settings;
    require(
        accuracy.is_none_or(|accuracy| accuracy > 0.0 && accuracy < 1.0),
        "--accuracy is a fraction above 0 and below 1, like 0.95 or 95%",
    )?;
    require(
        allowed_drop != Some(0.0),
        "--allowed-drop must be above 0; to allow no change at all, use `verify --strict`",
    )?;
    require(
        allowed_drop.is_none_or(|drop| drop > 0.0 && drop <= MAX_ALLOWED_DROP),
        &format!(
            "--allowed-drop is a fraction above 0 and at most {MAX_ALLOWED_DROP}; half a point of \
             accuracy is 0.005 or 0.5%"
        ),
    )?;
    require(
        graded.is_none_or(|count| count <= MAX_COUNT),
        &format!("--graded must be at most {MAX_COUNT}"),
    )?;
    require(
        photo_scale.is_none_or(|scale| (1..=MAX_PHOTO_SCALE).contains(&scale)),
        &format!("--photo-scale must be from 1 to {MAX_PHOTO_SCALE}"),
    )
}

fn validate_combinations(settings: &Settings) -> Result<()> {
    if settings.trains() {
        let flag = match settings.recipe {
            Some(_) => "--recipe",
            None => "--retrain",
        };
        require(settings.train.is_some(), &format!("{flag} needs --train"))?;
        require(
            settings.healthy.is_none(),
            &format!("give either {flag}, to train instances, or --healthy, to use your own"),
        )?;
    }
    if settings.train_command.is_some() {
        require(
            settings.trains(),
            "--train-command needs --recipe, whose settings it is given, or --retrain",
        )?;
    }
    if settings.mutants.is_some() {
        require(
            settings.healthy.is_some(),
            "--mutants needs --healthy: instances of the program without the fault",
        )?;
    }
    if settings.second_opinion_config.is_some() {
        require(
            settings.second_opinion.is_some(),
            "--second-opinion-config needs --second-opinion",
        )?;
    }
    if settings.pool_labels.is_some() || settings.pool_is_training {
        let rule = "--pool-labels and --pool-is-training need --pool";
        require(settings.pool.is_some(), rule)?;
    }
    if settings.seeds == Some(SeedSource::Train) {
        require(settings.train.is_some(), "--seeds train needs --train")?;
    }
    // A set could only be misread under flags that contradict each other.
    let task = settings.task_options();
    task.labels()
        .filter(|labels| !labels.has_places())
        .map(|labels| task.task(labels))
        .transpose()
        .map_err(Error::Input)?;
    Ok(())
}

/// The flags for detectors and segmenters, and those that are not for them.
fn validate_parts(settings: &Settings) -> Result<()> {
    let labels = settings.task_options().labels();
    let is_share = |value: &f64| *value > 0.0 && *value <= 1.0;
    require(
        settings
            .confidence
            .iter()
            .all(|own| is_share(own) && *own < 1.0)
            && settings.nms_iou.iter().all(is_share),
        "--confidence and --nms-iou must be between 0 and 1",
    )?;
    let for_detectors =
        settings.detector.is_some() || settings.confidence.is_some() || settings.nms_iou.is_some();
    require(
        !for_detectors || labels == Some(LabelKind::Boxes),
        "--detector, --confidence and --nms-iou are for a detector, and tests with boxes",
    )?;
    require(
        settings.masks.is_none() || labels == Some(LabelKind::Mask),
        "--masks is for --task segment",
    )?;
    if !labels.is_some_and(LabelKind::has_places) {
        return require(
            settings.fit.is_none() && settings.pad.is_none(),
            "--fit and --pad are for detectors and segmenters; use --resize and --crop",
        );
    }
    let has_instances = settings.healthy.is_some() || settings.mutants.is_some();
    let trains =
        settings.train.is_some() || settings.recipe.is_some() || settings.retrain.is_some();
    let unfit = [
        (settings.crop.is_some(), "--crop"),
        (settings.tolerance.is_some(), "--tolerance"),
        (!settings.thresholds.is_empty(), "--thresholds"),
        (
            settings.threshold.is_some() && labels == Some(LabelKind::Boxes),
            "--threshold",
        ),
        (
            trains || has_instances,
            "a retrained model (--train, --recipe, --retrain, --healthy or --mutants)",
        ),
        (settings.second_opinion.is_some(), "--second-opinion"),
        (
            settings.strategy == Some(Strategy::Metis),
            "--strategy metis",
        ),
        (
            !matches!(
                settings.profile,
                None | Some(Profile::Auto | Profile::Scenes | Profile::Appearance)
            ),
            "that --profile",
        ),
    ];
    match unfit.into_iter().find(|&(is_given, _)| is_given) {
        Some((_, what)) => Err(Error::Input(format!(
            "{what} is not for detectors or segmenters; leave it out"
        ))),
        None => Ok(()),
    }
}

fn is_positive(value: &f64) -> bool {
    (*value as f32).is_normal() && *value > 0.0
}

fn require(holds: bool, rule: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Input(rule.into()))
    }
}
