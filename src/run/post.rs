//! The post-training family in a run: its mutants, their verdicts, and its controls.

use std::time::Instant;

use mutaug_datasets::Label;

use super::baseline::sample;
use super::context::Context;
use crate::Result;
use crate::memo::Memo;
use crate::mutate::Role;
use crate::mutate::post::{Catalogue, Mutant, Selection, Site, Target, liveness, placebos, sites};
use crate::observer::{Muted, Observer};
use crate::report::{Family, FamilyScores, LayerReport, MutantReport, NotApplicable};
use crate::score::{Matrix, Row, Tests, Verdict, mean, mutant_score};
use crate::search::{self, Find, Goal, Search, as_tests};

pub struct PostTraining<'a> {
    context: &'a Context<'a>,
    sites: Vec<Site>,
    /// Targeted, held-out and placebo ones.
    pub mutants: Vec<Mutant>,
    pub not_applicable: Vec<NotApplicable>,
    /// On the original tests. Placebos do not count among its disagreements.
    pub matrix: Matrix,
    before: Vec<Verdict>,
    /// What scoring took for one mutant on one image.
    seconds_per_pair: f64,
}

impl<'a> PostTraining<'a> {
    /// Draws the mutants, unless `stored` ones are given, and scores them on the original tests.
    pub fn score(context: &'a Context, operators: &[String], stored: Option<Vec<Mutant>>, memo: &Memo) -> Result<Self> {
        let Context { settings, subject, tests, clock, .. } = context;
        let sites = sites(&subject.model);
        let sample = sample(tests, if subject.is_heavy() { 16 } else { 256 });
        let inputs = subject.inputs(Tests::Set(&sample), 0..sample.len())?;
        let live = liveness(&subject.engine, &subject.model.graph, &sites, &inputs)?;
        let (seed, draws) = (settings.random_seed(), settings.draw_count());
        let selection = Selection { operators, draws, subtle: settings.subtle, all_layers: settings.all_layers, seed };
        let mut catalogue = Catalogue::draw(&subject.model.graph, &sites, &live, &selection);
        let mutants =
            stored.map_or_else(|| memo.remember("mutants", || Ok((affordable(context, &mut catalogue)?, true))), Ok)?;

        let (faulty, faultless): (Vec<&Mutant>, Vec<&Mutant>) =
            mutants.iter().partition(|mutant| mutant.role != Role::Placebo);
        clock.stage("Scoring mutants", (mutants.len() * tests.len()) as u64);
        let (matrix, seconds): (Matrix, f64) = memo.remember("matrix", || {
            let start = Instant::now();
            let mut matrix = subject.matrix(&faulty, Tests::Set(tests), clock)?;
            let seconds = start.elapsed().as_secs_f64();
            matrix.rows.extend(subject.matrix(&faultless, Tests::Set(tests), clock)?.rows);
            Ok(((matrix, seconds), true))
        })?;
        let seconds_per_pair = seconds / (faulty.len() * tests.len()).max(1) as f64;
        let before = matrix.rows.iter().map(|row| row.verdict(context.baseline.right_count())).collect();
        let not_applicable = catalogue
            .not_applicable
            .iter()
            .map(|&(operator, reason)| NotApplicable { operator: operator.into(), reason: reason.into() });
        let mut family = Self {
            context,
            sites,
            not_applicable: not_applicable.collect(),
            mutants,
            matrix,
            before,
            seconds_per_pair,
        };
        family.probe_equivalents(&sample)?;
        Ok(family)
    }

    /// A mutant that changes nothing on the tests is still no equivalent if it does on their variations.
    fn probe_equivalents(&mut self, sample: &mutaug_datasets::Dataset) -> Result<()> {
        let Context { subject, settings, clock, .. } = self.context;
        let (size, mut random) =
            (subject.view.preprocessing.size, crate::seeding::generator(settings.random_seed(), "probes"));
        let suspects = self.positions(|_, verdict| verdict == Verdict::Equivalent);
        let mut probes = Vec::new();
        for index in (0..sample.len()).filter(|_| !suspects.is_empty()) {
            let renderer = mutaug_transforms::Renderer::new(
                &subject.frame(sample, index)?,
                size,
                &mutaug_transforms::Bounds::GLYPHS,
            );
            probes.push((renderer.render(&renderer.random(&mut random)).pixels(), sample.labels()[index]));
        }
        let probes: Vec<(&[u8], Label)> = probes.iter().map(|(pixels, label)| (&pixels[..], *label)).collect();
        for (&at, row) in
            suspects.iter().zip(subject.matrix(&self.pick(&suspects), Tests::Framed(&probes), &Muted(clock))?.rows)
        {
            if row.changed || self.mutants[at].role == Role::Placebo {
                self.before[at] = Verdict::Survived;
            }
        }
        Ok(())
    }

    /// The most new images whose controls can be computed in `seconds`.
    pub fn affordable_images(&self, seconds: f64) -> usize {
        let survivors = self.positions(|role, verdict| role == Role::HeldOut && verdict == Verdict::Survived).len();
        let runs = (super::judging::RANDOM_DRAWS + 1) * (survivors + 2) + self.mutants.len();
        ((seconds / (self.seconds_per_pair * runs as f64)) as usize).max(8)
    }

    /// At most `most` images that kill targeted mutants which the tests and the `kept` images miss.
    /// The operator that is `left_out` gets no attention.
    pub fn search(&self, search: &Search, kept: &[Find], most: usize, left_out: Option<&str>) -> Result<Vec<Find>> {
        let by_class = self.context.settings.goal == Some(Goal::Classes);
        let mut open = self.positions(|role, verdict| {
            role == Role::Targeted && (verdict == Verdict::Survived || by_class && verdict.counts())
        });
        open.retain(|&at| Some(&*self.mutants[at].operator) != left_out);
        let mut killed_in: Vec<Vec<usize>> = Vec::new();
        for (&at, row) in open.iter().zip(self.rows_on(&open, kept)?) {
            let by_kept = row.killers().map(|image| kept[image].label.class().unwrap_or(0));
            killed_in.push(
                self.matrix.rows[at].killed_classes(self.context.tests.labels()).into_iter().chain(by_kept).collect(),
            );
        }
        if !by_class {
            open =
                open.into_iter().zip(&killed_in).filter_map(|(at, classes)| classes.is_empty().then_some(at)).collect();
        }
        let targets: Vec<Target> = open.iter().filter_map(|&at| self.mutants[at].as_target()).collect();
        self.context.clock.stage("Searching", targets.len() as u64);
        search::against_targets(search, &targets, by_class.then_some(&killed_in), most)
    }

    /// For each placebo, whether a search aimed at it kills it; `None` once time has run out.
    pub fn attack_placebos(&self, search: &Search) -> Result<Vec<Option<bool>>> {
        use rayon::prelude::*;
        let placebos = self.positions(|role, _| role == Role::Placebo);
        self.context.clock.stage("Searching against placebos", placebos.len() as u64);
        let attack = |&at: &usize| {
            if search.is_out_of_time() {
                return Ok(None);
            }
            let finds = search::against_targets(search, self.mutants[at].as_target().as_slice(), None, 1)?;
            Ok(Some(self.rows_on(&[at], &finds)?[0].kill_count() > 0))
        };
        placebos
            .par_iter()
            .with_min_len(if self.context.subject.is_heavy() { usize::MAX } else { 1 })
            .map(attack)
            .collect()
    }

    /// The held-out score if `images` were added to the original tests.
    pub fn held_out_score_with(&self, images: &[Find]) -> Result<Option<f64>> {
        let count = |verdict| self.positions(|role, own| role == Role::HeldOut && own == verdict);
        let (killed, survivors) = (count(Verdict::Killed).len(), count(Verdict::Survived));
        let gained = self.rows_on(&survivors, images)?.iter().filter(|row| row.kill_count() > 0).count();
        Ok((killed + survivors.len() > 0).then(|| (killed + gained) as f64 / (killed + survivors.len()) as f64))
    }

    /// Each faulty mutant that counts, with the number of `images` that it takes to kill it, if they do.
    pub fn images_needed(&self, images: &[Find]) -> Result<Vec<(&Mutant, Option<usize>)>> {
        let counted = self.positions(|role, verdict| role != Role::Placebo && verdict.counts());
        let needed = |(&at, row): (&usize, Row)| {
            let by_images = row.killers().next().map(|image| image + 1);
            (&self.mutants[at], if self.before[at] == Verdict::Killed { Some(0) } else { by_images })
        };
        Ok(counted.iter().zip(self.rows_on(&counted, images)?).map(needed).collect())
    }

    pub fn rows_on_new(&self, images: &[Find]) -> Result<Vec<Row>> {
        self.rows_on(&(0..self.mutants.len()).collect::<Vec<_>>(), images)
    }

    /// The reports and scores, given each mutant's row on the new images and the result of
    /// [`Self::attack_placebos`].
    pub fn judge(&self, images: &[Find], rows: &[Row], attacked: &[Option<bool>]) -> (Vec<MutantReport>, FamilyScores) {
        let Context { tests, baseline, clock, .. } = self.context;
        if attacked.contains(&None) {
            let searched = attacked.iter().flatten().count();
            clock.note(&format!("Time ran out after searches against {searched} of {} placebos; the rest were only tried on the new images.", attacked.len()));
        }
        let labels: Vec<Label> = images.iter().map(|image| image.label).collect();
        let mut attacked = attacked.iter();
        let (mut reports, mut placebos_killed) = (Vec::new(), 0);
        for (((mutant, old), new), &before) in self.mutants.iter().zip(&self.matrix.rows).zip(rows).zip(&self.before) {
            let is_hit = (mutant.role == Role::Placebo && attacked.next() == Some(&Some(true))) || new.kill_count() > 0;
            placebos_killed += usize::from(mutant.role == Role::Placebo && is_hit);
            let classes_before = old.killed_classes(tests.labels());
            let classes_after: std::collections::BTreeSet<usize> =
                new.killed_classes(&labels).into_iter().chain(classes_before.clone()).collect();
            reports.push(MutantReport {
                layer: Some(mutant.layer.clone()),
                strength: mutant.strength.clone(),
                error_rate: Some(old.error_rate(baseline.right_count())),
                first_killer: new.killers().next(),
                classes_before,
                classes_after: classes_after.into_iter().collect(),
                after: if before == Verdict::Survived && is_hit { Verdict::Killed } else { before },
                ..MutantReport::new(&mutant.id, Family::PostTraining, &mutant.operator, mutant.role, before)
            });
        }
        let scores = FamilyScores { placebos_killed, ..self.scores(&reports) };
        (reports, scores)
    }

    fn scores(&self, reports: &[MutantReport]) -> FamilyScores {
        let of = |role: Role| reports.iter().filter(move |report| report.role == role);
        let counted = || reports.iter().filter(|report| report.role != Role::Placebo && report.before.counts());
        let classes: std::collections::BTreeSet<usize> =
            self.context.tests.labels().iter().filter_map(|&label| label.class()).collect();
        let class_wise = |killed_in: fn(&MutantReport) -> usize| {
            mean(counted().map(|report| killed_in(report) as f64 / classes.len() as f64))
                .filter(|_| !classes.is_empty())
        };
        FamilyScores {
            before: mutant_score(of(Role::Targeted).map(|report| report.before)),
            after: mutant_score(of(Role::Targeted).map(|report| report.after)),
            held_out_before: mutant_score(of(Role::HeldOut).map(|report| report.before)),
            held_out_after: mutant_score(of(Role::HeldOut).map(|report| report.after)),
            placebos: of(Role::Placebo).count(),
            placebos_killed_before: of(Role::Placebo).filter(|report| report.before == Verdict::Killed).count(),
            class_wise_before: class_wise(|report| report.classes_before.len()),
            class_wise_after: class_wise(|report| report.classes_after.len()),
            error_rate: mean(counted().filter_map(|report| report.error_rate)),
            ..FamilyScores::default()
        }
    }

    /// The rows, on the original tests, of the faulty mutants that the tests kill.
    pub fn killed_rows(&self) -> Vec<&Row> {
        self.positions(|role, verdict| role != Role::Placebo && verdict == Verdict::Killed)
            .into_iter()
            .map(|at| &self.matrix.rows[at])
            .collect()
    }

    /// The rows, on the original tests, of the faulty mutants that are neither trivial nor equivalent.
    pub fn counted_rows(&self) -> Vec<Row> {
        let counted = self.positions(|role, verdict| role != Role::Placebo && verdict.counts());
        counted.into_iter().map(|at| self.matrix.rows[at].clone()).collect()
    }

    pub fn layers(&self) -> Vec<LayerReport> {
        self.sites.iter().map(|site| LayerReport::of(site, &self.context.subject.model.graph)).collect()
    }

    fn positions(&self, wanted: impl Fn(Role, Verdict) -> bool) -> Vec<usize> {
        (0..self.mutants.len()).filter(|&at| wanted(self.mutants[at].role, self.before[at])).collect()
    }

    fn pick(&self, positions: &[usize]) -> Vec<&Mutant> {
        positions.iter().map(|&at| &self.mutants[at]).collect()
    }

    fn rows_on(&self, positions: &[usize], images: &[Find]) -> Result<Vec<Row>> {
        Ok(self
            .context
            .subject
            .matrix(&self.pick(positions), Tests::Framed(&as_tests(images)), &Muted(&self.context.clock))?
            .rows)
    }
}

/// The catalogue's mutants and the placebos, thinned to what the user's limits allow.
fn affordable(context: &Context, catalogue: &mut Catalogue) -> Result<Vec<Mutant>> {
    let Context { settings, subject, tests, clock, .. } = context;
    let mut placebo_count = settings.placebo_count();
    settings.max_mutants.inspect(|&most| catalogue.thin(most, settings.random_seed()));
    if let Some(limit) = settings.time_limit.filter(|_| !catalogue.mutants.is_empty()) {
        let (total, sample) = (catalogue.mutants.len(), sample(tests, 16));
        let trial: Vec<&Mutant> = catalogue.mutants.iter().step_by(total.div_ceil(12)).collect();
        let start = Instant::now();
        subject.matrix(&trial, Tests::Set(&sample), &Muted(clock))?;
        let each = start.elapsed().as_secs_f64() / ((trial.len() + 2) * sample.len()) as f64 * tests.len() as f64;
        // A placebo changes every layer, so it costs about as much as two mutants.
        let needed = each * (total + 2 * placebo_count) as f64;
        if needed > limit.as_secs_f64() / 3.0 {
            let share = limit.as_secs_f64() / 5.0 / needed;
            placebo_count = ((placebo_count as f64 * share).ceil() as usize).max(2).min(placebo_count);
            catalogue.thin(((total as f64 * share) as usize).max(4), settings.random_seed());
            clock.note(&format!(
                "Scoring all {total} mutants would take about {needed:.0} s, over a third of the time limit, so {} were drawn, with {placebo_count} placebos.",
                catalogue.mutants.len()
            ));
        }
    }
    Ok([std::mem::take(&mut catalogue.mutants), placebos(placebo_count, settings.random_seed(), "placebos")].concat())
}
