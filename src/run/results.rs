//! Assembles the report and the files of a run in its staging folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mutaug_datasets::{Image, Label};

use super::baseline::Baseline;
use super::context::Context;
use super::identity::{Identity, constants_digest, set_digest};
use super::images::NewImage;
use super::inputs::first_images;
use super::parts::Parts;
use super::post::PostTraining;
use super::settings::{Settings, required};
use super::stored::{Expectations, StoredMutants, failures};
use crate::files::{self, cell, csv_table, write_staged};
use crate::mutate::post::Mutant;
use crate::observer::Observer;
use crate::report::html::Page;
use crate::report::{
    self, ClassReport, Family, ImageReport, Report, Role, Scores, TestsReport, contact_sheet,
};
use crate::score::steps::kscore2;
use crate::score::{Row, Tests, share};
use crate::search::smallest_subset;
use crate::store::{CONFIG, REPORT, RunFolder};
use crate::{Error, Result};

pub struct Draft<'a> {
    context: &'a Context<'a>,
    pub staging: PathBuf,
    pub report: Report,
    /// As decoded from their saved files.
    pub images: Vec<NewImage>,
    /// The ids of the pre-training mutants that the search aimed at.
    pub targets: Vec<String>,
    pub expected: Expectations,
}

impl<'a> Draft<'a> {
    pub fn new(
        context: &'a Context,
        identity: &Identity,
        staging: PathBuf,
        parts: &Parts,
    ) -> Result<Self> {
        let tests = required(&context.settings.tests, "tests")?;
        let path = std::path::absolute(tests)
            .unwrap_or_default()
            .display()
            .to_string();
        let (mutants, images, classes, layers, operators, not_applicable, notes, timings) =
            Default::default();
        let report = Report {
            format_version: report::FORMAT_VERSION,
            identity: identity.run.clone(),
            device: context.device_report(),
            model: context.model_report(identity.model.clone()),
            tests: TestsReport {
                original: context.tests.len(),
                generated: 0,
                path,
                sufficient: None,
            },
            scores: Scores::default(),
            search: None,
            mutants,
            images,
            classes,
            layers,
            operators,
            not_applicable,
            notes,
            timings,
            trained: 0,
        };
        let mut expected = Expectations::default();
        let Baseline { right, margins, .. } = &context.baseline;
        expected.failed = failures(right);
        expected.borderline = (0..right.len())
            .filter(|&test| right[test] && margins[test] < parts.noise)
            .collect();
        expected.noise = Some(parts.noise);
        expected.guides = parts
            .healthy
            .guides
            .iter()
            .chain(&parts.healthy.screens)
            .map(constants_digest)
            .collect();
        expected.set = Some(set_digest(&context.tests)?);
        Ok(Self {
            context,
            staging,
            report,
            images: Vec::new(),
            targets: Vec::new(),
            expected,
        })
    }

    /// A config.toml that the user has edited is kept as it is, with its comments, if it says the same.
    pub fn write_config(&self, config: &str, folder: &RunFolder) -> Result<()> {
        let says_the_same = Settings::of_run(folder.root())
            .and_then(|own| own.to_config())
            .is_ok_and(|own| own == config);
        let own = files::read(&folder.path(CONFIG))
            .ok()
            .filter(|_| says_the_same);
        // It must name every value, so that it outlives a change of the defaults.
        let is_complete = |own: &Vec<u8>| {
            let own = String::from_utf8_lossy(own);
            config
                .lines()
                .filter_map(|line| line.split_once(" = "))
                .all(|(key, _)| own.lines().any(|line| line.starts_with(key)))
        };
        write_staged(
            &self.staging.join(CONFIG),
            own.filter(is_complete)
                .as_deref()
                .unwrap_or(config.as_bytes()),
        )
    }

    /// Writes the remaining files, and returns the report.
    pub fn finish(mut self, parts: &Parts) -> Result<Report> {
        let clock = &self.context.clock;
        clock.stage("Writing", 0);
        if let Some(post) = &parts.post {
            self.write_matrix(post)?;
            self.write_step_scores(post)?;
        }
        StoredMutants::write(
            &self.staging,
            parts
                .post
                .as_ref()
                .map(|post| post.mutants.clone())
                .unwrap_or_default(),
        )?;
        self.report.trained = parts
            .instances
            .as_ref()
            .map_or(0, |instances| instances.trained());
        self.report.notes = clock.notes();
        self.report.timings = clock.timings();
        self.expected.write(&self.staging)?;
        write_reports(&self.staging, &self.report, &self.images)?;
        Ok(self.report)
    }

    /// The classes on the original tests. What the new images add is filled in from their outcomes.
    pub fn classes(&self) -> Vec<ClassReport> {
        let Context {
            tests, baseline, ..
        } = self.context;
        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (test, label) in tests.labels().iter().enumerate() {
            label
                .class()
                .inspect(|&class| members.entry(class).or_default().push(test));
        }
        let commonest_rival = |members: &[usize]| {
            let mut rivals: Vec<usize> =
                members.iter().map(|&test| baseline.rivals[test]).collect();
            rivals.sort_unstable();
            rivals
                .chunk_by(usize::eq)
                .max_by_key(|same| same.len())
                .map_or(0, |same| same[0])
        };
        let counted = self
            .report
            .of(Family::PostTraining)
            .filter(|mutant| mutant.before.counts());
        let class = |(index, members): (usize, Vec<usize>)| ClassReport {
            index,
            name: tests
                .class_names()
                .get(index)
                .cloned()
                .unwrap_or_else(|| index.to_string()),
            tests: members.len(),
            generated: 0,
            accuracy: share(members.iter().map(|&test| baseline.right[test])).unwrap_or(0.0),
            nearest: commonest_rival(&members),
            before: share(
                counted
                    .clone()
                    .map(|mutant| mutant.classes_before.binary_search(&index).is_ok()),
            ),
            after: None,
        };
        members.into_iter().map(class).collect()
    }

    /// KScore2, if there are recurrent mutants, at the steps of the last recurrent layer.
    fn write_step_scores(&self, post: &PostTraining) -> Result<()> {
        let Context {
            settings,
            subject,
            tests,
            clock,
            ..
        } = self.context;
        let mutants: Vec<&Mutant> = post
            .mutants
            .iter()
            .filter(|mutant| mutant.is_recurrent())
            .collect();
        let tests = first_images(tests, settings.kscore2.or(Some(32)));
        let is_wanted = !mutants.is_empty() && !tests.is_empty() && subject.classes().is_some();
        let mut forwards = subject
            .model
            .recurrent
            .iter()
            .filter(|layer| is_wanted && !layer.name.ends_with("/reverse"));
        let Some(layer) = forwards.next_back() else {
            return Ok(());
        };
        clock.stage("Scoring time steps", mutants.len() as u64);
        let scores = kscore2(subject, layer, &mutants, Tests::Set(&tests), clock)?;
        let rows = scores.iter().enumerate().flat_map(|(test, steps)| {
            steps.iter().enumerate().map(move |(step, score)| {
                vec![test.to_string(), step.to_string(), score.to_string()]
            })
        });
        write_staged(
            &self.staging.join("kscore2.csv"),
            &csv_table(&["test", "step", "kscore2"], rows)?,
        )
    }

    /// The outcome matrix, and the original tests ranked by the mutants that they kill.
    fn write_matrix(&mut self, post: &PostTraining) -> Result<()> {
        let Context {
            tests, baseline, ..
        } = self.context;
        let killers = |row: &Row| {
            row.killers()
                .map(|test| test.to_string())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let rows = post
            .mutants
            .iter()
            .zip(&post.matrix.rows)
            .map(|(mutant, row)| {
                vec![
                    mutant.id.clone(),
                    row.kill_count().to_string(),
                    killers(row),
                ]
            });
        write_staged(
            &self.staging.join("kills.csv"),
            &csv_table(&["mutant", "count", "tests"], rows)?,
        )?;

        let mut kills = vec![Vec::new(); tests.len()];
        post.killed_rows()
            .iter()
            .enumerate()
            .for_each(|(mutant, row)| row.killers().for_each(|test| kills[test].push(mutant)));
        let sufficient: BTreeSet<usize> = smallest_subset(&kills).into_iter().collect();
        self.report.tests.sufficient = Some(sufficient.len());
        let mutants = post
            .mutants
            .iter()
            .filter(|mutant| mutant.role != Role::Placebo)
            .count()
            .max(1);
        let mut order: Vec<usize> = (0..tests.len()).collect();
        order.sort_by_key(|&test| std::cmp::Reverse(kills[test].len()));
        let row = |test: usize| {
            let kscore1 = f64::from(post.matrix.disagreements[test]) / mutants as f64;
            let cells: [&dyn ToString; 7] = [
                &test,
                &tests.labels()[test],
                &baseline.right[test],
                &baseline.margins[test],
                &kills[test].len(),
                &kscore1,
                &sufficient.contains(&test),
            ];
            cells.map(ToString::to_string).into()
        };
        let header = [
            "test",
            "label",
            "right",
            "margin",
            "kills",
            "kscore1",
            "sufficient",
        ];
        write_staged(
            &self.staging.join("ranking.csv"),
            &csv_table(&header, order.into_iter().map(row))?,
        )
    }
}

/// Writes report.json, and what shows it and its `images` to people.
pub fn write_reports(staging: &Path, report: &Report, images: &[NewImage]) -> Result<()> {
    write_manifest(staging, &report.images)?;
    let mut by_label: Vec<(Label, &Image, &Image)> = images
        .iter()
        .map(|image| (image.find.label, &image.seed, &image.find.image))
        .collect();
    by_label.sort_by(|a, b| a.0.number().total_cmp(&b.0.number()));
    if !by_label.is_empty() {
        write_staged(
            &staging.join("contact-sheet.png"),
            &contact_sheet::draw(&by_label).to_png(),
        )?;
    }
    let pairs: Vec<[&Image; 2]> = images
        .iter()
        .map(|image| [&image.seed, &image.find.image])
        .collect();
    write_staged(
        &staging.join("report.html"),
        Page {
            report,
            pairs: &pairs,
        }
        .to_string()
        .as_bytes(),
    )?;
    let json = serde_json::to_vec_pretty(report)
        .map_err(|cause| Error::Internal(format!("cannot write the report: {cause}")))?;
    write_staged(&staging.join(REPORT), &json)
}

fn write_manifest(staging: &Path, images: &[ImageReport]) -> Result<()> {
    let header = [
        "file",
        "label",
        "seed",
        "recipe",
        "margin",
        "distance",
        "class_ratio",
        "nearest",
        "brightness",
        "contrast",
        "range",
        "roughness",
        "kills",
    ];
    let row = |image: &ImageReport| {
        let report::Figures {
            distance,
            class_ratio,
            nearest,
            brightness,
            contrast,
            range,
            roughness,
        } = image.figures;
        let figures = [
            Some(image.margin),
            Some(distance),
            class_ratio,
            Some(nearest),
            Some(brightness),
            Some(contrast),
            Some(range),
            Some(roughness),
        ];
        let named = [
            image.file.clone(),
            image.label.to_string(),
            image.seed.to_string(),
            image.recipe.clone(),
        ];
        named
            .into_iter()
            .chain(figures.map(cell))
            .chain([image.kills.len().to_string()])
            .collect()
    };
    write_staged(
        &staging.join("generated/manifest.csv"),
        &csv_table(&header, images.iter().map(row))?,
    )
}
