//! The judges' side of a run: verdicts on the enlarged set, and the controls.

use super::instances::{Instances, Program};
use super::parts::Parts;
use super::pre::{self, Court, Plan, Ruling};
use super::results::{self, Draft};
use super::stored::failures;
use crate::Result;
use crate::observer::Observer;
use crate::report::{MutantReport, Verdict};
use crate::score::{Tests, mean, share};
use crate::search::{Find, as_tests, at_random, near_the_boundary};

pub const RANDOM_DRAWS: usize = 10;

impl Parts<'_> {
    /// Everything from here on may see the judges, so nothing here changes the images.
    pub(super) fn judge(&self, draft: &mut Draft) -> Result<()> {
        let pass_rate = self.healthy_pass_rate(draft)?;
        let baselines = self.baseline_images(draft.images.len())?;
        if let Some(post) = &self.post {
            self.context.clock.stage("Judging", 0);
            let scores: Vec<Option<f64>> =
                baselines.iter().map(|images| post.held_out_score_with(images)).collect::<Result<_>>()?;
            let rows = post.rows_on_new(&draft.images)?;
            let attacked = self
                .ground
                .as_ref()
                .map_or(Ok(Vec::new()), |ground| post.attack_placebos(&ground.search(&self.memo, 0.8)))?;
            draft.add_post_training(post, &rows, &attacked);
            results::add_controls(&mut draft.report.scores.post_training, pass_rate, &scores);
        }
        if let Some((instances, plan)) = self.pre() {
            let scores = self.judge_pre_training(instances, plan, draft, &baselines)?;
            results::add_controls(&mut draft.report.scores.pre_training, pass_rate, &scores);
        }
        Ok(())
    }

    /// Returns the score of each of the `baselines`.
    fn judge_pre_training(
        &self,
        instances: &Instances,
        plan: &Plan,
        draft: &mut Draft,
        baselines: &[Vec<Find>],
    ) -> Result<Vec<Option<f64>>> {
        let clock = &self.context.clock;
        clock.stage(
            "Training and judging",
            (plan.mutants_to_train(2 + usize::from(self.ground.is_some())) * instances.roles.judges.len()) as u64,
        );
        let mut court = Court::new(self.context, instances, plan);
        let Ruling { operators, mutants, mut scores } = court.judge(&draft.images, &draft.targets)?;
        let curve = court.curve(&draft.images)?;
        draft.report.search.iter_mut().for_each(|search| search.pre_training_curve.clone_from(&curve));
        let is_unstable = |mutant: &&MutantReport| {
            mutant.after == Verdict::Killed && mutant.evidence_after.is_some_and(|evidence| !evidence.is_stable())
        };
        let unstable: Vec<&str> =
            mutants.iter().map(|(mutant, _)| mutant).filter(is_unstable).map(|mutant| &*mutant.id).collect();
        if !unstable.is_empty() {
            clock.note(&format!(
                "These kills have a power under 0.8, so other instances may not repeat them: {}.",
                unstable.join(", ")
            ));
        }
        for (mutant, exposing) in mutants {
            if (mutant.before, mutant.after) == (Verdict::Killed, Verdict::Survived) {
                clock.note(&format!("The original tests kill {}, but the enlarged set does not: the new images add more spread than effect.", mutant.id));
            }
            draft.add_mutant(mutant, exposing);
        }
        clock.stage("Judging", 0);
        let baselines = baselines.iter().map(|images| court.baseline_score(images)).collect::<Result<_>>()?;

        let search = self.ground.as_ref().map(|ground| ground.search(&self.memo, 0.8));
        for (nth, (judges, images)) in
            pre::attack_placebos(self.context, instances, search.as_ref(), pre::IMAGES_PER_TARGET)?.iter().enumerate()
        {
            let placebo = court.judge_placebo(nth, judges, images)?;
            scores.placebos += 1;
            scores.placebos_killed_before += usize::from(placebo.before == Verdict::Killed);
            scores.placebos_killed += usize::from(placebo.after == Verdict::Killed && !images.is_empty());
            draft.add_mutant(placebo, []);
        }
        if scores.placebos == 0 && self.context.settings.placebo_count() > 0 {
            clock.note(&format!(
                "There are no pre-training placebos, which would need {} healthy instances.",
                2 * instances.roles.total()
            ));
        }
        scores.trainings = instances.trainings();
        (draft.report.operators, draft.report.scores.pre_training) = (operators, Some(scores));
        draft.report.not_applicable.extend(plan.not_applicable.iter().cloned());
        Ok(baselines)
    }

    /// Notes what the healthy judges fail, and returns their pass rate on the new images.
    fn healthy_pass_rate(&self, draft: &mut Draft) -> Result<Option<f64>> {
        let Some(instances) = &self.instances else { return Ok(None) };
        self.context.clock.stage("Training", instances.roles.judges.len() as u64);
        let judges = instances.judges(&Program::Healthy)?;
        let old = judges.answers(self.context, Tests::Set(&self.context.tests))?;
        let new = judges.answers(self.context, Tests::Framed(&as_tests(&draft.images)))?;
        draft.expected.healthy = old.iter().zip(&new).map(|(old, new)| failures(&[&old[..], new].concat())).collect();
        for (at, image) in draft.report.images.iter_mut().enumerate() {
            image.healthy_pass_rate = share(new.iter().map(|answers| answers[at]));
        }
        Ok(mean(draft.report.images.iter().filter_map(|image| image.healthy_pass_rate)))
    }

    /// `count` images near the boundary, and then each draw of as many random ones. None without a search.
    pub fn baseline_images(&self, count: usize) -> Result<Vec<Vec<Find>>> {
        let Some(ground) = &self.ground else { return Ok(Vec::new()) };

        let (clock, search) = (&self.context.clock, ground.search(&self.memo, 0.4));
        clock.stage("Making baselines", (count * (1 + RANDOM_DRAWS)) as u64);
        let mut sets = vec![near_the_boundary(&search, count)?];
        for draw in 0..RANDOM_DRAWS {
            sets.push(at_random(&search, &format!("random baseline {draw}"), count)?);
            clock.advance(count as u64);
        }
        for (name, sets) in [("boundary", &sets[..1]), ("random", &sets[1..])] {
            if let Some(fewest) = sets.iter().map(Vec::len).min().filter(|&fewest| fewest < count) {
                clock.note(&format!(
                    "The {name} baseline found only {fewest} valid images, not {count}, so it may be too low."
                ));
            }
        }
        Ok(sets)
    }
}
