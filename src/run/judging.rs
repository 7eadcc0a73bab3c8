//! The judges' side of a run: what they make of the new images, and the controls.

use super::context::Context;
use super::images::NewImage;
use super::instances::{Instances, Program};
use super::outcomes::{Judge, Outcomes};
use super::parts::Parts;
use super::pre::{self, Court, Plan, Ruling};
use super::results::Draft;
use super::stored::failures;
use crate::Result;
use crate::observer::Observer;
use crate::report::{FamilyScores, Verdict};
use crate::score::{Tests, mean};
use crate::search::{Find, as_tests, at_random, near_the_boundary};

pub const RANDOM_DRAWS: usize = 10;

impl Parts<'_> {
    /// Enters the mutants and the controls in the report, and returns the outcomes of its images and of the `rejected` ones.
    /// Everything from here on may see the judges, so nothing here changes the images.
    pub(super) fn judge(&self, draft: &mut Draft, rejected: &[NewImage]) -> Result<Outcomes> {
        let all = || draft.images.iter().chain(rejected);
        let finds: Vec<Find> = all().map(|image| image.find.clone()).collect();
        let mut outcomes = Outcomes::new(
            all().map(|image| image.file.clone()).collect(),
            draft.images.len(),
        );
        if let Some(instances) = &self.instances {
            (draft.expected.healthy, outcomes.healthy_judges) =
                healthy_judges(self.context, instances, &finds)?;
        }
        let baselines = self.baseline_images(draft.images.len())?;
        if let Some(post) = &self.post {
            self.context.clock.stage("Judging", 0);
            let (mutants, mut scores) = post.reports();
            let controls: Result<Vec<_>> = baselines
                .iter()
                .map(|images| post.held_out_score_with(images))
                .collect();
            add_controls(&mut scores, &controls?);
            outcomes.killers = super::post::killers(self.context, &post.mutants, &finds)?;
            if let Some(ground) = &self.ground {
                outcomes.placebos_killed_by_search =
                    post.attack_placebos(&ground.search(&self.memo, 0.8))?;
            }
            draft.report.mutants.extend(mutants);
            draft.report.scores.post_training = Some(scores);
            draft.report.layers = post.layers();
            draft
                .report
                .not_applicable
                .extend(post.not_applicable.iter().cloned());
        }
        if let Some((instances, plan)) = self.pre() {
            self.judge_pre_training(instances, plan, draft, &finds, &baselines, &mut outcomes)?;
        }
        Ok(outcomes)
    }

    fn judge_pre_training(
        &self,
        instances: &Instances,
        plan: &Plan,
        draft: &mut Draft,
        finds: &[Find],
        baselines: &[Vec<Find>],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let clock = &self.context.clock;
        let sets = 2 + usize::from(self.ground.is_some());
        clock.stage(
            "Training and judging",
            (plan.mutants_to_train(sets) * instances.roles.judges.len()) as u64,
        );
        let scored = &finds[..outcomes.scored];
        let mut court = Court::new(self.context, instances, plan);
        let Ruling {
            operators,
            mutants,
            mut scores,
        } = court.judge(scored, &draft.targets)?;
        draft.report.operators = operators;
        draft.report.mutants.extend(mutants);
        outcomes.pre_training_curve = court.curve(scored)?;
        clock.stage("Judging", 0);
        let controls: Result<Vec<_>> = baselines
            .iter()
            .map(|images| court.baseline_score(images))
            .collect();
        add_controls(&mut scores, &controls?);
        court.record(&draft.report, finds, outcomes)?;

        let search = self
            .ground
            .as_ref()
            .map(|ground| ground.search(&self.memo, 0.8));
        let attacked = pre::attack_placebos(
            self.context,
            instances,
            search.as_ref(),
            pre::IMAGES_PER_TARGET,
        )?;
        for (nth, (judges, images)) in attacked.iter().enumerate() {
            let placebo = court.judge_placebo(nth, judges, images)?;
            scores.placebos += 1;
            scores.placebos_killed_before += usize::from(placebo.before == Verdict::Killed);
            scores.placebos_killed +=
                usize::from(placebo.after == Verdict::Killed && !images.is_empty());
            draft.report.mutants.push(placebo);
        }
        if scores.placebos == 0 && self.context.settings.placebo_count() > 0 {
            clock.note(&format!(
                "There are no pre-training placebos, which would need {} healthy instances.",
                2 * instances.roles.total()
            ));
        }
        scores.trainings = instances.trainings();
        draft.report.scores.pre_training = Some(scores);
        draft
            .report
            .not_applicable
            .extend(plan.not_applicable.iter().cloned());
        Ok(())
    }

    /// `count` images near the boundary, and then each draw of as many random ones. None without a search.
    pub fn baseline_images(&self, count: usize) -> Result<Vec<Vec<Find>>> {
        let Some(ground) = &self.ground else {
            return Ok(Vec::new());
        };

        let (clock, search) = (&self.context.clock, ground.search(&self.memo, 0.4));
        clock.stage("Making baselines", (count * (1 + RANDOM_DRAWS)) as u64);
        let mut sets = vec![near_the_boundary(&search, count)?];
        for draw in 0..RANDOM_DRAWS {
            sets.push(at_random(
                &search,
                &format!("random baseline {draw}"),
                count,
            )?);
            clock.advance(count as u64);
        }
        for (name, sets) in [("boundary", &sets[..1]), ("random", &sets[1..])] {
            if let Some(fewest) = sets
                .iter()
                .map(Vec::len)
                .min()
                .filter(|&fewest| fewest < count)
            {
                clock.note(&format!(
                    "The {name} baseline found only {fewest} valid images, not {count}, so it may be too low."
                ));
            }
        }
        Ok(sets)
    }
}

/// The original tests that each healthy judge fails, and its outcomes on the `images`.
pub fn healthy_judges(
    context: &Context,
    instances: &Instances,
    images: &[Find],
) -> Result<(Vec<Vec<usize>>, Vec<Judge>)> {
    context
        .clock
        .stage("Training", instances.roles.judges.len() as u64);
    let judges = instances.judges(&Program::Healthy)?;
    let on_tests = judges.answers(context, Tests::Set(&context.tests))?;
    let on_images = judges.answers(context, Tests::Framed(&as_tests(images)))?;
    let failed: Vec<Vec<usize>> = on_tests.iter().map(|answers| failures(answers)).collect();
    let judge = |(failed, answers): (&Vec<usize>, Vec<bool>)| {
        Judge::new(context.tests.len() - failed.len(), answers)
    };
    let judges = failed.iter().zip(on_images).map(judge).collect();
    Ok((failed, judges))
}

/// `baselines` holds the score with boundary images, and then with each draw of random ones.
fn add_controls(scores: &mut FamilyScores, baselines: &[Option<f64>]) {
    if let Some((boundary, random)) = baselines.split_first() {
        scores.boundary_after = *boundary;
        scores.random_after = mean(random.iter().flatten().copied());
    }
}
