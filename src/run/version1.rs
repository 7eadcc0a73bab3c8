//! Runs that were stored without a list of their files, an identity.json or a digest of their set.
//!
//! Their reports identify a model by its convolutions and dense layers alone. What they do not record is worked out here
//! from what they do.

use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Format, Label};
use sha2::{Digest, Sha256};

use super::baseline::Baseline;
use super::context::Context;
use super::identity::{Change, IDENTITY, Identity};
use super::images::{GENERATED, is_named_after};
use super::inputs::first_images;
use super::instances::{given_programs, onnx_files};
use super::outcomes::{OUTCOMES, Outcomes};
use super::settings::Settings;
use super::stored::{EXPECTATIONS, Expectations, RECIPES, StoredImages, StoredMutants};
use crate::model::{Graph, Op};
use crate::report::{Report, label_value};
use crate::score::mean;
use crate::store::{CONFIG, MUTANTS, REPORT};
use crate::{Result, Silent, files};

/// Margins that differ by less than this share of the outputs' size are taken as equal. Devices differ by up to 2e-5.
const MARGIN_TOLERANCE: f64 = 2e-4;
/// In a quantised model, a last bit can round an activation the other way, so a few margins may differ by more.
const MAX_SHARE_DIFFERING: f64 = 0.05;

/// The SHA-256 of the weights of a graph's convolutions and dense layers.
pub fn weights_digest(graph: &Graph) -> String {
    let layers = graph
        .nodes
        .iter()
        .filter(|node| matches!(node.op, Op::Conv { .. } | Op::Dense));
    let mut hash = Sha256::new();
    for weights in layers
        .flat_map(|layer| &layer.inputs[1..])
        .filter_map(|&id| graph.nodes[id].constant())
    {
        hash.update(bytemuck::cast_slice::<f32, u8>(weights));
    }
    format!("{:x}", hash.finalize())
}

fn identity(
    settings: &Settings,
    weights_digest: &str,
    tests: &Dataset,
    train: Option<&Dataset>,
) -> Result<String> {
    let mut hash = Sha256::new()
        .chain_update(settings.essence()?)
        .chain_update(weights_digest);
    for set in [tests].into_iter().chain(train) {
        hash.update(set.digest()?);
    }
    let mut files = Vec::from_iter(settings.recipe.clone());
    files.extend(
        settings
            .healthy
            .as_deref()
            .map_or(Ok(Vec::new()), onnx_files)?,
    );
    for program in settings
        .mutants
        .as_deref()
        .map_or(Ok(Vec::new()), given_programs)?
    {
        hash.update(program.id());
        files.extend_from_slice(program.files());
    }
    for file in files {
        hash.update(files::read(&file)?);
    }
    Ok(format!("{:x}", hash.finalize()))
}

/// What has changed since the run in `folder`, stored with or without an identity, if anything has.
pub fn change_since(
    context: &Context,
    present: &Identity,
    folder: &Path,
) -> Result<Option<Change>> {
    if let Some(stored) = Identity::read(folder)? {
        return Ok(present.change_from(&stored));
    }
    let report = Report::read(folder)?;
    if report.identity == present.run {
        return Ok(None);
    }
    let weights = weights_digest(&context.subject.model.graph);
    if weights != report.model.digest {
        return Ok(Some(Change::Model));
    }
    if identity(
        context.settings,
        &weights,
        &context.tests,
        context.train.as_ref(),
    )? != report.identity
    {
        return Ok(Some(Change::Other));
    }
    let is_same = has_recorded_margins(context, folder)?
        && has_recorded_margins_on_new(context, &report, folder)?;
    Ok((!is_same).then_some(Change::Model))
}

/// The difference between two margins of the model that rounding can explain.
fn margin_tolerance(context: &Context) -> f32 {
    let margins = context
        .baseline
        .margins
        .iter()
        .filter(|margin| margin.is_finite());
    let targets = context
        .tests
        .labels()
        .iter()
        .filter(|label| label.class().is_none());
    let margin_size = mean(margins.map(|margin| f64::from(margin.abs()))).unwrap_or(0.0);
    let target_size = mean(targets.map(|target| f64::from(target.number().abs()))).unwrap_or(0.0);
    (MARGIN_TOLERANCE * (margin_size + target_size)) as f32
}

/// Whether the model does on the original tests what the run recorded.
fn has_recorded_margins(context: &Context, folder: &Path) -> Result<bool> {
    let Baseline { right, margins, .. } = &context.baseline;
    let tolerance = margin_tolerance(context);
    let differing = match ranking(folder) {
        Some(rows) => {
            let differs = |row: &&RankedTest| {
                margins
                    .get(row.test)
                    .is_none_or(|own| (own - row.margin).abs() > tolerance)
            };
            rows.iter().filter(differs).count()
        }
        None => {
            let failed = Expectations::read(folder)?.failed;
            (0..right.len())
                .filter(|test| right[*test] == failed.binary_search(test).is_ok())
                .count()
        }
    };
    Ok(differing as f64 <= MAX_SHARE_DIFFERING * right.len() as f64)
}

/// Whether the model is as clearly right on the new images as the run recorded. They are borderline, so they show a change
/// that the original tests hide.
fn has_recorded_margins_on_new(context: &Context, report: &Report, folder: &Path) -> Result<bool> {
    let Some(set) = open_enlarged(context.settings, report, folder) else {
        return Ok(true);
    };
    let new = set.subset(&Vec::from_iter(report.tests.original..set.len()));
    if new.len() != report.images.len() || !holds_new_images(&set, report) {
        return Ok(true);
    }
    let margins = Baseline::measure(&context.subject, &new, &Silent)?.margins;
    let tolerance = margin_tolerance(context);
    let lower = report
        .images
        .iter()
        .zip(margins)
        .filter(|(image, margin)| *margin < image.margin - tolerance)
        .count();
    Ok(
        lower as f64 <= (MAX_SHARE_DIFFERING * new.len() as f64).ceil()
            && (lower == 0 || lower < new.len()),
    )
}

#[derive(serde::Deserialize)]
struct RankedTest {
    test: usize,
    label: f32,
    margin: f32,
}

/// Only runs with post-training mutants have one.
fn ranking(folder: &Path) -> Option<Vec<RankedTest>> {
    csv::Reader::from_path(folder.join("ranking.csv"))
        .ok()?
        .deserialize()
        .collect::<Result<_, _>>()
        .ok()
}

/// Whether `set` is the final set of the run in `folder`; nothing if what is at hand cannot tell.
pub fn is_final_set(
    set: &Dataset,
    report: &Report,
    settings: &Settings,
    folder: &Path,
) -> Option<bool> {
    if set.len() != report.tests.original + report.images.len() || !holds_new_images(set, report) {
        return Some(false);
    }
    let copies = first_images(set, Some(report.tests.original));
    let label_of = |test: usize| copies.labels().get(test).map(|label| label.number());
    if ranking(folder)
        .is_some_and(|rows| rows.iter().any(|row| label_of(row.test) != Some(row.label)))
    {
        return Some(false);
    }
    let gives_identity = |tests: &Dataset| {
        let train = settings
            .train
            .as_deref()
            .map(|path| Dataset::open(path, &settings.read_options(None)))
            .transpose();
        let train = train
            .ok()?
            .map(|set| first_images(&set, settings.train_size));
        Some(
            identity(settings, &report.model.digest, tests, train.as_ref()).ok()?
                == report.identity,
        )
    };
    let has_other_inputs = settings.train.is_some() || settings.healthy.is_some();
    if !has_other_inputs && gives_identity(&copies) == Some(true) {
        return Some(true);
    }
    // After `score`, the final set is the original one, so comparing the two would show nothing.
    let originals = report
        .search
        .as_ref()
        .and_then(|_| settings.open_set(settings.tests.as_deref()?).ok());
    if originals
        .as_ref()
        .is_some_and(|originals| originals.digest().ok() == copies.digest().ok())
    {
        return Some(true);
    }
    if !has_other_inputs {
        return Some(false);
    }
    // Any of the other inputs may have changed as well, so only an identity that matches proves anything.
    if gives_identity(&copies) == Some(true) {
        Some(true)
    } else if originals.is_some_and(|originals| gives_identity(&originals) == Some(true)) {
        Some(false)
    } else {
        None
    }
}

fn holds_new_images(set: &Dataset, report: &Report) -> bool {
    report
        .images
        .iter()
        .zip(report.tests.original..)
        .all(|(image, test)| {
            let label: Option<&Label> = set.labels().get(test);
            label.is_some_and(|&label| label_value(label) == image.label)
                && set
                    .image(test)
                    .is_ok_and(|found| is_named_after(&image.file, &found))
        })
}

fn open_enlarged(settings: &Settings, report: &Report, folder: &Path) -> Option<Dataset> {
    report.search.as_ref()?;
    Dataset::open(
        &folder.join(&report.tests.path),
        &settings.read_options(None),
    )
    .ok()
}

/// The files that the run in `folder` wrote, apart from its enlarged set.
pub fn result_files(folder: &Path) -> Vec<PathBuf> {
    let report = Report::read(folder).ok();
    if report.is_none() && StoredMutants::read(folder).is_err() {
        return Vec::new();
    }
    let mut names = vec![
        CONFIG,
        MUTANTS,
        EXPECTATIONS,
        REPORT,
        "report.html",
        "generated/manifest.csv",
    ];
    let mut images: Vec<String> = report
        .iter()
        .flat_map(|report| &report.images)
        .map(|image| image.file.clone())
        .collect();
    if let Ok(stored) = StoredImages::read(folder) {
        names.push(RECIPES);
        images.extend(stored.accepted.into_iter().map(|image| image.file));
    }
    if !images.is_empty() {
        names.push("contact-sheet.png");
    }
    if report
        .as_ref()
        .is_none_or(|report| report.scores.post_training.is_some())
    {
        names.extend(["kills.csv", "ranking.csv"]);
    }
    if report
        .iter()
        .flat_map(|report| &report.timings)
        .any(|timing| timing.stage == "Scoring time steps")
    {
        names.push("kscore2.csv");
    }
    // A newer run has these too, and lacks its list when it was copied without hidden files.
    if Identity::read(folder).is_ok_and(|identity| identity.is_some()) {
        names.push(IDENTITY);
    }
    if Outcomes::read(folder).is_ok_and(|outcomes| outcomes.is_some()) {
        names.push(OUTCOMES);
    }
    let images = images
        .into_iter()
        .map(|name| Path::new(GENERATED).join(name));
    names.into_iter().map(PathBuf::from).chain(images).collect()
}

/// The files of the run's enlarged set, without those that someone has added or changed.
pub fn set_files(folder: &Path) -> Vec<PathBuf> {
    let (Ok(report), Ok(settings)) = (Report::read(folder), Settings::of_run(folder)) else {
        return Vec::new();
    };
    let settings = Settings {
        skip_bad: true,
        ..settings
    };
    let Some(set) = open_enlarged(&settings, &report, folder) else {
        // The classes file may be gone, without which the set does not open.
        let is_one_file = report.search.is_some() && folder.join(&report.tests.path).is_file();
        return Vec::from_iter(is_one_file.then(|| report.tests.path.into()));
    };
    let is_intact = match Expectations::read(folder)
        .ok()
        .and_then(|expected| expected.set)
    {
        Some(digest) => super::identity::set_digest(&set).is_ok_and(|found| found == digest),
        None => Settings::of_run(folder)
            .is_ok_and(|own| is_final_set(&set, &report, &own, folder) != Some(false)),
    };
    let mut files = set.files();
    files.retain(|&file| Some(file) != settings.classes.as_deref());
    if !is_intact {
        let originals = settings
            .tests
            .as_deref()
            .filter(|_| set.format() == Format::Folders);
        files.retain(|file| {
            file.ends_with("classes.txt") || is_copy(file, originals, &report, folder)
        });
    }
    let in_set = |file: &Path| {
        file.strip_prefix(folder)
            .ok()
            .map(|inside| inside.components().collect::<PathBuf>())
    };
    files
        .into_iter()
        .filter_map(in_set)
        .filter(|file| file.to_string_lossy().starts_with("tests"))
        .collect()
}

/// Whether a `file` of the enlarged set equals a generated image, or the file in its place among the class folders of the
/// `originals`.
fn is_copy(file: &Path, originals: Option<&Path>, report: &Report, folder: &Path) -> bool {
    let Ok(contents) = files::read(file) else {
        return false;
    };
    let place = file.strip_prefix(folder.join(&report.tests.path)).ok();
    let original = originals
        .zip(place)
        .map(|(originals, place)| originals.join(place));
    let generated = report
        .images
        .iter()
        .map(|image| folder.join(GENERATED).join(&image.file));
    original
        .into_iter()
        .chain(generated)
        .any(|source| files::read(&source).is_ok_and(|source| source == contents))
}
