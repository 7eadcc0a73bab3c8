//! The post-training family in a run: its mutants, their verdicts, and its controls.

use std::collections::BTreeMap;
use std::time::Instant;

use mutaug_datasets::{Dataset, Label};
use mutaug_transforms::Renderer;

use super::baseline::sample;
use super::context::Context;
use crate::Result;
use crate::memo::Memo;
use crate::mutate::Role;
use crate::mutate::post::{Catalogue, Mutant, Selection, Site, Target, liveness, placebos, sites};
use crate::observer::{Muted, Observer};
use crate::report::{Family, FamilyScores, LayerReport, MutantReport, NotApplicable};
use crate::score::{Matrix, Row, Tests, Verdict, mean, mutant_score};
use crate::search::{self, Find, Goal, Profile, Search, Seed, as_tests};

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
    pub fn score(
        context: &'a Context,
        operators: &[String],
        stored: Option<Vec<Mutant>>,
        memo: &Memo,
    ) -> Result<Self> {
        let Context {
            settings,
            subject,
            tests,
            clock,
            ..
        } = context;
        let sites = sites(&subject.model);
        let sample = probing_sample(context);
        let inputs = subject.inputs(Tests::Set(&sample), 0..sample.len())?;
        let live = liveness(&subject.engine, &subject.model.graph, &sites, &inputs)?;
        let (seed, draws) = (settings.random_seed(), settings.draw_count());
        let selection = Selection {
            operators,
            draws,
            subtle: settings.subtle,
            all_layers: settings.all_layers,
            seed,
        };
        let mut catalogue = Catalogue::draw(&subject.model.graph, &sites, &live, &selection);
        let mutants = stored.map_or_else(
            || {
                memo.remember("mutants", || {
                    Ok((affordable(context, &mut catalogue)?, true))
                })
            },
            Ok,
        )?;

        let (faulty, faultless): (Vec<&Mutant>, Vec<&Mutant>) = mutants
            .iter()
            .partition(|mutant| mutant.role != Role::Placebo);
        clock.stage("Scoring mutants", (mutants.len() * tests.len()) as u64);
        let (matrix, seconds): (Matrix, f64) = memo.remember("matrix", || {
            let start = Instant::now();
            let mut matrix = subject.matrix(&faulty, Tests::Set(tests), clock)?;
            let seconds = start.elapsed().as_secs_f64();
            matrix
                .rows
                .extend(subject.matrix(&faultless, Tests::Set(tests), clock)?.rows);
            Ok(((matrix, seconds), true))
        })?;
        let seconds_per_pair = seconds / (faulty.len() * tests.len()).max(1) as f64;
        let before = matrix
            .rows
            .iter()
            .map(|row| row.verdict(context.baseline.right_count()))
            .collect();
        let not_applicable =
            catalogue
                .not_applicable
                .iter()
                .map(|&(operator, reason)| NotApplicable {
                    operator: operator.into(),
                    reason: reason.into(),
                });
        let not_applicable = not_applicable.collect();
        Ok(Self {
            context,
            sites,
            not_applicable,
            mutants,
            matrix,
            before,
            seconds_per_pair,
        })
    }

    /// A mutant that changes nothing on the tests is still no equivalent if it does on the variations of them that the
    /// run's `profile` allows.
    pub fn probe_equivalents(&mut self, profile: Profile) -> Result<()> {
        let Context {
            subject,
            settings,
            tests,
            clock,
            ..
        } = self.context;
        let suspects = self.positions(|_, verdict| verdict == Verdict::Equivalent);
        if suspects.is_empty() {
            return Ok(());
        }
        let sample = probing_sample(self.context);
        let seeds: Vec<Seed> = (0..sample.len())
            .map(|position| Seed::load(subject, &sample, position, tests, true))
            .collect::<Result<_>>()?;
        let bounds = profile.resolved(&seeds).bounds();
        let mut random = crate::seeding::generator(settings.random_seed(), "probes");
        let mut probes = Vec::new();
        for seed in &seeds {
            let renderer = Renderer::new(&seed.framed, subject.view.preprocessing.size, &bounds);
            let recipe = renderer.random(&mut random);
            probes.push((renderer.render(&recipe).pixels(), seed.label));
        }
        let probes: Vec<(&[u8], Label)> = probes
            .iter()
            .map(|(pixels, label)| (&pixels[..], *label))
            .collect();
        let rows = subject
            .matrix(&self.pick(&suspects), Tests::Framed(&probes), &Muted(clock))?
            .rows;
        for (&at, row) in suspects.iter().zip(rows) {
            if row.changed || self.mutants[at].role == Role::Placebo {
                self.before[at] = Verdict::Survived;
            }
        }
        Ok(())
    }

    /// The most new images whose controls can be computed in `seconds`.
    ///
    /// The controls run on held-out mutants, but how many of those there are, or survive, must not decide which images are
    /// made. Targeted mutants are drawn alike, so they stand in for them.
    pub fn affordable_images(&self, seconds: f64) -> usize {
        /// However short the time, a run should have something to show.
        const MIN_IMAGES: usize = 8;
        let targeted = self.positions(|role, _| role == Role::Targeted).len();
        let survivors = self
            .positions(|role, verdict| role == Role::Targeted && verdict == Verdict::Survived)
            .len();
        let placebos = self.positions(|role, _| role == Role::Placebo).len();
        let runs = (super::judging::RANDOM_DRAWS + 1) * (survivors + 2) + 2 * targeted + placebos;
        ((seconds / (self.seconds_per_pair * runs as f64)) as usize).max(MIN_IMAGES)
    }

    /// At most `most` images that kill targeted mutants which the tests and the `kept` images miss.
    /// The operator that is `left_out` gets no attention.
    pub fn search(
        &self,
        search: &Search,
        kept: &[Find],
        most: usize,
        left_out: Option<&str>,
    ) -> Result<Vec<Find>> {
        let by_class = self.context.settings.goal == Some(Goal::Classes);
        let mut open = self.positions(|role, verdict| {
            role == Role::Targeted && (verdict == Verdict::Survived || by_class && verdict.counts())
        });
        open.retain(|&at| Some(&*self.mutants[at].operator) != left_out);
        let mut killed_in: Vec<Vec<usize>> = Vec::new();
        for (&at, row) in open.iter().zip(self.rows_on(&open, kept)?) {
            let by_kept = row
                .killers()
                .map(|image| kept[image].label.class().unwrap_or(0));
            killed_in.push(
                self.matrix.rows[at]
                    .killed_classes(self.context.tests.labels())
                    .into_iter()
                    .chain(by_kept)
                    .collect(),
            );
        }
        if !by_class {
            open = open
                .into_iter()
                .zip(&killed_in)
                .filter_map(|(at, classes)| classes.is_empty().then_some(at))
                .collect();
        }
        let targets: Vec<Target> = open
            .iter()
            .filter_map(|&at| self.mutants[at].as_target())
            .collect();
        self.context.clock.stage("Searching", targets.len() as u64);
        search::against_targets(search, &targets, by_class.then_some(&killed_in), most)
    }

    /// The ids of the placebos that a search aimed at them kills.
    pub fn attack_placebos(&self, search: &Search) -> Result<Vec<String>> {
        use rayon::prelude::*;
        let placebos = self.positions(|role, _| role == Role::Placebo);
        self.context
            .clock
            .stage("Searching against placebos", placebos.len() as u64);
        let attack = |&at: &usize| {
            if search.is_out_of_time() {
                return Ok(None);
            }
            let finds =
                search::against_targets(search, self.mutants[at].as_target().as_slice(), None, 1)?;
            Ok(Some(self.rows_on(&[at], &finds)?[0].kill_count() > 0))
        };
        let together = if self.context.subject.is_heavy() {
            usize::MAX
        } else {
            1
        };
        let killed: Vec<Option<bool>> = placebos
            .par_iter()
            .with_min_len(together)
            .map(attack)
            .collect::<Result<_>>()?;
        if killed.contains(&None) {
            self.context.clock.note(&format!(
                "Time ran out after searches against {} of {} placebos; the rest were only tried on the new images.",
                killed.iter().flatten().count(),
                killed.len()
            ));
        }
        let killed = placebos
            .iter()
            .zip(killed)
            .filter(|(_, killed)| *killed == Some(true));
        Ok(killed.map(|(&at, _)| self.mutants[at].id.clone()).collect())
    }

    /// The held-out score if `images` were added to the original tests.
    pub fn held_out_score_with(&self, images: &[Find]) -> Result<Option<f64>> {
        let count = |verdict| self.positions(|role, own| role == Role::HeldOut && own == verdict);
        let (killed, survivors) = (count(Verdict::Killed).len(), count(Verdict::Survived));
        let gained = self
            .rows_on(&survivors, images)?
            .iter()
            .filter(|row| row.kill_count() > 0)
            .count();
        Ok((killed + survivors.len() > 0)
            .then(|| (killed + gained) as f64 / (killed + survivors.len()) as f64))
    }

    /// Each faulty mutant that counts, with the number of `images` that it takes to kill it, if they do.
    pub fn images_needed(&self, images: &[Find]) -> Result<Vec<(&Mutant, Option<usize>)>> {
        let counted = self.positions(|role, verdict| role != Role::Placebo && verdict.counts());
        let needed = |(&at, row): (&usize, Row)| {
            let by_images = row.killers().next().map(|image| image + 1);
            (
                &self.mutants[at],
                if self.before[at] == Verdict::Killed {
                    Some(0)
                } else {
                    by_images
                },
            )
        };
        Ok(counted
            .iter()
            .zip(self.rows_on(&counted, images)?)
            .map(needed)
            .collect())
    }

    /// The reports and scores on the original tests. What the new images add is filled in from their outcomes.
    pub fn reports(&self) -> (Vec<MutantReport>, FamilyScores) {
        let Context {
            tests, baseline, ..
        } = self.context;
        let mut reports = Vec::new();
        for ((mutant, row), &before) in self.mutants.iter().zip(&self.matrix.rows).zip(&self.before)
        {
            reports.push(MutantReport {
                layer: Some(mutant.layer.clone()),
                strength: mutant.strength.clone(),
                error_rate: Some(row.error_rate(baseline.right_count())),
                classes_before: row.killed_classes(tests.labels()),
                ..MutantReport::new(
                    &mutant.id,
                    Family::PostTraining,
                    &mutant.operator,
                    mutant.role,
                    before,
                )
            });
        }
        let scores = self.scores(&reports);
        (reports, scores)
    }

    fn scores(&self, reports: &[MutantReport]) -> FamilyScores {
        let of = |role: Role| reports.iter().filter(move |report| report.role == role);
        let counted = || {
            reports
                .iter()
                .filter(|report| report.role != Role::Placebo && report.before.counts())
        };
        let classes: std::collections::BTreeSet<usize> = self
            .context
            .tests
            .labels()
            .iter()
            .filter_map(|&label| label.class())
            .collect();
        let class_wise =
            mean(counted().map(|report| report.classes_before.len() as f64 / classes.len() as f64));
        FamilyScores {
            before: mutant_score(of(Role::Targeted).map(|report| report.before)),
            held_out_before: mutant_score(of(Role::HeldOut).map(|report| report.before)),
            placebos: of(Role::Placebo).count(),
            placebos_killed_before: of(Role::Placebo)
                .filter(|report| report.before == Verdict::Killed)
                .count(),
            class_wise_before: class_wise.filter(|_| !classes.is_empty()),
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
        counted
            .into_iter()
            .map(|at| self.matrix.rows[at].clone())
            .collect()
    }

    pub fn layers(&self) -> Vec<LayerReport> {
        self.sites
            .iter()
            .map(|site| LayerReport::of(site, &self.context.subject.model.graph))
            .collect()
    }

    fn positions(&self, wanted: impl Fn(Role, Verdict) -> bool) -> Vec<usize> {
        (0..self.mutants.len())
            .filter(|&at| wanted(self.mutants[at].role, self.before[at]))
            .collect()
    }

    fn pick(&self, positions: &[usize]) -> Vec<&Mutant> {
        positions.iter().map(|&at| &self.mutants[at]).collect()
    }

    fn rows_on(&self, positions: &[usize], images: &[Find]) -> Result<Vec<Row>> {
        Ok(self
            .context
            .subject
            .matrix(
                &self.pick(positions),
                Tests::Framed(&as_tests(images)),
                &Muted(&self.context.clock),
            )?
            .rows)
    }
}

/// For the id of each of the `mutants`, the positions of the `images` that kill it.
pub fn killers(
    context: &Context,
    mutants: &[Mutant],
    images: &[Find],
) -> Result<BTreeMap<String, Vec<usize>>> {
    let all: Vec<&Mutant> = mutants.iter().collect();
    let matrix = context.subject.matrix(
        &all,
        Tests::Framed(&as_tests(images)),
        &Muted(&context.clock),
    )?;
    Ok(mutants
        .iter()
        .zip(matrix.rows)
        .map(|(mutant, row)| (mutant.id.clone(), row.killers().collect()))
        .collect())
}

/// The tests on which live neurons are found, and from which probes for equivalent mutants are made.
fn probing_sample(context: &Context) -> Dataset {
    sample(
        &context.tests,
        if context.subject.is_heavy() { 16 } else { 256 },
    )
}

/// The catalogue's mutants and the placebos, thinned to what the user's limits allow.
fn affordable(context: &Context, catalogue: &mut Catalogue) -> Result<Vec<Mutant>> {
    let Context {
        settings,
        subject,
        tests,
        clock,
        ..
    } = context;
    let mut placebo_count = settings.placebo_count();
    settings
        .max_mutants
        .inspect(|&most| catalogue.thin(most, settings.random_seed()));
    if let Some(limit) = settings
        .time_limit
        .filter(|_| !catalogue.mutants.is_empty())
    {
        let (total, sample) = (catalogue.mutants.len(), sample(tests, 16));
        let trial: Vec<&Mutant> = catalogue
            .mutants
            .iter()
            .step_by(total.div_ceil(12))
            .collect();
        let start = Instant::now();
        subject.matrix(&trial, Tests::Set(&sample), &Muted(clock))?;
        let each = start.elapsed().as_secs_f64() / ((trial.len() + 2) * sample.len()) as f64
            * tests.len() as f64;
        // A placebo changes every layer, so it costs about as much as two mutants.
        let needed = each * (total + 2 * placebo_count) as f64;
        if needed > limit.as_secs_f64() / 3.0 {
            let share = limit.as_secs_f64() / 5.0 / needed;
            placebo_count = ((placebo_count as f64 * share).ceil() as usize)
                .max(2)
                .min(placebo_count);
            catalogue.thin(
                ((total as f64 * share) as usize).max(4),
                settings.random_seed(),
            );
            clock.note(&format!(
                "Scoring all {total} mutants would take about {needed:.0} s, over a third of the time limit, so {} were drawn, with {placebo_count} placebos.",
                catalogue.mutants.len()
            ));
        }
    }
    Ok([
        std::mem::take(&mut catalogue.mutants),
        placebos(placebo_count, settings.random_seed(), "placebos"),
    ]
    .concat())
}

#[cfg(test)]
mod tests {
    use mutaug_datasets::sample;

    use super::*;
    use crate::{Device, Settings, Silent};

    #[test]
    fn held_out_mutants_have_no_say_in_the_number_of_images_that_a_time_limit_allows() {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = Settings::new(
            folder.path().join("model.onnx"),
            folder.path().join("tests.npz"),
            "unused",
        );
        settings.device = Some(Device::Cpu);
        settings.max_mutants = Some(40);
        std::fs::write(folder.path().join("model.onnx"), sample::LENET5).unwrap();
        sample::mnist()
            .subset(&Vec::from_iter(0..16))
            .save(&folder.path().join("tests.npz"), None)
            .unwrap();
        let context = Context::open(&settings, &Silent).unwrap();
        let mut family = PostTraining::score(&context, &[], None, &Memo::default()).unwrap();
        family.seconds_per_pair = 1e-4;
        let budget = family.affordable_images(60.0);

        let held_out = family.positions(|role, _| role == Role::HeldOut);
        for verdict in [Verdict::Killed, Verdict::Survived, Verdict::Trivial] {
            held_out.iter().for_each(|&at| family.before[at] = verdict);
            assert_eq!(family.affordable_images(60.0), budget);
        }
        for &at in held_out.iter().rev() {
            family.mutants.remove(at);
            family.before.remove(at);
        }
        assert_eq!(family.affordable_images(60.0), budget);
        assert!(
            !held_out.is_empty() && family.affordable_images(30.0) < budget,
            "the time limit binds"
        );
    }
}
