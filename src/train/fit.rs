//! The training loop: splits, shuffles, epochs and early stopping, for instances side by side.

use mutaug_datasets::Label;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::job::Job;
use super::loss::{Loss, is_binary};
use crate::engine::Engine;
use crate::engine::learner::{Batch, Course, Learner};
use crate::model::{Graph, Head, Model};
use crate::seeding::generator;
use crate::{Error, Result};

/// A position among the course's images, and its label.
type Lesson = (u32, Label);

/// Called before each step. It answers whether the step may use every thread, or fails to stop.
pub(super) type Pace<'a> = &'a mut dyn FnMut() -> Result<bool>;

struct Member {
    training: Vec<Lesson>,
    validation: Vec<Lesson>,
    shuffler: Pcg64Mcg,
    /// The lowest validation loss, its epoch and its weights.
    best: Option<(f32, usize, Graph)>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Learning,
    Stopped,
    Diverged,
}

/// Whether two jobs take the same steps on the same images, so that they can share launches.
pub(super) fn march_together(a: &Job, b: &Job) -> bool {
    a.recipe == b.recipe
        && a.data.examples().len() == b.data.examples().len()
        && a.data.shares_images_with(&b.data)
}

/// The number of examples that a job holds back for validation.
pub(super) fn held_back(job: &Job) -> usize {
    let count = job.data.examples().len();
    let wanted = (count as f64 * f64::from(job.recipe.validation_split)).round() as usize;
    wanted
        .max(usize::from(job.recipe.validation_split > 0.0))
        .min(count.saturating_sub(1))
}

/// Trains jobs that march together. A diverged one gives `None`.
pub(super) fn fit(jobs: &[&Job], engine: &Engine, pace: Pace) -> Result<Vec<Option<Graph>>> {
    let (recipe, data) = (&jobs[0].recipe, &jobs[0].data);
    if data.examples().is_empty() {
        return Err(Error::Input("no training images are left".into()));
    }
    let mut noisy = Vec::new();
    let mut images: Vec<&[u8]> = data.original_images().collect();
    let mut members: Vec<Member> = jobs
        .iter()
        .map(|job| Member::new(job, images.len(), &mut noisy))
        .collect();
    images.extend(noisy.iter().map(Vec::as_slice));
    let networks = jobs
        .iter()
        .map(|job| job.network())
        .collect::<Result<Vec<_>>>()?;
    let (head, parameters) = (
        training_head(&networks[0].model, data.classes()),
        networks[0].parameters.clone(),
    );
    let graphs = networks
        .into_iter()
        .zip(jobs)
        .map(|(network, job)| (network.model.graph, job.seed))
        .collect();
    let course = Course {
        members: graphs,
        parameters,
        rule: recipe.rule(),
        images,
        preprocessing: data.preprocessing(),
    };
    let (images, labels, losses) = (Vec::new(), Vec::new(), vec![0.0; jobs.len()]);
    let mut driver = Driver {
        learner: engine.learner(course)?,
        loss: recipe.loss,
        head,
        pace,
        images,
        labels,
        losses,
    };

    let (count, held_back, size) = (
        members[0].training.len(),
        members[0].validation.len(),
        recipe.batch_size,
    );
    let steps = count.div_ceil(size);
    'epochs: for epoch in 0..recipe.epochs {
        if recipe.shuffle {
            members
                .iter_mut()
                .for_each(|member| member.training.shuffle(&mut member.shuffler));
        }
        for (step, start) in (0..count).step_by(size).enumerate() {
            let lessons = members
                .iter()
                .map(|member| &member.training[start..count.min(start + size)]);
            driver.losses.fill(0.0);
            driver.run(lessons, Some(recipe.rate_at(epoch * steps + step, steps)))?;
            for (member, loss) in members.iter_mut().zip(&driver.losses) {
                if member.state == State::Learning && !loss.is_finite() {
                    member.state = State::Diverged;
                }
            }
            if members.iter().all(|member| member.state != State::Learning) {
                break 'epochs;
            }
        }
        let Some(patience) = recipe.patience.filter(|_| held_back > 0) else {
            continue;
        };
        driver.losses.fill(0.0);
        for start in (0..held_back).step_by(size) {
            driver.run(
                members
                    .iter()
                    .map(|member| &member.validation[start..held_back.min(start + size)]),
                None,
            )?;
        }
        for (index, member) in members
            .iter_mut()
            .enumerate()
            .filter(|(_, member)| member.state == State::Learning)
        {
            let loss = driver.losses[index];
            match &member.best {
                _ if !loss.is_finite() => member.state = State::Diverged,
                Some((best, when, _)) if *best <= loss && epoch - when >= patience => {
                    member.state = State::Stopped
                }
                Some((best, ..)) if *best <= loss => {}
                _ => member.best = Some((loss, epoch, driver.learner.graph(index)?)),
            }
        }
    }
    let finish = |(index, member): (usize, Member)| match (member.state, member.best) {
        (State::Diverged, _) => Ok(None),
        (_, Some((_, _, graph))) => Ok(Some(graph)),
        _ => driver.learner.graph(index).map(Some),
    };
    members.into_iter().enumerate().map(finish).collect()
}

/// What turns the graph's outputs into the values that the loss compares with the labels.
fn training_head(model: &Model, classes: Option<usize>) -> Head {
    match classes {
        _ if model.head == Head::Sigmoid => Head::Sigmoid,
        Some(_) if model.graph.output_size() == 1 => Head::Sigmoid,
        Some(_) => Head::Softmax,
        None => Head::Logits,
    }
}

impl Member {
    /// Noisy images are added to `noisy`, which follows the `originals` in the course.
    fn new(job: &Job, originals: usize, noisy: &mut Vec<Vec<u8>>) -> Self {
        let mut training = Vec::new();
        for example in job.data.examples() {
            training.push((
                if example.noise == 0.0 {
                    example.image
                } else {
                    (originals + noisy.len()) as u32
                },
                example.label,
            ));
            noisy.extend((example.noise != 0.0).then(|| job.data.render(example, job.seed)));
        }
        // Drawn at random, since the end of a set that is sorted by class would hold only one.
        let mut held: Vec<bool> = (0..training.len())
            .map(|index| index < held_back(job))
            .collect();
        held.shuffle(&mut generator(job.seed, "validation split"));
        let mut held = held.into_iter();
        let (validation, training) = training
            .into_iter()
            .partition(|_| held.next() == Some(true));
        Self {
            training,
            validation,
            shuffler: generator(job.seed, "epoch order"),
            best: None,
            state: State::Learning,
        }
    }
}

/// Feeds batches to a learner, from buffers that it reuses.
struct Driver<'a, 'b> {
    learner: Learner<'a>,
    loss: Loss,
    head: Head,
    pace: Pace<'b>,
    images: Vec<u32>,
    labels: Vec<Label>,
    losses: Vec<f32>,
}

impl Driver<'_, '_> {
    fn run<'l>(
        &mut self,
        lessons: impl Iterator<Item = &'l [Lesson]>,
        rate: Option<f32>,
    ) -> Result<()> {
        self.images.clear();
        self.labels.clear();
        for &(image, label) in lessons.flatten() {
            self.images.push(image);
            self.labels.push(label);
        }
        let (labels, loss, head) = (&self.labels, self.loss, self.head);
        let each = labels.len() / self.losses.len();
        let uses_signs: Vec<bool> = labels
            .chunks(each)
            .map(|own| loss.wants_signs() && own.iter().copied().all(is_binary))
            .collect();
        let grade = |position: usize, row: &mut [f32], scratch: &mut [f32]| {
            let (target, gradient) = scratch.split_at_mut(row.len());
            target.fill(0.0);
            match labels[position].class() {
                Some(class) if target.len() > 1 => target[class] = 1.0,
                _ => target[0] = labels[position].number(),
            }
            if uses_signs[position / each] {
                target
                    .iter_mut()
                    .for_each(|target| *target = 2.0 * *target - 1.0);
            }
            // Some losses clip a NaN away.
            let diverged = row.iter().any(|output| !output.is_finite());
            if diverged {
                f32::NAN
            } else {
                loss.differentiate(head, row, target, gradient)
            }
        };
        let batch = Batch {
            images: &self.images,
            grade: &grade,
            rate,
            all_threads: (self.pace)()?,
        };
        self.learner.run(&batch, &mut self.losses)
    }
}
