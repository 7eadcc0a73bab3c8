//! Assembles the report and the files of a run in its staging folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use mutaug_datasets::{Image, Label};
use sha2::{Digest, Sha256};

use super::baseline::Baseline;
use super::context::{Context, digest, first_images};
use super::folder::REPORT;
use super::post::PostTraining;
use super::stored::{Expectations, StoredImage, StoredImages, StoredMutants, failures};
use crate::files::{cell, csv_table, write_whole};
use crate::mutate::post::Mutant;
use crate::observer::Observer;
use crate::report::html::Page;
use crate::report::{
    self, ClassReport, Family, FamilyScores, ImageReport, MutantReport, Report, Role, Scores, TestsReport, Verdict,
    contact_sheet,
};
use crate::score::steps::kscore2;
use crate::score::{Row, Tests, mean, share};
use crate::search::{Find, Panel, smallest_subset};
use crate::{Error, Result};

pub struct Draft<'a> {
    context: &'a Context<'a>,
    staging: PathBuf,
    pub report: Report,
    /// As decoded from their saved files.
    pub images: Vec<Find>,
    /// The seed of each image.
    seeds: Vec<Image>,
    /// The ids of the pre-training mutants that the search aimed at.
    pub targets: Vec<String>,
    pub expected: Expectations,
}

impl<'a> Draft<'a> {
    pub fn new(context: &'a Context, identity: String, staging: PathBuf) -> Self {
        let path = context
            .settings
            .tests
            .as_ref()
            .and_then(|path| std::path::absolute(path).ok())
            .unwrap_or_default()
            .display()
            .to_string();
        let (mutants, images, classes, layers, operators, not_applicable, notes, timings) = Default::default();
        let report = Report {
            format_version: report::FORMAT_VERSION,
            identity,
            device: context.device_report(),
            model: context.model_report(),
            tests: TestsReport { original: context.tests.len(), generated: 0, path, sufficient: None },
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
        Self {
            context,
            staging,
            report,
            images: Vec::new(),
            seeds: Vec::new(),
            targets: Vec::new(),
            expected: Expectations::default(),
        }
    }

    /// Saves the images and the enlarged set. What is judged from here on is read back from the files.
    pub fn add_images(&mut self, images: Vec<Find>, mut stored: StoredImages) -> Result<()> {
        let Context { subject, tests, clock, .. } = self.context;
        clock.stage("Writing", 0);
        stored.accepted.clear();
        for Find { origin, label, image, .. } in images {
            // Named by content, so that a name in a review always means the same image.
            let file = format!("seed{}-{}.png", origin.seed, &format!("{:x}", Sha256::digest(&image.pixels))[..8]);
            let path = self.staging.join("generated").join(&file);
            write_whole(&path, &image.to_png())?;
            let image = Image::open(&path)?.with_channels(image.channels);
            self.report.images.push(ImageReport {
                file: file.clone(),
                label: report::label_value(label),
                seed: origin.seed,
                target: origin.target.clone(),
                recipe: origin.recipe.describe(&stored.bounds, image.height.min(image.width)),
                margin: origin.margin,
                figures: origin.figures,
                healthy_pass_rate: None,
                kills: Vec::new(),
            });
            stored.accepted.push(StoredImage { file, origin: origin.clone() });
            self.seeds.push(self.context.seed(origin.seed)?.image);
            self.images.push(Find {
                framed: subject.view.frame(image.clone()).map_err(Error::Internal)?,
                origin,
                label,
                image,
            });
        }
        stored.write(&self.staging)?;
        self.targets = stored.targets;
        let new: Vec<(Image, Label)> = self.images.iter().map(|find| (find.image.clone(), find.label)).collect();
        let path = tests.write_enlarged(&new, &self.staging, "tests")?;
        self.report.tests.path =
            path.strip_prefix(&self.staging).unwrap_or(&path).display().to_string().replace('\\', "/");
        self.report.tests.generated = new.len();
        Ok(())
    }

    /// `killers` are the new images that kill it.
    pub fn add_mutant(&mut self, mutant: MutantReport, killers: impl IntoIterator<Item = usize>) {
        if mutant.before == Verdict::Survived && mutant.role != Role::Placebo {
            killers.into_iter().for_each(|image| self.report.images[image].kills.push(self.report.mutants.len()));
        }
        self.report.mutants.push(mutant);
    }

    /// `rows` are the mutants' outcomes on the new images.
    pub fn add_post_training(&mut self, post: &PostTraining, rows: &[Row], attacked: &[Option<bool>]) {
        let (mutants, scores) = post.judge(&self.images, rows, attacked);
        let judges = || mutants.iter().filter(|mutant| mutant.role == Role::HeldOut && mutant.before.counts());
        let score_up_to = |last: usize| {
            share(judges().map(|mutant| {
                mutant.before == Verdict::Killed || mutant.first_killer.is_some_and(|image| image <= last)
            }))
        };
        self.report
            .search
            .iter_mut()
            .for_each(|search| search.curve = (0..self.images.len()).filter_map(score_up_to).collect());
        mutants.into_iter().zip(rows).for_each(|(mutant, row)| self.add_mutant(mutant, row.killers()));
        self.report.scores.post_training = Some(scores);
        self.report.layers = post.layers();
        self.report.not_applicable.extend(post.not_applicable.iter().cloned());
    }

    /// Notes what the next model is held to, given the model's rounding `noise` and the `healthy` panel.
    pub fn expect(&mut self, noise: f32, healthy: &Panel) {
        let Baseline { right, margins, .. } = &self.context.baseline;
        self.expected.failed = failures(right);
        self.expected.borderline = (0..right.len()).filter(|&test| right[test] && margins[test] < noise).collect();
        self.expected.guides = healthy.guides.iter().chain(&healthy.screens).map(digest).collect();
    }

    fn classes(&self) -> Vec<ClassReport> {
        let Context { tests, baseline, .. } = self.context;
        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (test, label) in tests.labels().iter().enumerate() {
            label.class().inspect(|&class| members.entry(class).or_default().push(test));
        }
        let commonest_rival = |members: &[usize]| {
            let mut rivals: Vec<usize> = members.iter().map(|&test| baseline.rivals[test]).collect();
            rivals.sort_unstable();
            rivals.chunk_by(usize::eq).max_by_key(|same| same.len()).map_or(0, |same| same[0])
        };
        let counted = || {
            self.report.mutants.iter().filter(|mutant| {
                mutant.family == Family::PostTraining && mutant.role != Role::Placebo && mutant.before.counts()
            })
        };
        let class = |(index, members): (usize, Vec<usize>)| ClassReport {
            index,
            name: tests.class_names().get(index).cloned().unwrap_or_else(|| index.to_string()),
            tests: members.len(),
            generated: self.images.iter().filter(|image| image.label.class() == Some(index)).count(),
            accuracy: share(members.iter().map(|&test| baseline.right[test])).unwrap_or(0.0),
            nearest: commonest_rival(&members),
            before: share(counted().map(|mutant| mutant.classes_before.binary_search(&index).is_ok())),
            after: share(counted().map(|mutant| mutant.classes_after.binary_search(&index).is_ok())),
        };
        members.into_iter().map(class).collect()
    }

    fn write_manifest(&self) -> Result<()> {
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
            let report::Figures { distance, class_ratio, nearest, brightness, contrast, range, roughness } =
                image.figures;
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
            let named = [image.file.clone(), image.label.to_string(), image.seed.to_string(), image.recipe.clone()];
            named.into_iter().chain(figures.map(cell)).chain([image.kills.len().to_string()]).collect()
        };
        write_whole(
            &self.staging.join("generated/manifest.csv"),
            &csv_table(&header, self.report.images.iter().map(row))?,
        )
    }

    /// KScore2, if there are recurrent mutants, at the steps of the last recurrent layer.
    fn write_step_scores(&self, post: &PostTraining) -> Result<()> {
        let Context { settings, subject, tests, clock, .. } = self.context;
        let mutants: Vec<&Mutant> = post.mutants.iter().filter(|mutant| mutant.is_recurrent()).collect();
        let tests = first_images(tests, settings.kscore2.or(Some(32)));
        let is_wanted = !mutants.is_empty() && !tests.is_empty() && subject.classes().is_some();
        let mut forwards =
            subject.model.recurrent.iter().filter(|layer| is_wanted && !layer.name.ends_with("/reverse"));
        let Some(layer) = forwards.next_back() else { return Ok(()) };
        clock.stage("Scoring time steps", mutants.len() as u64);
        let scores = kscore2(subject, layer, &mutants, Tests::Set(&tests), clock)?;
        let rows = scores.iter().enumerate().flat_map(|(test, steps)| {
            steps
                .iter()
                .enumerate()
                .map(move |(step, score)| vec![test.to_string(), step.to_string(), score.to_string()])
        });
        write_whole(&self.staging.join("kscore2.csv"), &csv_table(&["test", "step", "kscore2"], rows)?)
    }

    /// The outcome matrix, and the original tests ranked by the mutants that they kill.
    fn write_outcomes(&mut self, post: &PostTraining) -> Result<()> {
        let Context { tests, baseline, .. } = self.context;
        let killers = |row: &Row| row.killers().map(|test| test.to_string()).collect::<Vec<_>>().join(" ");
        let rows = post
            .mutants
            .iter()
            .zip(&post.matrix.rows)
            .map(|(mutant, row)| vec![mutant.id.clone(), row.kill_count().to_string(), killers(row)]);
        write_whole(&self.staging.join("kills.csv"), &csv_table(&["mutant", "count", "tests"], rows)?)?;

        let mut kills = vec![Vec::new(); tests.len()];
        post.killed_rows()
            .iter()
            .enumerate()
            .for_each(|(mutant, row)| row.killers().for_each(|test| kills[test].push(mutant)));
        let sufficient: BTreeSet<usize> = smallest_subset(&kills).into_iter().collect();
        self.report.tests.sufficient = Some(sufficient.len());
        let mutants = post.mutants.iter().filter(|mutant| mutant.role != Role::Placebo).count().max(1);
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
        let header = ["test", "label", "right", "margin", "kills", "kscore1", "sufficient"];
        write_whole(&self.staging.join("ranking.csv"), &csv_table(&header, order.into_iter().map(row))?)
    }
}

/// `baselines` holds the score with boundary images, and then with each draw of random ones.
pub fn add_controls(scores: &mut Option<FamilyScores>, healthy_pass_rate: Option<f64>, baselines: &[Option<f64>]) {
    if let (Some(scores), Some((boundary, random))) = (scores, baselines.split_first()) {
        (scores.healthy_pass_rate, scores.boundary_after, scores.random_after) =
            (healthy_pass_rate, *boundary, mean(random.iter().flatten().copied()));
    }
}

/// Writes the remaining files, and returns the report.
pub fn finish(mut draft: Draft, post: Option<&PostTraining>) -> Result<Report> {
    let clock = &draft.context.clock;
    clock.stage("Writing", 0);
    draft.report.classes = draft.classes();
    draft.write_manifest()?;
    post.iter().try_for_each(|post| draft.write_outcomes(post).and_then(|()| draft.write_step_scores(post)))?;
    StoredMutants::write(&draft.staging, post.map(|post| post.mutants.clone()).unwrap_or_default())?;
    let mut pairs: Vec<(Label, &Image, &Image)> =
        draft.images.iter().zip(&draft.seeds).map(|(find, seed)| (find.label, seed, &find.image)).collect();
    pairs.sort_by(|a, b| a.0.number().total_cmp(&b.0.number()));
    if !pairs.is_empty() {
        write_whole(&draft.staging.join("contact-sheet.png"), &contact_sheet::draw(&pairs).to_png())?;
    }
    (draft.report.notes, draft.report.timings) = (clock.notes(), clock.timings());
    let json = serde_json::to_vec_pretty(&draft.report)
        .map_err(|cause| Error::Internal(format!("cannot write the report: {cause}")))?;
    let pairs: Vec<[&Image; 2]> =
        draft.seeds.iter().zip(&draft.images).map(|(seed, find)| [seed, &find.image]).collect();
    write_whole(
        &draft.staging.join("report.html"),
        Page { report: &draft.report, pairs: &pairs }.to_string().as_bytes(),
    )?;
    draft.expected.write(&draft.staging)?;
    write_whole(&draft.staging.join(REPORT), &json)?;
    Ok(draft.report)
}
